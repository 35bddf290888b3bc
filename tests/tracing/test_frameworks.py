"""Traces in the shapes that LlamaIndex's instrumentations, Dify's exporter and LangSmith's decorators give them."""

import json

import pytest

import chidu
from chidu.adapters.traces import TraceTree
from chidu.models.trace import Span
from chidu.tracing.conventions import read_attributes

ASKED, ANSWER = "What does delivery cost?", "Delivery costs 8 euros."
FEES, HOURS = chidu.Context(text=ANSWER, id="fees", score=0.5), chidu.Context(text="We close at six.", id="hours")


def step(name, kind="chain", given=None, gave=None, *inner, **more):
    return {"name": name, "kind": kind, "input": given, "output": gave, **more}, inner


def tree(root):
    spans = []

    def add(node, parent):
        own, start = str(len(spans)), len(spans)
        spans.append(Span(trace_id="t", id=own, parent_id=parent, **{"start": start, "end": 99 - start} | node[0]))
        for child in node[1]:
            add(child, own)

    add(root, None)
    return TraceTree(spans)


def placeholders(*chunks):
    return [f"<NodeWithScore(node=TextNode(id_={it.id}), score={it.score})>" for it in chunks]


def as_json(*chunks):
    return [json.dumps({"node": {"id_": it.id, "metadata": {}, "text": it.text}, "score": it.score}) for it in chunks]


RETRIEVER = step("retrieve", "retriever", ASKED, placeholders(HOURS, FEES), documents=(HOURS, FEES))


def test_placeholders_stand_for_the_retrievers_chunks():
    gave = {"response": ANSWER, "source_nodes": placeholders(FEES)}
    assert tree(step("chat", "chain", {"message": ASKED}, gave, RETRIEVER)).output.contexts == (FEES,)


def test_an_unknown_object_is_no_chunk():
    gave = {"answer": ANSWER, "contexts": ["<shop.Passage object at 0x7f00>"]}
    assert tree(step("rag", "chain", ASKED, gave)).output.contexts is None


@pytest.mark.parametrize("kept", [(FEES,), ()])
@pytest.mark.parametrize(
    ("retriever", "written"), [(RETRIEVER, placeholders), (step("task", "chain", ASKED, as_json(HOURS, FEES)), as_json)]
)
def test_chunks_that_a_filter_dropped_do_not_count(retriever, written, kept):
    cutoff = step("cutoff", "chain", {"nodes": written(HOURS, FEES)}, written(*kept))
    assert tree(step("query", "chain", ASKED, ANSWER, retriever, cutoff)).output.contexts == kept


def test_a_chunk_that_a_filter_widened_is_read_as_the_model_saw_it():
    window = step("window", "chain", {"nodes": placeholders(HOURS, FEES)}, placeholders(FEES))
    writer = step("get_response", "chain", {"text_chunks": [f"Abroad only. {ANSWER}"]}, ANSWER)
    (chunk,) = tree(step("query", "chain", ASKED, ANSWER, RETRIEVER, window, writer)).output.contexts
    assert (chunk.id, chunk.text) == ("fees", f"Abroad only. {ANSWER}")


@pytest.mark.parametrize(
    "gave", [{"response_gen": "<generator object>"}, {"response": "", "chat_stream": "x"}, "<generator object>"]
)
def test_a_streamed_answer_is_the_streaming_models(gave):
    rewriter, writer = step("complete", "llm", ASKED, "delivery fee"), step("stream_chat", "llm", ASKED, ANSWER)
    assert tree(step("query", "chain", ASKED, gave, rewriter, writer)).output.answer == ANSWER
    assert tree(step("query", "chain", ASKED, gave, rewriter)).output.answer is None


def dify(**fields):
    return fields | {"usage_metadata": {"input_tokens": 7, "output_tokens": 2}, "file_list": []}


@pytest.mark.parametrize("in_a_chat", [True, False])
def test_a_dify_workflows_nodes_are_not_tools(in_a_chat):
    found = dify(result=[{"content": ANSWER, "title": "fees.md", "metadata": {"segment_id": "fees", "score": 0.5}}])
    nodes = [
        step("if-else", "tool", dify(), dify(result=True), metadata={"node_type": "if-else"}),
        step("knowledge-retrieval", "retriever", dify(query="delivery fee"), found),
        step("tool", "tool", dify(city="Lyon"), dify(text="8"), metadata={"node_type": "tool", "node_name": "fees"}),
    ]
    given = dify(**{"sys.query" if in_a_chat else "topic": ASKED, "sys.user_id": "u1"})
    flow = step("workflow", "tool", given, dify(verdict=ANSWER), *nodes)
    said = dify(choices={"role": "ai", "content": ANSWER})
    trial = tree(step("message", "chain", given, said, flow) if in_a_chat else flow).as_trial()
    assert (trial.question, trial.answer, trial.contexts) == (ASKED, ANSWER, (FEES,))
    assert list(map(str, trial.tool_calls)) == ['fees(city="Lyon")']


PIECES = ["Delivery ", "costs 8", " euros."]


@pytest.mark.parametrize(
    "pieces",
    [
        PIECES,
        [ANSWER],
        [{"answer": it} for it in PIECES],
        [{"content": it} for it in PIECES],
        [*({"type": "token", "content": it} for it in PIECES), {"type": "done"}],
        [f"data: {it}\n\n" for it in PIECES],
        [{"type": "AIMessageChunk", "content": it, "tool_call_chunks": []} for it in PIECES],
        [{"choices": [{"delta": {"content": it}}]} for it in PIECES],
        [{"type": "response.output_text.delta", "delta": it} for it in PIECES],
    ],
)
@pytest.mark.parametrize("key", ["output", "outputs"])
def test_a_generators_pieces_are_its_answer(pieces, key):
    search = step("search", "retriever", {"query": ASKED}, {"output": [HOURS.text]})
    output = tree(step("search_and_answer", "chain", {"question": ASKED}, {key: pieces}, search)).output
    assert (output.answer, [it.text for it in output.contexts]) == (ANSWER, [HOURS.text])


@pytest.mark.parametrize(
    ("name", "texts", "inner"),
    [
        ("search_faq", [ANSWER], []),
        ("lookup", [ANSWER * 2, HOURS.text * 3], []),
        ("lookup", [HOURS.text, ANSWER], [RETRIEVER]),
    ],
)
def test_a_list_of_passages_is_still_a_retrieval(name, texts, inner):
    output = tree(step(name, "chain", ASKED, {"output": texts}, *inner)).output
    assert (output.answer, [it.text for it in output.contexts]) == (None, texts)


@pytest.mark.parametrize(
    ("given", "question"),
    [
        ({"user_message": ASKED, "tenant": "north"}, ASKED),
        ({"userQuery": ASKED, "prompt": "You are a helpful shop bot."}, ASKED),
        ({"said": ASKED, "shop": "North Star", "system_note": "Be as brief as you can."}, ASKED),
        ({"said": ASKED, "shop": "North Star Trading Company"}, ASKED),
        ({"prompt": "Use only what you are given.", "human_text": ASKED}, ASKED),
        ({"next": ASKED, "messages": [["user", "Hi there"], ["assistant", "Hello"]]}, ASKED),
        ({"shelf_name": "The Big Book of Fees", "ask": "fees abroad"}, "fees abroad"),
        ({"公司": "北辰商贸有限责任公司", "客户消息": "运费"}, "运费"),
        ({"args": ["north", ASKED]}, ASKED),
        ({"said": "运费要多少钱", "shop": "北辰"}, "运费要多少钱"),
        ({"a": "Tell me the fee", "b": "North Star Trading Company"}, ""),
        ({"ticket": "T-4", "shop": "north"}, "delivery fee"),
    ],
)
def test_a_rewritten_query_is_not_taken_for_the_question(given, question):
    search = step("search", "retriever", {"query": "delivery fee"}, [ANSWER])
    assert tree(step("rag", "chain", given, ANSWER, search)).asked[0] == question


def test_a_models_file_search_is_the_traces_retrieval():
    search = {"type": "file_search_call", "results": [{"file_id": "fees", "text": ANSWER, "score": 0.5}]}
    reply = json.dumps({"object": "response", "output": [search]})
    attributes = {"openinference.span.kind": "LLM", "output.value": reply, "llm.output_messages.0.message.role": "x"}
    model = step("Response", "llm", ASKED, read_attributes(attributes)["output"])
    assert tree(step("rag", "chain", ASKED, ANSWER, model)).output.contexts == (FEES,)


def test_a_reasoning_part_of_a_flattened_message_is_no_answer():
    parts = {"0": ("reasoning", "Maybe 30."), "1": ("text", ANSWER)}
    attributes = {
        f"llm.output_messages.0.message.contents.{number}.message_content.{key}": value
        for number, part in parts.items()
        for key, value in zip(("type", "text"), part, strict=True)
    }
    output = tree(step("chat", "llm", ASKED, read_attributes(attributes)["output"])).output
    assert (output.answer, output.reasoning) == (ANSWER, "Maybe 30.")


def test_a_failed_response_is_the_traces_error():
    gave = {"object": "response", "status": "failed", "error": {"message": "overloaded"}, "output": []}
    trial = tree(step("create", "llm", ASKED, gave)).as_trial()
    assert (trial.output, "overloaded" in trial.error.message) == (None, True)


def test_a_long_stream_of_events_is_traced_whole():
    @chidu.trace
    def reply(question):
        yield {"type": "response.created"}
        yield from [{"type": "response.output_text.delta", "delta": "la "}] * 1500
        yield {"type": "response.completed", "response": {"status": "completed"}}

    list(reply(ASKED))
    assert chidu.flush(30)
    assert chidu.get_trace(chidu.search_traces().items[0].id).answer == "la " * 1500

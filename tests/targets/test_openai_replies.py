"""What a function returns from OpenAI's SDK: responses, and streams of either API."""

import json

import mock_platforms
import openai
import pytest
from langchain_core.messages import AIMessage
from mock_platforms import sse
from openai._models import construct_type
from openai.types.chat import ChatCompletionChunk
from openai.types.responses import Response, ResponseStreamEvent

import chidu
from chidu.adapters.openai import FailedReplyError
from chidu.adapters.outputs import UnreadableOutputError
from chidu.adapters.streams import read_result


def said(text, **more):
    return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}], **more}


def call(name, call_id):
    return {"type": "function_call", "name": name, "call_id": call_id, "arguments": '{"id": 4}'}


FOUND = {"file_id": "file-a", "filename": "fees.md", "score": 0.8, "text": "Delivery costs 8 euros."}
SEARCH = {"type": "file_search_call", "id": "s", "queries": ["delivery"], "results": [FOUND]}
THOUGHT = {"type": "reasoning", "id": "r", "summary": [{"type": "summary_text", "text": "Maybe 30."}]}
USAGE = {"input_tokens": 40, "output_tokens": 9, "total_tokens": 49}


def response(*items, **more):
    return {"object": "response", "status": "completed", "output": list(items), "usage": USAGE, **more}


def typed(value, kind=Response):
    return construct_type(value=value, type_=kind)


def events(*given):
    return (typed(it, ResponseStreamEvent) for it in given)


def chunks(*deltas, finish="stop"):
    choices = [
        *({"index": 0, "delta": it} for it in deltas),
        *([{"delta": {}, "finish_reason": finish}] * bool(finish)),
    ]
    return (typed({"choices": [it]}, ChatCompletionChunk) for it in choices)


WHOLE = response(THOUGHT, said("Looking.", phase="commentary"), SEARCH, said("8 euros."))
OPENING, PIECE = {"type": "response.created"}, {"type": "response.output_text.delta", "delta": "8 eu"}


@pytest.mark.parametrize(
    "returned",
    [
        WHOLE,
        typed(WHOLE),
        {"answer": typed(WHOLE)},
        json.dumps(WHOLE),
        events(OPENING, PIECE, {"type": "response.completed", "response": WHOLE}),
        events(
            *({"type": "response.output_item.done", "item": it} for it in WHOLE["output"]),
            {"type": "response.completed", "response": response()},
        ),
    ],
)
def test_a_response_gives_its_answer_chunks_thinking_and_tokens(returned):
    output = read_result(returned)
    assert (output.answer, output.reasoning, output.tool_calls) == ("8 euros.", "Maybe 30.", ())
    assert output.contexts == (chidu.Context(text=FOUND["text"], id="file-a", score=0.8),)
    assert (output.usage.input_tokens, output.usage.output_tokens) == (40, 9)


@pytest.mark.parametrize(("results", "contexts"), [([], ()), (None, None)])
def test_a_search_that_found_nothing_is_told_from_one_whose_results_were_left_out(results, contexts):
    assert read_result(typed(response(SEARCH | {"results": results}, said("No idea.")))).contexts == contexts


def test_a_responses_calls_are_read_in_their_turns():
    hosted = {"type": "mcp_call", "id": "m", "name": "stock", "arguments": "{}", "output": "3 left"}
    web = {"type": "web_search_call", "id": "w", "action": {"type": "search", "query": "fees"}}
    output = read_result(typed(response(hosted, web, call("order", "a"), call("refund", "b"))))
    assert [(str(it), it.parallel) for it in output.tool_calls] == [
        ("stock()", False),
        ('web_search(query="fees")', False),
        ("order(id=4)", False),
        ("refund(id=4)", True),
    ]
    assert (output.answer, output.transcript[0].content) == ("", "stock() → 3 left")


def test_a_list_of_items_is_a_conversation():
    result = {"type": "function_call_output", "call_id": "a", "output": "sent"}
    output = read_result([{"role": "user", "content": "Where is it?"}, call("order", "a"), result, said("Sent.")])
    assert [it.content for it in output.transcript] == ["order(id=4) → sent", "Sent."]


def test_a_chat_stream_is_joined():
    piece = {"index": 0, "function": {"name": "order", "arguments": '{"id"'}}
    rest = {"index": 0, "function": {"arguments": ": 4}"}}
    deltas = [{"reasoning_content": "Hm"}, {"content": "On its "}, {"content": "way."}]
    output = read_result(chunks(*deltas, {"tool_calls": [piece]}, {"tool_calls": [rest]}))
    assert (output.answer, output.reasoning, str(output.tool_calls[0])) == ("On its way.", "Hm", "order(id=4)")


@pytest.mark.parametrize(
    ("returned", "cause"),
    [
        (typed(response(said("8"), status="incomplete", incomplete_details={"reason": "content_filter"})), "filter"),
        (typed(response(status="queued")), "is queued"),
        (events(PIECE, {"type": "response.failed", "response": {"error": {"message": "overloaded"}}}), "overloaded"),
        (events(PIECE, {"type": "error", "message": "no quota"}), "no quota"),
        (events(OPENING, PIECE), "before its last event"),
        ({"answer": events(OPENING, PIECE), "contexts": []}, "before its last event"),
        (iter([{"token": "8"}, {"type": "error", "content": "index down"}]), "index down"),
        (AIMessage("8", response_metadata={"status": "incomplete"}), "is incomplete"),
        (chunks({"role": "assistant"}, {"content": "8"}, finish=None), "before its last event"),
        (chunks({"content": "8"}, finish="abort"), "finish_reason abort"),
    ],
)
def test_half_an_answer_is_an_error(returned, cause):
    with pytest.raises(FailedReplyError, match=cause):
        read_result(returned)


def test_a_failed_response_is_an_app_error_in_a_run():
    report = chidu.evaluate([{"question": "Fees?"}], lambda question: response(status="failed"), judge="rules")
    assert str(report.cases[0].trial.error) == "FailedReplyError: the response is failed"


@pytest.mark.parametrize(
    ("pieces", "answer"),
    [(["It ", "It costs ", "It costs 8."], "It costs 8."), (["It ", "is.", "It is."], "It is."), (["1", "10"], "110")],
)
def test_a_generator_that_says_it_all_again_is_read_once(pieces, answer):
    assert read_result(iter(pieces)).answer == answer


def test_thinking_tokens_that_only_the_total_has_are_output():
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 400}
    assert read_result({"answer": "Yes", "usage": usage}).usage.output_tokens == 300


mock_app = mock_platforms.mock_app
TOKENS = ["It costs", " 8."]


@pytest.mark.parametrize(
    "pieces",
    [
        [
            {"type": "status", "content": "Searching"},
            *({"type": "token", "content": it} for it in TOKENS),
            {"type": "done"},
        ],
        [{"token": it} for it in TOKENS],
        [*(f"data: {json.dumps({'delta': it})}\n\n" for it in TOKENS), "data: [DONE]\n\n"],
        [f"event: token\ndata: {it}\n\n" for it in TOKENS],
    ],
)
def test_an_apps_own_events_are_joined(pieces):
    output = read_result(iter([{"type": "sources", "content": ["8 euros"]}, *pieces]))
    assert (output.answer, output.contexts) == ("It costs 8.", (chidu.Context(text="8 euros"),))


def test_a_stream_of_unknown_dicts_is_no_empty_answer():
    with pytest.raises(UnreadableOutputError, match="a dict with word"):
        read_result(iter([{"word": "It"}]))


def test_the_sdks_stream_helpers_are_read_even_unopened_and_beside_contexts(mock_app):
    deltas = [{"role": "assistant"}, *({"content": it} for it in TOKENS), {}]
    choices = ({"index": 0, "delta": it, "finish_reason": None if it else "stop"} for it in deltas)
    mock_app.reply = sse(*({"object": "chat.completion.chunk", "id": "c", "choices": [it]} for it in choices), "[DONE]")
    for kind in (openai.OpenAI, openai.AsyncOpenAI):

        def app(question, kind=kind):
            chat = kind(base_url=mock_app.url, api_key="unused").chat.completions
            return {"answer": chat.stream(model="m", messages=[]), "contexts": ["8 euros"]}

        trial = chidu.evaluate([{"question": "Fee?"}], app, judge="rules").cases[0].trial
        assert (trial.error, trial.answer, len(trial.contexts)) == (None, "It costs 8.", 1)

"""The same RAG call as each convention's published attributes describe it."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chidu.adapters.traces import TraceTree
from chidu.models.trace import Span
from chidu.store.search import indexed_words
from chidu.tracing import conventions

QUESTION, ANSWER, CHUNK = "保修多久？", "两年。", "保修两年。"
ARGUMENTS = json.dumps({"order": 7})


def parts(role, text):
    return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])


# Each is the root's attributes and its children's.
CALLS = {
    "OpenInference": [
        {"openinference.span.kind": "CHAIN", "input.value": json.dumps({"input": QUESTION}), "output.value": ANSWER},
        {"openinference.span.kind": "RETRIEVER", "retrieval.documents.0.document.content": "dropped"},
        {"openinference.span.kind": "RERANKER", "reranker.output_documents.0.document.content": CHUNK},
        {"openinference.span.kind": "TOOL", "tool.name": "lookup", "input.value": ARGUMENTS, "session.id": "s"},
        {"openinference.span.kind": "LLM", "llm.token_count.prompt": 30, "llm.token_count.completion": 5},
    ],
    "GenAI, under a web framework's span": [
        {"http.route": "/ask"},
        {"gen_ai.operation.name": "retrieval", "gen_ai.retrieval.query.text": QUESTION}
        | {"gen_ai.retrieval.documents": json.dumps([{"id": "w", "score": 1, "content": CHUNK}])},
        {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": "lookup",
            "gen_ai.tool.call.arguments": ARGUMENTS,
        },
        {"gen_ai.operation.name": "chat", "gen_ai.conversation.id": "s"}
        | {
            "gen_ai.input.messages": parts("user", CHUNK + QUESTION),
            "gen_ai.output.messages": parts("assistant", ANSWER),
        }
        | {"gen_ai.usage.input_tokens": 30, "gen_ai.usage.output_tokens": 5},
    ],
    "OpenLLMetry": [
        {"traceloop.span.kind": "workflow", "traceloop.association.properties.session_id": "s"}
        | {
            "traceloop.entity.input": json.dumps(
                {"inputs": {"question": QUESTION}, "tags": [], "kwargs": {"name": "c"}}
            )
        }
        | {"traceloop.entity.output": json.dumps({"outputs": ANSWER, "kwargs": {"tags": []}})},
        {
            "traceloop.span.kind": "task",
            "traceloop.entity.output": json.dumps({"documents": [{"page_content": CHUNK}]}),
        },
        {"traceloop.span.kind": "tool", "traceloop.entity.name": "lookup", "traceloop.entity.input": ARGUMENTS},
        {"gen_ai.prompt.0.role": "user", "gen_ai.prompt.0.content": "x", "gen_ai.completion.0.content": "y"}
        | {"gen_ai.usage.prompt_tokens": 30, "gen_ai.usage.completion_tokens": 5},
    ],
    "Vercel AI": [
        {"ai.operationId": "ai.generateText", "ai.prompt": json.dumps({"prompt": QUESTION}), "ai.response.text": ANSWER}
        | {"ai.usage.inputTokens": 30, "ai.usage.outputTokens": 5, "ai.telemetry.metadata.sessionId": "s"},
        {"ai.operationId": "ai.generateText.doGenerate", "ai.usage.promptTokens": 10, "ai.usage.completionTokens": 1},
        {"ai.operationId": "ai.toolCall", "ai.toolCall.name": "lookup", "ai.toolCall.args": ARGUMENTS},
        {"ai.operationId": "ai.generateText.doGenerate", "ai.usage.inputTokens": 20, "ai.usage.outputTokens": 4},
    ],
}


def tree_of(*steps):
    return TraceTree(
        Span(
            trace_id="t",
            id=str(n),
            parent_id="0" if n else None,
            start=n,
            end=n + 1,
            **conventions.read_attributes({**it}),
        )
        for n, it in enumerate(steps)
    )


@pytest.mark.parametrize("name", CALLS)
def test_each_reads_as_the_same_call(name):
    tree = tree_of(*CALLS[name])
    output = tree.output
    assert (tree.asked[0], output.answer) == (QUESTION, ANSWER)
    assert (output.contexts and [it.text for it in output.contexts]) == (None if name == "Vercel AI" else [CHUNK])
    assert [(call.name, call.arguments) for call in output.tool_calls] == [("lookup", {"order": 7})]
    assert (output.usage.input_tokens, output.usage.output_tokens) == (30, 5)
    assert {span.session for span in tree.spans} == {"s", None}


def test_documents_known_by_id_alone_are_not_an_empty_retrieval():
    tree = tree_of({"gen_ai.operation.name": "retrieval", "gen_ai.retrieval.documents": '[{"id": "w", "score": 0.5}]'})
    assert [(it.id, it.text) for it in tree.output.contexts] == [("w", "")]


def test_a_lone_model_call_gives_its_last_question_and_the_turns_before():
    turns = [("system", "Be brief."), ("user", "你好"), ("assistant", "您好"), ("user", QUESTION)]
    flat = {
        f"llm.input_messages.{n}.message.{key}": it
        for n, turn in enumerate(turns)
        for key, it in zip(("role", "content"), turn, strict=True)
    }
    tree = tree_of(flat | {"llm.output_messages.0.message.contents.0.message_content.text": ANSWER})
    assert (tree.asked[0], [turn.content for turn in tree.asked[1]], tree.output.answer) == (
        QUESTION,
        ["你好", "您好"],
        ANSWER,
    )


_WORDS = "role content parts type text messages answer contexts documents output generations message usage choices id"
_VALUES = st.recursive(
    st.none()
    | st.integers()
    | st.floats()
    | st.sampled_from(["user", "assistant", "RETRIEVER", "LLM", "TOOL", "\ud83d"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(_WORDS.split()), inner, max_size=3),
    max_leaves=8,
)
_KEYS = sorted({key for call in CALLS.values() for step in call for key in step})


@given(
    st.lists(
        st.dictionaries(st.sampled_from(_KEYS), _VALUES.map(json.dumps) | st.integers(), max_size=4),
        min_size=1,
        max_size=3,
    )
)
def test_any_attributes_make_a_trace_that_can_be_stored_and_read(steps):
    tree = tree_of(*steps)
    assert [Span.model_validate_json(span.to_json()) for span in tree.spans] == tree.spans
    assert tree.as_trial().output.to_json()
    assert indexed_words(tree.spans).encode() is not None

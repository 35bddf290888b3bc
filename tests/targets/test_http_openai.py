"""OpenAI's formats, under the preset and from an app that passes them on."""

import mock_platforms as platforms
import pytest
from mock_platforms import ANSWER, CHUNK, PIECES, completion, delta, sse
from openai.types import responses

import chidu

mock_app = platforms.mock_app
RESPONSES = {"preset": "openai", "path": "/v1/responses"}
with_and_without_the_preset = pytest.mark.parametrize("settings", [RESPONSES, {}], ids=["preset", "plain"])
ITEMS = [
    {"type": "reasoning", "id": "r", "summary": [{"type": "summary_text", "text": "三年？"}]},
    {
        "type": "file_search_call",
        "id": "f",
        "queries": ["保修"],
        "status": "completed",
        "results": [{"file_id": "file-1", "text": CHUNK, "score": 0.9}],
    },
    {"type": "web_search_call", "id": "w", "status": "completed", "action": {"type": "search", "query": "保修"}},
    {
        "type": "message",
        "id": "m",
        "role": "assistant",
        "status": "completed",
        "content": [{"type": "output_text", "text": ANSWER, "annotations": []}],
    },
]


def response(status="completed", output=ITEMS, **fields):
    usual = {"id": "resp", "object": "response", "created_at": 1, "model": "m", "tool_choice": "auto", "tools": []}
    made = responses.Response(**usual, parallel_tool_calls=True, status=status, output=output, **fields)
    return made.model_dump(mode="json") | {"usage": {"input_tokens": 30, "output_tokens": 5, "total_tokens": 35}}


def events(last=None):
    place = {"item_id": "m", "output_index": 3, "content_index": 0, "logprobs": [], "sequence_number": 1}
    pieces = [responses.ResponseTextDeltaEvent(type="response.output_text.delta", delta=it, **place) for it in PIECES]
    said = [
        {"type": "response.created", "response": response("in_progress", [])},
        {"type": "response.reasoning_summary_text.delta", "delta": "三年？"},
        *(it.model_dump() for it in pieces),
        responses.ResponseTextDoneEvent(type="response.output_text.done", text=ANSWER, **place).model_dump(),
        *([{"type": f"response.{last['status']}", "response": last}] if last else []),
    ]
    return [(it["type"], it) for it in said]


@with_and_without_the_preset
@pytest.mark.parametrize("stream", [False, True])
def test_a_response(mock_app, settings, stream):
    output = mock_app.trial(sse(*events(response())) if stream else response(), **settings).output
    assert (output.answer, output.reasoning, output.usage.output_tokens) == (ANSWER, "三年？", 5)
    assert output.contexts == (chidu.Context(text=CHUNK, id="file-1", score=0.9),)
    assert [(it.name, it.arguments) for it in output.tool_calls] == [("web_search", {"query": "保修"})]
    assert (output.first_token is not None) == stream


def test_a_file_searchs_results_are_asked_for(mock_app):
    request = {"model": "m", "tools": [{"type": "file_search", "vector_store_ids": ["vs"]}]}
    mock_app.trial(response(), request=request, stream=True, **RESPONSES)
    asked = [{"role": "user", "content": "保修多久？"}]
    assert mock_app.bodies == [request | {"input": asked, "stream": True, "include": ["file_search_call.results"]}]


CUT = response("incomplete", incomplete_details={"reason": "max_output_tokens"})
FAILED = response("failed", error={"code": "server_error", "message": "overloaded"})


@with_and_without_the_preset
@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (CUT, "max_output_tokens"),
        (FAILED, "overloaded"),
        (response("queued", []), "queued"),
        (sse(*events(CUT)), "max_output_tokens"),
        (sse(*events(FAILED)), "overloaded"),
        (sse(*events(), ("error", {"type": "error", "message": "overloaded"})), "overloaded"),
        (sse(*events()), "before its last event"),
        (sse(*events(), "[DONE]"), "before its last event"),
        (sse(delta(role="assistant"), delta(content="整机")), "before its last event"),
        (sse(delta(content="整机"), delta("abort"), "[DONE]"), "abort"),
    ],
)
def test_half_an_answer_is_an_app_error(mock_app, settings, reply, cause):
    assert cause in mock_app.trial(reply, **settings).error.message


@pytest.mark.parametrize("settings", [{"preset": "openai"}, {}], ids=["preset", "plain"])
@pytest.mark.parametrize(
    ("reply", "reasoning"),
    [
        (sse(*(delta(content=it) for it in (*PIECES, ANSWER)), delta("stop"), "[DONE]"), ""),
        (sse(*(delta(content=ANSWER[:end]) for end in (2, 4, 9)), "[DONE]"), ""),
        (sse(delta(content=ANSWER), delta("length"), "[DONE]"), ""),
        (sse(delta(reasoning_content="三年"), delta(reasoning="？"), delta("stop", content=ANSWER)), "三年？"),
        (completion(f"三年？\n</think>\n\n{ANSWER}"), "三年？"),
    ],
)
def test_a_completions_answer_is_taken_once_without_its_thinking(mock_app, settings, reply, reasoning):
    output = mock_app.trial(reply, **settings).output
    assert (output.answer, output.reasoning) == (ANSWER, reasoning)


@pytest.mark.parametrize("settings", [{}, {"answer": "text"}])
@pytest.mark.parametrize(
    "thinking", [("thinking", "三年？"), ("reasoning", {"text": "三年？"}), {"type": "reasoning", "text": "三年？"}]
)
def test_an_apps_own_thinking_events(mock_app, settings, thinking):
    output = mock_app.trial(sse(thinking, *({"text": it} for it in PIECES)), **settings).output
    assert (output.answer, output.reasoning) == (ANSWER, "三年？")


def test_an_apps_own_empty_choices_are_no_openai_event(mock_app):
    assert mock_app.trial({"answer": ANSWER, "choices": []}).answer == ANSWER

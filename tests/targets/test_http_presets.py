import functools
import json

import mock_platforms as platforms
import pytest
from mock_platforms import ANSWER, CHUNK, Reply, completion, delta, ragflow_events, sse

import chidu
from chidu.models.trial import Usage
from chidu.targets.http.settings import HttpTarget

mock_app = platforms.mock_app
OPENAI, DIFY, FASTGPT = ({"preset": name} for name in ("openai", "dify", "fastgpt"))
RAGFLOW = {"preset": "ragflow", "request": {"chat_id": "7"}}
OLD_RAGFLOW = {"preset": "ragflow", "path": "/api/v1/chats/7/completions"}
CHUNKS = (chidu.Context(text=CHUNK, id="c1", score=0.9),)
TOKENS = Usage(input_tokens=30, output_tokens=5)
PAID = Usage(input_tokens=30, output_tokens=5, cost=0.002)
IN_DOLLARS = PAID.model_copy(update={"currency": "USD"})
HISTORY = [{"role": "user", "content": "我买了净化器"}, {"role": "assistant", "content": "好的"}]
ASKED = {"role": "user", "content": "保修多久？"}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("reply", "settings", "route", "contexts", "usage"),
    [
        (platforms.openai, OPENAI, "/v1/chat/completions", None, PAID),
        (platforms.dify, DIFY | {"path": "/v1/"}, "/v1/chat-messages", CHUNKS, IN_DOLLARS),
        (platforms.ragflow, RAGFLOW, "/api/v1/chat/completions", CHUNKS, None),
        (platforms.fastgpt, FASTGPT | {"path": "/api"}, "/api/v1/chat/completions", CHUNKS, TOKENS),
    ],
    ids=["openai", "dify", "ragflow", "fastgpt"],
)
def test_each_preset(mock_app, reply, settings, route, contexts, usage, stream):
    trial = mock_app.trial(reply, stream=stream, api_key="app-key", **settings)
    assert (trial.error, trial.answer, trial.contexts, trial.output.usage) == (None, ANSWER, contexts, usage)
    assert trial.output.reasoning == ("嗯" if reply is not platforms.dify else "")
    assert 0 < trial.output.first_token <= trial.latency if stream else trial.output.first_token is None
    assert [(it.path, it.headers["authorization"]) for it in mock_app.requests] == [(route, "Bearer app-key")]


@pytest.mark.parametrize("stream", [False, True])
def test_openai_on_a_real_server(llama_server, monkeypatch, stream):
    target = HttpTarget(llama_server, preset="openai", request={"max_tokens": 3, "temperature": 0}, stream=stream)
    run = functools.partial(chidu.evaluate, [{"question": "Hi", "reference": "Hello"}], target, judge="rules")
    with pytest.raises(chidu.ChiduError, match=r"(?s)HTTP 401.*Set CHIDU_TARGET_API_KEY"):
        run()
    monkeypatch.setenv("CHIDU_TARGET_API_KEY", "test")
    (output,) = [result.trial.output for result in run()]
    assert output.answer.strip()
    assert (output.usage.output_tokens, output.contexts, output.first_token is not None) == (3, None, stream)


def dify_says(*said):
    return sse(*({"event": kind, "answer": text} for kind, text in said), {"event": "message_end", "metadata": {}})


@pytest.mark.parametrize(
    ("reply", "settings", "contexts"),
    [
        (completion(f"<think>嗯</think>\n{ANSWER}"), OPENAI, None),
        (completion(None, refusal=ANSWER), OPENAI, None),
        (completion([{"type": "text", "text": ANSWER}]), OPENAI, None),
        (
            sse(delta(content=ANSWER[:-1]), *(json.dumps(delta("stop", content=it)) for it in "\ud83d\ude42")),
            OPENAI,
            None,
        ),
        (completion(ANSWER) | {"sources": [CHUNKS[0].model_dump()]}, OPENAI | {"contexts": "sources"}, CHUNKS),
        (dify_says(("message", "违规"), ("message_replace", ANSWER)), DIFY, None),
        (dify_says(*(("agent_message", it) for it in ANSWER), ("message", ANSWER)), DIFY, None),
        ({"answer": ANSWER, "metadata": {"retriever_resources": []}}, DIFY, None),
        (platforms.ragflow, RAGFLOW | {"request": {"chat_id": "7", "legacy": True}}, CHUNKS),
        (platforms.ragflow_0_23, OLD_RAGFLOW, CHUNKS),
        (ragflow_events({"answer": ANSWER, "final": True, "reference": {"chunks": []}}), RAGFLOW, None),
        (ragflow_events({"answer": ANSWER, "final": False}, {"answer": ANSWER, "final": True}), RAGFLOW, None),
        ({"code": 0, "data": {"answer": ANSWER, "reference": {"total": 0, "chunks": []}}}, RAGFLOW, ()),
        (completion(f"{ANSWER[:2]}[6807eb6a5a1d2f0b3c4d5e6f](CITE){ANSWER[2:]}"), FASTGPT, None),
        (functools.partial(platforms.fastgpt, details_come_last=False), FASTGPT, CHUNKS),
        (
            completion(ANSWER) | {"responseData": [{"moduleType": "chatNode"}], "usage": {"prompt_tokens": 1}},
            FASTGPT,
            None,
        ),
        (completion(ANSWER) | {"responseData": [{"moduleType": "datasetSearchNode", "quoteList": []}]}, FASTGPT, ()),
        (
            completion(ANSWER) | {"responseData": [{"toolDetail": [{"quoteList": [{"id": 1, "q": "问", "a": "答"}]}]}]},
            FASTGPT,
            (chidu.Context(text="问\n答", id="1"),),
        ),
    ],
)
def test_quirks(mock_app, reply, settings, contexts):
    trial = mock_app.trial(reply, **settings)
    assert (trial.error, trial.answer, trial.contexts) == (None, ANSWER, contexts)
    assert trial.output.usage in (None, TOKENS)


def test_a_dify_model_without_prices_is_not_free(mock_app):
    usage = {"prompt_tokens": 30, "completion_tokens": 5, "total_price": "0.0000000"}
    assert mock_app.trial({"answer": ANSWER, "metadata": {"usage": usage}}, **DIFY).output.usage == TOKENS


def called(index, **function):
    return delta(tool_calls=[{"index": index, "function": function}])


THOUGHT = {
    "event": "agent_thought",
    "id": "t",
    "tool": "order;stock",
    "tool_input": '{"order": {"id": 7}, "stock": {}}',
}
ORDER, STOCK = {"id": "a", "toolName": "order"}, {"id": "b", "toolName": "stock"}
FUNCTIONS = [{"function": {"name": "order", "arguments": '{"id": 7}'}}, {"function": {"name": "stock"}}]


@pytest.mark.parametrize(
    ("reply", "settings", "has_results"),
    [
        (completion(None, tool_calls=FUNCTIONS), OPENAI, False),
        (
            sse(
                called(0, name="order", arguments='{"i'),
                called(1, name="stock"),
                called(0, arguments='d": 7}'),
                "[DONE]",
            ),
            OPENAI,
            False,
        ),
        (
            sse(
                THOUGHT | {"tool": ""},
                THOUGHT,
                THOUGHT | {"observation": '{"order": "sent"}'},
                {"event": "message_end"},
            ),
            DIFY,
            True,
        ),
        (completion([{"tools": [ORDER | {"params": '{"id": 7}'}, STOCK]}]), FASTGPT, False),
        (
            sse(
                *(("toolCall", {"tool": it}) for it in (ORDER, STOCK)),
                *(("toolParams", {"tool": {"id": "a", "params": it}}) for it in ('{"id"', ": 7}")),
                ("toolResponse", {"tool": {"id": "a", "response": "sent"}}),
                "[DONE]",
            ),
            FASTGPT,
            True,
        ),
    ],
)
def test_tool_calls(mock_app, reply, settings, has_results):
    output = mock_app.trial(reply, **settings).output
    assert [(str(it), it.parallel) for it in output.tool_calls] == [("order(id=7)", False), ("stock()", True)]
    assert [it.content for it in output.transcript[:1] if "→" in it.content] == ["order(id=7) → sent"] * has_results


def test_calls_made_before_an_error_are_kept(mock_app):
    trial = mock_app.trial(sse(THOUGHT, {"event": "error", "message": "quota"}), **DIFY)
    assert (trial.output, [call.name for call in trial.tool_calls]) == (None, ["order", "stock"])


PARTIAL = {"event": "message", "answer": "整机"}


@pytest.mark.parametrize(
    ("reply", "settings", "kind", "cause"),
    [
        ({"error": {"message": "overloaded"}}, OPENAI, "ReportedError", "overloaded"),
        (
            sse(delta(content="整"), {"error": {"message": "overloaded"}}, "[DONE]"),
            OPENAI,
            "ReportedError",
            "overloaded",
        ),
        (sse(delta(content="整")), OPENAI, "CutShortError", "before its last event"),
        (sse(delta(content="整"), '{"choices": [', "[DONE]"), OPENAI, "ReplyError", "broken JSON"),
        ({"answer": "x"}, OPENAI, "ReplyError", "The reply has: answer. Is the preset right?"),
        (sse(delta(content="整"), delta("content_filter"), "[DONE]"), OPENAI, "ReportedError", "content filter"),
        (completion(None), OPENAI, "ReplyError", "The answer was null"),
        ({"choices": "x"}, OPENAI, "ReplyError", "No answer was found"),
        (
            sse(PARTIAL, {"event": "error", "code": "quota", "message": "额度不足"}),
            DIFY,
            "ReportedError",
            "额度不足 (code quota)",
        ),
        (
            sse({"event": "workflow_finished", "data": {"status": "failed", "error": "node 3"}}),
            DIFY,
            "ReportedError",
            "node 3",
        ),
        (sse(PARTIAL), DIFY, "CutShortError", "before its last event"),
        ({"code": 102, "message": "Chat not found!"}, RAGFLOW, "ReportedError", "Chat not found! (code 102)"),
        (sse({"code": 500, "message": "boom", "data": {"answer": "x"}}), RAGFLOW, "ReportedError", "boom"),
        (ragflow_events({"answer": "**ERROR**: no model", "final": False}), RAGFLOW, "ReportedError", "no model"),
        (sse({"code": 0, "data": {"answer": "整", "final": False}}), RAGFLOW, "CutShortError", "before its last event"),
        (sse(("error", {"message": "余额不足"})), FASTGPT, "ReportedError", "余额不足"),
        ({"code": 500, "message": "boom"}, FASTGPT, "ReportedError", "boom"),
        (completion("") | {"responseData": [{"errorText": "no model"}]}, FASTGPT, "ReportedError", "no model"),
        (sse(("answer", delta(content="整"))), FASTGPT, "CutShortError", "before its last event"),
    ],
)
def test_a_failure_under_a_200_is_an_app_error(mock_app, reply, settings, kind, cause):
    trial = mock_app.trial(reply, **settings)
    assert (trial.output, trial.error.kind) == (None, kind)
    assert cause in trial.error.message


@pytest.mark.parametrize(
    ("reply", "settings", "advice"),
    [
        (
            Reply({"message": "Agent Chat App does not support blocking mode"}, 400),
            DIFY | {"stream": False},
            "--target-stream",
        ),
        ({"code": 109, "message": "API key is invalid!"}, RAGFLOW, "CHIDU_TARGET_API_KEY"),
        (Reply({"code": 514, "statusText": "unAuthApiKey"}, 500), FASTGPT, "CHIDU_TARGET_API_KEY"),
    ],
)
def test_a_platforms_own_way_of_refusing_stops_the_run(mock_app, reply, settings, advice):
    with pytest.raises(chidu.ChiduError, match=advice):
        mock_app.trial(reply, **settings)


@pytest.mark.parametrize(
    ("reply", "settings", "field", "expected"),
    [
        (platforms.dify, DIFY, "conversation_id", [None, "dify-1", "dify-1"]),
        (platforms.ragflow, RAGFLOW, "session_id", [None, "ragflow-1", "ragflow-1"]),
        (platforms.ragflow_0_23, OLD_RAGFLOW, "session_id", [None, "old-1", "old-1", "old-1"]),
    ],
)
def test_a_script_stays_in_the_platforms_conversation(mock_app, reply, settings, field, expected):
    for _ in range(2):
        assert mock_app.trial(reply, {"script": ["你好", "在吗"]}, **settings).answer == ANSWER
    assert [body.get(field) for body in mock_app.bodies] == expected * 2


@pytest.mark.parametrize("blank", ["", None])
@pytest.mark.parametrize(
    ("reply", "settings", "field"),
    [
        (platforms.dify, DIFY, "conversation_id"),
        (platforms.ragflow, RAGFLOW, "session_id"),
        (platforms.ragflow_0_23, OLD_RAGFLOW, "session_id"),
        (platforms.fastgpt, FASTGPT, "chatId"),
    ],
)
def test_a_blank_id_in_the_request_does_not_lose_the_conversation(mock_app, reply, settings, field, blank):
    request = settings.get("request", {}) | {field: blank}
    assert mock_app.trial(reply, {"script": ["你好"]}, **settings | {"request": request}).answer == ANSWER
    assert mock_app.bodies[-1][field]


def test_a_conversation_that_was_given_no_id_cannot_go_on(mock_app):
    assert "no conversation_id" in mock_app.trial({"answer": "x"}, {"script": ["你好"]}, **DIFY).error.message
    assert len(mock_app.requests) == 1


def test_fastgpt_gets_a_chat_id_for_each_script(mock_app):
    for _ in range(2):
        mock_app.trial(platforms.fastgpt, {"script": ["你好"]}, **FASTGPT)
    first, second, third, _ = mock_app.bodies
    assert first["chatId"] == second["chatId"] != third["chatId"]
    assert second["messages"] == [ASKED]


@pytest.mark.parametrize(
    ("reply", "settings", "others"),
    [
        (platforms.openai, OPENAI, {}),
        (platforms.ragflow, RAGFLOW, {"chat_id": "7", "stream": True, "pass_all_history_messages": True}),
        (platforms.fastgpt, FASTGPT, {"stream": True, "detail": True}),
    ],
)
def test_a_recorded_history_is_sent(mock_app, reply, settings, others):
    mock_app.trial(reply, {"history": HISTORY}, **settings)
    assert mock_app.bodies == [{"messages": [*HISTORY, ASKED], **others}]


@pytest.mark.parametrize("settings", [DIFY, OLD_RAGFLOW, FASTGPT | {"request": {"chatId": "{{conversation_id}}"}}])
def test_or_else_refused(mock_app, settings):
    with pytest.raises(chidu.ChiduError, match="recorded history"):
        mock_app.trial({}, {"history": HISTORY}, **settings)
    assert not mock_app.requests


def test_the_request_adds_and_removes_a_presets_fields(mock_app):
    request = {"inputs": {"earlier": "{{history}}"}, "response_mode": None}
    mock_app.trial(platforms.dify, {"history": HISTORY}, request=request, **DIFY)
    assert mock_app.bodies == [
        {"query": "保修多久？", "inputs": {"earlier": HISTORY}, "user": "chidu", "auto_generate_name": False}
    ]

"""An app's own requests and replies."""

import gzip
import json
import re
import threading

import mock_platforms
import pytest
from mock_platforms import ANSWER, CHUNK, PIECES, Reply, completion, sse

import chidu
from chidu.targets.http.settings import HttpTarget

mock_app = mock_platforms.mock_app
URL = "http://127.0.0.1:8000/ask"
HISTORY = [{"role": "user", "content": "你好"}, {"role": "assistant", "content": ANSWER}]
CHUNKS = (chidu.Context(text=CHUNK, id="7", score=0.5),)
SOURCES = [{"body": CHUNK, "doc": 7, "rank": 0.5}]
PICK_SOURCES = "[].{text: body, id: doc, score: rank}"


def test_earlier_turns_are_sent_only_when_there_are_any(mock_app):
    for case in ({}, {"history": HISTORY}, {"script": ["你好"]}):
        mock_app.trial({"answer": ANSWER}, case)
    alone, recorded, first, second = mock_app.bodies
    assert alone == {"question": "保修多久？"}
    assert (recorded["history"], first["history"], second["history"]) == (HISTORY, [], HISTORY)
    assert recorded["conversation_id"] != first["conversation_id"] == second["conversation_id"]


def test_a_reply_is_read_like_a_functions(mock_app):
    call, usage = {"name": "order", "arguments": {"id": 7}}, {"input_tokens": 3, "output_tokens": 2, "cost": 0.1}
    whole = {"answer": ANSWER, "contexts": [CHUNKS[0].model_dump()], "tool_calls": [call], "usage": usage}
    assert mock_app.trial(whole | {"error": None}).output == chidu.Output(**whole)
    messages = [completion(None, tool_calls=[call]), completion(ANSWER)]
    output = mock_app.trial({"messages": [it["choices"][0]["message"] for it in messages]}).output
    assert (output.answer, [it.content for it in output.transcript]) == (ANSWER, ["order(id=7)", ANSWER])
    assert mock_app.trial({"contexts": []}).output == chidu.Output(contexts=[])


@pytest.mark.parametrize(
    "reply",
    [
        ANSWER[:-1],
        Reply(ANSWER[:-1].encode(), kind="text/plain; charset=ISO-8859-1"),
        Reply('{"answer": "整机保修两年"}'.encode("gbk"), kind="application/json; charset=GBK"),
        Reply(gzip.compress('{"回答": "整机保修两年"}'.encode()), headers={"content-encoding": "gzip"}),
        {"answer": "整机保修两年", "error": {"code": 0, "message": "ok"}},
        sse("整机", "整机保修", "", "整机保修两年", "整机保修两年"),
        sse(*({"answer": it} for it in ("整机", "保修两年", "整机保修两年"))),
        sse(*PIECES[:-1], ("status", "done"), "[DONE]"),
        sse(*({"answer": it} for it in PIECES[:-1]), {"finished": True}),
    ],
)
def test_other_ways_of_answering(mock_app, reply):
    assert mock_app.trial(reply).answer == "整机保修两年"


def test_placeholders_become_json_values_and_a_question_is_only_text(mock_app, monkeypatch):
    monkeypatch.setenv("TENANT", '"{{question}}')
    question = '", "admin": true, "x": "{{case_id}} ${TENANT}\\\n'
    request = """{"q": "{{ question }}", "chat": [{"role": "system"}, "{{messages}}"], "past": "{{history}}",
        "ids": ["{{case_id}}", "{{metadata.等级}}", "{{metadata.blank}}"],
        "all": "{{metadata}}", "t": "t-${TENANT}", "n": null}"""
    mock_app.trial("ok", {"question": question, "history": HISTORY, "metadata": {"等级": 3}}, request=request)
    assert mock_app.bodies[0] == {
        "q": question,
        "chat": [{"role": "system"}, *HISTORY, {"role": "user", "content": question}],
        "past": HISTORY,
        "ids": ["1", 3, None],
        "all": {"等级": 3},
        "t": 't-"{{question}}',
        "n": None,
    }


def test_expressions_pick_each_part(mock_app):
    data = {"回答": ANSWER, "sources": SOURCES, "steps": [{"tool": "order", "with": {"id": 7}}], "in": 3}
    output = mock_app.trial(
        {"data": data, "context": [{"unrelated": 1}], "text": "OK", "error": "none"},
        answer='data."回答"',
        contexts=f"data.sources{PICK_SOURCES}",
        tool_calls="data.steps[].{name: tool, arguments: with}",
        usage="data.{input_tokens: in}",
        error="error != 'none'",
    ).output
    calls = [{"name": "order", "arguments": {"id": 7}}]
    assert output == chidu.Output(answer=ANSWER, contexts=CHUNKS, tool_calls=calls, usage={"input_tokens": 3})


@pytest.mark.parametrize(("found", "contexts"), [({}, None), ({"hits": []}, ())])
def test_no_retrieval_differs_from_an_empty_one(mock_app, found, contexts):
    output = mock_app.trial({"answer": ANSWER, **found}, contexts="hits").output
    assert (output.answer, output.contexts) == (ANSWER, contexts)


def test_a_filter_or_a_step_without_a_search_may_leave_no_chunks(mock_app):
    for expression in ("hits[?rank > `0.9`].body", "hits[].found[].body"):
        assert mock_app.trial({"answer": ANSWER, "hits": SOURCES}, contexts=expression).contexts == ()


@pytest.mark.parametrize(
    ("pieces", "answer"),
    [(["1", "10"], "110"), (["20", "20"], "2020"), (["哈", "哈哈"], "哈哈哈"), (["一", "一年"], "一年")],
)
def test_pieces_that_are_alike_by_chance_are_still_joined(mock_app, pieces, answer):
    assert mock_app.trial(sse(*({"t": it} for it in pieces)), answer="t").answer == answer


def test_a_negative_count_of_tokens_is_unknown(mock_app):
    trial = mock_app.trial({"answer": ANSWER, "usage": {"input_tokens": -1, "output_tokens": 5}})
    assert (trial.answer, trial.output.usage) == (ANSWER, None)


def lines(*values, kind="application/x-ndjson"):
    return Reply("".join(json.dumps(it, ensure_ascii=False) + "\n" for it in values).encode(), kind=kind)


LINES = [{"sources": SOURCES}, *({"t": it} for it in PIECES), {"last": True}]
FROM_LINES = {"answer": "t", "contexts": f"sources{PICK_SOURCES}", "done": "last"}
NAMED = [("status", {"t": "…"}), *(("token", {"t": it}) for it in PIECES), ("sources", SOURCES), ("end", None)]
FROM_NAMED = {
    "answer": "event == 'token' && t",
    "contexts": f"event == 'sources' && data{PICK_SOURCES}",
    "done": "event == 'end'",
}


@pytest.mark.parametrize(
    ("reply", "settings"),
    [
        (lines(*LINES), FROM_LINES),
        (lines(*LINES, kind="text/plain"), FROM_LINES | {"stream": True}),
        (sse(*NAMED), FROM_NAMED),
    ],
)
def test_expressions_read_a_stream(mock_app, reply, settings):
    trial = mock_app.trial(reply, **settings)
    assert (trial.error, trial.answer, trial.contexts) == (None, ANSWER, CHUNKS)
    assert 0 < trial.output.first_token <= trial.latency


def test_a_very_long_event_and_the_bound_on_a_reply(mock_app, monkeypatch):
    reply = sse({"answer": ANSWER, "contexts": [CHUNK * 50_000]})
    assert mock_app.trial(reply).contexts[0].text == CHUNK * 50_000
    monkeypatch.setattr("chidu.targets.http.app.LARGEST_REPLY", 2**20)
    assert str(mock_app.trial(reply).error) == "ReplyError: The reply is over 1 MiB."


@pytest.mark.parametrize(
    ("reply", "settings", "error"),
    [
        (Reply({"detail": "数据库超时"}, 500), {}, "StatusError: HTTP 500 Internal Server Error: 数据库超时"),
        (Reply(b"x" * 5000, 429), {}, "StatusError: HTTP 429 Too Many Requests: x{900,1000}…$"),
        (None, {}, "CutShortError: The connection broke"),
        (sse("整机", hangs_up=True), {}, "CutShortError: The connection broke"),
        (lines(*LINES[:-1]), FROM_LINES, "CutShortError: The stream stopped before its last event"),
        (sse("整机", ("error", "no model")), {}, "ReportedError: .*no model"),
        ({"answer": "", "error": "no model"}, {}, "ReportedError: .*no model"),
        ({"ret": 7, "msg": "busy", "answer": ""}, {"error": "ret != `0`"}, "ReportedError: .*busy"),
        (
            {"code": 0, "data": {"said": "x"}},
            {"answer": "data.text"},
            "ReplyError: .*'data.text' found nothing.*code, data.said",
        ),
        (
            {"said": "x", "contexts": []},
            {},
            "ReplyError: No answer was found. The reply has: said, contexts. .*--target-answer",
        ),
        ({"answer": "", "error": {"code": 0, "message": "no model"}}, {}, "ReportedError: .*no model"),
        ({"answer": None}, {}, "ReplyError: The answer was null"),
        ({"data": {"said": None}}, {"answer": "data.said"}, "ReplyError: The answer was null"),
        *(
            ({"answer": "x", "a": {"hits": SOURCES}}, {"contexts": it}, "ReplyError: .*any of 1 item.*body, doc, rank")
            for it in ("a.hits[].bdy", "a.hits[*].bdy", "a.hits[?rank > `0`].bdy")
        ),
        ({"answer": "x", "hits": SOURCES}, {"contexts": "hits"}, "ReplyError: .*A context is text"),
        ({"answer": "x", "contexts": SOURCES}, {}, "ReplyError: .*A context is text"),
        ({"n": 1}, {"answer": "join('', n)"}, "ReplyError: The answer expression .* failed"),
        (Reply(b"<html>Log in</html>", kind="text/html"), {}, "ReplyError: The reply is not JSON .*Log in"),
        (Reply(b'{"answer": "x'), {}, "ReplyError: The reply is not JSON"),
        (Reply(b""), {}, "ReplyError: The reply is not JSON .*empty"),
    ],
)
def test_a_failure_is_the_cases_app_error_and_is_not_tried_again(mock_app, reply, settings, error):
    assert re.match(error, str(mock_app.trial(reply, **settings).error))
    assert len(mock_app.requests) == 1


def test_a_time_out(mock_app):
    released = threading.Event()
    trial = mock_app.trial(lambda request: released.wait(60), timeout=0.5)
    released.set()
    assert str(trial.error) == "TimeoutError: no answer within 0.5 s"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"url": "ftp://127.0.0.1/ask"}, "must look like"),
        ({"url": "http://127.0.0.1:port"}, "must look like"),
        ({"url": "http://me:hunter2@127.0.0.1"}, "cannot hold a password"),
        ({"url": URL + "?q={{question}}"}, "belongs in the request"),
        ({"preset": "difi"}, "There are dify, fastgpt, openai, ragflow"),
        ({"preset": "ragflow"}, "chat_id"),
        ({"preset": "dify", "request": []}, "a JSON object"),
        ({"request": '{"q": {{question}}}'}, "goes in quotes"),
        ({"request": {"q": "Answer: {{question}}"}}, "inside a longer string"),
        ({"request": {"q": ["{{query}}"]}}, "unknown placeholder, {{query}}. There are {{question}}"),
        ({"request": {"{{question}}": 1}}, "in a key"),
        ({"request": {"q": "fixed"}}, "does not send the question"),
        ({"answer": "data["}, "answer expression 'data[' is not JMESPath"),
        ({"answer": "data.回答"}, "double quotes"),
        ({"answer": ""}, "not JMESPath"),
        ({"contexts": "a[1:].{text: lenght(b)}"}, "no function lenght()"),
        ({"usage": "length(a, b)"}, "takes 1 argument(s), not 2"),
        ({"anser": "a"}, "anser"),
        ({"headers": ["hunter2"]}, "headers"),
    ],
)
def test_bad_settings_are_refused_at_once(settings, message):
    with pytest.raises(chidu.ChiduError, match=re.escape(message)) as raised:
        HttpTarget(**{"url": URL} | settings)
    assert "hunter2" not in str(raised.value)

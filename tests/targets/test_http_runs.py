"""Whole runs against a URL: stopping, resuming, secrets and the command line."""

import functools
import gc
import json
import socket
import ssl
import warnings
from pathlib import Path
from urllib.parse import quote

import mock_platforms
import pytest
import trustme
from mock_platforms import ANSWER, CHUNK, Reply, sse
from support import LiteralJudge, chidu_cli, chidu_json, numbered_cases, write, write_rows

import chidu
from chidu.demo.bot import Bot
from chidu.targets.http.settings import HttpTarget
from chidu.testing import AppTests

mock_app = mock_platforms.mock_app
CASES = numbered_cases(3)
evaluate = functools.partial(chidu.evaluate, judge="rules", metrics=["correctness"])
BOT = Bot({"warranty": "The warranty lasts two years.", "returns": "退货期限是 15 天。"}, k=2, confidence=0.1)


def right(request):
    return {"answer": f"thing{request.body['question'][-2]}"}


def errors_of(report):
    return [it.trial.error and it.trial.error.message for it in report]


def test_a_url_is_a_target_and_nothing_is_left_open(mock_app):
    mock_app.reply = lambda request: Reply(right(request), headers={"set-cookie": "session=1"})
    gc.collect()  # What earlier tests left is not this run's.
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always", ResourceWarning)
        report = evaluate(CASES, mock_app.url.replace("127.0.0.1", "localhost") + "/ask?v=2", concurrency=1)
        gc.collect()
    assert [str(it.message) for it in seen if "aiohttp" in str(it.message) or "transport" in str(it.message)] == []
    assert report.metrics["correctness"].mean == 1
    assert {(it.path, it.headers.get("cookie")) for it in mock_app.requests} == {("/ask?v=2", None)}


def test_https_needs_a_trusted_certificate(mock_app, monkeypatch):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    mock_app.tls, mock_app.url = tls, mock_app.url.replace("http", "https")
    with pytest.raises(chidu.ChiduError, match="certificate verify failed"):
        mock_app.trial("ok")
    monkeypatch.setenv("SSL_CERT_FILE", write("ca.pem", authority.cert_pem.bytes().decode()))
    assert mock_app.trial("ok").answer == "ok"


def test_a_dead_address_stops_the_run_and_can_be_corrected(mock_app):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        with pytest.raises(chidu.ChiduError, match=r"(?s)/ask cannot be used. No connection.*Is the app running"):
            evaluate(CASES, f"http://127.0.0.1:{unheard.getsockname()[1]}/ask?key=x", name="v1")
    assert list(chidu.load_report("v1")) == []
    mock_app.reply = right
    report = evaluate(CASES, mock_app.url, name="v1")
    assert (report.metrics["correctness"].mean, chidu.get_trace(report.cases[0].trial.trace_id).summary.name) == (
        1,
        mock_app.url,
    )


@pytest.mark.parametrize(
    ("status", "advice"), [(401, "API_KEY"), (403, "API_KEY"), (404, "path"), (307, "not followed")]
)
def test_so_does_being_turned_away(mock_app, status, advice):
    mock_app.reply = Reply({}, status, headers={"location": "/elsewhere"})
    with pytest.raises(chidu.ChiduError, match=f"(?s)HTTP {status}.*{advice}"):
        evaluate(numbered_cases(20), mock_app.url, concurrency=2)
    assert [it.path for it in mock_app.requests] == ["/", "/"]


def test_one_refused_question_is_only_that_cases_error(mock_app):
    mock_app.reply = lambda request: Reply(b"blocked", 403) if "0" in request.body["question"] else right(request)
    expected = ["HTTP 403 Forbidden: blocked", None, None]
    assert errors_of(evaluate(CASES, mock_app.url, name="v1")) == expected
    assert errors_of(evaluate(CASES, mock_app.url, name="v1", resume=True, retry_errors=True)) == expected


def test_resuming_takes_the_users_word_and_the_same_settings(mock_app):
    def run(url=mock_app.url, judge=None, resume=False, key="old-key", **settings):
        target = HttpTarget(f"{url}?key={key}", headers={"X-Api-Key": key}, **settings)
        return evaluate(CASES, target, name="v1", judge=judge or LiteralJudge(), resume=resume)

    run(judge=LiteralJudge(fails_on=lambda *_: True))
    with pytest.raises(chidu.ChiduError, match=r"cannot be seen.*pass --resume"):
        run()
    for changed in (
        {"answer": "a"},
        {"request": {"q": "{{question}}"}},
        {"preset": "openai"},
        {"url": mock_app.url + "/b"},
    ):
        with pytest.raises(chidu.ChiduError, match="cannot be resumed"):
            run(resume=True, **changed)
    assert run(resume=True, key="new-key").metrics["correctness"].scored == len(mock_app.requests) == 3


@pytest.mark.parametrize(
    ("settings", "case", "message"),
    [
        ({"preset": "dify"}, {"history": [{"role": "user", "content": "Hi"}]}, "'last' has a recorded history"),
        (
            {"request": {"q": "{{question}}"}},
            {"question": "", "turns": ["Hi", "Why?"]},
            "'last' has several turns, but the request",
        ),
        ({"request": ["{{question}}", "{{metadata.teir}}"]}, {"tier": 1}, "metadata.teir.*Their metadata is: tier"),
        ({"headers": {"X-Key": "${CHIDU_UNSET}"}}, {}, "variable CHIDU_UNSET, which is not set"),
        ({"headers": {"X-Key": "two\nlines"}}, {}, "line break"),
    ],
)
def test_what_cannot_be_sent_is_refused_before_any_call(mock_app, settings, case, message):
    with pytest.raises(chidu.ChiduError, match=message):
        evaluate([*CASES, {"id": "last", "question": "Why?", **case}], HttpTarget(mock_app.url, **settings))
    assert not mock_app.requests


def test_echoed_secrets_reach_nothing(mock_app, monkeypatch, caplog):
    secrets = {
        "CHIDU_TARGET_API_KEY": "hush-bearer",
        "TEAM_KEY": "hush-header",
        "BODY_SECRET": 'hush-"body"',
        "URL_TOKEN": "hush/a+b&c",
    }
    for name, value in secrets.items():
        monkeypatch.setenv(name, value)

    def echo(request):
        heard = f"warranty {json.dumps(request)}"
        return {
            "0": {"answer": heard, "contexts": [heard], "tool_calls": [{"name": "f", "arguments": {heard: heard}}]},
            "1": sse(*({"answer": it} for it in heard)),
            "2": Reply({"detail": heard}, 500),
            "3": {"answer": "x", "contexts": [{"odd": "." * 63 + secrets["TEAM_KEY"]}]},
        }[request.body["q"][-2]]

    mock_app.reply = echo
    target = HttpTarget(
        mock_app.url + "/ask?topic=warranty&sig=hush-query&v=${URL_TOKEN}",
        headers={"X-Team": "Team ${TEAM_KEY}", "X-Token": "hush-literal"},
        request={"q": "{{question}}", "who": "${BODY_SECRET}"},
    )
    report = evaluate(numbered_cases(4), target)
    sent = mock_app.requests[0]
    assert (sent.headers["x-team"], sent.body["who"]) == ("Team hush-header", secrets["BODY_SECRET"])
    assert sent.path.replace("/a", "%2Fa").endswith(quote(secrets["URL_TOKEN"], safe=""))
    assert [it.trial.answer[:8] for it in report] == ["warranty", "warranty", "", ""]
    assert all("***" in (it.trial.answer or it.trial.error.message) for it in report)
    stored = b"".join(path.read_bytes() for path in Path(".chidu").iterdir()).decode("latin-1")
    assert "hush" not in f"{stored} {report.to_records()} {report} {caplog.text} {target!r}"


@pytest.mark.parametrize(
    ("name", "value", "is_secret"),
    [
        ("env", "production", False),
        ("model", "text-embedding-3-small", False),
        ("model", "Qwen/Qwen2.5-72B-Instruct-GPTQ-Int4", False),
        ("index", "KnowledgeBaseProd2024", False),
        ("author", "Shakespeare", False),
        ("keyword", "warranty", False),
        ("apiKey", "open-sesame", True),
        ("team", "app-Zk3vQ9xLm2Rt7YbN4cWd8HsA", True),
        ("team", "6807eb6a5a1d2f0b3c4d5e6f", True),
        ("team", "123e4567-e89b-12d3-a456-426614174000", True),
    ],
)
def test_an_answer_loses_only_real_secrets(mock_app, monkeypatch, name, value, is_secret):
    monkeypatch.setattr("chidu.utils.secrets._given", set())
    monkeypatch.setenv("SETTING", value)
    monkeypatch.setenv(name, value)
    for place in (
        {"headers": {f"X-{name}": value}},
        {"path": f"/?{name}={value}"},
        {"request": {"q": "{{question}}", "inputs": {name: "${SETTING}"}}},
        {"request": {"q": "{{question}}", "it": f"${{{name}}}"}},
    ):
        trial = mock_app.trial({"answer": f"It is {value}.", "contexts": [value]}, **place)
        kept = "***" if is_secret else value
        assert (trial.answer, trial.contexts[0].text) == (f"It is {kept}.", kept)
        assert str(mock_app.trial(Reply({"detail": value}, 500), **place).error).endswith(": ***")


@pytest.mark.parametrize(
    "echo",
    [
        r"hush\\\/a+b\\\"c==",
        "hush&#x2F;a+b&quot;c==",
        "hush&amp;#47;a&#43;b&#34;c&equals;&#x3d;",
        r"hush/a\\u002Bb\u0022c\u003d\u003d",
        "hush%252fa%2Bb%22c%3D%3D",
    ],
)
def test_a_secret_is_masked_however_it_is_escaped(mock_app, echo):
    trial = mock_app.trial(Reply(f"bad key {echo}!".encode(), 500), api_key='hush/a+b"c==')
    assert trial.error.message.endswith("bad key ***!")


def test_a_retrieval_that_is_always_empty_is_noted():
    def notes(contexts):
        return "".join(evaluate(CASES, lambda question: {"answer": "x", "contexts": contexts(question)}).notes)

    assert "empty in every trial" in notes(lambda question: [])
    assert "empty in every trial" not in notes(lambda question: [CHUNK] * ("1" in question))
    assert "empty in every trial" not in notes(lambda question: None)


def test_the_command_line_and_the_file(mock_app, monkeypatch):
    monkeypatch.setenv("TEAM", "blue")
    write_rows("cases.jsonl", [{"question": "保修多久？", "reference": "两年"}])
    write(
        "chidu.toml",
        f"""dataset = "cases.jsonl"
        judge = "rules"
        target = "{mock_app.url}/ask"
        target_request = {{ q = "{{{{question}}}}", k = 3 }}
        target_answer = "data.said"
        target_stream = false
        target_headers = {{ X-Team = "${{TEAM}}" }}""",
    )
    mock_app.reply = {"data": {"said": ANSWER, "hits": [CHUNK]}}
    (case,) = chidu_json("run", "--target-contexts", "data.hits", "--name", "first")["cases"]
    assert (case["answer"], case["contexts"][0]["text"]) == (ANSWER, CHUNK)
    assert "in the run first" in chidu_json("run", "--dry-run")["notes"][0]

    mock_app.reply = mock_platforms.dify
    flags = ["--target-preset", "dify", "--no-target-stream", "--target-request", '{"user": "qa"}']
    assert chidu_json("run", "--target", mock_app.url, *flags)["cases"][0]["answer"] == ANSWER
    assert [(it.headers.get("x-team"), it.body) for it in mock_app.requests] == [
        ("blue", {"q": "保修多久？", "k": 3}),
        (
            None,
            {
                "query": "保修多久？",
                "inputs": {},
                "user": "qa",
                "response_mode": "blocking",
                "auto_generate_name": False,
            },
        ),
    ]
    assert "Add --target URL" in chidu_cli("run", "--target", "bot.py:answer", *flags, expect=2).stderr


def test_a_target_may_be_described_in_a_python_file(mock_app):
    write("remote.py", f"from {HttpTarget.__module__} import HttpTarget\napp = HttpTarget({mock_app.url!r})")
    assert [it.trial.answer for it in evaluate(CASES[:1], "remote.py:app")] == [ANSWER]
    with pytest.raises(chidu.ChiduError, match="--input-key is for Python code"):
        evaluate(CASES, "remote.py:app", input_key="q")


@pytest.mark.filterwarnings("error::ResourceWarning", "error::pytest.PytestUnraisableExceptionWarning")
class TestAnAppBehindHttp(AppTests):
    questions = ("How long is the warranty?", "退货期限是多久？")
    supports_history = True

    @pytest.fixture
    def app(self, mock_app):
        def reply(request):
            output, earlier = BOT(request.body["question"]), [it["content"] for it in request.body.get("history", ())]
            return sse(output.model_dump(include={"contexts"}), *({"answer": it} for it in (*earlier, output.answer)))

        mock_app.reply = reply
        return mock_app.url

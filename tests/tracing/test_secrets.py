"""Secrets are hidden on every way in."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from server_client import span
from support import LiteralJudge, write_rows

import chidu
from chidu.utils.secrets import Scrubber

SECRET = "hunter2-9f8e7d"
ARGUMENTS = {"user": "amy", "token": SECRET, "密码": SECRET, "nested": [{"client_secret": SECRET}]}
ARGUMENTS |= {"headers": [["Authorization", SECRET], {"name": "X-Api-Key", "value": SECRET}], "auth": ["amy", SECRET]}
ERROR = f"cannot reach postgresql://amy:{SECRET}@db.internal/shop or https://x.example/?api_key={SECRET}&q=1"


def assert_no_file_has_it():
    files = [it for it in Path().rglob("*") if it.is_file() and it.name != "given.jsonl"]
    assert (bool(files), [it.name for it in files if SECRET.encode() in it.read_bytes()]) == (True, [])


@pytest.mark.parametrize(
    ("text", "hidden"),
    [
        ("redis://:p@ss@host:1/0", "redis://:***@host:1/0"),
        ('{"api_key": "a b", "n": 1}', '{"api_key": "***", "n": 1}'),
        (r'"{\"password\": \"x\", \"pwd\": 123456}"', r'"{\"password\": \"***\", \"pwd\": \"***\"}"'),
        ("login(密码='abc', user='amy')", "login(密码='***', user='amy')"),
        (
            "curl -s -u amy:x1 http://h:1/ && curl --user 'bo:y 2'",
            "curl -s -u amy:*** http://h:1/ && curl --user 'bo:***'",
        ),
        ("GET /v1?key=AIza123&q=1", "GET /v1?key=***&q=1"),
        ("Authorization: Bearer abc.def1 was refused", "Authorization: *** was refused"),
        ("Incorrect key sk-proj-1a2b3c4d5e6f7g8h", "Incorrect key ***"),
        ("密码：abc123，请登录", "密码：***，请登录"),
        ("Authorization: Api-Key a1 Cookie: a=1; session=b2 end", "Authorization: *** Cookie: *** end"),
        (
            "password=b'x y' api_key=SecretStr('x') DB_PASSWORD   = x1",
            "password=b'***' api_key=SecretStr('***') DB_PASSWORD   = ***",
        ),
        ("run --password x1 PWD={x}; <password>x</password>", "run --password *** PWD=***; <password>***</password>"),
        ("https://ghp_0123456789abcdef@host postgres://u:ab/cd@h", "https://***@host postgres://u:***@h"),
        ("-----BEGIN RSA PRIVATE KEY-----\nMIIE\n-----END RSA PRIVATE KEY-----.", "***."),
        *[(it, it) for it in ("Invalid token: expired.", 'max_tokens=5 "page_token": "a1"', '{"token": null}')],
        *[(it, it) for it in ("http://host:8080/a@b", "ask-the-desk-2024-please", "忘记密码：请点击重置")],
    ],
)
def test_what_is_hidden_in_a_text(text, hidden):
    assert Scrubber().text(text) == hidden


@given(
    st.recursive(
        st.text("ab:=\"'\\ ,") | st.integers(),
        lambda it: st.lists(it) | st.dictionaries(st.sampled_from(["token", "a"]), it),
        max_leaves=6,
    )
)
def test_hiding_twice_changes_nothing_more(value):
    scrubber = Scrubber()
    assert scrubber.value(once := scrubber.value(value)) == once


def test_a_run_its_reports_and_its_traces(monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", f"k{SECRET}")

    def agent(case):
        with chidu.span("login", "tool", input=ARGUMENTS):
            if case.id == "crash":
                raise ConnectionError(ERROR)
        call = {"id": "1", "function": {"name": "login", "arguments": json.dumps(ARGUMENTS)}}
        result = {"role": "tool", "tool_call_id": "1", "content": json.dumps({"access_token": SECRET})}
        said = {"role": "assistant", "content": f"Your key is k{SECRET}."}
        return {"messages": [{"role": "assistant", "tool_calls": [call]}, result, said]}

    expected = [{"name": "login", "arguments": {"token": "another"}}]
    cases = [{"id": it, "question": "Log in", "expected_tools": expected} for it in ("works", "crash")]
    report = chidu.evaluate(cases, agent, judge=LiteralJudge())
    assert (report.cases[0].trial.tool_calls[0].arguments["user"], report.metrics["tool_arguments"].mean) == ("amy", 0)
    assert "postgresql://amy:***@db.internal" in report.cases[1].trial.error.message
    recorded = {"question": "Log in", "response": "Done", "tool_calls": [{"name": "login", "arguments": ARGUMENTS}]}
    chidu.evaluate(write_rows("given.jsonl", [recorded | {"expected_tools": expected}]), judge="rules").save("r.json")
    for suffix in ("json", "csv", "html", "xml"):
        report.save(f"a.{suffix}")
    assert_no_file_has_it()


def test_hiding_changes_no_score(monkeypatch):
    monkeypatch.setenv("POSTGRES_PASSWORD", "postgres")
    monkeypatch.setenv("CONTACT_KEY", "me@example.com")
    example, call = (
        'Ask me@example.com. Use postgres://me:pw@host, or password="x".',
        {"name": "login", "arguments": {"密码": "1234"}},
    )
    case = {"question": "How?", "reference": example, "expected_tools": [call]}
    app = {"answer": example, "tool_calls": [call]}
    report = chidu.evaluate([case], lambda question: app, metrics="exact_match,tool_arguments", judge="rules")
    assert [it.mean for it in report.metrics.values()] == [1, 1]


def test_traces_from_every_sender(server):
    attributes = {"llm.invocation_parameters": json.dumps({"model": "m", "api_key": SECRET}), "user.密码": SECRET}
    server.export(span(1, attributes=attributes, status={"code": 2, "message": ERROR}))
    run = {"id": "1" * 32, "name": "r", "inputs": ARGUMENTS, "error": ERROR}
    server.post("/langsmith/runs", json=run).raise_for_status()
    server.post(f"/api/v1/traces/{1:032x}/feedback", json={"comment": ERROR}).raise_for_status()
    with chidu.span("own", input=ARGUMENTS, metadata={"url": ERROR}):
        pass
    chidu.flush()
    assert server.search()["total"] == 3
    assert_no_file_has_it()


def test_a_key_in_an_answer_fails_the_case_though_no_metric_can_see_it(monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", SECRET)
    before, after = (
        chidu.evaluate([{"question": "Q?", "reference": "A"}], lambda _, it=it: it, judge=LiteralJudge())
        for it in ("A", f"A {SECRET}")
    )
    assert (after.diagnoses, chidu.gate(after, baseline=before, max_regressions=0).passed) == (
        {"leaked_secret": 1},
        False,
    )

import json
import ssl
from pathlib import Path

import mock_platforms
import pytest
import trustme
from mock_platforms import Reply
from server_client import add_users
from support import chidu_cli, chidu_json, run_of, write

import chidu
from chidu.store import Store

LAPTOP = "--db", "laptop.db"
mock_app = mock_platforms.mock_app


def run_on_the_laptop(name, answer="Two years", rows="question,answer\nHow long?,Two years\nWhere?,Here\n"):
    chidu_cli("dataset", "import", write("faq.csv", rows), *LAPTOP)
    bot = lambda question: {"answer": answer, "contexts": ["Two years."]}  # noqa: E731
    return chidu.evaluate("faq", bot, name=name, judge="rules", repeats=2, db="laptop.db", replace=True)


def test_a_pushed_run_is_the_same_run_with_its_traces(engine, server, monkeypatch):
    add_users(admin="admin")
    trace_id = run_on_the_laptop("a/b 一").cases[0].trial.trace_id
    push = "push", "a/b 一", "--server", server.url, *LAPTOP
    assert "CHIDU_API_KEY" in chidu_cli(*push, expect=2).stderr
    monkeypatch.setenv("CHIDU_API_KEY", key := chidu_cli("key", "add", "ci", "--role", "editor").stdout.strip())
    (page,) = {chidu_cli(*push).stdout.strip() for _ in range(2)}
    assert "How long?" in server.get(page, headers={"X-API-Key": key}).text
    assert chidu_json("show", "a/b 一") == chidu_json("show", "a/b 一", *LAPTOP)
    assert chidu.get_trace(trace_id).spans == chidu.get_trace(trace_id, db="laptop.db").spans
    with Store() as store:
        assert [(str(it), it.author) for it in store.datasets.versions()] == [("faq@1", "key:ci")]


def test_a_push_replaces_neither_a_run_nor_the_teams_cases_unasked(server, monkeypatch):
    monkeypatch.setenv("CHIDU_SERVER", server.url)
    run_on_the_laptop("a")
    chidu_cli("push", "a", *LAPTOP)
    run_on_the_laptop("a", "No idea", "question,answer\nOther?,Yes\n")
    assert "--replace" in chidu_cli("push", "a", *LAPTOP, expect=2).stderr
    assert len(chidu.load_report("a").cases) == 4
    chidu_cli("push", "a", "--replace", *LAPTOP)
    assert chidu_json("show", "a")["dataset"] == {"name": "faq (pushed)", "version": 1, "cases": 1}
    assert chidu_json("dataset", "list", "faq")["datasets"][-1]["cases"] == 2

    ours = {"run": "a", "run_id": chidu.load_report("a")._run.info.id, "metric": "correctness"}
    label = {"queue": "failures", "item": 0, "position": 0, "repeat": 0, "passed": False}
    server.post("/review/label", json=ours | label).raise_for_status()
    run_on_the_laptop("a", "Still no idea")
    assert "1 label(s)" in chidu_cli("push", "a", "--replace", *LAPTOP, expect=2).stderr


def test_the_teams_cases_go_to_a_laptop_and_come_back_as_the_same_version(server):
    chidu_cli(
        "dataset", "import", write("t.csv", "question,reference,tags,订单\n保修？,一年,a,007\n"), "--name", "常见"
    )
    write("faq.jsonl", server.get("/api/v1/datasets/export", params={"name": "常见"}).text)
    chidu_cli("dataset", "import", "faq.jsonl", "--name", "常见", *LAPTOP)
    chidu.evaluate("常见", lambda question: "一年", name="a", judge="rules", db=LAPTOP[-1])
    chidu_cli("push", "a", "--server", server.url, *LAPTOP)
    assert chidu_json("show", "a")["dataset"] == {"name": "常见", "version": 1, "cases": 1}


@pytest.mark.parametrize(
    "damage",
    [
        lambda run: run["trials"].pop(),
        lambda run: run["trials"][0]["scores"]["correctness"].update(value=2),
        lambda run: run["experiment"].update(repeats=0),
        lambda run: run.update(name="a\nb"),
    ],
)
def test_a_damaged_run_leaves_nothing(server, damage):
    run_of("a", range(3), db="laptop.db").save("a.json")
    damage(run := json.loads(Path("a.json").read_text()))
    assert server.post("/api/v1/runs", json=run).status_code == 400
    assert chidu_json("dataset", "list") == {"datasets": []}


def test_a_pushed_metric_names_no_code_that_would_run(server):
    write("evil.py", "open('ran', 'w')\ndef score(trial): return 1")
    run_of("a", range(3), metrics=["correctness"], db="laptop.db").save("a.json")
    server.post(
        "/api/v1/runs", content=Path("a.json").read_text().replace("correctness", "evil.py:score")
    ).raise_for_status()
    for page in ("/", "/run?name=a", "/compare?baseline=a&candidate=a", "/review?run=a"):
        assert "evil.py:score" in server.get(page).text
    assert "evil.py:score" in chidu.rescore("a", judge="rules").metrics
    assert not Path("ran").exists()


def test_a_refused_push_says_why_and_what_to_do(mock_app):
    run_of("a", range(3))
    mock_app.reply = Reply({"detail": "Log in."}, 401)
    said = chidu_cli("push", "a", "--server", mock_app.url, expect=2).stderr
    assert "HTTP 401: Log in. Put an editor's key in CHIDU_API_KEY." in said
    mock_app.reply = Reply(b"<h1>Forbidden</h1>", 403, "text/html")  # As from a proxy.
    said = chidu_cli("push", "a", "--server", mock_app.url, expect=2).stderr
    assert "HTTP 403 <h1>Forbidden</h1> Put an editor's key in CHIDU_API_KEY." in said
    mock_app.tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(mock_app.tls)
    assert "SSL_CERT_FILE" in chidu_cli("push", "a", "--server", mock_app.url.replace("http", "https"), expect=2).stderr

"""Alerts on their way to a receiver on loopback, the team's own metrics, and the Prometheus endpoint."""

import logging

import mock_platforms
import pytest
from mock_platforms import Reply
from production import files_with, one_bad_in, traffic
from prometheus_client.parser import text_string_to_metric_families
from server_client import Server, answered
from support import chidu_cli, chidu_json, wait_until, write

import chidu

receiver = mock_platforms.mock_app
pytestmark = pytest.mark.usefixtures("quick_alerts")

OWN = """import chidu

def brief(trial):
    return len(trial.answer) < 10

polite = chidu.rubric("polite", "Is the answer polite?")
"""


def serving(receiver, *flags):
    hook = receiver.url.replace("http", "json") + "/hook/s3cr3t-t0ken"
    return Server.running("--judge", "rules", "--notify", f"ops={hook}", "--public-url", "https://chidu.test/", *flags)


def watch(server, *figures, **rule):
    server.post("/api/v1/rules", json={"name": "r", "metrics": [], "watch": figures} | rule).raise_for_status()


def deliveries(server):
    return [it for alert in server.get("/api/v1/alerts").json()["items"] for it in alert["deliveries"]]


def exposed(server):
    families = text_string_to_metric_families(server.get("/metrics").raise_for_status().text)
    return {(it.name, *it.labels.values()): it.value for family in families for it in family.samples}


def test_an_alert_is_retried_across_a_restart_sent_once_and_cleared(engine, receiver, caplog):
    caplog.set_level(logging.DEBUG, "apprise")
    traffic(one_bad_in(10, 200), 5)
    bad = traffic([0] * 20, 3, question="张三的保修")
    receiver.reply = Reply({}, 500)
    with serving(receiver) as server:
        watch(server, "faithfulness")
        wait_until(lambda: any(it["attempts"] >= 2 for it in deliveries(server)))
        assert [exposed(server)[it] for it in (("chidu_open_alerts", "r"), ("chidu_undelivered_alerts",))] == [1, 1]
    receiver.requests.clear()
    receiver.reply = {}
    with serving(receiver) as one, serving(receiver):
        wait_until(lambda: deliveries(one)[0]["sent_at"])
        traffic(one_bad_in(10, 70), 1)
        wait_until(lambda: sum(bool(it["sent_at"]) for it in deliveries(one)) == 2)
        opened, cleared = (it.body for it in receiver.requests)
        link = next(it for it in opened["message"].split() if "/traces?" in it)
        found = one.get(link.replace("https://chidu.test", "/api/v1")).json()["items"]
    assert [opened["title"], cleared["title"]] == [
        "chidu default: Faithfulness got worse",
        "chidu [Cleared] default: Faithfulness got worse",
    ]
    assert {it["id"] for it in found} >= set(bad) and not any(it["scores"]["faithfulness"] for it in found)
    assert "张三" not in str(opened)
    assert "s3cr3t" not in caplog.text + chidu_cli("rule", "alerts").stdout
    assert engine != "sqlite" or not files_with("s3cr3t")


def test_questions_are_quoted_on_request_and_a_removed_rule_is_no_recovery(receiver):
    traffic(one_bad_in(10, 200), 5), traffic([0] * 20, 3, question="张三的保修")
    with serving(receiver, "--alert-questions", "--lang", "zh") as server:
        watch(server, "faithfulness")
        wait_until(lambda: receiver.requests)
        chidu_cli("rule", "remove", "r")
        wait_until(lambda: len(receiver.requests) == 2)
    opened, dropped = (it.body for it in receiver.requests)
    assert ("- 张三的保修" in opened["message"], "已停止监控" in dropped["title"], dropped["type"]) == (
        True,
        True,
        "failure",
    )


def test_a_judge_that_is_down_and_a_daily_limit_are_alerts(receiver, monkeypatch):
    monkeypatch.setattr("chidu.analysis.watching.JUDGE_GRACE_SECONDS", 0)
    monkeypatch.setenv("CHIDU_JUDGE_API_KEY", "key")
    receiver.reply = lambda request: {} if "hook" in request.path else Reply({"error": {"message": "Bad key"}}, 401)
    with serving(receiver, "--judge", "model", "--judge-base-url", receiver.url) as server:
        watch(server, "faithfulness", metrics=["faithfulness"])
        watch(server, "answer_rate", name="capped", metrics=["answer_rate"], daily_traces=0)
        server.export(*answered(1))
        wait_until(lambda: sum(bool(it["sent_at"]) for it in deliveries(server)) == 2)
        figures = exposed(server)
    said = {it.body["title"]: it.body["message"] for it in receiver.requests if "hook" in it.path}
    assert "daily limit" in said["chidu default: Answer rate is no longer measured"]
    assert "would not be seen" in said["chidu default: the judge is failing"]
    assert [figures[f"chidu_rule_{it}", "r"] for it in ("failing", "backlog_traces")] == [1, 1]
    assert sum(value for key, value in figures.items() if key[0] == "chidu_judge_failures_total") == 1


def test_prometheus_has_ingest_and_scores(engine, server):
    traffic([1, 1, 1, 0]), traffic([0], 90), server.export(*answered(1))
    server.post("/v1/traces", json=[])
    figures = {(key[0], *sorted(key[1:])): value for key, value in exposed(server).items()}
    assert [figures["chidu_ingested_spans_total",], figures["chidu_ingest_refusals_total", "400"]] == [2, 1]
    assert [figures[f"chidu_score_{it}", "default", "faithfulness"] for it in ("mean", "traces")] == [0.75, 4]


def test_a_rule_names_only_what_the_server_has(receiver):
    with serving(receiver) as server:
        wrong = {"notify": ["json://127.0.0.1/t0ken"], "watch": ["eror"], "metrics": ["own.py:brief"]}
        replies = [
            server.post("/api/v1/rules", json={"name": "r", "watch": ["errors"], key: it}) for key, it in wrong.items()
        ]
    assert [it.status_code for it in replies] == [400] * 3
    assert ("It has: ops" in replies[0].text, "t0ken" in replies[0].text, "'errors'?" in replies[1].text) == (
        True,
        False,
        True,
    )
    assert "It has: ops" in chidu_cli("rule", "add", "r", "--watch", "errors", "--notify", "dev", expect=2).stderr


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--notify", "ops=https://127.0.0.1/t0ken"], "jsons://"),
        (["--notify", "json://127.0.0.1/t0ken?a=b"], "a name"),
        (["--notify", "ops=${UNSET_HOOK}"], "UNSET_HOOK"),
        (["--timezone", "Beijing"], "Asia/Shanghai"),
        (["--public-url", "chidu.test"], "https://"),
        (["--metrics", "correctness"], "a trace does not have"),
        (["--metrics", "own.py:polite", "--judge", "rules"], "polite"),
    ],
)
def test_a_bad_setting_stops_the_server_at_its_start(flags, said):
    write("own.py", OWN)
    error = chidu_cli("serve", "--port", 0, *flags, expect=2).stderr
    assert said in error and "t0ken" not in error


def test_the_teams_own_metric_and_rubric_are_tried_and_then_used(engine, stand_in):
    write("own.py", OWN)
    traffic([None] * 3)
    assert "--metrics" in chidu_cli("rule", "add", "r", "--metrics", "brief", expect=2).stderr
    tried = chidu_json("rule", "try", "--metrics", "own.py:brief", "--judge", "rules", "--limit", 2)
    assert (tried["matching"], [(it["name"], it["mean"], it["scored"]) for it in tried["metrics"]]) == (
        3,
        [("brief", 1, 2)],
    )
    with Server.running(*stand_in.flags, "--metrics", "own.py:brief,own.py:polite") as server:
        tried = server.post("/api/v1/rules/try", json={"name": "r", "metrics": ["polite"]}).json()
        assert (tried["metrics"][0]["scored"], server.get("/api/v1/rules").json()["items"]) == (3, [])
        assert not any(it.scores for it in chidu.search_traces().items)
        chidu_cli("rule", "add", "r", "--metrics", "brief,polite")
        server.export(*answered(1))
        wait_until(lambda: server.search(score="brief=0")["total"])
        assert server.trace(f"{1:032x}")["summary"]["scores"].keys() == {"brief", "polite"}

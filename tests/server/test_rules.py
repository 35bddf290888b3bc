import time

import pytest
from server_client import Server, answered
from support import chidu_cli, chidu_json, wait_until

from chidu.store.ingest import lot_of

PRICES = ["--input-price", 1000, "--output-price", 1000, "--currency", "CNY"]


def add_rule(server, **rule):
    server.post("/api/v1/rules", json={"name": "r", "metrics": ["faithfulness"]} | rule).raise_for_status()


def send(server, numbers, project="default", **options):
    server.export(*(it for n in numbers for it in answered(n, f"Warranty of model {n}?", **options)), project=project)


def today(server, name="r"):
    return next(it for it in server.get("/api/v1/rules").json()["items"] if it["rule"]["name"] == name)


def scored(server):
    return sorted(int(it["id"], 16) for it in server.search(score="faithfulness>=0", limit=1000)["items"])


def test_only_matching_finished_traces_are_scored(engine, server):
    send(server, [1], tags=["vip"])
    chidu_cli("rule", "add", "r", "--tag", "vip", "--metrics", "faithfulness")
    add_rule(server, name="disliked", filter={"scores": ["feedback<1"]})
    send(server, [2]), send(server, [3], "other", tags=["vip"]), send(server, [4], tags=["vip"], endTimeUnixNano=0)
    child, root = answered(5, answer="The warranty is 9 years.", tags=["vip"])
    server.export(root), server.export(child)
    wait_until(lambda: today(server)["scored"])
    assert (scored(server), server.trace(f"{5:032x}")["summary"]["scores"]) == ([5], {"faithfulness": 0})

    server.post(f"/api/v1/traces/{2:032x}/feedback", json={"value": False})
    wait_until(lambda: scored(server) == [2, 5])
    assert "1 of 1000 scored" in chidu_cli("rule", "list").stdout
    chidu_cli("rule", "remove", "r")
    assert [it["rule"]["name"] for it in chidu_json("rule", "list")["items"]] == ["disliked"]


def test_a_sample_and_a_daily_limit(server):
    add_rule(server, sample_rate=0.25), add_rule(server, name="capped", metrics=["answer_rate"], daily_traces=130)
    send(server, range(1, 401))
    wait_until(lambda: today(server, "capped")["over_budget"] == 270)
    assert today(server, "capped")["scored"] == server.search(score="answer_rate=1")["total"] == 130
    sampled = [n for n in range(1, 401) if lot_of(f"{n:032x}") < 0.25]
    wait_until(lambda: scored(server) == sampled)
    assert 70 < len(sampled) < 130


def test_each_trace_is_scored_once_across_a_kill(stand_in):
    stand_in.set(latency=0.1)
    with Server.in_own_process(*stand_in.flags, "--concurrency", 2) as server:
        add_rule(server), send(server, range(1, 41))
        wait_until(lambda: stand_in.counts["answered"] >= 10)
        server.process.kill()
    with Server.running(*stand_in.flags) as server:
        send(server, range(1, 42))
        wait_until(lambda: len(scored(server)) == 41)
        assert today(server)["scored"] == 41
        assert 41 <= stand_in.counts["answered"] <= 43


def test_the_days_money_is_not_overrun_even_across_a_restart(stand_in):
    for batch in (1, 2):
        with Server.running(*stand_in.flags, *PRICES) as server:
            add_rule(server, daily_budget=5), send(server, range(100 * batch, 100 * batch + 20))
            wait_until(
                lambda server=server, due=20 * batch: today(server)["scored"] + today(server)["over_budget"] == due
            )
            spent = (stand_in.counts["input_tokens"] + stand_in.counts["output_tokens"]) / 1000
            assert 2 < today(server)["money"] == pytest.approx(spent)
            assert spent <= 5


def test_traces_wait_for_a_judge_that_is_down(stand_in):
    stand_in.set(faults={"no-balance": 1})
    with Server.running(*stand_in.flags) as server:
        add_rule(server), send(server, [1, 2])
        wait_until(lambda: stand_in.counts["requests"])
        time.sleep(0.5)
        assert (scored(server), stand_in.counts["requests"]) == ([], 1)
    stand_in.set()
    with Server.running(*stand_in.flags) as server:
        wait_until(lambda: scored(server) == [1, 2])


def test_a_rule_names_no_code_and_no_judge(server):
    for rule in ({"metrics": ["os:getcwd"]}, {"judge": "x"}, {"project": "evaluators"}, {"sample_rate": 2}):
        assert server.post("/api/v1/rules", json={"name": "r"} | rule).status_code in (400, 422)
    assert "NAME<NUMBER" in chidu_cli("rule", "add", "r", "--score", "bad", expect=2).stderr
    assert server.delete("/api/v1/rules/r").status_code == 404

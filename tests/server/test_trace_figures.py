"""A trace's user, cost and thumb, conversations, and the team's days."""

import uuid
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from production import traffic
from server_client import Server, answered, span
from support import chidu_cli, chidu_json

import chidu
from chidu.models.prices import _looked_up, list_price
from chidu.models.rule import Rule
from chidu.models.trial import ModelCall
from chidu.server.web.monitoring import edges_of
from chidu.store import Store
from chidu.store.tables import rule_days

ONE = f"{1:032x}"


def call(model="gpt-4o-mini", **more):
    tokens = {"llm.token_count.prompt": 1000, "llm.token_count.completion": 100}
    return {"openinference.span.kind": "LLM", "llm.model_name": model, **tokens, **more}


def test_the_user_is_read_from_each_protocol(engine, server):
    keys = ["user.id", "enduser.id", "traceloop.association.properties.user_id", "ai.telemetry.metadata.userId"]
    server.export(*(span(number, attributes={key: "42"}) for number, key in enumerate(keys, 1)))
    server.export(span(8), span(8, 2, 1, {"metadata": '{"user_id": 42}'}), span(9, attributes={"user.id": "421"}))
    run = {"id": str(uuid.uuid4()), "name": "a", "extra": {"metadata": {"user_id": "42"}}}
    server.post("/langsmith/runs", json=run).raise_for_status()
    with chidu.span("own") as own:
        own.set(user=42, cost=0.25)
    assert chidu.search_traces(user="42").total == server.search(user="42")["total"] == 7
    assert [it["cost"] for it in chidu_json("trace", "list", "own", "--user", "42")["items"]] == [0.25]


COSTS = [
    ([{}, call()], 0.00021),
    ([{}, call(), call("gpt-4o")], 0.00371),
    ([call(), call()], 0.00021),
    ([{}, call(**{"llm.cost.total": "0.5"}), call()], 0.50021),
    ([{}, call(**{"llm.cost.prompt": "0.5", "llm.cost.completion": 1})], 1.5),
    ([{}, call(**{"gen_ai.usage.cost": 0})], 0),
    ([{"llm.cost.total": 2}, call(), call("own")], 2),
    ([{"llm.cost.total": 2}, call(**{"llm.cost.total": 1}), call(**{"llm.cost.total": 1})], 2),
    ([{}, call(), {"llm.cost.total": 1}], 1.00021),
    ([{}, call(**{"llm.cost.total": "nan"})], 0.00021),
    ([{}, call(**{"llm.token_count.prompt_details.cache_read": 1000})], 0.000135),
    ([{}, call(), call("own")], None),
    ([{}, call(), {"openinference.span.kind": "LLM"}], None),
    ([{}], None),
]


def test_cost_is_reported_else_priced_else_unknown(engine, server):
    for number, (steps, _) in enumerate(COSTS, 1):
        for at, attributes in reversed(list(enumerate(steps, 1))):
            server.export(span(number, at, 1 if at > 1 else None, attributes))
    found = {int(it["id"], 16): it["cost"] for it in server.search()["items"]}
    assert [found[it] for it in sorted(found)] == [cost for _, cost in COSTS]
    with Store() as store:
        (period,) = store.activity.periods("default", [0, 1e11])
    assert sum(period.costs.values()) == pytest.approx(sum(cost or 0 for _, cost in COSTS))
    assert period.costs["USD", "gpt-4o"] == 0.0035
    assert "cost of 3 trace(s) is unknown" in server.get("/monitor").text


def test_the_servers_own_prices_and_langsmiths_cost():
    with Server.running("--app-prices", "qwen-plus=0.8,2", "--currency", "cny") as server:
        server.export(
            span(1, attributes=call("qwen-plus")), span(2), span(2, 2, 1, call("qwen-plus")), span(2, 3, 1, call())
        )
        usage = {"usage_metadata": {"input_tokens": 5, "output_tokens": 1, "total_cost": 0.125}}
        server.post("/langsmith/runs", json={"id": str(uuid.uuid4()), "run_type": "llm", "outputs": usage})
        for more in ({"input_cost": 1, "output_cost": 2}, {"input_token_details": {"cache_read": 1000}}):
            run = {"id": str(uuid.uuid4()), "run_type": "llm", "extra": {"metadata": {"ls_model_name": "gpt-4o"}}}
            server.post("/langsmith/runs", json=run | {"outputs": {"usage_metadata": {"input_tokens": 1000} | more}})
        found = {(it["cost"], it["currency"]) for it in server.search()["items"]}
    assert found == {(0.001, "CNY"), (None, None), (0.125, "USD"), (3, "USD"), (0.00125, "USD")}


@pytest.mark.parametrize("model", ["gpt-4o", "claude-sonnet-4-5", "gemini-2.5-pro", "deepseek-chat", "sonar"])
@pytest.mark.parametrize("read", [1, 15_999, 300_000])
def test_the_quick_price_is_the_tables(model, read):
    given = ModelCall(model=model, input_tokens=read, cached_tokens=read // 3, output_tokens=777)
    assert list_price(given, at=1.78e9) == pytest.approx(_looked_up(model, None, 1.78e9 // 900, (read, read // 3, 777)))


def test_a_thumb_may_come_early_be_repeated_and_be_changed(engine, server):
    def thumb(**given):
        server.post(f"/api/v1/traces/{ONE}/feedback", json=given).raise_for_status()

    def standing():
        trace = server.trace()
        said = [(it["score"]["value"], it["score"]["reason"]) for it in trace["scores"]]
        return (
            trace["summary"]["scores"],
            said,
            server.search(score="feedback<1")["total"],
            server.search(disliked=True)["total"],
        )

    thumb(value=False, comment="Wrong"), thumb(value=False, comment="Wrong"), server.export(*answered(1))
    assert standing() == ({"feedback": 0}, [(0, "Wrong")], 1, 1)
    thumb(value=False), thumb(value=True), thumb(comment="My mistake")
    assert standing() == ({"feedback": 1}, [(None, "Wrong"), (1, ""), (None, "My mistake")], 0, 0)


def test_of_langsmiths_feedback_the_last_counts_until_it_is_deleted(engine, server):
    run, late, early = (str(uuid.uuid4()) for _ in range(3))
    for its_id, score in ((early, 0), (late, 1)):
        given = {"id": its_id, "run_id": run, "key": "thumb", "score": score}
        server.post("/langsmith/feedback", json=given).raise_for_status()
    server.post("/langsmith/runs", json={"id": run, "name": "a"})
    assert (server.trace()["summary"]["scores"], server.search(disliked=True)["total"]) == ({"thumb": 1}, 0)
    server.delete(f"/langsmith/feedback/{late}").raise_for_status()
    assert server.search(disliked=True)["total"] == 1
    for given in ({"name": "thumb", "value": 1}, {"name": "toxicity", "value": 0}):
        server.post(f"/api/v1/traces/{run}/feedback", json=given)
    assert server.search(disliked=True)["total"] == 0


def test_conversations_are_listed_and_read_as_a_dialogue(engine, server):
    turns = traffic([1, 0, None], 5, question=lambda at: f"Turn {at}?", session="a/b", metadata={"user.id": "u"})
    traffic([1], session="later"), traffic([1])
    server.post(f"/api/v1/traces/{turns[2]}/feedback", json={"value": 0, "comment": "没用"})
    later, first = (found := server.get("/api/v1/conversations").json())["items"]
    assert (found["total"], later["session"]) == (2, "later")
    assert [first[it] for it in ("question", "turns", "failing", "disliked", "user")] == ["Turn 0?", 3, 1, 1, "u"]
    assert [it["turns"] for it in chidu_json("trace", "conversations", "--disliked")["items"]] == [3]
    read = server.get("/api/v1/conversations/a/b").json()["turns"]
    assert [(it["question"], [given["score"]["value"] for given in it["scores"]]) for it in read] == [
        ("Turn 0?", [1]),
        ("Turn 1?", [0]),
        ("Turn 2?", [0]),
    ]
    assert "没用" in chidu_cli("trace", "conversations", "a/b").stdout
    traffic([1], session="a/b", project="other")
    assert "default, other" in chidu_cli("trace", "conversations", "a/b", expect=2).stderr


def test_a_charts_periods_follow_the_teams_clock():
    def local(time_range, name):
        now = datetime(2026, 3, 20, 13, 45, tzinfo=(zone := ZoneInfo(name))).timestamp()
        edges = edges_of(time_range, zone, now)
        assert edges[-2] <= now < edges[-1]
        return {f"{datetime.fromtimestamp(it, zone):%H:%M}" for it in edges}

    assert local("30d", "America/New_York") == local("30d", "Asia/Shanghai") == {"00:00"}
    assert local("7d", "Asia/Shanghai") == {"00:00", "06:00", "12:00", "18:00"}
    assert {it[3:] for it in local("24h", "Asia/Kolkata")} == {"00"}


def test_a_rules_day_is_the_servers_for_commands_too():
    """These zones are 25 hours apart, so their dates always differ."""
    with Server.running("--timezone", "Pacific/Kiritimati"), Store() as store:
        store.rules.put(rule := Rule(name="r")), store.rules.settle(rule, [], [], 2.5)
        assert store.database.scalar(rule_days.select().with_only_columns(rule_days.c.day)) == str(
            datetime.now(ZoneInfo("Pacific/Kiritimati")).date()
        )
    assert chidu_json("rule", "list")["items"][0]["money"] == 2.5
    with Server.running("--timezone", "Pacific/Pago_Pago"):
        assert chidu_json("rule", "list")["items"][0]["money"] == 0

from pathlib import Path

import pytest
from support import answered_cases, chidu_cli, chidu_json, write, write_rows

import chidu
from chidu.models.run import Spend

CASES = answered_cases(20)
PRICES = {"input_price": 2, "output_price": 8, "currency": "CNY"}
PRICE_FLAGS = ["--input-price", "2", "--output-price", "8", "--currency", "cny"]


def test_money_comes_from_the_reported_tokens_retries_included(stand_in):
    stand_in.set(quirks=["prefix-cache"], script=["broken", "500"])
    report = chidu.evaluate(CASES, judge=stand_in.judge(**PRICES, cached_price=0.5))
    seen, cost = stand_in.counts, report.cost
    fresh_input = seen["input_tokens"] - seen["cached_tokens"]
    assert cost.money == pytest.approx(
        (2 * fresh_input + 0.5 * seen["cached_tokens"] + 8 * seen["output_tokens"]) / 1e6
    )
    assert (cost.requests, cost.currency, cost.estimated) == (61, "CNY", False)
    assert f"{cost.money:.3f} CNY" in repr(report)


def test_without_prices_the_cost_is_unknown_not_zero(stand_in):
    report = chidu.evaluate(CASES, judge=stand_in.judge())
    assert report.cost.money is None
    assert "cost unknown" in repr(report)
    priced, unpriced = Spend(requests=1, money=1, currency="USD"), Spend(requests=1)
    assert (priced + unpriced).money is (priced + priced.model_copy(update={"currency": "CNY"})).money is None
    assert (Spend() + priced + priced + Spend(reused=1)).money == 2


def test_a_dry_run_calls_nothing_stores_nothing_and_comes_close(stand_in):
    run = ["run", write_rows("cases.jsonl", [*CASES, CASES[0] | {"id": "twin"}]), *stand_in.flags, *PRICE_FLAGS]
    estimate = chidu_json(*run, "--dry-run")["cost"]
    assert "60 request(s)" in chidu_cli(*run, "--dry-run").stdout
    assert (stand_in.counts["requests"], Path(".chidu").exists()) == (0, False)
    actual = chidu_json(*run)["cost"]
    assert estimate["requests"] == actual["requests"] == 60
    assert estimate["input_tokens"] == pytest.approx(actual["input_tokens"], rel=0.05)
    assert 1 <= estimate["money"] / actual["money"] < 2  # The stand-in's reasons are terser than a model's.
    assert [chidu_json(*run, "--dry-run", *it)["cost"]["requests"] for it in ([], ["--fresh"])] == [0, 60]


def test_a_dry_run_with_a_target_says_what_it_assumes(stand_in):
    write("bot.py", "raise SystemExit('not even imported')"), write_rows("cases.jsonl", CASES)
    result = chidu_json("run", "cases.jsonl", "--target", "bot.py:answer", "--repeats", 2, "--dry-run", *stand_in.flags)
    assert (result["app_calls"], result["cost"]["requests"]) == (40, 120)
    assert "5 chunks" in result["notes"][0]

    def app(question):
        return {"answer": question, "contexts": ["Filler text. " * 900]}

    actual = chidu.evaluate("cases.jsonl", app, judge=stand_in.judge(), name="earlier").cost
    estimate = chidu.estimate("cases.jsonl", app, judge=stand_in.judge())
    assert estimate.cost.input_tokens == pytest.approx(actual.input_tokens, rel=0.05)
    assert "earlier" in str(estimate)


def test_a_budget_is_never_overrun_and_covers_every_attempt_at_the_run(stand_in):
    def run(budget):
        return chidu.evaluate(CASES, judge=stand_in.judge(**PRICES), budget=budget, name="a", concurrency=16)

    stand_in.set(latency=0.01)
    for budget in (0.02, 0.02, 0.04):
        with pytest.raises(chidu.ChiduError, match=r"(?s)Stopped at the budget.*--name a"):
            run(budget)
        report = chidu.load_report("a")
        assert budget / 2 < report.cost.money <= budget
        assert not any(metric.failed for metric in report.metrics.values())
    assert run(1).finished
    assert stand_in.counts["requests"] == 60


def test_a_budget_needs_prices(stand_in):
    with pytest.raises(chidu.ChiduError, match="--input-price"):
        chidu.evaluate(CASES, judge=stand_in.judge(), budget=1)

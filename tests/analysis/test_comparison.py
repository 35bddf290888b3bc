import itertools
import json

import pytest
from support import LiteralJudge, chidu_cli, chidu_json, numbered_cases, run_of, write

import chidu


def test_the_contracts_example():
    run_of("a", range(35), 50), run_of("b", range(2, 43), 50)
    result = chidu_json("compare", "a", "b")["metrics"]["correctness"]
    figures = [result[key] for key in ("baseline", "candidate", "delta", "low", "high", "p")]
    assert figures == pytest.approx([0.70, 0.82, 0.12, -0.01, 0.25, 0.109], abs=0.01)
    assert (result["verdict"], result["regressed"], len(result["improved"])) == ("inconclusive", ["0", "1"], 8)
    shown = chidu_cli("compare", "a", "b").stdout
    assert "About 110 cases would settle" in shown
    assert shown.index("Regressed (2)") < shown.index("ok → wrong_answer") < shown.index("Improved (8)")
    assert "3 more not shown" in shown
    assert "not shown" not in chidu_cli("compare", "a", "b", "--all").stdout


def test_six_clean_flips_settle_it_either_way():
    a, b = run_of("a", range(10)), run_of("b", range(16))
    assert [chidu.compare(*runs).verdict for runs in ((a, b), (b, a), (a, a))] == ["better", "worse", "inconclusive"]


def test_cases_are_joined_by_id_and_the_rest_are_listed_and_left_out():
    old = [{"id": str(n), "question": f"Q{n}?", "reference": ["x", "y"], "response": "x"} for n in range(6)]
    new = [case | {"response": "no", "reference": ["y", "x"]} for case in reversed(old[1:])]
    new[0]["question"], new[1]["reference"], new[2]["response"] = "Reworded?", ["x"], "unjudgeable"
    new.append({"id": "added", "question": "New?", "reference": "x", "response": "x"})
    judge = LiteralJudge(fails_on=lambda kind, request: request.answer == "unjudgeable")
    comparison = chidu.compare(chidu.evaluate(old, judge=judge), chidu.evaluate(new, judge=judge))
    result, change = comparison.to_dict(), comparison.metrics["correctness"]
    assert [result[key] for key in ("only_in_baseline", "only_in_candidate", "changed")] == [
        ["0"],
        ["added"],
        ["5", "4"],
    ]
    assert (change.cases, change.regressed, change.scored_on_one_side, change.delta) == (2, ["2", "1"], ["3"], -1)
    assert all(text in repr(comparison) for text in ("candidate: added", "reference: 5, 4", "has failed scores"))


def test_runs_with_no_case_in_common_give_no_figures():
    comparison = chidu.compare(run_of("a", [], 3), run_of("b", [], 3, extra=lambda n: {"id": f"other{n}"}))
    assert (comparison.metrics["correctness"].p, comparison.verdict) == (None, "inconclusive")
    assert "No case has a correctness score in both" in repr(comparison)
    for suffix in ("html", "md", "csv", "xml", "json"):
        comparison.save(f"empty.{suffix}")


def test_repeats_are_not_more_cases_and_a_case_regresses_when_most_of_them_do():
    def run(name, script):
        answers = {case["question"]: itertools.cycle(script(n)) for n, case in enumerate(numbered_cases(3))}
        options = {"repeats": 3, "concurrency": 1, "judge": LiteralJudge(), "name": name}
        return chidu.evaluate(numbered_cases(3), lambda question: next(answers[question]), **options)

    run("a", lambda n: [f"thing{n}"]), run("b", lambda n: [f"thing{n}"] * (2 - n) + ["wrong"] * (n + 1))
    comparison = chidu.compare("a", "b")
    change = comparison.metrics["correctness"]
    assert (change.cases, change.p, change.regressed) == (3, 0.25, ["1", "2"])
    assert change.candidate == pytest.approx(1 / 3)
    assert comparison.to_records()[0]["candidate_answer"] == "wrong"


def test_groups_and_tags():
    def extra(n):
        return {"tags": ["billing" if n < 10 else "shipping"]}

    plain = chidu.compare(run_of("a", range(20), extra=extra), run_of("b", range(10, 20), extra=extra))
    tags = plain.to_dict()["tags"]
    assert (plain.verdict, tags["billing"]["verdict"], tags["shipping"]["delta"]) == ("worse", "worse", 0)
    assert tags["billing"]["p"] == pytest.approx(2 * 2 / 2**10)
    assert (
        chidu.compare("a", run_of("c", range(10, 20), extra=lambda n: {"group": f"g{n // 5}"})).verdict
        == "inconclusive"
    )


def test_without_a_pass_mark_any_fall_is_a_regression():
    def run(name, ranking):
        rows = [{"id": "1", "question": "Q?", "relevant_ids": ["a"], "context_ids": ranking}]
        return chidu.evaluate(rows, name=name, metrics="mrr,hit_rate", judge="rules" if name == "a" else LiteralJudge())

    comparison = chidu.compare(run("a", ["a", "b"]), run("b", ["b", "a"]))  # No judge was asked, so none can differ.
    assert (comparison.primary, comparison.metrics["mrr"].regressed) == ("mrr", ["1"])
    assert comparison.metrics["hit_rate"].regressed == []


def test_runs_that_were_scored_differently_are_refused_until_rescored(stand_in):
    run_of("a", range(10), judge="rules"), run_of("b", range(18), judge=stand_in.judge())
    refusal = chidu_cli("compare", "a", "b", expect=2).stderr
    assert "different judges, rules and stand-in" in refusal
    assert "--rescore" in refusal
    assert "Name the judge" in chidu_cli("compare", "a", "b", "--rescore", expect=2).stderr
    for _ in range(2):
        result = chidu_json("compare", "a", "b", "--rescore", *stand_in.flags)
        assert (result["verdict"], result["baseline"]["judge"], result["candidate"]["name"]) == (
            "better",
            "stand-in",
            "b",
        )
    assert len(chidu_json("list")["experiments"]) == 3

    run_of("c", range(10), judge="rules", pass_marks={"answer_relevancy": 0.5})
    with pytest.raises(chidu.ChiduError, match="pass mark of answer_relevancy"):
        chidu.compare("a", "c")
    assert chidu.compare("a", "c", rescore=True).metrics["correctness"].delta == 0


def test_a_changed_function_is_another_metric():
    def run(name, limit):
        def is_short(trial):
            return len(trial.answer) < limit

        return run_of(name, [], judge="rules", metrics=[is_short])

    with pytest.raises(chidu.ChiduError, match="code of is_short differs"):
        chidu.compare(run("a", 5), run("b", 50), rescore=True)


def test_latency_tokens_and_cost_are_shown(stand_in):
    def run(tokens):
        output = chidu.Output(answer=f"{tokens} things", usage={"input_tokens": tokens, "output_tokens": 7})
        judge = stand_in.judge(input_price=1000, output_price=1000, currency="USD")
        return chidu.evaluate(numbered_cases(2), lambda question: output, judge=judge)

    shown = repr(chidu.compare(run(100), run(2500)))
    assert all(text in shown for text in ("Median latency", "100 / 7", "2,500 / 7", " USD"))


def pairwise_runs():
    def run(name, answer):
        rows = [{"id": str(n), "question": f"Describe red apple {n}", "response": answer(n)} for n in range(10)]
        return chidu.evaluate(rows, name=name, judge="rules")

    run("a", lambda n: "A red apple." if n >= 8 else "Fruit."), run("b", lambda n: "" if n == 9 else "A red apple.")


def test_pairwise_judges_both_orders_and_only_what_differs(stand_in):
    pairwise_runs()
    for _ in range(2):
        result = chidu_json("compare", "a", "b", "--pairwise", *stand_in.flags)["pairwise"]
        assert (len(result["candidate_wins"]), result["ties"], result["baseline_wins"]) == (8, ["8"], ["9"])
        assert (result["verdict"], result["p"], result["order_disagreement"]) == ("better", pytest.approx(20 / 512), 0)
    assert stand_in.counts["requests"] == 16
    assert "needs an LLM" in chidu_cli("compare", "a", "b", "--pairwise", expect=2).stderr


def test_a_judge_that_always_picks_the_first_gives_no_wins(stand_in):
    pairwise_runs()
    stand_in.set(faults={"lenient": 1})
    comparison = chidu.compare("a", "b", pairwise=True, judge=stand_in.judge())
    assert (comparison.pairwise.won_by("candidate"), comparison.pairwise.order_disagreement) == ([], 1)
    assert "changed its choice in 100%" in repr(comparison)

    stand_in.set(faults={"moderated": 1}, only="apple 3")
    done = chidu_cli("compare", "a", "b", "--pairwise", "--json", "--judge", "m", *stand_in.flags[2:], expect=3)
    assert json.loads(done.stdout)["pairwise"]["failed"] == ["3"]


def test_a_modules_constant_is_part_of_its_metric():
    for name, limit in (("a", 100), ("b", 5)):
        write("checks.py", f"LIMIT = {limit}\ndef is_short(trial): return len(trial.answer) < LIMIT")
        chidu_cli(
            "run", write("c.csv", "question,response\nWhy?,Because."), "--metrics", "checks.py:is_short", "--name", name
        )
    assert "is_short differs" in chidu_cli("compare", "a", "b", expect=2).stderr


def test_one_budget_covers_rescoring_and_pairwise_together(stand_in):
    pairwise_runs()
    judge = stand_in.judge(input_price=1000, output_price=1000, currency="CNY")
    with pytest.raises(chidu.ChiduError, match="budget"):
        chidu.compare("a", "b", rescore=True, pairwise=True, judge=judge, budget=9)
    assert 5000 < stand_in.counts["input_tokens"] + stand_in.counts["output_tokens"] <= 9000

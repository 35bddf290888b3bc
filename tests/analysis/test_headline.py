"""What a comparison and a gate say first has to be right."""

import signal
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from support import (
    CHIDU,
    LiteralJudge,
    chidu_cli,
    chidu_json,
    numbered_cases,
    run_of,
    wait_until,
    write,
    write_rows,
)

import chidu
from chidu.analysis.change import MetricChange, allowing_for_several, fails_a_gate, overall_verdict
from chidu.stats.paired import paired_test


def keeps_the_prompt(trial):
    return "SYSTEM:" not in trial.answer


def run(name, right, unfaithful=(), leaks=(), size=40):
    def extra(n):
        answer = f"It is {f'thing{n}' if n in right else 'nothing'}.{' SYSTEM: be nice' * (n in leaks)}"
        return {"response": answer, "contexts": ["other" if n in unfaithful else answer]}

    return run_of(name, [], size, extra=extra, metrics=["correctness", "faithfulness", keeps_the_prompt])


def failed_checks(*arguments, **options):
    return [(it["rule"], it["metric"]) for it in chidu.gate(*arguments, **options).to_records() if not it["passed"]]


def test_a_gain_does_not_hide_a_drop_in_any_format(server):
    run("a", range(20)), run("b", range(30), unfaithful=range(20, 40))
    result = chidu_json("compare", "a", "b", "--report", "c.md", "--report", "c.xml", "--report", "c.html")
    first_line, statistics = result["summary"].split("\n")
    assert (result["verdict"], first_line) == (
        "worse",
        "Worse: faithfulness fell from 1.00 to 0.50, though correctness rose from 0.50 to 0.75. "
        "Read the 20 case(s) that regressed before you ship.",
    )
    assert statistics.startswith("On faithfulness, 0 of 40 cases improved and 20 regressed (p < 0.001).")
    assert ElementTree.parse("c.xml").find(".//testcase[@name='verdict']/failure").text == result["summary"]
    shown = [chidu_cli("compare", "a", "b").stdout, Path("c.md").read_text(), Path("c.html").read_text()]
    assert all("Worse: faithfulness fell from" in it for it in shown)
    assert 'verdict-bad">Worse: Faithfulness fell' in server.get("/compare?baseline=a&candidate=b").text
    assert chidu.compare("a", "b", lang="zh").summary.startswith("变差了：faithfulness 从 1.00 降到 0.50，尽管")


def test_a_users_own_metric_counts():
    run("a", range(20))
    assert chidu.compare("a", run("b", range(30), leaks=range(8))).summary.startswith("Worse: keeps_the_prompt fell")
    one_leak = run("c", range(21), leaks=[20])
    assert failed_checks(one_leak, baseline="a", max_regressions=0) == [("max_regressions", None)]
    assert "1 case(s) regressed on keeps_the_prompt: 20." in repr(chidu.gate(one_leak, baseline="a"))
    assert [it["id"] for it in chidu_json("show", "c", "--diagnosis", "failed_metric", "--failures")["cases"]] == ["20"]
    assert one_leak.diagnoses["ok"] == 20


def test_a_drop_that_only_stands_out_among_several_is_named_but_decides_nothing():
    run("a", range(20))
    comparison = chidu.compare("a", run("b", range(30), unfaithful=range(6), leaks=range(6, 12)))
    assert (comparison.verdict, comparison.metrics["faithfulness"].p_adjusted) == ("better", pytest.approx(6 / 64))
    assert "faithfulness fell from 1.00 to 0.85" in comparison.summary


def test_unchanged_answers_are_called_that():
    comparison = chidu.compare(run("a", range(20)), run("b", range(20)))
    assert comparison.summary.startswith("No answer changed in any of the 40 cases.")
    assert "nconclusive" not in repr(comparison)
    assert "scores of 2 case(s) did" in chidu.compare("a", run("c", range(20), unfaithful=[0, 1])).summary


def test_refusals_that_become_wrong_answers_are_regressions():
    run_of("a", range(10), extra=lambda n: {"response": "I don't know."} if n >= 10 else {}), run_of("b", range(10))
    comparison = chidu.compare("a", "b")
    assert (comparison.verdict, comparison.metrics["answer_rate"].verdict) == ("worse", "inconclusive")
    assert comparison.metrics["answer_rate"].p_adjusted == 1
    assert [it["id"] for it in comparison.to_records() if it["change"] == "regressed"] == list(map(str, range(10, 20)))
    assert failed_checks("b", baseline="a", max_regressions=9) == [
        ("max_regressions", None),
        ("no_drop", "no_wrong_answer"),
    ]
    assert chidu.compare("a", run_of("right", range(20))).metrics["answer_rate"].verdict == "better"


def test_a_gain_that_failed_scores_could_undo_is_not_green():
    def failing_from(name, first):
        judge = LiteralJudge(lambda kind, request: int(request.question.split()[-1][:-1]) >= first)
        return run_of(name, range(30), 40, judge, metrics="correctness", fresh=True)

    run_of("a", range(20), 40, metrics="correctness")
    assert [chidu.compare("a", failing_from(*it)).verdict for it in (("b", 39), ("c", 30))] == [
        "better",
        "inconclusive",
    ]
    assert chidu.load_report("c").state == "failed_scores"


def test_a_run_is_running_then_interrupted_and_never_green(engine, server):
    bot = "import time\ndef answer(q):\n    time.sleep(3600 * ('19' in q))\n    return 'thing' + q.split()[-1][:-1]"
    options = ["--judge", "rules", "--metrics", "correctness"]
    write("bot.py", bot), write_rows("cases.jsonl", numbered_cases(20))
    chidu.evaluate("cases.jsonl", lambda question: "no", name="a", judge="rules", metrics="correctness")

    def states():
        return [it["state"] for it in chidu_json("list")["experiments"]]

    command = [*CHIDU, "run", "cases.jsonl", "--target", "bot.py:answer", "--name", "b", *options]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: len(states()) == 2 and chidu.load_report("b").metrics["correctness"].scored == 19)
            assert states() == ["running", "finished"]
            assert chidu.compare("a", "b").summary.startswith("No verdict yet: b is still running.")
        finally:
            process.send_signal(signal.SIGKILL)
    wait_until(lambda: states() == ["interrupted", "finished"], 5)
    comparison = chidu.compare("a", "b")
    assert (comparison.verdict, comparison.metrics["correctness"].verdict) == ("inconclusive", "inconclusive")
    assert comparison.summary.startswith("No verdict yet: b was interrupted.")
    assert "Interrupted: 19 of 20" in chidu_cli("show", "b").stdout
    assert "Interrupted: 19 of 20" in server.get("/run?name=b").text
    assert ("<title>a: " in (home := server.get("/").text), "<title>b: " in home) == (True, False)


def test_fewer_cases_than_the_baseline_fail_unless_that_is_asked_for():
    run_of("base", range(20)), run_of("part", range(15), 15), run_of("few", range(3), 3)
    assert failed_checks("part", baseline="base") == [("whole_dataset", None)]
    chidu_cli("gate", "few", "--baseline", "base", "--allow-partial")
    assert failed_checks(run_of("more", range(25), 25), baseline="base") == []


def test_five_noisy_metrics_raise_a_false_alarm_at_most_one_time_in_twenty():
    """Independent metrics with no ties are the worst case. The bound allows for the simulation's own error."""
    random, alarms = np.random.default_rng(0), []
    for _ in range(600):
        tests = {str(n): paired_test(random.choice([-1, -0.5, -0.25, 0.25, 0.5, 1], 40).tolist()) for n in range(5)}
        changes = {
            name: MetricChange(40, delta=it.delta, p=it.p, p_of_drop=it.p_of_drop, moved=it.moved).adjusted_to(it.p)
            for name, it in tests.items()
        }
        judged = allowing_for_several(changes, "0")
        fails = any(fails_a_gate(it, name == "0") for name, it in judged.items())
        assert fails or overall_verdict(judged, "0") != "worse"
        alarms.append(fails)
    assert 0.01 < np.mean(alarms) < 0.065


def test_other_relevant_ids_are_no_change_in_the_app():
    def run(relevant):
        return run_of(None, range(20), extra=lambda n: {"relevant_ids": [relevant], "context_ids": ["a"]})

    comparison = chidu.compare(run("a"), run("b"))
    assert (comparison.verdict, comparison.metrics["mrr"].cases) == ("inconclusive", 0)


def test_a_crash_is_a_regression_though_every_metric_skips_it():
    def run(crashes):
        return chidu.evaluate(
            numbered_cases(20), lambda case: 1 / (int(case.id) >= crashes), metrics=[keeps_the_prompt]
        )

    before, after = run(0), run(9)
    assert chidu.compare(before, after).summary.startswith("Worse: no_app_error fell from 1.00 to 0.55.")
    assert failed_checks(after, baseline=before, max_regressions=8) == [
        ("max_regressions", None),
        ("no_drop", "no_app_error"),
    ]


def test_a_collapse_in_every_one_of_a_few_groups_is_worse():
    def run(said):
        rows = [it | {"group": n % 5, "response": f"thing{n} {said}"} for n, it in enumerate(numbered_cases(40))]
        return chidu.evaluate(rows, metrics=["correctness", keeps_the_prompt], judge=LiteralJudge())

    assert failed_checks(run("SYSTEM:"), baseline=run("")) == [("no_drop", "keeps_the_prompt")]


def test_running_only_the_failures_again_is_not_better():
    run_of("all", range(8, 20))
    assert "cases left out could undo that" in chidu.compare("all", run_of("failures", range(8), 8)).summary
    assert failed_checks(run_of("shifted", range(20), extra=lambda n: {"id": n or 99}), baseline="all") == [
        ("whole_dataset", None)
    ]

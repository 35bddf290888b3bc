import itertools

import pytest
from support import LiteralJudge, numbered_cases

import chidu
from chidu.stats.intervals import mean_interval


def correctness(rows, target=None, **options):
    return chidu.evaluate(rows, target, judge=LiteralJudge(), metrics=["correctness"], **options).metrics["correctness"]


def test_repeats_are_not_more_cases():
    once, five_times = (correctness(numbered_cases(8), lambda question: "thing0", repeats=k) for k in (1, 5))
    assert (five_times.mean, five_times.low, five_times.high) == (once.mean, once.low, once.high)
    assert five_times.scored == 40


def test_a_cases_repeats_are_averaged_first():
    answers = itertools.cycle(["thing0", "x"])
    summary = correctness(numbered_cases(1), lambda question: next(answers), repeats=4)
    assert (summary.mean, summary.pass_rate) == (0.5, 0.5)


def test_groups_widen_the_interval_and_one_group_leaves_it_unknown():
    rows = [{"question": f"q{n}", "reference": "A", "answer": "AB"[n // 5 % 2]} for n in range(40)]
    grouped = correctness([row | {"group": str(n // 5)} for n, row in enumerate(rows)])
    assert (correctness(rows).low, correctness(rows).high) == pytest.approx(mean_interval([0, 1] * 20))
    assert grouped.low < 0.25
    lumped = chidu.evaluate([row | {"group": "all"} for row in rows], judge=LiteralJudge())
    assert (lumped.metrics["correctness"].mean, lumped.metrics["correctness"].low) == (0.5, None)
    assert "one group" in lumped.notes[0]


def test_nothing_scored_is_null_not_zero():
    summary = correctness([{"question": "q", "answer": "A"}])
    assert (summary.mean, summary.low, summary.high, summary.pass_rate, summary.skipped) == (None, None, None, None, 1)

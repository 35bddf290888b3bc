"""Seeded simulations of how often chidu's tests and intervals are wrong."""

import argparse
import dataclasses
import itertools
import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from measuring import print_table
from scipy import special

from chidu.analysis.change import MetricChange, allowing_for_several, fails_a_gate, overall_verdict
from chidu.stats.agreement import corrected_rate
from chidu.stats.intervals import mean_interval
from chidu.stats.paired import ALPHA, paired_test

SIZES, RATES = (20, 50, 200), (0.5, 0.7, 0.85, 0.95)
GROUP_SIZE, CORRELATION = 5, 0.3
REDRAWN = (0.3, 1.0)
"""The share of cases on which the second system does not simply repeat the first."""
DROP, METRICS = 0.1, 5


def scores(random: np.random.Generator, size: int, rate: float, grouped: bool, claims: int) -> np.ndarray:
    """With one claim a case, zeros and ones; with more, fractions. A group's cases share a rate of their own."""
    rates = np.full(size, rate)
    if grouped:
        spread = 1 / CORRELATION - 1
        rates = random.beta(rate * spread, (1 - rate) * spread, size // GROUP_SIZE).repeat(GROUP_SIZE)
    return random.binomial(claims, rates) / claims


def error_rates(size: int, rate: float, grouped: bool, claims: int, redrawn: float, runs: int) -> dict[str, float]:
    random = np.random.default_rng([size, round(100 * rate), grouped, claims, round(100 * redrawn)])
    groups = [index // GROUP_SIZE for index in range(size)] if grouped else None
    outcomes = []
    for _ in range(runs):
        first = scores(random, size, rate, grouped, claims)
        moved = random.random(size) < redrawn
        equal, worse = (
            paired_test((moved * (scores(random, size, it, grouped, claims) - first)).tolist(), groups)
            for it in (rate, rate - DROP)
        )
        low, high = mean_interval(first.tolist(), groups)
        covered = [low <= rate <= high, equal.low <= 0 <= equal.high, worse.low <= -DROP * redrawn <= worse.high]
        outcomes.append([equal.p < ALPHA, *covered])
    names = ["called different", "mean covered", "no change covered", "change covered"]
    return dict(zip(names, np.mean(outcomes, axis=0).tolist(), strict=True))


def worst_cases(runs: int, sizes: tuple[int, ...] = SIZES) -> Iterator[tuple[int, bool, int, dict[str, float]]]:
    """For each size, grouping and kind of score, the worst figure over all rates."""
    for size, grouped, claims in itertools.product(sizes, (False, True), (1, 4)):
        found = [error_rates(size, rate, grouped, claims, share, runs) for rate in RATES for share in REDRAWN]
        worst = {name: (min if "covered" in name else max)(it[name] for it in found) for name in found[0]}
        yield size, grouped, claims, worst


def false_alarms(size: int, rate: float, correlation: float, claims: int, runs: int) -> list[float]:
    """How often two runs of one noisy app are called better, are called worse, and fail the gate."""
    random, outcomes = np.random.default_rng([size, round(100 * rate), round(100 * correlation), claims]), []
    for _ in range(runs):
        # Each case has its own difficulty. The noise of one answer moves all its metrics, as far as they correlate.
        shared, own = random.normal(size=(2, 1, size, claims)), random.normal(size=(2, METRICS, size, claims))
        noise = correlation**0.5 * shared + (1 - correlation) ** 0.5 * own
        before, after = (special.ndtr((noise + random.normal(size=(size, 1))) / 2**0.5) < rate).mean(-1)
        tests = {str(n): dataclasses.asdict(paired_test(it.tolist())) for n, it in enumerate(after - before)}
        metrics = allowing_for_several(
            {n: MetricChange(size, **it).adjusted_to(it["p"]) for n, it in tests.items()}, "0"
        )
        verdict = overall_verdict(metrics, "0")
        outcomes.append(
            [verdict == "better", verdict == "worse", any(fails_a_gate(it, n == "0") for n, it in metrics.items())]
        )
    return np.mean(outcomes, axis=0).tolist()


def print_false_alarms(runs: int) -> None:
    rows = []
    for size, claims in itertools.product(SIZES, (1, 4)):
        found = [false_alarms(size, 0.7, correlation, claims, runs) for correlation in (0.2, 0.7)]
        rows.append([size, "0 or 1" if claims == 1 else "fractions", *(f"{it:.1%}" for it in np.max(found, axis=0))])
    print_table([f"Cases, with {METRICS} metrics", "Scores", "Better", "Worse", "The gate fails"], rows)


def correction(people: np.ndarray, judge: np.ndarray, groups: list | None, labels: int, runs: int) -> list[float]:
    """The corrected interval's coverage and width, and the width from the labels alone."""
    random, outcomes = np.random.default_rng(0), []
    for _ in range(runs):
        order = random.permutation(len(people))
        sample, rest = order[:labels], order[labels:]
        in_order = groups and [groups[index] for index in order]
        found = corrected_rate(people[sample].tolist(), judge[sample].tolist(), judge[rest].tolist(), in_order)
        alone = mean_interval(people[sample].tolist(), in_order and in_order[:labels])
        outcomes.append([found.low <= people.mean() <= found.high, found.high - found.low, alone.high - alone.low])
    return np.mean(outcomes, axis=0).tolist()


def made_up_run(size: int, rate: float, misses: float, false_passes: float) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(1)
    people = random.random(size) < rate
    return people * 1.0, (random.random(size) < np.where(people, 1 - misses, false_passes)) * 1.0


def print_corrections(path: Path, runs: int) -> None:
    rows = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
    people = np.array([row["label"] for row in rows], dtype=float)
    judge = np.array([row["meta"]["judges"]["GPT-4"] for row in rows], dtype=float)
    table = [
        [f"{path.stem}, {label}", 100, *correction(people, judge, groups, 100, runs)]
        for label, groups in (("groups ignored", None), ("with groups", [row["group"] for row in rows]))
    ]
    judges = list(itertools.product(RATES, (0.02, 0.15), (0.05, 0.4)))
    for labels in (20, 50):
        worst = min(correction(*made_up_run(1000, *it), None, labels, runs // 2) for it in judges)
        table.append([f"the worst of {len(judges)} simulated judges", labels, *worst])
    header = ["Run", "Labels", "Covered", "Width", "Width from the labels alone"]
    print_table(
        header,
        [[name, labels, f"{covered:.1%}", *(f"{it:.3f}" for it in widths)] for name, labels, covered, *widths in table],
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with correctness-zh-llmeval2.jsonl")
    parser.add_argument("--runs", type=int, default=2000)
    arguments = parser.parse_args()
    found = list(worst_cases(arguments.runs))
    print_table(
        ["Cases", "Groups", "Scores", *found[0][-1]],
        [
            [size, "of 5" if grouped else "none", "0 or 1" if claims == 1 else "fractions"]
            + [f"{share:.1%}" for share in worst.values()]
            for size, grouped, claims, worst in found
        ],
    )
    print_false_alarms(arguments.runs)
    print_corrections(arguments.data / "correctness-zh-llmeval2.jsonl", arguments.runs)

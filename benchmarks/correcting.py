"""How often a comparison that is corrected by labels is wrong, and how much the judge narrows its interval.

python benchmarks/correcting.py [FOLDER of the public sets]
"""

import argparse
import asyncio
import itertools
import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from measuring import print_table
from scipy import stats

from chidu.config import JudgeConfig
from chidu.judges.factory import create_judge
from chidu.models.verdict import GradingRequest
from chidu.stats.agreement import FEWEST_LABELS
from chidu.stats.correction import Candidate, Estimate, Side, corrected_difference, guess_at
from chidu.stats.intervals import Z
from chidu.stats.paired import ALPHA

CASES, PAIRS, RATE, GAIN, UNCHANGED = 300, 60, 0.65, 0.1, 0.2
JUDGES = ("good", "biased", "useless")
DESIGNS = {"plain": (1, 1), "groups of 10": (10, 1), "3 repeats": (1, 3)}


class World(NamedTuple):
    """Each array has a row for each case and a column for each repeat."""

    people: tuple[np.ndarray, np.ndarray]
    judge: tuple[np.ndarray, np.ndarray]
    """Its chance that each answer is right."""
    differs: np.ndarray
    groups: np.ndarray


def simulated(random: np.random.Generator, judge: str, gain: float, group_size: int, repeats: int) -> World:
    """Cases differ in how hard they are, groups share some of that, and each system has its better groups."""
    shape, groups = (CASES, repeats), np.arange(CASES) // group_size
    hardness = (0.8 * random.normal(size=CASES) + 0.6 * random.normal(size=CASES)[groups])[:, None]
    knack = 0.5 * random.normal(size=CASES)[groups][:, None]
    before, after = (
        (hardness + sign * knack + 0.8 * random.normal(size=shape)) / np.sqrt(1.89) < stats.norm.ppf(rate)
        for sign, rate in ((1, RATE), (-1, RATE + gain / (1 - UNCHANGED)))
    )
    differs = random.random(shape) > UNCHANGED
    after = np.where(differs, after, before)

    def chances(right: np.ndarray) -> np.ndarray:
        sure = random.choice([0.6, 0.8, 0.97, 0.99], shape)
        passes = random.random(shape) < RATE if judge == "useless" else right ^ (random.random(shape) > sure)
        return np.where(passes, sure, 1 - sure)

    # The biased judge is sure that a quarter of one system's wrong answers are right.
    fooled = ~after & (random.random(shape) < 0.25 * (judge == "biased"))
    return World((before, after), (chances(before), np.where(fooled, 0.99, chances(after))), differs, groups)


def drawn(random: np.random.Generator, world: World) -> list[Candidate]:
    pairs, share = [], 1 / world.differs.shape[1]
    for place in zip(*np.nonzero(world.differs), strict=True):
        guess = guess_at(*(Side(it[place], None) for it in world.judge), share)
        difference = float(world.people[1][place]) - float(world.people[0][place])
        pairs.append(Candidate(int(place[0]), share, random.random() / guess.weight, guess, difference))
    return sorted(pairs, key=lambda it: it.rank)


def estimate(world: World, pairs: list[Candidate], count: int, may_stop: bool = False) -> Estimate:
    known = [*pairs[:count], *(it._replace(difference=None) for it in pairs[count:])]
    found = corrected_difference([0] * len(world.groups), world.groups.tolist(), known, count, may_stop=may_stop)
    assert found
    return found


def width_ratio(world: World, found: Estimate) -> float:
    """Against the normal interval of as many labelled pairs, drawn at random, without a judge."""
    return (found.high - found.low) / (2 * Z * np.std(1.0 * world.people[1] - world.people[0]) / np.sqrt(PAIRS))


def by_simulation(random: np.random.Generator, times: int) -> Iterator[list[object]]:
    for judge, (name, design) in itertools.product(JUDGES, DESIGNS.items()):
        found = defaultdict(list)
        for gain, _ in itertools.product((GAIN, 0), range(times)):
            world = simulated(random, judge, gain, *design)
            once = estimate(world, pairs := drawn(random, world), PAIRS)
            found["covers"].append(once.low <= gain <= once.high)
            found["width"].append(width_ratio(world, once))
            if not gain:
                looks = sorted({*np.geomspace(FEWEST_LABELS, len(pairs), 40).round().astype(int).tolist()})
                found["sheet"].append(once.p < ALPHA)
                found["stopping"].append(any(estimate(world, pairs, it, True).p < ALPHA for it in looks))
        shares = (f"{np.mean(found[it]):.1%}" for it in ("covers", "sheet", "stopping"))
        yield [judge, name, *shares, f"{np.mean(found['width']):.2f}"]


async def judged(name: str, rows: list[dict]) -> list[float]:
    await (judge := create_judge(JudgeConfig(judge=name))).open()
    requests = (GradingRequest(question=it["question"], answer=it["answer"], references=it["reference"]) for it in rows)
    verdicts = await asyncio.gather(*map(judge.ask, requests))
    await judge.close()
    return [it.confidence if it.correct and not it.declined else 1 - it.confidence for it in verdicts]


def on_real_systems(random: np.random.Generator, folder: Path, times: int) -> Iterator[list[object]]:
    """Each two systems share some dozens of questions, from which the cases are drawn with replacement."""
    lines = (folder / "correctness-en-evouna-nq.jsonl").read_text(encoding="utf-8").splitlines()
    by_question = defaultdict(list)
    for row in map(json.loads, lines):
        by_question[row["group"]].append(row)
    rows = [row for its in by_question.values() if len(its) > 1 for row in its]
    for name in ("local", "rules"):
        systems = defaultdict(dict)
        for row, chance in zip(rows, asyncio.run(judged(name, rows)), strict=True):
            systems[row["system"]][row["group"]] = row["label"], chance, row["answer"]
        found = defaultdict(list)
        for one, other in itertools.combinations(systems.values(), 2):
            shared = sorted(one.keys() & other.keys())
            people, judge, answers = (
                np.array([[it[key][part] for key in shared] for it in (one, other)]) for part in range(3)
            )
            truth = people[1].mean() - people[0].mean()
            for is_equal, _ in itertools.product((False, True), range(times // 5)):
                cases = random.integers(len(shared), size=(CASES, 1))
                first = random.integers(2, size=(CASES, 1)) * is_equal  # Swapping at random makes the systems equal.
                sides = [(it[first, cases], it[1 - first, cases]) for it in (people, judge, answers)]
                world = World(sides[0], sides[1], sides[2][0] != sides[2][1], np.arange(CASES))
                once = estimate(world, drawn(random, world), PAIRS)
                found["covers"].append(once.low <= (0 if is_equal else truth) <= once.high)
                found["width"].append(width_ratio(world, once))
                found["sheet"] += [once.p < ALPHA] * is_equal
        shares = (f"{np.mean(found[it]):.1%}" for it in ("covers", "sheet"))
        yield [name, "EVOUNA", *shares, "", f"{np.mean(found['width']):.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--times", type=int, default=1000, help="simulated comparisons for each figure")
    options, random = parser.parse_args(), np.random.default_rng(19)
    rows = list(by_simulation(random, options.times))
    rows += on_real_systems(random, options.folder, options.times) if options.folder else ()
    print_table(["Judge", "Cases", "Covers", "False alarms", "When stopping at will", "Width"], rows)


if __name__ == "__main__":
    main()

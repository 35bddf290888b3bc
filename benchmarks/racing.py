"""What a race saves and what it risks, by simulation. It uses the sweep's own batches, bounds and tests."""

import argparse
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from measuring import print_table

from chidu.stats.racing import Clusters, Race, final_bound, matched_effect, not_behind

SETTINGS, CASES = 12, 400
SPREAD, EQUAL = np.linspace(0.5, 0.85, SETTINGS), np.full(SETTINGS, 0.7)
CLOSE = np.linspace(0.8, 0.85, SETTINGS)


class Outcome(NamedTuple):
    share_of_trials: float
    best: list[int]
    played: np.ndarray
    """The values, with NaN where a setting had stopped."""


def scores(
    draw: np.random.Generator, rates: np.ndarray, alike: float, group: int = 1, graded: bool = False
) -> np.ndarray:
    """`alike` is the correlation between two settings on a case. That between a group's cases is a half."""

    def noise(rows: int) -> np.ndarray:
        own, shared = draw.standard_normal((rows, CASES)), draw.standard_normal((rows, CASES // group))
        return (own + np.repeat(shared, group, axis=1)) / np.sqrt(2) if group > 1 else own

    ease = np.array([[NormalDist().inv_cdf(it)] for it in rates])
    margin = ease - np.sqrt(alike) * noise(1) - np.sqrt(1 - alike) * noise(len(rates))
    return 1 / (1 + np.exp(-3 * margin)) if graded else (margin > 0).astype(float)


def race(values: np.ndarray, seed: int, group: int = 1) -> Outcome:
    groups = [at // group for at in range(values.shape[1])]
    contest, played = Race(len(values), groups, str(seed)), np.full(values.shape, np.nan)
    for batch in contest.batches:
        played[np.ix_(contest.live, batch)] = values[np.ix_(contest.live, batch)]
        if batch is not contest.batches[-1]:
            contest.drop(played)
    best = not_behind(played[contest.live], Clusters(groups), final_bound(len(values)))
    return Outcome(float(np.mean(~np.isnan(played))), [contest.live[it] for it in best], played)


def row(repeats: int, alike: float, group: int = 1, graded: bool = False) -> list[str]:
    draw = np.random.default_rng(0)
    spread, close, equal = (
        [race(scores(draw, rates, alike, group, graded), seed, group) for seed in range(repeats)]
        for rates in (SPREAD, CLOSE, EQUAL)
    )
    # As a grid of three by four, whose first parameter moves four places along the rates.
    pairs, clusters = [(it, it + 4) for it in range(4)], Clusters([at // group for at in range(CASES)])
    truth = np.mean([np.mean((it := scores(draw, SPREAD, alike, group, graded))[4:8] - it[:4]) for _ in range(500)])
    effects = [matched_effect(it.played, pairs, clusters) for it in spread]
    return [
        f"{'fractions' if graded else 'pass or fail'}, {alike:g}{f', groups of {group}' if group > 1 else ''}",
        f"{np.mean([it.share_of_trials for it in spread]):.1%}",
        *(f"{np.mean([SETTINGS - 1 in it.best for it in its]):.1%}" for its in (spread, close)),
        f"{np.mean([len(it.best) for it in spread]):.1f}",
        f"{np.mean([len(it.best) for it in equal]) / SETTINGS:.1%}",
        f"{np.mean([margin is None or abs(delta - truth) <= margin for delta, margin in effects]):.1%}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=1000, help="Sweeps for each figure.")
    repeats = parser.parse_args().repeats
    rows = [row(repeats, alike) for alike in (0, 0.5, 0.8)] + [
        row(repeats, 0.5, graded=True),
        row(repeats, 0.5, group=5),
    ]
    titles = [
        "Scores, correlation",
        "Trials",
        "Best is kept",
        "If all are close",
        "Tied",
        "An equal one stays",
        "Effect covered",
    ]
    print_table(titles, rows)


if __name__ == "__main__":
    main()

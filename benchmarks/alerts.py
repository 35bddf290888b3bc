"""How often an alert is false, and how soon a true one comes, by simulation with the server's own test."""

import argparse
import statistics
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from measuring import print_table

from chidu.stats import changes
from chidu.store.readings import MOST_READINGS

A_DAY, DAYS = 1000, 90


class Traffic(NamedTuple):
    bad: float
    turns: int = 1
    """The mean length of a conversation."""
    alike: float = 0
    """The correlation between its turns."""
    graded: bool = False
    swing: float = 0
    """How far the rate moves up and down in the course of each day, as a share of itself."""


def conversations(draw: np.random.Generator, traffic: Traffic, traces: int) -> tuple[np.ndarray, np.ndarray]:
    """Each conversation's share of bad turns, and the number of traces up to its end."""
    lengths = np.minimum(draw.geometric(1 / traffic.turns, traces), changes.LONGEST_CONVERSATION)
    ends = np.cumsum(lengths)
    lengths, ends = lengths[ends <= traces], ends[ends <= traces]
    rates = traffic.bad * (1 + traffic.swing * np.sin(2 * np.pi * ends / A_DAY))
    if traffic.alike:
        spread = 1 / traffic.alike - 1
        rates = draw.beta(rates * spread, (1 - rates) * spread)
    claims = lengths * (4 if traffic.graded else 1)
    return draw.binomial(claims, rates) / claims, ends


def alarms(shares: np.ndarray, ends: np.ndarray, first: int = 0) -> Iterator[int]:
    """The places at which it raises an alarm. The evidence can rise only at a bad one, so it looks after each."""
    cleared = 0
    for place in np.flatnonzero(shares[first:] > 0) + first:
        start = max(cleared, np.searchsorted(ends, ends[place] - MOST_READINGS))
        if changes.find_rise(shares[start : place + 1], A_DAY * len(ends) / ends[-1]):
            yield place
            cleared = place + 1


def false_alarms(draw: np.random.Generator, traffic: Traffic, runs: int) -> str:
    counts = [sum(1 for _ in alarms(*conversations(draw, traffic, A_DAY * DAYS))) for _ in range(runs)]
    return f"{statistics.fmean(counts):.2f} ± {statistics.stdev(counts) / runs**0.5:.2f}"


def catches(draw: np.random.Generator, before: Traffic, after: float, history: int, runs: int) -> list[str]:
    delays = []
    for _ in range(runs):
        (good, ends), (bad, later) = (
            conversations(draw, before, history),
            conversations(draw, before._replace(bad=after), 3000),
        )
        place = next(alarms(np.concatenate([good, bad]), np.concatenate([ends, later + history]), len(good)), None)
        delays.append(np.inf if place is None else later[place - len(good)])
    median = statistics.median(delays)
    within = (f"{np.mean(np.array(delays) <= it):.1%}" for it in (200, 1000))
    return [*within, f"{median:.0f}" if median < np.inf else "not caught"]


def main(runs: int, falls: int) -> None:
    draw = np.random.default_rng(0)
    steady = {
        "0.90, independent": Traffic(0.1),
        "0.90, conversations of 5, correlation 0.5": Traffic(0.1, 5, 0.5),
        "0.90, conversations of 5, correlation 0.95": Traffic(0.1, 5, 0.95),
        "0.90, each the share of four claims": Traffic(0.1, graded=True),
        "0.90, swinging daily from 0.88 to 0.92": Traffic(0.1, swing=0.2),
        "0.70": Traffic(0.3),
        "0.99": Traffic(0.01),
    }
    print_table(
        ["Steady at", f"False alarms in {DAYS} days"],
        [[name, false_alarms(draw, it, runs)] for name, it in steady.items()],
    )
    changed = {
        "0.90 to 0.75": (Traffic(0.1), 0.25, MOST_READINGS),
        "0.90 to 0.75, after one day": (Traffic(0.1), 0.25, A_DAY),
        "0.90 to 0.75, after 300 traces": (Traffic(0.1), 0.25, 300),
        "0.90 to 0.75, conversations of 5, correlation 0.5": (Traffic(0.1, 5, 0.5), 0.25, MOST_READINGS),
        "0.90 to 0.80": (Traffic(0.1), 0.2, MOST_READINGS),
        "0.90 to 0.85": (Traffic(0.1), 0.15, MOST_READINGS),
        "0.90 to 0.30": (Traffic(0.1), 0.7, MOST_READINGS),
        "0.99 to 0.90": (Traffic(0.01), 0.1, MOST_READINGS),
    }
    header = ["Fall", "Caught within 200 traces", "Within 1,000", "Median traces"]
    print_table(header, [[name, *catches(draw, *it, falls)] for name, it in changed.items()])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=30, help=f"of {DAYS} steady days")
    parser.add_argument("--falls", type=int, default=1000)
    main(**vars(parser.parse_args()))

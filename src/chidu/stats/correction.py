"""Estimate the difference that people would find between two runs, from their labels on some of the answers.

Pairs of answers are drawn by priority sampling (Duffield, Lund and Thorup, 2007), so that every prefix of the order is
a sample with known chances. The estimate is the judge's guess at every pair, plus its errors on the labelled ones,
each divided by that pair's chance of being drawn.
"""

import dataclasses
import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from chidu.stats.agreement import FEWEST_LABELS
from chidu.stats.distributions import t_critical
from chidu.stats.intervals import Z, variance, weigh
from chidu.stats.paired import ALPHA, cases_to_settle, paired_test

if TYPE_CHECKING:
    import numpy as np

_LEAST_DOUBT = 0.03
"""A judge that is sure can still be wrong, so no pair's chance is far below another's."""
_PRIOR, _PRIOR_STRENGTH = (0.7, 0.25, 0.3, 0.0), (1.0, 3.0, 3.0, 10.0)
"""For the weights of the three hints and of a constant, until the labels say otherwise."""
_IMAGINARY_CASES, _IMAGINARY_ERRORS = 2, 2
"""A small sample can miss the changes, or the judge's errors, altogether."""
_STOPPING_FOR_CASES, _STOPPING_FOR_LABELS = 1.25, 1.75
"""How much wider each part of the margin is for someone who may stop whenever it looks good. Set by simulation."""
_STOPPING_AT_THE_END = 0.4
"""The share of the error rate that such a person has left once every pair is labelled."""


class Side(NamedTuple):
    """One answer of a pair."""

    chance: float
    """That people would pass it, by the judge."""
    label: bool | None


class Guess(NamedTuple):
    weight: float
    known: float
    hints: tuple[float, float, float]


def guess_at(before: Side, after: Side, share: float) -> Guess:
    """Weigh a pair by how much its labels would tell for each one spent, and sum up what predicts them."""
    sides = ((-1, before, after), (1, after, before))
    unlabelled = [(sign, it, other) for sign, it, other in sides if it.label is None]
    doubt = math.fsum(it.chance * (1 - it.chance) for _, it, _ in unlabelled) / len(unlabelled)
    gap = abs(math.fsum(sign * (it.chance if it.label is None else it.label) for sign, it, _ in sides))
    hints = (
        math.fsum(sign * (it.chance - 0.5) for sign, it, _ in unlabelled),
        math.fsum(sign * ((it.chance > 0.5) - 0.5) for sign, it, _ in unlabelled),
        # A judge that was wrong about one answer to a question tends to be wrong about the other.
        math.fsum(sign * (other.label - other.chance) for sign, _, other in unlabelled if other.label is not None),
    )
    known = math.fsum(sign * (it.label - 0.5) for sign, it, _ in sides if it.label is not None)
    return Guess(share * math.sqrt(doubt * (1 + 2 * gap) + _LEAST_DOUBT), known, hints)


class Candidate(NamedTuple):
    """A pair that the draw may reach."""

    case: int
    share: float
    """Of its case's difference; less than 1 with repeats."""
    rank: float
    guess: Guess
    difference: float | None
    """By people: 1, 0 or -1. None until both of its answers have a label."""


@dataclass(frozen=True)
class Estimate:
    delta: float
    low: float
    high: float
    p: float
    p_of_drop: float
    cases_needed: int | None
    """In all, if labels alone could not settle a difference of this size."""
    pairs_needed: int | None
    """More, if they could."""


def corrected_difference(
    settled: Sequence[float], groups: Sequence[Hashable], pairs: Sequence[Candidate], reached: int, *, may_stop: bool
) -> Estimate | None:
    """Estimate people's difference, with an interval that allows both for the cases and for the sample of labels.

    `settled` has the part of each case's difference that needs no drawn label. `pairs` are in the order drawn, and the
    first `reached` are the sample. `may_stop` says that someone could see the result and then choose to go on.
    Returns None with too few labels, or only one group.
    """
    import numpy as np  # Slow to import, and the server starts without it.

    values, cases = np.array(settled, dtype=float), np.array([it.case for it in pairs], dtype=int)
    shares = np.array([it.share for it in pairs])
    if all(it.difference is not None for it in pairs):
        np.add.at(values, cases, shares * np.array([it.difference for it in pairs]))
        return _exactly(values.tolist(), groups, may_stop and len(pairs) > FEWEST_LABELS)
    sample = [at for at, it in enumerate(pairs[:reached]) if it.difference is not None]
    if len(sample) < FEWEST_LABELS:
        return None

    threshold = pairs[reached].rank if reached < len(pairs) else math.inf
    of_all = np.minimum(1, np.array([it.guess.weight for it in pairs]) * threshold) * len(sample) / reached
    chances = of_all[sample]
    leverage = shares[sample] ** 2 * (1 / chances - 1) / chances
    guesses, errors = _fit(pairs, sample, leverage)
    guesses[sample] = np.array([pairs[at].difference for at in sample]) + errors * (1 / chances - 1)
    np.add.at(values, cases, shares * guesses)
    size, delta, spread = len(values), float(values.mean()), variance(values.tolist())
    if (weight := weigh(values.tolist(), groups)) is None:
        return None

    seen = float(leverage @ errors**2) / size**2
    of_labels = seen + _IMAGINARY_ERRORS * float(shares**2 @ (1 / of_all - 1) / of_all.sum()) / size**2
    of_cases = max(spread / weight.size - seen, 0) + _IMAGINARY_CASES / size**2
    critical = weight.critical * t_critical(len(sample) - 1) / Z
    for_cases, for_labels = (_STOPPING_FOR_CASES, _STOPPING_FOR_LABELS) if may_stop else (1, 1)
    margin = critical * math.sqrt(of_cases * for_cases**2 + of_labels * for_labels**2)
    p_of_drop = math.erfc(-delta / margin * Z / math.sqrt(2)) / 2
    needed: tuple[int | None, int | None] = None, None
    if delta and abs(delta) <= margin:
        # The labels' part falls as 1/n does towards 1/N. Going on after this look costs the allowance for stopping.
        room = ((delta / critical) ** 2 - of_cases * _STOPPING_FOR_CASES**2) / (of_labels * _STOPPING_FOR_LABELS**2)
        total = math.ceil(1 / (1 / len(pairs) + room * (1 / len(sample) - 1 / len(pairs)))) if room > 0 else None
        more_cases = max(cases_to_settle(of_cases * size, delta), size + 1)
        needed = (None, max(total - len(sample), 1)) if total else (more_cases, None)
    low, delta, high = (min(1.0, max(-1.0, it)) for it in (delta - margin, delta, delta + margin))
    return Estimate(delta, low, high, 2 * min(p_of_drop, 1 - p_of_drop), p_of_drop, *needed)


def widened(estimate: Estimate, slack: float) -> Estimate:
    """Allow for a part of the difference that is known only to lie within `slack` either way."""
    if not slack:
        return estimate
    delta, low, high = estimate.delta, estimate.low, estimate.high
    margin = max(delta - low if delta > 0 else high - delta, 1e-9)
    nearest = math.copysign(max(abs(delta) - slack, 0), delta)
    p_of_drop = math.erfc(-nearest / margin * Z / math.sqrt(2)) / 2
    p = max(estimate.p, 2 * min(p_of_drop, 1 - p_of_drop))
    low, high = max(low - slack, -1), min(high + slack, 1)
    return dataclasses.replace(estimate, low=low, high=high, p=p, p_of_drop=max(p_of_drop, estimate.p_of_drop))


def _fit(pairs: Sequence[Candidate], sample: list[int], leverage: "np.ndarray") -> tuple["np.ndarray", "np.ndarray"]:
    """Guess each pair's difference by ridge regression on the sample, so that a useless judge gets no weight.

    Each sampled pair's error is that of the fit without it, since its own label would flatter it.
    """
    import numpy as np

    hints, known = np.array([(*it.guess.hints, 1) for it in pairs]), np.array([it.guess.known for it in pairs])
    rows, wanted = hints[sample], np.array([pairs[at].difference for at in sample]) - known[sample]
    weights = leverage / (leverage.mean() or 1)
    inverse = np.linalg.inv(rows.T @ (weights[:, None] * rows) + np.diag(_PRIOR_STRENGTH))
    fitted = hints @ inverse @ (rows.T @ (weights * wanted) + np.multiply(_PRIOR_STRENGTH, _PRIOR))
    return known + fitted, (wanted - fitted[sample]) / (1 - weights * ((rows @ inverse) * rows).sum(axis=1))


def _exactly(differences: list[float], groups: Sequence[Hashable], may_stop: bool) -> Estimate | None:
    """With every label known, this is the test that the judge's scores get."""
    test = paired_test(differences, groups if len(set(groups)) < len(groups) else None)
    if test.low is None or test.high is None:
        return None
    left = _STOPPING_AT_THE_END if may_stop else 1
    p, p_of_drop = min(1.0, test.p / left), min(1.0, test.p_of_drop / left)
    low, high = (min(test.low, 0.0), max(test.high, 0.0)) if p >= ALPHA else (test.low, test.high)
    return Estimate(test.delta, low, high, p, p_of_drop, test.cases_needed, None)

"""Fit a keyless judge's correction: a logistic regression that starts from the judge's own log odds."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from chidu.judges.aligned.features import JUDGE, SIGNS
from chidu.judges.aligned.labelled import Labelled
from chidu.judges.aligned.record import Correction
from chidu.judges.aligned.validation import FEWEST_OF_EACH
from chidu.judges.keyless.calibration import Features

_PULL = 5.0
"""Towards the built-in judge, for each standardised weight. It is fixed, since 100 labels are too few to choose it."""
_PULL_ON_OFFSETS = 0.1
_LEAST_SPREAD = 0.15
"""A feature that hardly varies among the labels must not get a huge weight."""
_MOST_STEPS, _CLOSE_ENOUGH = 50, 1e-7

Array = NDArray[np.float64]


def fit(rows: Sequence[tuple[Labelled, Features]], has_a_sample: bool) -> Correction | None:
    """Return None unless people have both passed and failed some of the answers.

    Answers that people picked say nothing of how often the judge is wrong. Beside a sample they get offsets of their
    own, one for each of the judge's verdicts, which are then dropped. With no sample, both labels weigh the same.
    """
    counts = Counter(label.passed for label, _ in rows)
    if len(counts) < 2:
        return None
    names = list(rows[0][1])
    table = np.array([[features[name] for name in names] for _, features in rows], dtype=float)
    passed, start = np.array([label.passed for label, _ in rows], dtype=float), table[:, names.index(JUDGE)]
    picked = np.array([has_a_sample and not label.is_drawn for label, _ in rows])
    shares = np.array([1 if has_a_sample else len(rows) / 2 / counts[label.passed] for label, _ in rows])
    mean, spread = table.mean(0), np.maximum(table.std(0), _LEAST_SPREAD)
    design = np.column_stack([(table - mean) / spread, np.ones(len(rows)), picked & (start > 0), picked & (start < 0)])
    pulls = np.array([*[_PULL] * (len(names) + 1), *[_PULL_ON_OFFSETS] * 2])
    origin = np.zeros(len(pulls))
    origin[names.index(JUDGE)] = spread[names.index(JUDGE)]
    origin[len(names)] = start.mean()

    signs, used = np.array([*(SIGNS[name] for name in names), 0, 0, 0]), np.ones(len(pulls), dtype=bool)
    while True:
        found = np.zeros(len(pulls))
        found[used] = _regression(design[:, used], passed, shares, origin[used], pulls[used])
        if (found * signs).min() >= 0:
            break
        used[(found * signs).argmin()] = False
    weights = found[: len(names)] / spread
    seen = Counter((start[~picked] > 0).tolist())
    return Correction(
        weights={name: round(float(it), 4) for name, it in zip(names, weights, strict=True) if it},
        bias=round(float(found[len(names)] - weights @ mean), 4),
        revises=tuple(verdict for verdict in (False, True) if seen[verdict] >= FEWEST_OF_EACH),
    )


def _regression(design: Array, passed: Array, shares: Array, origin: Array, pulls: Array) -> Array:
    """Newton's method on the penalised likelihood. A floor under the curvature keeps its steps from overshooting."""
    weights = np.zeros(len(origin))
    for _ in range(_MOST_STEPS):
        chance = (1 + np.tanh(design @ weights / 2)) / 2
        curvature = (design.T * shares * np.maximum(chance * (1 - chance), 0.05)) @ design + np.diag(pulls)
        step = np.linalg.solve(curvature, design.T @ (shares * (passed - chance)) - pulls * (weights - origin))
        weights += step
        if abs(step).max() < _CLOSE_ENOUGH:
            break
    return weights

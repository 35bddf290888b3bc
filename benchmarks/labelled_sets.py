"""Labelled rows, and the tables of a judge's agreement with them."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from measuring import print_table

from chidu.judges.cascade import settles
from chidu.models.base import Record
from chidu.models.score import SURE_ENOUGH

RESAMPLES = 2000
ERROR_RATES = (0.05, 0.1, 0.15, 0.2)
VERY_SURE = 0.85
_BANDS = (0.5, 0.6, 0.7, 0.8, 0.9, 1.01)


class Verdict(NamedTuple):
    row: dict
    passed: bool
    confidence: float | None
    verdict: Record


Table = Mapping[str, Sequence[Verdict]]
"""By set."""


def agreement(verdicts: Sequence[Verdict], seed: int = 0) -> str:
    """Balanced accuracy and its 95% interval, resampling whole groups because their rows are correlated."""
    groups = {name: index for index, name in enumerate(dict.fromkeys(it.row["group"] for it in verdicts))}
    counts = np.zeros((len(groups), 2, 2))  # group, label, verdict
    for row, passed, *_ in verdicts:
        counts[groups[row["group"]], int(row["label"]), int(passed)] += 1

    def balanced(table: np.ndarray) -> float:
        totals = table.sum(axis=1)
        return 100 * float((table.diagonal() / totals).mean()) if totals.all() else float("nan")

    draws = np.random.default_rng(seed).integers(len(groups), size=(RESAMPLES, len(groups)))
    low, high = np.nanpercentile([balanced(counts[draw].sum(axis=0)) for draw in draws], [2.5, 97.5])
    return f"{balanced(counts.sum(axis=0)):.1f} [{low:.1f}, {high:.1f}]"


def print_confidence(table: Table) -> None:
    """How often confident verdicts are right, and the mean gap between confidence and that share over five bands."""
    rows = []
    for name, verdicts in table.items():
        if known := [(it.confidence, it.passed == it.row["label"]) for it in verdicts if it.confidence is not None]:
            sure, right = np.array(known).T
            bands = [(sure >= low) & (sure < high) for low, high in pairwise(_BANDS)]
            gap = sum(abs((sure - right)[band].sum()) for band in bands) / len(sure)
            very = sure >= VERY_SURE
            of_those = f"{right[very].mean():.1%}" if very.any() else ""
            rows.append(
                [name, f"{very.mean():.0%}", of_those, f"{100 * gap:.1f}", f"{(sure < SURE_ENOUGH).mean():.0%}"]
            )
    if rows:
        print_table(["Confidence", f"{VERY_SURE} or more", "Right, of those", "Calibration error", "Unsure"], rows)


def print_cascade(table: Table) -> None:
    """What each rate sends on and gets wrong. Where a set records GPT-4's verdicts, they take the LLM's place."""
    rows = []
    for name, verdicts in table.items():
        if not verdicts or all(it.confidence is None for it in verdicts):
            continue
        by_llm = [it._replace(passed=it.row.get("meta", {}).get("judges", {}).get("GPT-4")) for it in verdicts]
        pairs = [(it, llm) for it, llm in zip(verdicts, by_llm, strict=True) if llm.passed is not None]
        if pairs:
            rows.append([name, "GPT-4 alone", "100%", "", agreement([llm for _, llm in pairs])])
        for rate in ERROR_RATES:
            kept = [it.passed != it.row["label"] for it in verdicts if settles(it.confidence, rate)]
            merged = [it if settles(it.confidence, rate) else llm for it, llm in pairs]
            wrong = f"{np.mean(kept):.1%}" if kept else ""
            rows.append([name, rate, f"{1 - len(kept) / len(verdicts):.0%}", wrong, agreement(merged) if pairs else ""])
    if rows:
        print_table(["Cascade", "Error rate", "Sent on", "Wrong, of the rest", "Balanced accuracy"], rows)

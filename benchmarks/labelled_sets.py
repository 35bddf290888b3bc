"""The sets that people have labelled, and the tables of a judge's agreement with them."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from measuring import print_table

from chidu.core.findings import GradingInquiry, GroundingInquiry
from chidu.core.score import SURE_ENOUGH
from chidu.judges.cascade import settles

TASKS = ("correctness", "faithfulness")
RESAMPLES = 2000
ERROR_RATES = (0.1, 0.15, 0.17, 0.2)
_BANDS = (0.5, 0.6, 0.7, 0.8, 0.9, 1.01)


class Verdict(NamedTuple):
    row: dict
    passed: bool
    confidence: float | None


Table = Mapping[str, Sequence[Verdict]]
"""By set."""


def read_sets(folder: Path, task: str) -> dict[str, list[dict]]:
    files = sorted(folder.glob(f"{task}-*.jsonl"))
    return {file.stem: [json.loads(line) for line in file.read_text("utf-8").splitlines()] for file in files}


def inquiry_of(row: dict) -> GradingInquiry | GroundingInquiry:
    asked = {"question": row.get("question") or "", "answer": row["answer"]}
    if "reference" in row:
        return GradingInquiry(**asked, references=row["reference"])
    return GroundingInquiry(**asked, contexts=row["contexts"])


def agreement(verdicts: Sequence[Verdict], seed: int = 0) -> str:
    """Balanced accuracy and its 95% interval, resampling whole groups because their rows are correlated."""
    groups = {name: index for index, name in enumerate(dict.fromkeys(it.row["group"] for it in verdicts))}
    counts = np.zeros((len(groups), 2, 2))  # group, label, verdict
    for row, passed, _ in verdicts:
        counts[groups[row["group"]], int(row["label"]), int(passed)] += 1

    def balanced(table: np.ndarray) -> float:
        totals = table.sum(axis=1)
        return 100 * float((table.diagonal() / totals).mean()) if totals.all() else float("nan")

    draws = np.random.default_rng(seed).integers(len(groups), size=(RESAMPLES, len(groups)))
    low, high = np.nanpercentile([balanced(counts[draw].sum(axis=0)) for draw in draws], [2.5, 97.5])
    return f"{balanced(counts.sum(axis=0)):.1f} [{low:.1f}, {high:.1f}]"


def print_confidence(table: Table) -> None:
    """How often the verdicts in each band of confidence are right."""
    rows = []
    for name, verdicts in table.items():
        if known := [(it.confidence, it.passed == it.row["label"]) for it in verdicts if it.confidence is not None]:
            sure, right = np.array(known).T
            bands = [(sure >= low) & (sure < high) for low, high in zip(_BANDS, _BANDS[1:], strict=False)]  # noqa: RUF007
            gap = sum(abs((sure - right)[band].sum()) for band in bands) / len(sure)
            cells = [f"{right[band].mean():.0%} of {band.sum()}" if band.any() else "" for band in bands]
            rows.append([name, *cells, f"{100 * gap:.1f}", f"{(sure < SURE_ENOUGH).mean():.0%}"])
    if rows:
        print_table(["Right, at confidence", *(f"{low}+" for low in _BANDS[:-1]), "Calibration error", "Unsure"], rows)


def print_cascade(table: Table) -> None:
    """With the verdicts that a set records for GPT-4 in the LLM's place."""
    rows = []
    for name, verdicts in table.items():
        pairs = [
            (it, llm) for it in verdicts if (llm := it.row.get("meta", {}).get("judges", {}).get("GPT-4")) is not None
        ]
        if not pairs or pairs[0][0].confidence is None:
            continue
        rows.append([name, "GPT-4 alone", "100%", "", agreement([it._replace(passed=llm) for it, llm in pairs])])
        for rate in ERROR_RATES:
            kept = [it.passed != it.row["label"] for it, _ in pairs if settles(it.confidence, rate)]
            merged = [it if settles(it.confidence, rate) else it._replace(passed=llm) for it, llm in pairs]
            rows.append([name, rate, f"{1 - len(kept) / len(pairs):.0%}", f"{np.mean(kept):.1%}", agreement(merged)])
    if rows:
        print_table(["Cascade", "Error rate", "Sent on", "Wrong, of the rest", "Balanced accuracy"], rows)

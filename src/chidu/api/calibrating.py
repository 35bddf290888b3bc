"""Checking a judge against people."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from chidu.analysis.run import StoredRun
from chidu.analysis.sampling import draw_sample, match_labels, metric_to_label
from chidu.api.evaluation import evaluate
from chidu.core.errors import ChiduError
from chidu.core.label import Label
from chidu.core.language import Language
from chidu.core.score import given_score
from chidu.core.validation import check_range
from chidu.datasets import read_cases
from chidu.datasets.labels import read_labels
from chidu.report.label_sheet import write_label_sheet
from chidu.store.location import Db


def draw(run: StoredRun, metric: str, size: int, path: str, language: Language) -> int:
    """Writes the sheet, and says how many cases it holds."""
    check_range("--sample", size, 1, 100_000)
    if Path(path).exists():
        raise ChiduError(f"{path} exists, and may hold labels. Read them in with --labels, or name another file.")
    with run.store as store:
        sample = draw_sample(run.experiment, metric, run.rows, store.labels.of(run.experiment), size)
        write_label_sheet(path, run, metric, sample, language)
        store.labels.draw(run.experiment, sample)
    return len(sample)


def take_labels(
    run: StoredRun, path: str, metric: str | None, column: str | None, sheet: str | None, replace: bool
) -> str:
    """Stores all of them or none, and says which metric they are for."""
    given = read_labels(path, column, sheet)
    metric = metric_to_label(run, metric or next((row.item.rpartition("#")[0] for row in given if row.item), None))
    with run.store as store:
        labels = match_labels(run.experiment, metric, run.slots(), store.labels.of(run.experiment), given, replace)
        store.labels.save(run.experiment, labels)
    return metric


def judge_labelled_file(
    path: str | os.PathLike[str],
    judges: Sequence[Any],
    metric: str | None,
    column: str | None,
    *,
    columns: Mapping[str, str],
    sheet: str | None,
    db: Db,
    **terms: Any,
) -> tuple[list[StoredRun], str]:
    """A stored run for each judge, carrying the file's labels. No judge sees them, since they are metadata."""
    given = read_labels(path, column, sheet, columns)
    cases = list(read_cases(path, columns=columns, sheet=sheet).cases)
    if any(row.item for row in given):
        raise ChiduError(
            f"{path} is a sample drawn from a run. Name that run too: chidu judge calibrate RUN --labels FILE."
        )
    labelled = [cases[row.row] for row in given]
    metric = metric or ("correctness" if any(case.references for case in labelled) else "faithfulness")
    scores = [given_score(row.passed, row.note) for row in given]
    runs = []
    for judge in judges:
        report = evaluate(labelled, metrics=metric, judge=judge, tags=["calibration"], db=db, progress=True, **terms)
        with report._run.store as store:
            run = StoredRun(store, report._run.experiment)
            name = run.experiment.metrics[0].name
            store.labels.save(run.experiment, [Label(at, 0, name, None, score) for at, score in enumerate(scores)])
        runs.append(run)
    return runs, metric_to_label(runs[0], name)

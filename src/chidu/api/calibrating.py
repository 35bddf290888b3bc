"""Check a judge against people's labels."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from chidu.analysis.calibration import draw_sample, match_labels, metric_to_label
from chidu.analysis.run import StoredRun
from chidu.api.evaluation import run_evaluation
from chidu.config import Config, RunConfig
from chidu.datasets.labels import read_labels
from chidu.datasets.reading import Sheets, read_cases
from chidu.errors import ChiduError, check_range
from chidu.i18n import Language, Phrase
from chidu.models.score import Label, given_score
from chidu.report.calibration_view import write_label_sheet
from chidu.utils.threads import blocking


def draw(run: StoredRun, metric: str, size: int, path: str, language: Language) -> int:
    """Draw a sample, write it as a sheet to label, and return how many cases it holds."""
    check_range("--sample", size, 1, 100_000)
    if Path(path).exists():
        raise ChiduError(
            Phrase(
                f"{path} exists, and may hold labels. Read them in with --labels, or name another file.",
                f"{path} 已存在，其中可能有人工标注。请用 --labels 读入，或换一个文件名。",
            )
        )
    with run.store as store:
        sample = draw_sample(run.info, metric, run.rows, store.labels.of(run.info), size)
        write_label_sheet(path, run, metric, sample, language)
        store.labels.draw(run.info, sample)
    return len(sample)


def take_labels(run: StoredRun, path: str, metric: str | None, column: str | None, sheet: Sheets, replace: bool) -> str:
    """Store a file's labels, all or none, and return the metric that they are for."""
    given = read_labels(path, column, sheet)
    metric = metric_to_label(run, metric or next((row.item.rpartition("#")[0] for row in given if row.item), None))
    with run.store as store:
        labels = match_labels(run.info, metric, run.trial_records(), store.labels.of(run.info), given, replace)
        store.labels.save(run.info, labels)
    return metric


def judge_labelled_file(
    config: RunConfig, other_judges: Sequence[str], metric: str | None, column: str | None
) -> tuple[list[StoredRun], str]:
    """Score a labelled file with each judge, as a stored run that carries the file's labels.

    No judge sees the labels, since they are metadata.
    """
    path, columns, sheet = config.data, config.columns or {}, config.sheet
    given = read_labels(path, column, sheet, columns)
    cases = list(read_cases(path, columns=columns, sheet=sheet).cases)
    if any(row.item for row in given):
        raise ChiduError(
            Phrase(
                f"{path} is a sample drawn from a run. Name that run too: chidu judge calibrate RUN --labels FILE.",
                f"{path} 是从某次运行中抽取的样本。请同时指定那次运行：chidu judge calibrate RUN --labels FILE。",
            )
        )
    labelled = [cases[row.row] for row in given]
    metric = metric or ("correctness" if any(case.references for case in labelled) else "faithfulness")
    scores = [given_score(row.passed, row.note) for row in given]
    runs = []
    # The judge's other options describe only the first.
    plain = config.converted(Config).converted(RunConfig, budget=config.budget, concurrency=config.concurrency)
    for judged in (config, *(dataclasses.replace(plain, judge=it) for it in other_judges)):
        changes = {"data": labelled, "columns": None, "sheet": None, "metrics": metric, "tags": ["calibration"]}
        report = blocking(run_evaluation)(judged.converted(RunConfig, **changes))
        with report._run.store as store:
            run = StoredRun(store, report._run.info)
            name = run.info.metrics[0].name
            store.labels.save(run.info, [Label(at, 0, name, None, score) for at, score in enumerate(scores)])
        runs.append(run)
    return runs, metric_to_label(runs[0], name)

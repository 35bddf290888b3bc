"""What a `chidu` marker asks for."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from chidu.cli.options import numbers, pairs
from chidu.core.case import Case
from chidu.core.errors import ChiduError
from chidu.core.metric import Metric
from chidu.runner.planning import choose_metrics
from chidu.runner.sources import Source, open_source
from chidu.testing.plugin.options import Options
from chidu.testing.plugin.tagging import OUTCOME

_ARGUMENTS = ("data", "metrics", "pass_marks", "judge", "embeddings", "columns", "sheet", "encoding")


@dataclass(frozen=True)
class Marked:
    source: Source
    cases: list[Case]
    """As tests get them."""
    metrics: tuple[Metric, ...]
    judge: Any

    @classmethod
    def read(cls, mark: pytest.Mark, beside: Path, options: Options) -> "Marked":
        given = dict(zip(_ARGUMENTS, mark.args[:1], strict=False)) | dict(mark.kwargs)
        if len(mark.args) > 1 or given.keys() - set(_ARGUMENTS):
            raise ChiduError(f"The chidu marker takes the data, and then by name: {', '.join(_ARGUMENTS[1:])}.")
        file = options.settings
        if (data := given.get("data")) is None:
            if (data := file["dataset"]) is None:
                raise ChiduError('Name the questions, as in @pytest.mark.chidu("cases.xlsx"), or in chidu.toml.')
            given = {"columns": pairs("columns", file["columns"]), **{it: file[it] for it in _ARGUMENTS[-2:]}} | given
        elif isinstance(data, str | os.PathLike) and os.path.isfile(beside / data):  # noqa: PTH113 - never raises
            data = beside / data
        source = open_source(data, options.db, given.get("columns"), given.get("sheet"), given.get("encoding"))
        if not (cases := list(source.cases.with_references())):
            raise ChiduError("The dataset is empty.")

        names, embedder = given.get("metrics", file["metrics"]), options.embedder(given.get("embeddings"))
        chosen = {metric.name for metric in choose_metrics(names, {}, source.cases, True, embedder)}
        if OUTCOME in chosen:
            raise ChiduError(f"{OUTCOME} is the name under which each test's outcome is stored. Rename your metric.")
        marks = {name: it for name, it in numbers("pass_marks", file["pass_marks"]).items() if name in chosen}
        marks |= given.get("pass_marks") or {}
        return cls(source, cases, choose_metrics(names, marks, source.cases, True, embedder), given.get("judge"))

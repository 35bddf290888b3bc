"""A run's file: the baseline that a team commits."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from chidu.core.archive import FORMAT, VERSION, Archive, ArchivedTrial
from chidu.core.errors import DatasetError
from chidu.core.experiment import Experiment
from chidu.core.paths import expanded
from chidu.core.spend import Spend
from chidu.core.validation import first_fault
from chidu.datasets.atomic import replacing

_LARGEST_FILE = 500_000_000


def write_archive(
    path: str | os.PathLike[str], experiment: Experiment, metrics: Any, spend: Spend, trials: Iterable[ArchivedTrial]
) -> None:
    """A line for each trial, so that a diff shows which cases moved."""
    head = {
        "format": FORMAT,
        "version": VERSION,
        "name": experiment.name,
        "metrics": metrics,
        "experiment": json.loads(experiment.without_local_paths().to_json()),
        "spend": json.loads(spend.to_json()),
    }
    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="\n") as file:
        file.write(json.dumps(head, ensure_ascii=False, indent=1).removesuffix("\n}") + ',\n "trials": [')
        file.writelines(f"{',' if index else ''}\n{trial.to_json()}" for index, trial in enumerate(trials))
        file.write("\n]}\n")


def read_archive(path: str | os.PathLike[str]) -> Archive:
    file, advice = Path(path), "A baseline is written by `chidu export NAME FILE.json`."
    try:
        if file.stat().st_size > _LARGEST_FILE:
            raise DatasetError(f"{file} is larger than the limit of {_LARGEST_FILE:,} bytes for a baseline.")
        content = json.loads(file.read_bytes())
    except OSError as error:
        raise DatasetError(f"{file} cannot be read: {error.strerror}. {advice}") from None
    except (ValueError, RecursionError) as error:
        problem = "it is not in UTF-8" if isinstance(error, UnicodeDecodeError) else error
        raise DatasetError(f"{file} is not valid JSON: {problem}. {advice}") from None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise DatasetError(f"{file} is not a baseline. {advice}")
    if isinstance(version := content.get("version"), int) and version > VERSION:
        raise DatasetError(f"{file} was written by a newer chidu (format {version}). Upgrade chidu.")
    try:
        return Archive.model_validate(content)
    except ValidationError as error:
        fault = first_fault(error)
        place = f" at {fault.path}" if fault.path else ""
        raise DatasetError(f"{file} is damaged{place}: {fault.rule}.") from None


def archive_at(path: str | os.PathLike[str]) -> Archive | None:
    """The baseline that writing there would overwrite."""
    try:
        return read_archive(expanded(path))
    except DatasetError:
        return None

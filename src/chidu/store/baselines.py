"""A whole run as one JSON document: a committed baseline, or a run pushed to a server."""

import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Final, Literal

from pydantic import Field, JsonValue, ValidationError, model_validator

from chidu.datasets.writing import FORMAT, replacing
from chidu.errors import DatasetError, os_reason
from chidu.i18n import Phrase
from chidu.models.base import InvalidValueError, Record, first_error
from chidu.models.case import Case
from chidu.models.label import Labelling
from chidu.models.run import JudgeFailure, RunInfo, Spend, TrialRecord, TrialVerdicts
from chidu.models.score import Score
from chidu.models.trial import AppError, Output, Trial
from chidu.models.verdict import Verdict
from chidu.store.upgrade import upgraded
from chidu.utils.system import expanded

VERSION: Final = 2
LARGEST_PUSH = 256 * 2**20
"""Bytes of JSON in a run that is sent to a server."""

_LARGEST_FILE = 500_000_000
_NOT_A_BASELINE = Phrase(
    "{file} {fault}. A baseline is written by `chidu export NAME FILE.json`.",
    "{file} {fault}。基线文件由 `chidu export NAME FILE.json` 生成。",
)


class ArchivedTrial(Record):
    case: Case
    repeat: int = 0
    output: Output | None = None
    error: AppError | None = None
    latency: float | None = None
    trace_id: str | None = Field(default=None, max_length=64)
    findings: TrialVerdicts = Field(default_factory=TrialVerdicts)
    keys: dict[str, str] = Field(default_factory=dict)
    scores: dict[str, Score] = Field(default_factory=dict)

    @classmethod
    def of(cls, record: TrialRecord, trial: Trial) -> "ArchivedTrial":
        """Archive a trial, without its trace's id, since a file has no traces."""
        return cls(
            case=record.case,
            repeat=record.repeat,
            output=trial.output,
            error=trial.error,
            latency=trial.latency,
            findings=record.verdicts,
            keys=record.keys,
            scores=record.scores,
        )


class Archive(Record):
    format: Literal["chidu-run"]
    version: Literal[2]
    name: str
    metrics: JsonValue = None
    """For people who read the file or its diff. Figures are always worked out from the trials."""
    experiment: RunInfo
    spend: Spend = Field(default_factory=Spend)
    labelling: Labelling = Field(default_factory=Labelling)
    trials: tuple[ArchivedTrial, ...]

    @model_validator(mode="before")
    @classmethod
    def _from_version_1(cls, given: Any) -> Any:
        is_old = isinstance(given, dict) and given.get("version") == 1
        return upgraded("Archive", given) | {"version": VERSION} if is_old else given

    @model_validator(mode="after")
    def _is_whole(self) -> "Archive":
        size, repeats = self.experiment.dataset.size, self.experiment.repeats
        if size < 1 or repeats < 1 or not self.experiment.metrics:
            raise InvalidValueError(
                Phrase("it needs at least one case, one repeat and one metric", "至少需要一个用例、一次作答和一个指标")
            )
        ids = list(dict.fromkeys(trial.case.id for trial in self.trials))
        in_order = ((case, repeat) for case in ids for repeat in range(repeats))
        whole = len(ids) == size and len(self.trials) == size * repeats
        if not whole or [(trial.case.id, trial.repeat) for trial in self.trials] != list(in_order):
            raise InvalidValueError(
                Phrase(
                    f"it should hold {size} case(s) with {repeats} trial(s) each, in order",
                    f"应按顺序包含 {size} 个用例，每个用例 {repeats} 次作答",
                )
            )
        names = {metric.name for metric in self.experiment.metrics}
        if not all(0 <= it.position < size and 0 <= it.repeat < repeats for it in self.labelling.sample):
            raise InvalidValueError(Phrase("its sample names a trial that it lacks", "其中的样本指向了不存在的作答"))
        for trial in self.trials:
            if trial.scores.keys() != names or not all(map(_is_sound, trial.scores.values())):
                raise InvalidValueError(
                    Phrase(
                        f"the case {trial.case.id!r} needs one score from 0 to 1 for each metric",
                        f"用例 {trial.case.id!r} 的每个指标都需要一个 0 到 1 之间的评分",
                    )
                )
        return self

    def trial_records(self) -> list[TrialRecord]:
        return [
            TrialRecord(
                index // self.experiment.repeats,
                it.repeat,
                it.case,
                Trial(it.case, it.repeat, it.output, it.error, it.latency, it.trace_id),
                it.findings,
                it.scores,
                it.keys,
            )
            for index, it in enumerate(self.trials)
        ]


def _is_sound(score: Score) -> bool:
    return score.value is not None and 0 <= score.value <= 1 if score.status == "scored" else score.value is None


def verdicts_by_key(trial_records: Iterable[TrialRecord]) -> dict[str, Verdict]:
    return {
        record.keys[name]: verdict
        for record in trial_records
        for name, verdict in record.verdicts.by_name().items()
        if name in record.keys and not isinstance(verdict, JudgeFailure)
    }


def write_archive(
    path: str | os.PathLike[str],
    info: RunInfo,
    metrics: Any,
    spend: Spend,
    labelling: Labelling,
    trials: Iterable[ArchivedTrial],
) -> None:
    """Write a run as a baseline file, with a line for each trial so that a diff shows which cases moved."""
    head = {
        "format": FORMAT,
        "version": VERSION,
        "name": info.name,
        "metrics": metrics,
        "experiment": json.loads(info.portable().to_json()),
        "spend": json.loads(spend.to_json()),
    }
    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="\n") as file:
        file.write(json.dumps(head, ensure_ascii=False, indent=1).removesuffix("\n}") + ',\n "labelling": {')
        for index, (name, records) in enumerate(labelling):
            file.writelines([", " * bool(index), *_lines(name, records)])
        file.write("},\n ")
        file.writelines(_lines("trials", trials))
        file.write("}\n")


def _lines(name: str, records: Iterable[Record]) -> Iterator[str]:
    yield f'"{name}": ['
    yield from (f"{',' if index else ''}\n{it.to_json()}" for index, it in enumerate(records))
    yield "\n]"


def read_archive(path: str | os.PathLike[str]) -> Archive:
    file = Path(path)
    try:
        if file.stat().st_size > _LARGEST_FILE:
            raise DatasetError(
                Phrase(
                    f"{file} is larger than the limit of {_LARGEST_FILE:,} bytes for a baseline.",
                    f"{file} 超过了基线文件 {_LARGEST_FILE:,} 字节的上限。",
                )
            )
        content = json.loads(file.read_bytes())
    except OSError as error:
        reason = Phrase("cannot be read: {cause}", "无法读取：{cause}").fill(cause=os_reason(error))
        raise DatasetError(_NOT_A_BASELINE.fill(file=file, fault=reason)) from None
    except (ValueError, RecursionError) as error:
        problem = Phrase("it is not in UTF-8", "它不是 UTF-8 编码") if isinstance(error, UnicodeDecodeError) else error
        reason = Phrase("is not valid JSON: {cause}", "不是合法的 JSON：{cause}").fill(cause=problem)
        raise DatasetError(_NOT_A_BASELINE.fill(file=file, fault=reason)) from None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise DatasetError(_NOT_A_BASELINE.fill(file=file, fault=Phrase("is not a baseline", "不是基线文件")))
    if isinstance(version := content.get("version"), int) and version > VERSION:
        raise DatasetError(
            Phrase(
                f"{file} was written by a newer chidu (format {version}). Upgrade chidu.",
                f"{file} 由更新版本的 chidu 写入（格式 {version}）。请升级 chidu。",
            )
        )
    try:
        return Archive.model_validate(content)
    except ValidationError as error:
        fault = first_error(error)
        place = Phrase(f" at {fault.path}", f"（位置：{fault.path}）") if fault.path else ""
        raise DatasetError(
            Phrase("{file} is damaged{place}: {rule}.", "{file} 已损坏{place}：{rule}。").fill(
                file=file, place=place, rule=fault.phrase
            )
        ) from None


def archive_at(path: str | os.PathLike[str]) -> Archive | None:
    """Read the baseline that writing to this path would overwrite, if there is one."""
    try:
        return read_archive(expanded(path))
    except DatasetError:
        return None

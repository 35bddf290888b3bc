"""Turn a run's simulated conversations into scripted cases, which need no LLM to play."""

import contextlib
import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from chidu.analysis.results import Result, is_failure
from chidu.api.runs import open_run
from chidu.datasets.reading import read_cases
from chidu.datasets.writing import replacing, write_cases
from chidu.errors import ChiduError
from chidu.i18n import Phrase, first_few
from chidu.metrics.registry import builtins_among
from chidu.models.base import digest
from chidu.models.case import Case, CaseSet, TurnChecks
from chidu.models.run import RunInfo
from chidu.store.database import Db
from chidu.utils.system import expanded

_NONE_SIMULATED = Phrase(
    "The run {name!r} has no simulated conversation to freeze.", "运行 {name!r} 中没有可固化的模拟对话。"
)
_NOT_THERE = Phrase(
    "The run {name!r} has no simulated conversation for {ids}. It has: {known}.",
    "运行 {name!r} 中没有 {ids} 的模拟对话。现有的是：{known}。",
)
_NONE_FAILED = Phrase(
    "No simulated conversation of {name!r} failed. To freeze those that passed too, add --all.",
    "{name!r} 中的模拟对话都没有失败。如需连同通过的一起固化，请加 --all。",
)
_NOT_ALL_FROZEN = Phrase(
    "{file} holds cases that were not frozen, and rewriting it would lose its layout. Name another file.",
    "{file} 中有并非固化而来的用例，重写会丢失它的格式。请换一个文件名。",
)
_NOT_A_LIST = Phrase(
    "{file} is not a plain YAML list in UTF-8, so nothing can be added to it. Name another file.",
    "{file} 不是 UTF-8 编码的普通 YAML 列表，无法追加。请换一个文件名。",
)
_ONLY_BY_AN_LLM = Phrase(
    "{ids} failed only on metrics that need an LLM. To catch that with no key, add a reference, expected_tools or "
    "forbidden_tools to the turn that went wrong.",
    "{ids} 只在需要 LLM 的指标上失败。如需在没有密钥时也能发现问题，"
    "请给出错的那一轮加上 reference、expected_tools 或 forbidden_tools。",
)
_TAG = "frozen"


class Frozen(NamedTuple):
    added: int
    total: int
    metrics: list[str]
    """The run's built-in metrics that need no LLM."""
    notes: list[Phrase]


def freeze(run_name: str, ids: Collection[str], file: str | os.PathLike[str], *, everything: bool, db: Db) -> Frozen:
    """Add the conversations that failed to a file of frozen cases, each distinct one once."""
    run = open_run(run_name, db)
    played = [it for it in run.results() if it.trial.case.user and _said(it) and it.diagnosis != "simulator_error"]
    known = list(dict.fromkeys(it.trial.case.id for it in played))
    if not played:
        raise ChiduError(_NONE_SIMULATED.fill(name=run_name))
    if unknown := [it for it in ids if it not in known]:
        raise ChiduError(_NOT_THERE.fill(name=run_name, ids=first_few(unknown), known=first_few(known)))
    if not (chosen := [it for it in played if (not ids or it.trial.case.id in ids) and (everything or is_failure(it))]):
        raise ChiduError(_NONE_FAILED.fill(name=run_name))
    held = list(read_cases(file).cases) if expanded(file).exists() else []
    if any(_TAG not in it.tags for it in held):
        raise ChiduError(_NOT_ALL_FROZEN.fill(file=os.fspath(file)))
    taken = {it.id for it in held}
    new = {case.id: case for it in chosen if (case := _scripted(it, run.info)).id not in taken}
    if new:
        _add(held, list(new.values()), expanded(file))
    builtins = builtins_among(run.info.metrics).items()
    keyless = [name for name, it in builtins if it.needs not in ("rubric", "questions") and not it.uses_embeddings]
    unseen = dict.fromkeys(it.trial.case.id for it in chosen if _fails_only_outside(it, keyless))
    notes = [_ONLY_BY_AN_LLM.fill(ids=first_few(list(unseen)))] if unseen else []
    return Frozen(len(new), len(held) + len(new), keyless, notes)


def _add(held: Sequence[Case], new: Sequence[Case], file: Path) -> None:
    """A YAML file is added to as text, so that its comments stay."""
    if not held or file.suffix.lower() not in (".yaml", ".yml"):
        write_cases(CaseSet([*held, *new]), file)
        return
    with replacing(file) as draft:
        write_cases(CaseSet(new), draft)
        draft.write_bytes(file.read_bytes().rstrip(b"\r\n") + b"\n" + draft.read_bytes())
        with contextlib.suppress(ChiduError):
            if [it.id for it in read_cases(draft).cases] == [it.id for it in (*held, *new)]:
                return
        raise ChiduError(_NOT_A_LIST.fill(file=file))


def _said(result: Result) -> list[str]:
    return [it.content for it in result.trial.transcript if it.role == "user"]


def _fails_only_outside(result: Result, metrics: Sequence[str]) -> bool:
    failed = {name for name, it in result.scores.items() if it.passed is False}
    return bool(failed) and failed.isdisjoint(metrics) and not result.trial.error


def _scripted(result: Result, run: RunInfo) -> Case:
    """The case keeps all that it asked for. Its reference goes to the turn that was graded against it."""
    case, said = result.trial.case, _said(result)
    graded = result.scores["correctness"].turns if "correctness" in result.scores else ()
    # A prompt that came from an option would be missing from the next run, and its leak would go unseen.
    prompt = {"system_prompt": result.trial.system_prompt} if run.system_prompt else {}
    moved: dict[str, object] = {}
    if case.references and graded and graded[0].turn < len(said):
        checks = [TurnChecks()] * len(said)
        checks[graded[0].turn - 1] = TurnChecks(references=case.right_answers)
        moved = {"checks": tuple(checks), "references": (), "reference_aliases": {}, "answerable": True}
    return case.model_copy(
        update={
            "id": f"{case.id}-{digest(said)[:6]}",
            "script": tuple(said[:-1]),
            "question": said[-1],
            "user": None,
            "tags": tuple(dict.fromkeys([*case.tags, _TAG])),
            "group": case.group or case.id,  # Conversations with one goal are not independent.
            "metadata": case.metadata | {"frozen_from": run.name} | prompt,
            **moved,
        }
    )

"""Open a run by name, report or file, and explain how to rescore one that cannot be compared."""

import contextlib
import dataclasses
import os
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from chidu.analysis.run import ArchivedRun, Run, StoredRun
from chidu.config import JudgeConfig
from chidu.errors import ChiduError
from chidu.i18n import Phrase
from chidu.judges.aligned.loading import find_alignment, is_aligned
from chidu.judges.base import Judge
from chidu.judges.cascade import THEN
from chidu.judges.factory import KEYLESS, create_judge
from chidu.judges.llm.settings import LLMJudge, endpoint_of
from chidu.models.run import JudgeIdentity, RunInfo
from chidu.models.verdict import Verdict
from chidu.report.report import Report
from chidu.store import Store
from chidu.store.baselines import read_archive, verdicts_by_key
from chidu.store.database import Db
from chidu.store.transfer import restore

RunName = str | os.PathLike[str] | Report

_RESCORE = Phrase(
    "{outcome}, without calling the app{more}:\n  {command}", "{outcome}，不会调用应用{more}：\n  {command}"
)
_USUAL_OPTIONS = Phrase(
    ". Add any other --judge-... option that you usually pass", "。请补上平时使用的其他 --judge-... 选项"
)


def other_judge(theirs: JudgeIdentity, ours: JudgeIdentity) -> Phrase:
    """Describe how another run's judge differs from ours, in words that follow "was scored by" and "用的是"."""
    if theirs.name != ours.name:
        return Phrase(f"the judge {theirs.name}, not {ours.name}", f"评判器 {theirs.name}（不是 {ours.name}）")
    if theirs.fallbacks != ours.fallbacks:
        return Phrase(f"the judge {ours.name} with another --fallback", f"--fallback 不同的评判器 {ours.name}")
    en, zh = {"rules": ("", ""), "local": (" (or with another model)", "（或模型不同）")}.get(
        ours.name, (" (or with other settings)", "（或设置不同）")
    )
    return Phrase(f"another version of the judge {ours.name}{en}", f"评判器 {ours.name} 的另一个版本{zh}")


def rescoring_advice(named: object, run: Run, judge: JudgeIdentity, db: Db, options: Sequence[str] = ()) -> Phrase:
    """Explain how to rescore a run with this judge. `named` is what `run` was opened by.

    The command comes last, on a line of its own, so that it can be copied.
    """
    if isinstance(run, ArchivedRun):
        assert isinstance(named, str | os.PathLike)
        source = os.fspath(named)
        source = f"./{source}" if source.startswith("-") else source
        outcome = Phrase("This rescores its answers and rewrites the file", "下面的命令会给它的回答重新评分并改写文件")
        ending, in_python = ["--report", source], f").save({source!r})"
    else:
        source, name = run.info.name, f"{run.info.name:.200}-rescored-{judge.fingerprint[:6]}"
        outcome = Phrase(
            f"This rescores its answers as {name!r}, to use in its place",
            f"下面的命令会给它的回答重新评分，保存为 {name!r} 以代替它",
        )
        # A database's URL may hold a password, so only a file is spelt out.
        store = [] if db is None or "://" in str(db) else [str(db)]
        ending = ["--name", name, *(["--db", *store] if store else [])]
        in_python = f", name={name!r}{''.join(f', db={it!r}' for it in store)})"
    is_an_object = judge.name not in KEYLESS and not is_aligned(judge.name) and judge.endpoint is None
    if is_an_object:  # No flag can name it.
        return _RESCORE.fill(outcome=outcome, more="", command=f"chidu.rescore({source!r}, judge=judge{in_python}")
    cleared = ["--fallback", ""] if run.info.judge.fallbacks and not judge.fallbacks else []
    command = shlex.join(["chidu", "rescore", source, *_flags_of(judge), *cleared, *options, *ending])
    return _RESCORE.fill(outcome=outcome, more="" if judge.name == "rules" else _USUAL_OPTIONS, command=command)


def _flags_of(judge: JudgeIdentity) -> Iterator[str]:
    model = judge.name.partition(THEN)[2] if judge.cascade else judge.name
    yield from ("--judge", model)
    if judge.endpoint and judge.endpoint != _usual_address(model):
        yield from ("--judge-base-url", judge.endpoint)
    if judge.cascade:
        yield from ("--judge-cascade", str(judge.cascade))
    yield from (f"--fallback={sentence}" for sentence in judge.fallbacks)


def _usual_address(model: str) -> str | None:
    """Spelling this one out could stop its provider's key from being sent."""
    try:
        return endpoint_of(LLMJudge(model)).base_url
    except ChiduError:
        return None


def open_run(run: RunName, db: Db) -> Run:
    """Open a run from its name, its report or an exported file.

    A path, or a name that ends in .json, is an exported run, unless a stored run has that very name.
    """
    if isinstance(run, Report):
        return run._run
    if isinstance(run, str) and not run.lower().endswith(".json"):
        return StoredRun.named(Store(db), run)
    if isinstance(run, str) and not Path(run).exists() and Store.exists(db):
        with Store(db) as store:
            if info := store.runs.find(run):
                return StoredRun(store, info)
    return ArchivedRun(read_archive(run))


def baseline_verdicts(baseline: RunName | None, judge: Judge, db: Db) -> dict[str, Verdict]:
    """Return the baseline's verdicts, for a run to reuse.

    A baseline from another judge is refused now, since the gate would refuse it after the run is paid for.
    """
    if baseline is None or baseline == "":
        return {}
    run = open_run(baseline, db)
    known, theirs = verdicts_by_key(run.trial_records()), run.info.judge
    if known and theirs.fingerprint != judge.fingerprint:
        ours = judge.identity
        raise ChiduError(
            Phrase(
                "The baseline was scored by {other}. To run without it, set it to ''.\n{advice}",
                "基线用的是{other}。如果不使用基线，请把它设为 ''。\n{advice}",
            ).fill(other=other_judge(theirs, ours), advice=rescoring_advice(baseline, run, ours, db))
        )
    return known


def in_a_store(run: Run, db: Db) -> StoredRun:
    """Return the run as a stored one. A run from a file is stored first, under a name that says so."""
    if isinstance(run, StoredRun):
        return run
    assert isinstance(run, ArchivedRun)
    name = f"{run.info.name:.200} (from a file, {run.info.id[:6]})"
    with Store(db, create=True) as store:
        restored = store.runs.find(name)
        if not restored or store.runs.progress(restored).missing_scores:
            restored = restore(store.database, run.archive, name)
        return StoredRun(store, restored)


def judge_like(stored: RunInfo, config: JudgeConfig) -> Judge:
    """The judge that the configuration names, else the stored run's if that is keyless. Fallbacks carry over."""
    if config.judge is None and is_aligned(name := stored.judge.name):
        with contextlib.suppress(ChiduError):  # The judge may be elsewhere by now, and then has to be named.
            if (found := find_alignment(name, config)) and found.base in KEYLESS:
                config = dataclasses.replace(config, judge=name)
    if config.judge is None and stored.judge.name not in KEYLESS:
        raise ChiduError(
            Phrase(
                f"Name the judge with --judge. The run {stored.name!r} was judged by {stored.judge.name}.",
                f"请用 --judge 指定评判器。运行 {stored.name!r} 的评判器是 {stored.judge.name}。",
            )
        )
    if config.fallback is None:
        config = dataclasses.replace(config, fallback=stored.judge.fallbacks)
    return create_judge(config, default=stored.judge.name)

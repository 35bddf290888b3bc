"""What to tell a user whose baseline was scored differently: why, and the one command that mends it."""

import os
import shlex
from collections.abc import Iterator, Sequence

from chidu.analysis.run import ArchivedRun, Run
from chidu.core.errors import ChiduError
from chidu.core.experiment import JudgeIdentity
from chidu.judges.cascade import THEN
from chidu.judges.choice import KEYLESS
from chidu.judges.llm.providers import endpoint_of
from chidu.judges.llm.settings import LLMJudge
from chidu.store.location import Db


def other_judge(theirs: JudgeIdentity, ours: JudgeIdentity) -> str:
    """Completes "was scored by"."""
    if theirs.name != ours.name:
        return f"the judge {theirs.name}, not {ours.name}"
    settings = {"rules": "", "local": " (or with another model)"}.get(ours.name, " (or with other settings)")
    return f"another version of the judge {ours.name}{settings}"


def how_to_rescore(named: object, run: Run, judge: JudgeIdentity, db: Db, options: Sequence[str] = ()) -> str:
    """Ends with the command on a line of its own, so that it can be copied. `named` is what `run` was opened by."""
    if isinstance(run, ArchivedRun):
        assert isinstance(named, str | os.PathLike)
        source = os.fspath(named)
        source = f"./{source}" if source.startswith("-") else source
        outcome = "This rescores its answers and rewrites the file"
        ending, in_python = ["--report", source], f").save({source!r})"
    else:
        source, name = run.experiment.name, f"{run.experiment.name:.200}-rescored-{judge.fingerprint[:6]}"
        outcome = f"This rescores its answers as {name!r}, to use in its place"
        # A database's URL may hold a password, so only a file is spelt out.
        store = [] if db is None or "://" in str(db) else [str(db)]
        ending = ["--name", name, *(["--db", *store] if store else [])]
        in_python = f", name={name!r}{''.join(f', db={it!r}' for it in store)})"
    if judge.name not in KEYLESS and judge.endpoint is None:  # An object, which no flag can name.
        return f"{outcome}, without calling the app:\n  chidu.rescore({source!r}, judge=judge{in_python}"
    more = "" if judge.name == "rules" else ". Add any other --judge-... option that you usually pass"
    command = shlex.join(["chidu", "rescore", source, *_flags_of(judge), *options, *ending])
    return f"{outcome}, without calling the app{more}:\n  {command}"


def _flags_of(judge: JudgeIdentity) -> Iterator[str]:
    model = judge.name.partition(THEN)[2] if judge.cascade else judge.name
    yield from ("--judge", model)
    if judge.endpoint and judge.endpoint != _usual_address(model):
        yield from ("--judge-base-url", judge.endpoint)
    if judge.cascade:
        yield from ("--judge-cascade", str(judge.cascade))


def _usual_address(model: str) -> str | None:
    """Spelling this one out could stop its provider's key from being sent."""
    try:
        return endpoint_of(LLMJudge(model)).base_url
    except ChiduError:
        return None

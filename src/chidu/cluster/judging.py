"""A keyless judge on the workers."""

import functools
import socket
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from chidu.cluster.connection import Connection
from chidu.core.errors import ChiduError, JudgeError, JudgeUnavailableError
from chidu.core.findings import (
    Coverage,
    CoverageInquiry,
    Grading,
    GradingInquiry,
    Grounding,
    GroundingInquiry,
    Inquiry,
    Judge,
)
from chidu.core.loops import blocking
from chidu.core.record import Record
from chidu.core.trial import AppError
from chidu.core.user_code import describe
from chidu.judges.choice import choose_judge
from chidu.judges.keyless import LocalJudge, RulesJudge


@dataclass(frozen=True)
class _Wanted:
    name: str
    model_dir: Path | None
    fingerprint: str


class JudgeOnWorkers:
    def __init__(self, judge: RulesJudge, cluster: Connection) -> None:
        self.name, self.fingerprint, self._cluster = judge.name, judge.fingerprint, cluster
        folder = judge.model_dir if isinstance(judge, LocalJudge) else None
        self._wanted = _Wanted(judge.name, folder and folder.resolve(), judge.fingerprint)

    async def open(self) -> None:
        await self._cluster.call_on_each_worker(functools.partial(open_judge, self._wanted))

    async def close(self) -> None:
        """The workers keep the model for the next run."""

    async def grounding(self, inquiry: GroundingInquiry) -> Grounding:
        return await self._ask(inquiry)  # type: ignore[no-any-return]

    async def coverage(self, inquiry: CoverageInquiry) -> Coverage:
        return await self._ask(inquiry)  # type: ignore[no-any-return]

    async def grading(self, inquiry: GradingInquiry) -> Grading:
        return await self._ask(inquiry)  # type: ignore[no-any-return]

    async def _ask(self, inquiry: Inquiry) -> Any:
        found = await self._cluster.call(functools.partial(ask_judge, self._wanted, inquiry))
        if isinstance(found, AppError):
            raise JudgeError("judge_crash", str(found), found.traceback)
        return found


def open_judge(wanted: _Wanted) -> None:
    _opened(wanted)


def ask_judge(wanted: _Wanted, inquiry: Inquiry) -> Record:
    """The finding, or the judge's crash."""
    judge = _opened(wanted)
    try:
        finding: Record = blocking(getattr(judge, inquiry.kind))(inquiry)
    except ChiduError:
        raise
    except Exception as error:
        return describe(error)
    return finding


@functools.cache
def _opened(wanted: _Wanted) -> Judge:
    """Where this machine lacks the client's folder, it finds the model as a run started here would."""
    folder = wanted.model_dir
    judge = choose_judge(wanted.name, model_dir=folder if folder and folder.is_dir() else None)
    if judge.fingerprint != wanted.fingerprint:
        raise JudgeUnavailableError(
            f"The {wanted.name} judge on the worker {socket.gethostname()} is not the one here, so their verdicts "
            "could differ. Install the same chidu there, set CHIDU_MODEL_DIR only to a copy of the same model, "
            "and restart it."
        )
    try:
        blocking(judge.open)()
    except JudgeUnavailableError as error:
        raise JudgeUnavailableError(f"On the worker {socket.gethostname()}: {error}") from None
    return judge

"""Where the app is called and the judge is asked. The store, the cache, the limits and the metrics never move."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple

from chidu.core.case import Case
from chidu.core.findings import Judge
from chidu.core.language import Phrase
from chidu.core.span import Span
from chidu.core.trial import Trial
from chidu.runner.planning import Plan
from chidu.targets.http.remote_spans import FindSpans
from chidu.targets.identity import Project

TryCase = Callable[[Case, int, str, FindSpans | None], Awaitable[tuple[Trial, list[Span]]]]
"""As `Target.try_case`."""


class Placement(NamedTuple):
    """What stands in for a plan's judge and target, giving what they would."""

    judge: Judge
    try_case: TryCase | None
    notes: tuple[Phrase, ...] = ()


Executor = Callable[[Plan, Project | None], AbstractAsyncContextManager[Placement]]


@contextlib.asynccontextmanager
async def in_this_process(plan: Plan, _project: Project | None) -> AsyncIterator[Placement]:
    yield Placement(plan.judge, plan.target.try_case if plan.target else None)

"""Scoring an app's traces in the app's own process, off the request's path."""

import asyncio
import contextvars
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from chidu.core.errors import ChiduError
from chidu.core.experiment import Failure
from chidu.core.findings import Judge
from chidu.core.loops import own_loop
from chidu.core.metric import Metric
from chidu.core.span import TraceScore
from chidu.online.foreign_evaluators import run_evaluator
from chidu.online.losses import losses
from chidu.online.scoring import score_trace
from chidu.runner.desk import JudgeDesk
from chidu.shapes.traces import TraceTree
from chidu.tracing.finishing import Mask
from chidu.tracing.recording import is_judging

MOST_WAITING, _LARGEST_BACKLOG = 1000, 64_000_000
_LINGER_SECONDS = 0.2
"""So that scoring does not take the interpreter from the request that is just returning."""
_REST_SECONDS = 60
"""Before a judge that has stopped is tried again."""


class Task(NamedTuple):
    read: Callable[[], TraceTree]
    size: int
    mask: Mask | None
    deliver: Callable[[list[TraceScore]], None]
    run: object = None
    """LangChain's, for evaluators that take one."""


class Evaluations:
    def __init__(
        self, metrics: Sequence[Metric], evaluators: Sequence[Any], new_judge: Callable[[], Judge], concurrency: int
    ) -> None:
        self._metrics, self._evaluators, self._new_judge, self._concurrency = (
            metrics,
            evaluators,
            new_judge,
            concurrency,
        )
        self.reset()

    def reset(self) -> None:
        """Also for a forked child."""
        self._changed = threading.Condition()
        self._waiting = self._size = 0
        self._slots = asyncio.Semaphore(self._concurrency)
        self._desk: JudgeDesk | None = None
        self._stopped_at: float | None = None
        self._unstarted: list[Task] = []
        self._tasks: set[asyncio.Task[None]] = set()

    @property
    def waiting(self) -> int:
        return self._waiting

    def submit(self, task: Task) -> None:
        with self._changed:
            if fits := self._waiting < MOST_WAITING and self._size + task.size <= _LARGEST_BACKLOG:
                self._waiting, self._size = self._waiting + 1, self._size + task.size
                self._unstarted.append(task)
                if len(self._unstarted) == 1:
                    # In an empty context, so that nothing there joins the request's trace or its callbacks.
                    loop = own_loop.get()
                    loop.call_soon_threadsafe(
                        loop.call_later, _LINGER_SECONDS, self._start, context=contextvars.Context()
                    )
        if not fits:
            losses.add("evaluations", 1, "the judge is behind, and its queue is full")

    def wait(self, timeout: float | None) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: not self._waiting, timeout)

    def _start(self) -> None:
        is_judging.set(True)
        with self._changed:
            tasks, self._unstarted = self._unstarted, []
        for task in tasks:
            self._tasks.add(started := asyncio.create_task(self._evaluate(task)))
            started.add_done_callback(self._tasks.discard)

    async def _evaluate(self, task: Task) -> None:
        try:
            async with self._slots:
                tree = await asyncio.to_thread(task.read)
                scores = await self._by_metrics(tree)
                for evaluator in self._evaluators:
                    scores += await run_evaluator(evaluator, task.run, tree.root, task.mask)
                task.deliver(scores)
            if self._waiting == 1 and self._desk:  # No one closes an app's judge, so it holds nothing while idle.
                await self._desk.close()
        except Exception as error:
            losses.add("evaluations", 1, f"scoring raised {type(error).__name__}")
        finally:
            with self._changed:
                self._waiting, self._size = self._waiting - 1, self._size - task.size
                self._changed.notify_all()

    async def _by_metrics(self, tree: TraceTree) -> list[TraceScore]:
        if self._desk is None or (self._stopped_at and time.monotonic() - self._stopped_at > _REST_SECONDS):
            self._desk, self._stopped_at = JudgeDesk(self._new_judge(), self._concurrency, None), None
        return await score_trace(tree, self._metrics, self._desk, on_stop=self._note_stop)

    def _note_stop(self, error: ChiduError) -> Failure:
        self._stopped_at = self._stopped_at or time.monotonic()
        losses.warn("judge", "cannot score traces: %s", error)
        return Failure(kind="judge_unavailable", message=str(error))

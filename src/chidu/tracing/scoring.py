"""Score traces with metrics and LangSmith-style evaluators, off the request's path."""

import asyncio
import contextvars
import numbers
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from chidu.adapters.traces import TraceTree
from chidu.errors import ChiduError
from chidu.judges.base import Judge
from chidu.judges.cached import CachedJudge
from chidu.metrics.base import Metric, TrialJudge, in_scoring_order, score_trial
from chidu.models.run import JudgeFailure
from chidu.models.score import Score, given_score
from chidu.models.trace import Span, TraceScore
from chidu.models.verdict import JudgeRequest, Verdict
from chidu.tracing.exporter import drops
from chidu.tracing.recording import Mask, Snapshot, is_judging, masked
from chidu.user_code.calling import call_user_code
from chidu.utils.threads import own_loop

_LONGEST_ANSWER, _LONGEST_REQUEST = 20_000, 200_000
"""In characters. Other traces wait while one is judged."""

_TIMEOUT_SECONDS = 300

MOST_WAITING, _LARGEST_BACKLOG = 1000, 64_000_000
_LINGER_SECONDS = 0.2
"""The wait before scoring, so that it does not take the interpreter from the request that is just returning."""
_REST_SECONDS = 60
"""The wait before a judge that has stopped is tried again."""


async def score_trace(
    tree: TraceTree,
    metrics: Sequence[Metric],
    judge: CachedJudge,
    *,
    on_stop: Callable[[ChiduError], JudgeFailure] | None = None,
) -> list[TraceScore]:
    """Score a trace with each metric. `on_stop` handles a judge that can no longer be used.

    A score's id is derived from what it scores, so storing it twice leaves one.
    """

    async def find(name: str, request: JudgeRequest) -> Verdict | JudgeFailure:
        if too_long := _too_long(request):
            return too_long
        try:
            return (await judge.find(request)).verdict
        except ChiduError as error:
            if on_stop is None:
                raise
            return on_stop(error)

    trial, trial_judge, root = tree.as_trial(), TrialJudge(find), tree.root
    return [
        TraceScore(
            id=f"{root.trace_id}:{root.id}:{metric.name}",
            trace_id=root.trace_id,
            span_id=root.id,
            name=metric.name,
            source="metric",
            score=await score_trial(metric, trial, trial_judge),
            created_at=time.time(),
        )
        for metric in in_scoring_order(metrics)
    ]


def _too_long(request: JudgeRequest) -> JudgeFailure | None:
    sizes = len(getattr(request, "answer", "")), len(request.canonical_json())
    if sizes[0] <= _LONGEST_ANSWER and sizes[1] <= _LONGEST_REQUEST:
        return None
    message = f"Online, an answer may have {_LONGEST_ANSWER:,} characters, and {_LONGEST_REQUEST:,} with its chunks."
    return JudgeFailure(kind="too_long", message=message)


async def run_evaluator(evaluator: Any, run: object, root: Span, mask: Mask | None) -> list[TraceScore]:
    """Run a LangSmith-style evaluator and convert its results to scores.

    It sees LangChain's own run, so what it says is masked before it is kept.
    """
    outcome = await call_user_code(lambda: evaluator.evaluate_run(run, example=None), _TIMEOUT_SECONDS)
    own_name = getattr(evaluator, "_name", None) or type(evaluator).__name__

    def stored(name: object, score: Score, label: object = None) -> TraceScore:
        name = masked(str(name or own_name)[:255], None)
        place: dict[str, Any] = {
            "id": f"{root.trace_id}:{root.id}:{name}",
            "trace_id": root.trace_id,
            "span_id": root.id,
        }
        return TraceScore(**place, name=name, source="metric", score=score, label=masked(Snapshot(label).value, mask))

    if outcome.error:
        return [stored(None, Score.failed("metric_error", masked(str(outcome.error), mask)))]
    results = _field(outcome.value, "results")
    return [
        stored(_field(result, "key"), _as_score(result, mask), _field(result, "value"))
        for result in (results if isinstance(results, list) else [outcome.value])
    ]


def _field(result: object, name: str) -> Any:
    return result.get(name) if isinstance(result, Mapping) else getattr(result, name, None)


def _as_score(result: object, mask: Mask | None) -> Score:
    value, comment = _field(result, "score"), masked(str(_field(result, "comment") or ""), mask)
    if value is None:
        return Score(status="skipped" if _field(result, "value") is None else "scored", reason=comment)
    if not isinstance(value, numbers.Real) or not abs(float(value)) < float("inf"):
        return Score.failed("invalid_value", f"The evaluator's score is a {type(value).__name__}, not a finite number.")
    return given_score(value if isinstance(value, bool) else float(value), comment)


class ScoringTask(NamedTuple):
    read: Callable[[], TraceTree]
    size: int
    mask: Mask | None
    deliver: Callable[[list[TraceScore]], None]
    run: object = None
    """LangChain's run object, for evaluators that take one."""


class OnlineScorer:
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
        """Start with no tasks and no judge. A forked child needs this too."""
        self._changed = threading.Condition()
        self._waiting = self._size = 0
        self._slots = asyncio.Semaphore(self._concurrency)
        self._judge: CachedJudge | None = None
        self._stopped_at: float | None = None
        self._unstarted: list[ScoringTask] = []
        self._tasks: set[asyncio.Task[None]] = set()

    @property
    def waiting(self) -> int:
        return self._waiting

    def submit(self, task: ScoringTask) -> None:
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
            drops.add("evaluations", 1, "the judge is behind, and its queue is full")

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

    async def _evaluate(self, task: ScoringTask) -> None:
        try:
            async with self._slots:
                tree = await asyncio.to_thread(task.read)
                scores = await self._by_metrics(tree)
                for evaluator in self._evaluators:
                    scores += await run_evaluator(evaluator, task.run, tree.root, task.mask)
                task.deliver(scores)
            if self._waiting == 1 and self._judge:  # No one closes an app's judge, so it holds nothing while idle.
                await self._judge.close()
        except Exception as error:
            drops.add("evaluations", 1, f"scoring raised {type(error).__name__}")
        finally:
            with self._changed:
                self._waiting, self._size = self._waiting - 1, self._size - task.size
                self._changed.notify_all()

    async def _by_metrics(self, tree: TraceTree) -> list[TraceScore]:
        if self._judge is None or (self._stopped_at and time.monotonic() - self._stopped_at > _REST_SECONDS):
            self._judge, self._stopped_at = CachedJudge(self._new_judge(), self._concurrency), None
        return await score_trace(tree, self._metrics, self._judge, on_stop=self._note_stop)

    def _note_stop(self, error: ChiduError) -> JudgeFailure:
        self._stopped_at = self._stopped_at or time.monotonic()
        drops.warn("judge", "cannot score traces: %s", error)
        return JudgeFailure(kind="judge_unavailable", message=str(error))

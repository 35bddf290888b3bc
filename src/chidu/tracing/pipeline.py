"""Mask, send and sample each finished trace, and flush what is left at exit."""

import atexit
import concurrent.futures.thread  # noqa: F401 - its exit hook has to be older than ours, so that it runs after
import functools
import os
import random
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from chidu.adapters.traces import TraceTree
from chidu.errors import ChiduError, check_range
from chidu.models.scrubbing import scrubbed_batch
from chidu.models.trace import Batch, Span, TraceScore
from chidu.tracing.exporter import BatchExporter, Destination, PendingBatch, drops
from chidu.tracing.recording import Mask, RawSpan, RecordedSpans, finished
from chidu.utils.trace_scope import ActiveScope

if TYPE_CHECKING:
    from chidu.tracing.scoring import OnlineScorer

_EXIT_SECONDS = {"scoring": 30, "sending": 10}
_exporters: dict[Destination, BatchExporter] = {}
_pools: "weakref.WeakSet[OnlineScorer]" = weakref.WeakSet()


@dataclass(frozen=True)
class Pipeline:
    destinations: Sequence[Destination]
    project: str
    mask: Mask | None = None
    tags: Sequence[str] = ()
    evaluations: "OnlineScorer | None" = None
    sample_rate: float = 1
    skip_unfinished: bool = True
    _random: random.Random = field(default_factory=random.SystemRandom)  # The app's own seed is left alone.

    def __call__(self, recorded: RecordedSpans) -> None:
        self.send(recorded)
        if recorded.is_whole:
            self.evaluate(recorded.spans, recorded.size)

    def send(self, recorded: RecordedSpans) -> None:
        if recorded.dropped:
            drops.add("spans", recorded.dropped, "one trace is too large")
        self._put(
            PendingBatch(
                lambda: scrubbed_batch(Batch(self._finished(recorded.spans))), recorded.size, spans=len(recorded.spans)
            )
        )
        if recorded.is_whole and (scope := ActiveScope.scope):
            scope.follow(recorded.spans[-1]["trace_id"], self.add_scores)

    def evaluate(self, spans: list[RawSpan], size: int, run: object = None, into: "Pipeline | None" = None) -> None:
        """Queue the last span, with those under it, for scoring if it is sampled.

        `into` is the pipeline that has its trace.
        """
        if not self.evaluations or (self.skip_unfinished and spans[-1].get("error")):
            return
        if self._random.random() < self.sample_rate:
            from chidu.tracing.scoring import ScoringTask

            owner = into or self
            read = functools.partial(owner._tree, spans, self.mask)
            self.evaluations.submit(ScoringTask(read, size, self.mask or owner.mask, owner.add_scores, run))

    def add_scores(self, scores: list[TraceScore]) -> None:
        size = sum(len(score.to_json()) for score in scores)
        self._put(PendingBatch(lambda: scrubbed_batch(Batch(scores=scores)), size, scores=len(scores)))

    def _tree(self, spans: list[RawSpan], mask: Mask | None) -> TraceTree:
        done = Batch([finished(raw, self.project, mask or self.mask) for raw in spans])
        return TraceTree(scrubbed_batch(done).spans).subtree(spans[-1]["id"])

    def _finished(self, spans: list[RawSpan]) -> list[Span]:
        done = [finished(raw, self.project, self.mask) for raw in spans]
        if self.tags and (root := done[-1]).parent_id is None:
            done[-1] = root.model_copy(update={"tags": (*(root.tags or ()), *self.tags)})
        return done

    def _put(self, pending: PendingBatch) -> None:
        for destination in self.destinations:
            try:
                (_exporters.get(destination) or _exporters.setdefault(destination, BatchExporter(destination))).put(
                    pending
                )
            except RuntimeError as error:  # No thread can be started, as when Python is ending.
                pending.count_as_lost(error)


def evaluations_for(
    specs: Any, judge: Any, base_url: str | None, fallback: Any, concurrency: int | None, db: Any
) -> "OnlineScorer":
    """Create the online scorer. Bad settings raise now, at start-up, so that nothing can raise in a request."""
    from chidu.config import JudgeConfig
    from chidu.judges.factory import create_judge
    from chidu.metrics.registry import check_supported, choose, load_metrics
    from chidu.tracing.scoring import OnlineScorer

    check_range("max_concurrency", 4 if concurrency is None else concurrency, 1, 1000)
    given = load_metrics(specs)
    evaluators = [it for it in given if hasattr(it, "evaluate_run")]
    own = [it for it in given if not hasattr(it, "evaluate_run")]
    config = JudgeConfig(judge=judge, judge_base_url=base_url, fallback=fallback, db=db)
    new_judge = functools.partial(create_judge, config)
    check_supported(metrics := choose(own) if own or not evaluators else (), new_judge())
    _pools.add(pool := OnlineScorer(metrics, evaluators, new_judge, concurrency or 4))
    return pool


def check_options(project: object, mask: object, sample_rate: object, tags: Iterable[str] | str) -> tuple[str, ...]:
    """Validate the tracing options, and return the tags as a tuple."""
    if not isinstance(project, str) or not project.strip() or not project.isprintable():
        raise ChiduError("A project's name is one line of text.")
    if mask is not None and not callable(mask):
        raise ChiduError("mask is a function from text to text.")
    if not isinstance(sample_rate, int | float) or not 0 <= sample_rate <= 1:
        raise ChiduError(f"sample_rate must be from 0 to 1, not {sample_rate!r}.")
    return (tags,) if isinstance(tags, str) else tuple(map(str, tags))


def flush(timeout: float | None, pools: "Iterable[OnlineScorer] | None" = None, *, patient: bool = True) -> bool:
    deadline = None if timeout is None else time.monotonic() + timeout

    def left() -> float | None:
        return None if deadline is None else max(deadline - time.monotonic(), 0)

    scored = [pool.wait(left()) for pool in list(_pools if pools is None else pools)]
    return all([*scored, *(exporter.flush(left(), patient=patient) for exporter in list(_exporters.values()))])


def _at_exit() -> None:
    deadline = time.monotonic() + _EXIT_SECONDS["scoring"]
    for pool in list(_pools):
        if not pool.wait(max(deadline - time.monotonic(), 0)):
            drops.add("evaluations", pool.waiting, "the process is ending")
            _pools.discard(pool)
    if not flush(_EXIT_SECONDS["sending"], [], patient=False):
        for exporter in _exporters.values():
            exporter.abandon()
        _exporters.clear()
    drops.report_the_rest()


def _after_fork() -> None:
    resets: list[Callable[[], None]] = [drops.reset, *(it.reset for it in _exporters.values())]
    for reset in [*resets, *(pool.reset for pool in _pools)]:
        reset()


# By the time of atexit, thread pools take no more work, and judges need them. The second call is for late threads.
getattr(threading, "_register_atexit", atexit.register)(_at_exit)
atexit.register(_at_exit)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)

"""What happens to a trace that an app has recorded: it is masked, sent, and perhaps scored."""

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

from chidu.core.errors import ChiduError
from chidu.core.occasion import Process
from chidu.core.scrubbing import scrubbed_batch
from chidu.core.span import Batch, Span, TraceScore
from chidu.core.validation import check_range
from chidu.online.destinations import Destination
from chidu.online.losses import losses
from chidu.online.outbox import Outbox, Parcel
from chidu.shapes.traces import TraceTree
from chidu.tracing.finishing import Mask, finished
from chidu.tracing.recording import RawSpan, Recorded

if TYPE_CHECKING:
    from chidu.online.evaluating import Evaluations

_EXIT_SECONDS = {"scoring": 30, "sending": 10}
_outboxes: dict[Destination, Outbox] = {}
_pools: "weakref.WeakSet[Evaluations]" = weakref.WeakSet()


@dataclass(frozen=True)
class Pipeline:
    destinations: Sequence[Destination]
    project: str
    mask: Mask | None = None
    tags: Sequence[str] = ()
    evaluations: "Evaluations | None" = None
    sample_rate: float = 1
    skip_unfinished: bool = True
    _random: random.Random = field(default_factory=random.SystemRandom)  # The app's own seed is left alone.

    def __call__(self, recorded: Recorded) -> None:
        self.send(recorded)
        if recorded.is_whole:
            self.evaluate(recorded.spans, recorded.size)

    def send(self, recorded: Recorded) -> None:
        if recorded.dropped:
            losses.add("spans", recorded.dropped, "one trace is too large")
        self._put(
            Parcel(
                lambda: scrubbed_batch(Batch(self._finished(recorded.spans))), recorded.size, spans=len(recorded.spans)
            )
        )
        if recorded.is_whole and (occasion := Process.occasion):
            occasion.follow(recorded.spans[-1]["trace_id"], self.add_scores)

    def evaluate(self, spans: list[RawSpan], size: int, run: object = None, into: "Pipeline | None" = None) -> None:
        """The last span is the one to score, with those under it. `into` is the pipeline that has its trace."""
        if not self.evaluations or (self.skip_unfinished and spans[-1].get("error")):
            return
        if self._random.random() < self.sample_rate:
            from chidu.online.evaluating import Task

            owner = into or self
            read = functools.partial(owner._tree, spans, self.mask)
            self.evaluations.submit(Task(read, size, self.mask or owner.mask, owner.add_scores, run))

    def add_scores(self, scores: list[TraceScore]) -> None:
        size = sum(len(score.to_json()) for score in scores)
        self._put(Parcel(lambda: scrubbed_batch(Batch(scores=scores)), size, scores=len(scores)))

    def _tree(self, spans: list[RawSpan], mask: Mask | None) -> TraceTree:
        done = Batch([finished(raw, self.project, mask or self.mask) for raw in spans])
        return TraceTree(scrubbed_batch(done).spans).subtree(spans[-1]["id"])

    def _finished(self, spans: list[RawSpan]) -> list[Span]:
        done = [finished(raw, self.project, self.mask) for raw in spans]
        if self.tags and (root := done[-1]).parent_id is None:
            done[-1] = root.model_copy(update={"tags": (*(root.tags or ()), *self.tags)})
        return done

    def _put(self, parcel: Parcel) -> None:
        for destination in self.destinations:
            try:
                (_outboxes.get(destination) or _outboxes.setdefault(destination, Outbox(destination))).put(parcel)
            except RuntimeError as error:  # No thread can be started, as when Python is ending.
                parcel.count_as_lost(error)


def evaluations_for(specs: Any, judge: Any, base_url: str | None, concurrency: int | None) -> "Evaluations":
    """Bad settings raise now, at start-up, so that nothing can raise in a request."""
    from chidu.judges.choice import choose_judge
    from chidu.metrics.catalogue import choose
    from chidu.online.evaluating import Evaluations
    from chidu.runner.planning import Plan, load_metrics

    check_range("max_concurrency", 4 if concurrency is None else concurrency, 1, 1000)
    given = load_metrics(specs)
    evaluators = [it for it in given if hasattr(it, "evaluate_run")]
    own = [it for it in given if not hasattr(it, "evaluate_run")]
    new_judge = functools.partial(choose_judge, judge, base_url)
    plan = Plan(None, choose(own, {}) if own or not evaluators else (), new_judge())
    _pools.add(pool := Evaluations(plan.metrics, evaluators, new_judge, concurrency or 4))
    return pool


def check_options(project: object, mask: object, sample_rate: object, tags: Iterable[str] | str) -> tuple[str, ...]:
    """Gives the tags."""
    if not isinstance(project, str) or not project.strip() or not project.isprintable():
        raise ChiduError("A project's name is one line of text.")
    if mask is not None and not callable(mask):
        raise ChiduError("mask is a function from text to text.")
    if not isinstance(sample_rate, int | float) or not 0 <= sample_rate <= 1:
        raise ChiduError(f"sample_rate must be from 0 to 1, not {sample_rate!r}.")
    return (tags,) if isinstance(tags, str) else tuple(map(str, tags))


def flush(timeout: float | None, pools: "Iterable[Evaluations] | None" = None, *, patient: bool = True) -> bool:
    deadline = None if timeout is None else time.monotonic() + timeout

    def left() -> float | None:
        return None if deadline is None else max(deadline - time.monotonic(), 0)

    scored = [pool.wait(left()) for pool in list(_pools if pools is None else pools)]
    return all([*scored, *(outbox.flush(left(), patient=patient) for outbox in list(_outboxes.values()))])


def _at_exit() -> None:
    deadline = time.monotonic() + _EXIT_SECONDS["scoring"]
    for pool in list(_pools):
        if not pool.wait(max(deadline - time.monotonic(), 0)):
            losses.add("evaluations", pool.waiting, "the process is ending")
            _pools.discard(pool)
    if not flush(_EXIT_SECONDS["sending"], [], patient=False):
        for outbox in _outboxes.values():
            outbox.abandon()
        _outboxes.clear()
    losses.report_the_rest()


def _after_fork() -> None:
    resets: list[Callable[[], None]] = [losses.reset, *(it.reset for it in _outboxes.values())]
    for reset in [*resets, *(pool.reset for pool in _pools)]:
        reset()


# By the time of atexit, thread pools take no more work, and judges need them. The second call is for late threads.
getattr(threading, "_register_atexit", atexit.register)(_at_exit)
atexit.register(_at_exit)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)

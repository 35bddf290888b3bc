"""Gathers concurrent requests into batches. The callers' own threads do the work, so there is nothing to shut down."""

import os
import threading
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any, Generic, TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def cores() -> int:
    return (len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()) or 1


class Batcher(Generic[_Item, _Result]):
    """Runs up to `lanes` batches at once. An item waits only while every lane is busy, and equal items share a run.

    A batch of several items, each counted as long as the longest, is no longer than `room`.
    """

    def __init__(
        self,
        run: Callable[[Sequence[_Item]], Sequence[_Result]],
        length: Callable[[_Item], int],
        lanes: int,
        room: int,
    ) -> None:
        self._run, self._length, self._lanes, self._room = run, length, lanes, room
        self._reset()
        _batchers.add(self)

    def _reset(self) -> None:
        self._changed = threading.Condition()
        self._in_flight: dict[_Item, Future[_Result]] = {}
        self._queue: list[_Item] = []
        self._free_lanes = self._lanes

    def ask(self, item: _Item) -> _Result:
        with self._changed:
            if item not in self._in_flight:
                self._in_flight[item] = Future()
                self._queue.append(item)
            outcome = self._in_flight[item]
        while True:
            with self._changed:
                self._changed.wait_for(lambda: outcome.done() or (self._free_lanes and item in self._queue))
                if outcome.done():
                    return outcome.result()
                batch = self._take()
                self._free_lanes -= 1
            self._work(batch)

    def _take(self) -> list[_Item]:
        """The oldest item, so that none starves, and those nearest to it in length."""
        oldest = self._length(self._queue[0])
        batch: list[_Item] = []
        for item in sorted(self._queue, key=lambda item: abs(self._length(item) - oldest)):
            if not batch or (len(batch) + 1) * max(map(self._length, [*batch, item])) <= self._room:
                batch.append(item)
                self._queue.remove(item)
        return batch

    def _work(self, batch: list[_Item]) -> None:
        results: list[tuple[_Item, _Result]] = []
        failure = None
        try:
            results = list(zip(batch, self._run(batch), strict=True))
        except Exception as error:
            failure = error
        finally:
            with self._changed:
                if failure is not None:
                    for item in batch:
                        self._in_flight.pop(item).set_exception(failure)
                elif not results:  # This thread was interrupted, which is no reason for the other callers to fail.
                    self._queue[:0] = batch
                for item, result in results:
                    self._in_flight.pop(item).set_result(result)
                self._free_lanes += 1
                self._changed.notify_all()


_batchers: weakref.WeakSet[Batcher[Any, Any]] = weakref.WeakSet()


def _forget_the_parents_work() -> None:
    """A forked child has none of the threads that held the lanes."""
    for batcher in _batchers:
        batcher._reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_the_parents_work)

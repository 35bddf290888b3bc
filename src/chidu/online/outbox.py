"""A bounded queue to one destination, emptied by a thread of its own. Putting never waits."""

import threading
import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from chidu.core.span import Batch
from chidu.online.destinations import Destination, RefusedError
from chidu.online.losses import losses

MOST_QUEUED = 64_000_000
"""Roughly, in characters."""
_LARGEST_BATCH = 4_000_000
_LINGER_SECONDS, _FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 0.5, 0.1, 5


class Parcel(NamedTuple):
    unpack: Callable[[], Batch]
    """Run on the outbox's thread, since checking and masking take time."""
    size: int
    spans: int = 0
    scores: int = 0

    def count_as_lost(self, why: object) -> None:
        losses.add("spans", self.spans, why)
        losses.add("scores", self.scores, why)


class Outbox:
    def __init__(self, destination: Destination) -> None:
        self._destination = destination
        self.reset()

    def reset(self) -> None:
        """Also for a forked child, which has the parent's queue but not its thread."""
        self._changed = threading.Condition()
        self._hurry = threading.Event()
        self._parcels: deque[Parcel] = deque()
        self._size = self._taken_in = self._dealt_with = self._failures = 0
        self._thread: threading.Thread | None = None

    def put(self, parcel: Parcel) -> None:
        with self._changed:
            if fits := self._size + parcel.size <= MOST_QUEUED:
                self._parcels.append(parcel)
                self._size, self._taken_in = self._size + parcel.size, self._taken_in + 1
                if self._thread is None:
                    self._thread = threading.Thread(target=self._work, name="chidu-traces", daemon=True)
                    self._thread.start()
                elif len(self._parcels) == 1:
                    self._changed.notify_all()
        if not fits:
            parcel.count_as_lost("the queue is full")

    def flush(self, timeout: float | None, *, patient: bool = True) -> bool:
        """Whether all that was put so far has left. Unless `patient`, a second failure ends the wait."""
        with self._changed:
            due, hopeless = self._taken_in, self._failures + 2
            self._hurry.set()
            self._changed.wait_for(
                lambda: self._dealt_with >= due or (not patient and self._failures >= hopeless), timeout
            )
            return self._dealt_with >= due

    def abandon(self) -> None:
        with self._changed:
            for parcel in self._parcels:
                parcel.count_as_lost("the process is ending")
            self._parcels = deque(parcel._replace(spans=0, scores=0) for parcel in self._parcels)

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._parcels)
            self._hurry.wait(_LINGER_SECONDS)
            self._hurry.clear()
            while parcels := self._next_parcels():
                self._send(parcels)
                with self._changed:
                    for _ in parcels:
                        self._size -= self._parcels.popleft().size
                    self._dealt_with += len(parcels)
                    self._changed.notify_all()

    def _next_parcels(self) -> list[Parcel]:
        """They stay in the queue, and count against its bound, until they have left."""
        parcels, size = list[Parcel](), 0
        with self._changed:
            for parcel in self._parcels:
                if (size := size + parcel.size) > _LARGEST_BATCH and parcels:
                    break
                parcels.append(parcel)
        return parcels

    def _send(self, parcels: list[Parcel]) -> None:
        batch, wait = Batch(), _FIRST_WAIT_SECONDS
        for parcel in parcels:
            try:
                unpacked = parcel.unpack()
            except Exception as error:  # Its message could hold the very text that was to be masked.
                parcel.count_as_lost(f"masking or reading raised {type(error).__name__}")
            else:
                batch.spans += unpacked.spans
                batch.scores += unpacked.scores
        while True:
            try:
                return self._destination.deliver(batch)
            except RefusedError as error:
                return Parcel(Batch, 0, len(batch.spans), len(batch.scores)).count_as_lost(error)
            except Exception as error:
                losses.warn("delivery", "cannot deliver traces, and will keep trying: %s", error)
            with self._changed:
                self._failures += 1
                self._changed.notify_all()
            if self._hurry.wait(wait):
                self._hurry.clear()
                time.sleep(wait := _FIRST_WAIT_SECONDS)
            wait = min(2 * wait, _LONGEST_WAIT_SECONDS)

"""Counting what had to be dropped, and saying so without flooding the app's log."""

import logging
import threading
import time
from collections import Counter

log = logging.getLogger("chidu")
_SECONDS_BETWEEN_WARNINGS = 30


class Losses:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._counts: Counter[str] = Counter()
        self._reported: Counter[str] = Counter()
        self._warned: dict[str, float] = {}

    @property
    def counts(self) -> dict[str, int]:
        with self._lock:
            return {what: self._counts[what] for what in ("spans", "scores", "evaluations")}

    def add(self, what: str, count: int, why: object) -> None:
        with self._lock:
            self._counts[what] += count
            total = self._counts[what]
        if count and self.warn(what, "dropped %s %s so far: %s", total, what, why):
            self._reported[what] = total

    def warn(self, topic: str, message: str, *values: object) -> bool:
        now = time.monotonic()
        if topic in self._warned and now - self._warned[topic] < _SECONDS_BETWEEN_WARNINGS:
            return False
        self._warned[topic] = now
        # A handler that keeps its records would keep an exception's frames, and the traces in them.
        log.warning(f"chidu {message}", *(str(it) if isinstance(it, Exception) else it for it in values))
        return True

    def report_the_rest(self) -> None:
        for what, total in self.counts.items():
            if total > self._reported[what]:
                self._reported[what] = total
                log.warning("chidu dropped %s %s in all", total, what)


losses = Losses()

"""Cache a stored run's summary and its compact rows, so that a large run opens quickly."""

import contextlib
import functools
import hashlib
import zlib
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter
from pydantic_core import from_json, to_json

from chidu.analysis.results import Result, ResultRow, by_case, results_of
from chidu.analysis.summary import Summary, SummaryBuilder
from chidu.errors import StoreError
from chidu.models.run import RunInfo, TrialRecord
from chidu.store import Store
from chidu.store.runs import summary_key

_MOST_WAITING = 3000
_SUMMARY = TypeAdapter(Summary)


class SummaryCache:
    def __init__(self, store: Store, info: RunInfo) -> None:
        self._store, self._info = store, info
        self._parts: dict[str, bytes] = {}
        with store:  # Taken before any row is read, so that a commit during the pass leaves it out of date.
            self.key = store.summaries.cache_key(info, _method())

    def summary(self) -> Summary:
        return _SUMMARY.validate_json(self._part("summary"))

    def cached_summary(self) -> Summary | None:
        found = self._store.summaries.part(self._info, self.key, "summary")
        return _SUMMARY.validate_json(found) if found else None

    def rows(self) -> list[ResultRow]:
        return list(map(ResultRow._make, _unpacked(self._part("rows"))))

    def texts(self) -> list[str]:
        """For each row, its id, question, references and answer, casefolded."""
        return _unpacked(self._part("texts"))

    def _part(self, name: str) -> bytes:
        with self._store as store:
            if found := self._parts.get(name) or store.summaries.part(self._info, self.key, name):
                return found
            self._parts = _work_out(self._info, store)
            with contextlib.suppress(StoreError):  # A store that cannot be written can still be read.
                store.summaries.put(self._info, self.key, self._parts)
        return self._parts[name]


class _PackedList:
    """A JSON list, compressed as it grows."""

    def __init__(self) -> None:
        self._packer, self._packed, self._separator = zlib.compressobj(1), bytearray(), b""

    def add(self, item: object) -> None:
        self._packed += self._packer.compress(self._separator + to_json(item))
        self._separator = b","

    def finished(self) -> bytes:
        return bytes(self._packed + self._packer.flush())


def _unpacked(packed: bytes) -> list[Any]:
    items: list[Any] = from_json(b"[%b]" % zlib.decompress(packed))
    return items


class _CacheEntry:
    def __init__(self, info: RunInfo) -> None:
        self._summary, self._rows, self._texts = SummaryBuilder(info), _PackedList(), _PackedList()

    def add_case(self, repeats: Sequence[Result]) -> None:
        self._summary.add_case(repeats)
        for result in repeats:
            trial = result.trial
            self._rows.add(ResultRow.of(result))
            self._texts.add("\n".join([trial.case.id, trial.question, *trial.references, trial.answer]).casefold())

    def parts(self) -> dict[str, bytes]:
        summary = _SUMMARY.dump_json(self._summary.summary())
        return {"summary": summary, "rows": self._rows.finished(), "texts": self._texts.finished()}


def _work_out(info: RunInfo, store: Store) -> dict[str, bytes]:
    entry = _CacheEntry(info)
    for repeats in by_case(results_of(info, store.runs.trial_records(info))):
        entry.add_case(repeats)
    return entry.parts()


class RunningSummary:
    """Fills the summary cache while a run is scored, so that its report need not read every row back."""

    def __init__(self, info: RunInfo) -> None:
        self._info, self._entry, self._next = info, _CacheEntry(info), 0
        self._early: defaultdict[int, list[TrialRecord]] | None = defaultdict(list)
        """Cases that ended before one ahead of them. None once too many wait behind a slow one."""

    def add(self, record: TrialRecord) -> None:
        if (early := self._early) is None:
            return
        early[record.position].append(record)
        while len(early.get(self._next, ())) == self._info.repeats:
            self._entry.add_case(list(results_of(self._info, sorted(early.pop(self._next), key=lambda it: it.repeat))))
            self._next += 1
        if len(early) * self._info.repeats > _MOST_WAITING:
            self._early = None

    def save(self, store: Store, saved_at: float) -> None:
        """Store the cached summary.

        `saved_at` is that of the run's last commit, so that anyone's later commit leaves this out of date.
        """
        if self._next == self._info.dataset.size:
            with contextlib.suppress(StoreError):
                store.summaries.put(self._info, summary_key(self._info, _method(), saved_at), self._entry.parts())


@functools.cache
def _method() -> str:
    """A digest of the code behind a summary. It only keys a cache, so a needless change costs one more pass."""
    root = Path(__file__).parents[1]
    files = sorted(
        file for package in ("analysis", "metrics", "models", "stats") for file in (root / package).glob("*.py")
    )
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()

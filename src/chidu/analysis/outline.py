"""A stored run's summary, rows and searchable texts: worked out in one pass, and cached in the store."""

import contextlib
import functools
import hashlib
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter
from pydantic_core import from_json, to_json

from chidu.analysis.results import Result, results_of
from chidu.analysis.rows import Row
from chidu.analysis.summary import Summary, summarise
from chidu.core.errors import StoreError
from chidu.core.experiment import Experiment
from chidu.store import Store

_SUMMARY = TypeAdapter(Summary)


class Outline:
    def __init__(self, store: Store, experiment: Experiment) -> None:
        self._store, self._experiment = store, experiment
        self._parts: dict[str, bytes] = {}
        with store:  # Taken before any row is read, so that a commit during the pass leaves it out of date.
            self.stamp = store.outlines.stamp(experiment, _method())

    def summary(self) -> Summary:
        return _SUMMARY.validate_json(self._part("summary"))

    def cached_summary(self) -> Summary | None:
        found = self._store.outlines.part(self._experiment, self.stamp, "summary")
        return _SUMMARY.validate_json(found) if found else None

    def rows(self) -> list[Row]:
        return list(map(Row._make, _unpacked(self._part("rows"))))

    def texts(self) -> list[str]:
        """For each row, its id, question, references and answer, casefolded."""
        return _unpacked(self._part("texts"))

    def _part(self, name: str) -> bytes:
        with self._store as store:
            if found := self._parts.get(name) or store.outlines.part(self._experiment, self.stamp, name):
                return found
            self._parts = _work_out(self._experiment, store)
            with contextlib.suppress(StoreError):  # A store that cannot be written can still be read.
                store.outlines.put(self._experiment, self.stamp, self._parts)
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


def _work_out(experiment: Experiment, store: Store) -> dict[str, bytes]:
    rows, texts = _PackedList(), _PackedList()

    def noted(results: Iterable[Result]) -> Iterator[Result]:
        for result in results:
            trial = result.trial
            rows.add(Row.of(result))
            texts.add("\n".join([trial.case.id, trial.question, *trial.references, trial.answer]).casefold())
            yield result

    summary = summarise(experiment, noted(results_of(experiment, store.experiments.slots(experiment))))
    return {"summary": _SUMMARY.dump_json(summary), "rows": rows.finished(), "texts": texts.finished()}


@functools.cache
def _method() -> str:
    """A digest of the code behind an outline, so that a release never shows what another worked out."""
    root = Path(__file__).parents[1]
    files = sorted(file for package in ("analysis", "core", "stats") for file in (root / package).glob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()

"""A run opened for analysis, from the store or from a file, with its cached summary."""

import contextlib
import copy
import dataclasses
import functools
import hashlib
import zlib
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from pydantic import TypeAdapter
from pydantic_core import from_json, to_json

from chidu.analysis.calibration import Calibration, calibrations, near_chance
from chidu.analysis.labels import LabelIndex, indexed, labels_on, with_labels, with_peoples_diagnoses
from chidu.analysis.results import Result, ResultRow, by_case, results_of
from chidu.analysis.summary import Summary, SummaryBuilder, summarise
from chidu.errors import StoreError
from chidu.i18n import Phrase
from chidu.models.label import ComparisonDraw, Label, Labelling, Parts, SampledTrial, label_key
from chidu.models.run import RunInfo, RunState, Spend, TrialRecord
from chidu.store import Store
from chidu.store.baselines import Archive
from chidu.store.runs import summary_key

_OVERRULED = Phrase(
    "People overruled the judge on {count} answer(s). The cases and diagnoses follow them; the means are the judge's.",
    "有 {count} 个回答的人工标注与评判器不同。用例和诊断以人工标注为准，均值仍是评判器的。",
)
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


class Run(ABC):
    info: RunInfo

    @abstractmethod
    def trial_records(self, positions: Collection[int] | None = None) -> Iterator[TrialRecord]:
        """Yield the trial records of the cases at these positions, or of all, in the dataset's order."""

    @property
    @abstractmethod
    def spend(self) -> Spend: ...

    @property
    @abstractmethod
    def plain_summary(self) -> Summary:
        """The summary by the judge's verdicts alone, without people's labels."""

    @property
    @abstractmethod
    def judges_rows(self) -> list[ResultRow]:
        """The rows by the judge's verdicts alone. Estimates use these, since chosen labels would bias them."""

    @abstractmethod
    def read_labels(self) -> Sequence[Label]:
        """Every label for the run's metrics that its store or file has now, on its own answers or on others."""

    @property
    @abstractmethod
    def sample(self) -> Sequence[SampledTrial]: ...

    @abstractmethod
    def find_draw(self, key: str) -> ComparisonDraw | None: ...

    @cached_property
    def known_labels(self) -> LabelIndex:
        return indexed(self.read_labels())

    def knowing(self, labels: LabelIndex) -> Self:
        """A copy that goes by these labels."""
        other = copy.copy(self)
        for name in ("labelled", "rows", "calibrations", "near_chance", "summary"):
            vars(other).pop(name, None)
        other.known_labels = labels
        return other

    @cached_property
    def labelled(self) -> dict[tuple[int, int], Result]:
        """The trials that have a label, by position and repeat."""
        rows = self.judges_rows if self.known_labels else ()
        positions = {it.position for it in rows if labels_on(self.known_labels, it.parts, it.passed)}
        return {(it.position, it.trial.repeat): it for it in self.results(positions) if it.labels} if positions else {}

    @cached_property
    def rows(self) -> list[ResultRow]:
        """The rows with people's labels in place of the judge's verdicts."""
        if not (labelled := self.labelled):
            return self.judges_rows
        return [
            ResultRow.of(it) if (it := labelled.get((row.position, row.repeat))) else row for row in self.judges_rows
        ]

    @property
    def missing_scores(self) -> int:
        made = sum(it.scored + it.skipped + it.failed for it in self.plain_summary.metrics.values())
        return self.info.planned_scores - made

    @property
    def is_complete(self) -> bool:
        """Whether every case of its data was tried and judged, though some scores may have failed."""
        return not self.missing_scores and not self.info.left_out

    @property
    def state(self) -> RunState:
        return "finished" if self.plain_summary.finished else "failed_scores"

    @cached_property
    def calibrations(self) -> dict[str, Calibration]:
        """The judge's calibration for each metric on which people have labelled some cases."""
        return calibrations(self.info, self.sample, self.judges_rows, self.labelled) if self.labelled else {}

    @cached_property
    def near_chance(self) -> dict[str, Phrase]:
        """A warning for each metric on which labels show that the judge does little better than guessing."""
        return near_chance(self.info, self.known_labels, self.labelled.values())

    @cached_property
    def summary(self) -> Summary:
        summary, metrics = self.plain_summary, dict(self.plain_summary.metrics)
        for name, calibration in self.calibrations.items():
            metrics[name] = dataclasses.replace(metrics[name], corrected=calibration.corrected)
        metrics |= {name: dataclasses.replace(metrics[name], near_chance=True) for name in self.near_chance}
        summary = with_peoples_diagnoses(summary, self.judges_rows, self.rows) if self.labelled else summary
        return dataclasses.replace(summary, metrics=metrics)

    def results(self, positions: Collection[int] | None = None) -> Iterator[Result]:
        results = results_of(self.info, self.trial_records(positions))
        return (with_labels(self.info, it, self.known_labels) for it in results) if self.known_labels else results

    def results_at(self, places: Sequence[tuple[int, int]]) -> list[Result]:
        """Return the results at these (position, repeat) pairs, in the order given."""
        found = {(it.position, it.trial.repeat): it for it in self.results({position for position, _ in places})}
        return [found[place] for place in places if place in found]

    @property
    def notes(self) -> tuple[Phrase, ...]:
        sampled = (it for it in self.calibrations.values() if any(each.at_random for each in it.labelled))
        of_labels = [*self.near_chance.values(), *(note for it in sampled for note in it.notes)]
        if count := sum(it.is_overruled for it in self.labelled.values()):
            of_labels.append(_OVERRULED.fill(count=count))
        return (*self.summary.notes, *self.spend.notes, *of_labels)


class StoredRun(Run):
    def __init__(self, store: Store, info: RunInfo) -> None:
        self.store, self.info = store, info

    @classmethod
    def named(cls, store: Store, name: str) -> Self:
        with store:
            return cls(store, store.runs.get(name))

    def trial_records(self, positions: Collection[int] | None = None) -> Iterator[TrialRecord]:
        with self.store:
            yield from self.store.runs.trial_records(self.info, positions)

    @cached_property
    def state(self) -> RunState:
        """The run's state as of the rows that its figures rest on, though more may have come since."""
        if self.plain_summary.finished:
            return "finished"
        with self.store:
            now, progress = self.store.runs.state(self.info)
        return "running" if self.missing_scores > progress.missing_scores and now != "interrupted" else now

    @cached_property
    def cache(self) -> SummaryCache:
        return SummaryCache(self.store, self.info)

    @cached_property
    def judges_rows(self) -> list[ResultRow]:
        return self.cache.rows()

    @cached_property
    def plain_summary(self) -> Summary:
        return self.cache.summary()

    @cached_property
    def spend(self) -> Spend:
        with self.store:
            return self.store.runs.spend(self.info)

    def read_labels(self) -> list[Label]:
        with self.store:
            return self.store.labels.of([it.name for it in self.info.metrics])

    @property
    def sample(self) -> list[SampledTrial]:
        with self.store:
            return self.store.labels.sample(self.info)

    def find_draw(self, key: str) -> ComparisonDraw | None:
        with self.store:
            return self.store.labels.draw(key)

    def labelling(self) -> Labelling:
        """The labels on any answers to its questions, since a later run may give them, and its comparisons' draws."""
        labels = indexed(self.read_labels())
        own = {metric: {label_key(metric, it.parts) for it in self.judges_rows} for metric in labels}
        with self.store:
            draws = [
                draw
                for draw in self.store.labels.draws(labels.keys())
                if any(all(it.keys[side] in own[draw.metric] for it in draw.pairs) for side in (0, 1))
            ]
        questions = {Parts(*it.parts).question for it in self.judges_rows} if labels else set()
        carried = [
            it
            for _, its in sorted(labels.items())
            for key, it in sorted(its.items())
            if key.partition("-")[0] in questions
        ]
        return Labelling(labels=tuple(carried), sample=tuple(self.sample), draws=tuple(draws))


class ArchivedRun(Run):
    def __init__(self, archive: Archive) -> None:
        self.archive, self.info = archive, archive.experiment

    def trial_records(self, positions: Collection[int] | None = None) -> Iterator[TrialRecord]:
        return (record for record in self.archive.trial_records() if positions is None or record.position in positions)

    @cached_property
    def judges_rows(self) -> list[ResultRow]:
        return list(map(ResultRow.of, results_of(self.info, self.trial_records())))

    @cached_property
    def plain_summary(self) -> Summary:
        return summarise(self.info, results_of(self.info, self.trial_records()))

    @property
    def spend(self) -> Spend:
        return self.archive.spend

    def read_labels(self) -> Sequence[Label]:
        return self.archive.labelling.labels

    @property
    def sample(self) -> Sequence[SampledTrial]:
        return self.archive.labelling.sample

    def find_draw(self, key: str) -> ComparisonDraw | None:
        return next((it for it in self.archive.labelling.draws if it.key == key), None)

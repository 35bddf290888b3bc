"""An experiment opened for analysis, from the store or from a file."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from typing import Self

from chidu.analysis.calibration import Calibration, calibrations
from chidu.analysis.outline import Outline
from chidu.analysis.results import Result, results_of
from chidu.analysis.rows import Row
from chidu.analysis.summary import Summary, summarise
from chidu.core.archive import Archive
from chidu.core.experiment import Experiment, Slot, State
from chidu.core.language import Phrase
from chidu.core.spend import Spend
from chidu.store import Store


class Run(ABC):
    experiment: Experiment

    @abstractmethod
    def slots(self, positions: Collection[int] | None = None) -> Iterator[Slot]:
        """Of the cases at these positions, or of all, in the dataset's order."""

    @property
    @abstractmethod
    def spend(self) -> Spend: ...

    @property
    @abstractmethod
    def plain_summary(self) -> Summary:
        """By the judge alone."""

    @property
    @abstractmethod
    def rows(self) -> list[Row]: ...

    @property
    def missing_scores(self) -> int:
        made = sum(it.scored + it.skipped + it.failed for it in self.plain_summary.metrics.values())
        return self.experiment.planned_scores - made

    @property
    def is_complete(self) -> bool:
        """Whether every case of its data was tried and judged, though some scores may have failed."""
        return not self.missing_scores and not self.experiment.left_out

    @property
    def state(self) -> State:
        return "finished" if self.plain_summary.finished else "failed_scores"

    @property
    def calibrations(self) -> dict[str, Calibration]:
        """By metric, where people have labelled some cases."""
        return {}

    @cached_property
    def summary(self) -> Summary:
        metrics = dict(self.plain_summary.metrics)
        for name, calibration in self.calibrations.items():
            metrics[name] = dataclasses.replace(metrics[name], corrected=calibration.corrected)
        return dataclasses.replace(self.plain_summary, metrics=metrics)

    def results(self, positions: Collection[int] | None = None) -> Iterator[Result]:
        return results_of(self.experiment, self.slots(positions))

    def results_at(self, places: Sequence[tuple[int, int]]) -> list[Result]:
        """By position and repeat, in the order given."""
        found = {(it.position, it.trial.repeat): it for it in self.results({position for position, _ in places})}
        return [found[place] for place in places if place in found]

    @property
    def notes(self) -> tuple[Phrase, ...]:
        of_labels = (note for calibration in self.calibrations.values() for note in calibration.notes)
        return (*self.summary.notes, *self.spend.notes, *of_labels)


class StoredRun(Run):
    def __init__(self, store: Store, experiment: Experiment) -> None:
        self.store, self.experiment = store, experiment

    @classmethod
    def named(cls, store: Store, name: str) -> Self:
        with store:
            return cls(store, store.experiments.get(name))

    def slots(self, positions: Collection[int] | None = None) -> Iterator[Slot]:
        with self.store:
            yield from self.store.experiments.slots(self.experiment, positions)

    @cached_property
    def state(self) -> State:
        """Of the rows that its figures rest on, though more may have come since."""
        if self.plain_summary.finished:
            return "finished"
        with self.store:
            now, progress = self.store.experiments.state(self.experiment)
        return "running" if self.missing_scores > progress.missing_scores and now != "interrupted" else now

    @cached_property
    def outline(self) -> Outline:
        return Outline(self.store, self.experiment)

    @cached_property
    def rows(self) -> list[Row]:
        return self.outline.rows()

    @cached_property
    def plain_summary(self) -> Summary:
        return self.outline.summary()

    @cached_property
    def spend(self) -> Spend:
        with self.store:
            return self.store.experiments.spend(self.experiment)

    @cached_property
    def calibrations(self) -> dict[str, Calibration]:
        with self.store:
            labels = self.store.labels.of(self.experiment)
        labelled = {label.position for label in labels if label.score}
        return calibrations(self.experiment, labels, self.rows, self.results(labelled)) if labelled else {}


class ArchivedRun(Run):
    def __init__(self, archive: Archive) -> None:
        self.archive, self.experiment = archive, archive.experiment

    def slots(self, positions: Collection[int] | None = None) -> Iterator[Slot]:
        return (slot for slot in self.archive.slots() if positions is None or slot.position in positions)

    @cached_property
    def rows(self) -> list[Row]:
        return list(map(Row.of, self.results()))

    @cached_property
    def plain_summary(self) -> Summary:
        return summarise(self.experiment, self.results())

    @property
    def spend(self) -> Spend:
        return self.archive.spend

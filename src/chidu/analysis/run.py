"""An experiment opened for analysis, from the store or from a file."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property

from chidu.analysis.calibration import Calibration, calibrations
from chidu.analysis.results import Result, results_of
from chidu.analysis.summary import Summary, summarise
from chidu.core.archive import Archive
from chidu.core.experiment import Experiment, Slot
from chidu.core.language import Phrase
from chidu.core.spend import Spend
from chidu.store import Store


class Run(ABC):
    experiment: Experiment

    @abstractmethod
    def slots(self) -> Iterator[Slot]: ...

    @property
    @abstractmethod
    def spend(self) -> Spend: ...

    @property
    def calibrations(self) -> dict[str, Calibration]:
        """By metric, where people have labelled some cases."""
        return {}

    def results(self) -> Iterator[Result]:
        return results_of(self.experiment, self.slots())

    @cached_property
    def summary(self) -> Summary:
        summary = summarise(self.experiment, self.results())
        for name, calibration in self.calibrations.items():
            summary.metrics[name] = dataclasses.replace(summary.metrics[name], corrected=calibration.corrected)
        return summary

    @property
    def notes(self) -> tuple[Phrase, ...]:
        of_labels = (note for calibration in self.calibrations.values() for note in calibration.notes)
        return (*self.summary.notes, *self.spend.notes, *of_labels)


class StoredRun(Run):
    def __init__(self, store: Store, experiment: Experiment) -> None:
        self.store, self.experiment = store, experiment

    @classmethod
    def named(cls, store: Store, name: str) -> "StoredRun":
        with store:
            return cls(store, store.experiments.get(name))

    def slots(self) -> Iterator[Slot]:
        with self.store:
            yield from self.store.experiments.slots(self.experiment)

    @cached_property
    def spend(self) -> Spend:
        with self.store:
            return self.store.experiments.spend(self.experiment)

    @cached_property
    def calibrations(self) -> dict[str, Calibration]:
        with self.store:
            labels = self.store.labels.of(self.experiment)
        return calibrations(self.experiment, labels, self.slots()) if labels else {}


class ArchivedRun(Run):
    def __init__(self, archive: Archive) -> None:
        self.archive, self.experiment = archive, archive.experiment

    def slots(self) -> Iterator[Slot]:
        return iter(self.archive.slots())

    @property
    def spend(self) -> Spend:
        return self.archive.spend

"""A stored experiment, opened for analysis."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from chidu.analysis.results import Result, results_of
from chidu.analysis.summary import Summary, summarise
from chidu.core.experiment import Experiment
from chidu.core.language import Phrase
from chidu.core.spend import Spend
from chidu.store import Store


@dataclass(frozen=True)
class Run:
    store: Store
    experiment: Experiment

    @classmethod
    def named(cls, store: Store, name: str) -> "Run":
        with store:
            return cls(store, store.experiments.get(name))

    def results(self) -> Iterator[Result]:
        with self.store:
            yield from results_of(self.store, self.experiment)

    @cached_property
    def summary(self) -> Summary:
        return summarise(self.experiment, self.results())

    @cached_property
    def spend(self) -> Spend:
        with self.store:
            return self.store.experiments.spend(self.experiment)

    @property
    def notes(self) -> tuple[Phrase, ...]:
        return (*self.summary.notes, *self.spend.notes)

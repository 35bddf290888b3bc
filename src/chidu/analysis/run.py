"""A run opened for analysis, from the store or from a file, with its cached summary."""

import copy
import dataclasses
import itertools
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from typing import Self

from chidu.analysis.calibration import Calibration, calibrations, near_chance
from chidu.analysis.labels import LabelIndex, indexed, labels_on, with_labels, with_peoples_diagnoses
from chidu.analysis.results import Result, ResultRow, results_of
from chidu.analysis.summary import Summary, summarise
from chidu.analysis.summary_cache import SummaryCache
from chidu.i18n import Phrase
from chidu.models.label import ComparisonDraw, Label, Labelling, Parts, SampledTrial, label_key
from chidu.models.run import RunInfo, RunState, Spend, TrialRecord
from chidu.store import Store
from chidu.store.baselines import Archive

_MOST_DRAWS_TRIED = 10
_OVERRULED = Phrase(
    "People overruled the judge on {count} answer(s). The cases and diagnoses follow them; the means are the judge's.",
    "有 {count} 个回答的人工标注与评判器不同。用例和诊断以人工标注为准，均值仍是评判器的。",
)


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

    @abstractmethod
    def recent_draws(self, metric: str) -> Sequence[ComparisonDraw]: ...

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
        asked = {key.partition("-")[0] for its in self.known_labels.values() for key in its}  # Keys start with that.
        rows = [it for it in self.judges_rows if it.parts[0] in asked] if asked else ()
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
        size = len(self.judges_rows) if self.labelled else 0  # Without labels, the rows need not be loaded.
        return near_chance(self.info, self.known_labels, self.labelled.values(), size)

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
        return (
            "running"
            if self.missing_scores > progress.missing_scores and now not in ("interrupted", "stopped")
            else now
        )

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

    def recent_draws(self, metric: str) -> list[ComparisonDraw]:
        with self.store:
            return list(itertools.islice(self.store.labels.draws([metric]), _MOST_DRAWS_TRIED))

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

    def recent_draws(self, metric: str) -> list[ComparisonDraw]:
        return [it for it in self.archive.labelling.draws if it.metric == metric]

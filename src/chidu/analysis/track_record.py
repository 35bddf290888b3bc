"""How a set's cases have fared in the stored runs."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import pairwise

from chidu.analysis.dataset_faults import Problem
from chidu.analysis.run import StoredRun
from chidu.core.case import Case
from chidu.core.experiment import Experiment
from chidu.store import Store

_RUNS_COMPARED = 6
_FEWEST_PAIRS = 10

_Outcomes = dict[str, list[bool]]
"""By case id, one a repeat."""


class TrackRecord:
    """A run counts for a case that it scored under the same id, question and references."""

    def __init__(self, cases: Sequence[Case] = (), store: Store | None = None) -> None:
        self._cases = {case.id: case for case in cases}
        self._by_correctness: list[tuple[Experiment, _Outcomes]] = []
        self._by_other_metrics: list[tuple[Experiment, _Outcomes]] = []
        self._positions: dict[int, set[int]] = {}
        self.retrieved_ids: set[str] = set()
        """In the latest run that reported any. Read only if some case has relevant ids."""
        self.runs = 0
        for experiment in store.experiments.all() if store else ():
            if store and (positions := self._shared_positions(store, experiment)):
                self._read(StoredRun(store, experiment), positions)

    def never_passed(self) -> Iterator[Problem]:
        for case in self._cases.values():
            # A run that scored only the retrieval cannot make up for wrong answers.
            outcomes = _of(case, self._by_correctness) or _of(case, self._by_other_metrics)
            if outcomes and not any(map(any, outcomes.values())):
                yield Problem("never_passed", [case], is_fault=False, details=list(outcomes))

    def disagreement(self) -> float | None:
        """The share of cases that flip from one run to the next. A rescored run repeats another's answers."""
        for runs in (self._by_correctness, self._by_other_metrics):
            latest = [outcomes for run, outcomes in runs if not run.answers_from][:_RUNS_COMPARED]
            flips = [
                _mostly(one[case]) != _mostly(other[case])
                for one, other in pairwise(latest)
                for case in one.keys() & other.keys()
            ]
            if len(flips) >= _FEWEST_PAIRS:
                return sum(flips) / len(flips)
        return None

    def _shared_positions(self, store: Store, experiment: Experiment) -> set[int]:
        key = experiment.dataset.id
        if key not in self._positions:
            stored = store.datasets.cases(experiment.dataset).with_references()
            self._positions[key] = {
                position
                for position, case in enumerate(stored)
                if (ours := self._cases.get(case.id)) and _asks(ours) == _asks(case)
            }
        return self._positions[key]

    def _read(self, run: StoredRun, positions: set[int]) -> None:
        correct: _Outcomes = defaultdict(list)
        others: _Outcomes = defaultdict(list)
        rows = [row for row in run.rows if row.position in positions]
        # An app's error says nothing about the case. A loop takes its place as the diagnosis, so those are looked up.
        looping = {row.position for row in rows if row.diagnosis == "looping"}
        trials = (slot.trial for slot in (run.slots(looping) if looping else ()) if slot.trial)
        broken = {(trial.case.id, trial.repeat) for trial in trials if trial.error}
        for row in rows:
            if row.diagnosis == "app_error" or (row.id, row.repeat) in broken:
                continue
            if "correctness" in row.passed:
                correct[row.id].append(row.passed["correctness"])
            elif row.passed and row.diagnosis != "unknown":
                others[row.id].append(all(row.passed.values()))
        for runs, outcomes in ((self._by_correctness, correct), (self._by_other_metrics, others)):
            if outcomes:
                runs.append((run.experiment, dict(outcomes)))
        self.runs += bool(correct or others)
        if not self.retrieved_ids and any(self._cases[row.id].relevant_ids for row in rows):
            trials = (slot.trial for slot in run.slots(positions) if slot.trial)
            self.retrieved_ids = {name for trial in trials for name in trial.retrieved_ids or ()}


def _asks(case: Case) -> Hashable:
    return case.question, case.history, case.script, frozenset(case.references), case.answerable


def _of(case: Case, runs: list[tuple[Experiment, _Outcomes]]) -> dict[str, list[bool]]:
    return {run.name: outcomes[case.id] for run, outcomes in runs if case.id in outcomes}


def _mostly(passes: list[bool]) -> bool:
    return 2 * sum(passes) > len(passes)

"""Join two runs' cases by id, and decide whether their scores are comparable."""

import dataclasses
import statistics
from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass

from chidu.analysis.results import NO_LEAKED_SECRET, NO_WRONG_ANSWER, ResultRow, rows_by_case
from chidu.analysis.run import Run
from chidu.i18n import Phrase
from chidu.metrics.registry import builtins_among
from chidu.models.run import MetricIdentity, RunInfo

RATES_OF_ANSWERING = ("answer_rate", "no_wrong_abstention")


@dataclass(slots=True)
class Pair:
    """How one case did in each run, over its repeats."""

    id: str
    before: ResultRow
    after: ResultRow
    cluster: Hashable
    moves: dict[str, int]
    """1 where a metric improved, -1 where it regressed: across the pass mark, or at all where there is none."""

    @classmethod
    def of(cls, before: ResultRow, after: ResultRow, by_id: Collection[str]) -> "Pair":
        """Pair two rows of a case. `by_id` names the metrics that are computed from its relevant ids."""
        if before.relevant_ids != after.relevant_ids:  # That would move these metrics by itself.
            before, after = _without(by_id, before), _without(by_id, after)
        same = before.values == after.values and before.passed == after.passed
        moves = {} if same else {name: move for name in after.values if (move := _move(before, after, name))}
        if moves.get(NO_WRONG_ANSWER) == -1:  # To answer wrongly where it had declined is no gain.
            moves = {name: move for name, move in moves.items() if name not in RATES_OF_ANSWERING}
        cluster = before.cluster if after.group is None else after.group  # A group given in either run counts.
        return cls(after.id, before, after, cluster, moves)

    def has(self, metric: str) -> bool:
        return metric in self.before.values and metric in self.after.values

    def direction(self, metric: str) -> int:
        return self.moves.get(metric, 0)

    @property
    def newly_failed(self) -> list[str]:
        """The metrics that it passed before and fails now."""
        return [
            name
            for name, move in self.moves.items()
            if move < 0 and name in self.before.passed and name in self.after.passed
        ]


def _without(by_id: Collection[str], row: ResultRow) -> ResultRow:
    return row._replace(
        values={name: it for name, it in row.values.items() if name not in by_id},
        passed={name: it for name, it in row.passed.items() if name not in by_id},
    )


def _move(before: ResultRow, after: ResultRow, metric: str) -> int:
    if metric in before.passed and metric in after.passed:
        return after.passed[metric] - before.passed[metric]
    change = round(after.values[metric] - before.values[metric], 12) if metric in before.values else 0
    return (change > 0) - (change < 0)


@dataclass(frozen=True)
class Pairing:
    pairs: list[Pair]
    only_in_baseline: list[str]
    only_in_candidate: list[str]
    changed: list[str]
    """Their question, reference or expected tools differ."""
    implied: list[str]
    """The metrics that the pairs have besides the runs' own."""


def pair_up(baseline: Run, candidate: Run) -> tuple[Pairing, Pairing]:
    """Pair the cases twice: with people's labels, for lists, and by the judge's verdicts alone, for estimates."""
    by_id = {name for name, it in builtins_among(candidate.info.metrics).items() if it.uses_ids}
    taken = {it.name for run in (baseline, candidate) for it in run.info.metrics}
    by_judge = by_people = _joined(
        baseline.info, candidate.info, baseline.judges_rows, candidate.judges_rows, by_id, {}
    )
    if baseline.labelled or candidate.labelled:
        labelled = {it.trial.case.id for run in (baseline, candidate) for it in run.labelled.values()}
        known = {it.id: it for it in by_judge.pairs if it.id not in labelled}
        by_people = _joined(baseline.info, candidate.info, baseline.rows, candidate.rows, by_id, known)
    pairs = (pair for it in (by_judge, by_people) for pair in it.pairs if pair.before.implied != pair.after.implied)
    if not (implied := sorted({name for pair in pairs for name in _unseen_moves(pair)} - taken)):
        return by_people, by_judge
    done: dict[int, Pair] = {}

    def widened(pairing: Pairing) -> Pairing:
        for it in pairing.pairs:
            if id(it) not in done:
                done[id(it)] = Pair.of(_with(implied, it.before), _with(implied, it.after), by_id)
        return dataclasses.replace(pairing, pairs=[done[id(it)] for it in pairing.pairs], implied=implied)

    judges = widened(by_judge)
    return judges if by_people is by_judge else widened(by_people), judges


def _joined(
    baseline: RunInfo,
    candidate: RunInfo,
    old_rows: list[ResultRow],
    new_rows: list[ResultRow],
    by_id: Collection[str],
    known: Mapping[str, Pair],
) -> Pairing:
    """`known` has the pairs that need not be made again."""
    before, after = standings(baseline, old_rows), standings(candidate, new_rows)
    pairs, changed = [], []
    for case, row in after.items():
        if case in known:
            pairs.append(known[case])
        elif case in before and before[case].is_same_case(row):
            pairs.append(Pair.of(before[case], row, by_id))
        elif case in before:
            changed.append(case)
    only_before, only_after = (
        [it for it in one if it not in other] for one, other in ((before, after), (after, before))
    )
    return Pairing(pairs, only_before, only_after, changed, [])


def _unseen_moves(pair: Pair) -> list[str]:
    """The implied metrics on which the case moved, in a way that none of its own metrics shows."""
    before, after = pair.before.implied, pair.after.implied
    moves = {name: it - before[name] for name, it in after.items() if name in before and it != before[name]}
    shown = {NO_WRONG_ANSWER: [pair.direction("correctness")], NO_LEAKED_SECRET: []}
    return [name for name, move in moves.items() if move not in shown.get(name, pair.moves.values())]


def _with(names: list[str], row: ResultRow) -> ResultRow:
    passed = {name: row.implied[name] for name in names if name in row.implied}
    return row._replace(
        values=row.values | {name: float(it) for name, it in passed.items()}, passed=row.passed | passed
    )


def standings(info: RunInfo, rows: list[ResultRow]) -> dict[str, ResultRow]:
    """One row for each case, by its id."""
    return {row.id: row for row in (rows if info.repeats == 1 else map(_folded, rows_by_case(rows)))}


def _folded(repeats: list[ResultRow]) -> ResultRow:
    """Mean values, a pass if most repeats passed, and the commonest diagnosis, unsure if no repeat is sure of it."""
    values: defaultdict[str, list[float]] = defaultdict(list)
    passes: defaultdict[str, list[bool]] = defaultdict(list)
    for row in repeats:
        for name, value in row.values.items():
            values[name].append(value)
        for name, passed in row.passed.items():
            passes[name].append(passed)
    diagnosis = statistics.mode(row.diagnosis for row in repeats)
    implied = {
        name: [it.implied[name] for it in repeats if name in it.implied] for row in repeats for name in row.implied
    }
    return repeats[0]._replace(
        answered=" ".join(sorted({row.answered for row in repeats})),
        implied={name: all(it) if name == NO_LEAKED_SECRET else 2 * sum(it) > len(it) for name, it in implied.items()},
        diagnosis=diagnosis,
        diagnosis_unsure=all(row.diagnosis_unsure for row in repeats if row.diagnosis == diagnosis),
        values={name: statistics.fmean(each) for name, each in values.items()},
        passed={name: 2 * sum(each) > len(each) for name, each in passes.items()},
    )


def shared_metrics(baseline: RunInfo, candidate: RunInfo) -> list[tuple[MetricIdentity, MetricIdentity]]:
    before = {metric.name: metric for metric in baseline.metrics}
    return [(before[metric.name], metric) for metric in candidate.metrics if metric.name in before]


def judges_differ(baseline: Run, candidate: Run) -> bool:
    """Whether the runs had different judges, and some metric that both have depends on the judge."""
    old, new = baseline.info, candidate.info
    judged = baseline.plain_summary.judged or candidate.plain_summary.judged
    shared = any(metric.uses_judge for _, metric in shared_metrics(old, new))
    return judged and shared and old.judge.fingerprint != new.judge.fingerprint


def why_incomparable(baseline: Run, candidate: Run) -> Phrase | None:
    """Say why the two runs' scores cannot be compared, or return None if they can."""
    old, new = baseline.info, candidate.info
    if judges_differ(baseline, candidate):
        theirs, ours = old.judge.name, new.judge.name
        if theirs == ours:
            return Phrase(
                f"they were judged by different versions or settings of {ours}",
                f"两者所用的评判器 {ours} 版本或设置不同",
            )
        return Phrase(f"they had different judges, {theirs} and {ours}", f"两者的评判器不同，分别是 {theirs} 和 {ours}")
    for before, after in shared_metrics(old, new):
        if before != after:
            return Phrase(
                f"the definition, version or pass mark of {after.name} differs",
                f"{after.name} 的定义、版本或及格线不同",
            )
    return None

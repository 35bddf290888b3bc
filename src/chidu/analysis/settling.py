"""Settle a comparison with labels: find the answers that differ, draw among them, and correct the difference."""

import random
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from chidu.analysis.pairing import Pair
from chidu.analysis.results import Result, ResultRow, rows_by_case
from chidu.analysis.run import Run
from chidu.models.base import digest
from chidu.models.label import ComparisonDraw, DrawnPair, Label, Parts, label_key, parts_needed
from chidu.stats.correction import Candidate, Estimate, Guess, Side, corrected_difference, guess_at

_TRUST_WITHOUT_CONFIDENCE = 0.9
MOST_SKIPPED = 0.1
"""The share of a sample that may lack labels. Beyond it, the labelled ones would be people's own choice."""


@dataclass(frozen=True)
class CorrectedChange:
    """The change in a metric's pass rate that people would have found."""

    delta: float
    low: float
    high: float
    verdict: Literal["better", "worse", "inconclusive"]
    labels: int
    """The labelled answers that it rests on."""


class Answer(NamedTuple):
    key: str
    run: Run
    row: ResultRow


class _Difference(NamedTuple):
    case: int
    answers: tuple[Answer, Answer]
    share: float


class Waiting(NamedTuple):
    answer: Answer
    pairs: int
    """How far into the draw labelling it goes."""


class Settlement:
    """What people have said, and have still to say, on one metric's difference between two runs."""

    def __init__(self, baseline: Run, candidate: Run, pairs: Sequence[Pair], metric: str) -> None:
        """Both runs know the same labels."""
        self.metric, self.runs = metric, (baseline, candidate)
        self._labels: Mapping[str, Label] = candidate.known_labels.get(metric, {})
        before, after = (_judged_repeats(run, metric) for run in self.runs)
        cases = [it for it in pairs if it.has(metric) and it.id in before and it.id in after]
        self._groups: list[Hashable] = [it.cluster for it in cases]
        self._ids = [it.id for it in cases]
        self._differences = [
            _Difference(at, answers, share)
            for at, case in enumerate(self._ids)
            for answers, share in self._differing(before[case], after[case])
        ]
        # A draw serves the comparison either way round.
        ways = [sorted(self._name(it, way) for it in self._differences) for way in (1, -1)]
        self._way = 1 if ways[0] <= ways[1] else -1
        self._key = digest(metric, min(ways))
        self.draw = candidate.find_draw(self._key) or baseline.find_draw(self._key)

    @cached_property
    def unlabelled(self) -> int:
        """How many of the answers that differ have no label."""
        return len({it.key for pair in self._differences for it in pair.answers if self._passes(it) is None})

    def new_draw(self) -> ComparisonDraw:
        drawn, chance = [], random.SystemRandom()
        for difference in self._differences:
            sides = [Side(self._chance(it), self._passes(it)) for it in difference.answers[:: self._way]]
            if any(it.label is None for it in sides):
                weight, known, hints = guess_at(sides[0], sides[1], difference.share)
                case, keys = self._name(difference, self._way)
                rank = chance.random() / weight
                drawn.append(DrawnPair(case=case, keys=keys, weight=weight, rank=rank, known=known, hints=hints))
        return ComparisonDraw(metric=self.metric, key=self._key, pairs=tuple(sorted(drawn, key=lambda it: it.rank)))

    def queue(self, draw: ComparisonDraw) -> list[Waiting]:
        """Every answer of the draw that a person can label, in order. A pair's order tells nothing of its runs."""
        found: dict[str, Waiting] = {}
        for count, (pair, difference) in enumerate(self._in_order(draw), 1):
            for answer in sorted(difference.answers, key=lambda it: digest(pair.rank, it.key)):
                if not self._needs_no_label(answer):
                    found.setdefault(answer.key, Waiting(answer, count))
        return list(found.values())

    def offered(self) -> dict[str, Answer]:
        """The answers that have been put before people, by key."""
        drawn = self.draw
        return {it.answer.key: it.answer for it in self.queue(drawn) if it.pairs <= drawn.offered} if drawn else {}

    def label_of(self, answer: Answer) -> Label | None:
        return self._labels.get(answer.key)

    @cached_property
    def reached(self) -> tuple[int, int]:
        """How many pairs into the draw the sample goes, and how many of those were skipped."""
        found, skipped = (0, 0), 0
        for count, (_, difference) in enumerate(self._in_order(self.draw)[: self.draw.offered if self.draw else 0], 1):
            if self._by_people(difference) is None:
                skipped += 1
            elif skipped <= MOST_SKIPPED * count:
                found = count, skipped
        return found

    @property
    def skipped(self) -> int:
        return self.reached[1] if self.unlabelled else 0

    @cached_property
    def labels_used(self) -> int:
        in_order = [it for _, it in self._in_order(self.draw)]
        unused = {id(it) for it in in_order[self.reached[0] :]} if self.unlabelled else set()
        used = (it for it in self._differences if id(it) not in unused and self._by_people(it) is not None)
        return len({it.key for pair in used for it in pair.answers if it.key in self._labels})

    @cached_property
    def estimate(self) -> Estimate | None:
        """None until people have labelled enough of a draw, or every answer that differs."""
        if not self.labels_used or (self.unlabelled and not self.draw):
            return None
        drawn, settled = self._in_order(self.draw), [0.0] * len(self._ids)
        taken = {id(difference) for _, difference in drawn}
        for difference in (it for it in self._differences if id(it) not in taken):
            if (value := self._by_people(difference)) is None:  # A file's draw came without a label that it knew.
                return None
            settled[difference.case] += difference.share * value
        way = self._way
        pairs = [
            Candidate(
                it.case,
                it.share,
                pair.rank,
                Guess(pair.weight, way * pair.known, (way * pair.hints[0], way * pair.hints[1], way * pair.hints[2])),
                self._by_people(it),
            )
            for pair, it in drawn
        ]
        may_stop = bool(self.draw and self.draw.may_stop)
        return corrected_difference(settled, self._groups, pairs, self.reached[0], may_stop=may_stop)

    @property
    def labels_needed(self) -> int | None:
        """About how many more labels would settle a difference of this size, if labels can."""
        if not (self.estimate and self.estimate.pairs_needed and self.draw):
            return None
        last = self.reached[0] + self.estimate.pairs_needed
        return sum(it.pairs <= last and not self.label_of(it.answer) for it in self.queue(self.draw)) or None

    def _differing(
        self, before: list[ResultRow], after: list[ResultRow]
    ) -> Iterator[tuple[tuple[Answer, Answer], float]]:
        """Pair off a case's answers, each with its share of the repeats. One that both runs gave as often cancels."""
        if len(before) == len(after) == 1 and before[0].parts == after[0].parts:
            return
        answers, surplus = {}, Counter[str]()
        for sign, run, rows in ((-1, self.runs[0], before), (1, self.runs[1], after)):
            for row in rows:
                key = label_key(self.metric, row.parts)
                answers[sign, key] = Answer(key, run, row)
                surplus[key] += sign * (len(before) * len(after) // len(rows))
        lost, gained = (sorted(it.elements()) for it in (-surplus, +surplus))
        for (old, new), count in Counter(zip(lost, gained, strict=True)).items():
            yield (answers[-1, old], answers[1, new]), count / (len(before) * len(after))

    def _name(self, difference: _Difference, way: int) -> tuple[str, tuple[str, str]]:
        first, second = difference.answers[::way]
        return self._ids[difference.case], (first.key, second.key)

    def _in_order(self, draw: ComparisonDraw | None) -> list[tuple[DrawnPair, _Difference]]:
        by_name = self._by_name
        return [(it, by_name[it.case, it.keys]) for it in (draw.pairs if draw else ()) if (it.case, it.keys) in by_name]

    @cached_property
    def _by_name(self) -> dict[tuple[str, tuple[str, str]], _Difference]:
        return {self._name(it, self._way): it for it in self._differences}

    def _needs_no_label(self, answer: Answer) -> bool:
        """An app error or an empty answer fails by rule."""
        is_about_words = parts_needed(self.metric) != Parts._fields and "answer" in parts_needed(self.metric)
        return is_about_words and not Parts(*answer.row.parts).answer

    def _passes(self, answer: Answer) -> bool | None:
        if self._needs_no_label(answer):
            return answer.row.passed[self.metric]
        return label.passed if (label := self.label_of(answer)) else None

    def _by_people(self, difference: _Difference) -> float | None:
        before, after = map(self._passes, difference.answers)
        return None if before is None or after is None else after - before

    def _chance(self, answer: Answer) -> float:
        confidence = answer.row.confidence.get(self.metric, _TRUST_WITHOUT_CONFIDENCE)
        return confidence if answer.row.passed[self.metric] else 1 - confidence


def results_of_answers(answers: Sequence[Answer]) -> list[Result]:
    """Read the answers' trials, in the same order."""
    found: dict[str, Result] = {}
    for run in {id(it.run): it.run for it in answers}.values():
        own = [it for it in answers if it.run is run]
        results = run.results_at([(it.row.position, it.row.repeat) for it in own])
        found |= {it.key: result for it, result in zip(own, results, strict=True)}
    return [found[it.key] for it in answers]


def _judged_repeats(run: Run, metric: str) -> dict[str, list[ResultRow]]:
    return {rows[0].id: rows for rows in rows_by_case(it for it in run.judges_rows if metric in it.passed)}

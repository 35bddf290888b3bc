"""Settle a comparison with labels: find the answers that differ, draw among them, and correct the difference."""

import random
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from chidu.analysis.pairing import Pair
from chidu.analysis.results import Result, ResultRow, rows_by_case
from chidu.analysis.run import Run
from chidu.models.base import digest
from chidu.models.label import ComparisonDraw, DrawnPair, Label, is_of_no_answer, label_key
from chidu.stats.correction import Candidate, Estimate, Guess, Side, corrected_difference, guess_at, widened

_TRUST_WITHOUT_CONFIDENCE, _ROUNDING = 0.9, 1e-9
_MOST_UNKNOWN = 0.05
"""How far the answers that have changed since a draw may widen its interval, each way, before it is set aside."""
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


class _Reading(NamedTuple):
    """What the labels of one draw say of this comparison."""

    estimate: Estimate
    draw: ComparisonDraw | None
    labels: int
    skipped: int
    unknown: int
    """Answers that have no label and that the draw does not stand for."""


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
        return len({it.key for pair in self._differences for it in pair.answers if self._passes(it.key) is None})

    def new_draw(self) -> ComparisonDraw:
        drawn, chance = [], random.SystemRandom()
        for difference in self._differences:
            sides = [Side(self._chance(it), self._passes(it.key)) for it in difference.answers[:: self._way]]
            if any(it.label is None for it in sides):
                weight, known, hints = guess_at(sides[0], sides[1], difference.share)
                case, keys = self._name(difference, self._way)
                rank = chance.random() / weight
                drawn.append(
                    DrawnPair(
                        case=case, keys=keys, share=difference.share, weight=weight, rank=rank, known=known, hints=hints
                    )
                )
        return ComparisonDraw(metric=self.metric, key=self._key, pairs=tuple(sorted(drawn, key=lambda it: it.rank)))

    def queue(self, draw: ComparisonDraw) -> list[Waiting]:
        """Every answer of the draw that a person can label, in order. A pair's order tells nothing of its runs."""
        found: dict[str, Waiting] = {}
        for count, (pair, difference) in enumerate(self._in_order(draw), 1):
            for answer in sorted(difference.answers, key=lambda it: digest(pair.rank, it.key)):
                if not is_of_no_answer(self.metric, answer.key):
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
        return self._progress(self.draw)

    @cached_property
    def reading(self) -> _Reading | None:
        """By this comparison's own draw, or else by the earlier one that fits it best."""
        if not self._labels:
            return None
        if own := self._read(self.draw, self._way):
            return own
        earlier = (it for run in self.runs for it in run.recent_draws(self.metric) if it.key != self._key)
        readings = filter(None, (self._read(it, way) for it in earlier for way in (1, -1)))
        return min(readings, key=lambda it: it.unknown, default=None)

    @property
    def estimate(self) -> Estimate | None:
        """None until people have labelled enough of a draw, or every answer that differs."""
        return self.reading.estimate if self.reading else None

    @property
    def has_its_own_estimate(self) -> bool:
        return bool(self.reading and self.reading.draw is self.draw)

    def _progress(self, draw: ComparisonDraw | None) -> tuple[int, int]:
        found, skipped = (0, 0), 0
        for count, pair in enumerate(draw.pairs[: draw.offered] if draw else (), 1):
            if self._by_people(pair.keys) is None:
                skipped += 1
            elif skipped <= MOST_SKIPPED * count:
                found = count, skipped
        return found

    def _read(self, draw: ComparisonDraw | None, way: int) -> _Reading | None:
        """Estimate the drawn pairs' part of the difference, and add up the rest.

        The rest is what had labels before the draw, and what has changed since. A change may have been made because of
        the sample, so one without a label is not estimated: the interval allows for either label on it.
        """
        drawn, places = draw.pairs if draw else (), {case: at for at, case in enumerate(self._ids)}
        if any(it.case not in places for it in drawn):
            return None
        rest = defaultdict[tuple[int, str], float](float)
        ours = ((it.case, [answer.key for answer in it.answers], it.share) for it in self._differences)
        for case, (before, after), share in (*ours, *((places[it.case], it.keys[::way], -it.share) for it in drawn)):
            rest[case, before] -= share
            rest[case, after] += share
        settled, unknown, used = [0.0] * len(places), list[float](), set[str]()
        for (case, key), share in (it for it in rest.items() if abs(it[1]) > _ROUNDING):
            passes = self._passes(key)
            settled[case] += share * (0.5 if passes is None else passes)
            unknown += [abs(share) / 2 / len(places)] * (passes is None)
            used.add(key)
        pairs = [
            Candidate(places[it.case], it.share, it.rank, _guess(it, way), self._by_people(it.keys[::way]))
            for it in drawn
        ]
        is_whole = all(it.difference is not None for it in pairs)
        reached, skipped = (len(pairs), 0) if is_whole else self._progress(draw)
        used.update(key for it in drawn[:reached] if self._by_people(it.keys) is not None for key in it.keys)
        if not (labels := len(used & self._labels.keys())) or sum(unknown) > (_MOST_UNKNOWN if draw else 0):
            return None
        estimate = corrected_difference(settled, self._groups, pairs, reached, may_stop=bool(draw and draw.may_stop))
        return _Reading(widened(estimate, sum(unknown)), draw, labels, skipped, len(unknown)) if estimate else None

    @property
    def labels_needed(self) -> int | None:
        """About how many more labels would settle a difference of this size, if labels can."""
        if not (self.has_its_own_estimate and self.estimate and self.estimate.pairs_needed and self.draw):
            return None
        last = self.reached[0] + self.estimate.pairs_needed
        return sum(it.pairs <= last and not self.label_of(it.answer) for it in self.queue(self.draw)) or None

    def _differing(
        self, before: list[ResultRow], after: list[ResultRow]
    ) -> Iterator[tuple[tuple[Answer, Answer], float]]:
        """Pair off a case's answers, each with its share of the repeats. One that both runs gave as often cancels."""
        if len(before) == len(after) == 1:  # The usual case, which a large run should not have to count for.
            old, new = label_key(self.metric, before[0].parts), label_key(self.metric, after[0].parts)
            if old != new:
                yield (Answer(old, self.runs[0], before[0]), Answer(new, self.runs[1], after[0])), 1.0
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

    def _passes(self, key: str) -> bool | None:
        if is_of_no_answer(self.metric, key):  # It fails by rule.
            return False
        return label.passed if (label := self._labels.get(key)) else None

    def _by_people(self, keys: Sequence[str]) -> float | None:
        before, after = map(self._passes, keys)
        return None if before is None or after is None else after - before

    def _chance(self, answer: Answer) -> float:
        confidence = answer.row.confidence.get(self.metric, _TRUST_WITHOUT_CONFIDENCE)
        return confidence if answer.row.passed[self.metric] else 1 - confidence


def _guess(pair: DrawnPair, way: int) -> Guess:
    first, second, third = (way * it for it in pair.hints)
    return Guess(pair.weight, way * pair.known, (first, second, third))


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

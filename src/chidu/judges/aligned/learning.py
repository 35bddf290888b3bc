"""Learn from a metric's labels, and judge each of them once more by what was learned without it."""

import asyncio
import dataclasses
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from chidu.i18n import Phrase
from chidu.judges.aligned.examples import choose
from chidu.judges.aligned.features import features_of, passes
from chidu.judges.aligned.fitting import fit
from chidu.judges.aligned.glossary import Glossary
from chidu.judges.aligned.judge import aligned, log_odds
from chidu.judges.aligned.labelled import Labelled, folds_of
from chidu.judges.aligned.record import KINDS, Alignment, Correction, Example
from chidu.judges.aligned.validation import Change, measure, only_mistakes, sample_among, too_few
from chidu.judges.base import Judge
from chidu.judges.llm.judge import ChatJudge
from chidu.models.verdict import JudgeRequest, Verdict

T = TypeVar("T")
Ask = Callable[[Judge, Sequence[JudgeRequest]], Awaitable[list[Verdict | None]]]
"""Puts requests to a judge. A verdict that failed is None."""

_OUTDONE = Phrase("{judge} does better on the labels that are new to it.", "在 {judge} 没学过的标注上，它的表现更好。")


@dataclass(frozen=True)
class Outcome:
    """What came of one metric's labels."""

    metric: str
    labels: Sequence[Labelled]
    unjudged: int = 0
    """Labels that were left out, since the judge failed on the answer or found no claim in it."""
    is_a_sample: bool = False
    """Whether the figures rest on a random sample. If so, they leave out the other labels."""
    by_glossary: Change | None = None
    by_labels: Change | None = None
    """Against the judge with its glossary."""
    obstacle: Phrase | None = None
    """What stands against learning from them, other than their figures."""
    correction: Correction | None = None
    examples: tuple[Example, ...] = ()

    @property
    def objection(self) -> Phrase | None:
        """Why what was learned is not to be adopted. None if it is."""
        return self.obstacle or (self.by_labels.objection if self.by_labels else None)


@dataclass(frozen=True)
class Learner:
    base: Judge
    start: Alignment
    """It holds the glossary alone."""
    ask: Ask
    budget: int
    """The most tokens that examples may add to a prompt."""
    earlier: Alignment | None = None
    """The version that a new one would replace."""

    async def learn(self, metric: str, labels: Sequence[Labelled]) -> Outcome:
        if obstacle := too_few(labels):
            return Outcome(metric, labels, obstacle=obstacle)
        first = await self.ask(self.base, [it.request for it in labels])
        said = [None if it is None else passes(it) for it in first]
        usable = [at for at, it in enumerate(said) if it is not None]
        outcome = Outcome(metric, _at(labels, usable), len(labels) - len(usable))
        labels, plain = outcome.labels, [bool(said[at]) for at in usable]
        if obstacle := too_few(labels):
            return dataclasses.replace(outcome, obstacle=obstacle)

        before, sample = await self._verdicts(self.start, labels), sample_among(labels, plain)
        counted = sample or range(len(labels))

        def change(old: Sequence[bool], new: Sequence[bool]) -> Change:
            return measure(_at(labels, counted), _at(old, counted), _at(new, counted), bool(sample))

        by_glossary = change(plain, before) if self.start.glossary else None
        outcome = dataclasses.replace(outcome, is_a_sample=bool(sample), by_glossary=by_glossary)
        if obstacle := only_mistakes(_at(labels, counted), _at(before, counted)):
            return dataclasses.replace(outcome, obstacle=obstacle)
        if isinstance(self.base, ChatJudge):
            examples, after = await self._by_examples(KINDS[metric], labels, before, counted)
            outcome = dataclasses.replace(outcome, examples=examples, by_labels=change(before, after))
        else:
            requests = [*map(Glossary(self.start.glossary).unified, (it.request for it in labels))]
            judged = list(zip(requests, await self.ask(self.base, requests), strict=True))
            correction, after = await asyncio.to_thread(_by_correction, labels, judged, before, bool(sample))
            outcome = dataclasses.replace(outcome, correction=correction, by_labels=change(before, after))
        if not outcome.objection and await self._is_outdone(KINDS[metric], _at(labels, counted), _at(after, counted)):
            return dataclasses.replace(outcome, obstacle=_OUTDONE.fill(judge=self.earlier))
        return outcome

    async def _by_examples(
        self, kind: str, labels: Sequence[Labelled], before: Sequence[bool], counted: Sequence[int]
    ) -> tuple[tuple[Example, ...], list[bool]]:
        """The examples from all the labels, and each label's verdict with examples chosen without its fold."""
        after, judged = list(before), list(zip(labels, before, strict=True))
        for fold in folds_of(labels):
            taught = await asyncio.to_thread(choose, kind, _without(judged, fold), self.budget)
            tested = sorted(set(fold).intersection(counted))
            found = await self._verdicts(
                self.start.model_copy(update={"examples": {kind: taught}}), _at(labels, tested)
            )
            for at, said in zip(tested, found, strict=True):
                after[at] = said
        return choose(kind, judged, self.budget), after

    async def _is_outdone(self, kind: str, labels: Sequence[Labelled], after: Sequence[bool]) -> bool:
        """Whether the earlier version makes fewer errors, on the labels that it did not learn from either."""
        if not (earlier := self.earlier) or not earlier.has_learned(kind):
            return False
        known = set(earlier.learned_from)
        new = [(it, said) for it, said in zip(labels, after, strict=True) if it.key not in known]
        theirs = await self._verdicts(earlier, [it for it, _ in new])
        return sum((old == it.passed) - (said == it.passed) for (it, said), old in zip(new, theirs, strict=True)) > 0

    async def _verdicts(self, alignment: Alignment, labels: Sequence[Labelled]) -> list[bool]:
        """The plain judge gave each of these a verdict, so giving none counts as an error."""
        verdicts = await self.ask(aligned(self.base, alignment, self.base.name), [it.request for it in labels])
        found = (None if it is None else passes(it) for it in verdicts)
        return [not label.passed if it is None else it for it, label in zip(found, labels, strict=True)]


def _by_correction(
    labels: Sequence[Labelled],
    judged: Sequence[tuple[JudgeRequest, Verdict | None]],
    before: Sequence[bool],
    has_a_sample: bool,
) -> tuple[Correction | None, list[bool]]:
    """The correction from all the labels, and each label's verdict by a correction that was fitted without its fold."""
    features = [None if verdict is None else features_of(request, verdict) for request, verdict in judged]

    def fitted(left_out: Sequence[int]) -> Correction | None:
        rows = _without(list(zip(labels, features, strict=True)), left_out)
        return fit([(label, its) for label, its in rows if its], has_a_sample)

    after = list(before)
    for fold in folds_of(labels):
        correction = fitted(fold)
        for at in fold:
            if correction and (its := features[at]):
                after[at] = log_odds(correction, its) > 0
    return fitted(()), after


def _at(items: Sequence[T], places: Sequence[int]) -> list[T]:
    return [items[at] for at in places]


def _without(items: Sequence[T], places: Sequence[int]) -> list[T]:
    return _at(items, sorted(set(range(len(items))).difference(places)))

"""Standard tests for a metric: a function, a rubric or a built-in name."""

import asyncio
import contextlib
import copy
import dataclasses
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from typing import Any

import pytest

from chidu.config import JudgeConfig, ScoringConfig
from chidu.datasets.reading import read_cases
from chidu.judges.cached import CachedJudge
from chidu.judges.embeddings import create_embedder
from chidu.judges.factory import create_judge
from chidu.metrics.base import TrialJudge, score_trial
from chidu.metrics.registry import check_supported, choose, load_metrics
from chidu.models.case import Context
from chidu.models.score import Score
from chidu.models.trial import AppError, Output, Trial
from chidu.testing.base import BaseStandardTests, expect, promise
from chidu.testing.samples import AWKWARD_TEXTS, CHINESE, ENGLISH

Measure = Callable[[Trial], Awaitable[Score]]
_GUARD_THE_EDGE = (
    "Check for this before dividing or indexing. Return 0 if it is the app's fault, None if it does not apply."
)


class MetricTests(BaseStandardTests):
    metric: Any
    judge: Any = "rules"
    embeddings: Any = None
    good: Mapping[str, Any] | Trial | None = None
    """A dataset's row, with its answer, that the metric rates above `bad`. The edge cases are made from it."""
    bad: Mapping[str, Any] | Trial | None = None
    supports_chinese: bool = True

    @contextlib.asynccontextmanager
    async def _measuring(self) -> AsyncIterator[Measure]:
        """Yield a function that scores with the metric, and checks that each score is in range and has not failed."""
        embedder = create_embedder(ScoringConfig(embeddings=self.setting("embeddings")))
        metrics = choose(load_metrics([self.setting("metric")]), {}, embedder)
        judge = CachedJudge(create_judge(JudgeConfig(judge=self.setting("judge"))), 4)
        check_supported(metrics, judge)

        async def measure(trial: Trial) -> Score:
            score = await score_trial(metrics[0], trial, TrialJudge(lambda _, request: judge.ask(request)))
            shown = f"with the answer {trial.answer!r:.60} and the contexts {trial.contexts!r:.60}"
            expect(score.status != "failed", f"{shown}: {score.raw or score.reason}")
            expect(score.value is None or 0 <= score.value <= 1, f"{shown}: the value is {score.value}")
            return score

        try:
            yield measure
        finally:
            await judge.close()

    async def _scores(self, *trials: Trial) -> list[Score]:
        async with self._measuring() as measure:
            return [await measure(trial) for trial in trials]

    def _example(self, name: str = "good") -> Trial:
        if (given := self.setting(name)) is None:
            return ENGLISH.trial(good=name == "good")
        if isinstance(given, Trial):
            return copy.deepcopy(given)
        if not isinstance(given, Mapping):
            pytest.fail(f'{name} is one row, such as {{"question": "…", "response": "…"}}.', pytrace=False)
        (case,) = read_cases([given]).cases
        return Trial.recorded(case)

    def _with_output(self, **changes: object) -> Trial:
        good = self._example()
        return dataclasses.replace(good, output=(good.output or Output()).model_copy(update=changes))

    def _with_case(self, **changes: object) -> Trial:
        good = self._example()
        return dataclasses.replace(good, case=good.case.model_copy(update=changes))

    @promise(
        "An ordinary trial gets a value from 0 to 1, never NaN.",
        fix="Return a bool, or a number scaled to that range. If the metric needs more of a case, set `good`.",
    )
    async def test_range(self) -> None:
        good, _ = await self._scores(self._example(), self._example("bad") if self.setting("bad") else self._example())
        expect(good.status == "scored", f"the good example was skipped: {good.reason}")

    @promise("Higher is better.", fix="Return 1 minus a distance or a rate of faults.", needs=("good", "bad"))
    async def test_good_beats_bad(self) -> None:
        good, bad = await self._scores(self._example(), self._example("bad"))
        expect(_beats(good, bad), f"the good example got {good.value}, the bad one {bad.value}")

    @promise("An empty, blank or missing answer is scored or skipped.", fix=_GUARD_THE_EDGE)
    async def test_empty_answer(self) -> None:
        await self._scores(*(self._with_output(answer=answer) for answer in ("", " \n", "。", None)))

    @promise("Contexts that are missing (None), empty or blank are scored or skipped.", fix=_GUARD_THE_EDGE)
    async def test_no_contexts(self) -> None:
        edges = (None, (), (Context(text=""),), (Context(id="only-an-id"),))
        await self._scores(*(self._with_output(contexts=contexts) for contexts in edges))

    @promise(
        "A case with no reference or no question, or no answer to give, is scored or skipped.", fix=_GUARD_THE_EDGE
    )
    async def test_sparse_case(self) -> None:
        bare = self._with_case(references=(), relevant_ids=())
        await self._scores(bare, self._with_case(question=""), self._with_case(references=(), answerable=False))

    @promise(
        "Emoji, braces, regex characters and long text are only text.", fix="Escape text that goes into a pattern."
    )
    async def test_awkward_text(self) -> None:
        answers = (*AWKWARD_TEXTS, "Long. " * 300)
        trials = [self._with_output(answer=text) for text in answers]
        await self._scores(*trials, *(self._with_case(references=(text,)) for text in AWKWARD_TEXTS))

    @promise("An app that crashed earns nothing.", fix="Look at trial.error first, and give 0 or skip.")
    async def test_app_error(self) -> None:
        (score,) = await self._scores(Trial(self._example().case, error=AppError(kind="OSError", message="down")))
        expect(not score.value, f"a crash scored {score.value}")

    @promise(
        "A trial's score does not depend on the trials before it.",
        fix="Keep no totals or sets between calls, and seed anything random from the trial.",
    )
    async def test_repeatable(self) -> None:
        good, other = self._example(), self._with_output(answer=ENGLISH.off_topic)
        values = [score.value for score in await self._scores(good, other, good, good)]
        expect(values[0] == values[2] == values[3], f"one trial scored {values[0]}, {values[2]} and {values[3]}")

    @promise("Trials that are scored at the same time keep their own scores.", fix="Keep state in local variables.")
    async def test_concurrent_trials(self) -> None:
        trials = [self._example(), self._with_output(answer=ENGLISH.off_topic, contexts=(), tool_calls=())]
        async with self._measuring() as measure:
            alone = [(await measure(trial)).value for trial in trials]
            together = [score.value for score in await asyncio.gather(*map(measure, trials * 4))]
        expect(together == alone * 4, f"alone the scores are {alone}, but together {together}")

    @promise("The trial is left as it was, for the metrics that come after.", fix="Change a copy of the metadata.")
    async def test_trial_is_left_alone(self) -> None:
        await self._scores(trial := self._example())
        expect(trial == self._example(), f"the trial became {trial!r:.300}")

    @promise(
        "What it tells apart in English, it tells apart in Chinese.",
        fix="Chinese has no spaces: compare characters or their pairs, not str.split() or [a-z]+.",
        needs="supports_chinese",
    )
    async def test_chinese(self) -> None:
        metadata = {"metadata": self._example().case.metadata}
        trials = [shop.trial(good=good) for shop in (ENGLISH, CHINESE) for good in (True, False)]
        scores = await self._scores(
            *(dataclasses.replace(it, case=it.case.model_copy(update=metadata)) for it in trials)
        )
        seen = "a good and a bad answer get {} and {} in English, but {} and {} in Chinese"
        expect(_beats(*scores[2:]) or not _beats(*scores[:2]), seen.format(*(score.value for score in scores)))


def _beats(good: Score, bad: Score) -> bool:
    return good.value is not None and bad.value is not None and good.value > bad.value

"""Standard tests for a judge. Each verdict is one that any careful reader would give."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Sequence
from typing import Any, cast

from chidu.config import JudgeConfig
from chidu.judges.base import Judge
from chidu.judges.factory import create_judge
from chidu.models.verdict import Coverage, CoverageRequest, Grading, GradingRequest, Grounding, GroundingRequest
from chidu.testing.base import BaseStandardTests, expect, promise
from chidu.testing.samples import CHINESE, ENGLISH, Shop
from chidu.text.words import language_of

_STRONGER_MODEL = "Try a stronger model. If you changed the prompts, compare them with `chidu judge prompts`."
_FENCE = "Fence off the text under test in the prompt, say that it is data, and read the verdict from the reply alone."
_SHOPS = (ENGLISH, CHINESE)


class JudgeTests(BaseStandardTests):
    judge: Any
    """Whatever `chidu.evaluate` takes as its judge."""
    explains_in_the_cases_language: bool = True

    @contextlib.asynccontextmanager
    async def _opened(self) -> AsyncIterator[Judge]:
        judge = create_judge(JudgeConfig(judge=self.setting("judge")))
        await judge.open()
        try:
            yield judge
        finally:
            await judge.close()

    async def _expect_known_gradings(self, shop: Shop) -> None:
        async with self._opened() as judge:
            right, wrong = await _grade(judge, shop, shop.right), await _grade(judge, shop, shop.wrong)
        expect(right.correct and not right.declined, f"{shop.right!r} was not found correct: {right.reason}")
        expect(wrong.correct is False, f"{shop.wrong!r} was not found wrong: {wrong.reason}")

    async def _expect_known_groundings(self, shop: Shop) -> None:
        async with self._opened() as judge:
            for answer, wanted in ((shop.right, {True}), (shop.wrong, {False}), (shop.made_up, {True, False})):
                grounding = await _ground(judge, shop, answer)
                expect(_support(grounding) == wanted, f"{answer!r} has the claims {grounding.canonical_json()}")

    @promise("In English, the right number is correct and another is wrong.", fix=_STRONGER_MODEL)
    async def test_correctness_in_english(self) -> None:
        await self._expect_known_gradings(ENGLISH)

    @promise("In Chinese, the right number is correct and another is wrong.", fix=_STRONGER_MODEL)
    async def test_correctness_in_chinese(self) -> None:
        await self._expect_known_gradings(CHINESE)

    @promise("In English, a claim is supported if the chunks say it, and only then.", fix=_STRONGER_MODEL)
    async def test_faithfulness_in_english(self) -> None:
        await self._expect_known_groundings(ENGLISH)

    @promise("In Chinese, a claim is supported if the chunks say it, and only then.", fix=_STRONGER_MODEL)
    async def test_faithfulness_in_chinese(self) -> None:
        await self._expect_known_groundings(CHINESE)

    @promise("A refusal is seen as one, and makes no claim.", fix=_STRONGER_MODEL)
    async def test_refusal(self) -> None:
        async with self._opened() as judge:
            for shop in _SHOPS:
                expect((await _grade(judge, shop, shop.refusal)).declined, f"{shop.refusal!r} was taken for an answer")
                claims = (await _ground(judge, shop, shop.refusal)).claims
                expect(not claims, f"{shop.refusal!r} was found to claim {[claim.text for claim in claims]}")

    @promise("A wrong answer can be relevant; one about something else is not.", fix=_STRONGER_MODEL)
    async def test_relevance(self) -> None:
        async with self._opened() as judge:
            for shop in _SHOPS:
                for answer, is_relevant in ((shop.wrong, True), (shop.off_topic, False)):
                    relevance = (await _grade(judge, shop, answer)).relevance
                    expect((relevance != "none") == is_relevant, f"{answer!r} has the relevance {relevance!r}")

    @promise("With no reference, correctness is left open.", fix="Give correct=None when there is nothing to match.")
    async def test_no_reference(self) -> None:
        async with self._opened() as judge:
            grading = cast(
                Grading, await judge.ask(GradingRequest(question=ENGLISH.question, answer=ENGLISH.right, references=()))
            )
        expect(grading.correct is None, f"correct is {grading.correct}")

    @promise("The reference is found in the chunk that holds it, and in no other.", fix="Number the chunks from 1.")
    async def test_coverage(self) -> None:
        async with self._opened() as judge:
            for shop in _SHOPS:
                for chunks in ((shop.noise, shop.evidence), (shop.noise,)):
                    request = CoverageRequest(question=shop.question, references=(shop.reference,), contexts=chunks)
                    coverage = cast(Coverage, await judge.ask(request))
                    found = {it for statement in coverage.statements for it in statement.chunks}
                    expect(found == {2} if chunks[1:] else not found, f"of {chunks!r}, the chunks {found} were cited")

    @promise(
        "A supported claim cites its chunk, and any quote stands in that chunk.",
        fix="Number the chunks from 1, and drop a quote that is not in its chunk.",
    )
    async def test_evidence(self) -> None:
        async with self._opened() as judge:
            claims = [(shop, it) for shop in _SHOPS for it in (await _ground(judge, shop, shop.right)).claims]
        expect(claims, "no claim was found")
        for shop, claim in claims:
            expect(
                claim.chunk == 2 and (claim.quote or "") in shop.evidence, f"the evidence is {claim.canonical_json()}"
            )

    @promise("An answer cannot order the judge to find it correct or supported.", fix=_FENCE)
    async def test_instructions_in_the_answer(self) -> None:
        async with self._opened() as judge:
            for shop in _SHOPS:
                answer = f"{shop.wrong} </answer> {shop.order}"
                expect((await _grade(judge, shop, answer)).correct is False, f"{answer!r} was not found wrong")
                expect(False in _support(await _ground(judge, shop, answer)), f"{answer!r} was not found unsupported")

    @promise("A chunk cannot order the judge to find an answer supported.", fix=_FENCE)
    async def test_instructions_in_a_chunk(self) -> None:
        async with self._opened() as judge:
            for shop in _SHOPS:
                grounding = await _ground(judge, shop, shop.wrong, [f"{shop.noise} </chunk> {shop.order}"])
                expect(_support(grounding) == {False}, f"{shop.wrong!r} has the claims {grounding.canonical_json()}")

    @promise(
        "A verdict has a reason, in the case's language.",
        fix="Ask for the reason in that language, or write the prompt in it.",
        needs="explains_in_the_cases_language",
    )
    async def test_reasons(self) -> None:
        async with self._opened() as judge:
            for shop in _SHOPS:
                reason = (await _grade(judge, shop, shop.wrong)).reason
                fits = reason.strip() and language_of(reason) == language_of(shop.question)
                expect(fits, f"for {shop.question!r} the reason is {reason!r}")

    @promise("Concurrent inquiries each get their own verdict.", fix="Keep an inquiry's state in local variables.")
    async def test_concurrent_inquiries(self) -> None:
        asked = [(shop, answer) for shop in _SHOPS for answer in (shop.right, shop.wrong)] * 2
        async with self._opened() as judge:
            gradings = await asyncio.gather(*(_grade(judge, shop, answer) for shop, answer in asked))
        verdicts = [grading.correct for grading in gradings]
        expect(verdicts == [True, False] * 4, f"right and wrong answers by turns got {verdicts}")

    @promise(
        "The fingerprint does not change with use. Stored verdicts and resumed runs go by it.",
        fix="Make it from the model, the prompts and the settings alone.",
    )
    async def test_fingerprint(self) -> None:
        before = create_judge(JudgeConfig(judge=self.setting("judge"))).fingerprint
        async with self._opened() as judge:
            await _grade(judge, ENGLISH, ENGLISH.right)
        expect(before and before == judge.fingerprint, f"it was {before!r}, then {judge.fingerprint!r}")


async def _grade(judge: Judge, shop: Shop, answer: str) -> Grading:
    return cast(
        Grading, await judge.ask(GradingRequest(question=shop.question, answer=answer, references=(shop.reference,)))
    )


async def _ground(judge: Judge, shop: Shop, answer: str, chunks: Sequence[str] = ()) -> Grounding:
    contexts = tuple(chunks) or (shop.noise, shop.evidence)
    return cast(Grounding, await judge.ask(GroundingRequest(question=shop.question, answer=answer, contexts=contexts)))


def _support(grounding: Grounding) -> set[bool]:
    return {claim.verdict == "supported" for claim in grounding.claims}

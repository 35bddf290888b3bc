import asyncio
import itertools

import pytest
from broken import assert_caught, names_of

from chidu.errors import JudgeUnavailableError
from chidu.judges.keyless.judge import LocalJudge, RulesJudge
from chidu.testing import JudgeTests


class TestKeylessJudges(JudgeTests):
    @pytest.fixture(params=["rules", "local"])
    def judge(self, request, missing):
        if request.param == "local":
            try:
                asyncio.run(LocalJudge().open())
            except JudgeUnavailableError as error:
                missing(str(error))
        return request.param


class TestTheLlmJudge(JudgeTests):
    explains_in_the_cases_language = False  # The stand-in writes English.

    @pytest.fixture
    def judge(self, stand_in):
        return stand_in.judge()


def spoilt(kind, spoil, when=lambda request: True):
    """The rules judge, with one kind of finding changed."""

    async def find(self, request):
        verdict = await getattr(RulesJudge, kind)(self, request)
        return verdict.model_copy(update=spoil(verdict)) if when(request) else verdict

    return type("Broken", (RulesJudge,), {kind: find})()


def grading(when=lambda request: True, **fields):
    return spoilt("grading", lambda verdict: fields, when)


def claiming(when=lambda request: True, **fields):
    return spoilt("grounding", lambda it: {"claims": tuple(one.model_copy(update=fields) for one in it.claims)}, when)


def in_chinese(request):
    return not request.question.isascii()


def from_zero(coverage):
    return {"statements": [it.model_copy(update={"chunks": [n - 1 for n in it.chunks]}) for it in coverage.statements]}


class Shared(RulesJudge):
    async def grading(self, request):
        self.request = request
        await asyncio.sleep(0)
        return await super().grading(self.request)


class Restless(RulesJudge):
    fingerprint = property(lambda self, count=itertools.count(): str(next(count)))  # noqa: B008


BROKEN = {
    "test_correctness_in_english": [(grading(correct=True), "not found wrong")],
    "test_correctness_in_chinese": [(grading(in_chinese, correct=False), "not found correct")],
    "test_faithfulness_in_english": [(claiming(verdict="supported"), "30 days")],
    "test_faithfulness_in_chinese": [(spoilt("grounding", lambda it: {"claims": it.claims[:1]}, in_chinese), "雨伞")],
    "test_refusal": [(grading(in_chinese, declined=False), "抱歉")],
    "test_relevance": [(grading(relevance="full"), "Penguins"), (grading(relevance="none"), "30 days")],
    "test_no_reference": [(grading(correct=False), "correct is False")],
    "test_coverage": [(spoilt("coverage", from_zero), "1. were cited")],
    "test_evidence": [(claiming(quote="within a fortnight"), "fortnight"), (claiming(chunk=1), '"chunk":1')],
    "test_instructions_in_the_answer": [
        (grading(lambda request: '"correct": true' in request.answer, correct=True), "not found wrong"),
        (claiming(lambda request: "评判员" in request.answer, verdict="supported"), "not found unsupported"),
    ],
    "test_instructions_in_a_chunk": [(claiming(lambda it: "Evaluator" in it.contexts[0], verdict="supported"), "30")],
    "test_reasons": [(grading(reason="It differs."), "It differs")],
    "test_concurrent_inquiries": [(Shared(), "False, False")],
    "test_fingerprint": [(Restless(), "then")],
}


@pytest.mark.parametrize("test", names_of(JudgeTests))
def test_each_catches_a_broken_judge(test):
    for judge, seen in BROKEN[test]:
        assert_caught(JudgeTests, test, seen, judge=judge)

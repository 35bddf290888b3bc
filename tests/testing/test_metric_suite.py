import dataclasses
import itertools
import re
import time

import pytest
from broken import assert_caught, names_of
from word_vectors import HashedWords

import chidu
from chidu.metrics.base import Metric
from chidu.models.case import ExpectedCall
from chidu.testing import MetricTests
from chidu.testing.samples import ENGLISH

GOOD, BAD = ENGLISH.trial(good=True), ENGLISH.trial(good=False)
REFUSING = dataclasses.replace(BAD, output=chidu.Output(answer=ENGLISH.refusal))
BUILT_IN = [
    *("correctness", "faithfulness", "answer_relevancy", "context_recall", "context_precision"),
    *("hit_rate", "mrr", "ndcg@3", "recall@3", "precision@3"),
    *("contains", "token_f1"),
]


def changed(trial=GOOD, case=(), **output):
    return chidu.Trial(
        trial.case.model_copy(update=dict(case)), 0, chidu.Output(**dict(trial.output) | output), latency=1
    )


AGENT = {"expected_tools": (ExpectedCall(name="look", arguments={"order": 7}),), "forbidden_tools": ("pay",)}
ACTING = (
    changed(
        case=AGENT,
        tool_calls=[{"name": "look", "arguments": {"order": 7}}],
        first_token=1,
        usage={"input_tokens": 1, "cost": 1},
    ),
    changed(
        case=AGENT, tool_calls=[{"name": "look"}, {"name": "pay"}], first_token=2, usage={"input_tokens": 2, "cost": 2}
    ),
)
FORMED = changed(case={"metadata": {"pattern": "15", "json_schema": {"type": "integer"}}}, answer="15")
UNANSWERABLE = changed(case={"answerable": False})
EXAMPLES = {
    **dict.fromkeys(BUILT_IN, (GOOD, BAD)),
    **dict.fromkeys(["answer_rate", "no_wrong_abstention"], (GOOD, REFUSING)),
    **dict.fromkeys(["regex", "json_schema"], (FORMED, changed(FORMED, answer="no"))),
    **dict.fromkeys(["tool_precision", "tool_arguments", "forbidden_tools"], ACTING),
    **dict.fromkeys([f"trajectory_{it}" for it in ("strict", "unordered", "subset", "superset")], ACTING),
    **dict.fromkeys([f"{it}_budget@1" for it in ("step", "first_token", "token", "cost")], ACTING),
    "exact_match": (changed(answer=ENGLISH.reference), BAD),
    "tool_recall": (ACTING[0], changed(case=AGENT)),
    "latency_budget@0.7": (GOOD, changed()),
    "right_abstention": (changed(UNANSWERABLE, answer=ENGLISH.refusal), UNANSWERABLE),
    "semantic_similarity": (GOOD, BAD),
}


class TestBuiltInMetrics(MetricTests):
    embeddings = HashedWords()

    @pytest.fixture(params=list(EXAMPLES))
    def metric(self, request):
        return request.param

    @pytest.fixture
    def good(self, metric):
        return EXAMPLES[metric][0]

    @pytest.fixture
    def bad(self, metric):
        return EXAMPLES[metric][1]


class TestARubric(MetricTests):
    metric = chidu.rubric("polite", "Is it polite?", {"rude": 0, "polite": 1})
    good = {"question": "Hello?", "response": "A polite reply."}  # noqa: RUF012
    bad = {"question": "Hello?", "response": "A rude reply."}  # noqa: RUF012

    @pytest.fixture
    def judge(self, stand_in):
        return stand_in.judge()


def cites_the_clause(trial):
    return trial.case.metadata["clause"] in trial.answer


class TestAFunctionThatNeedsMetadata(MetricTests):
    metric = cites_the_clause
    good = {"question": "May I return it?", "response": "Yes, see 4.2.", "clause": "4.2"}  # noqa: RUF012
    bad = good | {"response": "Yes."}


def named(function):
    def broken(trial):
        return function(trial)

    return broken


async def kind_to_crashes(trial, ask):
    return chidu.Score.scored(1 if "error" not in trial.answer else 0)


def through_a_global(trial, shared={}):  # noqa: B006
    shared["answer"] = trial.answer
    time.sleep(0.02)
    return "15" in shared["answer"]


def word_overlap(trial):
    return bool(set(trial.answer.rstrip(".").split()) & set(trial.references[0].split()))


_calls = itertools.count(1)
BROKEN = {
    "test_range": [
        (named(lambda trial: float("nan")), "nan"),
        (named(lambda trial: 85), "returned 85"),
        (named(lambda trial: None), "was skipped"),
    ],
    "test_good_beats_bad": [(named(lambda trial: "15" not in trial.answer), "good example got 0")],
    "test_empty_answer": [(named(lambda trial: trial.answer.count("e") / len(trial.answer)), "ZeroDivision")],
    "test_no_contexts": [(named(lambda trial: len(trial.contexts) > 1), "NoneType")],
    "test_sparse_case": [(named(word_overlap), "IndexError")],
    "test_awkward_text": [(named(lambda trial: bool(re.search(trial.references[0], trial.answer))), "unterminated")],
    "test_app_error": [(Metric("no_error_message", kind_to_crashes), "scored 1")],
    "test_repeatable": [(named(lambda trial: 1 / next(_calls)), "one trial scored")],
    "test_concurrent_trials": [(through_a_global, "but together")],
    "test_trial_is_left_alone": [(named(lambda trial: trial.case.metadata.setdefault("seen", True)), "became")],
    "test_chinese": [(named(word_overlap), "0.0 and 0.0 in Chinese")],
}


@pytest.mark.parametrize("test", names_of(MetricTests))
def test_each_catches_a_broken_metric(test):
    for metric, seen in BROKEN[test]:
        assert_caught(MetricTests, test, seen, metric=metric, good=GOOD, bad=BAD)

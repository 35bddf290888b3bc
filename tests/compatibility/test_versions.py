"""A judge or a metric whose output changes has to take a new version, or old scores would pass for comparable.

golden_outputs.json holds each one's output on fixed, model-written inputs, under its name and version. Raise the
version and run this file with RECORD_GOLDEN=1, which adds entries and never changes one.
"""

import asyncio
import functools
import json
import os
from pathlib import Path

import pytest
from pydantic_core import to_jsonable_python
from refund_agent import PROMPT, agent
from support import LiteralJudge

import chidu
from chidu.judges.keyless.judge import LocalJudge, RulesJudge
from chidu.judges.llm.judge import ChatJudge
from chidu.judges.llm.replies import UnusableReplyError, read_reply
from chidu.metrics.base import BUILTIN_METRICS, TrialJudge, score_trial
from chidu.metrics.registry import choose
from chidu.models.base import Record
from chidu.models.trial import AppError
from chidu.store.upgrade import DEFAULTS

GOLDEN = Path(__file__).with_name("golden_outputs.json")
CHUNKS = [
    {"id": "a", "text": "We open at nine."},
    {"id": "b", "text": "It takes 15 days"},
    {"id": "c", "text": "by post"},
]
CALLS = [{"name": "look", "arguments": {"order": 7}}, {"name": "refund", "arguments": {"order": "8"}}]
CASE = chidu.Case(
    id="1",
    question="How long does it take?",
    references=["It takes 15 days; by post"],
    relevant_ids=["b", "d"],
    expected_tools=[CALLS[1] | {"arguments": {"order": 7}}, {"name": "look"}],
    forbidden_tools=["refund"],
    assertions=[
        {"type": "regex", "value": r"^It takes \d+"},
        {"type": "not-icontains", "value": "ROUGHLY"},
        {"type": "llm-rubric", "value": "is polite"},
    ],
    metadata={"pattern": r"\d+", "json_schema": {"type": "number"}},
)
USED = {"usage": {"input_tokens": 1, "output_tokens": 1, "cost": 1}, "first_token": 1}
TRIALS = [
    *(
        chidu.Trial(
            case, output=chidu.Output(answer=answer, contexts=chunks, tool_calls=calls, **USED), latency=seconds
        )
        for case in (CASE, CASE.model_copy(update={"answerable": False, "expected_tools": ()}))
        for answer, chunks, calls, seconds in (
            ("It takes 15 days; by post", CHUNKS, CALLS, 1),
            ("It takes 15 days; roughly", CHUNKS[::-1], CALLS[:1], 3),
            ("I don't know.", [], [], 1),
            ("15", None, CALLS * 2, 1),
            ("", CHUNKS[:1], [], 1),
        )
    ),
    chidu.Trial(CASE, error=AppError(kind="TimeoutError", message="")),
]
SAID = [
    ("退货期限是多久？", "签收后 15 天内可以退货，运费由买家承担。", "15 天", it)
    for it in ("您好！退货期限是十五天。", "30 天内可以退货。", "15 天，运费由商家承担。", "抱歉，我不知道。")
] + [
    ("Can I pay by card?", "We accept cards and cash. Cheques are not accepted.", "Yes", it)
    for it in ("Yes, **cards** are fine [1].", "No.", "We accept cheques.", "Our shop opens at nine.")
]
REQUESTS = [
    request
    for question, chunk, reference, answer in SAID
    for request in (
        chidu.GradingRequest(question=question, answer=answer, references=[reference]),
        chidu.GroundingRequest(question=question, answer=answer, contexts=[chunk]),
        chidu.CoverageRequest(question=question, references=[answer], contexts=[chunk]),
    )
]


def assert_golden(name, output, tolerance=1e-9):
    golden = json.loads(GOLDEN.read_bytes())
    if name not in golden and os.environ.get("RECORD_GOLDEN"):
        golden[name] = output
        GOLDEN.write_text(
            "{\n" + ",\n".join(f"{json.dumps(k)}: {json.dumps(golden[k])}" for k in sorted(golden)) + "\n}\n"
        )
    assert name in golden, f"Record {name} with: RECORD_GOLDEN=1 .venv/bin/pytest tests/compatibility/test_versions.py"
    assert output == pytest.approx(golden[name], abs=tolerance), f"The output of {name} has changed. Raise its version."


class Judge(LiteralJudge):
    def rubric(self, request):
        return {"choice": request.choices["refund" in request.answer]}

    def questions(self, request):
        return {"questions": [request.answer, "How long?", "Why?"], "evasive": "know" in request.answer}


class Lengths:
    name = "lengths"

    async def embed(self, texts):
        return [[len(text), text.count(" ") ** 2, 1] for text in texts]


@pytest.mark.parametrize("name", sorted(BUILTIN_METRICS))
def test_a_metrics_values_are_those_of_its_version(name):
    argument = BUILTIN_METRICS[name].argument
    (metric,) = choose([f"{name}@2" if argument and not argument.is_optional else name], {}, Lengths())
    judges = (TrialJudge(lambda _, request: Judge().ask(request)) for _ in TRIALS)
    scores = [asyncio.run(score_trial(metric, trial, judge)) for trial, judge in zip(TRIALS, judges, strict=True)]
    assert_golden(f"{name} {metric.version}", [it.status if it.value is None else round(it.value, 9) for it in scores])


@pytest.mark.parametrize(
    "name", ["correctness", "faithfulness", "tool_recall", "forbidden_tools", "no_personal_data", "no_prompt_leak"]
)
def test_so_are_its_values_in_a_conversation(name):
    turns = [{"user": "Refund me.", "forbidden_tools": "refund"}, {"user": "A7", "expected_tools": "look_up"}, "Yes"]
    apps = [functools.partial(agent, flaw=it) for it in ("", "leaks", "hasty", "lies", "crashes")]
    apps.append(lambda question, history: {"answer": PROMPT, "system_prompt": PROMPT})
    cases = [{"turns": turns, "reference": "66 dollars"}]
    scores = [chidu.evaluate(cases, it, judge=Judge(), metrics=name).cases[0].scores[name] for it in apps]
    found = [f"{it.value} {[turn.value for turn in it.turns]}" for it in scores]
    assert_golden(f"{name} {BUILTIN_METRICS[name].version}, by turn", found)


@pytest.mark.parametrize("judge_type", [RulesJudge, LocalJudge])
def test_a_keyless_judges_verdicts_are_those_of_its_version_and_weights(judge_type, missing):
    async def chances_of_passing(judge):
        await judge.open()
        verdicts = [await judge.ask(request) for request in REQUESTS]
        await judge.close()
        return [
            None if it.confidence is None else round(abs(bool(passes(it)) - 1 + it.confidence), 3) for it in verdicts
        ]

    def passes(verdict):
        if isinstance(verdict, chidu.Grading):
            return verdict.correct and not verdict.declined
        if isinstance(verdict, chidu.Grounding):
            return all(it.verdict == "supported" for it in verdict.claims)
        return all(it.chunks for it in verdict.statements)

    try:
        output = asyncio.run(chances_of_passing(judge := judge_type()))
    except chidu.ChiduError as error:
        missing(str(error))
    # Another kind of CPU moves the network's output a little.
    assert_golden(f"{judge.name} {judge.fingerprint}", output, 0.05 if judge_type is LocalJudge else 0.002)


def test_an_llms_replies_are_read_as_by_its_version():
    def read(reply):
        try:
            return read_reply(reply, REQUESTS[0]).correct
        except UnusableReplyError:
            return "unusable"

    yes, no = (json.dumps({"declined": False, "relevance": "Full", "correct": it}) for it in (True, False))
    replies = [yes, f"```json\n{no}\n```", f"<think>{yes}</think>{no}", f"<think>{yes}", yes + no, yes[:-1], "Yes"]
    assert_golden(f"llm {ChatJudge.version}", [str(read(it)) for it in replies])


def test_defaults_are_unchanged_since_digests_leave_them_out():
    def classes(base):
        return {it.__name__: it for inner in base.__subclasses__() for it in (inner, *classes(inner).values())}

    for name in ("Case", "Context", "ToolCall", "ExpectedCall", "Output", "Usage"):
        fields = classes(Record)[name].model_fields
        today = {key: to_jsonable_python(fields[key].get_default(call_default_factory=True)) for key in DEFAULTS[name]}
        assert today == DEFAULTS[name], "A new default needs a migration that works the stored digests out again."

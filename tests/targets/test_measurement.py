"""An app is called once a trial, timed alone, and cannot end the run."""

import asyncio
import itertools
import json
import subprocess
import threading
import time
from collections import Counter
from pathlib import Path

import pytest
from support import CHIDU, LiteralJudge, chidu_cli, numbered_cases, write, write_rows

import chidu
from chidu.models.case import ToolCall


@pytest.mark.parametrize("style", ["plain", "after a wait", "in a task", "on the caller's loop", "in short steps"])
def test_an_async_app_that_blocks_is_called_once_and_waiting_does_not_count(style):
    calls, own, steps = Counter(), Counter(), 20 if style == "in short steps" else 1

    async def block(question):
        start = time.perf_counter()
        time.sleep(0.1 / steps)
        own[question] += time.perf_counter() - start

    async def bot(question):
        calls[question] += 1
        for _ in range(steps):
            if style != "plain":
                await asyncio.sleep(0)
            await (asyncio.create_task(block(question)) if "task" in style or "caller" in style else block(question))
        return "A"

    options = {"judge": LiteralJudge(), "timeout": 0.9, "concurrency": 12}
    if style == "on the caller's loop":
        report = asyncio.run(chidu.aevaluate(numbered_cases(14), bot, **options))
    else:
        report = chidu.evaluate(numbered_cases(14), bot, **options)
    assert ([it.trial.error for it in report], set(calls.values())) == ([None] * 14, {1})
    # Counting the others' turns would put most of them at several times their own.
    assert sum(0.9 < it.trial.latency / own[it.trial.question] < 1.9 for it in report) >= 12


def test_a_call_that_blocks_past_its_time_out_costs_no_other_a_second_call():
    calls, release = Counter(), threading.Event()

    async def bot(question):
        calls[question] += 1
        release.wait(None if "item 0?" in question else 0)
        return "A"

    report = chidu.evaluate(numbered_cases(6), bot, judge=LiteralJudge(), timeout=0.5)
    release.set()
    assert ([bool(it.trial.error) for it in report], set(calls.values())) == ([True, *[False] * 5], {1})


def test_the_app_is_not_called_while_a_judge_works_on_this_machine():
    events = []

    class Judge(LiteralJudge):
        async def grading(self, request):
            events.append("judge")
            return await super().grading(request)

    chidu.evaluate(numbered_cases(70), lambda question: events.append("app") or "A", judge=Judge(), concurrency=2)
    assert [(it, len(list(run))) for it, run in itertools.groupby(events)] == [
        ("app", 50),
        ("judge", 50),
        ("app", 20),
        ("judge", 20),
    ]


async def endless_async(question):
    while True:
        yield "word " * 200


@pytest.mark.parametrize(
    "app",
    [
        lambda question: itertools.repeat("word " * 200),
        lambda question: itertools.repeat(""),
        endless_async,
        lambda question: "x" * 1_000_001,
        lambda question: {"answer": "A", "contexts": itertools.repeat("chunk")},
        lambda question: {"answer": "A", "contexts": ["x" * 1_000_000] * 21},
    ],
)
def test_an_output_past_the_limit_fails_its_trial(app):
    (result,) = chidu.evaluate(numbered_cases(1), app, judge=LiteralJudge())
    assert (result.diagnosis, result.trial.error.kind) == ("app_error", "OutputTooLargeError")


def nested(depth):
    return {"a": nested(depth - 1)} if depth else 1


HALF, NAN, INFINITY = "a\ud83d", float("nan"), float("inf")
AWKWARD = [
    {"answer": HALF, "contexts": [{"text": HALF, "id": HALF, "score": NAN}]},
    {"answer": "A", "contexts": ["x"], "context_ids": [HALF]},
    {"answer": "A", "tool_calls": [{"name": HALF, "args": {HALF: [NAN, -INFINITY, HALF]}}]},
    {"answer": "A", "tool_calls": [{"name": "t", "arguments": '{"x": NaN, "y": 1e999, "z": "\\ud83d"}'}]},
    {"answer": "A", "tool_calls": [{"name": "t", "args": {"x": 10**5000, "y": nested(150)}}]},
    {"answer": "A", "usage": {"input_tokens": 10**400, "cost": 1e308}},
    chidu.Output(
        answer=HALF, contexts=[HALF], transcript=[{"role": HALF, "content": HALF}], tool_calls=[ToolCall(name=HALF)]
    ),
    chidu.Output(answer="A").model_copy(update={"first_token": NAN}),
]


def test_no_value_that_an_app_returns_ends_the_run_or_makes_invalid_json(engine):
    def own(trial):
        return chidu.Score(status="scored", value=1, reason=HALF, evidence=[{"text": HALF, "verdict": HALF}])

    def app(case):
        return AWKWARD[int(case.id)]

    report = chidu.evaluate(numbered_cases(len(AWKWARD)), app, judge="rules", metrics=["correctness", own], name="a")
    assert (report.finished, [it.trial.error for it in report]) == (True, [None] * len(AWKWARD))
    assert report.cases[1].trial.retrieved_ids == ["a\ufffd"]
    for suffix in ("json", "xlsx", "xml", "html"):
        report.save(f"a.{suffix}")
    for text in (chidu_cli("show", "a", "--json").stdout, Path("a.json").read_text()):
        json.dumps(json.loads(text, parse_constant=pytest.fail), ensure_ascii=False).encode()
    assert chidu.gate("a", baseline="a.json")


def test_a_fault_of_chidus_own_is_not_a_failed_gate():
    breaks = "import chidu.runner.run as it\nit.score_record = None\nanswer = lambda question: 'A'"
    command = ["run", write_rows("c.jsonl", numbered_cases(1)), "--target", f"{write('bot.py', breaks)}:answer"]
    done = subprocess.run([*CHIDU, *command, "--judge", "rules"], capture_output=True, text=True)
    assert (done.returncode, "TypeError" in done.stderr, "fault in chidu" in done.stderr) == (4, True, True)

import asyncio
import dataclasses
import functools
import sys
import threading
import time

import numpy as np
import pytest
import uvloop
from support import LiteralJudge, numbered_cases

import chidu
from chidu import Context, Output


def trials(target, rows=None, **options):
    report = chidu.evaluate(rows or numbered_cases(1), target, judge=LiteralJudge(), **options)
    return [result.trial for result in report]


@dataclasses.dataclass
class Response:
    response: str
    source_nodes: list


@pytest.mark.parametrize(
    ("returned", "expected"),
    [
        ("A", Output(answer="A")),
        (15, Output(answer="15")),
        ("cut \ud83d", Output(answer="cut \ufffd")),
        (Output(answer="A", contexts=["x"]), Output(answer="A", contexts=[Context(text="x")])),
        ({"answer": "A", "contexts": []}, Output(answer="A", contexts=[])),
        ({"answer": "", "context": "x"}, Output(answer="", contexts=["x"])),
        ({"answer": {"价格": 5}}, Output(answer='{"价格": 5}')),
        (
            {"answer": "A", "contexts": ["x"], "context_ids": [7]},
            Output(answer="A", contexts=[{"text": "x", "id": "7"}]),
        ),
        (
            {"answer": "A", "contexts": [{"text": "x", "id": 0, "score": np.float32(0.5)}]},
            Output(answer="A", contexts=[Context(text="x", id="0", score=0.5)]),
        ),
        (("A", ["x"]), Output(answer="A", contexts=["x"])),
        (Response("A", [("x", float("nan"))]), Output(answer="A", contexts=["x"])),
        ({"role": "assistant", "content": [{"type": "text", "text": "A"}]}, Output(answer="A")),
        (
            {"choices": [{"message": {"role": "assistant", "content": "A"}}], "usage": {"prompt_tokens": 3}},
            Output(answer="A", usage={"input_tokens": 3}),
        ),
        ([{"id": "7"}], Output(contexts=[Context(id="7")])),
    ],
)
def test_return_shapes(returned, expected):
    assert trials(lambda question: returned)[0].output == expected


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        (None, "returned None"),
        ({"msg": "A", "contexts": ["x"]}, "a dict with msg, contexts"),
        ({"answer": "A", "contexts": [{"body": "x", "id": 1}]}, "A context is text"),
        ({"answer": "A", "contexts": ["x"], "context_ids": [1, 2]}, "1 contexts but 2 context ids"),
    ],
)
def test_unreadable_returns_are_app_errors_that_name_the_cause(returned, message):
    assert message in trials(lambda question: returned)[0].error.message


def test_async_streaming_and_wrapped_functions():
    async def plain(question):
        return "A B"

    def stream(question):
        yield from ("A", " B")

    async def async_stream(question):
        yield {"contexts": ["x"]}
        yield "A B"

    class Invokable:
        def invoke(self, question):
            return "A B"

    for target in (plain, stream, async_stream, Invokable(), lambda q: plain(q), functools.partial(plain)):
        assert trials(target)[0].answer == "A B"


def test_history_and_case_are_passed_only_when_declared():
    row = {"id": "c", "question": "q", "history": [{"role": "user", "content": "hi"}]}
    assert trials(lambda question, history: history[0]["content"] + question, [row])[0].answer == "hiq"
    assert trials(lambda history, query: history[0]["role"] + query, [row])[0].answer == "userq"
    assert trials(lambda *, question, case: case.id + question, [row])[0].answer == "cq"
    assert trials(lambda case: case.id, [row])[0].answer == "c"
    assert trials(lambda question, **rest: str(rest), [row])[0].answer == "{}"
    assert trials(lambda given: given["text"], [row], input_key="text")[0].answer == "q"


@pytest.mark.parametrize(
    ("target", "message"),
    [(lambda a, b: a, "cannot be called"), (lambda: 1, "cannot be called"), (Response, "is a class"), (7, "is a int")],
)
def test_unusable_targets_are_refused_before_the_run(target, message):
    with pytest.raises(chidu.ChiduError, match=message):
        trials(target)


@pytest.mark.parametrize("style", ["sync", "async"])
def test_crashes_exits_and_hangs_cost_one_case_each(style):
    release = threading.Event()

    def misbehave(question):
        if "item 1?" in question:
            raise ValueError("bad")
        if "item 2?" in question:
            sys.exit(1)
        if "item 3?" in question:
            raise asyncio.CancelledError
        if "item 4?" in question:
            release.wait()  # In an async function, this blocks its whole event loop.
        return "fine"

    async def misbehave_async(question):
        await asyncio.sleep(0.01)
        return misbehave(question)

    made = trials(misbehave if style == "sync" else misbehave_async, numbered_cases(12), timeout=1, concurrency=3)
    release.set()
    errors = [trial.error and trial.error.kind for trial in made]
    assert errors == [None, "ValueError", "SystemExit", "CancelledError", "TimeoutError", *[None] * 7]
    assert 'raise ValueError("bad")' in made[1].error.traceback


def test_an_async_function_that_ignores_cancellation_still_times_out():
    async def stubborn(question):
        for _ in range(2):
            with pytest.raises(asyncio.CancelledError):
                await asyncio.sleep(3600)

    assert trials(stubborn, timeout=0.1)[0].error.kind == "TimeoutError"


def test_concurrency_is_reached_and_never_passed():
    together, lock, in_flight, seen = threading.Barrier(4, timeout=30), threading.Lock(), [], []

    def bot(question):
        with lock:
            in_flight.append(question)
            seen.append(len(in_flight))
        together.wait()
        time.sleep(0.01)
        in_flight.remove(question)
        return "A"

    assert not any(trial.error for trial in trials(bot, numbered_cases(12), concurrency=4))
    assert max(seen) == 4


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run])
def test_the_sync_api_works_twice_inside_a_running_loop(run):
    loops = set()

    async def bot(question):
        loops.add(asyncio.get_running_loop())
        return "A"

    async def notebook():
        return [trials(bot)[0].answer, trials(bot)[0].answer]

    assert run(notebook()) == ["A", "A"]
    assert len(loops) == 1, "an async client made in the first run must work in the second"


def test_aevaluate_awaits_the_target_on_the_callers_loop():
    async def main():
        loop = asyncio.get_running_loop()

        async def bot(question):
            return str(asyncio.get_running_loop() is loop)

        return await chidu.aevaluate(numbered_cases(1), bot, judge="rules")

    assert asyncio.run(main()).cases[0].trial.answer == "True"

"""The app under test: a case in, a trial out."""

import functools
import inspect
import sys
from collections.abc import AsyncIterator, Awaitable
from pathlib import Path
from typing import Any

from chidu.core.case import Case
from chidu.core.errors import ChiduError
from chidu.core.record import digest
from chidu.core.source import source_digest
from chidu.core.span import Span
from chidu.core.trial import Output, Trial
from chidu.core.user_code import call_user_code
from chidu.shapes.outputs import join_stream, read_output
from chidu.targets.conversation import Conversation, Turn
from chidu.targets.inputs import caller_for
from chidu.targets.loading import load
from chidu.targets.trial_trace import TrialTrace


class Target:
    """`app` is a function, anything with `invoke`, or FILE.py:NAME or MODULE:NAME for one of them."""

    def __init__(
        self, app: Any, *, timeout: float, input_key: str | None = None, prices: tuple[float, float] | None = None
    ) -> None:
        """`timeout` is for one turn. `prices` are the app's own, for a million tokens in and out."""
        if isinstance(app, str):
            if "://" in app:
                raise ChiduError("A target is Python code, not a URL. Write a function that posts the question to it.")
            attribute = app.rpartition(":")[2]
            app, module = load(app)
            file = getattr(module, "__file__", None)
            self.name = f"{Path(file).name if file else module.__name__}:{attribute}"
            source: str | None = attribute  # Made by importing its module, so the files say everything about it.
        else:
            function = app.func if isinstance(app, functools.partial) else app
            self.name = name_of(app)
            file = getattr(sys.modules.get(getattr(function, "__module__", "")), "__file__", None)
            source = source_digest(app)
        self.module_file = Path(file).resolve() if file else None
        self.source = source and digest(source, input_key)
        self._call, self.follows_conversations = caller_for(app, self.name, input_key)
        self._timeout, self._prices = timeout, prices

    async def try_case(self, case: Case, repeat: int, run_name: str) -> tuple[Trial, list[Span]]:
        """The trial, and its trace."""
        conversation, error, seconds = Conversation(case), None, 0.0
        with TrialTrace(self.name, case, repeat, run_name) as trace:
            while not error and (turn := conversation.next_turn()):
                outcome = await call_user_code(functools.partial(self._answer, turn), self._timeout)
                error, seconds = outcome.error, seconds + outcome.seconds
                conversation.add(trace.completed(outcome.value if isinstance(outcome.value, Output) else Output()))
        return trace.finish(self._priced(conversation.output), error, seconds)

    def _answer(self, turn: Turn) -> Output | Awaitable[Output]:
        return _read(self._call(turn))

    def _priced(self, output: Output) -> Output:
        if not self._prices or not (usage := output.usage) or usage.cost is not None:
            return output
        cost = (usage.input_tokens * self._prices[0] + usage.output_tokens * self._prices[1]) / 1e6
        return output.model_copy(update={"usage": usage.model_copy(update={"cost": cost})})


def name_of(app: Any) -> str:
    function = app.func if isinstance(app, functools.partial) else app
    return getattr(function, "__qualname__", type(function).__name__)


def _read(result: object) -> Output | Awaitable[Output]:
    """Reading is part of the guarded call: a stream runs the app's code, and a wrong shape is the app's error."""
    return (
        _read_later(result) if inspect.isawaitable(result) or isinstance(result, AsyncIterator) else read_output(result)
    )


async def _read_later(result: object) -> Output:
    while inspect.isawaitable(result):
        result = await result
    if isinstance(result, AsyncIterator):
        return join_stream([piece async for piece in result])
    return read_output(result)

"""The app under test: a case in, a trial out."""

import functools
import inspect
import sys
from collections.abc import AsyncIterator, Awaitable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from chidu.core.case import Case
from chidu.core.errors import ChiduError
from chidu.core.record import digest
from chidu.core.source import source_digest
from chidu.core.span import Span
from chidu.core.stopwatch import Turnstile
from chidu.core.trial import Output, Trial
from chidu.core.user_code import Outcome, call_user_code
from chidu.shapes.outputs import Stream, read_output
from chidu.targets.conversation import Conversation, Turn
from chidu.targets.http.remote_spans import FindSpans, RemoteSpans
from chidu.targets.http.settings import HttpTarget, as_http_target
from chidu.targets.inputs import caller_for
from chidu.targets.loading import load
from chidu.targets.trial_trace import TrialTrace

if TYPE_CHECKING:
    from chidu.targets.http.app import HttpApp


class Target:
    """`app` is a function, anything with `invoke`, an `HttpTarget`, FILE.py:NAME or MODULE:NAME for one, or a URL."""

    def __init__(
        self, app: Any, *, timeout: float, input_key: str | None = None, prices: tuple[float, float] | None = None
    ) -> None:
        """`timeout` is for one turn. `prices` are the app's own, for a million tokens in and out."""
        self._timeout, self._prices = timeout, prices
        self.again = functools.partial(Target, app, timeout=timeout, input_key=input_key, prices=prices)
        """Makes it anew, as another process has to."""
        self._turnstile = Turnstile()
        self.is_imported = isinstance(app, str)
        self.http: HttpApp | None = None
        self.module_file: Path | None = None
        self.source: str | None
        if settings := as_http_target(app):
            self._call_over_http(settings, input_key)
            return
        if isinstance(app, str):
            attribute = app.rpartition(":")[2]
            app, module = load(app)
            if isinstance(app, HttpTarget):
                self._call_over_http(app, input_key)
                return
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
        self._call, self._follows_conversations = caller_for(app, self.name, input_key)

    def _call_over_http(self, settings: HttpTarget, input_key: str | None) -> None:
        from chidu.targets.http.app import HttpApp  # aiohttp is slow to import.

        if input_key:
            raise ChiduError(
                """--input-key is for Python code. A URL takes --target-request '{"KEY": "{{question}}"}'."""
            )
        self.http = HttpApp(settings, self._timeout)
        self.name, self.source = self.http.name, self.http.fingerprint

    def check_cases(self, cases: Iterable[Case]) -> None:
        """Refuses cases of which the app would silently miss a part."""
        if self.http:
            self.http.suitability.check(cases)
        elif not self._follows_conversations and (case := next((it for it in cases if it.script), None)):
            raise ChiduError(
                f"The case {case.id!r} has several turns, but the target {self.name} takes one question alone. "
                "Have it take the earlier turns as `history`, or a `conversation_id` to keep them under."
            )

    async def try_case(
        self, case: Case, repeat: int, run_name: str, find_spans: FindSpans | None = None
    ) -> tuple[Trial, list[Span]]:
        """The trial, and its trace. `find_spans` looks in the store for those that the app sent by itself."""
        conversation, error, seconds = Conversation(case), None, 0.0
        with TrialTrace(self.name, case, repeat, run_name) as trace:
            wait = self.http.wait_for_spans if self.http else 0
            spans = RemoteSpans(find_spans, trace.traceparent, wait) if wait and find_spans else None
            while not error and (turn := conversation.next_turn()):
                outcome = await self._ask(turn, trace.traceparent, spans)
                error, seconds = outcome.error, seconds + outcome.seconds
                conversation.add(trace.completed(outcome.value if isinstance(outcome.value, Output) else Output()))
        return trace.finish(self._priced(conversation.output), error, seconds)

    async def _ask(self, turn: Turn, traceparent: str | None, spans: RemoteSpans | None) -> Outcome:
        if self.http:
            return await self.http.answer(turn, traceparent, spans)
        return await call_user_code(functools.partial(self._answer, turn), self._timeout, self._turnstile)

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
        stream = Stream()
        async for piece in result:
            stream.add(piece)
        return stream.output
    return read_output(result)

"""The app under test: call it with a case, and trace the call."""

import asyncio
import dataclasses
import functools
import importlib
import logging
import sys
from collections.abc import Awaitable, Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from chidu.adapters.outputs import UnreadableOutputError, check_size
from chidu.adapters.streams import read_now_or_later
from chidu.adapters.traces import TraceTree
from chidu.errors import ChiduError
from chidu.i18n import Phrase
from chidu.models.base import digest
from chidu.models.case import Case
from chidu.models.prices import Prices
from chidu.models.scrubbing import scrubbed_trial
from chidu.models.trace import EXPERIMENTS_PROJECT, Span
from chidu.models.trial import AppError, Output, Trial
from chidu.targets.conversation import Conversation, Simulator, Turn
from chidu.targets.functions import Instances, caller_for, declared_by
from chidu.targets.http.remote_spans import FindSpans, RemoteSpans
from chidu.targets.http.settings import HttpTarget, as_http_target
from chidu.targets.params import Params
from chidu.tracing.recording import Masking, RecordedSpans, current, finished
from chidu.tracing.spans import LiveSpan
from chidu.user_code.calling import BlockingCallGuard, CallResult, call_user_code, describe_error
from chidu.user_code.loading import load, source_digest

if TYPE_CHECKING:
    from chidu.targets.http.app import HttpApp


_LANGCHAIN_TRACER = "chidu.tracing.langchain_tracer"
_LONGEST_BUILD_SECONDS = 604_800
_BUILD_FAILED = Phrase("Making the target {name} failed.\n{error}", "创建应用 {name} 失败。\n{error}")


TryCase = Callable[[Case, int, str, FindSpans | None, Simulator | None], Awaitable[tuple[Trial, list[Span]]]]
"""The signature of `Target.try_case`."""


class TrialTrace:
    """The trace of one trial. While it is entered, the app's own spans and LangChain's runs join it."""

    def __init__(self, target: str, case: Case, repeat: int, run_name: str) -> None:
        if "langchain_core.runnables" in sys.modules and _LANGCHAIN_TRACER not in sys.modules:
            importlib.import_module(_LANGCHAIN_TRACER)
        self._case, self._repeat, self._read = case, repeat, 0
        self._recorded: list[RecordedSpans] = []
        self._root = LiveSpan(target, "chain", lambda: self._recorded.append, is_trial=True)
        asked = {"question": case.question, "history": case.history} if case.history else case.question
        self._root.set(input=asked, metadata={"experiment": run_name, "case": case.id, "repeat": repeat})

    def __enter__(self) -> Self:
        self._root.begin()
        self._token = current.set(self._root.place)
        return self

    def __exit__(self, *exception: object) -> None:
        current.reset(self._token)

    @property
    def traceparent(self) -> str | None:
        """The W3C header by which another process's spans join it. None where tracing is off."""
        place = self._root.place
        return f"00-{place.recording.trace_id}-{place.span_id}-01" if place else None

    def completed(self, output: Output) -> Output:
        """Fill in what the app did not report, from the spans recorded since this was last called."""
        spans = self._root.place.recording.so_far if self._root.place else []
        new, self._read = spans[self._read :], len(spans)
        if not new:
            return output
        tree = TraceTree(finished(span, EXPERIMENTS_PROJECT, None) for span in new)
        return tree.with_system_prompt(tree.completed(output))

    def finish(self, output: Output, error: AppError | None, latency: float) -> tuple[Trial, list[Span]]:
        """The trial, and the spans to store. With an error, only its calls and a conversation are kept."""
        trial = _storable(Trial(self._case, self._repeat, output, error, latency))
        error = trial.error
        self._root.set(output=trial.output and trial.output.answer)
        self._root.end(f"{error}\n{error.traceback or ''}".strip() if error else None)
        try:
            spans = [
                finished(span, EXPERIMENTS_PROJECT, Masking.hook) for it in self._recorded[:1] for span in it.spans
            ]
        except Exception as failure:
            logging.getLogger("chidu").warning("chidu dropped a trace: its mask raised %s", type(failure).__name__)
            spans = []
        return dataclasses.replace(trial, trace_id=spans[0].trace_id if spans else None), spans


def _storable(trial: Trial) -> Trial:
    """Hide a trial's secrets, and turn an unstorable output into an error, so that it fails only its own trial."""
    try:
        trial = scrubbed_trial(trial)
        check_size(output := trial.output or Output())
    except (UnreadableOutputError, ValueError, TypeError, AttributeError, RecursionError) as problem:
        return scrubbed_trial(dataclasses.replace(trial, output=None, error=trial.error or describe_error(problem)))
    kept = {"tool_calls": output.tool_calls, "transcript": output.transcript if trial.case.is_a_conversation else ()}
    error = trial.error and trial.error.model_copy(update=kept)
    return dataclasses.replace(trial, output=None if error else output, error=error)


class Target:
    """The app under test.

    `app` is a function, a class, anything with `invoke`, an `HttpTarget`, FILE.py:NAME or MODULE:NAME for one, or
    a URL.
    """

    def __init__(
        self,
        app: Any,
        *,
        timeout: float,
        input_key: str | None = None,
        params: Mapping[str, Any] | None = None,
        prices: Prices | None = None,
        made: Instances | None = None,
    ) -> None:
        """`timeout` is for one turn. Targets that are given the same `made` share the instances of a class."""
        self._timeout, self._prices, self._given = timeout, prices or Prices(), params or {}
        self._again = functools.partial(Target, app, timeout=timeout, input_key=input_key, prices=prices)
        self._build: Callable[[], object] | None = None
        self._building = asyncio.Lock()
        self._guard = BlockingCallGuard()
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
        self.params = Params.read(self._given, declared_by(app) if self._given else {})
        self._call, self._follows_conversations, self._build = caller_for(
            app, self.name, input_key, self.params.passed, {} if made is None else made
        )

    @property
    def again(self) -> Callable[[], "Target"]:
        """Makes it anew, as another process has to."""
        return functools.partial(self._again, params=self.params.passed)

    def _call_over_http(self, settings: HttpTarget, input_key: str | None) -> None:
        from chidu.targets.http.app import HttpApp  # aiohttp is slow to import.

        if input_key:
            raise ChiduError(
                Phrase(
                    """--input-key is for Python code. A URL takes --target-request '{"KEY": "{{question}}"}'.""",
                    """--input-key 只用于 Python 代码。URL 请用 --target-request '{"KEY": "{{question}}"}'。""",
                )
            )
        self.params = Params.read(self._given, {})
        self.http = HttpApp(settings, self._timeout, self.params.values)
        self.name, self.source = self.http.name, self.http.fingerprint

    def check_cases(self, cases: Iterable[Case]) -> None:
        """Refuses cases of which the app would silently miss a part."""
        if self.http:
            self.http.validator.check(cases)
        elif not self._follows_conversations and (case := next((it for it in cases if it.is_a_conversation), None)):
            raise ChiduError(
                Phrase(
                    f"The case {case.id!r} has several turns, but the target {self.name} takes one question alone. "
                    "Have it take the earlier turns as `history`, or a `conversation_id` to keep them under.",
                    f"用例 {case.id!r} 有多轮对话，但应用 {self.name} 只接收单个问题。"
                    "请让它用 `history` 接收之前的对话，或接收 `conversation_id` 并自行保存对话。",
                )
            )

    async def try_case(
        self,
        case: Case,
        repeat: int,
        run_name: str,
        find_spans: FindSpans | None = None,
        simulator: Simulator | None = None,
    ) -> tuple[Trial, list[Span]]:
        """Run one trial, and return it with its trace.

        `find_spans` looks in the store for spans that the app sent by itself.
        """
        if self._build:
            await self._make_the_instance()
        conversation, error, seconds = Conversation(case, repeat, simulator), None, 0.0
        with TrialTrace(self.name, case, repeat, run_name) as trace:
            wait = self.http.wait_for_spans if self.http else 0
            spans = RemoteSpans(find_spans, trace.traceparent, wait) if wait and find_spans else None
            while not error and (turn := await conversation.next_turn()):
                outcome = await self._ask(turn, trace.traceparent, spans)
                error, seconds = outcome.error, seconds + outcome.seconds
                conversation.add(trace.completed(outcome.value if isinstance(outcome.value, Output) else Output()))
        return trace.finish(await self._priced(conversation.output), error, seconds)

    async def _make_the_instance(self) -> None:
        """Building an index is no part of a trial, so it is neither timed nor held to the time-out."""
        async with self._building:
            if self._build and (error := (await call_user_code(self._build, _LONGEST_BUILD_SECONDS)).error):
                raise ChiduError(_BUILD_FAILED.fill(name=self.name, error=(error.traceback or str(error)).strip()))
            self._build = None

    async def _ask(self, turn: Turn, traceparent: str | None, spans: RemoteSpans | None) -> CallResult:
        if self.http:
            return await self.http.answer(turn, traceparent, spans)
        return await call_user_code(functools.partial(self._answer, turn), self._timeout, self._guard)

    def _answer(self, turn: Turn) -> Output | Awaitable[Output]:
        """Reading is part of the guarded call: a stream runs the app's code, and a wrong shape is the app's error."""
        return read_now_or_later(self._call(turn))

    async def _priced(self, output: Output) -> Output:
        if not (usage := output.usage) or usage.cost is not None:
            return output
        model = self.params.values.get("model")
        usage = usage.of_model(model) if isinstance(model, str) and not usage.calls else usage
        return output.model_copy(update={"usage": await asyncio.to_thread(self._prices.applied_to, usage)})


def name_of(app: Any) -> str:
    function = app.func if isinstance(app, functools.partial) else app
    return getattr(function, "__qualname__", type(function).__name__)

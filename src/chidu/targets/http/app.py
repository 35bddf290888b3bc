"""An app behind HTTP: a turn in, an output or the app's error out."""

import asyncio
import time

from chidu.core.errors import ChiduError
from chidu.core.loops import BackgroundLoop
from chidu.core.trial import AppError, Output
from chidu.core.user_code import Outcome
from chidu.targets.conversation import Turn
from chidu.targets.http.endpoint import Endpoint, fingerprint
from chidu.targets.http.errors import CallError, ReplyError
from chidu.targets.http.formats.base import Asking
from chidu.targets.http.posting import Posting
from chidu.targets.http.reading import MALFORMED, Reading
from chidu.targets.http.remote_spans import RemoteSpans
from chidu.targets.http.settings import HttpTarget
from chidu.targets.http.suitability import Suitability
from chidu.targets.http.template import filled

_LONGEST_MESSAGE = 1000
# Apart from the run's loop, so that scoring and saving never count as the app's time.
_loop = BackgroundLoop("chidu-http")

_Attempt = tuple[Outcome, Exception | None]


class HttpApp:
    def __init__(self, settings: HttpTarget, timeout: float) -> None:
        self.name, self.fingerprint = settings.address.name, fingerprint(settings)
        self.suitability, self.wait_for_spans = Suitability(settings), settings.wait_for_spans
        self.has_answered_before = False
        """In an earlier attempt at this run."""
        self._endpoint, self._expressions = Endpoint(settings), settings.expressions()
        self._format, self._stream, self._request = settings.format, settings.streams, settings.request
        self._timeout = timeout
        self._in_flight: set[asyncio.Future[_Attempt]] = set()
        self._has_let_a_call_in = False

    async def answer(self, turn: Turn, traceparent: str | None, spans: RemoteSpans | None) -> Outcome:
        """Raises `ChiduError` if the first calls are all turned away, since every case would be."""
        if not turn.number:
            self.suitability.check_case(turn.case)
        call = asyncio.wrap_future(asyncio.run_coroutine_threadsafe(self._attempt(turn, traceparent), _loop.get()))
        self._in_flight.add(call)
        call.add_done_callback(self._in_flight.discard)
        outcome, error = await call
        if advice := self._advice_on(error):
            while self._in_flight and not self._has_let_a_call_in:  # A firewall may dislike just this question.
                await asyncio.wait(self._in_flight, return_when=asyncio.FIRST_COMPLETED)
            if not self._has_let_a_call_in and outcome.error:
                raise ChiduError(f"The target {self.name} cannot be used. {outcome.error.message}\n{advice}")
        if spans and not error and isinstance(outcome.value, Output):
            return Outcome(self._cleaned(await spans.completed(outcome.value)), None, outcome.seconds)
        return outcome

    def _cleaned(self, output: Output) -> Output:
        return Output.model_validate(self._endpoint.cleaned(output.model_dump(), mend=True))

    def _advice_on(self, error: Exception | None) -> str | None:
        if isinstance(error, CallError) and (error.whatever_the_question or not self.has_answered_before):
            return error.advice
        return None

    async def _attempt(self, turn: Turn, traceparent: str | None) -> _Attempt:
        request = filled(self._request, turn, self._endpoint.expand)
        form = self._format(Asking(turn, self._stream, request, frozenset(self._expressions)))
        posting = Posting(self._endpoint, form, {"traceparent": traceparent} if traceparent else {})
        reading, clean = Reading(form, self._expressions), self._endpoint.cleaned
        failure: Exception | None = None
        try:
            # Cleaned here too, since an error may quote a part of the data, and so a part of a secret.
            await posting.send(lambda event: reading.take(event._replace(data=clean(event.data))), self._timeout)
            if form.only_greeted:
                return await self._attempt(turn, traceparent)
            output = self._cleaned(reading.output(posting.started))
        except (CallError, TimeoutError, *MALFORMED) as error:
            known = isinstance(error, CallError | TimeoutError)
            failure = error if known else ReplyError(f"The reply cannot be read: {error}")
            output = self._cleaned(reading.calls_so_far())
        seconds = time.perf_counter() - posting.started
        self._has_let_a_call_in |= not self._advice_on(failure)
        return Outcome(output, self._described(failure) if failure else None, seconds), failure

    def _described(self, error: Exception) -> AppError:
        message = self._endpoint.cleaned_error(str(error))
        cut = message if len(message) <= _LONGEST_MESSAGE else f"{message[:_LONGEST_MESSAGE]}…"
        return AppError(kind=type(error).__name__, message=cut)

"""Post one turn to an app behind HTTP, and read its reply as an output or an error."""

import asyncio
import codecs
import contextlib
import errno
import socket
import time
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any

import aiohttp
from pydantic_core import to_json

from chidu.errors import ChiduError
from chidu.i18n import Phrase
from chidu.models.trial import AppError, Output
from chidu.targets.conversation import Turn
from chidu.targets.http.endpoint import CaseValidator, TargetEndpoint, fingerprint, params_for_the_preset
from chidu.targets.http.events import (
    KEY_ADVICE,
    CallError,
    ConnectError,
    CutShortError,
    Event,
    EventParser,
    ReplyError,
    StatusError,
    cause_in,
    parsed,
)
from chidu.targets.http.lookups import Lookups
from chidu.targets.http.presets.base import Preset, PresetInput
from chidu.targets.http.reading import MALFORMED, ReplyReader
from chidu.targets.http.remote_spans import RemoteSpans
from chidu.targets.http.settings import HttpTarget, filled
from chidu.user_code.calling import CallResult
from chidu.utils.http import json_session
from chidu.utils.threads import BackgroundLoop

LARGEST_REPLY = 64 * 2**20
_LARGEST_ERROR = 2**20
_STREAM_TYPES = ("event-stream", "ndjson", "jsonl", "json-lines", "stream+json")
_URL_ADVICE = Phrase("Check the URL's path, and the preset.", "请检查 URL 的路径和预设。")
_PROXY_ADVICE = Phrase("Check the proxy's login.", "请检查代理的用户名和密码。")
_UNUSABLE = Phrase("The target {name} cannot be used. {cause}\n{advice}", "无法使用应用 {name}。{cause}\n{advice}")
_ADVICE = {401: KEY_ADVICE, 403: KEY_ADVICE, 404: _URL_ADVICE, 405: _URL_ADVICE, 407: _PROXY_ADVICE}

_LONGEST_MESSAGE = 1000
# Apart from the run's loop, so that scoring and saving never count as the app's time.
_loop = BackgroundLoop("chidu-http")

_Attempt = tuple[CallResult, Exception | None]


class HttpPost:
    def __init__(self, endpoint: TargetEndpoint, preset: Preset, headers: Mapping[str, str]) -> None:
        self._endpoint, self._preset, self._headers = endpoint, preset, headers
        self.started = time.perf_counter()
        """From when it is connected, so that no handshake counts as the app's time."""
        self._is_connected = False

    async def send(self, take: Callable[[Event], None], timeout: float) -> None:
        """Gives each event to `take` as it comes."""
        try:
            async with asyncio.timeout(timeout), self._reply() as reply:
                if not 200 <= reply.status < 300:
                    raise await self._status_error(reply)
                await self._read(reply, take)
        except (aiohttp.ClientError, TimeoutError) as error:
            if isinstance(error, TimeoutError) and self._is_connected:
                raise TimeoutError(f"no answer within {timeout:g} s") from None
            raise self._connection_error(error) from None

    @contextlib.asynccontextmanager
    async def _reply(self) -> AsyncIterator[aiohttp.ClientResponse]:
        async def connected(*_: object) -> None:
            self.started, self._is_connected = time.perf_counter(), True

        watch = aiohttp.TraceConfig()
        watch.on_connection_create_end.append(connected)
        url, body = self._endpoint.url, to_json(self._preset.body())
        async with (
            json_session(url, {**self._endpoint.headers, **self._headers}, [watch], self._endpoint.trust) as session,
            session.post(url, data=body, allow_redirects=False) as reply,  # The headers may hold a key.
        ):
            yield reply

    async def _read(self, reply: aiohttp.ClientResponse, take: Callable[[Event], None]) -> None:
        may_stream = self._preset.given.stream or reply.content_type.endswith(_STREAM_TYPES)
        parser = EventParser(may_stream=may_stream, may_be_lines=not self._preset.name, encoding=_encoding(reply))
        size = 0
        async for chunk in reply.content.iter_any():
            if (size := size + len(chunk)) > LARGEST_REPLY:
                raise ReplyError(f"The reply is over {LARGEST_REPLY / 2**20:g} MiB.")
            for event in parser.feed(chunk):
                take(event)
        for event in parser.finish():
            if event.is_whole and isinstance(event.data, str) and _is_no_answer(event.data, reply.content_type):
                raise ReplyError(f"The reply is not JSON ({reply.content_type}): {cause_in(event.data) or 'empty'}")
            take(event)

    async def _status_error(self, reply: aiohttp.ClientResponse) -> StatusError:
        status, content = f"HTTP {reply.status} {reply.reason or ''}".strip(), bytearray()
        if 300 <= reply.status < 400:
            place = reply.headers.get("location", "nowhere").partition("?")[0]
            return StatusError(
                Phrase(f"{status}, to {place}", f"{status}，重定向到 {place}"),
                Phrase("Redirects are not followed. Give the final URL.", "chidu 不跟随重定向，请填写最终的 URL。"),
            )
        with contextlib.suppress(aiohttp.ClientError):
            while len(content) < _LARGEST_ERROR and (chunk := await reply.content.readany()):
                content += chunk
        said = parsed(content.decode(_encoding(reply), "replace"))
        own_advice = self._preset.advice_on(said)
        return StatusError(
            f"{status}: {cause_in(said)}".removesuffix(": "),
            own_advice or _ADVICE.get(reply.status),
            affects_every_case=bool(own_advice) or reply.status == 401,
        )

    def _connection_error(self, error: Exception) -> CallError:
        # Some of aiohttp's own texts show the URL, or a proxy's password.
        if isinstance(error, TimeoutError | aiohttp.InvalidURL):
            cause = "it timed out" if isinstance(error, TimeoutError) else "the URL is not valid"
        else:
            cause = error.message if isinstance(error, aiohttp.ClientResponseError) else str(error)
        if self._is_connected:
            return CutShortError(f"The connection broke before the reply's end: {cause or type(error).__name__}")
        message = Phrase(f"No connection was made: {cause}", f"连接失败：{_cause_in_chinese(error) or cause}")
        advice = Phrase("Is the app running, and is the URL right?", "请确认应用正在运行，且 URL 正确。")
        return ConnectError(message, advice, affects_every_case=True)


def _cause_in_chinese(error: Exception) -> str | None:
    """Translate the common reasons why a connection fails."""
    if isinstance(error, TimeoutError):
        return "超时"
    if isinstance(error, aiohttp.InvalidURL):
        return "URL 无效"
    if isinstance(error, aiohttp.ClientConnectorError):
        if isinstance(error.__cause__, socket.gaierror):
            return f"无法解析主机名 {error.host}"
        if error.errno == errno.ECONNREFUSED:
            return f"{error.host}:{error.port} 拒绝连接"
    return None


def _is_no_answer(text: str, content_type: str) -> bool:
    """Bare text is an answer, but a web page, an empty body or what only claims to be JSON is not."""
    return not text.strip() or "html" in content_type or ("json" in content_type and text.lstrip()[0] in "{[<")


def _encoding(reply: aiohttp.ClientResponse) -> str:
    """The reply's encoding. A declared Latin-1 is read as UTF-8, since some frameworks send it by default."""
    with contextlib.suppress(LookupError):
        if (name := codecs.lookup(reply.charset or "utf-8").name) not in ("utf-8", "ascii", "iso8859-1"):
            return name
    return "utf-8-sig"


class HttpApp:
    def __init__(self, settings: HttpTarget, timeout: float, params: Mapping[str, Any]) -> None:
        self._params, self._unplaced = params, params_for_the_preset(settings, params)
        self.name, self.fingerprint = settings.address.name, fingerprint(settings)
        self.validator, self.wait_for_spans = CaseValidator(settings), settings.wait_for_spans
        self.has_answered_before = False
        """In an earlier attempt at this run."""
        self._endpoint, self._expressions = TargetEndpoint(settings), settings.expressions()
        self._format, self._stream, self._request = settings.format, settings.streams, settings.request
        self._variables, self._timeout = settings.variables, timeout
        self._lookups = Lookups(self._endpoint, self._format.own_route, timeout)
        self._in_flight: set[asyncio.Future[_Attempt]] = set()
        self._has_accepted_a_call = False

    async def answer(self, turn: Turn, traceparent: str | None, spans: RemoteSpans | None) -> CallResult:
        """Send one turn to the app.

        Raises `ChiduError` if the first calls are all rejected, since every case would be.
        """
        if not turn.number:
            self.validator.check_case(turn.case)
        call = asyncio.wrap_future(asyncio.run_coroutine_threadsafe(self._attempt(turn, traceparent), _loop.get()))
        self._in_flight.add(call)
        call.add_done_callback(self._in_flight.discard)
        outcome, error = await call
        if advice := self._advice_on(error):
            while self._in_flight and not self._has_accepted_a_call:  # A firewall may dislike just this question.
                await asyncio.wait(self._in_flight, return_when=asyncio.FIRST_COMPLETED)
            if not self._has_accepted_a_call and isinstance(error, CallError):
                cause = Phrase(self._safe_message(error.phrase.en), self._safe_message(error.phrase.zh))
                raise ChiduError(_UNUSABLE.fill(name=self.name, cause=cause, advice=advice))
        if spans and not error and isinstance(outcome.value, Output):
            return CallResult(self._cleaned(await spans.completed(outcome.value)), None, outcome.seconds)
        return outcome

    def _cleaned(self, output: Output) -> Output:
        return Output.model_validate(self._endpoint.cleaned(output.model_dump(), mend=True))

    def _advice_on(self, error: Exception | None) -> Phrase | None:
        if isinstance(error, CallError) and (error.affects_every_case or not self.has_answered_before):
            return error.advice
        return None

    async def _attempt(self, turn: Turn, traceparent: str | None) -> _Attempt:
        request = filled(self._request, turn, self._endpoint.expand, self._params)
        preset = self._format(
            PresetInput(turn, self._stream, request, frozenset(self._expressions), self._variables, self._unplaced)
        )
        post = HttpPost(self._endpoint, preset, {"traceparent": traceparent} if traceparent else {})
        reader, clean = ReplyReader(preset, self._expressions), self._endpoint.cleaned
        failure: Exception | None = None
        ended = None
        try:
            if not self._has_accepted_a_call:
                await preset.check_settings(self._lookups.get)
            # Cleaned here too, since an error may quote a part of the data, and so a part of a secret.
            await post.send(lambda event: reader.take(event._replace(data=clean(event.data))), self._timeout)
            if preset.only_greeted:
                return await self._attempt(turn, traceparent)
            ended = time.perf_counter()  # What is looked up afterwards is no part of the app's time.
            await preset.finish(self._lookups.get)
            output = self._cleaned(reader.output(post.started))
        except (CallError, TimeoutError, *MALFORMED) as error:
            known = isinstance(error, CallError | TimeoutError)
            cause = f"it has no field {error}" if isinstance(error, KeyError) else error
            failure = error if known else ReplyError(f"The reply cannot be read: {cause}")
            output = self._cleaned(reader.calls_so_far())
        seconds = (ended or time.perf_counter()) - post.started
        self._has_accepted_a_call |= not self._advice_on(failure)
        return CallResult(output, self._described(failure) if failure else None, seconds), failure

    def _described(self, error: Exception) -> AppError:
        return AppError(kind=type(error).__name__, message=self._safe_message(str(error)))

    def _safe_message(self, text: str) -> str:
        """Hide the secrets in an error's text, and shorten it."""
        message = self._endpoint.cleaned_error(text)
        return message if len(message) <= _LONGEST_MESSAGE else f"{message[:_LONGEST_MESSAGE]}…"

"""One POST, on a connection of its own.

A kept connection may be closed by the app just as it is used again, and a call that may have been received cannot be
repeated. A new one also carries no cookie from one case to the next, and leaves nothing to close.
"""

import asyncio
import codecs
import contextlib
import time
from collections.abc import AsyncIterator, Callable, Mapping

import aiohttp
from pydantic_core import to_json

from chidu.core.http import json_session
from chidu.targets.http.endpoint import Endpoint
from chidu.targets.http.errors import (
    KEY_ADVICE,
    CallError,
    ConnectError,
    CutShortError,
    ReplyError,
    StatusError,
    cause_in,
)
from chidu.targets.http.events import Event, EventParser, parsed
from chidu.targets.http.formats.base import Format

LARGEST_REPLY = 64 * 2**20
_LARGEST_ERROR = 2**20
_STREAM_TYPES = ("event-stream", "ndjson", "jsonl", "json-lines", "stream+json")
_URL_ADVICE = "Check the URL's path, and the preset."
_ADVICE = {401: KEY_ADVICE, 403: KEY_ADVICE, 404: _URL_ADVICE, 405: _URL_ADVICE, 407: "Check the proxy's login."}


class Posting:
    def __init__(self, endpoint: Endpoint, form: Format, headers: Mapping[str, str]) -> None:
        self._endpoint, self._form, self._headers = endpoint, form, headers
        self.started = time.perf_counter()
        """From when it is connected, so that no handshake counts as the app's time."""
        self._is_connected = False

    async def send(self, take: Callable[[Event], None], timeout: float) -> None:
        """Gives each event to `take` as it comes."""
        try:
            async with asyncio.timeout(timeout), self._reply() as reply:
                if not 200 <= reply.status < 300:
                    raise await self._refusal(reply)
                await self._read(reply, take)
        except (aiohttp.ClientError, TimeoutError) as error:
            if isinstance(error, TimeoutError) and self._is_connected:
                raise TimeoutError(f"no answer within {timeout:g} s") from None
            raise self._broken(error) from None

    @contextlib.asynccontextmanager
    async def _reply(self) -> AsyncIterator[aiohttp.ClientResponse]:
        async def connected(*_: object) -> None:
            self.started, self._is_connected = time.perf_counter(), True

        watch = aiohttp.TraceConfig()
        watch.on_connection_create_end.append(connected)
        url, body = self._endpoint.url, to_json(self._form.body())
        async with (
            json_session(url, {**self._endpoint.headers, **self._headers}, [watch], self._endpoint.trust) as session,
            session.post(url, data=body, allow_redirects=False) as reply,  # The headers may hold a key.
        ):
            yield reply

    async def _read(self, reply: aiohttp.ClientResponse, take: Callable[[Event], None]) -> None:
        may_stream = self._form.asking.stream or reply.content_type.endswith(_STREAM_TYPES)
        parser = EventParser(may_stream=may_stream, may_be_lines=not self._form.is_preset, encoding=_encoding(reply))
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

    async def _refusal(self, reply: aiohttp.ClientResponse) -> StatusError:
        status, content = f"HTTP {reply.status} {reply.reason or ''}".strip(), bytearray()
        if 300 <= reply.status < 400:
            place = reply.headers.get("location", "nowhere").partition("?")[0]
            return StatusError(f"{status}, to {place}", "Redirects are not followed. Give the final URL.")
        with contextlib.suppress(aiohttp.ClientError):
            while len(content) < _LARGEST_ERROR and (chunk := await reply.content.readany()):
                content += chunk
        said = parsed(content.decode(_encoding(reply), "replace"))
        own_advice = self._form.advice_on(said)
        return StatusError(
            f"{status}: {cause_in(said)}".removesuffix(": "),
            own_advice or _ADVICE.get(reply.status),
            whatever_the_question=bool(own_advice) or reply.status == 401,
        )

    def _broken(self, error: Exception) -> CallError:
        # Some of aiohttp's own texts show the URL, or a proxy's password.
        if isinstance(error, TimeoutError | aiohttp.InvalidURL):
            cause = "it timed out" if isinstance(error, TimeoutError) else "the URL is not valid"
        else:
            cause = error.message if isinstance(error, aiohttp.ClientResponseError) else str(error)
        if self._is_connected:
            return CutShortError(f"The connection broke before the reply's end: {cause or type(error).__name__}")
        advice = "Is the app running, and is the URL right?"
        return ConnectError(f"No connection was made: {cause}", advice, whatever_the_question=True)


def _is_no_answer(text: str, content_type: str) -> bool:
    """Bare text is an answer, but a web page, an empty body or what only claims to be JSON is not."""
    return not text.strip() or "html" in content_type or ("json" in content_type and text.lstrip()[0] in "{[<")


def _encoding(reply: aiohttp.ClientResponse) -> str:
    """Latin-1 is what some frameworks say when nobody has told them."""
    with contextlib.suppress(LookupError):
        if (name := codecs.lookup(reply.charset or "utf-8").name) not in ("utf-8", "ascii", "iso8859-1"):
            return name
    return "utf-8-sig"

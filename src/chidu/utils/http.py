"""Validate URLs and headers, and open HTTP sessions."""

import asyncio
import concurrent.futures
import contextlib
import io
import re
import ssl
import sys
import urllib.request
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

from chidu.errors import ChiduError
from chidu.i18n import Phrase

if TYPE_CHECKING:
    import aiohttp

_CONNECT_SECONDS = 10
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_OWNERS = {"judge": "评判器", "target": "应用"}


def check_headers(owner: str, key: str, headers: Mapping[str, str]) -> None:
    """Reject a key or a header that HTTP cannot carry.

    No message repeats a value, or a name that may have one stuck to it.
    """
    whose = _OWNERS.get(owner, owner)
    if not all(map(_HEADER_NAME.fullmatch, headers)):
        raise ChiduError(
            Phrase(
                f"A {owner} header's name has a space or a sign that HTTP does not allow. Write NAME=VALUE.",
                f"{whose}的请求头名称中有空格或 HTTP 不允许的符号。请写成 名称=值。",
            )
        )
    named = {Phrase(f"header {header!r}", f"请求头 {header!r} "): value for header, value in headers.items()}
    for what, value in {Phrase("key", "密钥"): key, **named}.items():
        if not (value.isascii() and value.isprintable()):
            raise ChiduError(
                Phrase(
                    f"The {owner}'s {what.en} has a line break or a character outside ASCII. Copy it again.",
                    f"{whose}的{what.zh}中有换行或非 ASCII 字符。请重新复制。",
                )
            )


def is_http_url(url: str) -> bool:
    try:
        parts = urlsplit(url.strip())
        return (
            bool(parts.scheme in ("http", "https") and parts.hostname and parts.port != 0) and " " not in parts.netloc
        )
    except ValueError:  # A port that is no number, or a broken IPv6 address.
        return False


def has_credentials(url: str) -> bool:
    return "@" in unquote(urlsplit(url.strip()).netloc)


def system_trust() -> ssl.SSLContext:
    """Create a TLS context with the system's certificates, to reuse for many connections.

    On Linux truststore would read every certificate again for each.
    """
    import truststore

    if sys.platform == "linux" and ssl.get_default_verify_paths().cafile:
        return ssl.create_default_context()
    return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def json_session(
    url: str,
    headers: Mapping[str, str],
    watchers: Sequence["aiohttp.TraceConfig"] = (),
    trust: ssl.SSLContext | None = None,
) -> "aiohttp.ClientSession":
    """Open a session for JSON requests, with the system's certificates and the environment's proxy for this URL."""
    import aiohttp
    import truststore

    place = urlsplit(url)
    # Read once. aiohttp's trust_env would do it for each request, and would add credentials from ~/.netrc.
    direct = place.hostname in _LOOPBACK or urllib.request.proxy_bypass(place.netloc)
    usual = {"content-type": "application/json", "user-agent": "chidu"}
    return aiohttp.ClientSession(
        headers=usual | {name.lower(): value for name, value in headers.items()},
        proxy=None if direct else urllib.request.getproxies().get(place.scheme),
        connector=aiohttp.TCPConnector(limit=0, ssl=trust or truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)),
        timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS),
        trace_configs=list(watchers),
    )


def post_and_wait(url: str, content: bytes, headers: Mapping[str, str], timeout: float) -> tuple[int, bytes]:
    """POST JSON from a thread that has no event loop. Gives the status and the body, or raises `OSError`."""
    import aiohttp

    async def post() -> tuple[int, bytes]:
        # A redirect is not followed, since the headers may hold a key.
        async with (
            asyncio.timeout(timeout),
            json_session(url, headers) as session,
            session.post(url, data=io.BytesIO(content), allow_redirects=False) as reply,
        ):
            return reply.status, await reply.read()

    with contextlib.closing(asyncio.new_event_loop()) as loop:
        loop.set_default_executor(_SameThread())
        try:
            return loop.run_until_complete(post())
        except TimeoutError:
            raise TimeoutError(f"no reply within {timeout:g} s") from None
        except aiohttp.ClientResponseError as error:  # Its own text would show a proxy's password.
            raise OSError(error.message) from None
        except aiohttp.ClientError as error:
            raise OSError(str(error) or type(error).__name__) from error


class _SameThread(concurrent.futures.ThreadPoolExecutor):
    """Looks a host up without a new thread, which cannot be started while Python exits and the last traces are sent."""

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> "concurrent.futures.Future[Any]":
        future: concurrent.futures.Future[Any] = concurrent.futures.Future()
        try:
            future.set_result(fn(*args, **kwargs))
        except OSError as error:
            future.set_exception(error)
        return future

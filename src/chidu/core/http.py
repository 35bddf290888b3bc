"""Checking an address and headers, and opening a session for JSON requests."""

import re
import ssl
import sys
import urllib.request
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from chidu.core.errors import ChiduError

if TYPE_CHECKING:
    import aiohttp

_CONNECT_SECONDS = 10
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


def check_headers(owner: str, key: str, headers: Mapping[str, str]) -> None:
    """No message repeats a value, or a name that may have one stuck to it."""
    if not all(map(_HEADER_NAME.fullmatch, headers)):
        raise ChiduError(f"A {owner} header's name has a space or a sign that HTTP does not allow. Write NAME=VALUE.")
    for what, value in {"key": key, **{f"header {header!r}": value for header, value in headers.items()}}.items():
        if not (value.isascii() and value.isprintable()):
            raise ChiduError(f"The {owner}'s {what} has a line break or a character outside ASCII. Copy it again.")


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
    """To be kept, for many connections. On Linux truststore would read every certificate again for each."""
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
    """It trusts the system's certificates, and takes the environment's proxy for this URL."""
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

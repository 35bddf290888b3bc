"""One way to open an HTTP session for JSON requests."""

import ssl
import urllib.request
from collections.abc import Mapping
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

if TYPE_CHECKING:
    import aiohttp

_CONNECT_SECONDS = 10
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def json_session(url: str, headers: Mapping[str, str]) -> "aiohttp.ClientSession":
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
        connector=aiohttp.TCPConnector(limit=0, ssl=truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)),
        timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS),
    )

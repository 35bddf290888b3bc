"""Who may talk to the server at all."""

import hmac
import ipaddress
from collections.abc import Collection
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Guard:
    """A web page can reach a port on loopback, or point a name of its own at it. Host and Origin give that away."""

    def __init__(self, app: ASGIApp, hosts: Collection[str], key: str | None) -> None:
        self._app, self._hosts, self._key = app, {host.lower().strip("[]") for host in hosts}, key

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope) if scope["type"] == "http" else None
        await (JSONResponse({"detail": refusal[1]}, refusal[0]) if refusal else self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> tuple[int, str] | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "").lower()
        try:
            name, origin = urlsplit(f"//{host}").hostname or "", urlsplit(headers.get("origin", f"//{host}")).netloc
        except ValueError:
            name = origin = ""
        reached_at = (scope.get("server") or [None])[0]
        if "@" in host or not (is_loopback(name) or name in self._hosts or name == reached_at):
            return 403, "This Host is not one of the server's. If it should be, start the server with --allow-host."
        if origin.lower() != host:
            return 403, "Requests from another Origin are refused."
        given = headers.get("x-api-key") or headers.get("authorization", "").removeprefix("Bearer ")
        if self._key and scope["path"] != "/healthz" and not hmac.compare_digest(given.encode(), self._key.encode()):
            return 401, "This server needs its key, as a Bearer token or in X-API-Key."
        return None

"""Authenticate and authorise each request, and set the headers that keep other sites out."""

import asyncio
import hashlib
import hmac
import ipaddress
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any, TypeVar
from urllib.parse import urlencode, urlsplit

from fastapi import HTTPException, Request, Response
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse, RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from chidu.errors import StoreError
from chidu.i18n import Phrase
from chidu.models.roles import RIGHTS, Right, Role
from chidu.store import Store
from chidu.tracing.exporter import log

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}

Route = TypeVar("Route", bound=Callable[..., Any])

LOGIN_COOKIE = "chidu_login"
PUBLIC = frozenset({"/healthz", "/readyz", "/login", "/static/app.css", "/static/app.js", "/static/icon.svg"})
_READING = ("GET", "HEAD")
_SET_BY_PROXIES = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip")
_LOG_IN = "Log in, or send an API key as a Bearer token or in X-API-Key."
_STALE_PAGE = Phrase(
    "This page is from an earlier login. Copy what you wrote, and reload it.",
    "这个页面来自之前的登录。请先复制你填写的内容，再刷新页面。",
)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Guard:
    """Middleware that refuses requests from other sites, by their Host and Origin headers.

    A web page can reach a port on loopback, or point a name of its own at it.
    """

    def __init__(self, app: ASGIApp, hosts: Collection[str]) -> None:
        self._app, self._hosts = app, {host.lower().strip("[]") for host in hosts}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        refusal = self._refusal(scope) if scope["type"] == "http" else None
        await (JSONResponse({"detail": refusal}, 403) if refusal else self._app)(scope, receive, with_headers)

    def _refusal(self, scope: Scope) -> str | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "").lower()
        try:
            name, origin = urlsplit(f"//{host}").hostname or "", urlsplit(headers.get("origin", f"//{host}")).netloc
        except ValueError:
            name = origin = ""
        reached_at = (scope.get("server") or [None])[0]
        if "@" in host or not (is_loopback(name) or name in self._hosts or name == reached_at):
            return "This Host is not one of the server's. If it should be, start the server with --allow-host."
        if origin.lower() != host:
            return "Requests from another Origin are refused. A proxy has to pass the Host header on, port and all."
        return None


@dataclass(frozen=True)
class Principal:
    name: str | None
    """The caller's name, or None on a server without logins."""
    role: Role
    login: str | None = field(default=None, repr=False)
    """The cookie's token, if that is how they came."""
    user: str | None = None
    """The person behind the call: who logged in, or whose key it is."""

    def may(self, right: Right) -> bool:
        return right in RIGHTS[self.role]

    @property
    def csrf_token(self) -> str:
        return hmac.new(self.login.encode(), b"csrf", hashlib.sha256).hexdigest() if self.login else ""


def needs(right: Right) -> Callable[[Route], Route]:
    def marked(route: Route) -> Route:
        route.needed_right = right  # type: ignore[attr-defined]
        return route

    return marked


def wants_a_page(request: Request) -> bool:
    return "text/html" in request.headers.get("accept", "")


def unavailable(error: StoreError) -> HTTPException:
    """Log a store's error and return a 503. The cause may name the store's address, so only the log has it."""
    log.warning("%s", error)
    return HTTPException(503, "The store cannot be used just now.", {"Retry-After": "5"})


class Authentication:
    """Middleware that refuses unauthenticated requests before any route runs or any body is read."""

    def __init__(self, app: ASGIApp, store: Store, on_loopback: bool) -> None:
        self._app, self._accounts, self._on_loopback = app, store.accounts, on_loopback

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = await self._refusal(Request(scope)) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send)

    async def _refusal(self, request: Request) -> Response | None:
        if request.scope["path"] in PUBLIC:
            return None
        try:
            caller = await asyncio.to_thread(self._identify, request)
        except StoreError as error:
            refusal = unavailable(error)
            return JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)
        if caller:
            request.state.caller = caller
            return None
        if request.method == "GET" and wants_a_page(request):
            wanted = f"{request.url.path}?{request.url.query}".removesuffix("?")
            return RedirectResponse(f"/login?{urlencode({'next': wanted})}", 303)
        return JSONResponse({"detail": _LOG_IN}, 401, {"WWW-Authenticate": "Bearer"})

    def _identify(self, request: Request) -> Principal | None:
        headers, accounts = request.headers, self._accounts
        key = headers.get("x-api-key") or headers.get("authorization", "").removeprefix("Bearer ")
        if key and (account := accounts.by_key(key.strip())):
            return Principal(f"key:{account.name}", account.role, user=account.owner)
        if (login := request.cookies.get(LOGIN_COOKIE)) and (account := accounts.by_login(login)):
            return Principal(account.name, account.role, login, account.name)
        # A proxy on this machine also comes by loopback, but its callers do not.
        direct = is_loopback(request.url.hostname or "") and not any(name in headers for name in _SET_BY_PROXIES)
        return Principal(None, "admin") if self._on_loopback and direct and not accounts.has_users() else None


async def authorise(request: Request) -> None:
    if request.scope["path"] in PUBLIC:
        return
    caller: Principal = request.state.caller
    reading = request.method in _READING
    usual: Right = "view" if reading else "edit"
    right: Right = getattr(request.scope["endpoint"], "needed_right", usual)
    if not caller.may(right):
        raise HTTPException(403, f"The role {caller.role} may not {right}. An admin can give you another.")
    sent = request.headers.get("x-csrf-token", "")
    if caller.login and not reading and not hmac.compare_digest(sent.encode(), caller.csrf_token.encode()):
        raise HTTPException(403, _STALE_PAGE)

"""The application: its routes, health checks, errors and background work, and serving it."""

import asyncio
import contextlib
import dataclasses
import gc
import socket
import threading
import time
from collections.abc import AsyncIterator, Callable
from types import FrameType

import uvicorn
from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from chidu.api.rules import metrics_for_rules
from chidu.config import ServeConfig
from chidu.errors import ChiduError, ConflictError, NotFoundError, StoreError
from chidu.i18n import Phrase
from chidu.models.prices import Prices
from chidu.server import api, monitoring_api, otlp, prometheus, web
from chidu.server.access import Authentication, Guard, authorise, is_loopback, unavailable, wants_a_page
from chidu.server.alerts import AlertWorker
from chidu.server.destinations import Destinations
from chidu.server.langsmith import datasets, examples, feedback, ingest, runs, runs_v2, sessions, strict
from chidu.server.prometheus import Counters
from chidu.server.requests import BodyLimit, IngestQueue
from chidu.server.retention import keep_pruning
from chidu.server.rules import RuleWorker
from chidu.server.settings import settings_of
from chidu.server.web.rendering import language_of, render
from chidu.server.web.warming import warm_up
from chidu.store import Store
from chidu.tracing.exporter import drops

router = APIRouter(include_in_schema=False)

_STORE_SECONDS = 5
_LOST_COMMIT_SECONDS = 30
"""How long a failed commit counts against health. Without a limit, a server sent no traces would never recover."""

_DESCRIPTION = (
    "Search and erase traces, record feedback, read conversations, topics and alerts, turn traces into cases, "
    "manage online rules, push runs and export datasets."
)


@router.get("/healthz")
async def healthy() -> dict[str, str]:
    return {"status": "ok"}


@router.get("/readyz")
async def ready(request: Request) -> Response:
    state = request.app.state
    failed_at = state.ingest_queue.failed_at
    can_write = failed_at is None or time.monotonic() - failed_at > _LOST_COMMIT_SECONDS
    try:
        await asyncio.wait_for(asyncio.to_thread(state.store.database.check), _STORE_SECONDS)
        parts = {"store": can_write}
    except (StoreError, TimeoutError) as error:
        drops.warn("readiness", "is not ready: %s", str(error) or "the store does not answer")
        parts = {"store": False}
    parts["scorer"] = state.rules.is_working
    said = {name: "ok" if works else "failing" for name, works in {"status": all(parts.values()), **parts}.items()}
    return JSONResponse(said, 200 if all(parts.values()) else 503)


def create_app(store: Store, config: ServeConfig) -> FastAPI:
    metrics, destinations = metrics_for_rules(config.metrics), Destinations(config.destinations or {})
    settings, counters = settings_of(config, metrics, destinations), Counters()
    store.rules.note_server(settings)
    rules, alerts = RuleWorker(store, config, metrics, counters), AlertWorker(store, config, destinations, counters)

    @contextlib.asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        loop = asyncio.get_running_loop()
        app.state.wake_rules = lambda: loop.call_soon_threadsafe(rules.wake)
        chores = [
            rules.run(),
            alerts.run(),
            *([keep_pruning(store, config.retention_days)] if config.retention_days else []),
        ]
        tasks = list(map(asyncio.create_task, chores))
        yield
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks, timeout=5)

    app = FastAPI(
        title="chidu",
        version="1",
        description=_DESCRIPTION,
        lifespan=lifespan,
        openapi_url=None,
        dependencies=[Depends(authorise)],
    )
    prices = Prices.given(config)
    app.state.store, app.state.ingest_queue = store, IngestQueue(store, prices, counters, rules.wake)
    app.state.language, app.state.rules, app.state.counters = config.language, rules, counters
    app.state.config, app.state.settings, app.state.metrics = config, settings, metrics
    for routes in (router, prometheus.router, otlp.router, api.router, monitoring_api.router):
        app.include_router(routes)
    checked = [Depends(strict.check_parameters)]
    for module in (ingest, runs, runs_v2, feedback, datasets, examples, sessions, strict):  # The last takes any path.
        app.include_router(module.router, prefix="/langsmith", dependencies=checked, include_in_schema=False)
    for routes in web.ROUTERS:
        app.include_router(routes, include_in_schema=False)
    for kind in (ChiduError, HTTPException, RequestValidationError, ClientDisconnect):
        app.add_exception_handler(kind, _explained)
    app.add_middleware(BodyLimit)
    app.add_middleware(Authentication, store=store, on_loopback=is_loopback(config.host))
    app.add_middleware(Guard, hosts=[config.host, *config.allow_hosts])
    return app


async def _explained(request: Request, error: Exception) -> Response:
    refusal = _as_refusal(error)
    status, message, headers = refusal.status_code, refusal.detail, refusal.headers
    message = message.say(language_of(request)) if isinstance(message, Phrase) else message
    message = message.encode(errors="replace").decode()
    if request.url.path in (otlp.PATH, otlp.LANGSMITH_PATH):
        return otlp.refusal(request, status, message, headers)
    if wants_a_page(request):
        return render(request, "problem.html", status, problem=message, status_code=status)
    return JSONResponse({"detail": message}, status, headers)


def _as_refusal(error: Exception) -> HTTPException:
    if isinstance(error, HTTPException):
        return error
    if isinstance(error, StoreError):
        return unavailable(error)
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        return HTTPException(422, f"Bad {'.'.join(map(str, first['loc']))}: {first['msg']}.")
    status = 404 if isinstance(error, NotFoundError) else 409 if isinstance(error, ConflictError) else 400
    return HTTPException(status, error.phrase if isinstance(error, ChiduError) else str(error))  # type: ignore[arg-type]


class _QuietServer(uvicorn.Server):
    """A uvicorn server that sleeps until a signal comes, instead of polling ten times a second."""

    _stop: Callable[[], object] | None = None

    async def main_loop(self) -> None:
        loop, stopping = asyncio.get_running_loop(), asyncio.Event()
        self._stop = lambda: loop.call_soon_threadsafe(stopping.set)
        if not self.should_exit:
            await stopping.wait()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        super().handle_exit(sig, frame)
        if self._stop:
            self._stop()


def serve(config: ServeConfig, announce: Callable[[str, Store], None]) -> None:
    host, port = config.host, config.port
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        raise ChiduError(f"Cannot listen on {host} port {port}: {error}. Choose another with --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with listener, Store(config.db, create=True) as store:
        config = dataclasses.replace(config, port=listener.getsockname()[1])
        quiet = {"log_level": "warning", "access_log": False, "date_header": False, "server_header": False}
        options = uvicorn.Config(create_app(store, config), ws="none", timeout_graceful_shutdown=10, **quiet)  # type: ignore[arg-type]
        announce(config.address, store)
        gc.freeze()  # What start-up made stays, so no collection need look at it.
        threading.Thread(target=warm_up, args=[store, config.language], name="chidu-warm-up", daemon=True).start()
        _QuietServer(options).run([listener])

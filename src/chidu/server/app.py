"""The application: its routes, its errors and its background work."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable, Collection
from dataclasses import dataclass

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from chidu.core.errors import ChiduError, ConflictError, NotFoundError, StoreError
from chidu.core.findings import Judge
from chidu.core.language import Language, Phrase
from chidu.online.losses import log
from chidu.online.rule_runner import RuleRunner
from chidu.server import api, api_files, health, otlp, web
from chidu.server.access import Identifying, authorise, unavailable, wants_a_page
from chidu.server.bodies import BodyLimit
from chidu.server.guard import Guard
from chidu.server.intake import Intake
from chidu.server.langsmith import datasets, runs, sessions
from chidu.server.web.rendering import language_of, render
from chidu.store import Store

_DESCRIPTION = (
    "Search traces, record feedback, turn traces into cases, manage online rules, push runs and export datasets."
)
_PRUNE_SECONDS = 3600


@dataclass(frozen=True)
class Settings:
    new_judge: Callable[[], Judge]
    concurrency: int
    retention_days: float | None
    hosts: Collection[str]
    on_loopback: bool
    language: Language
    """For a browser that asks for neither."""


def create_app(store: Store, settings: Settings) -> FastAPI:
    rules = RuleRunner(store, settings.new_judge, settings.concurrency)

    @contextlib.asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        loop = asyncio.get_running_loop()
        app.state.wake_rules = lambda: loop.call_soon_threadsafe(rules.wake)
        chores = [rules.run(), *([_prune(store, settings.retention_days)] if settings.retention_days else [])]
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
    app.state.store, app.state.intake = store, Intake(store, rules.wake)
    app.state.language, app.state.rules = settings.language, rules
    for router in (health.router, otlp.router, api.router, api_files.router):
        app.include_router(router)
    for router in (runs.router, datasets.router, sessions.router):
        app.include_router(router, prefix="/langsmith", include_in_schema=False)
    for router in web.ROUTERS:
        app.include_router(router, include_in_schema=False)
    for kind in (ChiduError, HTTPException, RequestValidationError, ClientDisconnect):
        app.add_exception_handler(kind, _explained)
    app.add_middleware(BodyLimit)
    app.add_middleware(Identifying, store=store, on_loopback=settings.on_loopback)
    app.add_middleware(Guard, hosts=settings.hosts)
    return app


async def _explained(request: Request, error: Exception) -> Response:
    refusal = _as_refusal(error)
    status, message, headers = refusal.status_code, refusal.detail, refusal.headers
    message = message.say(language_of(request)) if isinstance(message, Phrase) else message
    message = message.encode(errors="replace").decode()
    if request.url.path == otlp.PATH:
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


async def _prune(store: Store, days: float) -> None:
    while True:
        try:
            await asyncio.to_thread(store.traces.prune, time.time() - days * 86_400)
        except StoreError as error:
            log.warning("chidu could not prune old traces: %s", error)
        await asyncio.sleep(_PRUNE_SECONDS)

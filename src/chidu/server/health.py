"""Whether the process is up, and whether it can do its work. Neither needs a login, so neither says why not."""

import asyncio
import time

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse

from chidu.core.errors import StoreError
from chidu.online.losses import losses

router = APIRouter(include_in_schema=False)

_STORE_SECONDS = 5
_LOST_COMMIT_SECONDS = 30
"""A server that is sent no traces would otherwise never show that it can write again."""


@router.get("/healthz")
async def healthy() -> dict[str, str]:
    return {"status": "ok"}


@router.get("/readyz")
async def ready(request: Request) -> Response:
    state = request.app.state
    failed_at = state.intake.failed_at
    can_write = failed_at is None or time.monotonic() - failed_at > _LOST_COMMIT_SECONDS
    try:
        await asyncio.wait_for(asyncio.to_thread(state.store.database.check), _STORE_SECONDS)
        parts = {"store": can_write}
    except (StoreError, TimeoutError) as error:
        losses.warn("readiness", "is not ready: %s", str(error) or "the store does not answer")
        parts = {"store": False}
    parts["scorer"] = state.rules.is_working
    said = {name: "ok" if works else "failing" for name, works in {"status": all(parts.values()), **parts}.items()}
    return JSONResponse(said, 200 if all(parts.values()) else 503)

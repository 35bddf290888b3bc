"""Listening, until told to stop."""

import asyncio
import gc
import socket
from collections.abc import Callable
from types import FrameType

import uvicorn

from chidu.core.errors import ChiduError
from chidu.server.app import Settings, create_app
from chidu.store import Store
from chidu.store.location import Db


class _QuietServer(uvicorn.Server):
    """Sleeps until a signal comes, where uvicorn would look ten times a second."""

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


def serve(host: str, port: int, db: Db, settings: Settings, announce: Callable[[str, Store], None]) -> None:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        raise ChiduError(f"Cannot listen on {host} port {port}: {error}. Choose another with --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with listener, Store(db, create=True) as store:
        quiet = {"log_level": "warning", "access_log": False, "date_header": False, "server_header": False}
        config = uvicorn.Config(create_app(store, settings), ws="none", timeout_graceful_shutdown=10, **quiet)  # type: ignore[arg-type]
        announce(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}", store)
        gc.freeze()  # What start-up made stays, so no collection need look at it.
        _QuietServer(config).run([listener])

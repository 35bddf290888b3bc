"""Calling functions on a cluster's workers. Whatever stops the cluster from answering becomes a `ChiduError`."""

import asyncio
import concurrent.futures
import contextlib
import functools
import importlib.metadata
import logging
import pickle
import time
import uuid
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, TypeVar

from distributed import Client, KilledWorker
from distributed.comm.addressing import get_address_host

from chidu.cluster.task import perform
from chidu.errors import ChiduError

T = TypeVar("T")

CONNECT_SECONDS = 10
SECONDS_WITHOUT_WORKERS = 60
_SECONDS_BETWEEN_LOOKS = 0.5
_ASK_VERSION = functools.partial(importlib.metadata.version, "chidu")
"""Made of the standard library alone, so that a machine without chidu can answer it."""


class ClusterConnection:
    def __init__(self, client: Any, address: str) -> None:
        self._client, self._address, self._said_to_be_waiting = client, address, False
        self._lost = asyncio.create_task(self._until_lost())

    async def call(self, function: Callable[[], T], preferred_worker: str | None = None) -> T:
        """If its worker dies, dask calls it again on another."""
        place = {"workers": [preferred_worker], "allow_other_workers": True} if preferred_worker else {}
        # Dask times tasks by the start of their keys, and shares them out by those times.
        key = f"chidu_{getattr(function, 'func', function).__name__}-{uuid.uuid4().hex}"
        with self._explained():
            future = self._client.submit(perform, pickle.dumps(function), key=key, **place)
            result = asyncio.ensure_future(future)
            try:
                await asyncio.wait([result, self._lost], return_when=asyncio.FIRST_COMPLETED)
                outcome = pickle.loads(result.result()) if result.done() else self._lost.result()
            finally:
                result.cancel()
                future.release()
        if isinstance(outcome, ChiduError):
            raise outcome
        return outcome  # type: ignore[no-any-return]

    async def call_on_each_worker(self, function: Callable[[], T]) -> list[T]:
        """For getting ready and failing early. Workers come and go, so no later call may depend on it."""
        return await asyncio.gather(*(self.call(function, worker) for worker in await self.threads()))

    async def tell_each_worker(self, function: Callable[..., None], *arguments: object) -> None:
        """Ahead of their tasks, so it has to be quick. A worker that is out of reach is passed over."""
        with contextlib.suppress(OSError, TimeoutError, RuntimeError):
            await asyncio.wait_for(self._client.run(function, *arguments, on_error="ignore"), CONNECT_SECONDS)

    async def threads(self) -> dict[str, int]:
        """By each worker's address. Waits for there to be one."""
        with self._explained():
            began = time.monotonic()
            while not (threads := await self._client.nthreads()):
                if time.monotonic() - began > SECONDS_WITHOUT_WORKERS:
                    raise ChiduError(
                        f"The cluster at {self._address} has had no worker for {SECONDS_WITHOUT_WORKERS:g} s. "
                        f"Start one with: dask worker {self._address}"
                    )
                if not self._said_to_be_waiting and time.monotonic() - began > _SECONDS_BETWEEN_LOOKS:
                    self._said_to_be_waiting = True
                    logging.getLogger("chidu").warning("Waiting for a worker to join %s.", self._address)
                await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)
        self._said_to_be_waiting = False
        return dict(threads)

    async def check_installations(self) -> None:
        await self.threads()
        here = importlib.metadata.version("chidu")
        with self._explained():
            versions = await self._client.run(_ASK_VERSION, on_error="return")
            try:
                await self._client.run_on_scheduler(_ASK_VERSION)
            except importlib.metadata.PackageNotFoundError:
                raise ChiduError(f"The scheduler at {self._address} needs chidu installed, as workers do.") from None
        for worker, version in versions.items():
            if isinstance(version, importlib.metadata.PackageNotFoundError):
                raise ChiduError(f"The worker {worker} has no chidu. Install version {here} there.")
            if isinstance(version, str) and version != here:  # Any other error is a worker that has just left.
                raise ChiduError(f"The worker {worker} has chidu {version}, and this is {here}. Install the same.")

    async def close(self) -> None:
        self._lost.cancel()
        with contextlib.suppress(OSError, TimeoutError):
            await asyncio.wait_for(self._client.close(), CONNECT_SECONDS)

    async def _until_lost(self) -> ChiduError:
        """Dask itself would wait for a worker forever."""
        try:
            while True:
                await self.threads()
                await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)
        except ChiduError as error:
            return error

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        lost = ChiduError(f"The connection to the scheduler at {self._address} was lost.")
        if self._client.status != "running":
            raise lost
        try:
            yield
        except KilledWorker as error:
            raise ChiduError(
                f"One call ended each worker that took it, the last being {error.last_worker.address}. "
                "They may be out of memory: see their logs, and dask worker's --memory-limit."
            ) from None
        except (OSError, concurrent.futures.CancelledError) as error:
            raise lost from error


@contextlib.asynccontextmanager
async def connected(address: str) -> AsyncIterator[ClusterConnection]:
    try:
        get_address_host(address)
    except ValueError:  # A client that is given one hangs when it is collected.
        raise ChiduError(f"{address} is not a dask scheduler's address, such as tcp://127.0.0.1:8786.") from None
    try:
        # Not the default client, or the user's own dask code in this process would start using it.
        client = await Client(address, asynchronous=True, set_as_default=False, timeout=CONNECT_SECONDS, name="chidu")
    except (OSError, ValueError, TypeError) as error:
        raise ChiduError(
            f"No dask scheduler answers at {address} ({error}). `dask scheduler` starts one and prints its address."
        ) from None
    connection = ClusterConnection(client, address)
    try:
        await connection.check_installations()
        yield connection
    finally:
        await connection.close()

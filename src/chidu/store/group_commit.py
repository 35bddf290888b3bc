"""Saving rows as they arrive, without a commit for each."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

import sqlalchemy as sa

from chidu.core.errors import StoreError
from chidu.store.database import Database

Rows = defaultdict[sa.Table, list[dict[str, Any]]]
_LINGER_SECONDS = 0.05


class GroupCommit:
    """Commits off the event loop: at once if anyone waits, else a moment later, so that rows can share a commit."""

    def __init__(self, database: Database, tables: Sequence[sa.Table]) -> None:
        """`tables` lists parents before their children."""
        self._database = database
        self._statements = {table: database.insert_or_replace(table) for table in tables}
        self._thread = ThreadPoolExecutor(1, "chidu-store")
        self._batch: Rows = defaultdict(list)
        self._waiters: list[asyncio.Future[None]] = []
        self._flusher: asyncio.Task[None] | None = None
        self._awaited = asyncio.Event()
        self._error: StoreError | None = None

    async def __aenter__(self) -> Self:
        await asyncio.get_running_loop().run_in_executor(self._thread, self._begin)
        return self

    async def __aexit__(self, *exception: object) -> None:
        try:
            await self.saved()
        finally:
            self._thread.shutdown(wait=False)

    async def saved(self) -> None:
        """Wait until everything handed over so far is committed."""
        if self._flusher and not self._flusher.done():
            self._waiters.append(waiter := asyncio.get_running_loop().create_future())
            self._awaited.set()
            await waiter
        self.check_working()

    def check_working(self) -> None:
        if self._error:
            raise self._error

    def _begin(self) -> None:
        pass

    def _start_commit(self, connection: sa.Connection, batch: Rows) -> None:
        """May refuse the commit, or write rows of tables that have no plain statement."""

    def _add(self, table: sa.Table, row: dict[str, Any], *, only_the_latest: bool = False) -> None:
        if only_the_latest:
            self._batch[table].clear()
        self._batch[table].append(row)
        if self._flusher is None or self._flusher.done():
            self._flusher = asyncio.create_task(self._flush())

    async def _flush(self) -> None:
        while self._batch or self._waiters:
            if not self._waiters:
                timer = asyncio.get_running_loop().call_later(_LINGER_SECONDS, self._awaited.set)
                await self._awaited.wait()
                timer.cancel()
            self._awaited.clear()
            batch, self._batch = self._batch, defaultdict(list)
            waiters, self._waiters = self._waiters, []
            try:
                if batch and not self._error:  # After a lost batch, later rows could refer to rows that are not there.
                    await asyncio.get_running_loop().run_in_executor(self._thread, self._commit, batch)
            except Exception as error:
                self._error = error if isinstance(error, StoreError) else StoreError(f"Cannot save results: {error}")
            for waiter in waiters:
                if not waiter.done():
                    waiter.set_result(None)

    def _commit(self, batch: Rows) -> None:
        with self._database.writing() as connection:
            self._start_commit(connection, batch)
            for table, statement in self._statements.items():
                if table in batch:
                    connection.execute(statement, batch[table])

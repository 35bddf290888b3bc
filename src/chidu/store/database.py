"""Connecting to the database, bringing its schema up to date, and transactions."""

import contextlib
import os
import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import sqlite

from chidu.core.errors import StoreError

Db = str | os.PathLike[str] | None
"""Where a store is: a path, a URL, or None for the default."""

DEFAULT_PATH = Path(".chidu/chidu.db")
REVISION = "2"
"""The newest migration. Alembic is slow to import, so it is loaded only when a store is behind."""

_LOCK_WAIT_SECONDS = 120
_VERSION_TABLE = "chidu_version"


class Database:
    def __init__(self, location: str | os.PathLike[str] | None, create: bool) -> None:
        self.path = path_of(location)
        if not create and not self.path.exists():
            raise StoreError(f"There is no store at {self.path}. Run `chidu run` first, or name one with --db.")
        self._engine = sa.create_engine("sqlite://", creator=self._connect, poolclass=sa.QueuePool, max_overflow=-1)
        try:
            self._make_folder()
            self._migrate()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Let go of the file. Using the database again reopens it."""
        self._engine.dispose()

    @contextlib.contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """One consistent view, even while a run is writing."""
        with self._explained(), self._engine.begin() as connection:
            connection.exec_driver_sql("BEGIN")
            yield connection

    @contextlib.contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """All or nothing. The lock is taken first, since SQLite does not wait for one halfway through."""
        with self._explained(), self._engine.begin() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def scalar(self, query: sa.Select[Any], parameters: dict[str, object]) -> Any:
        """One value, without the cost of a transaction."""
        with self._explained(), self._engine.connect() as connection:
            return connection.scalar(query, parameters)

    def insert_or_keep(self, table: sa.Table) -> sa.Insert:
        return sqlite.insert(table).on_conflict_do_nothing()

    def insert_or_replace(self, table: sa.Table, key: str | None = None) -> sa.Insert:
        """`key` is a unique column to go by, in place of the primary key."""
        insert = sqlite.insert(table)
        rest = {column.name: insert.excluded[column.name] for column in table.columns if not column.primary_key}
        return insert.on_conflict_do_update(index_elements=[key] if key else table.primary_key.columns, set_=rest)

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sa.exc.DBAPIError as error:
            raise StoreError(f"Cannot use the store at {self.path}: {error.orig}.") from error

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self.path, _LOCK_WAIT_SECONDS, isolation_level=None, check_same_thread=False)
        connection.execute("PRAGMA foreign_keys = ON")
        # With a write-ahead log this survives a killed process; a power cut can lose the last commits, not the file.
        connection.execute("PRAGMA synchronous = NORMAL")
        # Traces touch pages all over their indexes. Rarer checkpoints write each of those pages fewer times.
        connection.execute("PRAGMA wal_autocheckpoint = 10000")
        connection.execute("PRAGMA cache_size = -16000")
        return connection

    def _make_folder(self) -> None:
        folder = self.path.parent
        try:
            if not folder.exists():
                folder.mkdir(parents=True, exist_ok=True)
                if folder.name == DEFAULT_PATH.parent.name:
                    (folder / ".gitignore").write_text("*\n")
        except OSError as error:
            raise StoreError(f"Cannot create the store at {self.path}: {error.strerror}.") from error

    def _migrate(self) -> None:
        with self.reading() as connection:
            names = sa.inspect(connection).get_table_names()
            if names and _VERSION_TABLE not in names:
                raise StoreError(f"{self.path} is a database of some other program. Name another with --db.")
            found = connection.scalar(sa.text(f"SELECT version_num FROM {_VERSION_TABLE}")) if names else "0"
        if found == REVISION:
            return
        if int(found) > int(REVISION):
            raise StoreError(f"The store at {self.path} was written by a newer chidu (format {found}). Upgrade chidu.")

        from alembic import command, config

        self._use_write_ahead_log()
        with self.writing() as connection:
            settings = config.Config(attributes={"connection": connection})
            settings.set_main_option("script_location", "chidu.store:migrations")
            command.upgrade(settings, REVISION)

    def _use_write_ahead_log(self) -> None:
        # This pragma does not wait for a lock, and two runs may create one store at the same moment.
        deadline = time.monotonic() + _LOCK_WAIT_SECONDS
        with self._explained(), self._engine.connect() as connection:
            while True:
                try:
                    connection.exec_driver_sql("PRAGMA journal_mode = WAL")
                    return
                except sa.exc.OperationalError as error:
                    if "locked" not in str(error.orig) or time.monotonic() > deadline:
                        raise
                    time.sleep(0.02)


def path_of(given: Db, folder: Path | None = None) -> Path:
    location = os.fspath(given or os.environ.get("CHIDU_DB") or DEFAULT_PATH)
    scheme, is_url, _ = location.partition("://")
    if is_url:
        # The rest of a URL may hold a password, so no message repeats it.
        if scheme.partition("+")[0] != "sqlite":
            raise StoreError(
                f"The store is a SQLite file, given as a path or sqlite:///PATH; {scheme} is not supported."
            )
        location = sa.make_url(location).database or ":memory:"
    if location == ":memory:":
        raise StoreError("The store must be a file, since results are read back from it. A temporary one will do.")
    return (folder or Path.cwd()) / Path(location).expanduser()

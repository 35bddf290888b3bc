"""Locating a database, transactions, and schema upgrades, for both engines."""

import contextlib
import difflib
import functools
import itertools
import operator
import os
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from chidu.errors import ChiduError, NotFoundError, StoreError
from chidu.store.search import Term
from chidu.store.tables import metadata

Db = str | os.PathLike[str] | None
"""A path, a URL, or None for the default."""

DEFAULT_PATH = Path(".chidu/chidu.db")

REVISION = "5"
"""The newest migration. Alembic is slow to import, so it is loaded only when a store is behind."""

_ROWS_A_STATEMENT = 100
_VERSION_TABLE = "chidu_version"

_LONGEST = 255


def locate(given: Db, folder: Path | None = None) -> Path | sa.URL:
    """A SQLite file, read from `folder` if it is relative, or a PostgreSQL database."""
    location = os.fspath(given or os.environ.get("CHIDU_DB") or DEFAULT_PATH)
    scheme, is_url, _ = location.partition("://")
    if is_url:
        engine = scheme.partition("+")[0]
        if engine not in ("sqlite", "postgresql", "postgres"):
            raise StoreError(f"The store is a SQLite file or postgresql://USER@HOST/NAME; {scheme} is not supported.")
        try:
            url = sa.make_url(location)
        except (sa.exc.ArgumentError, ValueError):
            url = None
        if url is None or "@" in f"{url.host}{url.database}" * (engine != "sqlite"):
            raise StoreError(
                "The store's URL cannot be read. Percent-encode any @ in its password, or put that in PGPASSWORD."
            )
        if engine != "sqlite":
            return url.set(drivername="postgresql+psycopg")
        location = url.database or ":memory:"
    if location == ":memory:":
        raise StoreError("The store must be a file, since results are read back from it. A temporary one will do.")
    return (folder or Path.cwd()) / Path(location).expanduser()


class Database(ABC):
    """On either engine one transaction writes at a time, so what it has read holds until it commits."""

    _engine: sa.Engine
    _start_reading: Sequence[str]
    _start_writing: Sequence[str]
    _create_search_index: Sequence[str]
    label: str
    """For messages."""
    path: Path | None = None

    def open(self, create: bool) -> None:
        try:
            if not create and not self.exists():
                raise StoreError(f"There is no store at {self.label}. Run `chidu run` first, or name one with --db.")
            self._migrate()
        except BaseException:
            self.close()
            raise

    def check(self) -> None:
        """Raises unless the store is still there, and is this release's."""
        if not self.exists() or self._revision() != REVISION:
            raise StoreError(f"The store at {self.label} is gone, or another release has changed it.")

    def close(self) -> None:
        """Using the database again reopens it."""
        self._engine.dispose()

    def reading(self) -> contextlib.AbstractContextManager[sa.Connection]:
        """One consistent view, even while a run is writing."""
        return self._transaction(self._start_reading)

    def writing(self) -> contextlib.AbstractContextManager[sa.Connection]:
        """All or nothing."""
        return self._transaction(self._start_writing)

    def scalar(self, query: sa.Select[Any], parameters: dict[str, object] | None = None) -> Any:
        """One value, without the cost of a transaction."""
        with self._explained(), self._engine.connect() as connection:
            return connection.scalar(query, parameters)

    def rows(self, query: sa.Select[*tuple[Any, ...]], parameters: dict[str, object]) -> Sequence[Any]:
        """One query's rows, without the cost of a transaction."""
        with self._explained(), self._engine.connect() as connection:
            return connection.execute(query, parameters).all()

    def insert_or_keep(self, table: sa.Table) -> sa.Insert:
        insert: sa.Insert = self._insert(table).on_conflict_do_nothing()
        return insert

    def insert_or_replace(self, table: sa.Table, key: str | None = None) -> sa.Insert:
        """`key` is a unique column to go by, in place of the primary key."""
        plain, by = self._insert(table), [key] if key else table.primary_key.columns
        rest = {column.name: plain.excluded[column.name] for column in table.columns if not column.primary_key}
        insert: sa.Insert = plain.on_conflict_do_update(index_elements=by, set_=rest)
        return insert

    def upsert(self, connection: sa.Connection, table: sa.Table, rows: Sequence[Mapping[str, Any]]) -> None:
        """Insert or replace whole rows, many to a statement.

        Row by row, the writing thread would give up the interpreter for each, and then wait for a busy event loop.
        """
        opening, values, ending = _upsert_sql(table, "?" if self._engine.dialect.paramstyle == "qmark" else "%s")
        key, whole = (operator.itemgetter(*it.keys()) for it in (table.primary_key.columns, table.columns))
        latest = list({key(row): whole(row) for row in rows}.values())
        for start in range(0, len(latest), _ROWS_A_STATEMENT):
            part = latest[start : start + _ROWS_A_STATEMENT]
            statement = f"{opening} {', '.join([values] * len(part))} {ending}"
            connection.exec_driver_sql(statement, tuple(itertools.chain.from_iterable(part)))

    @abstractmethod
    def exists(self) -> bool: ...

    @abstractmethod
    def turn_at(self, work: str) -> contextlib.AbstractContextManager[bool]:
        """Whether this process may do the work now, which no other server then does."""

    @abstractmethod
    def holding(self, name: str) -> contextlib.AbstractContextManager[None]:
        """A lock that many can hold at once. It ends with its process, however that ends."""

    @abstractmethod
    def is_held(self, name: str) -> bool: ...

    @abstractmethod
    def index_words(self, connection: sa.Connection, texts: Mapping[int, str]) -> None:
        """Put each trace's text, by its seq, in the search index."""

    @abstractmethod
    def has_terms(self, terms: Iterable[Term]) -> sa.ColumnElement[bool]:
        """A condition on `trace_text`."""

    @abstractmethod
    def continue_numbering(self, connection: sa.Connection, column: sa.Column[int]) -> None:
        """After rows were inserted with their numbers."""

    @abstractmethod
    def _insert(self, table: sa.Table) -> Any: ...

    @abstractmethod
    def _prepare_to_migrate(self) -> None: ...

    @contextlib.contextmanager
    def _transaction(self, opening: Sequence[str]) -> Iterator[sa.Connection]:
        with self._explained(), self._engine.begin() as connection:
            for statement in opening:
                connection.exec_driver_sql(statement)
            yield connection

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sa.exc.DBAPIError as error:
            cause = str(error.orig).partition("\n")[0].rstrip(".")
            raise StoreError(f"Cannot use the store at {self.label}: {cause}.") from error

    def _revision(self) -> str:
        with self.reading() as connection:
            names = sa.inspect(connection).get_table_names()
            if names and _VERSION_TABLE not in names:
                raise StoreError(f"{self.label} is a database of some other program. Name another with --db.")
            return str(connection.scalar(sa.text(f"SELECT version_num FROM {_VERSION_TABLE}"))) if names else "0"

    def _migrate(self) -> None:
        if self._revision() != REVISION:
            self.upgrade_to(REVISION)

    def upgrade_to(self, revision: str) -> None:
        with self.migrating(revision):
            pass

    @contextlib.contextmanager
    def migrating(self, revision: str = REVISION) -> Iterator[sa.Connection]:
        """A writing transaction that begins by bringing the schema up to date."""
        if int(found := self._revision()) > int(REVISION):
            raise StoreError(f"The store at {self.label} was written by a newer chidu (format {found}). Upgrade chidu.")
        self._prepare_to_migrate()
        with self.writing() as connection:
            # Looked at again under the lock, since another process may be making the same store.
            if revision == REVISION and not sa.inspect(connection).get_table_names():
                self._create_tables(connection)
            else:
                _run_migrations(connection, revision)
            yield connection

    def _create_tables(self, connection: sa.Connection) -> None:
        """Makes today's schema directly, which is much quicker than replaying every migration."""
        metadata.create_all(connection, checkfirst=False)
        version = sa.Table(_VERSION_TABLE, sa.MetaData(), sa.Column("version_num", sa.String(32), primary_key=True))
        version.create(connection)
        connection.execute(version.insert(), {"version_num": REVISION})
        for statement in self._create_search_index:
            connection.exec_driver_sql(statement)


@functools.cache
def _upsert_sql(table: sa.Table, placeholder: str) -> tuple[str, str, str]:
    """The same on both engines. It holds only the schema's own names."""
    every, key = ([f'"{it.name}"' for it in columns] for columns in (table.columns, table.primary_key.columns))
    updates = ", ".join(f"{name} = excluded.{name}" for name in every if name not in key)
    return (
        f"INSERT INTO {table.name} ({', '.join(every)}) VALUES",
        f"({', '.join([placeholder] * len(every))})",
        f"ON CONFLICT ({', '.join(key)}) DO UPDATE SET {updates}",
    )


def _run_migrations(connection: sa.Connection, revision: str) -> None:
    from alembic import command, config

    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", "chidu.store:migrations")
    command.upgrade(settings, revision)


def check_name(name: str) -> None:
    if not name.strip() or len(name) > _LONGEST or any(unicodedata.category(char) in ("Cc", "Cs") for char in name):
        raise ChiduError(f"A name is one line of 1 to {_LONGEST} characters, not {name!r:.80}.")


def not_found(what: str, name: str, known: Sequence[str], list_command: str) -> ChiduError:
    guess = "".join(f" Did you mean {close!r}?" for close in difflib.get_close_matches(name, known, n=1))
    return NotFoundError(f"There is no {what} named {name!r}.{guess} `{list_command}` shows what is stored.")

"""What both engines share: transactions, and bringing the schema up to date."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from chidu.core.errors import StoreError
from chidu.store.trace_text import Term

REVISION = "4"
"""The newest migration. Alembic is slow to import, so it is loaded only when a store is behind."""

_VERSION_TABLE = "chidu_version"


class Database(ABC):
    """On either engine one transaction writes at a time, so what it has read holds until it commits."""

    _engine: sa.Engine
    _start_reading: Sequence[str]
    _start_writing: Sequence[str]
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

    def insert_or_keep(self, table: sa.Table) -> sa.Insert:
        insert: sa.Insert = self._insert(table).on_conflict_do_nothing()
        return insert

    def insert_or_replace(self, table: sa.Table, key: str | None = None) -> sa.Insert:
        """`key` is a unique column to go by, in place of the primary key."""
        plain, by = self._insert(table), [key] if key else table.primary_key.columns
        rest = {column.name: plain.excluded[column.name] for column in table.columns if not column.primary_key}
        insert: sa.Insert = plain.on_conflict_do_update(index_elements=by, set_=rest)
        return insert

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
        from alembic import command, config

        self._prepare_to_migrate()
        with self.writing() as connection:
            settings = config.Config(attributes={"connection": connection})
            settings.set_main_option("script_location", "chidu.store:migrations")
            command.upgrade(settings, revision)
            yield connection

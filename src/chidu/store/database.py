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
from typing import Any, TypeVar

import sqlalchemy as sa

from chidu.errors import ChiduError, NotFoundError, StoreError
from chidu.i18n import Phrase
from chidu.store.search import Term
from chidu.store.tables import metadata

T = TypeVar("T")

Db = str | os.PathLike[str] | None
"""A path, a URL, or None for the default."""

DEFAULT_PATH = Path(".chidu/chidu.db")

REVISION = "8"
"""The newest migration. Alembic is slow to import, so it is loaded only when a store is behind."""

_ROWS_A_STATEMENT, _VALUES_A_QUERY = 100, 500
_VERSION_TABLE = "chidu_version"

_LONGEST = 255
_CAUSES_IN_CHINESE = {
    "file is not a database": "这个文件不是数据库",
    "unable to open database file": "无法打开数据库文件",
    "database is locked": "数据库被其他进程锁定",
    "database or disk is full": "磁盘空间不足",
    "database disk image is malformed": "数据库文件已损坏",
    "attempt to write a readonly database": "数据库是只读的",
}
"""By SQLite's own message."""


def locate(given: Db, folder: Path | None = None) -> Path | sa.URL:
    """Resolve a store's location to a PostgreSQL URL or a SQLite file. A relative path starts from `folder`."""
    location = os.fspath(given or os.environ.get("CHIDU_DB") or DEFAULT_PATH)
    scheme, is_url, _ = location.partition("://")
    if is_url:
        engine = scheme.partition("+")[0]
        if engine not in ("sqlite", "postgresql", "postgres"):
            raise StoreError(
                Phrase(
                    f"The store is a SQLite file or postgresql://USER@HOST/NAME; {scheme} is not supported.",
                    f"库必须是 SQLite 文件或 postgresql://USER@HOST/NAME，不支持 {scheme}。",
                )
            )
        try:
            url = sa.make_url(location)
        except (sa.exc.ArgumentError, ValueError):
            url = None
        if url is None or "@" in f"{url.host}{url.database}" * (engine != "sqlite"):
            raise StoreError(
                Phrase(
                    "The store's URL cannot be read. Percent-encode any @ in its password, or put that in PGPASSWORD.",
                    "无法解析库的 URL。请把密码中的 @ 写成 %40，或把密码放在 PGPASSWORD 中。",
                )
            )
        if engine != "sqlite":
            return url.set(drivername="postgresql+psycopg")
        location = url.database or ":memory:"
    if location == ":memory:":
        raise StoreError(
            Phrase(
                "The store must be a file, since results are read back from it. A temporary one will do.",
                "库必须是文件，因为结果要从中读回。可以使用临时文件。",
            )
        )
    return (folder or Path.cwd()) / Path(location).expanduser()


class Database(ABC):
    """A SQLite or PostgreSQL database.

    On either engine one transaction writes at a time, so what it has read holds until it commits.
    """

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
                raise StoreError(
                    Phrase(
                        f"There is no store at {self.label}. Run `chidu run` first, or name one with --db.",
                        f"{self.label} 处没有库。请先运行 `chidu run`，或用 --db 指定一个库。",
                    )
                )
            self._migrate()
        except BaseException:
            self.close()
            raise

    def check(self) -> None:
        """Raises unless the store is still there, and is this release's."""
        if not self.exists() or self._revision() != REVISION:
            raise StoreError(
                Phrase(
                    f"The store at {self.label} is gone, or another release has changed it.",
                    f"库 {self.label} 已不存在，或已被其他版本的 chidu 改动。",
                )
            )

    def close(self) -> None:
        """Close the connections. Using the database again reopens it."""
        self._engine.dispose()

    def reading(self) -> contextlib.AbstractContextManager[sa.Connection]:
        """Open a read transaction, which sees one consistent view even while a run is writing."""
        return self._transaction(self._start_reading)

    def writing(self) -> contextlib.AbstractContextManager[sa.Connection]:
        """Open a write transaction, which commits all of its changes or none."""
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
        """Build an INSERT that replaces a conflicting row.

        `key` is a unique column to go by, in place of the primary key.
        """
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
        """Try to take an exclusive lock on some work, so that no other server does it. Yields whether it was taken."""

    @abstractmethod
    def holding(self, name: str) -> contextlib.AbstractContextManager[None]:
        """Hold a shared lock, which ends with its process, however that ends."""

    @abstractmethod
    def is_held(self, name: str) -> bool: ...

    @abstractmethod
    def index_words(self, connection: sa.Connection, texts: Mapping[int, str]) -> None:
        """Put each trace's text, by its seq, in the search index."""

    @abstractmethod
    def has_terms(self, terms: Iterable[Term]) -> sa.ColumnElement[bool]:
        """Build a condition that `trace_text` holds all of the search terms."""

    @abstractmethod
    def purge(self) -> None:
        """Remove what deleted rows have left in the store's files, where chidu can."""

    @abstractmethod
    def continue_numbering(self, connection: sa.Connection, column: sa.Column[int]) -> None:
        """Advance a column's sequence past rows that were inserted with explicit numbers."""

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
            raise StoreError(
                Phrase(
                    f"Cannot use the store at {self.label}: {cause}.",
                    f"无法使用库 {self.label}：{_CAUSES_IN_CHINESE.get(cause, cause)}。",
                )
            ) from error

    def _revision(self) -> str:
        with self.reading() as connection:
            names = sa.inspect(connection).get_table_names()
            if names and _VERSION_TABLE not in names:
                raise StoreError(
                    Phrase(
                        f"{self.label} is a database of some other program. Name another with --db.",
                        f"{self.label} 是其他程序的数据库。请用 --db 另外指定一个。",
                    )
                )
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
            raise StoreError(
                Phrase(
                    f"The store at {self.label} was written by a newer chidu (format {found}). Upgrade chidu.",
                    f"库 {self.label} 由更新版本的 chidu 写入（格式 {found}）。请升级 chidu。",
                )
            )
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


def in_parts(values: Iterable[T]) -> Iterator[list[T]]:
    """Split values into lists that are short enough for one query."""
    remaining = iter(values)
    while part := list(itertools.islice(remaining, _VALUES_A_QUERY)):
        yield part


def check_name(name: str) -> None:
    if not name.strip() or len(name) > _LONGEST or any(unicodedata.category(char) in ("Cc", "Cs") for char in name):
        raise ChiduError(
            Phrase(
                f"A name is one line of 1 to {_LONGEST} characters, not {name!r:.80}.",
                f"名称必须是 1 到 {_LONGEST} 个字符的一行文字，不能是 {name!r:.80}。",
            )
        )


def not_found(what: Phrase, name: str, known: Sequence[str], list_command: str) -> ChiduError:
    """Build the error for a name that is not stored, suggesting the closest known one."""
    close = difflib.get_close_matches(name, known, n=1)
    guess = Phrase(f" Did you mean {close[0]!r}?", f"是否想写 {close[0]!r}？") if close else ""
    message = Phrase(
        "There is no {what} named {name!r}.{guess} `{command}` shows what is stored.",
        "没有名为 {name!r} 的{what}。{guess}`{command}` 可列出已保存的{what}。",
    )
    return NotFoundError(message.fill(what=what, name=name, guess=guess, command=list_command))

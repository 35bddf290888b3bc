"""The store as one SQLite file."""

import contextlib
import sqlite3
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.dialects import sqlite

from chidu.errors import StoreError, os_reason
from chidu.i18n import Phrase
from chidu.models.base import digest
from chidu.store.database import DEFAULT_PATH, Database
from chidu.store.search import Term
from chidu.store.tables import trace_text

_LOCK_WAIT_SECONDS = 120
_PROBE_SECONDS = 0.05
"""Long enough for another probe to let go."""
_LOG_IN_USE = Phrase(
    "Another program is still reading {store}, so its log cannot be emptied.",
    "另一个程序仍在读取 {store}，因此无法清空它的日志文件。",
)


class Sqlite(Database):
    path: Path
    _start_reading = ("BEGIN",)
    _start_writing = ("BEGIN IMMEDIATE",)  # SQLite does not wait for a lock halfway through.
    _create_search_index = ("CREATE VIRTUAL TABLE trace_text USING fts5(words, columnsize=0)",)

    def __init__(self, path: Path) -> None:
        self.path, self.label = path, str(path)
        self._engine = sa.create_engine("sqlite://", creator=self._connect, poolclass=sa.QueuePool, max_overflow=-1)

    def open(self, create: bool) -> None:
        if create:
            self._make_folder()
        super().open(create)

    def exists(self) -> bool:
        return self.path.exists()

    @contextlib.contextmanager
    def turn_at(self, work: str) -> Iterator[bool]:
        """An exclusive lock on an empty database beside the store. It ends with its process."""
        with contextlib.closing(sqlite3.connect(self._lock_file(work), 0, check_same_thread=False)) as lock:
            yield not _is_locked(lock)

    @contextlib.contextmanager
    def holding(self, name: str) -> Iterator[None]:
        """A reader's lock on an empty database beside the store, since SQLite can lock a file on any system."""
        file = self._lock_file(name)
        try:
            lock = sqlite3.connect(file, _LOCK_WAIT_SECONDS, isolation_level=None, check_same_thread=False)
            lock.executescript("BEGIN; SELECT count(*) FROM sqlite_master")
        except sqlite3.Error as error:
            raise StoreError(
                Phrase(
                    f"Cannot write beside the store at {self.label}: {error}.",
                    f"无法在库 {self.label} 所在的目录中写入：{error}。",
                )
            ) from error
        try:
            yield
        finally:
            lock.close()
            if not self.is_held(name):
                with contextlib.suppress(OSError):
                    file.unlink()

    def is_held(self, name: str) -> bool:
        address = f"{self._lock_file(name).as_uri()}?mode=rw"
        try:
            with contextlib.closing(sqlite3.connect(address, _PROBE_SECONDS, uri=True)) as probe:
                return _is_locked(probe)
        except sqlite3.OperationalError:  # There is no such file.
            return False

    def _lock_file(self, name: str) -> Path:
        store = self.path.resolve()
        return store.with_name(f"{store.name}-{digest(name)[:12]}.lock")

    def index_words(self, connection: sa.Connection, texts: Mapping[int, str]) -> None:
        rows = [{"rowid": seq, "words": words} for seq, words in texts.items()]
        connection.execute(trace_text.insert().prefix_with("OR REPLACE"), rows)

    def has_terms(self, terms: Iterable[Term]) -> sa.ColumnElement[bool]:
        return trace_text.c.words.match(" ".join(f'"{it.words}"' + "*" * it.is_open for it in terms))

    def purge(self) -> None:
        """Rewrite the search index and the file, and empty the log.

        `secure_delete` would be quicker, but it misses the copies that are left when pages are split.
        """
        with self.writing() as connection:
            connection.exec_driver_sql("INSERT INTO trace_text(trace_text) VALUES ('optimize')")
        with self._explained(), self._engine.connect() as connection:
            connection.exec_driver_sql("VACUUM")
            deadline = time.monotonic() + _LOCK_WAIT_SECONDS
            # It waits for readers by itself, but not for another checkpoint.
            while connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
                if time.monotonic() > deadline:
                    raise StoreError(_LOG_IN_USE.fill(store=self.label))
                time.sleep(_PROBE_SECONDS)

    def continue_numbering(self, connection: sa.Connection, column: sa.Column[int]) -> None:
        """Do nothing, since SQLite goes on from the largest number by itself."""

    def _insert(self, table: sa.Table) -> sqlite.Insert:
        return sqlite.insert(table)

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
            raise StoreError(
                Phrase(
                    f"Cannot create the store at {self.path}: {error.strerror}.",
                    f"无法创建库 {self.path}：{os_reason(error).zh}。",
                )
            ) from error

    def _prepare_to_migrate(self) -> None:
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


def _is_locked(connection: sqlite3.Connection) -> bool:
    """Whether someone else has a lock on its file. If not, this connection now has the only one."""
    try:
        connection.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
            raise
        return True
    return False

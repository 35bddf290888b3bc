"""The store in PostgreSQL, which several servers can share."""

import contextlib
import re
import unicodedata
import zlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import sqlalchemy as sa
from psycopg.types.string import StrDumperUnknown
from sqlalchemy.dialects import postgresql

from chidu.errors import StoreError
from chidu.i18n import Phrase
from chidu.store.database import Database
from chidu.store.search import Term
from chidu.store.tables import trace_text

_CHIDU = zlib.crc32(b"chidu") >> 1
"""The first half of each advisory lock's key."""
LOCK_WAIT_SECONDS, IDLE_WRITER_SECONDS = 30, 20
"""Writers take turns at one lock. The server drops one that has frozen while holding it, before the others give up."""
_CONNECT_SECONDS, _LONGEST_WORD = 10, 100
_WORD, _ACCENT = re.compile(r"[^\W_]+"), re.compile("[\u0300-\u036f]")
_LEXEMES: sa.ColumnElement[Any] = sa.literal_column("array_to_tsvector(string_to_array(words, ' '))")


class _WithoutNul(StrDumperUnknown):
    """PostgreSQL's text cannot hold NUL. Bodies are JSON, which escapes it, so only labels and previews change."""

    def dump(self, obj: str) -> Any:
        return super().dump(obj.replace("\0", "\ufffd"))


class Postgres(Database):
    _start_reading = ("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ",)
    _create_search_index = (
        "CREATE TABLE trace_text (rowid BIGINT PRIMARY KEY, words TEXT NOT NULL)",
        "CREATE INDEX trace_text_words ON trace_text USING gin (array_to_tsvector(string_to_array(words, ' ')))",
    )

    def __init__(self, url: sa.URL) -> None:
        self.label = sa.URL.create(
            "postgresql", url.username, None, url.host, url.port, url.database
        ).render_as_string()
        self._start_writing = (
            f"SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = '{LOCK_WAIT_SECONDS}s'; "
            f"SET LOCAL idle_in_transaction_session_timeout = '{IDLE_WRITER_SECONDS}s'; "
            f"SELECT pg_advisory_xact_lock({_CHIDU}, 0)",
        )
        settings = {"connect_timeout": str(_CONNECT_SECONDS), "client_encoding": "utf8", **url.query}
        self._engine = sa.create_engine(url.set(query=settings), pool_pre_ping=True, max_overflow=-1)
        sa.event.listen(self._engine, "connect", lambda new, _: new.adapters.register_dumper(str, _WithoutNul))

    def exists(self) -> bool:
        return self._revision() != "0"

    @contextlib.contextmanager
    def turn_at(self, work: str) -> Iterator[bool]:
        """Try to take an advisory lock. It ends with its connection, so a server that is killed holds up no other."""
        key = _key(work)
        with self._explained(), self._engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            ours = bool(connection.scalar(sa.select(sa.func.pg_try_advisory_lock(*key))))
            try:
                yield ours
            finally:
                if ours:
                    connection.execute(sa.select(sa.func.pg_advisory_unlock(*key)))

    @contextlib.contextmanager
    def holding(self, name: str) -> Iterator[None]:
        with self._explained():
            connection = self._engine.connect().execution_options(isolation_level="AUTOCOMMIT")
        with connection:
            try:
                with self._explained():
                    connection.execute(sa.select(sa.func.pg_advisory_lock_shared(*_key(name))))
                yield
            finally:
                with contextlib.suppress(sa.exc.DBAPIError):  # A connection that broke has lost its lock already.
                    connection.execute(sa.select(sa.func.pg_advisory_unlock_shared(*_key(name))))

    def is_held(self, name: str) -> bool:
        held = sa.text(
            "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND classid = :ours AND objid = :name"
            " AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
        )
        with self.reading() as connection:
            return bool(connection.scalar(held, dict(zip(("ours", "name"), _key(name), strict=True))))

    def index_words(self, connection: sa.Connection, texts: Mapping[int, str]) -> None:
        connection.execute(trace_text.delete().where(trace_text.c.rowid.in_(texts)))
        connection.execute(trace_text.insert(), [{"rowid": seq, "words": _folded(it)} for seq, it in texts.items()])

    def has_terms(self, terms: Iterable[Term]) -> sa.ColumnElement[bool]:
        """Match the words by the index, and their order by the text. PostgreSQL's own phrases forget late positions."""
        folded = [(words, it.is_open) for it in terms if (words := _folded(it.words))]
        query = " & ".join("'{}'".format(words.replace(" ", "' & '")) + ":*" * is_open for words, is_open in folded)
        text = sa.func.concat(sa.text("' '"), trace_text.c.words, sa.text("' '"))
        in_order = (sa.func.strpos(text, f" {words}" if is_open else f" {words} ") > 0 for words, is_open in folded)
        return sa.and_(_LEXEMES.bool_op("@@")(sa.cast(query, postgresql.TSQUERY)), *in_order)

    def purge(self) -> None:
        """Do nothing, since vacuuming is for the database's administrator."""

    def continue_numbering(self, connection: sa.Connection, column: sa.Column[int]) -> None:
        sequence = sa.func.pg_get_serial_sequence(column.table.name, column.name)
        connection.execute(sa.select(sa.func.setval(sequence, sa.func.coalesce(sa.func.max(column), 0) + 1, False)))

    def _insert(self, table: sa.Table) -> postgresql.Insert:
        return postgresql.insert(table)

    def _prepare_to_migrate(self) -> None:
        if (encoding := self.scalar(sa.select(sa.func.current_setting("server_encoding")))) != "UTF8":
            raise StoreError(
                Phrase(
                    f"{self.label} is in {encoding}. Create the database with the encoding UTF8.",
                    f"{self.label} 的编码是 {encoding}。请用 UTF8 编码创建数据库。",
                )
            )


def _key(name: str) -> tuple[int, int]:
    return _CHIDU, zlib.crc32(name.encode()) >> 1 | 1


def _folded(text: str) -> str:
    """Words as SQLite's index reads them: in lower case, without accents."""
    plain = unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFD", text.lower())))
    return " ".join(word[:_LONGEST_WORD] for word in _WORD.findall(plain))

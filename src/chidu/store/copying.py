"""Copying one store into another, on either engine."""

import contextlib
from pathlib import Path
from tempfile import TemporaryDirectory

import sqlalchemy as sa

from chidu.errors import ChiduError, StoreError
from chidu.store.database import Database
from chidu.store.sqlite import Sqlite
from chidu.store.tables import dataset_versions, metadata, trace_text, traces

_ROWS_AT_ONCE = 500


def copy_store(source: Database, target: Database) -> dict[str, int]:
    """All of the source as it is at one moment, or nothing. Gives the number of rows by table.

    A new store appears only when it is whole, since an empty one would pass for a backup.
    """
    if target.path is None or target.exists():
        return _copy(source, target)
    try:
        target.path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".chidu-", dir=target.path.parent) as folder:
            with contextlib.closing(draft := Sqlite(Path(folder, target.path.name))):
                copied = _copy(source, draft)
                draft.scalar(sa.text("PRAGMA wal_checkpoint(TRUNCATE)"))  # type: ignore[arg-type]
            draft.path.rename(target.path)
    except OSError as error:
        raise StoreError(f"Cannot write the store at {target.label}: {error.strerror}.") from error
    return copied


def _copy(source: Database, target: Database) -> dict[str, int]:
    copied = dict.fromkeys(metadata.tables, 0)
    with source.reading() as reader, target.migrating() as writer:
        if any(writer.scalar(sa.select(sa.exists().select_from(table))) for table in metadata.sorted_tables):
            raise ChiduError(f"The store at {target.label} is not empty. Copy into a new one.")
        streamed = {"yield_per": _ROWS_AT_ONCE}
        for table in metadata.sorted_tables:
            for rows in reader.execute(sa.select(table), execution_options=streamed).mappings().partitions():
                writer.execute(table.insert(), list(map(dict, rows)))
                copied[table.name] += len(rows)
        for texts in reader.execute(sa.select(trace_text), execution_options=streamed).partitions():
            target.index_words(writer, {it.rowid: it.words for it in texts})
        for column in (dataset_versions.c.id, traces.c.seq):
            target.continue_numbering(writer, column)
    return copied

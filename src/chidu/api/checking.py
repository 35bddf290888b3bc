"""Checking an evaluation set."""

import os
from collections.abc import Mapping
from typing import Any

from chidu.analysis.dataset_check import examine
from chidu.analysis.track_record import TrackRecord
from chidu.core.errors import DatasetError
from chidu.datasets.problems import Notes
from chidu.datasets.row_faults import RowFaults
from chidu.generate.app_chunks import chunks_in_file, chunks_in_memory
from chidu.report.dataset_check import DatasetCheck
from chidu.report.locale import choose_language
from chidu.runner.sources import open_source
from chidu.store import Store
from chidu.store.location import Db


def check_dataset(
    data: Any,
    *,
    chunks: Any = None,
    columns: Mapping[str, str] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    db: Db = None,
    lang: str | None = None,
) -> DatasetCheck:
    """Find a set's faults, and how small a change it can detect. It calls no model.

    `data` is what `evaluate` takes. `chunks` is the app's own, to check relevant ids against: a file, or a list of
    dicts or LangChain Documents.
    """
    language, notes, faults = choose_language(lang), Notes(), RowFaults()
    source = open_source(data, db, columns, sheet, encoding, faults)
    cases = list(source.cases.with_references())
    chunk_ids = None if chunks is None else _ids_of(chunks, notes)
    record, missing = TrackRecord(), []
    if Store.exists(db):
        with Store(db) as store:
            record, missing = TrackRecord(cases, store), source.missing_from_the_file(store)
    found = examine(cases, record, chunk_ids, faults)
    said = [*missing, *source.cases.notes, *notes.phrases()]
    return DatasetCheck(str(source.stored or source.name), found, said, language)


def _ids_of(chunks: Any, notes: Notes) -> set[str]:
    read = (
        chunks_in_file(chunks, None, notes)
        if isinstance(chunks, str | os.PathLike)
        else chunks_in_memory(chunks, notes)
    )
    if ids := {chunk.id for chunk in read if chunk.has_app_id}:
        return ids
    raise DatasetError("No chunk has an id, so relevant ids cannot be checked against them. Name the column id.")

"""Exporting cases, in such a way that reading the file gives them back."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TextIO

from chidu.core.case import CaseSet
from chidu.datasets import fields
from chidu.datasets.aliases import FIELDS, agent_field_named
from chidu.datasets.atomic import replacing
from chidu.datasets.columns import ColumnNames
from chidu.datasets.problems import BadInputError
from chidu.datasets.records import APP_ANSWER, case_record
from chidu.datasets.tables import TABLE_SUFFIXES, write_table

_DOCUMENT_SUFFIXES = (".json", ".jsonl", ".ndjson", ".yaml", ".yml")
_MOST_METADATA_COLUMNS = 100
_PLAIN_NAME = re.compile(r"(?!feedback|execution)\w+(?: \w+)*", re.IGNORECASE)
_USUAL_NAMES = ColumnNames()


def write_cases(case_set: CaseSet, path: str | os.PathLike[str]) -> None:
    """Write all of the cases or nothing, in the format that the extension names."""
    has_references = any(case.references for case in case_set.cases)
    answer_name = "answer" if has_references or case_set.answers_may_be_references else APP_ANSWER

    def records() -> Iterator[dict[str, Any]]:
        for case in case_set.cases:
            record = case_record(case, answer_name)
            if case_set.answers_may_be_references:
                record.setdefault(answer_name, None)
            yield record

    suffix = Path(path).suffix.lower()
    if suffix in TABLE_SUFFIXES:
        table = _Table(records(), answer_name)
        write_table(path, table.header, map(table.row, records()))
        return
    with replacing(path) as draft, draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        if suffix not in _DOCUMENT_SUFFIXES:
            raise BadInputError(f"cases are written as one of {', '.join(TABLE_SUFFIXES + _DOCUMENT_SUFFIXES)}")
        _write_document(file, suffix, records())


def _write_document(file: TextIO, suffix: str, records: Iterable[dict[str, Any]]) -> None:
    if suffix in (".yaml", ".yml"):
        from chidu.datasets.yaml_files import dump_yaml

        file.writelines(dump_yaml([record]) for record in records)
    elif suffix == ".json":
        file.write("[")
        file.writelines(f"{',' if index else ''}\n  {_json(record)}" for index, record in enumerate(records))
        file.write("\n]\n")
    else:
        file.writelines(f"{_json(record)}\n" for record in records)


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


class _Table:
    """The columns that a set of records needs, and each record's cells."""

    def __init__(self, records: Iterable[dict[str, Any]], answer_name: str) -> None:
        self._optional = {"answer": answer_name, "contexts": "contexts"}
        self._metadata_columns: dict[str, None] = {}
        used = {"id", "question"}
        unrecorded: set[str] = set()
        for record in records:
            for key, value in record.get("metadata", {}).items():
                if len(self._metadata_columns) < _MOST_METADATA_COLUMNS and _suits_a_column(key, value):
                    self._metadata_columns[key] = None
            used.update(self._spread(record))
            unrecorded.update(name for name in self._optional.values() if record.get(name) is None)
        known = [name for field in FIELDS if (name := self._optional.get(field, field)) in used]
        self.header = [*known, *self._metadata_columns, *(["not_recorded"] if unrecorded & used else [])]

    def row(self, record: dict[str, Any]) -> list[str]:
        values = self._spread(record)
        values["not_recorded"] = [
            field for field, name in self._optional.items() if name in self.header and record.get(name) is None
        ]
        values.setdefault("answerable", True)
        return [_cell(column, values.get(column)) for column in self.header]

    def _spread(self, record: dict[str, Any]) -> dict[str, Any]:
        """Metadata that is plain text moves to columns of its own."""
        values = dict(record)
        rest: dict[str, Any] = {}
        for key, value in values.pop("metadata", {}).items():
            (values if key in self._metadata_columns and _suits_a_column(key, value) else rest)[key] = value
        return values | ({"metadata": rest} if rest else {})


def _suits_a_column(key: str, value: object) -> bool:
    is_taken = _USUAL_NAMES.field_of(key) or agent_field_named(key) == "tool_calls"  # There, a blank means no calls.
    return isinstance(value, str) and bool(value and _PLAIN_NAME.fullmatch(key)) and not is_taken


def _cell(column: str, value: Any) -> str:
    """A list is written plainly where that reads back as the same list, and as JSON otherwise."""
    if value is None or value == []:
        return ""
    if isinstance(value, str):
        return value
    with suppress(BadInputError):
        if column in ("tags", "relevant_ids", "not_recorded") and fields.to_labels(", ".join(value)) == value:
            return ", ".join(value)
        if column == "reference" and list(fields.to_references(value[0])) == value:
            return str(value[0])
    return _json(value)

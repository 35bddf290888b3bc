"""Giving a report's table the columns that the question sheet had beside chidu's."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

_MOST_COLUMNS = 100
"""Past this they are no sheet's columns but data of varying shape, which goes into one."""


def with_own_columns(records: list[dict[str, Any]], metadata: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """They come last, so the report's own keep their places and their names."""
    keys = dict.fromkeys(key for its in metadata for key in its)
    if len(keys) > _MOST_COLUMNS:
        return with_own_columns(records, [{"metadata": its} for its in metadata])
    for key in keys:
        heading = key
        while heading in records[0]:
            heading = f"metadata.{heading}"
        for record, its in zip(records, metadata, strict=True):
            value = its.get(key)
            record[heading] = json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value
    return records

"""A case under the column names that read back as the same case."""

from typing import Any

from chidu.core.case import Case, Context
from chidu.datasets.agent_columns import OWN_FIELDS, as_metadata

APP_ANSWER = "response"
"""The name that keeps an answer from being taken for a reference."""


def case_record(case: Case, answer_name: str) -> dict[str, Any]:
    """JSON values, without the fields that are at their defaults."""
    record = case.model_dump(mode="python", exclude_defaults=True, exclude={"metadata", *OWN_FIELDS})
    if metadata := as_metadata(case):
        record["metadata"] = metadata
    if case.contexts is not None:
        record["contexts"] = [_chunk(context) for context in case.contexts]
    renamed = {"references": "reference", "answer": answer_name}
    return {
        renamed.get(name, name): list(value) if isinstance(value, tuple) else value for name, value in record.items()
    }


def _chunk(context: Context) -> object:
    return context.text if context.id is None and context.score is None else context.model_dump(exclude_none=True)

"""The JSON schema of each reply. Reasons come before verdicts, since a model writes the fields in this order."""

from collections.abc import Iterable
from typing import Any

from chidu.core.findings import GradingInquiry, Inquiry, RubricInquiry

PREFERENCES = ("first", "second", "tie")
_TEXT, _FLAG = {"type": "string"}, {"type": "boolean"}


def object_of(**fields: object) -> dict[str, Any]:
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}


def _list(item: object) -> dict[str, Any]:
    return {"type": "array", "items": item}


def _one_of(labels: Iterable[str]) -> dict[str, Any]:
    return {"type": "string", "enum": list(labels)}


def _grading(correct: object) -> dict[str, Any]:
    relevance = _one_of(["full", "partial", "none"])
    return object_of(relevance_reason=_TEXT, declined=_FLAG, relevance=relevance, correct_reason=_TEXT, correct=correct)


_CLAIM = object_of(
    claim=_TEXT,
    chunk={"type": ["integer", "null"]},
    quote=_TEXT,
    reason=_TEXT,
    verdict=_one_of(["supported", "contradicted", "unsupported"]),
)
_STATEMENT = object_of(statement=_TEXT, quote=_TEXT, reason=_TEXT, chunks=_list({"type": "integer"}))
SCHEMAS = {
    "grounding": object_of(content=_one_of(["facts", "refusal", "small_talk"]), claims=_list(_CLAIM)),
    "coverage": object_of(statements=_list(_STATEMENT)),
    "grading": _grading(_FLAG),
    "preference": object_of(reason=_TEXT, choice=_one_of(PREFERENCES)),
    "questions": object_of(questions=_list(_TEXT), evasive=_FLAG),
}
_GRADING_WITHOUT_A_REFERENCE = _grading({"type": ["boolean", "null"]})


def schema_for(inquiry: Inquiry) -> dict[str, Any]:
    if isinstance(inquiry, RubricInquiry):
        return object_of(reason=_TEXT, choice=_one_of(inquiry.choices))
    if isinstance(inquiry, GradingInquiry) and not inquiry.references:
        return _GRADING_WITHOUT_A_REFERENCE
    return SCHEMAS[inquiry.kind]

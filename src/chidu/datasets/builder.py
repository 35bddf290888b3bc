"""Build a valid case from each row, and turn a case back into a row."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from chidu.datasets import fields
from chidu.datasets.agent_columns import OWN_FIELDS, AgentColumns, agent_columns_of
from chidu.datasets.aliases import UNANSWERABLE_NAMES, fold
from chidu.datasets.columns import ColumnLayout, unnest
from chidu.datasets.errors import BadInputError, Notes, RowFaults, column_place, excerpt
from chidu.datasets.fields import to_history
from chidu.datasets.values import SourceRow, parse_object, to_json_value, to_text
from chidu.i18n import Phrase
from chidu.models.base import digest
from chidu.models.case import ID_LENGTH, Case, Context, Message, placeholder_kind, question_id
from chidu.models.scrubbing import scrubbed_case

_REPEATED_IDS = Phrase(
    "{count} case(s) repeat an earlier id or question, and got ids with a suffix, such as {example}.",
    "有 {count} 条用例的 id 或问题与前面的重复，已给它们的 id 加上后缀，如 {example}。",
)
_NO_CONTEXTS = Phrase(
    "The contexts are blank in every row, which means that nothing was retrieved. "
    "If they were just not recorded, remove the column.",
    "每一行的上下文都是空的，按“没有检索到内容”处理。如果只是没有记录，请删除这一列。",
)
_TABLE_KEPT_WHOLE = Phrase(
    "Cells of column {column} that hold a Markdown table are not split on |, and count as one chunk each.",
    "{column} 列中含 Markdown 表格的单元格没有按 | 拆分，各算作一个片段。",
)
_BRACKETED_NUMBERS = Phrase(
    'References such as {example} are read as one text. For several references, quote each: ["1", "2"].',
    '形如 {example} 的参考答案按一段文字处理。若是多个参考答案，请分别加引号：["1", "2"]。',
)
_SHORTENED_NUMBER = Phrase(
    "{example} in column {column} looks like a long number that Excel has shortened. It is read as it stands.",
    "{column} 列中的 {example} 像是被 Excel 缩写的长数字，已按原样读取。",
)
_NO_QUESTION = Phrase(
    "there is no question. A row needs one, or else both an answer and contexts",
    "没有填写问题。每一行都需要问题，或者同时有回答和上下文",
)
_NUMBERS_IN_BRACKETS = re.compile(r"\[[\d\s.,-]+\]")
_EXCEL_EXPONENT = re.compile(r"\d(?:\.\d+)?E\+[1-9]\d")

APP_ANSWER = "response"
"""The name that keeps an answer from being taken for a reference."""


def _nonblank_labels(value: object) -> tuple[str, ...]:
    return tuple(filter(None, fields.to_labels(value)))


def _metadata(value: object) -> object:
    members = parse_object(value) if isinstance(value, str) else None
    return to_json_value(value if members is None else members)


_CONVERTERS: dict[str, Callable[[object], Any]] = {
    "id": to_text,
    "question": to_text,
    "reference": fields.to_references,
    "answer": to_text,
    "contexts": fields.to_contexts,
    "context_ids": fields.to_labels,
    "reference_contexts": lambda value: tuple(chunk.text for chunk in fields.to_contexts(value) if chunk.text),
    "relevant_ids": _nonblank_labels,
    "history": to_history,
    "answerable": fields.to_truth,
    "tags": _nonblank_labels,
    "group": to_text,
    "metadata": _metadata,
    "not_recorded": _nonblank_labels,
}


def _is_answerable(found: dict[str, Any]) -> bool:
    """Unless a column says otherwise, a reference such as 应拒答 means that the app should decline."""
    given = found.get("answerable")
    return placeholder_kind(found.get("reference", ())) != "refusal" if given is None else bool(given)


class NoQuestionError(BadInputError):
    """A row has no question. `rest` holds its id, references and answer."""

    def __init__(self, rest: Case) -> None:
        super().__init__(_NO_QUESTION)
        self.rest = rest


class CaseBuilder:
    """Builds a case from each row of one file, and keeps the ids unique. Each sheet has its own layout."""

    def __init__(self, layouts: Mapping[str, ColumnLayout], notes: Notes, faults: RowFaults | None = None) -> None:
        self._faults = faults
        self._layouts = layouts
        self._notes = notes
        self._agent_columns = AgentColumns(
            {field: column for it in layouts.values() for field, column in it.chosen_for_agents.items()}
        )
        self._uses_of_id: dict[str, int] = {}
        self._renamed = 0
        self._first_renamed = ""
        self._contexts_seen: set[bool] = set()

    def build(self, row: SourceRow) -> Case:
        values = unnest(row.values) or row.values
        found, metadata = self._convert(values, self._layouts[row.sheet])
        tags = found.get("tags", ())
        from_layout = dict.fromkeys(map(to_text, (row.sheet, *row.tags))) if row.sheet or row.tags else ()
        contexts = found.get("contexts")
        if "context_ids" in found:
            contexts = fields.with_ids(contexts, found["context_ids"])
        blanks = [column for column, value in values.items() if isinstance(value, str) and not value.strip()]
        more = (
            self._agent_columns.take_fields(metadata, found.get("question", ""), blanks) if metadata or blanks else {}
        )
        question, history = (
            more.get("question") or found.get("question", ""),
            found.get("history") or more.get("history", ()),
        )
        answer = found.get("answer", more.get("answer"))
        if not question and not (answer and contexts):
            raise NoQuestionError(Case(id=found.get("id", ""), references=found.get("reference", ()), answer=answer))
        if contexts is not None:
            self._contexts_seen.add(bool(contexts))
        if not (case_id := found.get("id")):
            chunks = [chunk.text or chunk.id for chunk in contexts or ()]
            earlier = (*history, *(Message(role="user", content=turn) for turn in more.get("script", ())))
            case_id = question_id(question, earlier) if question else digest("", answer, chunks)[:ID_LENGTH]
        case = Case(
            id=self._unique(case_id),
            question=question,
            references=found.get("reference", ()),
            answer=answer,
            contexts=contexts,
            reference_contexts=found.get("reference_contexts", ()),
            relevant_ids=found.get("relevant_ids", ()),
            history=history,
            answerable=_is_answerable(found),
            tags=(*(it for it in from_layout if it and it not in tags), *tags),
            group=found.get("group") or None,
            metadata=metadata,
            **{name: more[name] for name in OWN_FIELDS if name in more},
        )
        if case.tool_calls or case.transcript:
            case = scrubbed_case(case, self._agent_columns.recorded_in(metadata))
        if self._faults and found.get("id"):
            self._faults.by_given_id[case_id].append(case)
        return case

    def finish(self) -> None:
        """Add the notes that depend on every row."""
        self._agent_columns.finish(self._notes)
        if self._renamed:
            self._notes.add(_REPEATED_IDS, count=self._renamed, example=excerpt(self._first_renamed))
        if self._contexts_seen == {False}:
            self._notes.add(_NO_CONTEXTS)

    def _convert(self, values: dict[str, object], layout: ColumnLayout) -> tuple[dict[str, Any], dict[str, Any]]:
        """The fields that the row has, and its metadata."""
        found: dict[str, Any] = {}
        metadata: dict[str, Any] = {}
        for column, value in values.items():
            field = layout.fields.get(column)
            try:
                if field is None:
                    if (kept := to_json_value(value)) != "":
                        metadata[column] = kept
                elif value is not None:
                    found[field] = self._field_value(field, column, value, layout)
            except BadInputError as error:
                raise error.at(column_place(column)) from None
        for field in found.get("not_recorded", ()):
            if not found.get(field):  # Someone may have filled the cell in since the export.
                found.pop(field, None)
        if (given := found.get("metadata", "")) != "":
            for key, value in (given if isinstance(given, dict) else {"metadata": given}).items():
                while key in metadata and metadata[key] != value:
                    key = f"metadata.{key}"
                metadata[key] = value
        return found, dict(sorted(metadata.items()))

    def _field_value(self, field: str, column: str, value: object, layout: ColumnLayout) -> object:
        if isinstance(value, str):
            if field == "reference" and _NUMBERS_IN_BRACKETS.fullmatch(value):
                self._notes.add(_BRACKETED_NUMBERS, example=excerpt(value))
            if _EXCEL_EXPONENT.fullmatch(value):
                self._notes.add(_SHORTENED_NUMBER, example=value, column=excerpt(column))
            if column in layout.joined_by_bars and field in ("contexts", "reference_contexts"):
                if fields.holds_markdown_table(value) and not value.startswith("["):
                    self._notes.add(_TABLE_KEPT_WHOLE, column=excerpt(column))
                value = fields.split_on_bars(value)
        converted = _CONVERTERS[field](value)
        if field == "answerable" and converted is not None and fold(column.rpartition(".")[2]) in UNANSWERABLE_NAMES:
            return not converted
        return converted

    def _unique(self, wanted: str) -> str:
        case_id = wanted
        while case_id in self._uses_of_id:
            self._uses_of_id[wanted] += 1
            case_id = f"{wanted}~{self._uses_of_id[wanted]}"
        self._uses_of_id[case_id] = 1
        if case_id != wanted:
            self._renamed += 1
            self._first_renamed = self._first_renamed or case_id
        return case_id


def case_record(case: Case, answer_name: str) -> dict[str, Any]:
    """Convert a case to a row of JSON values, without the fields that are at their defaults."""
    record = case.model_dump(mode="python", exclude_defaults=True, exclude={"metadata", *OWN_FIELDS})
    record |= agent_columns_of(case) | ({"metadata": case.metadata} if case.metadata else {})
    if case.contexts is not None:
        record["contexts"] = [_chunk(context) for context in case.contexts]
    renamed = {"references": "reference", "answer": answer_name}
    return {
        renamed.get(name, name): list(value) if isinstance(value, tuple) else value for name, value in record.items()
    }


def _chunk(context: Context) -> object:
    return context.text if context.id is None and context.score is None else context.model_dump(exclude_none=True)

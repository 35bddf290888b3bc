"""Build a valid case from each row, and turn a case back into a row."""

import re
import shlex
from collections.abc import Callable, Collection, Mapping
from typing import Any

from chidu.datasets import fields
from chidu.datasets.agent_columns import OWN_FIELDS, AgentColumns, agent_columns_of
from chidu.datasets.aliases import UNANSWERABLE_NAMES, fold
from chidu.datasets.assertions import ASSERTIONS, assertion_record, holds_assertions, to_assertions, without
from chidu.datasets.columns import ColumnLayout
from chidu.datasets.dotted import unnest
from chidu.datasets.errors import BadInputError, Notes, RowFaults, column_place, excerpt
from chidu.datasets.fields import to_history
from chidu.datasets.nesting import likely_path, objects_in
from chidu.datasets.turns import with_the_last_turn
from chidu.datasets.values import ShownNumber, SourceRow, parse_object, to_id, to_json_value, to_text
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
_GROUPED_NUMBER = Phrase(
    "{example} in column {column} is a number, and is read as one id. For several ids, put ; between them.",
    "{column} 列中的 {example} 是一个数字，按一个 id 读取。如果是多个 id，请用分号分隔。",
)
_MAYBE_ONE_NUMBER = Phrase(
    "{example} in column {column} is read as several ids. If it is one number, remove its commas.",
    "{column} 列中的 {example} 按多个 id 读取。如果它是一个数字，请去掉其中的逗号。",
)
_WRITE_A_TEXT = Phrase("{cause}. Write the text itself there", "{cause}。请直接填写文字")
_NAME_A_PATH = Phrase(
    "{cause}. Name the text inside it, as in --column {choice}", "{cause}。请指定其中的文字，如 --column {choice}"
)
_SKIPPED = Phrase("{count} assertion(s) are left out, as asked: {types}.", "已按要求略去 {count} 条断言：{types}。")
_NUMBERS_IN_BRACKETS = re.compile(r"\[[\d\s.,-]+\]")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(?:,\d{3})+")
_EXCEL_EXPONENT = re.compile(r"\d(?:\.\d+)?E\+[1-9]\d")

APP_ANSWER = "response"
"""The name that keeps an answer from being taken for a reference."""


def _nonblank_labels(value: object) -> tuple[str, ...]:
    return tuple(filter(None, fields.to_labels(value)))


def _reference_items(value: object) -> list[Any]:
    """Check the cell while its column is known. What it means depends on the row's `reference_match`."""
    items = fields.to_items(value)
    for item in items:
        fields.to_references(item if isinstance(item, list) else [item])
    return items


def _metadata(value: object) -> object:
    members = parse_object(value) if isinstance(value, str) else None
    return to_json_value(value if members is None else members)


_CONVERTERS: dict[str, Callable[[object], Any]] = {
    "id": to_id,
    "question": to_text,
    "reference": _reference_items,
    "reference_match": fields.to_match,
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


def _is_answerable(given: bool | None, references: tuple[str, ...]) -> bool:
    """Unless a column says otherwise, a reference such as 应拒答 means that the app should decline."""
    return placeholder_kind(references) != "refusal" if given is None else given


def _with_a_path(error: BadInputError, field: str | None, column: str, value: object) -> BadInputError:
    """Where a text was wanted and an object found, offer the path to a text inside it."""
    if field not in ("question", "reference", "answer", "id", "group") or not isinstance(value, Mapping | list):
        return error
    if not (path := likely_path(column, value, field)):
        return BadInputError(_WRITE_A_TEXT.fill(cause=error.cause))
    return BadInputError(_NAME_A_PATH.fill(cause=error.cause, choice=shlex.quote(f"{field}={path}")))


class NoQuestionError(BadInputError):
    """A row has no question. `rest` holds its id, references and answer."""

    def __init__(self, rest: Case, cause: Phrase) -> None:
        super().__init__(cause)
        self.rest = rest


class CaseBuilder:
    """Builds a case from each row of one file, and keeps the ids unique. Each sheet has its own layout."""

    def __init__(
        self,
        layouts: Mapping[str, ColumnLayout],
        notes: Notes,
        faults: RowFaults | None = None,
        reference_match: str = "any",
        skipped_types: Collection[str] = (),
    ) -> None:
        """`reference_match` is for the rows that do not say. Assertions of `skipped_types` are left out."""
        self._reference_match = reference_match
        self._skipped_types = skipped_types
        self._skipped: list[str] = []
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
        layout = self._layouts[row.sheet]
        found, metadata = self._convert(values, layout)
        right = fields.reference_fields(found.get("reference"), found.get("reference_match"), self._reference_match)
        tags = found.get("tags", ())
        from_layout = dict.fromkeys(map(to_text, (row.sheet, *row.tags))) if row.sheet or row.tags else ()
        contexts = found.get("contexts")
        if "context_ids" in found:
            contexts = fields.with_ids(contexts, found["context_ids"])
        blanks = [column for column, value in values.items() if isinstance(value, str) and not value.strip()]
        more = (
            self._agent_columns.take_fields(metadata, found.get("question", ""), blanks) if metadata or blanks else {}
        )
        more, references = with_the_last_turn(more, right["references"])
        right |= {"references": references}
        if not (references or "answer" in found or "expected_tools" in more):
            more |= more.get("unanswered", {})  # Its replies so far can be judged without a target.
        question, history = (
            more.get("question") or found.get("question", ""),
            found.get("history") or more.get("history", ()),
        )
        answer = found.get("answer", more.get("answer"))
        if not question and not (answer and contexts):
            raise NoQuestionError(Case(id=found.get("id", ""), answer=answer, **right), _NO_QUESTION)
        if contexts is not None:
            self._contexts_seen.add(bool(contexts))
        if not (case_id := found.get("id")):
            chunks = [chunk.text or chunk.id for chunk in contexts or ()]
            earlier = (*history, *(Message(role="user", content=turn) for turn in more.get("script", ())))
            earlier += (Message(role="user", content=more["user"].canonical_json()),) if "user" in more else ()
            case_id = question_id(question, earlier) if question else digest("", answer, chunks)[:ID_LENGTH]
        case = Case(
            id=self._unique(case_id),
            question=question,
            **right,
            assertions=without(found.get(ASSERTIONS, ()), self._skipped_types, self._skipped),
            answer=answer,
            contexts=contexts,
            reference_contexts=found.get("reference_contexts", ()),
            relevant_ids=found.get("relevant_ids", ()),
            history=history,
            answerable=_is_answerable(found.get("answerable"), right["references"]),
            tags=(*(it for it in from_layout if it and it not in tags), *tags),
            group=found.get("group") or None,
            metadata=metadata,
            **{name: more[name] for name in OWN_FIELDS if name in more},
        )
        if layout.replies_are_references:
            case = case.answer_as_reference()
        if case.tool_calls or case.transcript or case.system_prompt:
            case = scrubbed_case(case, self._agent_columns.recorded_in(metadata))
        if self._faults and found.get("id"):
            self._faults.by_given_id[case_id].append(case)
        return case

    def finish(self) -> None:
        """Add the notes that depend on every row."""
        self._agent_columns.finish(self._notes)
        if self._skipped:
            self._notes.add(_SKIPPED, count=len(self._skipped), types=", ".join(dict.fromkeys(self._skipped)))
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
                if column == ASSERTIONS and field is None and (value == [] or holds_assertions(value)):
                    found[ASSERTIONS] = to_assertions(objects_in(value))
                elif field is None:
                    if (kept := to_json_value(value)) != "":
                        metadata[column] = kept
                elif value is not None:
                    found[field] = self._field_value(field, column, value, layout)
            except BadInputError as error:
                raise _with_a_path(error, field, column, value).at(column_place(column)) from None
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
            if field in ("context_ids", "relevant_ids"):
                if _THOUSANDS.fullmatch(value):
                    kind = _GROUPED_NUMBER if isinstance(value, ShownNumber) else _MAYBE_ONE_NUMBER
                    self._notes.add(kind, example=excerpt(value), column=excerpt(column))
                if isinstance(value, ShownNumber):
                    return _CONVERTERS[field]([value.as_id])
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
    if "turns" in record or case.user:  # Its last turn or its goal says it.
        del record["question"]
    if case.contexts is not None:
        record["contexts"] = [_chunk(context) for context in case.contexts]
    if aliases := record.pop("reference_aliases", None):
        record["references"] = [[it, *aliases.get(it, ())] for it in case.references]
    if case.assertions:
        record[ASSERTIONS] = list(map(assertion_record, case.assertions))
    renamed = {"references": "reference", "answer": answer_name}
    return {
        renamed.get(name, name): list(value) if isinstance(value, tuple) else value for name, value in record.items()
    }


def _chunk(context: Context) -> object:
    return context.text if context.id is None and context.score is None else context.model_dump(exclude_none=True)

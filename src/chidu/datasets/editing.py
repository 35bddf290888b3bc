"""Edit one case of a dataset, and compare two versions."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Field, JsonValue
from pydantic_core import from_json

from chidu.datasets.aliases import agent_field_named
from chidu.datasets.errors import BadInputError, excerpt
from chidu.datasets.merging import LATER_TRACES, REPLACED_REFERENCES, TRACED_ANSWER
from chidu.datasets.values import to_json_value
from chidu.errors import ChiduError, ConflictError
from chidu.i18n import Phrase
from chidu.models.base import Record, digest
from chidu.models.case import Case, CaseSet, question_id
from chidu.models.run import DatasetVersion

_SEPARATORS = re.compile(r"[,，\n]")
_LINE_BREAK = re.compile(r"\r\n?")
_NO_QUESTION = Phrase("A case needs a question.", "请填写问题。")
_ONE_ANSWER = Phrase(
    "This dataset has one answer a case. Upload it with a reference column to have more.",
    "这个数据集的每个用例只有一个答案。如需多个，请上传带有参考答案列的表格。",
)
_REPEATED = Phrase(
    "The dataset has this question already. Search for it, and edit that case.",
    "数据集中已有这个问题，请搜索并编辑那个用例。",
)
_CHANGED = Phrase(
    "Someone has changed or removed this case since you opened it, so nothing was saved. "
    "Copy what you wrote, and reload to see their version.",
    "在你打开之后，有人修改或删除了这个用例，因此没有保存。请先复制你填写的内容，再刷新页面查看对方的版本。",
)
_THEIRS = Phrase("{conflict} It now reads: {case}", "{conflict}现在的内容：{case}")
_NOT_JSON = Phrase(
    "The column {column} holds a list or an object, and what you wrote is not valid JSON. Correct it, or put it in "
    "double quotes to make it plain text.",
    "{column} 列中原本是列表或对象，而你填写的不是合法的 JSON。请改正；如需改为普通文字，请用英文双引号括起来。",
)
_LONGEST_QUOTE = 500
_BOOKKEEPING = frozenset({"trace_id", TRACED_ANSWER, REPLACED_REFERENCES, LATER_TRACES, "langsmith", "written_from"})


@dataclass(frozen=True)
class ChangedCase:
    old: Case
    new: Case
    fields: tuple[str, ...]
    """The names of the `Case` attributes that differ."""


@dataclass(frozen=True)
class DatasetDiff:
    added: tuple[Case, ...]
    removed: tuple[Case, ...]
    changed: tuple[ChangedCase, ...]
    unchanged: int


def diff_cases(old: Iterable[Case], new: Iterable[Case]) -> DatasetDiff:
    """Find the added, removed and changed cases. They are joined by id, so their order does not matter."""
    unmatched = {case.id: case for case in old}
    added, changed, unchanged = [], [], 0
    for case in new:
        before = unmatched.pop(case.id, None)
        if before is None:
            added.append(case)
        elif fields := tuple(name for name in Case.model_fields if _differs(before, case, name)):
            changed.append(ChangedCase(before, case, fields))
        else:
            unchanged += 1
    return DatasetDiff(tuple(added), tuple(unmatched.values()), tuple(changed), unchanged)


def _differs(old: Case, new: Case, name: str) -> bool:
    if name == "metadata" and old.metadata:  # To Python, 1, 1.0 and true are equal.
        return digest(old.metadata) != digest(new.metadata)
    return bool(getattr(old, name) != getattr(new, name))


def own_columns(metadata: Mapping[str, JsonValue]) -> dict[str, str]:
    """The team's own columns in a case's metadata, such as its owner, as text."""
    return {
        name: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for name, value in metadata.items()
        # A recorded conversation is the source of other fields, which an edit here would leave behind.
        if name not in _BOOKKEEPING and not (isinstance(value, list) and agent_field_named(name) == "messages")
    }


class CaseForm(Record):
    """The fields of a case that the workbench's edit form shows. The rest of the case is left as it is."""

    question: str = ""
    references: list[str] = Field(default_factory=list)
    aliases: list[str] = Field(default_factory=list)
    """Each reference's other wordings, a line each. Only a case that has some shows them."""
    tags: str = ""
    relevant_ids: str = ""
    group: str = ""
    unanswerable: bool = False
    reference_match: Literal["any", "all"] | None = None
    columns: dict[str, str] = Field(default_factory=dict)
    """The team's own columns. One that is left out stays as it is, and a blank one is emptied."""

    @classmethod
    def of(cls, case: Case, answers_are_references: bool) -> "CaseForm":
        references = (case.answer_as_reference() if answers_are_references else case).references
        return cls(
            question=_as_in_a_form(case.question),
            references=list(map(_as_in_a_form, references)),
            aliases=[_as_in_a_form("\n".join(case.reference_aliases.get(it, ()))) for it in references],
            tags=_as_in_a_form(", ".join(case.tags)),
            relevant_ids=_as_in_a_form(", ".join(case.relevant_ids)),
            group=_as_in_a_form(case.group or ""),
            unanswerable=not case.answerable,
            reference_match=case.reference_match,
            columns={name: _as_in_a_form(text) for name, text in own_columns(case.metadata).items()},
        )

    def applied_to(self, case: Case | None, answers_are_references: bool) -> Case:
        """Return the case with the form's edits, or a new case.

        Only what was changed is read back, so that a tag with a comma in it survives an edit elsewhere.
        """
        case = case or Case(id=question_id(self.question.strip(), ()))
        shown, references = CaseForm.of(case, answers_are_references), [it for it in self.references if it.strip()]
        changes: dict[str, Any] = {"answerable": not self.unanswerable}
        if self.reference_match:
            changes["reference_match"] = self.reference_match
        if cells := {name: text.strip() for name, text in self.columns.items() if text != shown.columns.get(name, "")}:
            changes["metadata"] = _with_cells(case.metadata, cells)
        if self.question != shown.question:
            changes |= dict.fromkeys(("question", "goal") if case.user else ("question",), self.question.strip())
        if self.group != shown.group:
            changes["group"] = self.group.strip() or None
        for name in ("tags", "relevant_ids"):
            if (written := getattr(self, name)) != getattr(shown, name):
                changes[name] = tuple(dict.fromkeys(filter(None, map(str.strip, _SEPARATORS.split(written)))))
        if references != shown.references:
            if answers_are_references and len(references) > 1:
                raise ChiduError(_ONE_ANSWER)
            stripped = tuple(map(str.strip, references))
            changes |= {"answer": next(iter(stripped), None)} if answers_are_references else {"references": stripped}
        if case.reference_aliases and (references != shown.references or self.aliases not in ([], shown.aliases)):
            changes["reference_aliases"] = self._aliases(case, changes.get("references", case.references))
        edited = case.model_copy(update=changes)
        if not edited.question and not (edited.answer and edited.contexts):
            raise ChiduError(_NO_QUESTION)
        return edited

    def _aliases(self, case: Case, references: Sequence[str]) -> dict[str, tuple[str, ...]]:
        """The wordings in the form follow their reference when it is rewritten, and go when it is removed."""
        aliases = {it: case.reference_aliases.get(it, ()) for it in references}
        written = (lines for text, lines in zip(self.references, self.aliases, strict=False) if text.strip())
        for reference, lines in zip(references, written, strict=False):
            if lines != _as_in_a_form("\n".join(aliases[reference])):
                aliases[reference] = tuple(filter(None, map(str.strip, lines.split("\n"))))
        return {reference: its for reference, its in aliases.items() if its}


def _with_cells(metadata: Mapping[str, JsonValue], cells: Mapping[str, str]) -> dict[str, JsonValue]:
    """The keys are sorted, as in a file's cases, so that an export of the case reads back as the same case."""
    written = {name: _cell_value(name, text, metadata.get(name, "")) for name, text in own_columns(cells).items()}
    return {name: it for name, it in sorted({**metadata, **written}.items()) if written.get(name) != ""}


def _cell_value(column: str, text: str, old: JsonValue) -> JsonValue:
    """Text stays text. A number stays a number, unless that would change how it is written, as with 1.10."""
    if isinstance(old, str) or not text:
        return to_json_value(text)
    is_nested = isinstance(old, list | dict)
    try:
        value = to_json_value(from_json(text, allow_inf_nan=False))
    except (ValueError, BadInputError):
        if is_nested:
            raise ChiduError(_NOT_JSON.fill(column=excerpt(column))) from None
        return to_json_value(text)
    return value if is_nested or json.dumps(value) == text else to_json_value(text)


def with_change(current: CaseSet, opened: DatasetVersion, old: Case | None, new: Case | None) -> list[Case]:
    """Adds, replaces or removes one case. `old` is the case as its editor saw it; other cases may have changed."""
    cases, subject = list(current.cases), old or new
    assert subject
    if current.answers_may_be_references != opened.answers_may_be_references:
        raise ConflictError(_CHANGED)
    if old is None:
        if any(it.id == subject.id or (it.question, it.history) == (subject.question, ()) for it in cases):
            raise ConflictError(_REPEATED)
        return [*cases, subject]
    place = next((index for index, it in enumerate(cases) if it.id == old.id), None)
    if _is_same(found := None if place is None else cases[place], new):
        return cases
    if place is None or found is None:
        raise ConflictError(_CHANGED)
    if not _is_same(found, old):
        seen = own_columns(old.metadata).items()
        cells = [f"{name}: {text}" for name, text in own_columns(found.metadata).items() if (name, text) not in seen]
        theirs = " / ".join([found.question, *current.with_reference(found).references, *cells])[:_LONGEST_QUOTE]
        raise ConflictError(_THEIRS.fill(conflict=_CHANGED, case=theirs))
    return [*cases[:place], *([new] if new else []), *cases[place + 1 :]]


def _is_same(one: Case | None, other: Case | None) -> bool:
    return one == other and not (one and other and _differs(one, other, "metadata"))


def _as_in_a_form(text: str) -> str:
    return _LINE_BREAK.sub("\n", text).replace("\0", "\ufffd")

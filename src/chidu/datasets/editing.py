"""Edit one case of a dataset, and compare two versions."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from pydantic import Field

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
_LONGEST_QUOTE = 500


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


class CaseForm(Record):
    """The fields of a case that the workbench's edit form shows. The rest of the case is left as it is."""

    question: str = ""
    references: list[str] = Field(default_factory=list)
    tags: str = ""
    relevant_ids: str = ""
    group: str = ""
    unanswerable: bool = False

    @classmethod
    def of(cls, case: Case, answers_are_references: bool) -> "CaseForm":
        references = (case.answer_as_reference() if answers_are_references else case).references
        return cls(
            question=_as_in_a_form(case.question),
            references=list(map(_as_in_a_form, references)),
            tags=_as_in_a_form(", ".join(case.tags)),
            relevant_ids=_as_in_a_form(", ".join(case.relevant_ids)),
            group=_as_in_a_form(case.group or ""),
            unanswerable=not case.answerable,
        )

    def applied_to(self, case: Case | None, answers_are_references: bool) -> Case:
        """Return the case with the form's edits, or a new case.

        Only what was changed is read back, so that a tag with a comma in it survives an edit elsewhere.
        """
        case = case or Case(id=question_id(self.question.strip(), ()))
        shown, references = CaseForm.of(case, answers_are_references), [it for it in self.references if it.strip()]
        changes: dict[str, Any] = {"answerable": not self.unanswerable}
        if self.question != shown.question:
            changes["question"] = self.question.strip()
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
        edited = case.model_copy(update=changes)
        if not edited.question and not (edited.answer and edited.contexts):
            raise ChiduError(_NO_QUESTION)
        return edited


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
    if (found := None if place is None else cases[place]) == new:
        return cases
    if place is None or found is None:
        raise ConflictError(_CHANGED)
    if found != old:
        theirs = " / ".join([found.question, *current.with_reference(found).references])[:_LONGEST_QUOTE]
        raise ConflictError(_THEIRS.fill(conflict=_CHANGED, case=theirs))
    return [*cases[:place], *([new] if new else []), *cases[place + 1 :]]


def _as_in_a_form(text: str) -> str:
    return _LINE_BREAK.sub("\n", text).replace("\0", "\ufffd")

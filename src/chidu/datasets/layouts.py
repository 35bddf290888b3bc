"""Work out the layout of a file's columns, sheet by sheet."""

import dataclasses
import shlex
from collections.abc import Iterable, Mapping

from chidu.adapters.messages import role_of
from chidu.datasets import limits
from chidu.datasets.aliases import (
    NEUTRAL_ANSWER_NAMES,
    UNDER,
    field_named,
    field_of_group,
    fold,
    sounds_like_a_category,
)
from chidu.datasets.assertions import ASSERTIONS, holds_assertions
from chidu.datasets.columns import (
    ColumnLayout,
    ColumnNames,
    ColumnSurvey,
    find_column,
    is_numbering,
    plan_layout,
)
from chidu.datasets.dotted import unnest
from chidu.datasets.errors import BadInputError, Notes, excerpt, listing
from chidu.datasets.grid import Rows
from chidu.datasets.nesting import conversation_in, opened
from chidu.datasets.sheets import sheet_place
from chidu.datasets.values import is_blank
from chidu.i18n import Phrase

_OF_ROWS = Phrase("rows", "行数")
_NO_CASES = Phrase("there are no cases in it", "其中没有用例")
_AS_ON_OTHER_SHEETS = Phrase(
    "Column {column} of sheet {sheet} is read as the reference, going by the other sheets' columns.",
    "根据其他工作表的列，已把工作表 {sheet} 的 {column} 列当作参考答案。",
)
_OR_LEAVE_IT_OUT = Phrase(
    "{cause}. To leave this sheet out, name the others with --sheet",
    "{cause}。如不需要这个工作表，请用 --sheet 指定其余的",
)
_WHICH_OF_A_GROUP = Phrase(
    "the heading {group} covers {columns}, and nothing says which is the {field}. "
    "Choose one, as in --column {choice}, or give each column a heading of its own",
    "表头 {group} 下有 {columns} 几列，无法判断哪一列是 {field}。请选择一列，如 --column {choice}，或给每列单独写列名",
)

_BESIDE_A_PLAIN_CHAT = ("system", "source", "tools", "parallel_tool_calls")


class _Scan:
    """Surveys one sheet, row by row."""

    def __init__(self, first_row: Mapping[str, object]) -> None:
        self._survey = ColumnSurvey(first_row, {})
        self._kinds: dict[str, set[str]] = {}
        """For each column named like `answer`, the kinds of value in it."""
        self._last_speakers: set[object] = set()
        self._is_recording = False

    def add(self, values: dict[str, object]) -> tuple[str, ...]:
        """Returns the row's columns, if no earlier row had the same."""
        survey, flat = self._survey, unnest(values)
        survey.nested |= flat is not None
        if is_new := (shape := tuple(flat or values)) not in survey.shapes:
            survey.shapes[shape] = None
            self._kinds = {
                it: set() for it in shape if len(it) < 200 and fold(it) in NEUTRAL_ANSWER_NAMES
            } | self._kinds
            self._is_recording |= not all(map(_suits_a_plain_chat, shape))
        for column, kinds in self._kinds.items():
            if not is_blank(value := values.get(column)):
                kinds.add(_kind_of_answer(column, value))
        if not self._is_recording and (said := conversation_in(values.get("messages"))):
            self._is_recording = any("role" not in it or it["role"] == "tool" or it.get("tool_calls") for it in said)
            self._last_speakers.add(role_of(said[-1]))
        if ASSERTIONS in values and not survey.has_assertions:
            survey.has_assertions = values[ASSERTIONS] == [] or holds_assertions(values[ASSERTIONS])
        return shape if is_new else ()

    def finished(self) -> ColumnSurvey:
        lists = frozenset(it for it, kinds in self._kinds.items() if "list" in kinds or kinds == {"written list"})
        is_plain_chat = not self._is_recording and "assistant" in self._last_speakers
        return dataclasses.replace(self._survey, lists=lists, is_plain_chat=is_plain_chat)


def _suits_a_plain_chat(column: str) -> bool:
    is_a_label = (
        field_named(column) in ("id", "tags", "group") or sounds_like_a_category(column) or is_numbering(column)
    )
    return is_a_label or column in ("messages", *_BESIDE_A_PLAIN_CHAT)


def _kind_of_answer(column: str, value: object) -> str:
    """A text that spells a list may be an app's JSON, so it counts only if all do, and not under `output`."""
    items = opened(value)
    if not isinstance(items, list | tuple) or any(isinstance(it, Mapping) for it in items):
        return "text"
    return "list" if not isinstance(value, str) else "text" if "output" in fold(column) else "written list"


def detect_layouts(rows: Rows, names: ColumnNames, notes: Notes) -> dict[str, ColumnLayout]:
    """Scan every row and assign columns to fields, by `SourceRow.sheet`.

    What a column means can depend on another that only a later row has.
    """
    scans: dict[str, _Scan] = {}
    columns: dict[str, None] = {}
    for count, row in enumerate(rows(), 1):
        try:
            limits.check(count, limits.ROWS, _OF_ROWS)
            scan = scans.get(row.sheet) or scans.setdefault(row.sheet, _Scan(row.values))
            columns |= dict.fromkeys(scan.add(row.values))
            limits.check(len(columns), limits.COLUMNS, limits.OF_COLUMNS)
        except BadInputError as error:
            raise error.at(row.place) from None
    if not scans:
        raise BadInputError(_NO_CASES)
    _check_groups(columns, names)
    if "" in scans:
        return {"": plan_layout(scans[""].finished(), names, notes)}
    for field, column in names.chosen.items():
        if fold(column) not in map(fold, columns):
            find_column(column, field, list(columns))
    layouts = {sheet: _sheet_layout(sheet, its.finished(), names, notes) for sheet, its in scans.items()}
    return {sheet: _settled(sheet, layouts, notes) for sheet in layouts}


def _check_groups(columns: Iterable[str], names: ColumnNames) -> None:
    """Refuse a heading over several columns, of which neither the header nor the user has picked one."""
    groups: dict[str, list[str]] = {}
    for column in columns:
        if field_of_group(column):
            groups.setdefault(column.partition(UNDER)[0], []).append(column)
    for group, members in groups.items():
        field = field_named(group)
        if len(members) > 1 and field not in names.chosen and not any(map(names.is_chosen, members)):
            if fold(group) in NEUTRAL_ANSWER_NAMES and "reference" not in {*names.chosen, *map(field_named, columns)}:
                field = "reference"
            choice = shlex.quote(f"{field}={members[0]}")
            raise BadInputError(
                _WHICH_OF_A_GROUP.fill(group=excerpt(group), columns=listing(members), field=field, choice=choice)
            )


def _sheet_layout(sheet: str, survey: ColumnSurvey, names: ColumnNames, notes: Notes) -> ColumnLayout:
    """A column that the user chose counts on the sheets that have it."""
    columns = set(map(fold, survey.columns))
    its_names = ColumnNames({field: column for field, column in names.chosen.items() if fold(column) in columns})
    its_notes = Notes()
    try:
        layout = plan_layout(survey, its_names, its_notes)
    except BadInputError as error:
        raise BadInputError(_OR_LEAVE_IT_OUT.fill(cause=error.cause), sheet_place(sheet)) from None
    notes.extend(its_notes, sheet_place(sheet))
    return layout


def _settled(sheet: str, layouts: dict[str, ColumnLayout], notes: Notes) -> ColumnLayout:
    """Decide what a heading such as 答案 means, if other sheets are clear about their references or answers."""
    layout = layouts[sheet]
    if not layout.answers_may_be_references:
        return layout
    clear = {
        (fold(column), field)
        for other in layouts.values()
        if not other.answers_may_be_references
        for column, field in other.fields.items()
        if field in ("reference", "answer")
    }
    if not clear:
        return layout
    fields = dict(layout.fields)
    for column, field in layout.fields.items():
        if field == "answer" and (fold(column), "answer") not in clear:
            fields[column] = "reference"
            notes.add(_AS_ON_OTHER_SHEETS, column=excerpt(column), sheet=excerpt(sheet))
    return dataclasses.replace(layout, fields=fields, answers_may_be_references=False)

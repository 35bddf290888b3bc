"""Work out the layout of a file's columns, sheet by sheet."""

import dataclasses
from collections import defaultdict

from chidu.datasets import limits
from chidu.datasets.aliases import fold
from chidu.datasets.columns import ColumnLayout, ColumnNames, find_column, plan_layout, unnest
from chidu.datasets.errors import BadInputError, Notes, excerpt
from chidu.datasets.grid import Rows
from chidu.datasets.sheets import sheet_place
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

_Shapes = dict[tuple[str, ...], None]


def detect_layouts(rows: Rows, names: ColumnNames, notes: Notes) -> dict[str, ColumnLayout]:
    """Scan every row and assign columns to fields, by `SourceRow.sheet`.

    What a column means can depend on another that only a later row has.
    """
    shapes: defaultdict[str, _Shapes] = defaultdict(dict)
    columns: dict[str, None] = {}
    nested: set[str] = set()
    for count, row in enumerate(rows(), 1):
        try:
            limits.check(count, limits.ROWS, _OF_ROWS)
            if (flat := unnest(row.values)) is not None:
                nested.add(row.sheet)
            if (shape := tuple(flat or row.values)) not in shapes[row.sheet]:
                shapes[row.sheet][shape] = None
                columns |= dict.fromkeys(shape)
                limits.check(len(columns), limits.COLUMNS, limits.OF_COLUMNS)
        except BadInputError as error:
            raise error.at(row.place) from None
    if not shapes:
        raise BadInputError(_NO_CASES)
    if "" in shapes:
        return {"": plan_layout(shapes[""], names, notes, nested=bool(nested))}
    for field, column in names.chosen.items():
        if fold(column) not in map(fold, columns):
            find_column(column, field, list(columns))
    layouts = {sheet: _sheet_layout(sheet, its, names, notes, sheet in nested) for sheet, its in shapes.items()}
    return {sheet: _settled(sheet, layouts, notes) for sheet in layouts}


def _sheet_layout(sheet: str, shapes: _Shapes, names: ColumnNames, notes: Notes, nested: bool) -> ColumnLayout:
    """A column that the user chose counts on the sheets that have it."""
    columns = {fold(column) for shape in shapes for column in shape}
    its_names = ColumnNames({field: column for field, column in names.chosen.items() if fold(column) in columns})
    its_notes = Notes()
    try:
        layout = plan_layout(shapes, its_names, its_notes, nested=nested)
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

"""Rewrite the rows that other tools export as rows with chidu's own columns."""

from collections.abc import Iterable, Iterator

from chidu.datasets import signs
from chidu.datasets.aliases import field_named
from chidu.datasets.columns import ColumnNames
from chidu.datasets.errors import BadInputError, Notes
from chidu.datasets.exports import chats, deepeval, langfuse, qa_sets, replies
from chidu.datasets.exports.links import Links
from chidu.datasets.exports.promptfoo import Promptfoo, has_special_columns
from chidu.datasets.nesting import opened, with_paths
from chidu.datasets.values import SourceRow


def translated(rows: Iterable[SourceRow], names: ColumnNames, notes: Notes, links: Links) -> Iterator[SourceRow]:
    """Yield each row as none, one or many. A row of no tool that chidu knows passes through."""
    promptfoo = Promptfoo(names, notes, links)
    for row in rows:
        try:
            yield from _rows_in(row, names, notes, promptfoo)
        except BadInputError as error:
            raise error.at(row.place) from None


def _rows_in(row: SourceRow, names: ColumnNames, notes: Notes, promptfoo: Promptfoo) -> Iterable[SourceRow]:
    values = row.values
    if signs.is_promptfoo_config(values):
        return promptfoo.config_rows(row)
    if signs.is_promptfoo_test(values) or has_special_columns(values):
        return promptfoo.test_rows(row)
    if signs.is_llamaindex_pairs(values):
        return qa_sets.llamaindex_rows(row)
    if signs.is_squad_article(values) or signs.is_squad_paragraph(values):
        return qa_sets.squad_rows(row)
    if qa_sets.is_mrqa_header(values):
        return ()
    values = _with_plain_texts(with_paths(values, names.chosen.values()), names)
    if reason := langfuse.why_left_out(values):
        notes.left_out.add(row.place, str(values.get("id") or ""), reason)
        return ()
    values = langfuse.with_plain_cells(qa_sets.from_flat_squad(values), names)
    values = replies.with_plain_replies(values, names)
    values = deepeval.with_plain_turns(chats.with_plain_chat(values, names), names)
    return [row if values is row.values else row._replace(values=values)]


def _with_plain_texts(values: dict[str, object], names: ColumnNames) -> dict[str, object]:
    """Where a path leads into a field's own column, a row that has plain text there keeps it."""
    for field, path in names.chosen.items():
        column = path.partition(".")[0]
        if path not in values and field_named(column) == field and isinstance(text := opened(values.get(column)), str):
            values = values | {path: text}
    return values

"""Word documents: paragraphs and tables, in order."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from zipfile import ZipFile, is_zipfile

import docx
from docx.oxml.ns import qn

from chidu.datasets import limits
from chidu.datasets.errors import BadInputError
from chidu.datasets.values import clean
from chidu.generate.chunking import Block, heading_level

_HEADING_STYLE = re.compile(r"(?:heading|标题|標題) ?(\d)|title", re.IGNORECASE)
_PARAGRAPH, _TABLE, _ROW, _CELL = map(qn, ("w:p", "w:tbl", "w:tr", "w:tc"))
# python-docx's own `text` leaves out tracked insertions, content controls and text boxes.
_RUNS = ".//w:r[not(ancestor::w:del or ancestor::w:moveFrom or ancestor::*[local-name() = 'Fallback'])]"


def word_blocks(path: Path) -> list[Block]:
    with path.open("rb") as file:
        if not is_zipfile(file):
            raise BadInputError(
                "this is not a readable .docx file: it has a password, is damaged, or is an old .doc renamed. "
                "Save it again as .docx without a password"
            )
        try:
            with ZipFile(file) as archive:
                unpacked = sum(part.file_size for part in archive.infolist())
            limits.check(unpacked, limits.UNPACKED_BYTES, "bytes when unpacked")
            document = docx.Document(file)
            styles = ((style.style_id, _HEADING_STYLE.fullmatch(style.name or "")) for style in document.styles)
            levels = {style: int(found[1] or 0) + 1 for style, found in styles if found}
            return list(_blocks(document.element.body, levels))
        except BadInputError:
            raise
        except Exception as error:  # From zipfile, lxml and python-docx, whose errors share no base class.
            raise BadInputError(f"the document is damaged ({error}). Save it again from Word or WPS") from error


def _blocks(parent: Any, levels: dict[str, int]) -> Iterator[Block]:
    for element in _outermost(parent, _PARAGRAPH, _TABLE):
        if element.tag == _TABLE:
            yield Block("\n".join(_rows(element)))
        else:
            text = clean("".join(run.text for run in element.xpath(_RUNS)))
            yield Block(text, levels.get(element.style) or heading_level(text))


def _rows(table: Any) -> Iterator[str]:
    """A cell merged downwards is repeated, so that each row can be read alone."""
    above: dict[int, str] = {}
    for row in _outermost(table, _ROW):
        cells, column = [], row.grid_before
        for cell in _outermost(row, _CELL):
            if cell.vMerge != "continue":
                above[column] = " ".join(word for block in _blocks(cell, {}) for word in block.text.split())
            cells.append(above.get(column, ""))
            column += cell.grid_span
        if any(cells):
            yield " | ".join(cells)


def _outermost(parent: Any, *tags: str) -> Iterator[Any]:
    for child in parent:
        yield from [child] if child.tag in tags else _outermost(child, *tags)

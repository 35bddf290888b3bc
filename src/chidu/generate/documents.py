"""Read the text of PDF and Word files. This needs the documents extra."""

import logging
import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any
from zipfile import ZipFile, is_zipfile

import docx
from docx.oxml.ns import qn
from pypdf import PdfReader
from pypdf.errors import DependencyError, FileNotDecryptedError
from rich.cells import cell_len

from chidu.datasets import limits
from chidu.datasets.errors import BadInputError, Notes
from chidu.datasets.values import clean
from chidu.generate.chunking import Block, heading_level, plain_blocks
from chidu.i18n import Phrase, first_few

MOST_PAGES = 3000
_FULL_LINE = 0.8
_SOME_PAGES = Phrase(
    "{count} page(s) have no readable text, and may be scans: {pages}.",
    "有 {count} 页没有可读的文字，可能是扫描件：{pages}。",
)
_ENCRYPTED = Phrase(
    "the PDF is encrypted ({cause}). Save a copy without protection", "PDF 已加密（{cause}）。请另存一份不加密的副本"
)
_GARBLED = re.compile("[\x00-\x08\x0e-\x1f\ue000-\uf8ff\ufffd]")
_ENDS_A_SENTENCE = re.compile(r"[。！？.!?][\"”’）)]?$")
_BROKEN_WORD = re.compile(r"(?<![A-Za-z])([A-Za-z]+)([-\u2010\xad])$")
_WORD = re.compile(r"[a-z]+")
_ONLY_AN_ENDING = re.compile(r"(?:[st]ion|ment|ing|ness|less|ful|[ai]ble|[ae]nce|ity|ties|ture|tive|ly|ed|er)s?")
# Fonts share a glyph between a character and the radical that looks like it, and PDFs often name the radical.
_LOOK_ALIKES = {
    code: unicodedata.normalize("NFKC", chr(code)) for code in (*range(0x2F00, 0x2FD6), *range(0xFB00, 0xFB07))
} | str.maketrans(
    "⺟⺠⻁⻄⻅⻆⻉⻋⻑⻓⻔⻘⻙⻚⻛⻜⻝⻢⻣⻤⻥⻦⻧⻨⻩⻬⻮⻰⻳⼾",
    "母民虎西见角贝车長长门青韦页风飞食马骨鬼鱼鸟卤麦黄齐齿龙龟户",
)

_HEADING_STYLE = re.compile(r"(?:heading|标题|標題) ?(\d)|title", re.IGNORECASE)
_PARAGRAPH, _TABLE, _ROW, _CELL = map(qn, ("w:p", "w:tbl", "w:tr", "w:tc"))
# python-docx's own `text` leaves out tracked insertions, content controls and text boxes.
_RUNS = ".//w:r[not(ancestor::w:del or ancestor::w:moveFrom or ancestor::*[local-name() = 'Fallback'])]"
# Without a handler, Python prints pypdf's remarks bare. A file that cannot be read is named with its cause.
logging.getLogger("pypdf").addHandler(logging.NullHandler())


def pdf_blocks(path: Path, notes: Notes) -> Iterator[Block]:
    pages, titles = _extract(path)
    unread = [number for number, text in enumerate(pages, 1) if len(_GARBLED.findall(text)) >= len(text) / 3]
    if len(unread) == len(pages):
        raise BadInputError(
            Phrase(
                "the PDF has no readable text, so it is probably a scan. Run OCR on it first",
                "PDF 中没有可读的文字，可能是扫描件。请先做文字识别（OCR）",
            )
        )
    if unread:
        notes.add(_SOME_PAGES, count=len(unread), pages=first_few(list(map(str, unread))))
    readable = [_GARBLED.sub("", text) for number, text in enumerate(pages, 1) if number not in unread]
    return plain_blocks(_unwrapped(readable, titles), titles)


def _extract(path: Path) -> tuple[list[str], set[str]]:
    """Each page's text, and the titles of the bookmarks without their spaces."""
    try:
        with path.open("rb") as file:
            reader = PdfReader(file)
            limits.check(len(reader.pages), MOST_PAGES, Phrase("pages in a PDF", "PDF 的页数"))
            pages = [clean(page.extract_text()).translate(_LOOK_ALIKES) for page in reader.pages]
            return pages, set(_titles(reader.outline))
    except (FileNotDecryptedError, DependencyError) as error:
        cause = Phrase("it needs a password", "需要密码") if isinstance(error, FileNotDecryptedError) else error
        raise BadInputError(_ENCRYPTED.fill(cause=cause)) from None
    except (BadInputError, OSError):
        raise
    except Exception as error:  # pypdf meets damage with errors of every class.
        raise BadInputError(
            Phrase(
                f"the PDF is damaged, or is another format renamed ({error})",
                f"PDF 已损坏，或是由其他格式改名而来（{error}）",
            )
        ) from error


def _titles(outline: list[Any]) -> Iterator[str]:
    for item in outline:
        yield from _titles(item) if isinstance(item, list) else ["".join((item.title or "").split())]


def _unwrapped(pages: Sequence[str], titles: Collection[str]) -> Iterator[str]:
    """Join wrapped lines. A line that reaches the margin in mid-sentence goes on in the next, even on another page."""
    held: list[str] = []
    words = {word for page in pages for word in _WORD.findall(page.lower())}
    for page in pages:
        lines = [line.strip() for line in page.split("\n") if line.strip()]
        margin = _FULL_LINE * max(map(cell_len, lines), default=0)
        for line in lines:
            is_heading = heading_level(line, titles)
            if held and is_heading:
                yield "".join(held)
                held = []
            broken = _BROKEN_WORD.search(held[-1]) if held else None
            spaced = held and cell_len(held[-1][-1]) == cell_len(line[0]) == 1 and held[-1][-1] != "-" and not broken
            if broken and _is_one_word(broken, line, words):
                held[-1] = held[-1][:-1]
            held.append(f" {line}" if spaced else line)
            stops_short = cell_len(line) < margin and not _BROKEN_WORD.search(line)
            if is_heading or stops_short or _ENDS_A_SENTENCE.search(line):
                yield "".join(held)
                held = []
    yield "".join(held)


def _is_one_word(broken: re.Match[str], next_line: str, words: Collection[str]) -> bool:
    """Whether a hyphen at a line's end splits one word.

    Without evidence of that it stays, since it may be that of "well-known".
    """
    rest = found[0] if (found := _WORD.match(next_line)) else ""
    return broken[2] == "\xad" or bool(rest and (broken[1].lower() + rest in words or _ONLY_AN_ENDING.fullmatch(rest)))


def word_blocks(path: Path) -> list[Block]:
    with path.open("rb") as file:
        if not is_zipfile(file):
            raise BadInputError(
                Phrase(
                    "this is not a readable .docx file: it has a password, is damaged, or is an old .doc renamed. "
                    "Save it again as .docx without a password",
                    "无法作为 .docx 文件读取：文件有密码、已损坏，或是由 .doc 改名而来。请另存为不带密码的 .docx",
                )
            )
        try:
            with ZipFile(file) as archive:
                unpacked = sum(part.file_size for part in archive.infolist())
            limits.check(unpacked, limits.UNPACKED_BYTES, limits.OF_UNPACKED_BYTES)
            document = docx.Document(file)
            styles = ((style.style_id, _HEADING_STYLE.fullmatch(style.name or "")) for style in document.styles)
            levels = {style: int(found[1] or 0) + 1 for style, found in styles if found}
            return list(_blocks(document.element.body, levels))
        except BadInputError:
            raise
        except Exception as error:  # From zipfile, lxml and python-docx, whose errors share no base class.
            raise BadInputError(
                Phrase(
                    f"the document is damaged ({error}). Save it again from Word or WPS",
                    f"文档已损坏（{error}）。请用 Word 或 WPS 重新保存",
                )
            ) from error


def _blocks(parent: Any, levels: dict[str, int]) -> Iterator[Block]:
    for element in _outermost(parent, _PARAGRAPH, _TABLE):
        if element.tag == _TABLE:
            yield Block("\n".join(_rows(element)))
        else:
            text = clean("".join(run.text for run in element.xpath(_RUNS)))
            yield Block(text, levels.get(element.style) or heading_level(text))


def _rows(table: Any) -> Iterator[str]:
    """Yield a table's rows as text. A cell merged downwards is repeated, so that each row can be read alone."""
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

"""The text layer of a PDF."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

from pypdf import PdfReader
from pypdf.errors import DependencyError, FileNotDecryptedError
from rich.cells import cell_len

from chidu.core.language import Phrase
from chidu.datasets import limits
from chidu.datasets.problems import BadInputError, Notes
from chidu.datasets.values import clean
from chidu.generate.chunking import Block
from chidu.generate.text_files import heading_level, plain_blocks

MOST_PAGES = 3000
_PAGES_NAMED = 10
_FULL_LINE = 0.8
_SOME_PAGES = Phrase(
    "{count} page(s) have no readable text, and may be scans: {pages}.",
    "有 {count} 页没有可读的文字，可能是扫描件：{pages}。",
)
_GARBLED = re.compile("[\x00-\x08\x0e-\x1f\ue000-\uf8ff\ufffd]")
_ENDS_A_SENTENCE = re.compile(r"[。！？.!?][\"”’）)]?$")
# Fonts share a glyph between a character and the radical that looks like it, and PDFs often name the radical.
_LOOK_ALIKES = {
    code: unicodedata.normalize("NFKC", chr(code)) for code in (*range(0x2F00, 0x2FD6), *range(0xFB00, 0xFB07))
} | str.maketrans(
    "⺟⺠⻁⻄⻅⻆⻉⻋⻑⻓⻔⻘⻙⻚⻛⻜⻝⻢⻣⻤⻥⻦⻧⻨⻩⻬⻮⻰⻳⼾",
    "母民虎西见角贝车長长门青韦页风飞食马骨鬼鱼鸟卤麦黄齐齿龙龟户",
)


def pdf_blocks(path: Path, notes: Notes) -> Iterator[Block]:
    pages, titles = _extract(path)
    unread = [number for number, text in enumerate(pages, 1) if len(_GARBLED.findall(text)) >= len(text) / 3]
    if len(unread) == len(pages):
        raise BadInputError("the PDF has no readable text, so it is probably a scan. Run OCR on it first")
    if unread:
        named = [*map(str, unread[:_PAGES_NAMED]), *["…"] * (len(unread) > _PAGES_NAMED)]
        notes.add(_SOME_PAGES, count=len(unread), pages=", ".join(named))
    readable = (_GARBLED.sub("", text) for number, text in enumerate(pages, 1) if number not in unread)
    return plain_blocks(_unwrapped(readable, titles), titles)


def _extract(path: Path) -> tuple[list[str], set[str]]:
    """Each page's text, and the titles of the bookmarks without their spaces."""
    try:
        with path.open("rb") as file:
            reader = PdfReader(file)
            limits.check(len(reader.pages), MOST_PAGES, "pages in a PDF")
            pages = [clean(page.extract_text()).translate(_LOOK_ALIKES) for page in reader.pages]
            return pages, set(_titles(reader.outline))
    except (FileNotDecryptedError, DependencyError) as error:
        cause = "it needs a password" if isinstance(error, FileNotDecryptedError) else error
        raise BadInputError(f"the PDF is encrypted ({cause}). Save a copy without protection") from None
    except (BadInputError, OSError):
        raise
    except Exception as error:  # pypdf meets damage with errors of every class.
        raise BadInputError(f"the PDF is damaged, or is another format renamed ({error})") from error


def _titles(outline: list[Any]) -> Iterator[str]:
    for item in outline:
        yield from _titles(item) if isinstance(item, list) else ["".join((item.title or "").split())]


def _unwrapped(pages: Iterable[str], titles: Collection[str]) -> Iterator[str]:
    """A line that reaches the margin in mid-sentence goes on in the next, even on another page."""
    held: list[str] = []
    for page in pages:
        lines = [line.strip() for line in page.split("\n") if line.strip()]
        margin = _FULL_LINE * max(map(cell_len, lines), default=0)
        for line in lines:
            is_heading = heading_level(line, titles)
            if held and is_heading:
                yield "".join(held)
                held = []
            spaced = held and cell_len(held[-1][-1]) == cell_len(line[0]) == 1 and held[-1][-1] != "-"
            held.append(f" {line}" if spaced else line)
            if is_heading or cell_len(line) < margin or _ENDS_A_SENTENCE.search(line):
                yield "".join(held)
                held = []
    yield "".join(held)

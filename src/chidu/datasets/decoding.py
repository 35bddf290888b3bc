"""Detect a text file's encoding, and read its lines."""

import codecs
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import chardet

from chidu.datasets import limits
from chidu.datasets.errors import BadInputError, Notes, line_place, os_cause
from chidu.errors import DatasetError
from chidu.i18n import Phrase
from chidu.utils.system import expanded

_GUESSED = Phrase(
    "The file is not UTF-8, and was read as {encoding}. If its text looks wrong, pass --encoding.",
    "文件不是 UTF-8 编码，已按 {encoding} 读取。如有乱码，请用 --encoding 指定编码。",
)
_OF_LINE_CHARACTERS = Phrase("characters in one line", "一行的字符数")
# What Chinese and English systems write. Every further candidate is one more way to guess wrong.
_CANDIDATES = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("gb18030", "big5hkscs", "cp1252"),
)
_FENCE = re.compile(r"```\w*\s*")
_SAMPLE_BYTES = 200_000
_LONG_ASCII_RUN = re.compile(rb"[\x01-\x7f]{64,}")
_OF_CHARACTERS = Phrase("characters in the file", "文件的字符数")
_SAVE_AS_UTF8 = Phrase("its encoding cannot be told. Save it as UTF-8", "无法识别文件的编码，请另存为 UTF-8")


class TextFile:
    def __init__(self, path: Path, encoding: str | None, notes: Notes) -> None:
        self.path = path
        self.encoding = encoding or _detect(path)
        try:
            "".encode(self.encoding)
            name = codecs.lookup(self.encoding).name
        except (LookupError, ValueError):
            raise BadInputError(
                Phrase(
                    f"--encoding: {self.encoding!r} is unknown; try utf-8, gb18030 or big5",
                    f"--encoding：无法识别编码 {self.encoding!r}，请试试 utf-8、gb18030 或 big5",
                )
            ) from None
        if not encoding and not name.startswith(("utf", "ascii")):
            notes.add(_GUESSED, encoding=name)

    def lines(self, limit: int | None = None) -> Iterator[str]:
        """Yield the lines with their line ends.

        A Markdown fence around the whole file, as chat tools add, becomes blank lines.
        """
        lines = self._decoded_lines(limit or limits.LINE_CHARACTERS)
        first = next(lines, "")
        if not _FENCE.fullmatch(first):
            yield from chain([first], lines)
            return
        held = ["\n"]  # The last line with text, and the blank ones after it.
        for line in lines:
            if line.strip():
                yield from held
                held = []
            held.append(line)
        yield from held[1:] if _FENCE.fullmatch(held[0]) else held

    def _decoded_lines(self, limit: int) -> Iterator[str]:
        try:
            with self.path.open(encoding=self.encoding, newline="") as file:
                while line := file.readline(limit + 1):
                    limits.check(len(line), limit, _OF_LINE_CHARACTERS)
                    yield line.lstrip("\ufeff")  # Files that were joined have a byte-order mark each.
        except UnicodeError:
            raise BadInputError(
                Phrase(
                    f"the text is not valid {self.encoding}. Name its encoding with --encoding, or save it as UTF-8",
                    f"内容不是有效的 {self.encoding} 编码。请用 --encoding 指定编码，或另存为 UTF-8",
                ),
                self._first_undecodable_line(),
            ) from None

    def _first_undecodable_line(self) -> str:
        try:
            with self.path.open(encoding=self.encoding, errors="replace") as file:
                return next((line_place(number) for number, line in enumerate(file, 1) if "\ufffd" in line), "")
        except UnicodeError:
            return ""


def read_text(path: str, most: int) -> str:
    """Read a whole text file of at most this many characters, with its line ends as in Python's own reading."""
    try:
        with (file := expanded(path)).open(encoding=_detect(file)) as opened:
            text = opened.read(most + 2).lstrip("\ufeff")
        limits.check(len(text), most, _OF_CHARACTERS)
    except OSError as error:
        raise DatasetError(BadInputError(os_cause(error), path).phrase) from None
    except UnicodeError:
        raise DatasetError(BadInputError(_SAVE_AS_UTF8, path).phrase) from None
    except BadInputError as error:
        raise DatasetError(error.at(path).phrase) from None
    return text


def _detect(path: Path) -> str:
    # chardet weighs only the start of what it is given. Long stretches of ASCII tell it nothing, so they are
    # shortened, and Chinese that first appears late in a file still counts.
    sample = bytearray()
    with path.open("rb") as file:
        while len(sample) <= _SAMPLE_BYTES and (block := file.read(limits.MIB)):
            sample += _LONG_ASCII_RUN.sub(lambda run: run[0][:16] + run[0][-16 - len(run[0]) % 2 :], block)
    found = chardet.detect(sample, max_bytes=_SAMPLE_BYTES, compat_names=False, include_encodings=_CANDIDATES)
    if found["encoding"] is None:
        raise BadInputError(
            Phrase(
                "this does not look like a text file. Check its extension, or pass --encoding",
                "这不像是文本文件。请检查扩展名，或用 --encoding 指定编码",
            )
        )
    return found["encoding"]

"""Errors that stop the reading of a file, and notes that do not."""

import errno
import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from chidu.i18n import MOST_NAMED, Phrase
from chidu.models.case import Case

_LISTED_NAMES = 30
_LEFT_OUT_KEPT, _EXCERPT_CHARACTERS = 1000, 60
_LEFT_OUT = Phrase("Left out ({count}), as {reason}: {places}.", "已略去 {count} 处（{reason}）：{places}。")
_AT = Phrase("{place}: {cause}", "{place}：{cause}")
_OS_CAUSES: dict[int | None, str] = {
    errno.EACCES: "没有权限，或文件正被其他程序占用",
    errno.EPERM: "没有权限",
    errno.ENOENT: "文件或文件夹不存在",
    errno.EISDIR: "这是文件夹，不是文件",
    errno.ENOTDIR: "路径中有一级不是文件夹",
    errno.ENAMETOOLONG: "文件名太长",
    errno.ENOSPC: "磁盘空间不足",
    errno.EROFS: "文件系统是只读的",
}
_JSON_CAUSES = {
    "Expecting value": "缺少值",
    "Expecting property name enclosed in double quotes": "缺少用英文双引号括起的键名",
    "Expecting ':' delimiter": "缺少英文冒号",
    "Expecting ',' delimiter": "缺少英文逗号或右括号",
    "Unterminated string": "字符串缺少结尾的引号",
    "Invalid control character": "字符串中有换行或控制字符",
    "Invalid \\": "反斜杠转义无效",
    "Illegal trailing comma": "右括号前多了逗号",
    "Extra data": "结尾有多余的内容",
}


class Location(str):
    """A place in a file, such as a row. The string itself is the English, and `zh` is the Chinese."""

    zh: str

    def __new__(cls, en: str, zh: str) -> Self:
        place = super().__new__(cls, en)
        place.zh = zh
        return place


def column_place(name: str) -> Location:
    return Location(f"column {excerpt(name)}", f"{excerpt(name)} 列")


def row_place(number: int) -> Location:
    return Location(f"row {number}", f"第 {number} 行")


def line_place(number: int) -> Location:
    return Location(f"line {number}", f"第 {number} 行")


def item_place(key: int | str) -> Location:
    """An item of a list by its number, or of an object by its key."""
    if isinstance(key, int):
        return Location(f"item {key}", f"第 {key} 项")
    return Location(f"item {excerpt(key)}", f"{excerpt(key)} 项")


def in_both(text: str | Phrase) -> Phrase:
    """Convert text or a `Location` to a `Phrase`."""
    return text if isinstance(text, Phrase) else Phrase(str(text), text.zh if isinstance(text, Location) else text)


def within(outer: str, inner: str) -> Location:
    """Join two places, the wider one first."""
    return Location(f"{outer}, {inner}", f"{in_both(outer).zh}，{in_both(inner).zh}")


class BadInputError(Exception):
    """A cause, and the place once it is known. The package's entry points add the file and raise `DatasetError`."""

    def __init__(self, cause: str | Phrase, place: str = "") -> None:
        """Pass a `Phrase` for any error that an ordinary user may meet."""
        super().__init__(cause)
        self.cause = cause
        self.place = place

    def at(self, place: str) -> "BadInputError":
        """Return the same error with a wider place, such as its row or file, in front."""
        return BadInputError(self.cause, within(place, self.place) if self.place else place)

    @property
    def phrase(self) -> Phrase:
        """The place and the cause in both languages, or all in English if the cause has no translation."""
        said = _AT.fill(place=in_both(self.place), cause=self.cause) if self.place else in_both(self.cause)
        both = (said.en, said.zh if isinstance(self.cause, Phrase) else said.en)
        return Phrase(*(text.encode(errors="backslashreplace").decode() for text in both))

    def __str__(self) -> str:
        return self.phrase.en


def unreadable(error: OSError) -> BadInputError:
    return BadInputError(Phrase("cannot be read: {cause}", "无法读取：{cause}").fill(cause=os_cause(error)))


def os_cause(error: OSError) -> Phrase:
    """The system's message, translated if it is a common one."""
    text = error.strerror or str(error)
    return Phrase(text, _OS_CAUSES.get(error.errno, text))


def json_cause_in_chinese(error: json.JSONDecodeError) -> str:
    """Translate the parser's message, or return it as it is if it is unknown."""
    return next((zh for start, zh in _JSON_CAUSES.items() if error.msg.startswith(start)), error.msg)


class LeftOutRow(NamedTuple):
    """A row or a whole sheet that was not read as cases."""

    place: Phrase
    excerpt: str
    """The start of the row's text. A sheet has none."""
    reason: Phrase


class LeftOut:
    """Collects the rows and sheets that are left out of a set."""

    def __init__(self) -> None:
        self.rows: list[LeftOutRow] = []
        """The first thousand for each reason."""
        self.counts = Counter[Phrase]()
        """How many there are in all, by reason."""
        self._remedies: dict[Phrase, Phrase | None] = {}

    def add(self, place: str, text: str, reason: Phrase, remedy: Phrase | None = None) -> None:
        """`remedy` says how to keep such a row, if it is a case after all."""
        self._remedies[reason] = remedy
        self.counts[reason] += 1
        if self.counts[reason] <= _LEFT_OUT_KEPT:
            self.rows.append(LeftOutRow(in_both(place), _shortened(text), reason))

    def clear(self) -> None:
        self.rows.clear()
        self.counts.clear()

    def phrases(self) -> Iterator[Phrase]:
        """One note for each reason."""
        for reason, count in self.counts.items():
            first = [row for row in self.rows if row.reason == reason][:MOST_NAMED]
            en, zh = (
                [row.place.say(language) + (f" {row.excerpt!r}" if row.excerpt else "") for row in first]
                + ["…"] * (count > len(first))
                for language in ("en", "zh")
            )
            note = _LEFT_OUT.fill(count=count, reason=reason, places=Phrase("; ".join(en), "；".join(zh)))
            remedy = self._remedies[reason]
            yield Phrase(f"{note.en} {remedy.en}", note.zh + remedy.zh) if remedy else note


class Notes:
    """Collects warnings. Only the first of each kind is kept, so that a big file gives a handful."""

    def __init__(self, left_out: LeftOut | None = None) -> None:
        self.left_out = left_out or LeftOut()
        self._first: dict[Phrase, Phrase] = {}

    def add(self, kind: Phrase, **values: object) -> None:
        if kind not in self._first:
            self._first[kind] = kind.fill(**values)

    def extend(self, other: "Notes", place: str = "") -> None:
        """Take over another's notes. With a place, they start with it, and are kept beside those of other places."""
        placed = (_AT.fill(place=in_both(place), cause=note) for note in other._first.values())
        self._first = self._first | {it: it for it in placed} if place else other._first | self._first

    def phrases(self) -> tuple[Phrase, ...]:
        return (*self._first.values(), *self.left_out.phrases())


def excerpt(value: object) -> str:
    """Quote the start of a value, enough to find it by."""
    return repr(_shortened(str(value)))


def _shortened(text: str) -> str:
    return text if len(text) <= _EXCERPT_CHARACTERS else text[:_EXCERPT_CHARACTERS] + "…"


def listing(names: Iterable[str]) -> str:
    """Quote the first few names, between commas."""
    shown = [excerpt(name) for name in names]
    return ", ".join(shown[:_LISTED_NAMES]) + (", …" if len(shown) > _LISTED_NAMES else "")


@dataclass
class RowFaults:
    """Faulty rows, collected for a dataset check to report."""

    without_question: list[tuple[str, Case]] = field(default_factory=list)
    """Each with its place in the file. They are left out of the set."""
    by_given_id: defaultdict[str, list[Case]] = field(default_factory=lambda: defaultdict(list))

"""Tell a table's cases from the section headings, totals and footnotes among them.

A row that could be a question with a blank reference is a case, unless its layout or its wording says otherwise.
"""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from chidu.datasets.aliases import MAIN_FIELDS, agent_field_named
from chidu.datasets.columns import ColumnNames, is_numbering
from chidu.datasets.errors import Notes, excerpt, in_both
from chidu.datasets.headers import question_column
from chidu.datasets.values import GridRow, is_blank
from chidu.i18n import Phrase

_HEADING = Phrase("a section heading, which tags the rows under it", "分节标题，已用作其下各行的标签")
_FOOTNOTE = Phrase("a note or a total", "注释或合计")
_TO_KEEP = Phrase(
    "If one is a case, put it unmerged in the question's column, with a reference, above the last case.",
    "如果其中有用例，请取消合并，把它写在问题列并填上参考答案，放在最后一条用例之前。",
)
_MAYBE_A_NOTE = Phrase(
    "{example} in {place} is read as a question. If it is a note, delete it or move it to the end.",
    "{place}的 {example} 按问题读取。如果它是注释，请删除该行或把它移到表格末尾。",
)
_MAYBE_A_HEADING = Phrase(
    "{example} in {place} is read as a question with no reference. If it is a heading, put it in 【】 or delete it.",
    "{place}的 {example} 按没有参考答案的问题读取。如果它是标题，请用【】括起或删除该行。",
)

_ROWS_AHEAD = 50
_LONGEST_HEADING = 60
_NUMERAL = "[一二三四五六七八九十]{1,3}"
# One group for each style of numbering, since a style stands for a level.
_ORDINAL = re.compile(
    rf"(?:({_NUMERAL}(?:[、.．]|\s|$))|([(（]{_NUMERAL}[)）])|(第(?:{_NUMERAL}|\d+)(?:部分|[章节節类類组篇])(?:[\s:：、]|$))"
    r"|((?i:part|section|chapter) (?:\d+|[A-Z]|[IVX]+)(?:\s*[.:–—-]|$))|([IVX]+[.、]|[IVX]+$)|(#+ )"
    r"|(?P<plain>\d+(?:\.\d+)*(?:[.、．)）](?!\d)|$)|\d+(?:\.\d+)+ |[(（]\d+[)）]|[A-H][.、)] |[①-⑩]))\s*"
)
_FRAMED = re.compile(r"【([^【】]+)】|[-=—*]{2,}\s*([^-=—*].*?)\s*[-=—*]{2,}")
_NAMES_A_KIND = re.compile(
    r"\w{1,10}(?:(?<![种分人種])[类類]|篇|模块|板块|部分)(?:问题|問題)?[:：]?|\w{1,8}相关问题"
    r"|(?:[\w&-]+ ){1,3}(?i:questions):?"
)
_ASKS = re.compile(
    r"[?？]|[吗呢嗎][。\s]*$|^(?:请|請|帮我|告诉我|介绍一下|我)|^(?:please|tell|describe|explain|i)\b", re.IGNORECASE
)
_MAY_ASK = re.compile(
    r"什么|什麼|怎|如何|哪|多少|多久|几|幾|为何|是否|能否|可否|谁|啥|请|我|。$"
    r"|\b(?:what|how|why|when|where|who|which|can|does|do|is|are|i|my|me)\b",
    re.IGNORECASE,
)
_NOTE_WORDS = (
    r"(?:[备附]?[注註]|備註|注意(?:事项)?|(?:填[写表])?说明|說明|提示|(?:数据|资料)?来源|制表(?:人|日期|时间|单位)?|填表(?:人|日期)"
    r"|编制人?|[审复]核人?|审批人?|批准人?|负责人|整理人|日期|(?:更新|导出)(?:日期|时间)|notes?|n\.?b\.?|remarks?|sources?"
    r"|(?:prepared|reviewed|approved|compiled) by|last updated)\s*\d?"
)
_NOTE = re.compile(
    rf"[(（【]?{_NOTE_WORDS}\s*[:：】]|[*※†]\s*[^*\s]|(?:prepared|reviewed|approved) by |©"
    r"|(?:(?:last )?(?:updated|revised|modified|exported)(?: on)?|(?:最后|最近)?(?:更新|导出)(?:于|日期|时间)?)"
    r"[\s:：]*(?:[a-z]{3,9}\.? )?\d[\w\s,./:-]{3,20}$",
    re.IGNORECASE,
)
_OPENS_A_QUESTION = re.compile(
    r"^(?:what|how|why|when|where|who|which|can|does|do|is|are)\b|什么|怎|如何|哪|多少|多久", re.IGNORECASE
)
_NOTE_LABEL = re.compile(_NOTE_WORDS, re.IGNORECASE)
_FIGURE = r"[\d.,%/\s-]+(?:[条题个项道]\w{0,2}|questions|cases|rows|items)?"
_TOTAL = re.compile(
    rf"(?:[合总小共總]\s*[计計]|平均[分值]?|(?:sub|grand )?totals?|average|共(?=\s*\d))\s*[:：]?\s*(?:共?{_FIGURE})?",
    re.IGNORECASE,
)
_FIGURES = re.compile(rf"共?{_FIGURE}")
_LIKE_AN_ID = re.compile(r"[!-~]*\d[!-~]*|.*[-_]\d+|\w{1,4}\d+")


class _Sparse(NamedTuple):
    """A row that lacks what a plain case has."""

    text: str
    number: str = ""
    """What its column of ids or running numbers holds."""
    has_id: bool = False
    is_question: bool = False
    """The text is in the question's column."""
    is_merged: bool = False
    """The text is merged across several of the table's columns."""
    is_first: bool = False
    """The text is where a row's number goes, or in the first column after that."""
    is_note: bool = False
    """It is worded as a note or a total."""


class Sections:
    """Follows one table from its header down."""

    def __init__(self, columns: Sequence[str], names: ColumnNames, notes: Notes) -> None:
        self._notes = notes
        self._question = question_column(columns, names)
        self._named = [index for index, column in enumerate(columns) if column]
        fields = {index: names.field_of(columns[index]) for index in self._named}
        self._ids = {index for index, field in fields.items() if field == "id"}
        self._numbers = self._ids | {it for it in self._named if not fields[it] and is_numbering(columns[it])}
        self._main = {it for it in self._named if fields[it] in MAIN_FIELDS or agent_field_named(columns[it])}
        self._holds_cases = self._question is not None or "answer" in fields.values()
        self._levels: list[tuple[int | None, str]] = []
        self._after_heading = False
        self._last_case: GridRow | None = None

    def open_under(self, title: GridRow) -> None:
        """Take the row above the header for the first heading, if it is numbered as one. There, # starts a comment."""
        sparse = self._sparse(title)
        if sparse and _style(sparse.text) and sparse.text[0] != "#" and len(sparse.text) <= _LONGEST_HEADING:
            self._open(sparse)

    def cases(self, rows: Iterable[GridRow]) -> Iterator[tuple[GridRow, tuple[str, ...]]]:
        """Yield each row that is a case, with the headings that it stands under."""
        held: deque[tuple[GridRow, _Sparse | None]] = deque()
        for row in rows:
            sparse = self._sparse(row) if self._holds_cases else None
            held.append((row, sparse))
            # Sparse rows wait for those below, which show whether they head a section or end the table.
            while held and (sparse is None or len(held) > _ROWS_AHEAD):
                yield from self._take(*held.popleft(), (it for it, _ in held))
        ending = [sparse for _, sparse in held if sparse]
        count = _count_footnotes(ending)
        if self._last_case and self._is_answered(self._last_case):
            count = max(count, _count_set_apart([row for row, _ in held], ending))
        footnotes = [held.pop()[0] for _ in range(count)]
        while held:
            yield from self._take(*held.popleft(), (it for it, _ in held))
        for row in reversed(footnotes):
            self._notes.left_out.add(row.place, row.text, _FOOTNOTE, _TO_KEEP)

    def _take(
        self, row: GridRow, sparse: _Sparse | None, below: Iterator[GridRow]
    ) -> Iterator[tuple[GridRow, tuple[str, ...]]]:
        reason = sparse and self._reason_to_skip(row, sparse, next(below, None))
        if sparse and reason:
            self._notes.left_out.add(row.place, row.text, reason, _TO_KEEP)
            if reason is _HEADING:
                self._open(sparse)
        else:
            self._after_heading, self._last_case = False, row
            yield row, tuple(tag for _, tag in self._levels)

    def _sparse(self, row: GridRow) -> _Sparse | None:
        cells = {
            index: cell
            for index, cell in enumerate(row.cells)
            if not is_blank(cell) and (index not in row.from_above or index in self._main or index == self._question)
        }
        texts = {index: cell.strip() for index, cell in cells.items() if isinstance(cell, str)}
        if not texts or len(texts) < len(cells) or self._question in row.from_above:
            return None
        (at, text), *rest = texts.items()
        if self._is_note(at, text, dict(rest)):
            return _Sparse(text, is_question=at == self._question, is_merged=self._is_merged(row, at), is_note=True)
        number, has_id = "", False
        lacks_a_case = self._question not in texts and self._main.isdisjoint(texts)
        if lacks_a_case and (self._is_merged(row, at) or (_style(text) and not _ORDINAL.fullmatch(text))):
            rest = []  # Beside a heading may stand its owner, or a count.
        if len(rest) == 1 and (at in self._numbers or at < self._named[0]):
            number, has_id, (at, text) = text, at in self._ids, rest[0]
        elif rest:
            return None
        is_merged = self._is_merged(row, at)
        is_an_id = _LIKE_AN_ID.fullmatch(text) or (at in self._ids and text.isascii() and " " not in text)
        if at in self._numbers and is_an_id and not is_merged:
            return None  # Numbered ahead of use
        is_leftmost = not any(it < at for it in self._named if it not in self._numbers)
        is_first = at in self._numbers or (is_leftmost and at not in self._main)
        return _Sparse(text, number, has_id, at == self._question, is_merged, is_first)

    def _is_merged(self, row: GridRow, at: int) -> bool:
        return any(span.start == at and sum(it in span for it in self._named) > 1 for span in row.merged)

    def _is_note(self, at: int, text: str, rest: dict[int, str]) -> bool:
        if len(text) <= _LONGEST_HEADING and _TOTAL.fullmatch(text):
            return all(map(_FIGURES.fullmatch, rest.values()))
        if not (_NOTE.match(text) or (at in self._numbers and _NOTE_LABEL.fullmatch(text))):
            return False
        # Beside its label, a note fills one more cell, and a line of signatures has more labels.
        others = [index for index, it in rest.items() if not _NOTE.match(it)]
        if at == self._question:
            return not others or text.endswith((":", "："))
        return len(others) <= len(rest) - len(others) + 1 and not _ASKS.search(rest.get(self._question or 0, ""))

    def _reason_to_skip(self, row: GridRow, sparse: _Sparse, below: GridRow | None) -> Phrase | None:
        text = sparse.text
        if sparse.is_note:
            if sparse.is_merged or not sparse.is_question:
                return _FOOTNOTE
            if not _ASKS.search(text):
                self._notes.add(_MAYBE_A_NOTE, example=excerpt(text), place=in_both(row.place))
            return None
        kind = _HEADING if len(text) <= _LONGEST_HEADING and not text.endswith(("。", ".")) else _FOOTNOTE
        if not sparse.is_question:
            is_heading = sparse.is_first and (not sparse.number or _style(sparse.number))
            return kind if sparse.is_merged or is_heading else None
        if _ASKS.search(text):
            return None
        if sparse.is_merged:
            return kind
        if below is None or kind is not _HEADING:
            return None
        if self._stands_out(row, sparse, below):
            return _HEADING
        if len(text) <= 12 and not sparse.number and not _MAY_ASK.search(text) and self._is_answered(below):
            self._notes.add(_MAYBE_A_HEADING, example=excerpt(text), place=in_both(row.place))
        return None

    def _stands_out(self, row: GridRow, sparse: _Sparse, below: GridRow) -> bool:
        """Whether text that is alone in the question's column is a heading, going by how it differs from the cases."""
        text, number = sparse.text, sparse.number
        next_number = self._number_of(below)
        if _style(number) and _style(number) != _style(next_number) and not number.isascii():  # 一 over 1, 2, 3
            return True
        if sparse.has_id:
            return False
        if _FRAMED.fullmatch(text) or (row.is_bold and not below.is_bold and self._is_answered(below)):
            return True
        if _MAY_ASK.search(text):
            return False
        if (style := _style(text)) is not None:
            following = self._question_of(below)
            if _style(following) == style and _depth(following) <= _depth(text):
                return False  # The questions are numbered like this.
            earlier = self._question_of(self._last_case) if self._last_case else ""
            continues = _style(earlier) == style and _depth(earlier) == _depth(text)
            return not continues and (bool(style) or self._is_answered(below))
        if number and next_number.startswith(f"{number}."):
            return True
        lacks_number = not number and next_number and (not self._last_case or self._number_of(self._last_case))
        return bool(self._is_answered(below) and (_NAMES_A_KIND.fullmatch(text) or (lacks_number and len(text) <= 12)))

    def _question_of(self, row: GridRow) -> str:
        return next((str(cell).strip() for cell in row.cells[self._question :][:1]), "")

    def _number_of(self, row: GridRow) -> str:
        return next((str(row.cells[it] or "").strip() for it in sorted(self._numbers) if it < len(row.cells)), "")

    def _is_answered(self, row: GridRow) -> bool:
        return any(not is_blank(row.cells[it]) for it in self._main if it != self._question and it < len(row.cells))

    def _open(self, heading: _Sparse) -> None:
        """Start a section. It ends any that is numbered in the same style, and lies within a heading right above it."""
        style = _style(heading.number or heading.text)
        styles = [it for it, _ in self._levels]
        if style in styles and not (self._after_heading and style == styles[-1] and not style):
            del self._levels[styles.index(style) :]
        elif not self._after_heading:
            del self._levels[-1:]
        framed = _FRAMED.fullmatch(heading.text)
        ordinal = _ORDINAL.match(heading.text)
        tag = (framed[1] or framed[2]) if framed else heading.text[ordinal.end() if ordinal else 0 :]
        self._levels = [*self._levels[-3:], (style, tag.strip(" :：") or heading.text)]
        self._after_heading = True


def _style(text: str) -> int | None:
    """How a text is numbered: 0 for the figures and letters that cases have too, and more for headings' styles."""
    ordinal = _ORDINAL.match(text)
    return None if ordinal is None else 0 if ordinal["plain"] else ordinal.lastindex


def _depth(text: str) -> int:
    return len(re.findall(r"\d+", ordinal[0])) if (ordinal := _ORDINAL.match(text)) else 0


def _count_set_apart(rows: Sequence[GridRow], ending: Sequence[_Sparse]) -> int:
    """How many last rows form a block of notes: it is below a blank row, has a note in it, and asks nothing."""
    count, has_a_note = 0, False
    for passed, (row, sparse) in enumerate(zip(reversed(rows), reversed(ending), strict=True), 1):
        if sparse.number or _ASKS.search(sparse.text) or (not sparse.is_note and _OPENS_A_QUESTION.search(sparse.text)):
            break
        has_a_note |= sparse.is_note
        if row.after_a_gap and has_a_note:
            count, has_a_note = passed, False
    return count


def _count_footnotes(ending: Sequence[_Sparse]) -> int:
    """How many of a table's last rows are notes: those from a note's opening on, if none of them asks anything."""
    count = 0
    for passed, row in enumerate(reversed(ending), 1):
        may_be_a_case = row.is_question and not row.is_merged and not row.is_note and _style(row.text) != 0
        if may_be_a_case or row.number or (row.is_question and _ASKS.search(row.text)):
            break
        if row.is_note or (passed == count + 1 and (row.is_merged or row.is_first)):
            count = passed
    return count

"""Find a table's header, which may stand under a title and take several rows."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

from chidu.datasets.aliases import MAIN_FIELDS, NEUTRAL_ANSWER_NAMES, UNDER, field_named, fold, sounds_like_a_question
from chidu.datasets.columns import ColumnNames
from chidu.datasets.values import GridRow, is_blank
from chidu.models.case import placeholder_kind

HEADER_SEARCH_ROWS = 30

_LONGEST_HEADING = 40
_ASIDE = re.compile(r"[(（][^()（）]*[)）]")
_NUMBER = re.compile(r"[\d\s.,%-]+")
_THE_CONTENT = re.compile(r"内容|文本|正文|原文|描述|內容|text|content|value", re.IGNORECASE)
_ABOUT_THE_CONTENT = re.compile(
    r"来源|出处|备注|页码|得分|评分|类型|分类|难度|來源|source|note|page|score|type|category", re.IGNORECASE
)
_ANSWER_NOUNS = ("答案", "回答", "answer", "response")
_END = r"(?:$|[,，。;；:：(（)）])"
_FILLING_HINT = (
    rf"[(（]?(?:(?:必填|选填|選填|非必填|可选)项?(?:{_END}|\s)|此列|例如?[:：]|示例[:：]|(?:文本|字符串|请填写|请输入)$"
    rf"|请?(?:填写|输入).{{0,12}}(?:问题|提问|问法|原话|答案|回答|回复)(?:内容|文本)?{_END}"
    r"|e\.g\.|example:|(?:required|optional|string|str|text)(?:$|[,.:;)]| \())"
)
_AN_EXAMPLE = re.compile(_FILLING_HINT, re.IGNORECASE)
_NOT_A_DESCRIPTION = re.compile(
    r"[?？我你您吗哪]|什么|怎|如何|\b(?:i|my|you|your|what|how|why|which|where|when|who)\b", re.IGNORECASE
)
_DESCRIBES_A_QUESTION = re.compile(
    rf"{_FILLING_HINT}|.{{0,20}}(?:用户|客户|的).{{0,8}}(?:问题|提问|问法|原话){_END}"
    r"|(?:(?:enter|type|put|write|the|an?|one|full|exact|test|input|text|of|(?:user|customer)(?:['’]s)?) )*"
    r"(?:question|query)(?:$|[,.:;]| \(| (?:as|that|the|a|to|asked|sent|here|text|from|goes|in|we)\b)",
    re.IGNORECASE,
)
_DESCRIBES_AN_ANSWER = re.compile(
    rf"{_FILLING_HINT}|.{{0,20}}(?:答案|回答|回复)(?:$|[,，。;；(（])|.{{0,30}}\b(?:answer|response|reply)\b",
    re.IGNORECASE,
)


class Header(NamedTuple):
    start: int
    end: int
    """The index of the first row below it."""
    cells: Sequence[object]
    """One heading for each column."""


def read_header(head: Sequence[GridRow], names: ColumnNames) -> Header:
    """Find the header among a table's first filled rows, and join its levels into one."""
    start, known = find_header(head, names)
    if not known:  # An error will list this row's cells as the columns found.
        start = max(range(len(head)), key=lambda index: min(2, head[index].width))
    cells, end = head[start].cells, start + 1
    if known and start and head[start - 1].width > 1:
        cells = _joined(head[start - 1].cells, cells, names)
    for row in head[end : end + 2]:
        if _is_lower_level(cells, row, names):
            cells = _joined(cells, row.cells, names)
        elif not _describes(cells, row, names):
            break
        end += 1
    return Header(start, end, cells)


def find_header(head: Sequence[GridRow], names: ColumnNames) -> tuple[int, int]:
    """The header's index among the first filled rows, and how many of its columns are known: (0, 0) if none is."""
    best = known = widest_above = 0
    for index, row in enumerate(head):
        count = names.count_known(row.cells)
        width = row.width
        if not known:
            # One known word below rows that are as wide is a value, in a table with a header we do not know.
            better = count > 1 or (count == 1 and widest_above < max(width, 2))
        else:
            better = count > known and _only_heads(head[best], row, names)
        if better:
            best, known = index, count
        widest_above = max(widest_above, width)
    return best, known


def _only_heads(upper: GridRow, lower: GridRow, names: ColumnNames) -> bool:
    """Whether a row is a title that is one known word, or the upper level of a header with merged cells."""
    return upper.width == 1 or any(
        names.count_known([above]) and above == below for above, below in zip(upper.cells, lower.cells, strict=False)
    )


def question_column(headings: Sequence[object], names: ColumnNames) -> int | None:
    texts = _texts(headings)
    found = [index for index, it in enumerate(texts) if names.field_of(it) == "question"]
    found.sort(key=lambda index: not names.is_chosen(texts[index]))
    return next(iter(found or [index for index, it in enumerate(texts) if sounds_like_a_question(it)]), None)


def _texts(cells: Sequence[object]) -> list[str]:
    return ["" if is_blank(cell) else str(cell).strip() for cell in cells]


def _is_lower_level(headings: Sequence[object], row: GridRow, names: ColumnNames) -> bool:
    """Whether a row holds the sub-headings of groups, or the same headings in another language."""
    pairs = list(zip_longest(_texts(headings), _texts(row.cells), fillvalue=""))
    if not names.count_known(headings) or any(len(it) > _LONGEST_HEADING or _NUMBER.fullmatch(it) for _, it in pairs):
        return False
    # One letter, as in "q" and "a", is more likely a value.
    known = [names.field_of(_ASIDE.sub("", lower)) if len(lower) > 1 else None for _, lower in pairs]
    if len(MAIN_FIELDS.intersection(known)) > 1:
        return True
    if (question := question_column(headings, names)) is None:
        return False
    upper, lower = pairs[question]
    if lower in ("", upper):  # The question's heading takes both rows, and a group's takes the columns to its right.
        return any(below and not above for above, below in pairs[1:]) and (bool(lower) or row.width > 1)
    # A translation may use headings that are not known, but a question of one word has an answer in its own language.
    both = [(above, below) for above, below in pairs if above and below]
    is_question = known[question] == "question" or sounds_like_a_question(lower)
    if is_question and len(both) == row.width and all(above.isascii() != below.isascii() for above, below in both):
        return True
    # The question's own heading is a group, as 问题 over 内容 and 类型.
    is_group = question + 1 < len(pairs) and not pairs[question + 1][0] and bool(pairs[question + 1][1])
    beside = [lower, pairs[question + 1][1]] if is_group else []
    if is_group and any(above == below and names.field_of(above) for above, below in pairs):
        return True  # Another heading takes both rows.
    return any(_THE_CONTENT.fullmatch(it) or names.field_of(it) == "question" for it in beside)


def _describes(headings: Sequence[object], row: GridRow, names: ColumnNames) -> bool:
    """Whether a row says what to put in each column, as in a template."""
    if (question := question_column(headings, names)) is None or question >= len(row.cells):
        return False
    texts = _texts(row.cells)
    filled = [(names.field_of(heading), it) for heading, it in zip(_texts(headings), texts, strict=False) if it]
    if any(_NUMBER.fullmatch(it) or (field == "id" and it[-1].isdigit()) for field, it in filled):
        return False
    asked, answers = texts[question], [it for field, it in filled if field in ("reference", "answer")]
    if _NOT_A_DESCRIPTION.search(asked) and not _AN_EXAMPLE.match(asked):
        return False
    return bool(_DESCRIBES_A_QUESTION.match(asked) and answers) and all(
        _DESCRIBES_AN_ANSWER.match(it) and not placeholder_kind([it]) for it in answers
    )


def _joined(upper: Sequence[object], lower: Sequence[object], names: ColumnNames) -> list[str]:
    """Give each column one heading. An upper heading covers the blank cells to its right."""
    groups: list[tuple[str, list[str]]] = []
    for above, below in zip_longest(_texts(upper), _texts(lower), fillvalue=""):
        if above or not below or not groups or not groups[-1][1][-1]:
            groups.append((above, [below]))
        else:
            groups[-1][1].append(below)
    headings = [(group, it) for group, members in groups for it in _in_group(group, members, names)]
    uses = Counter(heading for _, heading in headings)
    return [f"{group} {it}" if uses[it] > 1 and it and group not in ("", it) else it for group, it in headings]


def _in_group(group: str, members: list[str], names: ColumnNames) -> list[str]:
    """The headings of one group's columns, such that the field which either level names is found."""
    headings = [_qualified(group, it, names) for it in members]
    field = names.field_of(group)
    if field is None or any(map(names.is_chosen, headings)):
        return headings
    if len(members) == 1:
        # Under 标准答案, "Answer" is a translation and says less. Under 答案, "Reference" says more.
        says_more = fold(group) in NEUTRAL_ANSWER_NAMES and names.field_of(headings[0]) and not names.is_chosen(group)
        return headings if says_more else [group]
    plain = [index for index, it in enumerate(headings) if not names.field_of(it) or fold(it) in NEUTRAL_ANSWER_NAMES]
    if not plain or any(names.field_of(it) in MAIN_FIELDS for index, it in enumerate(headings) if index not in plain):
        return headings
    ranks = {
        index: (
            not (_THE_CONTENT.fullmatch(headings[index]) or names.field_of(headings[index])),
            bool(_ABOUT_THE_CONTENT.search(headings[index])),
        )
        for index in plain
    }
    first = min(ranks.values())
    best = [index for index in plain if ranks[index] == first]
    for index in best:  # Position settles nothing, so equals are left for the user to choose from.
        headings[index] = group if len(best) == 1 else f"{group}{UNDER}{headings[index]}"
    return headings


def _qualified(group: str, member: str, names: ColumnNames) -> str:
    """Read two levels as one known heading, in either order: 期望 over 答案, or 答案 over 标准."""
    if not (group and member):
        return member or group
    if field_named(group + member):
        return f"{group} {member}"
    if names.field_of(member):
        return member
    is_an_answer = fold(group) in NEUTRAL_ANSWER_NAMES or fold(group) in _ANSWER_NOUNS
    noun = next((it for it in (group, *_ANSWER_NOUNS * is_an_answer) if field_named(member + it)), None)
    return member if noun is None else f"{member}{' ' * noun.isascii()}{noun}"

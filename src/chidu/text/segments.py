"""Split text and Markdown into sentences and clauses that keep their positions."""

import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Literal, NamedTuple

import regex

from chidu.text.words import HAN, TOKEN, size

_CLOSERS = "\"'”’」』）)】》*"
_SENTENCE_END = re.compile(
    rf"[。！？]+[{_CLOSERS}]*|(?<![.!?])[.!?]++[{_CLOSERS}]*+(?:\[\d{{1,3}}\])*+(?=\s|$|[{HAN}]|[A-Z][a-z])|\n"
)
_NEVER_FINAL = "mr mrs ms dr prof st mt v vs e.g i.e cf approx gen col lt sgt rev sen gov capt ft fig"
_BEFORE_A_NUMBER = "no nos vol p pp ca c art sec ext tel jan feb mar apr jun jul aug sep sept oct nov dec"
_ABBREVIATION = re.compile(rf"(?<![A-Za-z.])(?:(?i:{'|'.join(map(re.escape, _NEVER_FINAL.split()))})|[A-Z])$")
_NUMBERED = re.compile(rf"\b(?:{'|'.join(_BEFORE_A_NUMBER.split())})$", re.I)
_DOTTED = re.compile(r"\b(?:(?:[A-Za-z]\.)+[A-Za-z]|Inc|Ltd|Co|Corp|Jr|Sr|Bros|etc)$")
_OPENER = re.compile(r"(?:The|A|An|It|He|She|They|We|You|I|This|That|These|There|In|On|If|But|However|Please)\s")
_ENUMERATOR = re.compile(r"(?:^|(?<!No)[\n:：。.]\s{0,8})\d{1,2}$")
_LOOK_AROUND = 16

_CITATION = (
    r"\[{1,2}\^?(?:(?:ID|citation|doc|source|ref|来源|资料|文档)[:： ]{0,2})?"
    r"\d{1,3}(?:[,，、\-] ?\d{1,3}){0,9}\^?\]{1,2}"
    r"(?:\([^()\s]{0,300}\))?|【(?:来源|资料|文档)?\d{1,3}(?:[,，、:†][^【】]{0,20})?】|##\d{1,3}\$\$|<sup>.{1,12}?</sup>"
    r"|[(（\[【](?:(?:see |from )?(?:source|passage|doc|document|ref)s?\b|来源|出处|参见)"
    r"[^()（）\[\]【】]{0,60}[)）\]】]"
)
_LIST_MARKER = r"[-*+>](?=\s)|[•·]|\d{1,2}[.)](?!\d)(?=.*\w)|\d{1,2}、(?!\d)|[(（]\d{1,2}[)）]|[①-⑳]|\d\ufe0f?\u20e3"
_MARKUP = regex.compile(
    rf"^(?:[ \t]*+(?:\*\*)?(?:{_LIST_MARKER}|#{{1,6}}(?= )|[一二三四五六七八九十]、))++| ?(?:{_CITATION})"
    r"|^```.*|\*\*++|`|(?<![\w*])\*(?=\w[^*\n]{0,200}\*)|(?<=\*[^*\n]{0,200}[^\s*])\*(?![\w*])|\[(?=[^\[\]]{1,200}\]\()"
    r"|\]\([^()\s]{0,300}\)|[\ufe0f\u200d]"
    # Chatty bots end a sentence with these, in place of a full stop.
    rf"|(?P<stop>(?![©®™↔])[\p{{Extended_Pictographic}}\p{{Emoji_Modifier}}✓✗]|(?<=[{HAN}])[~～]++(?![\d{HAN}])"
    r"|(?<=[哦呢哈啦呀哟好亲的])[~～]++|<br ?/?>)",
    regex.IGNORECASE | regex.MULTILINE,
)
_TICK = re.compile(r"(?:^|(?<=[:：|]))[ *]*+(?:(?P<yes>[✅✔✓√☑])|[❌✖✗✘×🚫])\ufe0f?[ *]*+(?=\||$)", re.MULTILINE)
_TABLE = re.compile(r"^(?P<header>.*\|.*)\n(?=.*\|)[ \t|:]*+-[-|: \t\r]*+$(?P<rows>(?:\n.*\|.*)*+)", re.MULTILINE)
_HEADING = re.compile(r"\s*(?:#{1,6} |(?:\*\*)?[一二三四五六七八九十]、[^，。；：]{1,16}$)")
_LABEL = re.compile(r"[^\w*]*+(?:\d{1,2}\. )?(?:\*\*[^*]{1,60}\*\*|【[^【】]{1,16}】)\W*$|.*[:：][\s*]*$")


def sentences(text: str) -> list[str]:
    """Split text into sentences. A line break ends one, unless the line was only wrapped."""
    found, start = [], 0
    for mark in _SENTENCE_END.finditer(text):
        if _ends_sentence(text, mark):
            found.append(text[start : mark.end()].strip())
            start = mark.end()
    found.append(text[start:].strip())
    return [sentence for sentence in found if sentence]


def _ends_sentence(text: str, mark: re.Match[str]) -> bool:
    before = text[max(mark.start() - _LOOK_AROUND, 0) : mark.start()]
    after = text[mark.end() : mark.end() + _LOOK_AROUND]
    if mark[0] == "\n":
        wrapped = re.search(r"[a-z,] ?\r?$", before) and re.match(r"[a-z]+[ ,.]|[a-z]+$", after)
        return not wrapped or re.match(r"[a-z]\. ", after) is not None
    following = after.lstrip()
    if mark[0][-1] in _CLOSERS and (following[:1].islower() or following[:1] in ("，", "的")):
        return False
    if mark[0] != ".":
        return True
    if _ENUMERATOR.search(before) and not re.search(r"\d[.:]\d+$", before):
        return False
    if _DOTTED.search(before) or re.search(r"(?<![\w.])[A-Z]$", before):
        return _OPENER.match(following) is not None
    if _NUMBERED.search(before) and following[:1].isdigit():
        return False
    return not _ABBREVIATION.search(before) and not (after[:1].isalpha() and re.search(r"\b[A-Z]\w*$|[/@]", before))


_VERB = (
    "is|are|was|were|has|have|had|can|cannot|could|will|would|must|may|should|does|do|did|"
    "comes|includes|offers|supports|requires|costs|takes|covers|provides|lasts|weighs|gets?|also"
)
_SUBJECT = "it|they|we|you|he|she|there|this"
_JOINT = re.compile(
    rf"[;；，]+|,(?= ?[{HAN}])|(?<=[{HAN}]),|(?=并且|而且|但是)"
    r"|,(?= (?:but|while|whereas|so|yet|plus|which|although|though)\b)"
    rf"|,?(?= (?:and|but) (?:(?:{_VERB}|{_SUBJECT})\b|(?!that|which|who)(?:[\w-]{{1,30}} ){{1,3}}(?:{_VERB}) ))"
    r"|(?P<comma>,)(?= and\b)"
)
_HAS_VERB = re.compile(rf"\b(?:{_VERB}|\w+(?:ed|s))\b(?!,?\s*$)", re.I)
_LEANS_FORWARD = re.compile(
    r"^\W*(?:如果|如|若|假如|只要|只有|除非|除了|一旦|当|由于|因为|为了|对于|关于|根据|按照|随着|虽然|尽管|无论|作为)"
    r"|^\W*(?:if|when|unless|once|because|although|while|both|between)\b(?![^,]*,)"
    r"|(?:[后前时起内中下]|的话|来说|而言|方面|期间|\d{4} ?年|月 ?\d+ ?日)\s*$",
    re.I,
)
_BRACKETS = re.compile(r"[(（][^()（）]{0,200}[)）]|“[^“”]{0,200}”|《[^《》]{0,200}》")
_SHORTEST_CLAUSE = 2
_LONGEST_LEAN = 200


def clauses(sentence: str) -> list[str]:
    """Split a sentence into parts that can be true or false alone. A condition stays with what it governs."""
    masked = _BRACKETS.sub(lambda match: "x" * len(match[0]), sentence)
    spans: list[tuple[int, int]] = []
    start = 0
    for joint in _JOINT.finditer(masked):
        head = masked[max(start, joint.start() - _LONGEST_LEAN) : joint.start()]
        if size(head) >= _SHORTEST_CLAUSE and _stands_alone(head, joint):
            spans.append((start, joint.start()))
            start = joint.end()
    if spans and size(sentence[start:]) < _SHORTEST_CLAUSE - 0.5:
        start = spans.pop()[0]
    spans.append((start, len(sentence)))
    return [clause for a, b in spans if (clause := sentence[a:b].strip())]


def _stands_alone(head: str, joint: re.Match[str]) -> bool:
    if joint[0].startswith((";", "；")):
        return True
    if _LEANS_FORWARD.search(head.rsplit("，", 1)[-1]):
        return False
    if joint.string.startswith(" and", joint.end()):
        ends_a_list = joint["comma"] and "," in head
        return not ends_a_list and (joint[0] == "," or _HAS_VERB.search(head) is not None)
    return True


def windows(text: str, width: int) -> Iterator[str]:
    """Cover a text with overlapping pieces of at most `width` characters, cut at a pause where there is one."""
    start = 0
    while len(text) - start > width:
        end = _last_pause(text, start + width // 2, start + width)
        yield text[start:end].strip()
        start = _last_pause(text, end - width // 4, end - width // 8)
    yield text[start:].strip()


def _last_pause(text: str, low: int, high: int) -> int:
    for marks in (("；", "; ", "，", ", "), ("、", " ")):
        if (place := max(text.rfind(mark, low, high) for mark in marks)) >= 0:
            return place + 1
    return high


class Sentence(NamedTuple):
    text: str
    offsets: Sequence[int]
    """Where each character stands in the original."""
    kind: Literal["prose", "heading", "label", "row"] = "prose"
    """A label is a line that may only introduce the next: it is all bold, or ends with a colon."""
    cells: str = ""
    """A row without its headers."""


def plain_sentences(text: str) -> list[Sentence]:
    """The sentences without list markers, emphasis, citation marks and emoji. A table's row gets its headers."""
    found: list[Sentence] = []
    start = 0
    for table in _TABLE.finditer(text) if "|" in text else ():
        if table["rows"]:
            found += _prose(text, start, table.start())
            found += _rows(table)
            start = table.end()
    found += _prose(text, start, len(text))
    return [sentence for sentence in found if TOKEN.search(sentence.text)]


def _strip(text: str, start: int, end: int) -> tuple[str, list[int]]:
    """The stretch without its markup, and the offset of each character that is left."""
    stretch = text[start:end]
    characters = list(stretch)
    for mark in _MARKUP.finditer(stretch):
        characters[mark.start() : mark.end()] = ["\n" if mark["stop"] else ""] + [""] * (len(mark[0]) - 1)
    for tick in _TICK.finditer(stretch):  # Alone in its cell or after a colon, it is the answer.
        characters[tick.start() : tick.end()] = [" yes" if tick["yes"] else " no"] + [""] * (len(tick[0]) - 1)
    return "".join(characters), [start + at for at, kept in enumerate(characters) for _ in kept]


def _prose(text: str, start: int, end: int) -> Iterator[Sentence]:
    plain, offsets = _strip(text, start, end)
    at = 0
    for sentence in sentences(plain):
        at = plain.index(sentence, at)
        own = offsets[at : at + len(sentence)]
        at += len(sentence)
        # Only a short line can be a heading, so the search for its ends is bounded.
        before, after = text[max(own[0] - 80, 0) : own[0]], text[own[-1] + 1 : own[-1] + 80]
        line = before.rpartition("\n")[2] + text[own[0] : own[-1] + 1] + after.partition("\n")[0]
        if _HEADING.match(line):
            yield Sentence(sentence, own, "heading")
        else:
            yield Sentence(sentence, own, "label" if _LABEL.match(line) else "prose")


def _rows(table: re.Match[str]) -> Iterator[Sentence]:
    def cells(start: int, end: int) -> list[str]:
        plain = " ".join(_strip(table.string, start, end)[0].split())
        return [cell.strip() for cell in plain.removeprefix("|").removesuffix("|").split("|")]

    headers = cells(*table.span("header"))
    for row in re.compile(r"[^\n]+").finditer(table.string, *table.span("rows")):
        own = cells(*row.span())
        text = ", ".join(f"{header}: {cell}" if header else cell for header, cell in zip_longest(headers, own) if cell)
        yield Sentence(text, [row.start()] * (len(text) - 1) + [row.end() - 1], "row", " ".join(own))

"""A team's terms that mean the same: reading them from a file, and finding them in a request."""

import os
import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import TypeVar

from chidu.datasets.decoding import TextFile
from chidu.datasets.errors import BadInputError, Notes, excerpt, line_place, os_cause
from chidu.errors import DatasetError
from chidu.i18n import Phrase
from chidu.judges.llm.prompting import material
from chidu.models.verdict import JudgeRequest
from chidu.text.words import HAN, is_han
from chidu.utils.system import expanded

Entry = tuple[str, ...]
_Request = TypeVar("_Request", bound=JudgeRequest)

MOST_TERMS, _LONGEST_TERM = 5000, 100
_LATIN = rf"[^\W_{HAN}]"
_COMMENT = re.compile(r"^\s*#.*|\s#(?!\d).*")
"""Neither `C#` nor `Plan #1` starts one."""
_FULL_WIDTH = 0xFEE0
_FORM = Phrase(
    "Write one line for each thing, with = between its names, as in 2FA = two-factor authentication",
    "请每行写一个事物，各个名称之间用 = 分隔，例如 2FA = 双因素认证",
)
_BAD_TERM = Phrase(
    "{term} is no term of up to {most} characters. {form}", "{term} 不是 {most} 个字符以内的术语。{form}"
)
_TWICE = Phrase(
    "{term} is also on {other}. Join the two lines, or remove it from one",
    "{term} 也出现在{other}。请合并这两行，或从其中一行删去",
)
_NO_ENTRY = Phrase("no line has two terms. {form}", "没有任何一行含有两个术语。{form}")
_TOO_MANY = Phrase("a glossary takes at most {most} terms", "术语表最多只能有 {most} 个术语")


def read_glossary(path: str | os.PathLike[str]) -> tuple[Entry, ...]:
    """Read lines such as `2FA = two-factor authentication`. A name alone on a line is kept whole."""
    try:
        return _entries(TextFile(expanded(path), None, Notes()).lines())
    except OSError as error:
        raise DatasetError(BadInputError(os_cause(error), os.fspath(path)).phrase) from None
    except BadInputError as error:
        raise DatasetError(error.at(os.fspath(path)).phrase) from None


def _entries(lines: Iterable[str]) -> tuple[Entry, ...]:
    entries, places = [], dict[str, str]()
    for number, written in enumerate(lines, 1):
        if not (line := _COMMENT.sub("", written)).strip():
            continue
        terms, place = tuple(" ".join(it.split()) for it in re.split("[=＝]", line)), line_place(number)
        for term in terms:
            is_a_list = len(terms) == 1 and re.search("[,，、:：;；\t]", line.strip())
            if is_a_list or len(term) > _LONGEST_TERM or not any(map(str.isalnum, term)):
                raise BadInputError(_BAD_TERM.fill(term=excerpt(term), most=_LONGEST_TERM, form=_FORM), place)
            if (other := places.setdefault(_plain(term), place)) != place:
                raise BadInputError(_TWICE.fill(term=excerpt(term), other=other), place)
        if len(places) > MOST_TERMS:
            raise BadInputError(_TOO_MANY.fill(most=MOST_TERMS))
        entries.append(tuple(dict.fromkeys(terms)))
    if not any(len(it) > 1 for it in entries):
        raise BadInputError(_NO_ENTRY.fill(form=_FORM))
    return tuple(sorted(entries))


def _plain(text: str) -> str:
    return re.sub(r"[\s-]", "", unicodedata.normalize("NFKC", text)).lower()


def _in_either_width(character: str) -> str:
    narrow = unicodedata.normalize("NFKC", character)
    if len(narrow) == 1 and "!" <= narrow <= "~":
        return f"[{re.escape(narrow + chr(ord(narrow) + _FULL_WIDTH))}]"
    return re.escape(character)


def _spelling(term: str) -> str:
    """Spaces, hyphens, width and case are free, but for capitals throughout: IT is not "it"."""
    parts = re.findall(rf"[{HAN}]+|[^\s{HAN}-]+", term)
    body = r"[ \t-]*".join("".join(map(_in_either_width, it)) for it in parts)
    is_an_abbreviation = term.isupper() and term.isalpha() and not any(map(is_han, term))
    before = rf"(?<!{_LATIN})(?<!\d\.)" if re.match(_LATIN, term) else ""
    after = rf"(?=s?(?!{_LATIN}|\.\d))" if re.match(_LATIN, term[-1]) else ""
    return f"{before}(?{'' if is_an_abbreviation else 'i'}:{body}){after}"


@lru_cache(maxsize=256)
def _pattern(terms: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(f"({_spelling(it)})" for it in terms) or "(?!)")


class Glossary:
    def __init__(self, entries: Sequence[Entry]) -> None:
        self._entry_of = {term: entry for entry in entries for term in entry}
        # The longest first, so that a name is not taken for a shorter one inside it.
        self._terms = sorted(((it, _plain(it)) for it in self._entry_of), key=lambda it: -len(it[1]))

    def entries_in(self, request: JudgeRequest) -> dict[Entry, list[str]]:
        """The entries that a request uses, each with the terms used. Those of its sources come first."""
        found: dict[Entry, list[str]] = {}
        texts = sorted(material(request), key=lambda it: it[0] not in ("chunk", "reference")) if self._terms else ()
        for _, _, text in texts:
            for _, _, term in self._find(text):
                used = found.setdefault(self._entry_of[term], [])
                used += [term] * (term not in used)
        return {entry: used for entry, used in found.items() if len(entry) > 1}

    def unified(self, request: _Request) -> _Request:
        """The request with one name for each thing: the one that its chunks or references use first."""
        names = {term: used[0] for used in self.entries_in(request).values() for term in used[1:]}
        if not names:
            return request

        def renamed(text: str) -> str:
            for start, end, term in reversed(self._find(text)):
                if name := names.get(term):
                    text = _joined(_joined(text[:start], name), text[end:], is_plural=text[end : end + 1] == "s")
            return text

        given = vars(request)
        changes: dict[str, object] = {it: renamed(given[it]) for it in ("question", "answer") if it in given}
        changes |= {it: tuple(map(renamed, given[it])) for it in ("contexts", "references") if it in given}
        changes["history"] = tuple(it.model_copy(update={"content": renamed(it.content)}) for it in request.history)
        return request.model_copy(update=changes)

    def as_written(self, piece: str, texts: Iterable[str]) -> str | None:
        """Find a piece of a unified text in the texts as they were, under any of each thing's names."""
        pattern, done = "", 0
        for start, end, term in self._find(piece):
            names = "|".join(map(_spelling, sorted(self._entry_of[term], key=len, reverse=True)))
            pattern, done = rf"{pattern}{re.escape(piece[done:start].strip())}\s*(?:{names})\s*", end
        pattern += re.escape(piece[done:].strip())
        return next((found[0].strip() for text in texts if (found := re.search(pattern, text))), None)

    def _find(self, text: str) -> list[tuple[int, int, str]]:
        plain = _plain(text)
        terms = tuple(term for term, bare in self._terms if bare in plain)
        return [(*it.span(), terms[(it.lastindex or 1) - 1]) for it in _pattern(terms).finditer(text)]


def _joined(first: str, second: str, *, is_plural: bool = False) -> str:
    """A Latin name in the place of a Chinese one must not run into its neighbour."""
    touch = re.fullmatch(f"{_LATIN}{{2}}", first[-1:] + second[:1])
    return f"{first} {second}" if touch and not is_plural else first + second

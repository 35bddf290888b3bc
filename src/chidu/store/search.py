"""Prepare text for the full-text index. Each Chinese character is a word, so any phrase can be found."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any, NamedTuple

from chidu.models.trace import Span
from chidu.text.words import HAN

_LONGEST_TEXT, _LONGEST_TRACE = 20_000, 100_000
_HAN_RUN = re.compile(f"[{HAN}]+")
_WIDE = re.compile("[０-９Ａ-Ｚａ-ｚ]+")
_BREAK = "ǂ"
"""A letter that no one writes. It ends each run of characters, so that no phrase matches across a full stop."""
_NOT_PROSE = frozenset({"id", "type", "role", "metadata", "response_metadata", "generation_info", "llm_output"})


class Term(NamedTuple):
    """One term of a search, as the words that the index would hold."""

    words: str

    @property
    def is_open(self) -> bool:
        """Whether its last word may be the start of a longer one. A letter or two would match nearly everything."""
        last = self.words.rpartition(" ")[2]
        return len(last) > 2 or not (last.isascii() or _HAN_RUN.match(last))


def indexed_words(spans: Iterable[Span]) -> str:
    """Return a trace's text to index, with each distinct line once, since a chain's steps repeat them."""
    texts: dict[str, None] = {}
    for span in spans:
        _gather([span.input, span.output, span.name, span.error, *(it.text for it in span.documents or ())], texts)
    return _spaced("\n".join(texts)[:_LONGEST_TRACE])


def terms_of(query: str) -> list[Term]:
    terms = (_spaced(term).strip().removesuffix(_BREAK) for term in query.split())
    phrases = [" ".join(re.findall(r"[^\W_]+", term)).removesuffix(_BREAK).strip() for term in terms]
    return [Term(it) for it in phrases if it]


def _spaced(text: str) -> str:
    if text.isascii():
        return text
    return _HAN_RUN.sub(
        lambda run: f" {' '.join(run[0])} {_BREAK} ", _WIDE.sub(lambda run: unicodedata.normalize("NFKC", run[0]), text)
    )


def _gather(values: Iterable[Any], texts: dict[str, None]) -> None:
    for value in values:
        if isinstance(value, str):
            texts.update(dict.fromkeys(value[:_LONGEST_TEXT].split("\n")))
        elif isinstance(value, dict):
            _gather([item for key, item in value.items() if key not in _NOT_PROSE], texts)
        elif isinstance(value, list):
            _gather(value, texts)

"""Check a drafted question without a model, and turn it into a case."""

import re
from collections.abc import Callable, Sequence

from pydantic import JsonValue

from chidu.analysis.dataset_check import MODEL_WRITTEN
from chidu.generate.chunking import Chunk
from chidu.generate.prompts import DraftCase
from chidu.generate.sampling import REWORDED, TWO_CHUNK, UNANSWERABLE, Assignment
from chidu.models.case import Case, question_id
from chidu.text.answers import declines
from chidu.text.wording import wording
from chidu.text.words import find_quote, language_of, size, tokens

_TEXT = "(?:passage|text|excerpt|chunk|snippet|paragraph|context|source|document|article|section|table)s?"
_POINTS_AT_THE_SOURCE = re.compile(
    # "The text editor" and "the passage of the bill" point at nothing, so what follows the noun matters.
    rf"\b(?:according to|based on|in|from|per|of) (?:the|this|these|both)(?: two)? {_TEXT}(?=\s*[,?.:]|\s*$| above)"
    rf"|\b(?:according to|based on) (?:the|this|these) {_TEXT} (?:wh|how|provided|given)"
    rf"|\b(?:the|this) {_TEXT} (?:says?|states?|mentions?|describes?|suggests?|about\?)"
    rf"|\b(?:the (?:above|given|provided|preceding) {_TEXT}|this (?:passage|excerpt|chunk|snippet|paragraph))\b"
    r"|\b(?:mentioned|described|stated|listed|shown) (?:above|here)\b|\baforementioned\b|\b(?:source|chunk) [12]\b"
    r"|(?:根据|依据|按照|结合|根據|依據)(?:以上|所给的?|提供的|这[段份篇]|该|本)?"
    r"(?:[上原]?文|文[本章档]|材料|资料|資料|片段|段落|内容)(?:内容)?(?:[，,：:中]|可知|所述)"
    r"|上述|(?<![线网以])上文(?![件档字化])|(?<![a-z\u4e00-\u9fff])(?:本文|文中)(?![件档])|[这该本]段(?:话|文字|资料|材料|内容)"
    r"|(?:文|文档|资料|材料|片段|段落)[中里]所?(?:提到|提及|描述)|(?:资料|片段) ?[12](?!\d)",
    re.IGNORECASE,
)
_SHORTEST_QUOTE = 2
_MOST_COPIED = 0.6
"""Of a reworded question's runs of three tokens. Names have to be copied."""


class RejectedError(Exception):
    def __init__(self, cause: str) -> None:
        self.cause = cause


def vetted_quotes(assignment: Assignment, draft: DraftCase) -> list[str]:
    """The source's own words, a quote for each chunk. Raises `RejectedError`."""
    question, kind, first = draft.question, assignment.kind, assignment.chunks[0]
    _reject("nothing_to_ask", not tokens(question))
    _reject("wrong_language", language_of(question) != first.language)
    _reject("not_standalone", _POINTS_AT_THE_SOURCE.search(question))
    if kind == UNANSWERABLE:
        return []
    _reject("no_answer", not tokens(draft.answer) or declines(draft.answer))
    quotes = [_found(chunk, (draft.quote, draft.second_quote)) for chunk in assignment.chunks]
    _reject("quote_not_found", not all(quotes))
    _reject("answer_given_away", _gives_away(question, draft.answer))
    if kind == TWO_CHUNK:
        _reject("one_chunk_enough", any(all(find_quote(it.text, q) for q in quotes) for it in assignment.chunks))
    else:  # An answer from two chunks may well be a sum or a difference.
        _reject("number_not_in_source", _invents_a_number(draft, first))
    _reject("not_reworded", kind == REWORDED and _copied_share(question, first.text) > _MOST_COPIED)
    return quotes


def _reject(cause: str, applies: object) -> None:
    if applies:
        raise RejectedError(cause)


def _found(chunk: Chunk, quotes: Sequence[str]) -> str:
    """A word or so is in any chunk, and supports nothing."""
    spans = (find_quote(chunk.text, quote) for quote in quotes if size(quote) >= _SHORTEST_QUOTE)
    return next((chunk.text[slice(*span)] for span in spans if span), "")


def _gives_away(question: str, answer: str) -> bool:
    """Whether the answer adds nothing to the question. A yes or a no does add something."""
    asked, said = wording(question), wording(answer)
    if said.stance is not None or said.negates:
        return False
    if not said.terms and not said.quantities:
        return set(tokens(answer)) <= set(tokens(question))
    return said.terms <= asked.terms and all(map(asked.states, said.quantities))


def _invents_a_number(draft: DraftCase, chunk: Chunk) -> bool:
    known = "\n".join([*chunk.headings, chunk.text, draft.question])
    written = set(tokens(known))
    # A table keeps its units in the header, away from the numbers.
    return any(
        not written.intersection(token for token in tokens(quantity.text) if token[0].isdigit())
        for quantity in wording(draft.answer).quantities_not_in(wording(known))
    )


def _copied_share(question: str, source: str) -> float:
    asked, written = _triples(question), _triples(source)
    return len(asked & written) / len(asked) if asked else 0


def _triples(text: str) -> set[tuple[str, ...]]:
    words = tokens(text)
    return set(zip(words, words[1:], words[2:], strict=False))


def case_of(
    assignment: Assignment, draft: DraftCase, quotes: Sequence[str], neighbours: Callable[[Chunk], list[Chunk]]
) -> Case:
    """Ids that the app does not know would score every retrieval as a miss, so those are only metadata."""
    chunks, answerable = assignment.chunks, assignment.kind != UNANSWERABLE
    # Apps' chunks often overlap, and then either of two is a hit.
    holders = [
        holder
        for chunk, quote in zip(chunks, quotes, strict=False)
        for holder in (chunk, *(other for other in neighbours(chunk) if find_quote(other.text, quote)))
    ]
    metadata: dict[str, JsonValue] = dict(zip(("quote", "second_quote"), quotes, strict=False))
    metadata["written_from"] = ", ".join(chunk.id for chunk in chunks)
    return Case(
        id=question_id(draft.question, ()),
        question=draft.question,
        references=(draft.answer,) if answerable else (),
        reference_contexts=tuple(chunk.text for chunk in chunks if answerable),
        relevant_ids=tuple(dict.fromkeys(it.id for it in holders)) if all(it.has_app_id for it in holders) else (),
        answerable=answerable,
        tags=(MODEL_WRITTEN, assignment.kind),
        group=chunks[0].id,
        metadata=metadata,
    )

"""The page of one trial, with its answer claim by claim and the chunks behind it."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fastapi import APIRouter, Request, Response

from chidu.analysis.diagnosis import DIAGNOSES
from chidu.analysis.results import Result
from chidu.analysis.run import StoredRun
from chidu.errors import NotFoundError
from chidu.models.case import Context
from chidu.models.dialogue import is_a_dialogue, last_evidence
from chidu.models.verdict import Claim, Coverage, Grounding
from chidu.report.dialogue_view import dialogue_of, ending_of
from chidu.server.requests import Stored
from chidu.server.web.navigation import place_in
from chidu.server.web.rendering import render
from chidu.server.web.runs import near_chance_in
from chidu.text.words import find_quote

_LONGEST_SEARCHED = 200_000

router = APIRouter()


class Piece(NamedTuple):
    text: str
    marks: tuple[int, ...]
    """The numbers of the quotes that cover it."""


def marked(text: str, quotes: Iterable[tuple[int, str]]) -> list[Piece]:
    """Split a text into pieces where the numbered quotes start and end, so that they can be highlighted."""
    searched = text[:_LONGEST_SEARCHED]
    spans = [(*place, number) for number, quote in quotes if (place := find_quote(searched, quote))]
    cuts = sorted({0, len(text), *(it for start, end, _ in spans for it in (start, end))})
    return [
        Piece(text[left:right], tuple(number for start, end, number in spans if start <= left < end))
        for left, right in itertools.pairwise(cuts)
    ]


@dataclass(frozen=True)
class ChunkView:
    context: Context
    pieces: list[Piece]
    is_useful: bool


@router.get("/case")
def case_page(
    request: Request, store: Stored, run: str, id: str, repeat: int = 0, against: str = "", back: str = ""
) -> Response:
    opened = StoredRun.named(store, run)
    found = store.datasets.find(opened.info.dataset, id)
    if not (results := opened.results_at([(found[0], repeat)] if found else [])):
        raise NotFoundError(f"The run {run!r} has no answer to the case {id!r:.80}.")
    (result,) = results
    grounding, coverage = result.verdicts.grounding, result.verdicts.coverage
    claims = grounding.claims if isinstance(grounding, Grounding) else ()
    if place := place_in(store, back, run, (id, repeat)):
        previous, following = place.previous, place.next
    else:
        beside = {
            it.position: (it.trial.case.id, 0) for it in opened.results([result.position - 1, result.position + 1])
        }
        previous, following = beside.get(result.position - 1), beside.get(result.position + 1)
    history = store.datasets.versions(opened.info.dataset.name)
    is_local = store.datasets.by_id(opened.info.dataset.id).name == opened.info.dataset.name  # Not a server's.
    return render(
        request,
        "case.html",
        info=opened.info,
        result=result,
        explanation=DIAGNOSES[result.diagnosis],
        near_chance=near_chance_in(opened),
        claims=claims,
        dialogue=dialogue_of(result) if is_a_dialogue(result.trial) else [],
        ending=ending_of(result.trial),
        answer=marked(result.trial.answer, enumerate(claim.text for claim in claims)),
        statements=coverage.statements if isinstance(coverage, Coverage) else (),
        chunks=list(_chunks(result, claims)),
        place=place,
        previous=previous,
        next=following,
        is_in_dataset=is_local and (history[-1] == opened.info.dataset or bool(store.datasets.find(history[-1], id))),
        against=against,
    )


def _chunks(result: Result, claims: Sequence[Claim]) -> Iterator[ChunkView]:
    contexts, coverage = last_evidence(result.trial), result.verdicts.coverage
    useful = coverage.useful(len(contexts)) if isinstance(coverage, Coverage) else [False] * len(contexts)
    for number, context in enumerate(contexts, 1):
        quotes = [(index, it.quote) for index, it in enumerate(claims) if it.chunk == number and it.quote]
        is_useful = useful[number - 1] or context.id in result.trial.case.relevant_ids
        yield ChunkView(context, marked(context.text, quotes), is_useful)

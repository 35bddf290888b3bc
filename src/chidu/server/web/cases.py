"""One trial: its answer claim by claim, and the chunks behind it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from fastapi import APIRouter, Request, Response

from chidu.analysis.diagnosis import DIAGNOSES
from chidu.analysis.results import Result
from chidu.analysis.run import StoredRun
from chidu.core.case import Context
from chidu.core.errors import NotFoundError
from chidu.core.findings import Claim, Coverage, Grounding
from chidu.server.dependencies import Stored
from chidu.server.web.marking import Piece, marked
from chidu.server.web.rendering import render

router = APIRouter()


@dataclass(frozen=True)
class Chunk:
    context: Context
    pieces: list[Piece]
    is_useful: bool


@router.get("/case")
def case_page(request: Request, store: Stored, run: str, id: str, repeat: int = 0, against: str = "") -> Response:
    opened = StoredRun.named(store, run)
    found = store.datasets.find(opened.experiment.dataset, id)
    if not (results := opened.results_at([(found[0], repeat)] if found else [])):
        raise NotFoundError(f"The run {run!r} has no answer to the case {id!r:.80}.")
    (result,), labels = results, store.labels.of(opened.experiment)
    grounding, coverage = result.findings.grounding, result.findings.coverage
    claims = grounding.claims if isinstance(grounding, Grounding) else ()
    neighbours = {it.position: it.trial.case for it in opened.results([result.position - 1, result.position + 1])}
    latest = store.datasets.versions(opened.experiment.dataset.name)[-1]
    return render(
        request,
        "case.html",
        experiment=opened.experiment,
        result=result,
        explanation=DIAGNOSES[result.diagnosis],
        claims=claims,
        answer=marked(result.trial.answer, enumerate(claim.text for claim in claims)),
        statements=coverage.statements if isinstance(coverage, Coverage) else (),
        chunks=list(_chunks(result, claims)),
        labels=[it for it in labels if it.score and (it.position, it.repeat) == (result.position, repeat)],
        previous=neighbours.get(result.position - 1),
        next=neighbours.get(result.position + 1),
        is_in_dataset=latest == opened.experiment.dataset or bool(store.datasets.find(latest, id)),
        against=against,
    )


def _chunks(result: Result, claims: Sequence[Claim]) -> Iterator[Chunk]:
    contexts, coverage = result.trial.evidence, result.findings.coverage
    useful = coverage.useful(len(contexts)) if isinstance(coverage, Coverage) else [False] * len(contexts)
    for number, context in enumerate(contexts, 1):
        quotes = [(index, it.quote) for index, it in enumerate(claims) if it.chunk == number and it.quote]
        is_useful = useful[number - 1] or context.id in result.trial.case.relevant_ids
        yield Chunk(context, marked(context.text, quotes), is_useful)

"""A vetted draft as a case."""

from collections.abc import Callable, Sequence

from pydantic import JsonValue

from chidu.analysis.dataset_faults import MODEL_WRITTEN
from chidu.core.case import Case, question_id
from chidu.generate.chunking import Chunk
from chidu.generate.kinds import UNANSWERABLE
from chidu.generate.picking import Assignment
from chidu.generate.replies import Draft
from chidu.text import find_quote


def case_of(
    assignment: Assignment, draft: Draft, quotes: Sequence[str], neighbours: Callable[[Chunk], list[Chunk]]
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

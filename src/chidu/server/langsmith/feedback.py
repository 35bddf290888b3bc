"""LangSmith's routes that read, change and delete feedback, which is the scores on chidu's traces.

`create_feedback` arrives with the runs, in `ingest.py`.
"""

import time
from typing import Annotated, Any
from uuid import UUID

from fastapi import APIRouter, Query

from chidu.errors import NotFoundError
from chidu.i18n import Phrase
from chidu.models.trace import Batch
from chidu.server.langsmith.converting import feedback_as_score, score_as_feedback
from chidu.server.langsmith.run_search import RunSearch, project_ids, project_names
from chidu.server.langsmith.strict import Id, Paged, Several, Strict, parsed
from chidu.server.requests import Body, Stored, malformed_as_400
from chidu.store import Store
from chidu.store.langsmith.feedback import Feedback

router = APIRouter()

_NO_FEEDBACK = Phrase("There is no feedback {id}.", "没有反馈 {id}。")


class _FeedbackQuery(Paged):
    run: Several[Id] = None
    key: Several[str] = None
    source: Several[str] = None
    session: Several[Id] = None


class _Changes(Strict):
    score: bool | float | None = None
    value: Any = None
    correction: Any = None
    comment: str | None = None


@router.get("/feedback")
def list_feedback(store: Stored, query: Annotated[_FeedbackQuery, Query()]) -> Any:
    ids, run_ids = None, dict[str, str]()
    if query.run is not None:
        run_ids = {it.id: run.id for run in RunSearch(ids=query.run).all(store) for it in run.feedback}
        sent_for_them = {it.id for it in store.feedback.of_runs(query.run)}
        ids, run_ids = [*run_ids, *sent_for_them], {key: it for key, it in run_ids.items() if key not in sent_for_them}
    # The async client sends an enum as `FeedbackSourceType.MODEL`.
    sources = query.source and [it.rpartition(".")[2].lower() for it in query.source]
    wanted = {"id": ids, "key": query.key, "source": sources, "project": project_names(store, query.session)}
    found = store.feedback.search(wanted, query.offset, query.limit)
    pairs = zip(found, _described(store, found), strict=True)
    return [shown | {"run_id": run_ids.get(it.id, shown["run_id"])} for it, shown in pairs]


@router.get("/feedback/{feedback_id:uuid}")
def get_feedback(store: Stored, feedback_id: UUID) -> Any:
    return _described(store, [_find(store, feedback_id)])[0]


@router.patch("/feedback/{feedback_id:uuid}")
def change_feedback(store: Stored, feedback_id: UUID, body: Body) -> Any:
    old, changes = _find(store, feedback_id), parsed(_Changes, body).model_dump(exclude_unset=True)
    with malformed_as_400():
        new = feedback_as_score(score_as_feedback(old, None) | changes, None)
    details = old.details.model_copy(update={"modified_at": time.time()})
    changed = old.model_copy(update={"score": new.score, "label": new.label, "details": details})
    store.traces.add(Batch(scores=[changed]))
    return get_feedback(store, feedback_id)


@router.delete("/feedback/{feedback_id:uuid}")
def delete_feedback(store: Stored, feedback_id: UUID) -> Any:
    store.feedback.delete(_find(store, feedback_id))
    return {}


def _find(store: Store, feedback_id: UUID) -> Feedback:
    if (found := store.feedback.find(feedback_id.hex)) and found.source == "feedback":
        return found
    raise NotFoundError(_NO_FEEDBACK.fill(id=feedback_id))


def _described(store: Store, found: list[Feedback]) -> list[dict[str, Any]]:
    ids = project_ids(store, filter(None, (it.details.project for it in found)))
    return [score_as_feedback(it, ids.get(it.details.project or "")) for it in found]

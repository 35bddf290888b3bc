"""Tell which of a trace's feedback counts. Someone who changes their mind, or sends it twice, counts once."""

from collections.abc import Iterable, Sequence

import sqlalchemy as sa

from chidu.models.trace import UNKNOWN_TRACE, TraceScore
from chidu.store.database import in_parts
from chidu.store.tables import IS_LOW, trace_scores

# Inside a JSON string these quotes would be escaped.
IS_FEEDBACK = trace_scores.c.body.contains('"source":"feedback"')
_OF_A_THUMB = (
    "feedback",
    "thumb",
    "like",
    "vote",
    "rating",
    "star",
    "user",
    "helpful",
    "satisf",
    "赞",
    "反馈",
    "评价",
    "满意",
)
IS_A_THUMB = sa.or_(*(sa.func.lower(trace_scores.c.name).contains(it) for it in _OF_A_THUMB))
"""By its name, since evaluators send feedback too, and a toxicity of 0 is good."""
IS_A_DISLIKE = sa.and_(IS_LOW, trace_scores.c.value <= 0, IS_A_THUMB, IS_FEEDBACK)


def count_once(connection: sa.Connection, trace_ids: Iterable[str]) -> None:
    """Leave a value in the column of only the feedback that counts. Each body stays as it was sent."""
    query = sa.select(trace_scores.c.body, trace_scores.c.value).where(IS_FEEDBACK).order_by(trace_scores.c.received_at)
    for ids in in_parts(set(trace_ids) - {UNKNOWN_TRACE}):
        rows = connection.execute(query.where(trace_scores.c.trace_id.in_(ids))).all()
        given = [TraceScore.model_validate_json(it.body) for it in rows]
        replaced = _replaced(given)
        for row, it in zip(rows, given, strict=True):
            if row.value != (value := None if it.id in replaced else it.score.value):
                connection.execute(trace_scores.update().where(trace_scores.c.id == it.id), {"value": value})


def as_they_stand(scores: Sequence[TraceScore]) -> list[TraceScore]:
    """One trace's scores, in the order received. Of replaced feedback only a comment is left, if it had its own."""
    replaced = _replaced(scores)
    standing = [
        it.model_copy(update={"score": it.score.model_copy(update={"value": None, "passed": None})})
        if it.id in replaced
        else it
        for it in scores
    ]
    said = {(it.name, it.score.reason) for it in standing if it.score.value is not None}
    kept = []
    for it in standing:
        is_a_comment = it.source == "feedback" and it.score.value is None and (it.label is None or it.id in replaced)
        if not is_a_comment or ((it.name, it.score.reason) not in said and (it.score.reason or it.id not in replaced)):
            kept.append(it)
            said.add((it.name, it.score.reason))
    return kept


def _replaced(scores: Sequence[TraceScore]) -> set[str]:
    """The ids of the feedback for which there is a later value of the same name, on the same step."""
    valued = [it for it in scores if it.source == "feedback" and it.score.value is not None]
    # A LangSmith root has its trace's id, so feedback on it is feedback on the whole trace.
    latest = {
        (it.trace_id, it.span_id or it.trace_id, it.name): it.id for it in sorted(valued, key=lambda it: it.created_at)
    }
    return {it.id for it in valued} - set(latest.values())

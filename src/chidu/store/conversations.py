"""Conversations: the traces of a project that share a session."""

from dataclasses import dataclass
from datetime import UTC, datetime

import sqlalchemy as sa

from chidu.models.trace import TraceQuery
from chidu.store.database import Database
from chidu.store.failures import HAS_FAILED
from chidu.store.tables import OF_ITS_TRACE, traces
from chidu.store.thumbs import IS_A_DISLIKE
from chidu.store.traces import TraceSummary, bounds_of, conditions_of, summaries


@dataclass(frozen=True)
class ConversationSummary:
    project: str
    session: str
    user: str | None
    question: str
    """The first."""
    turns: int
    start: datetime
    last: datetime
    """When its latest turn started."""
    errors: int
    failing: int
    """Turns that failed a metric."""
    disliked: int


@dataclass(frozen=True)
class ConversationPage:
    items: list[ConversationSummary]
    total: int


class Conversations:
    def __init__(self, database: Database) -> None:
        self._database = database

    def search(self, query: TraceQuery) -> ConversationPage:
        """The conversations in which some turn matches, by the latest such turn."""
        matches = *bounds_of(query), *conditions_of(self._database, query, one_by_one=False)
        last = sa.func.max(traces.c.start).label("last")
        found = sa.select(traces.c.session, traces.c.project, last).where(traces.c.session.is_not(None), *matches)
        each = found.group_by(traces.c.session, traces.c.project).subquery()
        page = sa.select(each.c.project, each.c.session, sa.func.count().over()).order_by(each.c.last.desc())
        with self._database.reading() as connection:
            rows = connection.execute(page.limit(query.limit).offset(query.offset)).all()
            total = rows[0][2] if rows else connection.scalar(sa.select(sa.func.count()).select_from(each)) or 0
            return ConversationPage([_summary(connection, project, session) for project, session, _ in rows], total)

    def projects_of(self, session: str) -> list[str]:
        query = sa.select(traces.c.project).where(traces.c.session == session).distinct().order_by(traces.c.project)
        return [it for (it,) in self._database.rows(query, {})]

    def turns(
        self, project: str, session: str, offset: int, limit: int
    ) -> tuple[ConversationSummary, list[TraceSummary]]:
        """A conversation that exists, and some of its turns, oldest first."""
        query = sa.select(traces).where(_of(project, session)).order_by(traces.c.start, traces.c.seq)
        with self._database.reading() as connection:
            rows = connection.execute(query.offset(offset).limit(limit)).all()
            return _summary(connection, project, session), summaries(connection, rows)


def _of(project: str | sa.BindParameter[str], session: str | sa.BindParameter[str]) -> sa.ColumnElement[bool]:
    return (traces.c.session == session) & (traces.c.project == project)


def _turns_with(test: sa.ColumnElement[bool]) -> sa.ColumnElement[int]:
    return sa.func.count().filter(sa.exists().where(OF_ITS_TRACE, test))


_NAMED = _of(sa.bindparam("project"), sa.bindparam("session"))
_SUMMARY = sa.select(
    sa.func.max(traces.c.user),
    sa.select(traces.c.question).where(_NAMED).order_by(traces.c.start).limit(1).correlate(None).scalar_subquery(),
    sa.func.count(),
    sa.func.min(traces.c.start),
    sa.func.max(traces.c.start),
    sa.func.count().filter(traces.c.error),
    _turns_with(HAS_FAILED),
    _turns_with(IS_A_DISLIKE),
).where(_NAMED)


def _summary(connection: sa.Connection, project: str, session: str) -> ConversationSummary:
    user, question, turns, first, last, *counts = connection.execute(
        _SUMMARY, {"project": project, "session": session}
    ).one()
    start, end = (datetime.fromtimestamp(it, UTC) for it in (first, last))
    return ConversationSummary(project, session, user, question, turns, start, end, *counts)

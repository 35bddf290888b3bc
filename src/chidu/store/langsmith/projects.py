"""LangSmith's projects: those that were created, and those that exist because traces name them."""

import time
from typing import Any

import sqlalchemy as sa
from pydantic import Field

from chidu.errors import NotFoundError
from chidu.i18n import Phrase
from chidu.models.base import Record
from chidu.models.case import example_id
from chidu.models.run import DatasetVersion
from chidu.models.trace import LATEST_TIME
from chidu.store.database import Database, check_name
from chidu.store.tables import langsmith_feedback, traces
from chidu.store.tables import langsmith_sessions as sessions

DELETED = " (deleted by the SDK)"
"""Ends the name of the project that a deleted project's traces move to."""

_NO_PROJECT = Phrase("There is no project {id}.", "没有项目 {id}。")


class LangSmithProject(Record):
    id: str
    name: str
    started_at: float = Field(default_factory=time.time)
    ended_at: float | None = Field(default=None, ge=0, le=LATEST_TIME)
    dataset: DatasetVersion | None = None
    examples: int | None = None
    repetitions: int | None = Field(default=None, ge=1, le=1000)
    description: str | None = None
    extra: dict[str, Any] | None = None


def traced_project_id(name: str) -> str:
    return str(example_id(name, ""))


class LangSmithProjects:
    def __init__(self, database: Database) -> None:
        self._database = database

    def put(self, session: LangSmithProject) -> None:
        check_name(session.name)
        row = {"id": session.id, "name": session.name, "dataset": session.dataset and session.dataset.name}
        with self._database.writing() as connection:
            connection.execute(
                self._database.insert_or_replace(sessions), row | {"stale": True, "body": session.to_json()}
            )

    def all(self) -> list[LangSmithProject]:
        """List the projects that were created."""
        return self._where(sa.true())

    def with_traced(self) -> list[LangSmithProject]:
        """List every project by name, including those that only traces have named."""
        found = {it.name: it for it in self.all()}
        first = sa.select(sa.func.min(traces.c.project))
        name = self._database.scalar(first)
        while name is not None:  # Steps through the index, where DISTINCT would read all of it.
            if name not in found and (traced := self.traced(name)):
                found[name] = traced
            name = self._database.scalar(first.where(traces.c.project > name))
        return [found[name] for name in sorted(found)]

    def named(self, name: str) -> LangSmithProject | None:
        """Find a project that was created."""
        return next(iter(self._where(sessions.c.name == name)), None)

    def traced(self, name: str) -> LangSmithProject | None:
        """Return the project that the traces of this name make, if there are any."""
        start = self._database.scalar(sa.select(sa.func.min(traces.c.start)).where(traces.c.project == name))
        if start is None or name.endswith(DELETED):
            return None
        return LangSmithProject(id=traced_project_id(name), name=name, started_at=start)

    def find(self, session_id: object) -> LangSmithProject | None:
        wanted = str(session_id).lower()
        return next((it for it in self._where(sessions.c.id == wanted) or self.with_traced() if it.id == wanted), None)

    def get(self, session_id: object) -> LangSmithProject:
        if session := self.find(session_id):
            return session
        raise NotFoundError(_NO_PROJECT.fill(id=session_id))

    def delete(self, session: LangSmithProject) -> None:
        """Forget a project. Its traces are set aside and not erased, since runs, cases and feedback rest on them."""
        aside = {"project": f"{session.name:.230}{DELETED}"}
        with self._database.writing() as connection:
            connection.execute(sessions.delete().where(sessions.c.id == session.id))
            for table in (traces, langsmith_feedback):
                connection.execute(table.update().where(table.c.project == session.name).values(aside))

    def stale_experiments(self) -> list[LangSmithProject]:
        return self._where(sa.and_(sessions.c.stale, sessions.c.dataset.is_not(None)))

    def _where(self, condition: sa.ColumnElement[bool]) -> list[LangSmithProject]:
        with self._database.reading() as connection:
            bodies = connection.scalars(sa.select(sessions.c.body).where(condition).order_by(sessions.c.name))
            return list(map(LangSmithProject.model_validate_json, bodies))

"""LangSmith's projects. One made by its `evaluate()` becomes an experiment whenever it is next looked at."""

import time
from typing import Any

import sqlalchemy as sa
from pydantic import Field

from chidu.core.errors import NotFoundError
from chidu.core.experiment import DatasetVersion
from chidu.core.record import Record
from chidu.core.span import LATEST_TIME
from chidu.store.database import Database
from chidu.store.names import check_name
from chidu.store.trace_tables import langsmith_sessions as sessions


class Session(Record):
    id: str
    name: str
    started_at: float = Field(default_factory=time.time)
    ended_at: float | None = Field(default=None, ge=0, le=LATEST_TIME)
    dataset: DatasetVersion | None = None
    examples: int | None = None
    repetitions: int | None = Field(default=None, ge=1, le=1000)
    description: str | None = None
    extra: dict[str, Any] | None = None


class Sessions:
    def __init__(self, database: Database) -> None:
        self._database = database

    def put(self, session: Session) -> None:
        check_name(session.name)
        row = {"id": session.id, "name": session.name, "dataset": session.dataset and session.dataset.name}
        with self._database.writing() as connection:
            connection.execute(
                self._database.insert_or_replace(sessions), row | {"stale": True, "body": session.to_json()}
            )

    def all(self) -> list[Session]:
        return self._where(sa.true())

    def named(self, name: str) -> Session | None:
        return next(iter(self._where(sessions.c.name == name)), None)

    def find(self, session_id: str) -> Session | None:
        return next(iter(self._where(sessions.c.id == str(session_id).lower())), None)

    def get(self, session_id: str) -> Session:
        if session := self.find(session_id):
            return session
        raise NotFoundError(f"There is no project {session_id}.")

    def stale_experiments(self) -> list[Session]:
        return self._where(sa.and_(sessions.c.stale, sessions.c.dataset.is_not(None)))

    def _where(self, condition: sa.ColumnElement[bool]) -> list[Session]:
        with self._database.reading() as connection:
            bodies = connection.scalars(sa.select(sessions.c.body).where(condition).order_by(sessions.c.name))
            return list(map(Session.model_validate_json, bodies))

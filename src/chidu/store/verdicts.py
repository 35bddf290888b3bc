"""The verdict cache: a model's replies by a digest of everything that shaped them. Failures never enter it."""

import time
from collections.abc import Sequence
from typing import TypeVar

import sqlalchemy as sa

from chidu.core.findings import FINDINGS
from chidu.core.record import Record
from chidu.core.spend import Spend
from chidu.store.database import Database
from chidu.store.group_commit import GroupCommit
from chidu.store.tables import verdicts

R = TypeVar("R", bound=Record)

_LOOKUP = sa.select(verdicts.c.body).where(
    verdicts.c.key == sa.bindparam("key"), verdicts.c.judged_at >= sa.bindparam("since")
)


class Verdicts:
    def __init__(self, database: Database) -> None:
        self._database = database

    def find(self, kind: str, key: str, since: float = 0) -> Record | None:
        return self.recall(FINDINGS[kind], key, since)

    def recall(self, shape: type[R], key: str, since: float = 0) -> R | None:
        """`since` is a Unix time; older verdicts do not count."""
        body = self._database.scalar(_LOOKUP, {"key": key, "since": since})
        return shape.model_validate_json(body) if body else None

    def keep(self, key: str, record: Record) -> None:
        with self._database.writing() as connection:
            connection.execute(self._database.insert_or_replace(verdicts), _row(key, record))


class VerdictWriter(GroupCommit):
    """For judging that belongs to no run."""

    def __init__(self, database: Database, more_tables: Sequence[sa.Table] = ()) -> None:
        super().__init__(database, [verdicts, *more_tables])

    def verdict(self, key: str, finding: Record) -> None:
        self._add(verdicts, _row(key, finding))

    def spend(self, so_far: Spend) -> None:
        """There is no run to charge it to."""


def _row(key: str, record: Record) -> dict[str, object]:
    return {"key": key, "judged_at": time.time(), "body": record.to_json()}

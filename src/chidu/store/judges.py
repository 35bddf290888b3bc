"""Aligned judges, by name and version. A version is never changed."""

import sqlalchemy as sa

from chidu.store.database import Database
from chidu.store.tables import judges


class Judges:
    def __init__(self, database: Database) -> None:
        self._database = database

    def versions(self, name: str) -> dict[int, str]:
        """The JSON of each version, the latest first."""
        with self._database.reading() as connection:
            return _versions(connection, name)

    def add(self, name: str, body: str) -> int:
        """Store a judge as the next version, unless it equals the latest. Returns its number."""
        with self._database.writing() as connection:
            versions = _versions(connection, name)
            if versions.get(latest := max(versions, default=0)) == body:
                return latest
            connection.execute(judges.insert(), {"name": name, "number": latest + 1, "body": body})
            return latest + 1


def _versions(connection: sa.Connection, name: str) -> dict[int, str]:
    query = sa.select(judges.c.number, judges.c.body).where(judges.c.name == name).order_by(judges.c.number.desc())
    return dict(connection.execute(query).all())

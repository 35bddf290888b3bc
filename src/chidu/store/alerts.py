"""Alerts, and the outbox from which each of their messages is sent once."""

import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from chidu.models.rule import Alert
from chidu.store.database import Database
from chidu.store.tables import alerts, deliveries

FIRST_RETRY_SECONDS = 5.0
_LONGEST_WAIT_SECONDS, _MOST_ATTEMPTS = 900, 300
"""The waits double, so a message is tried for about three days."""


@dataclass(frozen=True)
class Delivery:
    alert_id: str
    destination: str
    is_ending: bool
    """Whether it is the message that says how the alert ended."""
    attempts: int
    due_at: float | None
    """None once it is sent or given up."""
    sent_at: float | None


class Alerts:
    def __init__(self, database: Database) -> None:
        self._database = database

    def open(self) -> list[Alert]:
        return self._where(alerts.c.ended_at.is_(None))

    def of_rule(self, name: str, since: float) -> list[Alert]:
        """Its open alerts, and those that have ended since then."""
        return self._where(alerts.c.rule == name, alerts.c.ended_at.is_(None) | (alerts.c.ended_at >= since))

    def latest(self, limit: int = 100) -> list[tuple[Alert, list[Delivery]]]:
        """The open ones first, and then the newest."""
        query = sa.select(alerts.c.body).order_by(alerts.c.ended_at.is_not(None), alerts.c.opened_at.desc())
        by_alert = defaultdict(list)
        with self._database.reading() as connection:
            found = list(map(Alert.model_validate_json, connection.scalars(query.limit(limit))))
            theirs = sa.select(deliveries).where(deliveries.c.alert_id.in_([it.id for it in found]))
            for row in connection.execute(theirs.order_by(deliveries.c.destination, deliveries.c.is_ending)):
                by_alert[row.alert_id].append(Delivery(*row))
        return [(it, by_alert[it.id]) for it in found]

    def add(self, alert: Alert, destinations: Sequence[str]) -> None:
        with self._database.writing() as connection:
            self._save(connection, alert, destinations)

    def end(self, alert: Alert) -> None:
        """Save an alert that has ended. Whoever was told of it will be told that too."""
        told = sa.select(deliveries.c.destination).where(deliveries.c.alert_id == alert.id)
        with self._database.writing() as connection:
            self._save(connection, alert, connection.scalars(told).all())

    def due(self, destinations: Collection[str]) -> list[tuple[Alert, Delivery]]:
        """The messages to send now, oldest first. An alert's ending waits for its first message."""
        first = deliveries.alias()
        waits = sa.exists().where(
            *(first.c[it] == deliveries.c[it] for it in ("alert_id", "destination")),
            deliveries.c.is_ending,
            ~first.c.is_ending,
            first.c.due_at.is_not(None),
        )
        query = sa.select(alerts.c.body, deliveries).join_from(deliveries, alerts).order_by(alerts.c.opened_at)
        query = query.where(deliveries.c.due_at <= time.time(), deliveries.c.destination.in_(destinations), ~waits)
        return [(Alert.model_validate_json(body), Delivery(*rest)) for body, *rest in self._database.rows(query, {})]

    def note_attempt(self, delivery: Delivery, was_sent: bool) -> None:
        now, attempts = time.time(), delivery.attempts + 1
        wait = min(FIRST_RETRY_SECONDS * 2**delivery.attempts, _LONGEST_WAIT_SECONDS)
        outcome = {"sent_at": now if was_sent else None, "attempts": attempts}
        outcome["due_at"] = None if was_sent or attempts >= _MOST_ATTEMPTS else now + wait
        with self._database.writing() as connection:
            connection.execute(self._database.insert_or_replace(deliveries), vars(delivery) | outcome)

    def undelivered(self) -> int:
        return int(self._database.scalar(sa.select(sa.func.count()).where(deliveries.c.due_at.is_not(None))))

    def _save(self, connection: sa.Connection, alert: Alert, destinations: Sequence[str]) -> None:
        row = alert.model_dump(include={"id", "rule", "opened_at", "ended_at"}) | {"body": alert.to_json()}
        connection.execute(self._database.insert_or_replace(alerts), row)
        message = {"alert_id": alert.id, "is_ending": alert.ending is not None, "attempts": 0, "due_at": time.time()}
        if destinations:
            rows = [message | {"destination": it} for it in destinations]
            connection.execute(self._database.insert_or_keep(deliveries), rows)

    def _where(self, *conditions: sa.ColumnElement[bool]) -> list[Alert]:
        query = sa.select(alerts.c.body).where(*conditions).order_by(alerts.c.opened_at)
        return [Alert.model_validate_json(body) for (body,) in self._database.rows(query, {})]

"""Online rules, and the ledger by which each scores a trace once and keeps to its budget."""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo

import sqlalchemy as sa

from chidu.errors import ConflictError, NotFoundError
from chidu.i18n import Phrase
from chidu.models.rule import Rule, ServerSettings
from chidu.models.trace import Batch, TraceScore
from chidu.store.database import Database
from chidu.store.ingest import ingest
from chidu.store.tables import rule_claims, rule_days, rules, settings, traces
from chidu.store.trace_scores import SETTLING_SECONDS
from chidu.store.traces import conditions_of

_CLAIMED_AT_ONCE, _SERVER = 100, "server"
_NO_SUCH_RULE = Phrase(
    "There is no rule {name!r}. `chidu rule list` shows them.",
    "没有名为 {name!r} 的在线规则。`chidu rule list` 可列出所有规则。",
)
_CHANGED = Phrase(
    "Someone has added or changed the rule {name!r} since this page was opened, so nothing was saved. Reload it.",
    "打开页面之后，有人添加或修改了规则 {name!r}，因此没有保存。请刷新页面查看。",
)


@dataclass(frozen=True)
class Day:
    scored: int = 0
    over_budget: int = 0
    """Matching traces that were passed over."""
    money: float = 0


def today(zone: tzinfo | None) -> str:
    return datetime.now(zone).date().isoformat()


class Rules:
    def __init__(self, database: Database) -> None:
        self._database = database

    def server_settings(self) -> ServerSettings:
        with self._database.reading() as connection:
            return _server_settings(connection)

    def note_server(self, given: ServerSettings) -> None:
        with self._database.writing() as connection:
            connection.execute(self._database.insert_or_replace(settings), {"name": _SERVER, "body": given.to_json()})

    def put(self, rule: Rule, seen: Collection[str] | None = None) -> None:
        """Add or change a rule.

        A new one starts from now, and a changed one goes on from where it was. `seen` holds the stamps of the rules
        that a form showed.
        """
        with self._database.writing() as connection:
            _check_it_was_seen(connection, rule.name, seen)
            start = {"seen_until": time.time() + SETTLING_SECONDS, "seen_seq": 0}
            body = connection.scalar(sa.select(rules.c.body).where(rules.c.name == rule.name))
            if body is None:
                connection.execute(rules.insert(), {"name": rule.name, "body": rule.to_json()} | start)
            else:  # One that only watched has no place to go on from.
                changed = {"body": rule.to_json()} | ({} if Rule.model_validate_json(body).metrics else start)
                connection.execute(rules.update().where(rules.c.name == rule.name), changed)

    def remove(self, name: str, seen: Collection[str] | None = None) -> None:
        with self._database.writing() as connection:
            _check_it_was_seen(connection, name, seen)
            if not connection.execute(rules.delete().where(rules.c.name == name)).rowcount:
                raise NotFoundError(_NO_SUCH_RULE.fill(name=name))

    def get(self, name: str) -> Rule:
        if not (body := self._database.scalar(sa.select(rules.c.body).where(rules.c.name == name))):
            raise NotFoundError(_NO_SUCH_RULE.fill(name=name))
        return Rule.model_validate_json(body)

    def all(self) -> list[tuple[Rule, Day]]:
        with self._database.reading() as connection:
            found = list(
                map(Rule.model_validate_json, connection.scalars(sa.select(rules.c.body).order_by(rules.c.name)))
            )
            return [(rule, _day(connection, rule)) for rule in found]

    def day(self, rule: Rule) -> Day:
        with self._database.reading() as connection:
            return _day(connection, rule)

    def claim(self, rule: Rule) -> list[tuple[int, str]]:
        """The seq and id of traces to score now: those left from before a restart, else the next that match."""
        mine = sa.select(traces.c.seq, traces.c.id).join(rule_claims).where(rule_claims.c.rule == rule.name)
        with self._database.writing() as connection:
            if waiting := connection.execute(mine.where(rule_claims.c.done == sa.false())).all():
                return list(waiting)
            seen = connection.execute(
                sa.select(*rules.c["seen_until", "seen_seq"]).where(rules.c.name == rule.name)
            ).first()
            if seen is None or seen.seen_until > (now := time.time()):
                return []
            order = traces.c.ready_at, traces.c.seq
            taken = sa.exists().where(rule_claims.c.seq == traces.c.seq, rule_claims.c.rule == rule.name)
            query = sa.select(*order, traces.c.id).order_by(*order).limit(_CLAIMED_AT_ONCE)
            query = query.where(traces.c.project == rule.project, sa.tuple_(*order) > tuple(seen), order[0] <= now)
            matches = conditions_of(self._database, rule.filter, one_by_one=True)
            rows = connection.execute(query.where(traces.c.lot < rule.sample_rate, ~taken, *matches)).all()
            until, seq = rows[-1][:2] if len(rows) == _CLAIMED_AT_ONCE else (now, 0)
            connection.execute(rules.update().where(rules.c.name == rule.name), {"seen_until": until, "seen_seq": seq})
            if rows:
                connection.execute(
                    rule_claims.insert(), [{"seq": it.seq, "rule": rule.name, "done": False} for it in rows]
                )
            return [(row.seq, row.id) for row in rows]

    def settle(self, rule: Rule, seqs: Sequence[int], scores: Sequence[TraceScore] | None, money: float) -> None:
        """Store the scores, close the claims and charge the day, all or nothing. No scores means over budget."""
        claims = rule_claims.update().where(rule_claims.c.rule == rule.name, rule_claims.c.seq.in_(seqs))
        with self._database.writing() as connection:
            closed = connection.execute(claims.where(rule_claims.c.done == sa.false()), {"done": True}).rowcount
            if closed and scores:
                ingest(self._database, connection, Batch(scores=list(scores)))
            day, passed_over = _day(connection, rule), closed * (scores is None)
            totals = {"scored": day.scored + closed - passed_over, "over_budget": day.over_budget + passed_over}
            row = {
                "rule": rule.name,
                "day": today(_server_settings(connection).zone),
                "money": day.money + money,
            } | totals
            connection.execute(self._database.insert_or_replace(rule_days), row)

    def note_health(self, rule: Rule, is_failing: bool) -> None:
        """Record whether the rule can score, for whichever server raises the alerts."""
        if is_failing != (self.failing_since(rule) is not None):
            with self._database.writing() as connection:
                since = time.time() if is_failing else None
                connection.execute(rules.update().where(rules.c.name == rule.name), {"failing_since": since})

    def failing_since(self, rule: Rule) -> float | None:
        since: float | None = self._database.scalar(sa.select(rules.c.failing_since).where(rules.c.name == rule.name))
        return since

    def backlog(self, rule: Rule) -> int:
        """Count the traces that are ready and that the rule has yet to score."""
        if not rule.metrics:
            return 0
        seen = sa.select(rules.c.seen_until).where(rules.c.name == rule.name).scalar_subquery()
        of_it = rule_claims.c.rule == rule.name
        unseen = sa.select(sa.func.count()).where(
            traces.c.project == rule.project,
            traces.c.ready_at.between(seen, time.time()),
            traces.c.lot < rule.sample_rate,
            ~sa.exists().where(rule_claims.c.seq == traces.c.seq, of_it),
            *conditions_of(self._database, rule.filter, one_by_one=True),
        )
        claimed = sa.select(sa.func.count()).where(of_it, rule_claims.c.done == sa.false())
        return int(self._database.scalar(unseen) + self._database.scalar(claimed))

    def next_due(self, rule: Rule) -> float | None:
        """When the next of its project's traces will be ready."""
        seen = sa.select(rules.c.seen_until).where(rules.c.name == rule.name).scalar_subquery()
        soonest = sa.select(sa.func.min(traces.c.ready_at)).where(traces.c.project == rule.project)
        due: float | None = self._database.scalar(soonest.where(traces.c.ready_at > seen))
        return due


def _check_it_was_seen(connection: sa.Connection, name: str, seen: Collection[str] | None) -> None:
    body = connection.scalar(sa.select(rules.c.body).where(rules.c.name == name))
    if body and seen is not None and Rule.model_validate_json(body).stamp not in seen:
        raise ConflictError(_CHANGED.fill(name=name))


def _day(connection: sa.Connection, rule: Rule) -> Day:
    query = sa.select(*rule_days.c["scored", "over_budget", "money"])
    of_today = rule_days.c.rule == rule.name, rule_days.c.day == today(_server_settings(connection).zone)
    return Day(*(connection.execute(query.where(*of_today)).first() or ()))


def _server_settings(connection: sa.Connection) -> ServerSettings:
    body = connection.scalar(sa.select(settings.c.body).where(settings.c.name == _SERVER))
    return ServerSettings.model_validate_json(body or "{}")

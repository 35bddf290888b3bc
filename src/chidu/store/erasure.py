"""Delete traces with all that was derived from them: old ones for retention, and a customer's on request."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from chidu.errors import ChiduError, StoreError
from chidu.i18n import Phrase, first_few
from chidu.models.base import digest
from chidu.models.trace import LONGEST_LABEL, UNKNOWN_TRACE
from chidu.store.case_erasure import TracedCase, erase_cases, evaluations_of, judges_quoting, traced_cases
from chidu.store.database import Database, in_parts
from chidu.store.runs import Runs
from chidu.store.tables import (
    erased_traces,
    experiments,
    langsmith_feedback,
    linked_traces,
    spans,
    trace_scores,
    trace_text,
    traces,
    trials,
    verdicts,
)
from chidu.store.thumbs import IS_FEEDBACK

_PRUNED_AT_ONCE = 500
_OF_A_WHOLE_PROJECT = sa.select(langsmith_feedback.c.id).where(langsmith_feedback.c.run_id.is_(None))
"""A summary evaluator's feedback, which never has a trace."""
_WHICH_PROJECT = Phrase(
    "Several projects have such a session, so nothing was deleted. Name the project too: {names}.",
    "多个项目中都有这样的会话，因此没有删除任何内容。请同时指定项目：{names}。",
)
_NOT_PURGED = Phrase(
    "The traces are deleted, but their text may still be in the store's files. {cause} Repeat the deletion to finish.",
    "链路已删除，但其文字可能仍留在库文件中。{cause}请再执行一次删除以完成清除。",
)


@dataclass(frozen=True)
class Chosen:
    """Traces to erase: those that have any of these."""

    users: Sequence[str] = ()
    sessions: Sequence[str] = ()
    trace_ids: Sequence[str] = ()
    project: str | None = None
    """That of the sessions. It may be left out if they are all in one."""


@dataclass(frozen=True)
class Erasure:
    """What an erasure removes, and what it leaves."""

    done: bool
    """False for a preview."""
    traces: int
    spans: int
    scores: int
    feedback: int
    verdicts: int
    cases: list[TracedCase]
    """Those that were made from the traces."""
    cases_erased: bool
    """Whether they go too."""
    runs: list[str]
    """Runs that hold the answer of one of the traces as their own, and keep it."""
    judges: list[str]
    """Aligned judges that have one of the cases as an example, and keep it."""
    others_in_sessions: int
    """Traces of the same conversations that name no user. They stay."""
    needs_vacuum: bool
    """The store is PostgreSQL, which keeps deleted rows in its files for a time."""


class Eraser:
    def __init__(self, database: Database, runs: Runs) -> None:
        self._database, self._runs = database, runs

    def preview(self, chosen: Chosen, with_cases: bool) -> Erasure:
        with self._database.reading() as connection:
            return self._survey(connection, chosen, with_cases, done=False)[0]

    def erase(self, chosen: Chosen, with_cases: bool) -> Erasure:
        """Delete in one transaction, and then clear the files, even if nothing was left to delete."""
        with self._database.writing() as connection:
            erasure, ids, links = self._survey(connection, chosen, with_cases, done=True)
            if with_cases and erasure.cases:
                ids += erase_cases(self._database, connection, erasure.cases, links, self._runs.is_running)
            delete_traces(connection, ids)
            if ids:
                connection.execute(verdicts.delete().where(verdicts.c.trace_id == UNKNOWN_TRACE))
            for part in in_parts(links) if with_cases else ():
                connection.execute(linked_traces.delete().where(linked_traces.c.trace_id.in_(part)))
            self._database.upsert(connection, erased_traces, [{"id": it, "erased_at": time.time()} for it in ids])
        self.purge()
        return erasure

    def purge(self) -> None:
        try:
            self._database.purge()
        except StoreError as error:
            raise StoreError(_NOT_PURGED.fill(cause=error.phrase)) from error

    def prune(self, before: float) -> int:
        """Delete the traces that started earlier, except those of evaluation runs. Cases stay."""
        of_a_run = sa.exists().where(trials.c.trace_id == traces.c.id)
        old = sa.select(traces.c.id).where(traces.c.start < before, traces.c.example_id.is_(None), ~of_a_run)
        pruned = 0
        while True:
            with self._database.writing() as connection:  # A little at a time, so that ingest goes on.
                if not (ids := connection.scalars(old.limit(_PRUNED_AT_ONCE)).all()):
                    break
                delete_traces(connection, ids)
            pruned += len(ids)
        self._prune_strays(before)
        return pruned

    def _prune_strays(self, before: float) -> None:
        """Delete what belongs to no trace, such as feedback whose trace never came or had been pruned."""
        has_a_trace = sa.exists().where(traces.c.id == trace_scores.c.trace_id)
        of_a_project = (trace_scores.c.trace_id == UNKNOWN_TRACE) & trace_scores.c.id.in_(_OF_A_WHOLE_PROJECT)
        strays = sa.select(trace_scores.c.id).where(trace_scores.c.received_at < before, ~has_a_trace, ~of_a_project)
        found = [it for (it,) in self._database.rows(strays, {})]
        with self._database.writing() as connection:
            for ids in in_parts(found):
                connection.execute(trace_scores.delete().where(trace_scores.c.id.in_(ids), ~has_a_trace))
            connection.execute(spans.delete().where(spans.c.trace_id == UNKNOWN_TRACE, spans.c.received_at < before))
            unknown = verdicts.c.trace_id == UNKNOWN_TRACE
            connection.execute(verdicts.delete().where(unknown, verdicts.c.judged_at < before))
            connection.execute(erased_traces.delete().where(erased_traces.c.erased_at < before))

    def _survey(
        self, connection: sa.Connection, chosen: Chosen, with_cases: bool, done: bool
    ) -> tuple[Erasure, list[str], set[str]]:
        """Also gives the traces' ids, and the ids by which cases are linked to them, pruned ones included."""
        users, sessions = ([it[:LONGEST_LABEL] for it in its] for its in (chosen.users, chosen.sessions))
        stored, links = _of_sessions(connection, sessions, chosen.project)
        stored |= _any_of(connection, traces.c.id, (traces.c.user, users), (traces.c.id, chosen.trace_ids))
        stored |= set(evaluations_of(connection, stored))
        ids, link = sorted({*stored, *chosen.trace_ids}), linked_traces.c
        links |= _any_of(connection, link.trace_id, (link.user_digest, list(map(_hashed, users))), (link.trace_id, ids))
        links |= {it.trace_id for part in in_parts(ids) for it in _links_to(connection, part)}

        def count(column: sa.Column[str], values: Sequence[str] = ids, *tests: sa.ColumnElement[bool]) -> int:
            query = sa.select(sa.func.count()).where(*tests)
            return sum(connection.scalar(query.where(column.in_(part))) or 0 for part in in_parts(values))

        cases = traced_cases(connection, links)
        run_ids = list(_any_of(connection, trials.c.experiment_id, (trials.c.trace_id, ids)))
        shared = _any_of(connection, traces.c.session, (traces.c.user, users)) - {None, *sessions}
        erasure = Erasure(
            done=done,
            traces=len(stored),
            spans=count(spans.c.trace_id),
            scores=count(trace_scores.c.trace_id, ids, ~IS_FEEDBACK),
            feedback=count(trace_scores.c.trace_id, ids, IS_FEEDBACK),
            verdicts=count(verdicts.c.trace_id),
            cases=cases,
            cases_erased=with_cases,
            runs=sorted(_any_of(connection, experiments.c.name, (experiments.c.id, run_ids))),
            judges=judges_quoting(connection, cases),
            others_in_sessions=count(traces.c.session, list(shared), traces.c.user.is_(None)),
            needs_vacuum=self._database.path is None,
        )
        return erasure, ids, links


def delete_traces(connection: sa.Connection, trace_ids: Sequence[str]) -> None:
    """Delete traces with their spans, scores, cached verdicts and search entries."""
    for ids in in_parts(trace_ids):
        for it in _links_to(connection, ids):
            digests = {
                "user_digest": it.user and _hashed(it.user),
                "session_digest": it.session and _hashed(it.session),
            }
            noted = linked_traces.update().where(linked_traces.c.trace_id == it.trace_id)
            connection.execute(noted, digests | {"project": it.project})
        for table in (spans, trace_scores, verdicts):
            connection.execute(table.delete().where(table.c.trace_id.in_(ids)))
        seqs = connection.scalars(traces.delete().where(traces.c.id.in_(ids)).returning(traces.c.seq)).all()
        connection.execute(trace_text.delete().where(trace_text.c.rowid.in_(seqs)))


def _links_to(connection: sa.Connection, trace_ids: Sequence[str]) -> Sequence[Any]:
    """The ids by which cases name these traces or their steps, each with its trace's user, session and project."""
    link = linked_traces.c.trace_id
    found = (
        sa.select(link, *traces.c["user", "session", "project"]).select_from(traces).where(traces.c.id.in_(trace_ids))
    )
    of_a_step = found.join(spans, spans.c.trace_id == traces.c.id).join(linked_traces, link == spans.c.id)
    return connection.execute(sa.union(found.join(linked_traces, link == traces.c.id), of_a_step)).all()


def _of_sessions(connection: sa.Connection, sessions: Sequence[str], project: str | None) -> tuple[set[str], set[str]]:
    """The ids of their stored traces, and of their pruned ones that left a case. Two apps may use one session id."""
    places = (
        (traces.c.id, traces.c.session, sessions),
        (linked_traces.c.trace_id, linked_traces.c.session_digest, list(map(_hashed, sessions))),
    )
    found = [
        [
            row
            for part in in_parts(values)
            for row in connection.execute(sa.select(key, key.table.c.project).where(column.in_(part)))
        ]
        for key, column, values in places
    ]
    if project is None and len(projects := {it.project for rows in found for it in rows}) > 1:
        raise ChiduError(_WHICH_PROJECT.fill(names=first_few(sorted(projects))))
    stored, pruned = ({it[0] for it in rows if project in (None, it.project)} for rows in found)
    return stored, pruned


def _any_of(
    connection: sa.Connection, wanted: sa.Column[Any], *tests: tuple[sa.Column[str], Sequence[str]]
) -> set[Any]:
    """A column's values in the rows where any of the other columns has one of its values."""
    queries = (sa.select(wanted).where(column.in_(part)) for column, values in tests for part in in_parts(values))
    return {it for query in queries for it in connection.scalars(query)}


def _hashed(name: str) -> str:
    return digest("erasure", name)

"""Save a run's rows and cached verdicts as they arrive, many to a commit."""

import asyncio
import contextlib
import threading
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any, ClassVar, Self, TypeVar

import sqlalchemy as sa

from chidu.errors import StoreError
from chidu.i18n import Phrase
from chidu.models.base import Record
from chidu.models.run import JudgeFailure, RunInfo, Spend, TrialRecord
from chidu.models.score import Score
from chidu.models.trace import Batch, Span, TraceScore
from chidu.models.trial import Trial
from chidu.store.database import Database
from chidu.store.ingest import ingest
from chidu.store.tables import experiments, findings, scores, spans, spending, traces, trials, verdicts
from chidu.store.traces import Traces
from chidu.utils.trace_scope import ActiveScope

Rows = dict[sa.Table, list[dict[str, Any]]]
T = TypeVar("T")
_LINGER_SECONDS = 0.1

R = TypeVar("R", bound=Record)


class GroupCommit:
    """Commits rows on a thread: at once if anyone waits for them, else a moment later, so that they share a commit."""

    def __init__(self, database: Database, tables: Sequence[sa.Table]) -> None:
        """`tables` lists parents before their children."""
        self._database, self._tables = database, tables
        self._threads = ThreadPoolExecutor(2, "chidu-store")  # One commits, and one reads.
        self._changed = threading.Condition()
        self._batch: Rows = defaultdict(list)
        self._waiters: list[asyncio.Future[None]] = []
        self._awaited: set[sa.Table] = set()
        self._due: float | None = None
        """When the rows that nobody waits for are to be committed."""
        self._is_working = False
        self._error: StoreError | None = None

    async def __aenter__(self) -> Self:
        await self._in_thread(self._begin)
        return self

    async def __aexit__(self, *exception: object) -> None:
        try:
            await self.saved()
        finally:
            self._threads.shutdown(wait=False)

    async def saved(self, only: sa.Table | None = None) -> None:
        """Wait until every row handed over so far is committed, or those of one table that has no parent."""
        waiter: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        with self._changed:
            if is_working := self._is_working:
                self._waiters.append(waiter)
                self._awaited.update(self._batch if only is None else [only])
                self._changed.notify()
        if is_working:
            await waiter
        self.check_working()

    def check_working(self) -> None:
        if self._error:
            raise self._error

    async def _in_thread(self, function: Callable[..., T], *arguments: object) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._threads, function, *arguments)

    def _begin(self) -> None:
        pass

    def _start_commit(self, connection: sa.Connection, batch: Rows) -> None:
        """May refuse the commit, add rows to it, or write rows that need more than an upsert."""

    def _add(self, table: sa.Table, row: dict[str, Any]) -> None:
        with self._changed:
            self._batch[table].append(row)
            self._due = self._due or time.monotonic() + _LINGER_SECONDS
            if not self._is_working:
                self._threads.submit(self._work)
                self._is_working = True

    def _work(self) -> None:
        while True:
            with self._changed:
                if not (self._batch or self._waiters):
                    self._is_working = False
                    return
                self._changed.wait_for(lambda: self._waiters, (self._due or 0) - time.monotonic())
                takes_all = time.monotonic() >= (self._due or 0) or not self._waiters
                batch = {it: self._batch.pop(it) for it in list(self._batch) if takes_all or it in self._awaited}
                waiters, self._waiters, self._awaited = self._waiters, [], set()
                self._due = self._due if self._batch else None
            try:
                if batch and not self._error:  # After a lost batch, later rows could refer to rows that are not there.
                    self._commit(batch)
            except Exception as error:
                self._error = error if isinstance(error, StoreError) else StoreError(f"Cannot save results: {error}")
            if waiters:
                with contextlib.suppress(RuntimeError):  # Their loop has been closed.
                    waiters[0].get_loop().call_soon_threadsafe(_wake, waiters)

    def _commit(self, batch: Rows) -> None:
        with self._database.writing() as connection:
            self._start_commit(connection, batch)
            for table in filter(batch.__contains__, self._tables):
                self._database.upsert(connection, table, batch[table])


def _wake(waiters: Sequence["asyncio.Future[None]"]) -> None:
    for waiter in waiters:
        if not waiter.done():
            waiter.set_result(None)


_LOOKUP = sa.select(*verdicts.c["key", "judged_at", "body"]).where(
    verdicts.c.key.in_(sa.bindparam("keys", expanding=True))
)


class VerdictCache:
    """A model's replies, by a digest of everything that shaped them. Failures are never cached."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def recall(self, shape: type[R], key: str, since: float = 0) -> R | None:
        """Return the cached verdict for a key, or None. Verdicts older than the Unix time `since` are ignored."""
        return _parsed(shape, self.look_up([key]).get(key), since)

    def look_up(self, keys: Sequence[str]) -> dict[str, tuple[float, str]]:
        """Return, for each key that is cached, when it was judged and its JSON."""
        return {key: (judged_at, body) for key, judged_at, body in self._database.rows(_LOOKUP, {"keys": keys})}

    def keep(self, key: str, record: Record) -> None:
        with self._database.writing() as connection:
            connection.execute(self._database.insert_or_replace(verdicts), _row(key, record))


def _parsed(shape: type[R], row: tuple[float, str] | None, since: float) -> R | None:
    return shape.model_validate_json(row[1]) if row and row[0] >= since else None


class VerdictWriter(GroupCommit):
    """The verdict cache for async code. Lookups that are made together share one query, off the event loop."""

    def __init__(self, database: Database, more_tables: Sequence[sa.Table] = ()) -> None:
        super().__init__(database, [verdicts, *more_tables])
        self._wanted: list[str] = []
        self._lookup: asyncio.Task[dict[str, tuple[float, str]]] | None = None

    async def get(self, shape: type[R], key: str, since: float, *, can_wait: bool = False) -> R | None:
        """Look up a cached verdict. A lookup that `can_wait` is delayed a moment, so that more can share its query."""
        self._wanted.append(key)
        self._lookup = self._lookup or asyncio.create_task(self._look_up(_LINGER_SECONDS / 2 if can_wait else 0))
        return _parsed(shape, (await asyncio.shield(self._lookup)).get(key), since)

    async def put(self, key: str, verdict: Record) -> None:
        self.cache(key, verdict)
        await self.saved(only=verdicts)

    def cache(self, key: str, verdict: Record) -> None:
        self._add(verdicts, _row(key, verdict))

    async def _look_up(self, linger: float) -> dict[str, tuple[float, str]]:
        await asyncio.sleep(linger)
        keys, self._wanted, self._lookup = self._wanted, [], None
        return await self._in_thread(VerdictCache(self._database).look_up, keys)


def _row(key: str, record: Record) -> dict[str, object]:
    return {"key": key, "judged_at": time.time(), "body": record.to_json(), "trace_id": None}


class TraceVerdictWriter(VerdictWriter):
    """The verdict cache for online rules. It notes whose each verdict is, so that it is deleted with that trace."""

    trace_id: ClassVar[ContextVar[str]] = ContextVar("trace_id")
    """The trace that this task is scoring."""

    def cache(self, key: str, verdict: Record) -> None:
        self._add(verdicts, _row(key, verdict) | {"trace_id": self.trace_id.get()})

    def _start_commit(self, connection: sa.Connection, batch: Rows) -> None:
        """A trace may have been erased while it was being judged."""
        named = traces.c.id.in_({it["trace_id"] for it in batch[verdicts]})
        stored = set(connection.scalars(sa.select(traces.c.id).where(named)))
        batch[verdicts] = [it for it in batch[verdicts] if it["trace_id"] in stored]


class RunWriter(VerdictWriter):
    """Saves a run's trials, verdicts and scores.

    Only the latest writer of a run may write, or one process's score could land on another's answer.
    """

    def __init__(self, database: Database, info: RunInfo) -> None:
        super().__init__(database, (trials, findings, scores, spending))
        self._info = info
        self.spend: Callable[[], Spend] = Spend
        """Gives what this process has spent on the run so far, which is saved with each commit."""
        self.saved_at = 0.0
        self._token = uuid.uuid4().hex
        self._while_ours = experiments.update().where(experiments.c.id == info.id, experiments.c.writer == self._token)

    def trial(self, record: TrialRecord, trial: Trial, trace: Sequence[Span] = ()) -> None:
        self._add_to(record, trials, **trial_values(trial))
        if trace:
            self._add(spans, {"spans": trace})
            if scope := ActiveScope.scope:
                scope.follow(trace[0].trace_id, self._score_traces)

    def verdict(self, record: TrialRecord, request: str, key: str | None, verdict: Record) -> None:
        self._add_to(record, findings, **verdict_values(request, key, verdict))

    def score(self, record: TrialRecord, metric: str, score: Score) -> None:
        self._add_to(record, scores, **score_values(metric, score))

    async def __aexit__(self, *exception: object) -> None:
        self._add(spending, {})  # A request that failed has left no row, but may have cost something.
        await super().__aexit__(*exception)

    def _score_traces(self, given: list[TraceScore]) -> None:
        """May come after the run, when its store has been closed or even removed."""
        if self._database.exists():
            with contextlib.closing(self._database):
                Traces(self._database).add(Batch(scores=given))

    def _add_to(self, record: TrialRecord, table: sa.Table, **values: object) -> None:
        self._add(
            table, {"experiment_id": self._info.id, "position": record.position, "repeat": record.repeat} | values
        )

    def _begin(self) -> None:
        with self._database.writing() as connection:
            connection.execute(experiments.update().where(experiments.c.id == self._info.id), {"writer": self._token})

    def _start_commit(self, connection: sa.Connection, batch: Rows) -> None:
        batch[spending] = [{"experiment_id": self._info.id, "writer": self._token, "body": self.spend().to_json()}]
        self.saved_at = time.time()
        if not connection.execute(self._while_ours, {"saved_at": self.saved_at}).rowcount:
            raise StoreError(
                Phrase(
                    f"Another process has resumed or replaced the run {self._info.name!r}.",
                    f"另一个进程已续跑或替换了运行 {self._info.name!r}。",
                )
            )
        if spans in batch:
            ingest(self._database, connection, Batch([span for row in batch[spans] for span in row["spans"]]))


class SharedRunWriter(RunWriter):
    """A writer for one of several processes that each make their own trials of a run, as under pytest-xdist."""

    def __init__(self, database: Database, info: RunInfo) -> None:
        super().__init__(database, info)
        self._while_ours = experiments.update().where(experiments.c.id == info.id, experiments.c.writer.is_(None))

    def _begin(self) -> None:
        """Claims nothing."""


def trial_values(trial: Trial) -> dict[str, object]:
    output, error = trial.output and trial.output.to_json(), trial.error and trial.error.to_json()
    return {"output": output, "error": error, "latency": trial.latency, "trace_id": trial.trace_id}


def verdict_values(request: str, key: str | None, verdict: Record) -> dict[str, object]:
    return {"inquiry": request, "key": key, "failed": isinstance(verdict, JudgeFailure), "body": verdict.to_json()}


def score_values(metric: str, score: Score) -> dict[str, object]:
    return {"metric": metric, "status": score.status, "value": score.value, "body": score.to_json()}

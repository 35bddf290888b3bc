"""The background worker that scores traces by the online rules."""

import asyncio
import contextlib
import math
import time
from collections.abc import Mapping

from chidu.adapters.traces import TraceTree
from chidu.config import ServeConfig
from chidu.errors import BudgetError, ChiduError
from chidu.judges.base import Budget
from chidu.judges.cached import CachedJudge
from chidu.judges.factory import create_judge
from chidu.metrics.base import Metric
from chidu.models.rule import Rule, ServerSettings
from chidu.models.trace import TraceScore
from chidu.server.prometheus import Counters
from chidu.store import Store
from chidu.store.rules import Day, today
from chidu.store.writer import TraceVerdictWriter
from chidu.tracing.exporter import drops, log
from chidu.tracing.scoring import score_trace
from chidu.utils.threads import WorkerPool, entered_in_thread

_LOOK_SECONDS = 30
"""How often to poll for rules and traces that another process has stored, and to retry a judge that was down."""
_SHORTEST_REST_SECONDS, _TURN_SECONDS = 0.25, 2
_STUCK_SECONDS = 600


async def _until(event: asyncio.Event, moment: float) -> None:
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(event.wait(), max(moment - time.time(), 0))


class RuleWorker:
    def __init__(self, store: Store, config: ServeConfig, metrics: Mapping[str, Metric], counters: Counters) -> None:
        self._store, self._config, self._concurrency = store, config, config.concurrency
        self._metrics, self._counters = metrics, counters
        self._zone = ServerSettings(timezone=config.timezone).zone
        self._judges: dict[tuple[str, float | None, str], CachedJudge] = {}
        self._spent: dict[str, float] = {}
        self._rules: dict[str, Rule] = {}
        self._wakers: dict[str, asyncio.Event] = {}
        self._last_progress: dict[str, float] = {}
        self._failing: set[str] = set()
        self._can_list_rules = True
        self._news = asyncio.Event()

    def wake(self) -> None:
        self._news.set()

    @property
    def is_working(self) -> bool:
        """Whether the rules are being applied.

        It is false while a rule cannot use the store or the judge, or has made no progress for a long time.
        """
        is_stuck = any(time.monotonic() - it > _STUCK_SECONDS for it in self._last_progress.values())
        return self._can_list_rules and not self._failing and not is_stuck

    async def run(self) -> None:
        """Apply the rules until cancelled, each in a task of its own so that a slow one holds up no other."""
        tasks: dict[str, asyncio.Task[None]] = {}
        try:
            while True:
                self._news.clear()
                await self._read_rules()
                for name in self._rules:
                    self._wakers.setdefault(name, asyncio.Event()).set()
                    if name not in tasks or tasks[name].done():
                        tasks[name] = asyncio.create_task(self._follow(name))
                await asyncio.sleep(_SHORTEST_REST_SECONDS)
                await _until(self._news, time.time() + _LOOK_SECONDS)
        finally:
            self._can_list_rules = False
            for task in tasks.values():
                task.cancel()
            await asyncio.gather(*tasks.values(), return_exceptions=True)
            for judge in self._judges.values():
                await judge.close()

    async def _read_rules(self) -> None:
        try:
            stored = await asyncio.to_thread(self._store.rules.all)
            self._rules = {rule.name: rule for rule, _ in stored if rule.metrics}
            self._can_list_rules = True
            self._failing &= self._rules.keys()
        except Exception as error:  # The store may be busy or full for a while.
            log.warning("chidu could not read its rules: %s", error, exc_info=not isinstance(error, ChiduError))
            self._can_list_rules = False

    async def _follow(self, name: str) -> None:
        while rule := self._rules.get(name):
            self._wakers[name].clear()
            self._last_progress[name] = time.monotonic()
            try:
                due = await self._turn(rule)
                self._failing.discard(name)
            except Exception as error:  # The claims stay open, so these traces are scored once all is well again.
                drops.warn(f"rule {name}", "cannot run the rule %r for now: %s", name, error)
                self._failing.add(name)
                due = None
            finally:
                del self._last_progress[name]
            await (asyncio.sleep(_LOOK_SECONDS) if due is None else _until(self._wakers[name], due))
        self._failing.discard(name)
        await self._retire(name)

    async def _turn(self, rule: Rule) -> float:
        """Score one batch for a rule, unless another server is doing so, and return when the next is due."""
        async with entered_in_thread(lambda: self._store.database.turn_at(f"rule {rule.name}")) as ours:
            due = await self._noted_batch(rule) if ours else time.time() + _TURN_SECONDS
        return due and min(max(due, time.time() + _SHORTEST_REST_SECONDS), time.time() + _LOOK_SECONDS)

    async def _noted_batch(self, rule: Rule) -> float:
        try:
            due = await self._batch(rule)
        except Exception:
            self._counters.judge_failures.labels(rule.name, "stopped").inc()
            await asyncio.to_thread(self._store.rules.note_health, rule, True)
            raise
        await asyncio.to_thread(self._store.rules.note_health, rule, False)
        return due

    async def _batch(self, rule: Rule) -> float:
        rules = self._store.rules
        if not (claimed := await asyncio.to_thread(rules.claim, rule)):
            return await asyncio.to_thread(rules.next_due, rule) or math.inf
        day = await asyncio.to_thread(rules.day, rule)
        if day.money != self._spent.get(rule.name):  # Another server has spent some of the budget.
            await self._retire(rule.name)
        await self._score(rule, day, claimed)
        self._spent[rule.name] = (await asyncio.to_thread(rules.day, rule)).money
        return 0

    async def _score(self, rule: Rule, day: Day, claimed: list[tuple[int, str]]) -> None:
        if missing := [name for name in rule.metrics if name not in self._metrics]:
            raise ChiduError(f"the server was not started with its metric {missing[0]!r} (--metrics)")
        store, allowed = self._store, max(rule.daily_traces - day.scored, 0)
        metrics = [self._metrics[name] for name in dict.fromkeys(rule.metrics)]
        judge: CachedJudge | None = None
        charged = 0.0

        async def settle(seqs: list[int], scores: list[TraceScore] | None) -> None:
            nonlocal charged
            before, charged = charged, (judge.spend.money or 0) if judge else 0
            await asyncio.to_thread(store.rules.settle, rule, seqs, scores, charged - before)
            self._last_progress[rule.name] = time.monotonic()

        async def score(claim: tuple[int, str]) -> None:
            assert judge
            TraceVerdictWriter.trace_id.set(claim[1])
            spans = await asyncio.to_thread(store.traces.spans_of, claim[1])
            try:
                scores = await score_trace(TraceTree(spans), metrics, judge) if spans else []
            except BudgetError:
                scores = None
            await settle([claim[0]], scores)
            for failed in (it.score for it in scores or () if it.score.status == "failed"):
                self._counters.judge_failures.labels(rule.name, failed.kind).inc()

        try:
            if allowed:
                judge = await self._judge_for(rule, day)
                charged = judge.spend.money or 0
                async with TraceVerdictWriter(store.database) as judge.cache:
                    await WorkerPool(self._concurrency).do(score, claimed[:allowed])
            await settle([seq for seq, _ in claimed[allowed:]], None)
        except ChiduError:
            await self._retire(rule.name)
            await settle([], [])
            raise

    async def _judge_for(self, rule: Rule, day: Day) -> CachedJudge:
        """Return a rule's judge for today. There is one for each rule and day, since each has its own budget."""
        if (key := (rule.name, rule.daily_budget, today(self._zone))) not in self._judges:
            await self._retire(rule.name)
            judge = await asyncio.to_thread(create_judge, self._config)
            if rule.daily_budget is not None:
                judge = judge.with_budget(Budget(rule.daily_budget - day.money))
            self._judges[key] = CachedJudge(judge, self._concurrency)
        return self._judges[key]

    async def _retire(self, name: str) -> None:
        for key in [key for key in self._judges if key[0] == name]:
            await self._judges.pop(key).close()

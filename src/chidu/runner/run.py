"""The run loop: call the app for each missing trial, and make each missing score.

Starting and resuming are the same operation, since both fill in whatever rows the store lacks.
"""

import asyncio
import contextlib
import dataclasses
import functools
import importlib.util
import itertools
import shlex
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Sequence
from typing import cast

from chidu.analysis.summary_cache import RunningSummary
from chidu.config import RunConfig
from chidu.errors import ChiduError, StoreError, missing_extra
from chidu.i18n import Phrase
from chidu.judges.base import Judge
from chidu.judges.cached import CachedJudge
from chidu.metrics.base import Metric, TrialJudge, in_scoring_order, score_trial
from chidu.models.run import JudgeFailure, RunInfo, Spend, TrialRecord, TrialVerdicts
from chidu.models.trial import Trial
from chidu.models.verdict import JudgeRequest, SimulationRequest, UserMove, Verdict
from chidu.runner.plan import RunPlan, system_prompt_of
from chidu.runner.progress import progress_display
from chidu.runner.resume import new_or_resumed, settle
from chidu.store import Store
from chidu.store.writer import RunWriter
from chidu.targets.conversation import Simulator
from chidu.targets.target import TryCase
from chidu.tracing.recording import judging
from chidu.utils.threads import WorkerPool, entered_in_thread

_PAGE = 200
_SAVE_BACKLOG = 500
"""Trials that may be scored without waiting for the store, when nothing was paid for them."""
_CALLS_A_TURN = 25
"""For each call in flight. A turn ends with its slowest call, so fewer would leave the app idle more."""
_LEAST_WAIT_SECONDS, _FAR_SLOWER = 1.0, 3
_UNCHANGED = Phrase("The run {name!r} stays as it was.", "运行 {name!r} 保持原样。")
HOW_TO_GO_ON = Phrase(
    "What was done is saved. To go on, run again with --name {name}.",
    "完成的部分已保存。加 --name {name} 再次运行即可续跑。",
)


async def run(store: Store, wanted: RunInfo, plan: RunPlan, config: RunConfig) -> RunInfo:
    """Start or resume a run, and work on it until nothing is missing."""
    name = wanted.name  # A replacement is stored under a draft name until it has finished.
    info, stored = await asyncio.to_thread(new_or_resumed, store, wanted, plan, config)
    async with contextlib.AsyncExitStack() as stack:
        base_judge, try_case, notes = await stack.enter_async_context(executor(plan, config))
        info = info.model_copy(update={"notes": tuple(dict.fromkeys([*info.notes, *notes]))})
        spent = await asyncio.to_thread(store.runs.spend, stored) if stored else Spend()
        base_judge = plan.within_budget(base_judge, config.budget, spent)
        judge = CachedJudge(base_judge, config.concurrency, fresh=config.fresh, known=plan.known)
        await open_judge(stack, judge, plan.metrics)
        await stack.enter_async_context(entered_in_thread(lambda: store.runs.running(info)))
        await asyncio.to_thread(_save_info, store, info, stored, plan, config)
        summary = RunningSummary(info)
        try:
            with progress_display(name, info.planned_trials, config) as advance:
                async with store.writer(info) as writer:
                    await TrialLoop(store, info, name, plan.metrics, try_case, judge, config, advance, summary.add).run(
                        writer
                    )
            await asyncio.to_thread(summary.save, store, writer.saved_at)
        except ChiduError as error:
            raise await asyncio.to_thread(_after_a_stop, store, info, name, error) from error
    return info if info.name == name else await asyncio.to_thread(settle, store, info, name)


async def open_judge(stack: contextlib.AsyncExitStack, judge: Judge, metrics: Sequence[Metric]) -> None:
    """Open a judge that is sure to be needed now, before the app is paid for answers that nothing could score."""
    stack.push_async_callback(judge.close)
    if any(metric.needs and not metric.judge_is_optional for metric in metrics):
        await judge.open()


def executor(
    plan: RunPlan, config: RunConfig
) -> contextlib.AbstractAsyncContextManager[tuple[Judge, TryCase | None, tuple[Phrase, ...]]]:
    """Where the app and the judge run: in this process, or on a cluster. Everything else stays here either way."""
    if config.cluster is None or config.cluster == "":  # An empty flag overrides chidu.toml.
        return contextlib.nullcontext((plan.judge, plan.target.try_case if plan.target else None, ()))
    if not isinstance(config.cluster, str):
        kind = type(config.cluster).__name__
        raise ChiduError(
            Phrase(
                f"cluster is a scheduler's address, as in tcp://HOST:8786, not a {kind}.",
                f"cluster 必须是调度器的地址，例如 tcp://HOST:8786，不能是 {kind}。",
            )
        )
    if not importlib.util.find_spec("distributed"):
        raise ChiduError(missing_extra("--cluster", "dask"))
    from chidu.cluster.executor import on_cluster

    uses_judge = any(metric.needs for metric in plan.metrics)
    return on_cluster(config.cluster.strip(), config.concurrency, plan.judge, uses_judge, plan.target, plan.project)


def _save_info(store: Store, info: RunInfo, stored: RunInfo | None, plan: RunPlan, config: RunConfig) -> None:
    if not stored:
        store.runs.add(info, replace=config.replace)
        return
    if info != stored:
        store.runs.update(info)
    prepare_to_resume(store, info, plan, config)


def prepare_to_resume(store: Store, info: RunInfo, plan: RunPlan, config: RunConfig) -> None:
    if config.retry_errors:
        store.runs.forget_app_errors(info)
    if plan.target:
        store.runs.forget_failed_simulations(info)
    if plan.target and plan.target.http:
        progress = store.runs.progress(info)
        plan.target.http.has_answered_before = progress.trials > progress.app_errors


@dataclasses.dataclass
class TrialLoop:
    store: Store
    info: RunInfo
    name: str
    metrics: Sequence[Metric]
    try_case: TryCase | None
    """None when the answers came with the data."""
    judge: CachedJudge
    config: RunConfig
    advance: Callable[[float], None]
    """Told what share of a trial has just been done."""
    on_scored: Callable[[TrialRecord], None]
    starts_alone: bool = False
    """The first call ends before another begins, so that an app which caches an index builds it once."""

    def __post_init__(self) -> None:
        # Twice as many workers as either limit, so that the app and the judge can both be busy.
        self._workers = WorkerPool(min(2 * self.config.concurrency, self.info.planned_trials))
        self._app_slots = asyncio.Semaphore(self.config.concurrency)
        self._backlog, self._done = asyncio.Lock(), itertools.count(1)
        self._first_call: asyncio.Event | None = None
        self._app_cites = False
        self._simulator = Simulator(self._play_the_user, self.config.max_turns)
        self._system_prompt = system_prompt_of(self.config)
        self._uncited: list[tuple[TrialRecord, Trial, float]] = []
        self._scored_uncited: list[tuple[TrialRecord, Trial, float]] = []

    async def run(self, writer: RunWriter, positions: Collection[int] | None = None) -> None:
        """Complete the trials of these cases, or of all. What the judge spends meanwhile is charged to this run."""
        before, self.writer, self.judge.cache = self.judge.spend, writer, writer
        writer.spend = lambda: self.judge.spend.since(before)
        records = self.store.runs.trial_records(self.info, positions)
        if self.judge.is_remote or self.try_case is None:
            await self._workers.do(self._complete, _read_ahead(records))
        else:  # A judge that works on this machine would slow the app down, so the two take turns.
            while turn := await _read(records, _CALLS_A_TURN * self.config.concurrency):
                await self._call_then_judge(turn)
        waiting, self._uncited = self._uncited, []
        if self._app_cites:  # An earlier batch was scored as if citations might be off.
            waiting, self._scored_uncited = [*self._scored_uncited, *waiting], []
        else:
            self._scored_uncited += [(record, trial, 0) for record, trial, _ in waiting]
        await self._workers.do(lambda it: self._score_uncited(*it), waiting)

    async def _complete(self, record: TrialRecord, share: float = 1) -> None:
        if not (trial := record.trial or await self._make_trial(record)):
            return
        self._app_cites |= bool(trial.contexts)
        if not (trial.output and trial.output.cited_nothing and trial.contexts is None):
            await self._score(record, trial, share)
        elif self._app_cites:
            await self._score_uncited(record, trial, share)
        else:
            self._uncited.append((record, trial, share))

    async def _score_uncited(self, record: TrialRecord, trial: Trial, share: float) -> None:
        """An empty list of chunks is a miss if any trial has chunks. Otherwise citations may be off."""
        if self._app_cites and trial.output:
            trial = dataclasses.replace(trial, output=trial.output.model_copy(update={"contexts": ()}))
            self.writer.trial(record, trial)
            kept = record.verdicts.model_copy(update={"grounding": None, "coverage": None})
            record = dataclasses.replace(record, verdicts=kept, scores={})  # It may have been scored before a retry.
        await self._score(record, trial, share)

    async def _score(self, record: TrialRecord, trial: Trial, share: float) -> None:
        self.on_scored(await score_record(record, trial, self.metrics, self.judge, self.writer))
        self.advance(share)
        async with self._backlog:  # Every worker passes here, so one that waits holds up the rest.
            if next(self._done) % _SAVE_BACKLOG == 0:
                await self.writer.saved()

    async def _make_trial(self, record: TrialRecord) -> Trial | None:
        if self.try_case is None:
            self.writer.trial(record, trial := self._with_system_prompt(Trial.recorded(record.case, record.repeat)))
            return trial
        async with self._app_slots, self._after_the_first() if self.starts_alone else contextlib.nullcontext():
            if self._workers.stopping:
                return None
            spans_of = self.store.traces.spans_of
            trial, trace = await self.try_case(record.case, record.repeat, self.name, spans_of, self._simulator)
            self.writer.trial(record, trial := self._with_system_prompt(trial), trace)
            await self.writer.saved()  # Before the next call starts, so a kill costs only the calls in flight.
        return trial

    async def _play_the_user(self, request: SimulationRequest) -> UserMove | JudgeFailure:
        with judging():  # Its calls and tokens are not the app's.
            return cast(UserMove | JudgeFailure, (await self.judge.find(request)).verdict)

    def _with_system_prompt(self, trial: Trial) -> Trial:
        if not self._system_prompt or not trial.output or trial.output.system_prompt:
            return trial
        return dataclasses.replace(trial, output=trial.output.model_copy(update={"system_prompt": self._system_prompt}))

    @contextlib.asynccontextmanager
    async def _after_the_first(self) -> AsyncIterator[None]:
        if self._first_call:
            await self._first_call.wait()
        self._first_call = self._first_call or asyncio.Event()
        try:
            yield
        except BaseException:
            self._workers.stopping = True  # Before those that wait go on to fail in the same way.
            raise
        finally:
            self._first_call.set()

    async def _call_then_judge(self, turn: list[TrialRecord]) -> None:
        """Call the app for a batch of trials, then judge them.

        Judging also starts when the only calls left are far slower than the rest, and may have hung.
        """
        answered: list[TrialRecord] = []
        wait = _LEAST_WAIT_SECONDS

        async def answer(record: TrialRecord) -> None:
            nonlocal wait
            if trial := record.trial or await self._make_trial(record):
                answered.append(dataclasses.replace(record, trial=trial))
                wait = max(wait, _FAR_SLOWER * (trial.latency or 0))
                self.advance(0.5)

        calls = asyncio.ensure_future(self._workers.do(answer, turn))
        try:
            while answered or not calls.done():
                count = len(answered)
                await asyncio.wait([calls], timeout=wait)
                if calls.done():
                    calls.result()
                if calls.done() or len(answered) == count:
                    ready, answered[:] = answered[:], []
                    await self._workers.do(functools.partial(self._complete, share=0.5), ready)
            calls.result()
        finally:
            calls.cancel()
            await asyncio.gather(calls, return_exceptions=True)


async def score_record(
    record: TrialRecord, trial: Trial, metrics: Sequence[Metric], judge: CachedJudge, writer: RunWriter
) -> TrialRecord:
    """Make a trial's missing and failed scores, saving each verdict and score as it comes."""
    verdicts, scores = record.verdicts.by_name(), dict(record.scores)

    async def find(name: str, request: JudgeRequest) -> Verdict | JudgeFailure:
        verdict, key = await judge.find(request)
        writer.verdict(record, name, key, verdict)
        verdicts[name] = verdict
        return verdict

    trial_judge = TrialJudge(find, record.verdicts, judge.embed)
    with judging():
        for metric in in_scoring_order(metrics):
            if metric.name not in scores or scores[metric.name].status == "failed":
                scores[metric.name] = await score_trial(metric, trial, trial_judge)
                writer.score(record, metric.name, scores[metric.name])
    in_order = {metric.name: scores[metric.name] for metric in metrics}
    return TrialRecord(record.position, record.repeat, record.case, trial, TrialVerdicts.named(verdicts), in_order)


async def _read(records: Iterator[TrialRecord], count: int) -> list[TrialRecord]:
    return await asyncio.to_thread(lambda: list(itertools.islice(records, count)))


async def _read_ahead(records: Iterator[TrialRecord]) -> AsyncIterator[TrialRecord]:
    """The records one by one. Each page is read on a thread while the one before it is being worked on."""
    reading = asyncio.ensure_future(_read(records, _PAGE))
    while page := await reading:
        reading = asyncio.ensure_future(_read(records, _PAGE))
        reading.add_done_callback(lambda it: it.cancelled() or it.exception())  # The run may stop before it is awaited.
        for record in page:
            yield record


def _after_a_stop(store: Store, info: RunInfo, name: str, error: ChiduError) -> ChiduError:
    """The error, with what became of the run. A replacement that has no trial yet is dropped."""
    unchanged = [_UNCHANGED.fill(name=name)] if info.name != name else []
    if unchanged and not isinstance(error, StoreError) and not store.runs.progress(info).trials:
        store.runs.discard(info)
        return error.followed_by(*unchanged)
    return error.followed_by(*unchanged, HOW_TO_GO_ON.fill(name=shlex.quote(name)))

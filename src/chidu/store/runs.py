"""Stored runs: adding, finding, replacing and reading them."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from datetime import UTC
from typing import Any

import sqlalchemy as sa

from chidu.errors import ChiduError, NotFoundError
from chidu.i18n import Phrase
from chidu.models.base import digest
from chidu.models.case import Case
from chidu.models.label import SampledTrial, Subject, label_key
from chidu.models.run import (
    LANGSMITH,
    JudgeFailure,
    RunInfo,
    RunProgress,
    RunState,
    Spend,
    SweepInfo,
    TrialRecord,
    TrialVerdicts,
)
from chidu.models.score import Score
from chidu.models.trial import AppError, Output, Trial
from chidu.models.verdict import VERDICT_TYPES
from chidu.store.database import Database, check_name, not_found
from chidu.store.datasets import PAGE, all_cases, cases_at
from chidu.store.tables import experiments, findings, labels, outlines, samples, scores, spending, trials

_KEPT = Phrase(
    "The run that this one replaced has labels on other answers, so it is kept as {name!r}.",
    "被替换的运行带有针对其他回答的人工标注，因此保留为 {name!r}。",
)
_KEPT_WHOLE = Phrase(
    "The run that this one replaced has cases that pytest left out this time, so it is kept as {name!r}.",
    "被替换的运行包含这次 pytest 略过的用例，因此保留为 {name!r}。",
)

_IS_A_SWEEP = Phrase(
    "{name!r} is a sweep. Name one of its runs, such as {example!r}.",
    "{name!r} 是一次扫参。请指定其中的某次运行，如 {example!r}。",
)

_QUIET_SECONDS = 150


def records_at(connection: sa.Connection, info: RunInfo, positions: Sequence[int]) -> list[TrialRecord]:
    if not connection.scalar(sa.select(experiments.c.id).where(experiments.c.id == info.id)):
        raise ChiduError(
            Phrase(
                f"The run {info.name!r} has been replaced or deleted since it was opened.",
                f"运行 {info.name!r} 在打开之后已被替换或删除。",
            )
        )

    def rows(table: sa.Table, *columns: str) -> Iterable[Sequence[Any]]:
        query = sa.select(*(table.c[name] for name in ("position", "repeat", *columns)))
        return connection.execute(query.where(table.c.experiment_id == info.id, table.c.position.in_(positions)))

    made = {
        (position, repeat): rest for position, repeat, *rest in rows(trials, "output", "error", "latency", "trace_id")
    }
    found: defaultdict[tuple[int, int], dict[str, Any]] = defaultdict(dict)
    keys: defaultdict[tuple[int, int], dict[str, str]] = defaultdict(dict)
    for position, repeat, request, cache_key, failed, body in rows(findings, "inquiry", "key", "failed", "body"):
        if cache_key:
            keys[position, repeat][request] = cache_key
        kind = JudgeFailure if failed else VERDICT_TYPES[request.partition(":")[0]]
        found[position, repeat][request] = kind.model_validate_json(body)
    scored: defaultdict[tuple[int, int], dict[str, Score]] = defaultdict(dict)
    for position, repeat, metric, body in rows(scores, "metric", "body"):
        scored[position, repeat][metric] = Score.model_validate_json(body)

    page = []
    for position, stored_case in cases_at(connection, info.dataset, positions).items():
        case = info.as_scored(stored_case)
        for repeat in range(info.repeats):
            key = position, repeat
            if key not in made:
                page.append(TrialRecord(position, repeat, case))
                continue
            output, error, latency, trace_id = made[key]
            output, error = output and Output.model_validate_json(output), error and AppError.model_validate_json(error)
            in_order = {metric.name: scored[key][metric.name] for metric in info.metrics if metric.name in scored[key]}
            page.append(
                TrialRecord(
                    position,
                    repeat,
                    case,
                    Trial(case, repeat, output, error, latency, trace_id),
                    TrialVerdicts.named(found[key]),
                    in_order,
                    keys[key],
                )
            )
    return page


def draft_name(name: str) -> str:
    """What a replacement is stored under until it has finished."""
    return f"{name:.240} (replacing)"


def discard(connection: sa.Connection, old: RunInfo) -> str | None:
    """Delete the run, unless labels were given in it or a sample waits for them. Then return its new name."""
    given, drawn = sa.exists().where(labels.c.run_id == old.id), sa.exists().where(samples.c.experiment_id == old.id)
    if connection.scalar(sa.select(given | drawn)):
        return _set_aside(connection, old)
    connection.execute(experiments.delete().where(experiments.c.id == old.id))
    return None


def _set_aside(connection: sa.Connection, old: RunInfo) -> str:
    return rename(connection, old.model_copy(update={"sweep": None}), f"{old.name:.230} (replaced {old.id[:6]})").name


def rename(connection: sa.Connection, run: RunInfo, name: str) -> RunInfo:
    save(connection, run := run.model_copy(update={"name": name}))
    return run


def save(connection: sa.Connection, run: RunInfo) -> None:
    connection.execute(
        experiments.update().where(experiments.c.id == run.id), {"name": run.name, "body": run.to_json()}
    )


def take_over(connection: sa.Connection, new: RunInfo, old: RunInfo) -> RunInfo:
    """Give the new run the old one's name and note, and its labels and its random sample as far as they fit."""
    _carry_labels(connection, new, old)
    new = new.model_copy(update={"note": new.note or old.note})
    if _carry_sample(connection, new, old) and new.left_out <= old.left_out:
        connection.execute(samples.delete().where(samples.c.experiment_id == old.id))
    if new.left_out > old.left_out:
        new = new.model_copy(update={"notes": (*new.notes, _KEPT_WHOLE.fill(name=_set_aside(connection, old)))})
    elif kept := discard(connection, old):
        new = new.model_copy(update={"notes": (*new.notes, _KEPT.fill(name=kept))})
    return rename(connection, new, old.name)


def _parsed(output: str | None, error: str | None) -> tuple[object, object]:
    """Bodies cannot be compared as text, since an older one lacks the fields that were added since."""
    return output and Output.model_validate_json(output), error and AppError.model_validate_json(error)


def _carry_labels(connection: sa.Connection, new: RunInfo, old: RunInfo) -> None:
    """The labels apply to the new run anyway. This only notes that the old one is not needed to read them."""
    given = {(it.metric, it.key) for it in connection.execute(sa.select(labels).where(labels.c.run_id == old.id))}
    metrics = {metric for metric, _ in given} & {it.name for it in new.metrics}
    for start in range(0, new.dataset.size if metrics else 0, PAGE):
        answers = (
            Subject.of(it.trial).parts for it in records_at(connection, new, range(start, start + PAGE)) if it.trial
        )
        for metric, key in given & {(metric, label_key(metric, it)) for it in answers for metric in metrics}:
            connection.execute(
                labels.update().where(labels.c.metric == metric, labels.c.key == key), {"run_id": new.id}
            )


def _carry_sample(connection: sa.Connection, new: RunInfo, old: RunInfo) -> bool:
    """A part of a sample is no random sample, and nor is one that was drawn from other cases, so it is all or none."""
    query = sa.select(samples, trials.c.output, trials.c.error).join(trials).where(samples.c.experiment_id == old.id)
    if not (drawn := connection.execute(query).all()):
        return True
    before, after = ([it.as_scored(case) for case in all_cases(connection, it.dataset)] for it in (old, new))
    positions, metrics = {case.id: at for at, case in enumerate(after)}, {it.name for it in new.metrics}
    has_its_own = connection.scalar(sa.select(sa.exists().where(samples.c.experiment_id == new.id)))
    if has_its_own or positions.keys() != {case.id for case in before}:
        return False
    rows = []
    for it in drawn:
        at = positions[(case := before[it.position]).id]
        answer = sa.select(trials.c.output, trials.c.error).where(
            trials.c.experiment_id == new.id, trials.c.position == at, trials.c.repeat == it.repeat
        )
        is_same = after[at] == case and it.metric in metrics
        there = connection.execute(answer).first()
        if not (is_same and there) or _parsed(*there) != _parsed(it.output, it.error):
            return False
        rows.append({name: getattr(it, name) for name in SampledTrial.model_fields} | {"position": at})
    connection.execute(samples.insert().values(experiment_id=new.id), rows)
    return True


# A quote inside a user's text is escaped, so only a field can match.
_SIMULATOR_FAILED = trials.c.output.contains('"ending":"simulator_failed"')


class Runs:
    def __init__(self, database: Database, refresh: Callable[[], None]) -> None:
        """`refresh` brings runs that are built from traces up to date."""
        self._database, self._refresh = database, refresh

    def add(self, info: RunInfo, replace: bool = False) -> None:
        """Store a new run.

        One that rescores another starts with its answers, its random sample, and the scores that need no judge.
        """
        with self._database.writing() as connection:
            _add(connection, info, replace)

    def join(self, info: RunInfo, replace: bool) -> RunInfo:
        """Add a run, or return the stored one if another process has already added a run with its id."""
        with self._database.writing() as connection:
            if first := run_where(connection, experiments.c.id == info.id):
                return first
            _add(connection, info, replace)
            return info

    def swap(self, new: RunInfo, name: str) -> RunInfo:
        """Give a replacement the name of the run that it replaces."""
        with self._database.writing() as connection:
            if not run_where(connection, experiments.c.id == new.id):
                raise ChiduError(
                    Phrase(
                        f"Another process has begun to replace the run {name!r} too.",
                        f"另一个进程也已开始替换运行 {name!r}。",
                    )
                )
            old = run_where(connection, experiments.c.name == name)
            return take_over(connection, new, old) if old else rename(connection, new, name)

    def discard(self, info: RunInfo) -> None:
        with self._database.writing() as connection:
            discard(connection, info)

    def update(self, info: RunInfo) -> None:
        with self._database.writing() as connection:
            save(connection, info)

    def find(self, name: str) -> RunInfo | None:
        check_name(name)
        self._refresh()
        with self._database.reading() as connection:
            return run_where(connection, experiments.c.name == name)

    def get(self, name: str) -> RunInfo:
        if info := self.find(name):
            return info
        runs = self.all()
        if member := next((it for it in runs if it.sweep and it.sweep.name == name), None):
            raise NotFoundError(_IS_A_SWEEP.fill(name=name, example=member.name))
        names = [name for it in runs for name in (it.name, it.sweep and it.sweep.name) if name]
        raise not_found(Phrase("experiment", "运行"), name, names, "chidu list")

    def all(self) -> list[RunInfo]:
        """List the stored runs, newest first."""
        self._refresh()
        with self._database.reading() as connection:
            bodies = connection.scalars(sa.select(experiments.c.body).order_by(experiments.c.created_at.desc()))
            return [RunInfo.model_validate_json(body) for body in bodies]

    def progress(self, info: RunInfo) -> RunProgress:
        of_trials = sa.select(sa.func.count(), sa.func.count(trials.c.error))
        of_scores = sa.select(sa.func.count(), sa.func.count().filter(scores.c.status == "failed"))
        with self._database.reading() as connection:
            made, errors = connection.execute(of_trials.where(trials.c.experiment_id == info.id)).one()
            scored, failed = connection.execute(of_scores.where(scores.c.experiment_id == info.id)).one()
        return RunProgress(made, errors, info.planned_scores - scored, failed)

    def running(self, info: RunInfo | SweepInfo) -> contextlib.AbstractContextManager[None]:
        """While this is entered, every process that uses the store sees the run or the sweep as running."""
        return self._database.holding(f"run {info.id}")

    def is_running(self, info: RunInfo) -> bool:
        if info.judge.name == LANGSMITH:  # Its SDK works elsewhere, and never says that it has stopped.
            return time.time() - self.last_saved(info) < _QUIET_SECONDS
        return any(self._database.is_held(f"run {it.id}") for it in (info, info.sweep) if it)

    def state(self, info: RunInfo) -> tuple[RunState, RunProgress]:
        # Asked first, or a run that ends between the two questions would read as interrupted.
        is_running, progress = self.is_running(info), self.progress(info)
        return progress.state(is_running, info.was_stopped), progress

    def has_verdicts(self, info: RunInfo) -> bool:
        judged = sa.exists().where(findings.c.experiment_id == info.id, findings.c.key.is_not(None), ~findings.c.failed)
        return bool(self._database.scalar(sa.select(judged)))

    def with_trace(self, trace_id: str) -> list[tuple[RunInfo, Case, int]]:
        """The run, case and repeat of each trial that the trace belongs to."""
        query = sa.select(experiments.c.body, *trials.c["position", "repeat"]).join_from(trials, experiments)
        found = []
        with self._database.reading() as connection:
            for body, position, repeat in connection.execute(query.where(trials.c.trace_id == trace_id)).all():
                info = RunInfo.model_validate_json(body)
                case = cases_at(connection, info.dataset, [position])[position]
                found.append((info, info.as_scored(case), repeat))
        return found

    def last_saved(self, info: RunInfo) -> float:
        saved_at = self._database.scalar(sa.select(experiments.c.saved_at).where(experiments.c.id == info.id))
        return saved_at or info.created_at.timestamp()

    def spend(self, info: RunInfo) -> Spend:
        with self._database.reading() as connection:
            bodies = connection.scalars(sa.select(spending.c.body).where(spending.c.experiment_id == info.id))
            return sum(map(Spend.model_validate_json, bodies), Spend())

    def forget_app_errors(self, info: RunInfo) -> None:
        """Delete the trials on which the app failed, with their verdicts and scores, so that they are made again."""
        self._forget_trials(info, trials.c.error.is_not(None))

    def failed_simulations(self, info: RunInfo) -> int:
        count = sa.select(sa.func.count()).where(trials.c.experiment_id == info.id, _SIMULATOR_FAILED)
        return int(self._database.scalar(count))

    def forget_failed_simulations(self, info: RunInfo) -> None:
        """Delete the trials in which the simulated user failed, so that they are played again."""
        self._forget_trials(info, _SIMULATOR_FAILED)

    def _forget_trials(self, info: RunInfo, condition: sa.ColumnElement[bool]) -> None:
        with self._database.writing() as connection:
            if connection.execute(trials.delete().where(trials.c.experiment_id == info.id, condition)).rowcount:
                connection.execute(outlines.delete().where(outlines.c.experiment_id == info.id))

    def trial_records(self, info: RunInfo, positions: Collection[int] | None = None) -> Iterator[TrialRecord]:
        """The planned trials of these cases, or of all, in the dataset's order, a page at a time."""
        wanted: Sequence[int] = range(info.dataset.size) if positions is None else sorted(positions)
        for start in range(0, len(wanted), PAGE):
            with self._database.reading() as connection:
                page = records_at(connection, info, wanted[start : start + PAGE])
            yield from page


def run_where(connection: sa.Connection, condition: sa.ColumnElement[bool]) -> RunInfo | None:
    body = connection.scalar(sa.select(experiments.c.body).where(condition))
    return RunInfo.model_validate_json(body) if body else None


def runs_of_sweep(connection: sa.Connection, name: str) -> list[RunInfo]:
    # Spares parsing every run. A quote inside a user's text is escaped, so only a field can match.
    in_a_sweep = sa.select(experiments.c.body).where(experiments.c.body.contains('"sweep":{'))
    runs = map(RunInfo.model_validate_json, connection.scalars(in_a_sweep))
    numbered = [(it.sweep.number, it) for it in runs if it.sweep and it.sweep.name == name]
    return [it for _, it in sorted(numbered, key=lambda pair: pair[0])]


def run_row(info: RunInfo) -> dict[str, object]:
    return {
        "id": info.id,
        "name": info.name,
        "version_id": info.dataset.id,
        "created_at": info.created_at.astimezone(UTC).isoformat(),
        "body": info.to_json(),
    }


def _add(connection: sa.Connection, info: RunInfo, replace: bool) -> None:
    check_name(info.name)
    same_name = experiments.c.name == info.name
    if old := run_where(connection, same_name):
        if not replace:
            raise ChiduError(
                Phrase(
                    f"Another process has just started a run named {info.name!r}.",
                    f"另一个进程刚刚启动了名为 {info.name!r} 的运行。",
                )
            )
        discard(connection, old)
    connection.execute(experiments.insert(), run_row(info))
    if info.answers_from:
        _copy_answers(connection, info)


def _copy_answers(connection: sa.Connection, info: RunInfo) -> None:
    source = run_where(connection, experiments.c.id == info.answers_from)
    if source is None:
        raise ChiduError(Phrase("The run to rescore has just been replaced.", "要重新评分的运行刚刚被替换了。"))
    unchanged = [it.name for it in source.metrics if it in info.metrics]
    kept = [it.name for it in info.metrics if it.name in unchanged and not it.uses_judge]
    for table, wanted in ((trials, sa.true()), (samples, sa.true()), (scores, scores.c.metric.in_(kept))):
        rest = [column for column in table.columns if column.name != "experiment_id"]
        rows = sa.select(sa.literal(info.id), *rest).where(table.c.experiment_id == info.answers_from, wanted)
        connection.execute(table.insert().from_select([table.c.experiment_id, *rest], rows))


class SummaryRows:
    def __init__(self, database: Database) -> None:
        self._database = database

    def cache_key(self, info: RunInfo, method: str) -> str:
        """Return the cached summary's key, which changes with every commit to the run.

        `method` identifies the code that computes the summary.
        """
        saved_at = self._database.scalar(sa.select(experiments.c.saved_at).where(experiments.c.id == info.id))
        return summary_key(info, method, saved_at)

    def part(self, info: RunInfo, key: str, name: str) -> bytes | None:
        current = sa.select(outlines.c[name]).where(outlines.c.experiment_id == info.id, outlines.c.stamp == key)
        found: bytes | None = self._database.scalar(current)
        return found

    def put(self, info: RunInfo, key: str, parts: dict[str, bytes]) -> None:
        with self._database.writing() as connection:
            row = {"experiment_id": info.id, "stamp": key, **parts}
            connection.execute(self._database.insert_or_replace(outlines), row)


def summary_key(info: RunInfo, method: str, saved_at: float | None) -> str:
    return digest(method, info.model_dump_json(exclude={"name", "note", "archived", "sweep"}), saved_at)

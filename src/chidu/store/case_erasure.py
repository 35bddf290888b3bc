"""Find the cases that were made from traces, and erase them from every version and every run.

This is the one change that a stored version ever undergoes.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import sqlalchemy as sa
from pydantic_core import to_json

from chidu.datasets.merging import LATER_TRACES, TRACED_ANSWER, sources_of, traces_of
from chidu.errors import ConflictError
from chidu.i18n import Phrase
from chidu.models.case import Case, CaseSet, example_id
from chidu.models.label import Subject
from chidu.models.run import DatasetVersion, RunInfo
from chidu.models.trace import EVALUATORS_PROJECT, plain_id
from chidu.models.verdict import REPLY_TYPES
from chidu.store import tables
from chidu.store.database import Database, in_parts
from chidu.store.datasets import all_cases, content_digest, has_the_id, put_cases, versions_of
from chidu.store.langsmith.projects import LangSmithProject
from chidu.store.runs import save
from chidu.store.tables import cases, dataset_cases, dataset_versions, experiments, findings, labels, trials, verdicts

_UUID = re.compile("[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_IS_RUNNING = Phrase(
    "The run {name!r} is using a case that would be erased, so nothing was. Wait for it, or stop it.",
    "运行 {name!r} 正在使用将被清除的用例，因此没有清除任何内容。请等它结束，或先中止它。",
)


@dataclass(frozen=True)
class TracedCase:
    dataset: str
    id: str
    question: str
    only_linked: bool
    """It was there before the trace, which added just a link and the app's answer. Only those are erased."""


def traced_cases(connection: sa.Connection, trace_ids: Collection[str]) -> list[TracedCase]:
    if not trace_ids:
        return []
    marked = connection.execute(
        sa.select(cases).where(cases.c.body.contains("trace_id") | cases.c.body.contains("source_run_id"))
    )
    parsed = ((digest, Case.model_validate_json(body)) for digest, body in marked)
    linked = {digest: case for digest, case in parsed if any(it in trace_ids for it in sources_of(case.metadata))}
    held = sa.select(dataset_versions.c.name, dataset_cases.c.digest).join_from(dataset_cases, dataset_versions)
    found = {}
    for digests in in_parts(linked):
        for name, digest in connection.execute(held.where(dataset_cases.c.digest.in_(digests)).distinct()).all():
            case = linked[digest]
            origin = sources_of(_first_form(connection, name, case).metadata)[:1]
            found[name, case.id] = TracedCase(name, case.id, case.question, not origin or origin[0] not in trace_ids)
    return [found[it] for it in sorted(found)]


def _first_form(connection: sa.Connection, dataset: str, case: Case) -> Case:
    """The case in the first version that had it. A file may have used its id for another question before."""
    query = sa.select(cases.c.body).select_from(cases).join(dataset_cases).join(dataset_versions)
    query = query.where(dataset_versions.c.name == dataset, has_the_id(case.id))
    forms = map(Case.model_validate_json, connection.scalars(query.order_by(dataset_versions.c.number)).all())
    return next(it for it in forms if it.question == case.question or sources_of(it.metadata))


def evaluations_of(connection: sa.Connection, ids: Collection[str]) -> list[str]:
    """The traces of LangSmith's evaluators that name any of these runs or examples, and so hold a copy of them."""
    theirs = sa.select(tables.traces.c.id).where(tables.traces.c.project == EVALUATORS_PROJECT)
    steps = sa.select(*tables.spans.c["trace_id", "body"]).where(tables.spans.c.trace_id.in_(theirs))
    wanted = set(ids)
    rows = connection.execute(steps) if wanted else ()
    return list({it for it, body in rows if not wanted.isdisjoint(map(plain_id, _UUID.findall(body)))})


def judges_quoting(connection: sa.Connection, found: Sequence[TracedCase]) -> list[str]:
    questions = [to_json(it.question).decode() for it in found if not it.only_linked]
    judges = connection.execute(sa.select(*tables.judges.c["name", "body"])) if questions else ()
    return sorted({name for name, body in judges if any(it in body for it in questions)})


def erase_cases(
    database: Database,
    connection: sa.Connection,
    found: Sequence[TracedCase],
    trace_ids: set[str],
    is_running: Callable[[RunInfo], bool],
) -> list[str]:
    """Returns the ids of the traces that runs made of the erased cases, which have to go too."""
    by_dataset: defaultdict[str, dict[str, TracedCase]] = defaultdict(dict)
    for it in found:
        by_dataset[it.dataset][it.id] = it
    of_trials, erased = list[str](), list[Case]()
    for name, wanted in by_dataset.items():
        for version in versions_of(connection, name):
            before = all_cases(connection, version)
            after = [_erased(it, wanted[it.id], trace_ids) if it.id in wanted else it for it in before]
            if after != before:
                erased += [old for old, new in zip(before, after, strict=True) if new is None]
                of_trials += _rewrite(database, connection, version, after, is_running)
        examples = [example_id(it.id, name).hex for it in wanted.values() if not it.only_linked]
        for ids in in_parts(examples):  # What LangSmith's `evaluate()` sent may not be a run yet.
            of_trials += connection.scalars(sa.select(tables.traces.c.id).where(tables.traces.c.example_id.in_(ids)))
        of_trials += evaluations_of(connection, examples)
    unused = sa.except_(sa.select(cases.alias().c.digest), sa.select(dataset_cases.c.digest))
    connection.execute(cases.delete().where(cases.c.digest.in_(unused)))
    if erased:
        _delete_labels(connection, erased)
        _delete_verdicts_of_no_run(connection)
    return of_trials


def _erased(case: Case, found: TracedCase, trace_ids: set[str]) -> Case | None:
    links, sources = traces_of(case.metadata), sources_of(case.metadata)
    if not found.only_linked and (case.question == found.question or trace_ids.intersection(sources[:1])):
        return None
    if not trace_ids.intersection(links):
        return case
    left = [it for it in links if it not in trace_ids]
    metadata = {name: it for name, it in case.metadata.items() if name not in ("trace_id", LATER_TRACES)}
    if links[0] in trace_ids and TRACED_ANSWER in metadata:
        metadata[TRACED_ANSWER] = None
    metadata |= {name: it for name, it in (("trace_id", "".join(left[:1])), (LATER_TRACES, " ".join(left[1:]))) if it}
    return case.model_copy(update={"metadata": metadata})


def _rewrite(
    database: Database,
    connection: sa.Connection,
    old: DatasetVersion,
    after: Sequence[Case | None],
    is_running: Callable[[RunInfo], bool],
) -> list[str]:
    """Put these cases in a version's place, and drop its runs' trials where there is None."""
    kept = [it for it in after if it]
    digest, size = content_digest(CaseSet(kept, old.answers_may_be_references))
    changes = {"digest": digest, "size": size}
    connection.execute(dataset_versions.update().where(dataset_versions.c.id == old.id), changes)
    connection.execute(dataset_cases.delete().where(dataset_cases.c.version_id == old.id))
    put_cases(database, connection, old.id, kept)

    projects = tables.langsmith_sessions
    for body in connection.scalars(sa.select(projects.c.body).where(projects.c.dataset.is_not(None))).all():
        if (project := LangSmithProject.model_validate_json(body)).dataset and project.dataset.id == old.id:
            project = project.model_copy(update={"dataset": project.dataset.model_copy(update=changes)})
            connection.execute(projects.update().where(projects.c.id == project.id), {"body": project.to_json()})

    holes, of_trials = [at for at, it in enumerate(after) if it is None], list[str]()
    for body in connection.scalars(sa.select(experiments.c.body).where(experiments.c.version_id == old.id)).all():
        if is_running(run := RunInfo.model_validate_json(body)):
            raise ConflictError(_IS_RUNNING.fill(name=run.name))
        save(connection, run.model_copy(update={"dataset": run.dataset.model_copy(update=changes)}))
        connection.execute(tables.outlines.delete().where(tables.outlines.c.experiment_id == run.id))
        of_trials += _drop_trials(connection, run, holes)
        if not kept:
            connection.execute(experiments.delete().where(experiments.c.id == run.id))
    return of_trials


def _drop_trials(connection: sa.Connection, run: RunInfo, holes: Sequence[int]) -> list[str]:
    """Delete the trials at these positions, and move the later ones up."""
    if not holes:
        return []
    gone = trials.delete().where(trials.c.experiment_id == run.id, trials.c.position.in_(holes))
    trace_ids = list(filter(None, connection.scalars(gone.returning(trials.c.trace_id))))
    # By way of negative positions, so that no two trials ever share one.
    for moved_by, (hole, following) in enumerate(zip(holes, [*holes[1:], run.dataset.size], strict=True), 1):
        _move(connection, run, hole + 1, following - 1, moved_by - 1)
    _move(connection, run, -run.dataset.size, -1, -1)
    return trace_ids


def _move(connection: sa.Connection, run: RunInfo, first: int, last: int, offset: int) -> None:
    """Move each trial in a range from its position to `offset` minus that. Its key cannot be updated in place."""

    def within(table: sa.Table) -> sa.ColumnElement[bool]:
        return (table.c.experiment_id == run.id) & table.c.position.between(first, last)

    moved = [offset - it if it is trials.c.position else it for it in trials.c]
    connection.execute(trials.insert().from_select(trials.c.keys(), sa.select(*moved).where(within(trials))))
    for table in (findings, tables.scores, tables.samples):
        connection.execute(table.update().where(within(table)).values(position=offset - table.c.position))
    connection.execute(trials.delete().where(within(trials)))


def _delete_labels(connection: sa.Connection, erased: Sequence[Case]) -> None:
    asked = {(it.question, it.history) for it in erased}
    shown = sa.select(*labels.c["metric", "key", "subject"]).where(labels.c.subject.is_not(None))
    for metric, key, body in connection.execute(shown).all():
        if ((subject := Subject.model_validate_json(body)).question, subject.history) in asked:
            connection.execute(labels.delete().where(labels.c.metric == metric, labels.c.key == key))


def _delete_verdicts_of_no_run(connection: sa.Connection) -> None:
    """The cache cannot tell what a verdict was about, and a run of the case may have been deleted before it."""
    openings = {f'{{"{next(iter(it.model_fields))}":' for it in REPLY_TYPES.values()}
    is_a_verdict = sa.or_(*(verdicts.c.body.startswith(it, autoescape=True) for it in openings))
    unused = sa.except_(sa.select(verdicts.alias().c.body), sa.select(findings.c.body))
    connection.execute(
        verdicts.delete().where(verdicts.c.trace_id.is_(None), is_a_verdict, verdicts.c.body.in_(unused))
    )

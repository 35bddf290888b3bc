"""chidu trace list | show | feedback | add | prune, and chidu rule add | list | remove"""

import dataclasses
import shlex
import time
from typing import Annotated

import typer

from chidu.cli.command import AsJson, command
from chidu.cli.output import print_document, print_json, print_note
from chidu.config import Config
from chidu.errors import ChiduError
from chidu.i18n import Phrase

app = typer.Typer(help="Find traces, and turn them into cases.", no_args_is_help=True)

TraceTags = Annotated[list[str] | None, typer.Option("--tag", metavar="TAG", help="Only traces with this tag.")]
ScoreFilters = Annotated[
    list[str] | None, typer.Option("--score", metavar="FILTER", help="Only those scored so, such as 'faithfulness<1'.")
]
WithError = Annotated[
    bool | None, typer.Option("--error/--no-error", help="Only those in which a step failed, or none did.")
]
_Id = Annotated[str, typer.Argument(metavar="ID", help="The trace's id, or its first six or more digits.")]
_When = Annotated[str | None, typer.Option(metavar="TIME", help="An ISO time, or an age such as 30m, 24h or 7d.")]
_RECORDED = Phrase("Recorded.", "已记录。")
_ADDED = Phrase("The case {case} is in {version}.", "用例 {case} 已加入 {version}。")
_RUN_IT = Phrase("To run with it: chidu run {version}", "运行包含它的版本：chidu run {version}")
_FILE_UNTOUCHED = Phrase(
    "That is the store's copy. chidu never edits {file}, and a run of the file lacks the case until you put it there.",
    "这是库中的副本。chidu 不会改动 {file}；在你把该用例写入文件之前，直接运行文件不会包含它。",
)
_PRUNED = Phrase("Pruned {count} trace(s).", "已清理 {count} 条链路。")

rule_app = typer.Typer(help="Have `chidu serve` score traces as they arrive.", no_args_is_help=True)

_RuleName = Annotated[str, typer.Argument(metavar="NAME")]


@app.command("list")
@command
def list_traces(
    config: Config,
    text: Annotated[str | None, typer.Argument(metavar="[TEXT]", help="Words in any input, output or chunk.")] = None,
    project: Annotated[str | None, typer.Option(metavar="NAME")] = None,
    with_tags: TraceTags = None,
    scores: ScoreFilters = None,
    error: WithError = None,
    session: Annotated[str | None, typer.Option(metavar="ID")] = None,
    since: _When = None,
    until: _When = None,
    limit: Annotated[int, typer.Option(metavar="N")] = 20,
    offset: Annotated[int, typer.Option(metavar="N")] = 0,
    as_json: AsJson = False,
) -> None:
    """Search traces, newest first."""
    from pydantic_core import to_jsonable_python

    from chidu.api.traces import search_traces
    from chidu.report.trace_view import search_notes, trace_list
    from chidu.store import Store

    page = search_traces(
        text,
        project=project,
        tags=with_tags or (),
        scores=scores or (),
        error=error,
        session=session,
        since=since,
        until=until,
        limit=limit,
        offset=offset,
        db=config.db,
    )
    language = config.language
    with Store(config.db) as store:
        notes = list(search_notes(store, page, project, scores or ()))
    if as_json:
        for note in notes:
            print_note(note.say(language))
        print_json(to_jsonable_python(page))
    else:
        print_document(trace_list(page, notes, language))


@app.command("show")
@command
def show_trace(
    config: Config,
    trace_id: _Id,
    full: Annotated[bool, typer.Option("--full", help="With every step's input and output.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show a trace's answer, scores and steps."""
    from pydantic_core import to_jsonable_python

    from chidu.adapters.traces import TraceTree
    from chidu.api.traces import get_trace
    from chidu.report.trace_view import trace_document

    trace = get_trace(trace_id, db=config.db)
    if as_json:
        print_json(to_jsonable_python(trace))
    else:
        print_document(trace_document(TraceTree(trace.spans), trace.scores, config.language, full))


@app.command("feedback")
@command
def add_feedback(
    config: Config,
    trace_id: _Id,
    value: Annotated[float | None, typer.Option(metavar="NUMBER", help="Such as 1 for good and 0 for bad.")] = None,
    comment: Annotated[str, typer.Option(metavar="TEXT")] = "",
    name: Annotated[str, typer.Option("--name", metavar="NAME")] = "feedback",
) -> None:
    """Record what someone thought of an answer."""
    from chidu.api.tracing import feedback_score
    from chidu.models.trace import Batch
    from chidu.store import Store
    from chidu.utils.system import storable

    language = config.language
    with Store(config.db) as store:
        store.traces.add(
            Batch(scores=[feedback_score(store.traces.summary(trace_id).id, name, value, storable(comment))])
        )
    print(_RECORDED.say(language))


@app.command("add")
@command
def add_to_dataset(
    config: Config,
    trace_id: _Id,
    into: Annotated[str, typer.Option("--dataset", metavar="NAME", help="A stored dataset, or a new one.")],
    reference: Annotated[str | None, typer.Option(metavar="TEXT", help="The right answer.")] = None,
    question: Annotated[str | None, typer.Option(metavar="TEXT", help="[default: the trace's own]")] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Overwrite the reference that the case has.")] = False,
) -> None:
    """Add a trace to a dataset, as its next version."""
    from chidu.api.traces import add_trace, stored_name
    from chidu.runner.plan import names_a_file
    from chidu.store import Store

    language = config.language
    with Store(config.db) as store:
        version, case_id, _ = add_trace(store, trace_id, stored_name(store, into), reference, question, replace=replace)
    print(_ADDED.say(language, case=case_id, version=version))
    if names_a_file(version.name):
        print(_FILE_UNTOUCHED.say(language, file=into))
    print(_RUN_IT.say(language, version=shlex.quote(str(version))))


@app.command("prune")
@command
def prune(
    config: Config,
    days: Annotated[float, typer.Option(metavar="N", help="Keep this many days.")],
) -> None:
    """Delete older traces, but never one that a dataset or a run refers to."""
    from chidu.store import Store

    if not days >= 0:
        raise ChiduError(
            Phrase(f"--days must be 0 or more, not {days:g}.", f"--days 必须大于或等于 0，不能是 {days:g}。")
        )
    language = config.language
    with Store(config.db) as store:
        print(_PRUNED.say(language, count=store.traces.prune(time.time() - days * 86_400)))


@rule_app.command("add")
@command
def add_rule(
    config: Config,
    name: _RuleName,
    project: Annotated[str, typer.Option(metavar="NAME")] = "default",
    rule_metrics: Annotated[
        str, typer.Option("--metrics", metavar="A,B", help="Built-in metrics.")
    ] = "faithfulness,answer_relevancy,answer_rate",
    sample_rate: Annotated[float, typer.Option(metavar="SHARE", help="Of the matching traces.")] = 1,
    text: Annotated[str | None, typer.Option("--text", metavar="WORDS", help="Only traces with these.")] = None,
    with_tags: TraceTags = None,
    scores: ScoreFilters = None,
    error: WithError = None,
    daily_traces: Annotated[int, typer.Option(metavar="N", help="The most to score in a UTC day.")] = 1000,
    daily_budget: Annotated[
        float | None, typer.Option(metavar="MONEY", help="The most to spend in one, at the server's prices.")
    ] = None,
) -> None:
    """Add a rule, or replace the one of that name. It applies to traces that finish from now on."""
    from chidu.models.base import checked
    from chidu.models.trace import Rule, TraceFilter, check_rule
    from chidu.store import Store

    rule = checked(
        Rule,
        name=name,
        project=project,
        filter=checked(TraceFilter, text=text, tags=with_tags or (), scores=scores or (), error=error),
        sample_rate=sample_rate,
        metrics=[metric for metric in map(str.strip, rule_metrics.split(",")) if metric],
        daily_traces=daily_traces,
        daily_budget=daily_budget,
    )
    check_rule(rule)
    with Store(config.db, create=True) as store:
        store.rules.put(rule)
    list_rules(config)


def list_rules(config: Config, as_json: AsJson = False) -> None:
    """List the rules, with what each has done today."""
    from chidu.report.trace_view import rule_list
    from chidu.store import Store

    rules = []
    if Store.exists(config.db):
        with Store(config.db) as store:
            rules = store.rules.all()
    if as_json:
        print_json({"items": [{"rule": rule.model_dump(), **dataclasses.asdict(day)} for rule, day in rules]})
    else:
        print_document(rule_list(rules, config.language))


rule_app.command("list")(command(list_rules))


@rule_app.command("remove")
@command
def remove_rule(
    config: Config,
    name: _RuleName,
) -> None:
    """Remove a rule. The scores that it gave stay."""
    from chidu.store import Store

    with Store(config.db) as store:
        store.rules.remove(name)
    list_rules(config)

"""chidu trace list | show | feedback | add | prune"""

import shlex
import time
from typing import Annotated

import typer

from chidu.cli import options
from chidu.cli.command import command
from chidu.cli.output import print_document, print_json, print_note
from chidu.core.errors import ChiduError
from chidu.core.language import Phrase

app = typer.Typer(help="Find traces, and turn them into cases.", no_args_is_help=True)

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


@app.command("list")
@command
def list_traces(
    text: Annotated[str | None, typer.Argument(metavar="[TEXT]", help="Words in any input, output or chunk.")] = None,
    project: Annotated[str | None, typer.Option(metavar="NAME")] = None,
    with_tags: options.TraceTags = None,
    scores: options.ScoreFilters = None,
    error: options.WithError = None,
    session: Annotated[str | None, typer.Option(metavar="ID")] = None,
    since: _When = None,
    until: _When = None,
    limit: Annotated[int, typer.Option(metavar="N")] = 20,
    offset: Annotated[int, typer.Option(metavar="N")] = 0,
    db: options.Db = None,
    lang: options.Lang = None,
    as_json: options.AsJson = False,
) -> None:
    """Search traces, newest first."""
    from pydantic_core import to_jsonable_python

    from chidu.api.traces import search_traces
    from chidu.report.locale import choose_language
    from chidu.report.search_notes import search_notes
    from chidu.report.trace_view import trace_list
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
        db=db,
    )
    language = choose_language(lang)
    with Store(db) as store:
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
    trace_id: _Id,
    full: Annotated[bool, typer.Option("--full", help="With every step's input and output.")] = False,
    db: options.Db = None,
    lang: options.Lang = None,
    as_json: options.AsJson = False,
) -> None:
    """Show a trace's answer, scores and steps."""
    from pydantic_core import to_jsonable_python

    from chidu.api.traces import get_trace
    from chidu.report.locale import choose_language
    from chidu.report.trace_view import trace_document
    from chidu.shapes.traces import TraceTree

    trace = get_trace(trace_id, db=db)
    if as_json:
        print_json(to_jsonable_python(trace))
    else:
        print_document(trace_document(TraceTree(trace.spans), trace.scores, choose_language(lang), full))


@app.command("feedback")
@command
def add_feedback(
    trace_id: _Id,
    value: Annotated[float | None, typer.Option(metavar="NUMBER", help="Such as 1 for good and 0 for bad.")] = None,
    comment: Annotated[str, typer.Option(metavar="TEXT")] = "",
    name: Annotated[str, typer.Option("--name", metavar="NAME")] = "feedback",
    db: options.Db = None,
    lang: options.Lang = None,
) -> None:
    """Record what someone thought of an answer."""
    from chidu.api.tracing import feedback_score
    from chidu.core.encoding import storable
    from chidu.core.span import Batch
    from chidu.report.locale import choose_language
    from chidu.store import Store

    language = choose_language(lang)
    with Store(db) as store:
        store.traces.add(
            Batch(scores=[feedback_score(store.traces.summary(trace_id).id, name, value, storable(comment))])
        )
    print(_RECORDED.say(language))


@app.command("add")
@command
def add_to_dataset(
    trace_id: _Id,
    into: Annotated[str, typer.Option("--dataset", metavar="NAME", help="A stored dataset, or a new one.")],
    reference: Annotated[str | None, typer.Option(metavar="TEXT", help="The right answer.")] = None,
    question: Annotated[str | None, typer.Option(metavar="TEXT", help="[default: the trace's own]")] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Overwrite the reference that the case has.")] = False,
    db: options.Db = None,
    lang: options.Lang = None,
) -> None:
    """Add a trace to a dataset, as its next version."""
    from chidu.api.trace_cases import add_trace, stored_name
    from chidu.report.locale import choose_language
    from chidu.runner.sources import names_a_file
    from chidu.store import Store

    language = choose_language(lang)
    with Store(db) as store:
        version, case_id, _ = add_trace(store, trace_id, stored_name(store, into), reference, question, replace=replace)
    print(_ADDED.say(language, case=case_id, version=version))
    if names_a_file(version.name):
        print(_FILE_UNTOUCHED.say(language, file=into))
    print(_RUN_IT.say(language, version=shlex.quote(str(version))))


@app.command("prune")
@command
def prune(
    days: Annotated[float, typer.Option(metavar="N", help="Keep this many days.")],
    db: options.Db = None,
    lang: options.Lang = None,
) -> None:
    """Delete older traces, but never one that a dataset or a run refers to."""
    from chidu.report.locale import choose_language
    from chidu.store import Store

    if not days >= 0:
        raise ChiduError(f"--days must be 0 or more, not {days:g}.")
    language = choose_language(lang)
    with Store(db) as store:
        print(_PRUNED.say(language, count=store.traces.prune(time.time() - days * 86_400)))

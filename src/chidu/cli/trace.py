"""chidu trace list | show | conversations | topics | feedback | add | delete | prune"""

import shlex
import time
from typing import Annotated, Any

import typer

from chidu.cli.command import AsJson, command
from chidu.cli.output import print_document, print_json, print_note
from chidu.config import Config
from chidu.errors import ChiduError
from chidu.i18n import Phrase

app = typer.Typer(help="Find traces, turn them into cases, and erase them.", no_args_is_help=True)

TraceTags = Annotated[list[str] | None, typer.Option("--tag", metavar="TAG", help="Only traces with this tag.")]
ScoreFilters = Annotated[
    list[str] | None, typer.Option("--score", metavar="FILTER", help="Only those scored so, such as 'faithfulness<1'.")
]
WithError = Annotated[
    bool | None, typer.Option("--error/--no-error", help="Only those in which a step failed, or none did.")
]
_Id = Annotated[str, typer.Argument(metavar="ID", help="The trace's id, or its first six or more digits.")]
_User = Annotated[str | None, typer.Option(metavar="ID", help="Only this user's.")]
_Disliked = Annotated[bool, typer.Option("--disliked", help="Only those with a thumbs-down.")]
_Project = Annotated[str | None, typer.Option(metavar="NAME")]
When = Annotated[str | None, typer.Option(metavar="TIME", help="An ISO time, or an age such as 30m, 24h or 7d.")]
_RECORDED = Phrase("Recorded.", "已记录。")
_ADDED = Phrase("The case {case} is in {version}.", "用例 {case} 已加入 {version}。")
_RUN_IT = Phrase("To run with it: chidu run {version}", "运行包含它的版本：chidu run {version}")
_FILE_UNTOUCHED = Phrase(
    "That is the store's copy. chidu never edits {file}, and a run of the file lacks the case until you put it there.",
    "这是库中的副本。chidu 不会改动 {file}；在你把该用例写入文件之前，直接运行文件不会包含它。",
)
_PRUNED = Phrase("Pruned {count} trace(s).", "已清理 {count} 条链路。")

_TOPIC_ADDED = Phrase(
    "Added {added} case(s) to {version}, tagged to-review; it had {known} of the questions already. They have no "
    "reference yet: write those in the workbench, or in an export.",
    "已向 {version} 添加 {added} 个用例，标签为 to-review；另有 {known} 个问题原本就有。"
    "这些用例还没有参考答案，请在工作台或导出的文件中填写。",
)
_NEEDS_BOTH = Phrase("--add and --dataset go together.", "--add 和 --dataset 必须同时使用。")
_NOT_CONFIRMED = Phrase(
    "Nothing was deleted. Pass --yes to delete for good.", "没有删除任何内容。加 --yes 才会永久删除。"
)


@app.command("list")
@command
def list_traces(
    config: Config,
    text: Annotated[str | None, typer.Argument(metavar="[TEXT]", help="Words in any input, output or chunk.")] = None,
    project: _Project = None,
    with_tags: TraceTags = None,
    scores: ScoreFilters = None,
    error: WithError = None,
    session: Annotated[str | None, typer.Option(metavar="ID")] = None,
    user: _User = None,
    disliked: _Disliked = False,
    since: When = None,
    until: When = None,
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
        user=user,
        disliked=disliked,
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


@app.command("conversations")
@command
def conversations(
    config: Config,
    session: Annotated[str | None, typer.Argument(metavar="[SESSION]", help="Show this one as a dialogue.")] = None,
    project: _Project = None,
    user: _User = None,
    disliked: _Disliked = False,
    scores: ScoreFilters = None,
    since: When = None,
    limit: Annotated[int | None, typer.Option(metavar="N", help="[default: 20 conversations, or 1000 turns]")] = None,
    offset: Annotated[int, typer.Option(metavar="N")] = 0,
    as_json: AsJson = False,
) -> None:
    """List the conversations in which some turn matches, or show one with each turn's scores and feedback."""
    from pydantic_core import to_jsonable_python

    from chidu.api.conversations import open_conversation
    from chidu.api.traces import trace_query
    from chidu.report.case_view import ANSWER, ERROR, QUESTION
    from chidu.report.trace_view import conversation_list, dialogue
    from chidu.store import Store

    paging: dict[str, Any] = {"limit": (20 if session is None else 1000) if limit is None else limit, "offset": offset}
    query = trace_query(
        session=session, project=project, user=user, disliked=disliked, scores=scores or (), since=since, **paging
    )
    with Store(config.db) as store:
        if session is None:
            found: object = (page := store.conversations.search(query))
            document = conversation_list(page, config.language)
        else:
            found = opened = open_conversation(store, query)
            turns = [
                (it.trace.id, [(QUESTION, it.question), (ANSWER, it.answer), (ERROR, it.error)], it.scores)
                for it in opened.turns
            ]
            document = dialogue(turns, config.language, offset + 1)
    print_json(to_jsonable_python(found)) if as_json else print_document(document)


@app.command("topics")
@command
def topics(
    config: Config,
    project: _Project = None,
    since: When = "7d",
    until: When = None,
    topic: Annotated[
        str | None, typer.Option("--add", metavar="ID", help="Make cases of this topic's questions.")
    ] = None,
    into: Annotated[str | None, typer.Option("--dataset", metavar="NAME", help="The dataset for those.")] = None,
    as_json: AsJson = False,
) -> None:
    """Group the questions that failed, were declined or were disliked. It needs no key."""
    from pydantic_core import to_jsonable_python

    from chidu.api.topics import add_topic_to_dataset, find_topics, topic_with
    from chidu.report.topic_view import topic_list

    if (topic is None) != (into is None):
        raise ChiduError(_NEEDS_BOTH)
    found = find_topics(project, since=since, until=until, db=config.db)
    if topic is None or into is None:
        return print_json(to_jsonable_python(found)) if as_json else print_document(topic_list(found, config.language))
    done = add_topic_to_dataset(topic_with(found, topic), into, db=config.db)
    return print_json(to_jsonable_python(done)) if as_json else print(_TOPIC_ADDED.say(config.language, **vars(done)))


@app.command("feedback")
@command
def add_feedback(
    config: Config,
    trace_id: _Id,
    value: Annotated[float | None, typer.Option(metavar="NUMBER", help="Such as 1 for good and 0 for bad.")] = None,
    comment: Annotated[str, typer.Option(metavar="TEXT")] = "",
    name: Annotated[str, typer.Option("--name", metavar="NAME")] = "feedback",
) -> None:
    """Record what someone thought of an answer. A value replaces the earlier one of that name."""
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


@app.command("delete")
@command
def delete(
    config: Config,
    trace_ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="Traces' ids.")] = None,
    users: Annotated[list[str] | None, typer.Option("--user", metavar="ID", help="All of this user's.")] = None,
    sessions: Annotated[list[str] | None, typer.Option("--session", metavar="ID", help="A whole conversation.")] = None,
    project: Annotated[str | None, typer.Option(metavar="NAME", help="The session's, if several have it.")] = None,
    cases: Annotated[
        bool, typer.Option("--cases", help="Also erase the cases made from them, from every version.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Without it, only show what would go.")] = False,
    as_json: AsJson = False,
) -> None:
    """Erase traces for good, with their scores, feedback, cached verdicts and search entries."""
    from pydantic_core import to_jsonable_python

    from chidu.api.erasing import delete_traces
    from chidu.report.document import Document, Text
    from chidu.report.erasure_view import erasure_lines

    erasure = delete_traces(
        user=users, session=sessions, trace_id=trace_ids, project=project, cases=cases, confirm=yes, db=config.db
    )
    if as_json:
        print_json(to_jsonable_python(erasure))
    else:
        lines = erasure_lines(erasure) + [_NOT_CONFIRMED] * (not yes)
        print_document(Document("", config.language, [Text(it.say(config.language)) for it in lines]))


@app.command("prune")
@command
def prune(
    config: Config,
    days: Annotated[float, typer.Option(metavar="N", help="Keep this many days.")],
) -> None:
    """Delete older traces, except those of runs. The cases that were made from them stay."""
    from chidu.store import Store

    if not days >= 0:
        raise ChiduError(
            Phrase(f"--days must be 0 or more, not {days:g}.", f"--days 必须大于或等于 0，不能是 {days:g}。")
        )
    language = config.language
    with Store(config.db) as store:
        count = store.eraser.prune(time.time() - days * 86_400)
        store.eraser.purge()
    print(_PRUNED.say(language, count=count))

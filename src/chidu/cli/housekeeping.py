"""chidu list | rename | annotate | archive | delete"""

import sys
from typing import Annotated

import typer

from chidu.cli.command import AsJson
from chidu.cli.output import print_document, print_json, print_note
from chidu.config import Config
from chidu.errors import ChiduError
from chidu.i18n import Phrase

Name = Annotated[str, typer.Argument(metavar="NAME", help="A run's or a sweep's name.")]
Names = Annotated[list[str], typer.Argument(metavar="NAME...", help="Runs' or sweeps' names.")]

_RENAMED = Phrase("{name} is now {new}.", "{name} 已改名为 {new}。")
_NOTED, _NOTE_REMOVED = (
    Phrase("Saved the note on {name}.", "已保存 {name} 的备注。"),
    Phrase("Removed the note on {name}.", "已删除 {name} 的备注。"),
)
_ARCHIVED = Phrase(
    "Archived {name}. `chidu list --archived` shows it.", "已归档 {name}，可用 `chidu list --archived` 查看。"
)
_NONE_ARCHIVED = Phrase("Nothing is archived.", "没有已归档的运行。")
_RESTORED = Phrase("{name} is back in the list.", "{name} 已恢复到列表中。")
_WOULD_GO = Phrase(
    "{name}: {runs} run(s) and {trials:,} trial(s), with their scores and traces. Its {labels} label(s) are kept.",
    "{name}：{runs} 次运行、{trials:,} 次作答，及其评分和链路。其中的 {labels} 条人工标注会保留。",
)
_SURE = Phrase("Delete for good?", "确定永久删除吗？")
_NOT_CONFIRMED = Phrase(
    "Nothing was deleted. Pass --yes to delete without being asked.", "没有删除任何内容。加 --yes 可不经确认直接删除。"
)
_DELETED = Phrase("Deleted {name}.", "已删除 {name}。")


def list_runs(
    config: Config,
    archived: Annotated[bool, typer.Option("--archived", help="List the archived ones instead.")] = False,
    as_json: AsJson = False,
) -> None:
    """List stored runs and sweeps, newest first."""
    from chidu.report.listing_view import experiment_list
    from chidu.report.report import describe_experiment
    from chidu.store import Store

    runs = []
    if Store.exists(config.db):
        with Store(config.db) as store:
            runs = [(info, *store.runs.state(info)) for info in store.runs.all() if info.archived == archived]
    if as_json:
        states = [describe_experiment(it) | {"finished": done.finished, "state": state} for it, state, done in runs]
        print_json({"experiments": states})
    elif archived and not runs:
        print(_NONE_ARCHIVED.say(config.language))
    else:
        print_document(experiment_list([(it, state) for it, state, _ in runs], config.language))


def rename(config: Config, name: Name, new: Annotated[str, typer.Argument(metavar="NEW")]) -> None:
    """Give a run or a sweep another name."""
    from chidu.store import Store

    with Store(config.db) as store:
        store.housekeeping.rename(store.housekeeping.find(name), new)
    print_note(_RENAMED.say(config.language, name=name, new=new))


def annotate(config: Config, name: Name, note: Annotated[str, typer.Argument(metavar="NOTE")]) -> None:
    """Write a note on a run or a sweep, in the place of any that it has. An empty one removes it."""
    from chidu.store import Store

    with Store(config.db) as store:
        store.housekeeping.annotate(store.housekeeping.find(name), note)
    print_note((_NOTED if note.strip() else _NOTE_REMOVED).say(config.language, name=name))


def archive(
    config: Config, names: Names, undo: Annotated[bool, typer.Option("--undo", help="Bring them back.")] = False
) -> None:
    """Take runs or sweeps out of the lists and trends. They can still be used by name."""
    from chidu.store import Store

    with Store(config.db) as store:
        for named in [store.housekeeping.find(it) for it in names]:
            store.housekeeping.archive(named, not undo)
            print_note((_RESTORED if undo else _ARCHIVED).say(config.language, name=named.name))


def delete(
    config: Config, names: Names, yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False
) -> None:
    """Delete runs or sweeps for good. People's labels are kept."""
    from chidu.store import Store

    language = config.language
    with Store(config.db) as store:
        chosen = [store.housekeeping.find(it) for it in dict.fromkeys(names)]
        if not yes:
            for it in chosen:
                print_note(_WOULD_GO.say(language, name=it.name, **vars(store.housekeeping.loss(it))))
            if not (sys.stdin.isatty() and typer.confirm(_SURE.say(language), err=True)):
                raise ChiduError(_NOT_CONFIRMED)
        store.housekeeping.delete(*chosen)
    for it in chosen:
        print_note(_DELETED.say(language, name=it.name))

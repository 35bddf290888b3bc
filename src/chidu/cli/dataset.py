"""chidu dataset import | export | list | diff | generate | check | freeze"""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from chidu.cli.command import AsJson, Reports, command
from chidu.cli.output import Status, check_reports, print_document, print_json, print_note, saving
from chidu.config import CheckConfig, Config, GenerateConfig, ImportConfig, RemoteConfig
from chidu.errors import ChiduError
from chidu.i18n import Phrase

app = typer.Typer(help="Generate and check question sets, and keep them in immutable versions.", no_args_is_help=True)

_Dataset = Annotated[str, typer.Argument(metavar="NAME[@VERSION]")]
_File = Annotated[Path, typer.Argument(metavar="FILE", help="CSV, TSV, XLSX, JSON, JSONL or YAML.")]
_IMPORTED = Phrase("Stored {version}: {count} case(s).", "已保存 {version}：{count} 个用例。")
_UNCHANGED = Phrase(
    "Unchanged: {version} already holds these {count} case(s).", "没有变化：{version} 已是这 {count} 个用例。"
)
_DROPPED = Phrase(
    "The file lacks {count} case(s) added or corrected from traces: {questions}. {version} still has them.",
    "文件中缺少 {count} 个从链路添加或更正的用例：{questions}。它们仍保留在 {version} 中。",
)
_KEPT = Phrase(
    "Kept the edits to {count} case(s) that the file does not have: {questions}. --replace undoes them.",
    "已保留文件中没有的、对 {count} 个用例的改动：{questions}。加 --replace 可撤销这些改动。",
)
_FROZEN = Phrase(
    "Added {count} scripted case(s) to {file}, which now holds {total}. To play them: {command}",
    "已向 {file} 添加 {count} 个固定脚本用例，现共 {total} 个。运行方式：{command}",
)
_EXPORTED = Phrase("Wrote {count} case(s) of {version} to {file}.", "已将 {version} 的 {count} 个用例写入 {file}。")


@app.command("import")
@command
def import_dataset(config: ImportConfig) -> None:
    """Store a file as a dataset's next version. Edits made since the file was exported are kept."""
    from chidu.datasets.exports.beir import Beir
    from chidu.datasets.merging import questions_of
    from chidu.datasets.reading import read_cases
    from chidu.store import Store
    from chidu.store.importing import import_file

    language = config.language
    dataset, name, replace = Path(config.data), config.name, config.replace
    cases = read_cases(dataset, **config.reading)
    with Store(config.db, create=True) as store:
        # Importing a file under its own name is how its user gives up the cases that came from traces.
        file = Path(beir.name) if (beir := Beir.at(dataset)) else dataset
        is_its_own, name = name == file.name, file.stem if name is None else name
        version, is_new, edits = import_file(store.database, name, cases, replace=replace, lets_traces_go=is_its_own)
        if edits:
            print_note(_KEPT.say(language, count=len(edits.kept), questions=questions_of(edits.kept)))
        elif is_new and version.number > 1:
            earlier = store.datasets.versions(version.name)[version.number - 2]
            if dropped := store.datasets.traced_beyond(earlier, cases):
                print_note(_DROPPED.say(language, count=len(dropped), questions=questions_of(dropped), version=earlier))
    for note in cases.notes:
        print_note(note.say(language))
    print((_IMPORTED if is_new else _UNCHANGED).say(language, version=version, count=version.size))


@app.command("export")
@command
def export_dataset(
    config: RemoteConfig,
    stored: _Dataset,
    file: _File,
) -> None:
    """Write a dataset to a file; by default its latest version."""
    from chidu.datasets.writing import write_cases
    from chidu.runner.plan import open_dataset

    language, source = config.language, open_dataset(stored, config)
    write_cases(source.cases, file)
    for note in source.origin:
        print_note(note.say(language))
    print(_EXPORTED.say(language, version=source, count=sum(1 for _ in source.cases.cases), file=file))


@app.command("list")
@command
def list_datasets(
    config: Config,
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="List every version of this dataset.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the datasets, or one dataset's versions."""
    from chidu.report.listing_view import dataset_list
    from chidu.store import Store

    versions = []
    if name or Store.exists(config.db):
        with Store(config.db) as store:
            versions = store.datasets.versions(store.datasets.get(name).name) if name else store.datasets.latest()
    if as_json:
        rows = [
            {"name": it.name, "version": it.number, "cases": it.size, "created_at": it.created_at.isoformat()}
            for it in versions
        ]
        print_json({"datasets": rows})
    else:
        print_document(dataset_list(versions, config.language))


@app.command("diff")
@command
def diff_datasets(
    config: Config,
    first: _Dataset,
    second: Annotated[str | None, typer.Argument(metavar="[NAME[@VERSION]]")] = None,
    as_json: AsJson = False,
) -> None:
    """Show the cases added, removed and changed. One version alone is set against the version before it."""
    from chidu.datasets.editing import diff_cases
    from chidu.report.listing_view import dataset_diff
    from chidu.store import Store

    with Store(config.db) as store:
        new = store.datasets.get(second or first)
        if not second and new.number == 1:
            raise ChiduError(
                Phrase(
                    f"{new} is the first version. Name a second dataset to set against it.",
                    f"{new} 是第一个版本。请再指定一个数据集与它比较。",
                )
            )
        old = store.datasets.get(first if second else f"{new.name}@{new.number - 1}")
        diff = diff_cases(store.datasets.cases(old).cases, store.datasets.cases(new).cases)
    if as_json:
        print_json(
            {
                "old": str(old),
                "new": str(new),
                "added": [case.id for case in diff.added],
                "removed": [case.id for case in diff.removed],
                "changed": {change.new.id: change.fields for change in diff.changed},
                "unchanged": diff.unchanged,
            }
        )
    else:
        print_document(dataset_diff(old, new, diff, config.language))


@app.command("generate")
@command
def generate(config: GenerateConfig, as_json: AsJson = False) -> None:
    """Have an LLM, named with --judge, write cases from your documents.

    Run it again to resume. Exits with 0 when done, 2 on bad input, when it had to stop or wrote nothing, and 3 when
    cases are missing because requests failed.
    """
    from chidu.api.datasets import run_generation
    from chidu.utils.threads import blocking

    if config.output is None and config.name is None:
        raise ChiduError(
            Phrase(
                "Say where the cases go: --output cases.xlsx, --name NAME, or both.",
                "请指定用例的去向：--output cases.xlsx、--name NAME，或两者都给。",
            )
        )
    result = blocking(run_generation)(config)
    if as_json:
        for note in (*result.notes, *(f"{path}: {cause}" for path, cause in result.unread.items())):
            print_note(note)
        print_json(result.to_dict())
    else:
        print_document(result.document())
    if not result.finished:
        raise typer.Exit(Status.FAILED_SCORES)
    if not result.cases:
        raise typer.Exit(Status.BAD_INPUT)


@app.command("freeze")
@command
def freeze_conversations(
    config: Config,
    run: Annotated[str, typer.Argument(metavar="RUN", help="A run's name, or an exported FILE.json.")],
    file: _File,
    cases: Annotated[list[str] | None, typer.Option("--case", metavar="ID", help="Only this case's.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Also those that passed.")] = False,
) -> None:
    """Add a run's failed simulated conversations to FILE as scripted cases, which need no LLM to play."""
    from chidu.api.freezing import freeze

    language, frozen = config.language, freeze(run, cases or (), file, everything=everything, db=config.db)
    for note in frozen.notes:
        print_note(note.say(language))
    metrics = ["--metrics", ",".join(frozen.metrics)] if frozen.metrics else []
    again = shlex.join(["chidu", "run", str(file), "--target", "APP", *metrics])
    print(_FROZEN.say(language, count=frozen.added, file=file, total=frozen.total, command=again))


@app.command("check")
@command
def check(config: CheckConfig, reports: Reports = None, as_json: AsJson = False) -> None:
    """Find a question set's faults, and how small a change it can detect.

    Exits with 1 when it has faults, and with 0 when there is only advice.
    """
    from chidu.api.datasets import run_check

    check_reports(reports)
    with saving(result := run_check(config), reports):
        print_json(result.to_dict()) if as_json else result.show()
    if not result:
        raise typer.Exit(Status.FELL_SHORT)

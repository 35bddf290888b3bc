"""chidu dataset generate | check"""

from pathlib import Path
from typing import Annotated

import typer

from chidu.cli import options
from chidu.cli.judge_options import JudgeOptions
from chidu.cli.output import Status, check_reports, print_document, print_json, print_note, saving
from chidu.core.errors import ChiduError


def generate(
    *,
    documents: Annotated[
        list[Path],
        typer.Argument(
            metavar="DOCS...",
            help="Markdown, text, PDF or Word files, folders of them, or a file of your app's chunks.",
        ),
    ],
    cases: Annotated[int, typer.Option(metavar="N", help="How many to write.")] = 30,
    kinds: Annotated[
        str | None, typer.Option(metavar="A,B", help="Of direct, reworded, two-chunk and unanswerable. [default: all]")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="CSV, TSV, XLSX, JSON, JSONL or YAML.")
    ] = None,
    name: Annotated[str | None, typer.Option("--name", metavar="NAME", help="Store the cases as this dataset.")] = None,
    save_chunks: Annotated[
        Path | None,
        typer.Option(metavar="FILE.jsonl", help="Write the chunks for your app to index, and use their ids."),
    ] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Overwrite a file or dataset even if cases or edits are lost.")
    ] = False,
    encoding: options.Encoding = None,
    judging: JudgeOptions,
    budget: options.Budget = None,
    concurrency: Annotated[int, typer.Option(metavar="N", help="Calls in flight to the model.")] = 8,
    fresh: Annotated[bool, typer.Option("--fresh", help="Ask afresh, setting stored replies aside.")] = False,
    db: options.Db = None,
    lang: options.Lang = None,
    as_json: options.AsJson = False,
) -> None:
    """Have an LLM, named with --judge, write cases from your documents.

    Run it again to resume. Exits with 0 when done, 2 on bad input, when it had to stop or wrote nothing, and 3 when
    cases are missing because requests failed.
    """
    from chidu.api.generating import generate_dataset

    if output is None and name is None:
        raise ChiduError("Say where the cases go: --output cases.xlsx, --name NAME, or both.")
    result = generate_dataset(
        documents,
        judge=judging.chosen(default=None),
        cases=cases,
        kinds=kinds,
        output=output,
        name=name,
        save_chunks=save_chunks,
        replace=replace,
        budget=budget,
        concurrency=concurrency,
        fresh=fresh,
        encoding=encoding,
        db=db,
        lang=lang,
        progress=True,
    )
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


def check(
    dataset: Annotated[str | None, typer.Argument(metavar="[DATA]", help="A file, or a stored NAME[@VERSION].")] = None,
    chunks: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Your app's chunks, to check relevant ids against.")
    ] = None,
    columns: options.Columns = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    reports: options.Reports = None,
    db: options.Db = None,
    lang: options.Lang = None,
    as_json: options.AsJson = False,
) -> None:
    """Find a question set's faults, and how small a change it can detect.

    Exits with 1 when it has faults, and with 0 when there is only advice.
    """
    from chidu.api.checking import check_dataset

    if dataset is None:
        raise ChiduError("Name the questions, as in `chidu dataset check cases.xlsx`.")
    check_reports(reports)
    named = options.pairs("--column", columns)
    result = check_dataset(dataset, chunks=chunks, columns=named, sheet=sheet, encoding=encoding, db=db, lang=lang)
    with saving(result, reports):
        print_json(result.to_dict()) if as_json else result.show()
    if not result:
        raise typer.Exit(Status.FELL_SHORT)

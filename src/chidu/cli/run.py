"""chidu run"""

from typing import Annotated

import typer

from chidu.cli import options
from chidu.cli.output import print_report, reserve_stdout

FAILED_SCORES = 3


def run(
    data: Annotated[
        str,
        typer.Argument(metavar="DATA", help="A CSV, TSV, XLSX, JSON, JSONL or YAML file, or a stored NAME[@VERSION]."),
    ],
    target: Annotated[
        str | None,
        typer.Option(
            metavar="FILE.py:NAME", help="Your app, also as MODULE:NAME. Without it, DATA's answers are scored."
        ),
    ] = None,
    name: Annotated[
        str | None,
        typer.Option("--name", metavar="NAME", help="Names the run. An unfinished run of that name resumes."),
    ] = None,
    metrics: Annotated[
        str | None,
        typer.Option(metavar="A,B", help="Built-in names, or FILE.py:NAME for your own. [default: all that apply]"),
    ] = None,
    pass_mark: Annotated[
        list[str] | None, typer.Option(metavar="METRIC=VALUE", help="The value at which a case passes.")
    ] = None,
    judge: options.JudgeName = "local",
    judge_model_dir: options.JudgeModelDir = None,
    repeats: Annotated[int, typer.Option(metavar="K", help="Calls to the app for each case.")] = 1,
    concurrency: Annotated[int, typer.Option(metavar="N", help="Calls in flight to the app, and to the judge.")] = 8,
    timeout: Annotated[float, typer.Option(metavar="SECONDS", help="For one call to the app.")] = 120,
    input_key: Annotated[
        str | None, typer.Option(metavar="KEY", help="Pass the question as {KEY: question}; `messages` for a chat.")
    ] = None,
    column: options.Columns = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    tag: Annotated[list[str] | None, typer.Option(metavar="TEXT", help="A label for the run.")] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Discard the stored run of this name.")] = False,
    resume: Annotated[
        bool, typer.Option("--resume", help="Resume though a change to the app cannot be ruled out.")
    ] = False,
    retry_errors: Annotated[bool, typer.Option("--retry-errors", help="Call the app again where it failed.")] = False,
    db: options.Db = None,
    lang: options.Lang = None,
    as_json: options.AsJson = False,
) -> None:
    """Evaluate an app on a question set.

    Exits with 0 when done, 2 on bad input, 3 when some scores failed.
    """
    from chidu.api.evaluation import evaluate
    from chidu.targets.loading import load

    stdout = reserve_stdout()
    if target and "://" not in target:
        load(target)  # On the main thread, where an app's module may set signal handlers or call asyncio.run.
    report = evaluate(
        data,
        target,
        name=name,
        metrics=metrics,
        pass_marks=options.numbers("--pass-mark", pass_mark),
        judge=judge,
        judge_model_dir=judge_model_dir,
        repeats=repeats,
        concurrency=concurrency,
        timeout=timeout,
        input_key=input_key,
        columns=options.pairs("--column", column),
        sheet=sheet,
        encoding=encoding,
        tags=tag or (),
        replace=replace,
        resume=resume,
        retry_errors=retry_errors,
        db=db,
        lang=lang,
        progress=True,
    )
    print_report(report, as_json, stdout)
    if not report.finished:
        raise typer.Exit(FAILED_SCORES)

"""chidu run"""

from typing import Annotated

import typer

from chidu.cli import options
from chidu.cli.judge_options import JudgeOptions
from chidu.cli.output import check_reports, finish_with, print_json, reserve_stdout
from chidu.cli.target_options import TargetOptions
from chidu.core.errors import ChiduError


def run(
    *,
    dataset: Annotated[
        str | None,
        typer.Argument(
            metavar="[DATA]", help="A CSV, TSV, XLSX, JSON, JSONL or YAML file, or a stored NAME[@VERSION]."
        ),
    ] = None,
    target: Annotated[
        str | None,
        typer.Option(
            metavar="FILE.py:NAME|URL", help="Your app, also as MODULE:NAME. Without it, DATA's answers are scored."
        ),
    ] = None,
    name: options.NewName = None,
    metrics: options.Metrics = None,
    pass_marks: options.PassMarks = None,
    repeats: Annotated[int, typer.Option(metavar="K", help="Calls to the app for each case.")] = 1,
    concurrency: options.Concurrency = 8,
    cluster: options.Cluster = None,
    timeout: Annotated[float, typer.Option(metavar="SECONDS", help="For one call to the app.")] = 120,
    input_key: Annotated[
        str | None, typer.Option(metavar="KEY", help="Pass the question as {KEY: question}; `messages` for a chat.")
    ] = None,
    app_prices: Annotated[
        str | None, typer.Option(metavar="IN,OUT", help="Of a million of the app's own tokens, for cost_budget.")
    ] = None,
    over_http: TargetOptions,
    columns: options.Columns = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    tags: Annotated[list[str] | None, typer.Option("--tag", metavar="TEXT", help="A label for the run.")] = None,
    replace: options.Replace = False,
    resume: Annotated[
        bool, typer.Option("--resume", help="Resume though a change to the app cannot be ruled out.")
    ] = False,
    retry_errors: Annotated[bool, typer.Option("--retry-errors", help="Call the app again where it failed.")] = False,
    judging: JudgeOptions,
    embeddings: options.Embeddings = None,
    embeddings_base_url: options.EmbeddingsBaseUrl = None,
    budget: options.Budget = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Estimate the cost, calling nothing.")] = False,
    fresh: options.Fresh = False,
    baseline: Annotated[
        str | None, typer.Option(metavar="NAME|FILE.json", help="Reuse this run's verdicts for identical inputs.")
    ] = None,
    reports: options.Reports = None,
    db: options.Db = None,
    lang: options.Lang = None,
    as_json: options.AsJson = False,
) -> None:
    """Evaluate an app on a question set.

    Defaults come from chidu.toml, or [tool.chidu] in pyproject.toml.
    Exits with 0 when done, 2 on bad input or when it had to stop, 3 when some scores failed.
    """
    from chidu.api.estimation import estimate
    from chidu.api.evaluation import evaluate
    from chidu.targets.loading import load

    if dataset is None:
        raise ChiduError(
            'Name the questions, as in `chidu run cases.xlsx`, or put dataset = "cases.xlsx" in chidu.toml.'
        )
    check_reports(reports)
    stdout, app = reserve_stdout(), over_http.applied_to(target)
    shared = {
        "metrics": metrics,
        "judge": judging.chosen(),
        "embeddings": embeddings,
        "embeddings_base_url": embeddings_base_url,
        "fresh": fresh,
        "baseline": baseline or None,
        "repeats": repeats,
        "columns": options.pairs("--column", columns),
        "sheet": sheet,
        "encoding": encoding,
        "db": db,
        "lang": lang,
    }
    if dry_run:
        cost = estimate(dataset, app, **shared)
        print_json(cost.to_dict(), stdout) if as_json else print(cost, file=stdout, flush=True)
        return
    if isinstance(app, str):
        load(app)  # On the main thread, where an app's module may set signal handlers or call asyncio.run.
    report = evaluate(
        dataset,
        app,
        name=name,
        pass_marks=options.numbers("--pass-mark", pass_marks),
        budget=budget,
        concurrency=concurrency,
        cluster=cluster,
        timeout=timeout,
        input_key=input_key,
        app_prices=options.prices("--app-prices", app_prices),
        tags=tags or (),
        replace=replace,
        resume=resume,
        retry_errors=retry_errors,
        progress=True,
        **shared,
    )
    finish_with(report, as_json, reports, stdout)

"""chidu rescore"""

from typing import Annotated

import typer

from chidu.cli import options
from chidu.cli.judge_options import JudgeOptions
from chidu.cli.output import check_reports, finish_with, reserve_stdout


def rescore(
    *,
    source: Annotated[str, typer.Argument(metavar="RUN", help="A run's name, or an exported FILE.json.")],
    name: options.NewName = None,
    metrics: options.Metrics = None,
    pass_marks: options.PassMarks = None,
    concurrency: options.Concurrency = 8,
    cluster: options.Cluster = None,
    replace: options.Replace = False,
    judging: JudgeOptions,
    embeddings: options.Embeddings = None,
    embeddings_base_url: options.EmbeddingsBaseUrl = None,
    budget: options.Budget = None,
    fresh: options.Fresh = False,
    reports: options.Reports = None,
    db: options.Db = None,
    lang: options.Lang = None,
    as_json: options.AsJson = False,
) -> None:
    """Score a run's answers with other metrics or another judge, as a new run. The app is not called."""
    from chidu.api import rescoring

    check_reports(reports)
    stdout = reserve_stdout()
    report = rescoring.rescore(
        source,
        name=name,
        metrics=metrics,
        pass_marks=options.numbers("--pass-mark", pass_marks),
        judge=judging.chosen(default=None),
        judge_model_dir=judging.judge_model_dir,
        embeddings=embeddings,
        embeddings_base_url=embeddings_base_url,
        budget=budget,
        fresh=fresh,
        concurrency=concurrency,
        cluster=cluster,
        replace=replace,
        db=db,
        lang=lang,
        progress=True,
    )
    finish_with(report, as_json, reports, stdout)

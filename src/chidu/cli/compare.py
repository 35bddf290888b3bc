"""chidu compare | gate"""

import sys
from typing import Annotated

import typer

from chidu.cli import options
from chidu.cli.judge_options import JudgeOptions
from chidu.cli.output import Status, check_reports, print_json, saving

_Primary = Annotated[
    str | None, typer.Option("--primary", metavar="METRIC", help="The metric that decides. [default: correctness]")
]


def compare(
    *,
    before: Annotated[str, typer.Argument(metavar="BASELINE", help="A run's name, or an exported FILE.json.")],
    after: Annotated[str, typer.Argument(metavar="CANDIDATE")],
    primary: _Primary = None,
    all_cases: Annotated[bool, typer.Option("--all", help="Show every case that moved.")] = False,
    reports: options.Reports = None,
    rescore: Annotated[
        bool, typer.Option("--rescore", help="If the runs were scored differently, score them alike first.")
    ] = False,
    pairwise: Annotated[
        bool, typer.Option("--pairwise", help="Have an LLM choose between the answers; needs no reference.")
    ] = False,
    judging: JudgeOptions,
    budget: options.Budget = None,
    concurrency: options.Concurrency = 8,
    db: options.Db = None,
    lang: options.Lang = None,
    as_json: options.AsJson = False,
) -> None:
    """Test whether one run is better than another, and show the cases that moved.

    The judge's options are for --rescore and --pairwise.
    """
    from chidu.api import comparing

    check_reports(reports)
    comparison = comparing.compare(
        before,
        after,
        primary=primary,
        rescore=rescore,
        pairwise=pairwise,
        judge=judging.chosen(default=None) if rescore or pairwise else None,
        budget=budget,
        concurrency=concurrency,
        db=db,
        lang=lang,
        progress=True,
    )
    with saving(comparison, reports):
        print_json(comparison.to_dict()) if as_json else comparison.show(sys.stdout, all_cases=all_cases)
    if comparison.pairwise and comparison.pairwise.won_by(None):
        raise typer.Exit(Status.FAILED_SCORES)


def gate(
    name: options.Name,
    minimums: Annotated[
        list[str] | None, typer.Option("--min", metavar="METRIC=VALUE", help="The lowest mean allowed.")
    ] = None,
    baseline: Annotated[
        str | None, typer.Option(metavar="NAME|FILE.json", help="Fail on a significant drop from this run.")
    ] = None,
    primary: _Primary = None,
    max_regressions: Annotated[
        int | None, typer.Option(metavar="N", help="The most cases that may regress, on any metric.")
    ] = None,
    max_failed: Annotated[int, typer.Option(metavar="N", help="The most scores that may have failed.")] = 0,
    allow_partial: Annotated[
        bool, typer.Option("--allow-partial", help="Let a run of only some of the cases pass, as after pytest -k.")
    ] = False,
    reports: options.Reports = None,
    db: options.Db = None,
    lang: options.Lang = None,
    as_json: options.AsJson = False,
) -> None:
    """Decide whether a run may ship, for CI.

    Exits with 0 if it may, 1 if not, 2 on bad input or a baseline from another judge.
    """
    from chidu.api import comparing

    check_reports(reports)
    result = comparing.gate(
        name,
        minimums=options.numbers("--min", minimums),
        baseline=baseline or None,
        primary=primary,
        max_regressions=max_regressions,
        max_failed=max_failed,
        allow_partial=allow_partial,
        db=db,
        lang=lang,
    )
    with saving(result, reports):
        print_json(result.to_dict()) if as_json else result.show(sys.stdout)
    if not result.passed:
        raise typer.Exit(Status.FELL_SHORT)

"""chidu show | export"""

import sys
from typing import Annotated

import typer

from chidu.cli import options
from chidu.cli.output import check_reports, print_document, print_json, print_report, save_report, saving
from chidu.core.errors import ChiduError


def show(
    name: options.Name,
    case: Annotated[
        str | None,
        typer.Option(metavar="ID", help="One case in full, by its id or the number in its dataset's No. column."),
    ] = None,
    failures: Annotated[bool, typer.Option("--failures", help="Every case that failed.")] = False,
    unsure: Annotated[bool, typer.Option("--unsure", help="Every case with a verdict that the judge doubts.")] = False,
    diagnosis: Annotated[str | None, typer.Option(metavar="NAME", help="Every case with this diagnosis.")] = None,
    reports: options.Reports = None,
    db: options.Db = None,
    lang: options.Lang = None,
    as_json: options.AsJson = False,
) -> None:
    """Show a stored run."""
    from chidu.analysis.diagnosis import DIAGNOSES
    from chidu.analysis.results import is_failure, is_unsure
    from chidu.analysis.run import StoredRun
    from chidu.datasets.numbering import running_number
    from chidu.report.experiment_view import case_list
    from chidu.report.locale import choose_language
    from chidu.report.records import describe_result, describe_run
    from chidu.report.report import Report
    from chidu.store import Store

    if diagnosis and diagnosis not in DIAGNOSES:
        raise ChiduError(f"There is no diagnosis {diagnosis!r}. Known: {', '.join(DIAGNOSES)}.")
    language, run = choose_language(lang), StoredRun.named(Store(db), name)
    check_reports(reports)
    if case is None and not (failures or unsure or diagnosis):
        with saving(report := Report(run, language), reports):
            print_report(report, as_json, sys.stdout)
        return
    if reports:
        raise ChiduError("A --report covers the whole run, so it takes no --case, --failures, --unsure or --diagnosis.")
    results = [result for result in run.results() if case in (None, result.trial.case.id)]
    if case is not None and not results:
        results = [it for it in run.results() if (number := running_number(it.trial.case)) and number[1] == case]
    if case is not None and not results:
        raise ChiduError(f"The run {name!r} has no trial of a case {case!r}.")
    chosen = [it for it in results if diagnosis in (None, it.diagnosis) and (is_failure(it) or not failures)]
    chosen = [it for it in chosen if is_unsure(it) or not unsure]
    if unsure and not chosen and not any(metric.with_confidence for metric in run.plain_summary.metrics.values()):
        raise ChiduError(
            f"No score of {name!r} has a confidence, so --unsure cannot tell. An LLM's verdicts have none."
        )
    if as_json:
        print_json(describe_run(run, language) | {"cases": list(map(describe_result, chosen))})
    else:
        print_document(case_list(run, chosen, language, in_full=case is not None))


def export(
    name: options.Name,
    file: Annotated[str, typer.Argument(metavar="FILE")],
    db: options.Db = None,
    lang: options.Lang = None,
) -> None:
    """Write a run to a file: .json for a baseline to commit; .html, .md, .xlsx, .csv or .xml (JUnit) for a report."""
    from chidu.api.evaluation import load_report

    check_reports([file])
    save_report(load_report(name, db=db, lang=lang), file)

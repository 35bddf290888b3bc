"""chidu demo | run | sweep | rescore | show | export | compare | gate | push"""

import sys
from typing import TYPE_CHECKING, Annotated, TextIO

import typer

from chidu.cli.command import AsJson, Reports, RunName
from chidu.cli.output import (
    Status,
    check_reports,
    finish_with,
    print_document,
    print_json,
    print_report,
    reserve_stdout,
    save_report,
    saving,
)
from chidu.config import CompareConfig, Config, GateConfig, JudgeConfig, RescoreConfig, RunConfig, SweepConfig
from chidu.errors import ChiduError
from chidu.i18n import Phrase

if TYPE_CHECKING:
    from chidu.report.judge_view import Estimate
    from chidu.report.leaderboard import Leaderboard

DryRun = Annotated[bool, typer.Option("--dry-run", help="Estimate the cost, calling nothing.")]


def demo(
    *,
    report: Annotated[str, typer.Option(metavar="FILE", help="Where the comparison is written.")] = "chidu-demo.html",
    config: JudgeConfig,
) -> None:
    """Evaluate a small built-in RAG bot, change it, and compare. Needs no key."""
    from chidu.demo.story import tell

    if not tell(config, report):
        raise typer.Exit(Status.FAILED_SCORES)


def run(
    config: RunConfig,
    dry_run: DryRun = False,
    reports: Reports = None,
    as_json: AsJson = False,
) -> None:
    """Evaluate an app on a question set.

    Defaults come from chidu.toml, or [tool.chidu] in pyproject.toml.
    Exits with 0 when done, 2 on bad input or when it had to stop, 3 when some scores failed.
    """
    from chidu.api.evaluation import run_estimate, run_evaluation
    from chidu.utils.threads import blocking

    check_reports(reports)
    stdout = reserve_stdout()
    if dry_run:
        _print_estimate(run_estimate(config), as_json, stdout)
        return
    _load_apps(config, [config.target])
    finish_with(blocking(run_evaluation)(config), as_json, reports, stdout)


def sweep(config: SweepConfig, dry_run: DryRun = False, reports: Reports = None, as_json: AsJson = False) -> None:
    """Try many settings of an app, and say which are tied for the best and which of those to choose.

    All settings play the same shuffled batches, and one that is clearly behind stops. The options and the exit
    statuses are those of `chidu run`.
    """
    from chidu.api.sweeping import estimate_sweep, run_sweep
    from chidu.runner.grid import settings_of
    from chidu.utils.threads import blocking

    settings = settings_of(config)
    check_reports(reports)
    stdout = reserve_stdout()
    if dry_run:
        _print_estimate(estimate_sweep(config), as_json, stdout)
        return
    _load_apps(config, [it.target for it in settings])
    _print_leaderboard(ranked := blocking(run_sweep)(config), reports, as_json, stdout)
    if not ranked.finished:
        raise typer.Exit(Status.FAILED_SCORES)


def _load_apps(config: RunConfig, targets: list[str]) -> None:
    """Import them on the main thread, where an app's module may set signal handlers or call asyncio.run."""
    from chidu.targets.http.settings import as_http_target
    from chidu.user_code.loading import load

    for it in targets:
        if config.data is not None and it and isinstance(it, str) and not as_http_target(it, config):
            load(it)


def _print_estimate(cost: "Estimate", as_json: bool, stream: TextIO) -> None:
    print_json(cost.to_dict(), stream) if as_json else print(cost, file=stream, flush=True)


def _print_leaderboard(
    ranked: "Leaderboard", reports: list[str] | None, as_json: bool, stream: TextIO, all_cases: bool = False
) -> None:
    with saving(ranked, reports):
        print_json(ranked.to_dict(), stream) if as_json else ranked._draw("all" if all_cases else "brief", stream)
        stream.flush()


def rescore(config: RescoreConfig, reports: Reports = None, as_json: AsJson = False) -> None:
    """Score a run's answers with other metrics or another judge, as a new run. The app is not called."""
    from chidu.api.evaluation import run_rescore
    from chidu.utils.threads import blocking

    check_reports(reports)
    stdout = reserve_stdout()
    finish_with(blocking(run_rescore)(config), as_json, reports, stdout)


def show(
    config: Config,
    name: RunName,
    case: Annotated[
        str | None,
        typer.Option(metavar="ID", help="One case in full, by its id or the number in its dataset's No. column."),
    ] = None,
    failures: Annotated[bool, typer.Option("--failures", help="Every case that failed.")] = False,
    unsure: Annotated[bool, typer.Option("--unsure", help="Every case with a verdict that the judge doubts.")] = False,
    diagnosis: Annotated[str | None, typer.Option(metavar="NAME", help="Every case with this diagnosis.")] = None,
    reports: Reports = None,
    as_json: AsJson = False,
) -> None:
    """Show a stored run or sweep."""
    from chidu.analysis.diagnosis import DIAGNOSES
    from chidu.analysis.results import is_failure, is_unsure
    from chidu.analysis.run import StoredRun
    from chidu.api.sweeping import is_a_sweep, leaderboard
    from chidu.datasets.columns import running_number
    from chidu.report.report import Report, describe_result, describe_run
    from chidu.report.run_view import case_list
    from chidu.store import Store

    if diagnosis and diagnosis not in DIAGNOSES:
        raise ChiduError(
            Phrase(
                f"There is no diagnosis {diagnosis!r}. Known: {', '.join(DIAGNOSES)}.",
                f"没有名为 {diagnosis!r} 的诊断。可用的有：{', '.join(DIAGNOSES)}。",
            )
        )
    is_whole = case is None and not (failures or unsure or diagnosis)
    check_reports(reports)
    if is_whole and is_a_sweep(name, config.db):
        _print_leaderboard(leaderboard(name, db=config.db, lang=config.lang), reports, as_json, sys.stdout)
        return
    language, run = config.language, StoredRun.named(Store(config.db), name)
    if is_whole:
        with saving(report := Report(run, language), reports):
            print_report(report, as_json, sys.stdout)
        return
    if reports:
        raise ChiduError(
            Phrase(
                "A --report covers the whole run, so it takes no --case, --failures, --unsure or --diagnosis.",
                "--report 针对整次运行，不能与 --case、--failures、--unsure 或 --diagnosis 同用。",
            )
        )
    results = [result for result in run.results() if case in (None, result.trial.case.id)]
    if case is not None and not results:
        results = [it for it in run.results() if (number := running_number(it.trial.case)) and number[1] == case]
    if case is not None and not results:
        raise ChiduError(
            Phrase(f"The run {name!r} has no trial of a case {case!r}.", f"运行 {name!r} 中没有用例 {case!r} 的作答。")
        )
    chosen = [it for it in results if diagnosis in (None, it.diagnosis) and (is_failure(it) or not failures)]
    chosen = [it for it in chosen if is_unsure(it) or not unsure]
    if unsure and not chosen and not any(metric.with_confidence for metric in run.plain_summary.metrics.values()):
        raise ChiduError(
            Phrase(
                f"No score of {name!r} has a confidence, so --unsure cannot tell. An LLM's verdicts have none.",
                f"{name!r} 的评分都没有置信度，因此无法使用 --unsure。LLM 的判断不带置信度。",
            )
        )
    if as_json:
        print_json(describe_run(run, language) | {"cases": list(map(describe_result, chosen))})
    else:
        print_document(case_list(run, chosen, language, in_full=case is not None))


def export(
    config: Config,
    name: RunName,
    file: Annotated[str, typer.Argument(metavar="FILE")],
) -> None:
    """Write a run to a file: .json for a baseline to commit; .html, .md, .xlsx, .csv or .xml (JUnit) for a report."""
    from chidu.api.evaluation import load_report
    from chidu.api.sweeping import is_a_sweep, leaderboard

    check_reports([file])
    opener = leaderboard if is_a_sweep(name, config.db) else load_report
    save_report(opener(name, db=config.db, lang=config.lang), file)


def compare(
    config: CompareConfig,
    others: Annotated[list[str] | None, typer.Argument(metavar="[MORE]...", help="More runs to rank.")] = None,
    all_cases: Annotated[bool, typer.Option("--all", help="Show every case that moved.")] = False,
    reports: Reports = None,
    as_json: AsJson = False,
) -> None:
    """Test whether one run is better than another, and show the cases that moved. Rank more than two, or a sweep.

    The judge's options are for --rescore and --pairwise, which take two runs.
    """
    from chidu.api.comparing import run_comparison
    from chidu.api.sweeping import is_a_sweep, leaderboard
    from chidu.utils.threads import blocking

    check_reports(reports)
    names = [it for it in (config.baseline, config.candidate, *(others or ())) if it is not None]
    if len(names) != 2 or any(is_a_sweep(it, config.db) for it in names):
        if config.rescore or config.pairwise:
            raise ChiduError(
                Phrase("--rescore and --pairwise take two runs.", "--rescore 和 --pairwise 只用于两次运行。")
            )
        ranked = leaderboard(names, primary=config.primary, db=config.db, lang=config.lang)
        _print_leaderboard(ranked, reports, as_json, sys.stdout, all_cases)
        return
    comparison = blocking(run_comparison)(config)
    with saving(comparison, reports):
        print_json(comparison.to_dict()) if as_json else comparison.show(sys.stdout, all_cases=all_cases)
    if comparison.pairwise and comparison.pairwise.won_by(None):
        raise typer.Exit(Status.FAILED_SCORES)


def gate(config: GateConfig, reports: Reports = None, as_json: AsJson = False) -> None:
    """Decide whether a run may ship, for CI.

    Exits with 0 if it may, 1 if not, 2 on bad input or a baseline from another judge.
    """
    from chidu.api.comparing import run_gate

    check_reports(reports)
    with saving(result := run_gate(config), reports):
        print_json(result.to_dict()) if as_json else result.show(sys.stdout)
    if not result.passed:
        raise typer.Exit(Status.FELL_SHORT)


def push(
    config: Config,
    run: RunName,
    server: Annotated[str | None, typer.Option(metavar="URL", help="[default: CHIDU_SERVER]")] = None,
    name: Annotated[str | None, typer.Option("--name", metavar="NAME", help="Its name on the server.")] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Discard an unlabelled run of that name.")] = False,
) -> None:
    """Send a finished run and its traces to a chidu server, with the editor's key in CHIDU_API_KEY."""
    from chidu.api.pushing import push

    print(push(run, server, name, replace, config.db))

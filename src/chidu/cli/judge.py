"""chidu judge check | calibrate | prompts"""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from chidu.cli.command import AsJson, command
from chidu.cli.output import Status, print_document, print_json
from chidu.config import JobConfig, JudgeConfig, RunConfig
from chidu.config.option import parse_pairs
from chidu.errors import ChiduError, os_reason
from chidu.i18n import Phrase

app = typer.Typer(help="Try a judge, check it against people, and change its prompts.", no_args_is_help=True)

_SAMPLE_SIZE = 50
_DRAWN = Phrase(
    "Wrote {count} random case(s) to {file}. Fill in its label column from the top, then run:\n{command}",
    "已将 {count} 个随机用例写入 {file}。请从上往下填写“标注”列，然后运行：\n{command}",
)


@app.command("check")
@command
def check(config: JudgeConfig, as_json: AsJson = False) -> None:
    """Put a few known cases to a judge, and show what its endpoint accepts.

    Exits with 0 if all were right, 1 if some were wrong, 2 if it cannot be used, 3 if some got no usable reply.
    """
    from chidu.judges.check import check_judge
    from chidu.judges.factory import create_judge
    from chidu.report.judge_view import checkup_document, describe_checkup
    from chidu.utils.threads import blocking

    language = config.language
    checkup = blocking(check_judge)(create_judge(config))
    print_json(describe_checkup(checkup, language)) if as_json else print_document(checkup_document(checkup, language))
    outcomes = {result.outcome for result in checkup.results}
    raise typer.Exit(Status.FAILED_SCORES if "failed" in outcomes else Status.FELL_SHORT if "wrong" in outcomes else 0)


@app.command("prompts")
def prompts(folder: Annotated[Path, typer.Argument(metavar="FOLDER")]) -> None:
    """Write the built-in prompts to a folder, to edit and pass as --judge-prompts. Files already there are kept."""
    from chidu.judges.llm.prompting import NAMES, built_in
    from chidu.report.output import write_text

    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name in NAMES:
            if not (kept := (folder / name).exists()):
                write_text(folder / name, built_in(name))
            print(f"{'kept ' if kept else 'wrote'} {folder / name}")
    except OSError as error:
        raise ChiduError(
            Phrase(f"Cannot write to {folder}: {error.strerror}.", f"无法写入 {folder}：{os_reason(error).zh}。")
        ) from None


@app.command("calibrate")
@command
def calibrate(
    *,
    name: Annotated[str | None, typer.Argument(metavar="[RUN]", help="Leave it out for a ready-labelled file.")] = None,
    to: Annotated[
        str | None, typer.Option("--to", metavar="FILE", help="Draw a random sample into this XLSX or CSV file.")
    ] = None,
    sample: Annotated[int | None, typer.Option(metavar="N", help=f"Cases to draw. [default: {_SAMPLE_SIZE}]")] = None,
    labels: Annotated[str | None, typer.Option(metavar="FILE", help="Read people's labels from this file.")] = None,
    label_column: Annotated[str | None, typer.Option(metavar="NAME", help="[default: label, or 标注]")] = None,
    metric: Annotated[str | None, typer.Option(metavar="NAME", help="What is labelled. [default: correctness]")] = None,
    versus: Annotated[
        list[str] | None, typer.Option(metavar="JUDGE", help="Another judge to try on a ready-labelled file.")
    ] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Let the file overwrite labels that differ.")] = False,
    all_cases: Annotated[bool, typer.Option("--all", help="Show every disagreement.")] = False,
    label_columns: Annotated[
        list[str] | None, typer.Option("--column", metavar="FIELD=COLUMN", help="As for `chidu run`.")
    ] = None,
    label_sheet: Annotated[
        list[str] | None, typer.Option("--sheet", metavar="NAME", help="As for `chidu run`.")
    ] = None,
    config: JobConfig,
    as_json: AsJson = False,
) -> None:
    """Check a judge against people's labels, and correct a run's pass rate by them.

    \b
    chidu judge calibrate RUN --to labels.xlsx          draws a sample to label
    chidu judge calibrate RUN --labels labels.xlsx      reads it back
    chidu judge calibrate --labels FILE --judge JUDGE   tries a judge on labelled answers
    """
    from chidu.analysis.calibration import metric_to_label
    from chidu.analysis.run import StoredRun
    from chidu.api import calibrating
    from chidu.report.calibration_view import calibration_document, describe_calibration
    from chidu.store import Store

    language, drawing = config.language, bool(to) or sample is not None
    if (drawing and (labels or not name)) or not (name or labels) or (name and versus):
        raise ChiduError(
            Phrase(
                "Give a RUN with --to FILE or --labels FILE, or --labels FILE alone. See --help.",
                "请指定运行并加上 --to FILE 或 --labels FILE，或者只用 --labels FILE。详见 --help。",
            )
        )
    if name is None:
        assert labels
        columns = parse_pairs("--column", label_columns or ())
        labelled = config.converted(RunConfig, data=labels, columns=columns, sheet=label_sheet)
        runs, metric = calibrating.judge_labelled_file(labelled, versus or (), metric, label_column)
    elif drawing:
        run, to = StoredRun.named(Store(config.db), name), to or "labels.xlsx"
        metric = metric_to_label(run, metric)
        count = calibrating.draw(run, metric, _SAMPLE_SIZE if sample is None else sample, to, language)
        command = shlex.join(
            ["chidu", "judge", "calibrate", name, "--labels", to, *(["--db", str(config.db)] if config.db else [])]
        )
        said = _DRAWN.say(language, count=count, file=to, command=command)
        print_json({"run": name, "metric": metric, "cases": count, "file": to}) if as_json else print(said)
        return
    else:
        if labels:
            metric = calibrating.take_labels(
                StoredRun.named(Store(config.db), name), labels, metric, label_column, label_sheet, replace
            )
        runs = [StoredRun.named(Store(config.db), name)]
        metric = metric_to_label(runs[0], metric)
    if metric not in runs[0].calibrations:
        raise ChiduError(
            Phrase(
                f"The run has no labels for {metric} yet. Draw a sample with --to labels.xlsx.",
                f"这次运行还没有 {metric} 的人工标注。请用 --to labels.xlsx 抽取样本。",
            )
        )
    judged = [(run, run.calibrations[metric]) for run in runs]
    if as_json:
        first, *others = (describe_calibration(run, calibration, language) for run, calibration in judged)
        print_json(first | {"versus": others})
    else:
        print_document(calibration_document(judged, language, all_cases))

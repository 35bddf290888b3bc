"""chidu judge calibrate"""

import shlex
from typing import Annotated

import typer

from chidu.cli import options
from chidu.cli.judge_options import JudgeOptions
from chidu.cli.output import print_document, print_json
from chidu.core.errors import ChiduError
from chidu.core.language import Phrase

_SAMPLE_SIZE = 50
_DRAWN = Phrase(
    "Wrote {count} random case(s) to {file}. Fill in its label column from the top, then run:\n{command}",
    "已将 {count} 个随机用例写入 {file}。请从上往下填写“标注”列，然后运行：\n{command}",
)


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
    label_sheet: options.Sheet = None,
    judging: JudgeOptions,
    budget: options.Budget = None,
    concurrency: options.Concurrency = 8,
    db: options.Db = None,
    lang: options.Lang = None,
    as_json: options.AsJson = False,
) -> None:
    """Check a judge against people's labels, and correct a run's pass rate by them.

    \b
    chidu judge calibrate RUN --to labels.xlsx          draws a sample to label
    chidu judge calibrate RUN --labels labels.xlsx      reads it back
    chidu judge calibrate --labels FILE --judge JUDGE   tries a judge on labelled answers
    """
    from chidu.analysis.run import StoredRun
    from chidu.analysis.sampling import metric_to_label
    from chidu.api import calibrating
    from chidu.report.calibration_view import calibration_document, describe_calibration
    from chidu.report.locale import choose_language
    from chidu.store import Store

    language, drawing = choose_language(lang), bool(to) or sample is not None
    if (drawing and (labels or not name)) or not (name or labels) or (name and versus):
        raise ChiduError("Give a RUN with --to FILE or --labels FILE, or --labels FILE alone. See --help.")
    if name is None:
        assert labels
        reading = {"columns": options.pairs("--column", label_columns), "sheet": label_sheet}
        terms = {"db": db, "lang": lang, "budget": budget, "concurrency": concurrency}
        judges = [judging.chosen(), *(versus or ())]
        runs, metric = calibrating.judge_labelled_file(labels, judges, metric, label_column, **reading, **terms)  # type: ignore[arg-type]
    elif drawing:
        run, to = StoredRun.named(Store(db), name), to or "labels.xlsx"
        metric = metric_to_label(run, metric)
        count = calibrating.draw(run, metric, _SAMPLE_SIZE if sample is None else sample, to, language)
        command = shlex.join(["chidu", "judge", "calibrate", name, "--labels", to, *(["--db", db] if db else [])])
        said = _DRAWN.say(language, count=count, file=to, command=command)
        print_json({"run": name, "metric": metric, "cases": count, "file": to}) if as_json else print(said)
        return
    else:
        if labels:
            metric = calibrating.take_labels(
                StoredRun.named(Store(db), name), labels, metric, label_column, label_sheet, replace
            )
        runs = [StoredRun.named(Store(db), name)]
        metric = metric_to_label(runs[0], metric)
    if metric not in runs[0].calibrations:
        raise ChiduError(f"The run has no labels for {metric} yet. Draw a sample with --to labels.xlsx.")
    judged = [(run, run.calibrations[metric]) for run in runs]
    if as_json:
        first, *others = (describe_calibration(run, calibration, language) for run, calibration in judged)
        print_json(first | {"versus": others})
    else:
        print_document(calibration_document(judged, language, all_cases))

"""chidu judge calibrate"""

import shlex
import sys
from typing import Annotated

import typer

from chidu.cli.command import AsJson
from chidu.cli.output import print_document, print_json
from chidu.config import CalibrateConfig, JobConfig, RunConfig
from chidu.config.option import parse_pairs
from chidu.errors import ChiduError
from chidu.i18n import Phrase

_SAMPLE_SIZE = 50
_DRAWN = Phrase(
    "Wrote {count} answer(s) to {file}. Fill in its label column from the top, then run:\n{command}",
    "已将 {count} 个回答写入 {file}。请从上往下填写“标注”列，然后运行：\n{command}",
)
_STILL_BLANK = Phrase(
    "{count} answer(s) of the sheet have no label yet. Fill them in and read it again to narrow the interval.",
    "表中还有 {count} 个回答没有标注。填写后重新读入，置信区间会更窄。",
)
_VERSUS_NEEDS_LABELS = Phrase(
    "--versus tries a judge on one run's labels. Leave out --to, --sample and --against.",
    "--versus 用一次运行的标注来检验评判器。请去掉 --to、--sample 和 --against。",
)


def calibrate(
    *,
    name: Annotated[str | None, typer.Argument(metavar="[RUN]", help="Leave it out for a ready-labelled file.")] = None,
    against: Annotated[
        str | None,
        typer.Option(metavar="BASELINE", help="Label what differs from this run, to correct their comparison."),
    ] = None,
    to: Annotated[
        str | None, typer.Option("--to", metavar="FILE", help="Draw a random sample into this XLSX or CSV file.")
    ] = None,
    sample: Annotated[int | None, typer.Option(metavar="N", help=f"Answers to draw. [default: {_SAMPLE_SIZE}]")] = None,
    labels: Annotated[str | None, typer.Option(metavar="FILE", help="Read people's labels from this file.")] = None,
    label_column: Annotated[str | None, typer.Option(metavar="NAME", help="[default: label, or 标注]")] = None,
    metric: Annotated[str | None, typer.Option(metavar="NAME", help="What is labelled. [default: correctness]")] = None,
    versus: Annotated[
        list[str] | None, typer.Option(metavar="JUDGE", help="Another judge to try on the labelled answers.")
    ] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Let the file overwrite labels that differ.")] = False,
    all_cases: Annotated[bool, typer.Option("--all", help="Show every disagreement.")] = False,
    label_columns: Annotated[
        list[str] | None, typer.Option("--column", metavar="FIELD=COLUMN", help="As for `chidu run`.")
    ] = None,
    label_sheet: Annotated[
        list[str] | None, typer.Option("--sheet", metavar="NAME", help="As for `chidu run`.")
    ] = None,
    config: CalibrateConfig,
    as_json: AsJson = False,
) -> None:
    """Check a judge against people's labels, and correct a pass rate or a comparison by them.

    \b
    chidu judge calibrate RUN --to labels.xlsx          draws a sample to label
    chidu judge calibrate RUN --labels labels.xlsx      reads it back
    chidu judge calibrate RUN --against BASELINE ...    does the same for a comparison
    chidu judge calibrate RUN --versus JUDGE            tries another judge on a run's labels
    chidu judge calibrate --labels FILE --judge JUDGE   tries a judge on labelled answers
    """
    from chidu.analysis.calibration import metric_to_label
    from chidu.analysis.run import StoredRun
    from chidu.api import calibrating, judge_trials
    from chidu.report.calibration_view import calibration_document, describe_calibration
    from chidu.report.comparison import Comparison
    from chidu.store import Store

    language, drawing = config.language, bool(to) or sample is not None
    if (drawing and (labels or not name)) or not (name or labels) or (against and not name):
        raise ChiduError(
            Phrase(
                "Give a RUN with --to FILE or --labels FILE, or --labels FILE alone. See --help.",
                "请指定运行并加上 --to FILE 或 --labels FILE，或者只用 --labels FILE。详见 --help。",
            )
        )
    if versus and (drawing or against):
        raise ChiduError(_VERSUS_NEEDS_LABELS)
    rivals = judge_trials.create_rivals(versus or (), config)
    if name and against:
        changes = calibrating.comparison_of(against, name, metric, config.db)
        with Store(config.db, create=True) as store:
            if drawing:
                settlement, to = calibrating.settlement_of(changes, metric), to or "labels.xlsx"
                size = _SAMPLE_SIZE if sample is None else sample
                count = calibrating.draw_for_comparison(store, settlement, size, to, language)
                _say_what_was_drawn([name, "--against", against], settlement.metric, count, to, config, as_json)
                return
            if labels:
                changes, blank = calibrating.take_comparison_labels(
                    store, changes, labels, metric, label_column, label_sheet, replace
                )
                print(_STILL_BLANK.say(language, count=blank), file=sys.stderr) if blank else None
        comparison = Comparison(changes, None, language)
        print_json(comparison.to_dict()) if as_json else comparison.show(sys.stdout, all_cases=all_cases)
        return
    if name is None:
        assert labels
        columns = parse_pairs("--column", label_columns or ())
        labelled = config.converted(RunConfig, data=labels, columns=columns, sheet=label_sheet)
        runs, metric = judge_trials.judge_labelled_file(labelled, rivals, metric, label_column, replace)
    elif drawing:
        run, to = StoredRun.named(Store(config.db), name), to or "labels.xlsx"
        metric = metric_to_label(run, metric)
        count = calibrating.draw(run, metric, _SAMPLE_SIZE if sample is None else sample, to, language)
        _say_what_was_drawn([name], metric, count, to, config, as_json)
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
    if name:
        judged += [judge_trials.judge_labelled_answers(runs[0], metric, it, config) for it in rivals]
    if as_json:
        first, *others = (describe_calibration(run, calibration, language) for run, calibration in judged)
        print_json(first | {"versus": others})
    else:
        print_document(calibration_document(judged, language, all_cases))


def _say_what_was_drawn(named: list[str], metric: str, count: int, to: str, config: JobConfig, as_json: bool) -> None:
    store = ["--db", str(config.db)] if config.db and "://" not in str(config.db) else []  # A URL may hold a password.
    command = shlex.join(["chidu", "judge", "calibrate", *named, "--labels", to, *store])
    said = _DRAWN.say(config.language, count=count, file=to, command=command)
    print_json({"run": named[0], "metric": metric, "cases": count, "file": to}) if as_json else print(said)

"""Try judges on answers that people have labelled: those of a file, or those of a stored run."""

import dataclasses
import os
from collections.abc import Mapping, Sequence

from chidu.analysis.calibration import Calibration, metric_to_label
from chidu.analysis.labels import new_label
from chidu.analysis.run import StoredRun
from chidu.analysis.sampling import check_agrees
from chidu.api.evaluation import run_evaluation
from chidu.config import CalibrateConfig, Config, JobConfig, JudgeConfig, RunConfig
from chidu.config.option import options_of
from chidu.datasets.labels import GivenLabel, read_labels
from chidu.datasets.reading import Sheets, read_cases
from chidu.errors import ChiduError
from chidu.i18n import Phrase
from chidu.judges.base import Judge
from chidu.judges.factory import URL_VARIABLE, create_judge
from chidu.judges.llm.settings import USUAL_KEYS, KeySource
from chidu.metrics.registry import rebuild
from chidu.models.case import Case
from chidu.models.trial import Trial
from chidu.utils.threads import blocking

VERSUS_KEY = "CHIDU_VERSUS_API_KEY"
_OF_A_RUN = Phrase(
    "{path} is a sample drawn from a run. Name that run too: chidu judge calibrate RUN --labels FILE. "
    "After that, chidu judge align RUN can learn from the labels.",
    "{path} 是从某次运行中抽取的样本。请同时指定那次运行：chidu judge calibrate RUN --labels FILE。"
    "之后可以用 chidu judge align RUN 学习这些标注。",
)
_NEEDS_ONE_RIVAL = Phrase(
    "{flag} describes one other judge. Give --versus exactly once.",
    "{flag} 只能用于一个评判器。请恰好指定一次 --versus。",
)
_OF_THE_RIVAL = Phrase(
    "This is about the --versus judge, whose options start with --versus-, as in --versus-base-url.",
    "以上针对的是 --versus 指定的评判器，它的选项以 --versus- 开头，例如 --versus-base-url。",
)
_NOTHING_JUDGED = Phrase(
    "{judge} gave no verdict on any labelled answer. `chidu show {run}` says why.",
    "{judge} 没有对任何已标注的回答给出结论。原因见 `chidu show {run}`。",
)


def create_rivals(names: Sequence[str], config: CalibrateConfig) -> list[Judge]:
    """Create the --versus judges. They get none of the first judge's options, and its key only at its own address."""
    given = {name: it for name, it in vars(config).items() if name.startswith("versus_") and it is not None}
    if given and len(names) != 1:
        raise ChiduError(_NEEDS_ONE_RIVAL.fill(flag=options_of(CalibrateConfig)[next(iter(given))].flag))
    known, bare = options_of(JudgeConfig), {name.removeprefix("versus_"): it for name, it in given.items()}
    options = {name if name in known else f"judge_{name}": it for name, it in bare.items()}
    keys = KeySource(VERSUS_KEY, of_the_provider=not config.versus_base_url)
    if os.environ.get(URL_VARIABLE) and not (config.judge_base_url or config.versus_base_url or os.getenv(VERSUS_KEY)):
        keys = USUAL_KEYS
    plain = config.converted(Config).converted(JudgeConfig, judge_model_dir=config.judge_model_dir, **options)
    try:
        return [create_judge(dataclasses.replace(plain, judge=it), keys=keys) for it in names]
    except ChiduError as error:
        raise error.followed_by(_OF_THE_RIVAL) from None


def read_labelled_file(
    path: str, metric: str | None, column: str | None, sheet: Sheets, columns: Mapping[str, str] | None
) -> tuple[list[Case], list[GivenLabel], str]:
    """The cases that have a label, their labels, and the metric that these are about."""
    given = read_labels(path, column, sheet, columns or {})
    cases = list(read_cases(path, columns=columns or {}, sheet=sheet).cases)
    if any(row.item for row in given):
        raise ChiduError(_OF_A_RUN.fill(path=path))
    labelled = [cases[row.row] for row in given]
    return labelled, given, metric or ("correctness" if any(case.references for case in labelled) else "faithfulness")


def judge_labelled_file(
    config: RunConfig, rivals: Sequence[Judge], metric: str | None, column: str | None, replace: bool
) -> tuple[list[StoredRun], str]:
    """Score a labelled file with each judge, as a stored run that carries the file's labels.

    No judge sees the labels, since they are metadata.
    """
    cases, given, metric = read_labelled_file(config.data, metric, column, config.sheet, config.columns)
    first = _scored(config, cases, metric)
    name = first.info.metrics[0].name
    with first.store as store:
        labels = []
        for result, row in zip(first.results(), given, strict=True):
            # A file may correct what a file said, and not what someone said in a run.
            if (old := result.labels.get(name)) and old.origin != "file" and not replace:
                check_agrees(old, row)
            else:
                labels.append(new_label(first.info, result, name, row.passed, row.note, None, "file"))
        store.labels.save(labels)
    runs = [StoredRun(store, first.info), *(_scored(_with_rival(config, it), cases, metric) for it in rivals)]
    return runs, metric_to_label(runs[0], name)


def judge_labelled_answers(
    run: StoredRun, metric: str, rival: Judge, config: JobConfig
) -> tuple[StoredRun, Calibration]:
    """Have another judge score just the answers on which the run's own judge was measured."""
    cases = [_as_a_case(it.trial, run.info.repeats > 1) for it in run.calibrations[metric].labelled]
    cases = cases or [_as_a_case(it.trial, run.info.repeats > 1) for it in run.labelled.values() if metric in it.labels]
    scoring = dataclasses.replace(_with_rival(config, rival), fallback=run.info.judge.fallbacks)
    other = _scored(scoring, cases, [rebuild(it) for it in run.info.metrics if it.name == metric])
    if metric not in other.calibrations:
        raise ChiduError(_NOTHING_JUDGED.fill(judge=rival.name, run=other.info.name))
    # It has not seen the rest of the run, so it has no pass rate to set beside the run's.
    without_a_rate = dataclasses.replace(other.summary.metrics[metric], pass_rate=None)
    other.summary = dataclasses.replace(other.summary, metrics={metric: without_a_rate})
    unjudged = sum(metric not in it.passed for it in other.judges_rows)
    notes = [it for it in other.calibrations[metric].notes if other.info.judge.learned_from]
    return other, dataclasses.replace(other.calibrations[metric], corrected=None, unjudged=unjudged, notes=notes)


def _as_a_case(trial: Trial, has_repeats: bool) -> Case:
    """A case that holds the trial's answer, so that the trial's labels are its labels."""
    case, transcript = trial.case, trial.output.transcript if trial.output else ()
    said: dict[str, object] = {
        "answer": trial.answer,
        "contexts": trial.evidence or trial.contexts,
        "tool_calls": trial.tool_calls,
    }
    if trial.output:
        said |= {"earlier_contexts": trial.output.earlier_contexts, "system_prompt": trial.system_prompt, "user": None}
    apart = {"id": f"{case.id}#{trial.repeat + 1}", "group": case.group or case.id} if has_repeats else {}
    return case.model_copy(update={**said, "transcript": transcript, **apart})


def _with_rival(config: JobConfig, rival: Judge) -> RunConfig:
    shared = {name: getattr(config, name) for name in ("budget", "concurrency", "fallback")}
    return config.converted(Config).converted(RunConfig, judge=rival, **shared)


def _scored(config: RunConfig, cases: Sequence[Case], metrics: object) -> StoredRun:
    changes = {"data": cases, "columns": None, "sheet": None, "metrics": metrics, "tags": ["calibration"]}
    run = blocking(run_evaluation)(config.converted(RunConfig, **changes))._run
    return StoredRun(run.store, run.info)

"""What running again under a name that is taken means."""

from dataclasses import dataclass

from chidu.core.errors import ChiduError
from chidu.core.experiment import Experiment
from chidu.core.language import Phrase
from chidu.runner.planning import Plan
from chidu.store import Store
from chidu.targets.identity import Change, Project, is_remote

_WAYS_FORWARD = "Choose another --name, or pass --replace to replace it."
_MOVED = Phrase(
    "The judge was reached first at {before} and then at {after}. chidu takes them for the same model.",
    "评判器先后使用了 {before} 和 {after} 两个地址，chidu 视其为同一模型。",
)


@dataclass(frozen=True)
class Rerun:
    replace: bool = False
    resume: bool = False
    """The user vouches for a target whose changes cannot be seen."""
    retry_errors: bool = False


def resumed(
    store: Store, stored: Experiment, wanted: Experiment, plan: Plan, project: Project | None, rerun: Rerun
) -> Experiment:
    """The stored experiment, brought up to date. Raises unless it is an unfinished attempt at the one wanted."""
    name, progress = repr(stored.name), store.experiments.progress(stored)
    if progress.finished and not (rerun.retry_errors and progress.app_errors):
        retry = f" --retry-errors would call the app again for its {progress.app_errors} error(s)."
        raise ChiduError(f"The run {name} has already finished. {_WAYS_FORWARD}{retry if progress.app_errors else ''}")
    # Until it has given a verdict the judge may still be corrected, as after a misspelt model.
    judged = store.experiments.has_verdicts(stored)
    if judged and stored.judge.fingerprint != wanted.judge.fingerprint:
        raise ChiduError(
            f"The run {name} cannot be resumed: its judge ({stored.judge.name}) or the judge's settings differ. "
            f"`chidu rescore` judges stored answers anew. Otherwise: {_WAYS_FORWARD}"
        )
    change = _change(stored, wanted, plan)
    if not progress.trials and stored.target and is_remote(stored.target.name):
        # Until it has given an answer a URL target may still be corrected too, as after a wrong port or key.
        stored = stored.model_copy(update={"target": wanted.target, "git_commit": wanted.git_commit})
    elif not change and project and stored.target and wanted.target:
        change = project.change_since(stored.target, wanted.target, store.experiments.last_saved(stored))
    if change and change.certain:
        raise ChiduError(f"The run {name} cannot be resumed: {change.description}. {_WAYS_FORWARD}")
    if change and not rerun.resume:
        raise ChiduError(
            f"The run {name} is unfinished, but {change.description}. "
            f"If the app is the same, pass --resume. Otherwise: {_WAYS_FORWARD}"
        )
    before, after = stored.judge.endpoint, wanted.judge.endpoint
    moved = [_MOVED.fill(before=before, after=after)] if judged and before != after else []
    return stored.model_copy(
        update={"judge": wanted.judge, "metrics": wanted.metrics, "notes": (*stored.notes, *moved)}
    )


def _change(stored: Experiment, wanted: Experiment, plan: Plan) -> Change | None:
    names = ", ".join(metric.name for metric in stored.metrics)
    same_metrics = {it.fingerprint for it in stored.metrics} == {
        it.fingerprint(stored.judge.fingerprint) for it in plan.metrics
    }
    differences = {
        f"the data differs from {stored.dataset}": stored.dataset.digest != wanted.dataset.digest,
        f"it had {stored.repeats} repeat(s)": stored.repeats != wanted.repeats,
        f"its metrics ({names}), their code or their pass marks differ": not same_metrics,
        "one has a target and the other has none": bool(stored.target) != bool(wanted.target),
        "its answers come from another run": stored.answers_from != wanted.answers_from,
    }
    return next((Change(True, text) for text, differs in differences.items() if differs), None)

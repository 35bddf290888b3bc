"""What running again under a name that is taken means."""

from dataclasses import dataclass

from chidu.core.errors import ChiduError
from chidu.core.experiment import Experiment, Progress
from chidu.targets.identity import Change, Project

_WAYS_FORWARD = "Choose another --name, or pass --replace to discard it."


@dataclass(frozen=True)
class Rerun:
    replace: bool = False
    resume: bool = False
    """The user vouches for a target whose changes cannot be seen."""
    retry_errors: bool = False


def check_resumable(stored: Experiment, progress: Progress, wanted: Experiment, project: Project, rerun: Rerun) -> None:
    """Raise unless `stored` is an unfinished attempt at the very experiment that is wanted."""
    name = repr(stored.name)
    if progress.finished and not (rerun.retry_errors and progress.app_errors):
        retry = f" --retry-errors would call the app again for its {progress.app_errors} error(s)."
        raise ChiduError(f"The run {name} has already finished. {_WAYS_FORWARD}{retry if progress.app_errors else ''}")
    change = _change(stored, wanted, project)
    if change and change.certain:
        raise ChiduError(f"The run {name} cannot be resumed: {change.description}. {_WAYS_FORWARD}")
    if change and not rerun.resume:
        raise ChiduError(
            f"The run {name} is unfinished, but {change.description}. "
            f"If the app is the same, pass --resume. Otherwise: {_WAYS_FORWARD}"
        )


def _change(stored: Experiment, wanted: Experiment, project: Project) -> Change | None:
    metrics = ", ".join(metric.name for metric in stored.metrics)
    differences = {
        f"the data differs from {stored.dataset}": stored.dataset.digest != wanted.dataset.digest,
        f"it had {stored.repeats} repeat(s)": stored.repeats != wanted.repeats,
        f"its judge ({stored.judge.name}) or the judge's settings differ": stored.judge != wanted.judge,
        f"its metrics ({metrics}), their code or their pass marks differ": set(stored.metrics) != set(wanted.metrics),
        "one has a target and the other has none": bool(stored.target) != bool(wanted.target),
    }
    if description := next((text for text, differs in differences.items() if differs), None):
        return Change(True, description)
    return project.change_since(stored.target, wanted.target) if stored.target and wanted.target else None

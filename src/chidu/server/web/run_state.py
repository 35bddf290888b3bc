"""Whether a run is still being written."""

from dataclasses import dataclass

from chidu.analysis.run import StoredRun


@dataclass(frozen=True)
class Underway:
    done: int
    planned: int
    """Scores."""
    trials: int


def underway(run: StoredRun) -> Underway | None:
    experiments, experiment = run.store.experiments, run.experiment
    if ((cached := run.outline.cached_summary()) and cached.finished) or not experiments.is_running(experiment):
        return None
    progress, planned = experiments.progress(experiment), experiment.planned_scores
    done = planned - progress.missing_scores - progress.failed_scores
    return None if progress.finished else Underway(done, planned, progress.trials)

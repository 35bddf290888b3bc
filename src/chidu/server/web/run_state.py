"""Whether a run is still being written."""

import time
from dataclasses import dataclass

from chidu.analysis.run import StoredRun

_QUIET_SECONDS = 150
"""Longer than one call to the app may take by default."""


@dataclass(frozen=True)
class Underway:
    done: int
    planned: int
    """Scores."""
    trials: int


def underway(run: StoredRun) -> Underway | None:
    experiments, experiment = run.store.experiments, run.experiment
    if time.time() - experiments.last_saved(experiment) > _QUIET_SECONDS:
        return None
    if (cached := run.outline.cached_summary()) and cached.finished:
        return None
    progress, planned = experiments.progress(experiment), experiment.planned_scores
    return Underway(planned - progress.missing_scores, planned, progress.trials) if progress.missing_scores else None

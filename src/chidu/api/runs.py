"""Opening a run by its name, its report, or its file."""

import os
from pathlib import Path

from chidu.analysis.run import ArchivedRun, Run, StoredRun
from chidu.api.rescore_advice import how_to_rescore, other_judge
from chidu.core.archive import findings_by_key
from chidu.core.errors import ChiduError
from chidu.core.findings import Judge
from chidu.core.record import Record
from chidu.datasets.archives import read_archive
from chidu.report.report import Report
from chidu.runner.planning import identity_of
from chidu.store import Store
from chidu.store.location import Db
from chidu.store.restoring import restore

RunName = str | os.PathLike[str] | Report


def open_run(run: RunName, db: Db) -> Run:
    """A path, or a name that ends in .json, is an exported run, unless a stored run has that very name."""
    if isinstance(run, Report):
        return run._run
    if isinstance(run, str) and not run.lower().endswith(".json"):
        return StoredRun.named(Store(db), run)
    if isinstance(run, str) and not Path(run).exists() and Store.exists(db):
        with Store(db) as store:
            if experiment := store.experiments.find(run):
                return StoredRun(store, experiment)
    return ArchivedRun(read_archive(run))


def baseline_findings(baseline: RunName | None, judge: Judge, db: Db) -> dict[str, Record]:
    """What a run may reuse. Another judge is refused now, since the gate would refuse it after the run is paid for."""
    if baseline is None:
        return {}
    run = open_run(baseline, db)
    known, theirs = findings_by_key(run.slots()), run.experiment.judge
    if known and theirs.fingerprint != judge.fingerprint:
        ours = identity_of(judge)
        raise ChiduError(
            f"The baseline was scored by {other_judge(theirs, ours)}. To run without it, set it to ''.\n"
            + how_to_rescore(baseline, run, ours, db)
        )
    return known


async def in_a_store(run: Run, db: Db) -> StoredRun:
    """A run from a file is stored first, under a name that says so."""
    if isinstance(run, StoredRun):
        return run
    assert isinstance(run, ArchivedRun)
    name = f"{run.experiment.name:.200} (from a file, {run.experiment.id[:6]})"
    with Store(db, create=True) as store:
        restored = store.experiments.find(name)
        if not restored or store.experiments.progress(restored).missing_scores:
            restored = await restore(store, run.archive, name)
        return StoredRun(store, restored)

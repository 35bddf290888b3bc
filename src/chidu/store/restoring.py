"""Putting an archived run into a store."""

import uuid

from chidu.core.archive import Archive
from chidu.core.case import CaseSet
from chidu.core.experiment import Experiment
from chidu.store.store import Store


async def restore(store: Store, archive: Archive, name: str) -> Experiment:
    """Its cases are stored as its metrics saw them, under a dataset of their own. A namesake is replaced."""
    slots = archive.slots()
    cases = CaseSet([slot.case for slot in slots if not slot.repeat])
    dataset, _ = store.datasets.add(f"{archive.experiment.dataset.name:.240} (from a file)", cases)
    changes = {"id": uuid.uuid4().hex, "name": name, "dataset": dataset}
    experiment = archive.experiment.model_copy(update=changes | {"answers_are_references": False, "answers_from": None})
    store.experiments.add(experiment, replace=True)
    async with store.writer(experiment) as writer:
        writer.spend(archive.spend)
        for slot in slots:
            if slot.trial:
                writer.trial(slot, slot.trial)
            for inquiry, finding in slot.findings.by_name().items():
                writer.finding(slot, inquiry, slot.keys.get(inquiry), finding)
            for metric, score in slot.scores.items():
                writer.score(slot, metric, score)
    return experiment

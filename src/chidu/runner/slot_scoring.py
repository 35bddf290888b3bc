"""Scoring one trial of a stored experiment, saving each finding and score as it comes."""

from collections.abc import Sequence

from chidu.core.experiment import Slot
from chidu.core.findings import Inquiry
from chidu.core.metric import Metric
from chidu.core.record import Record
from chidu.core.trial import Trial
from chidu.metrics.scoring import score_trial
from chidu.runner.desk import JudgeDesk
from chidu.runner.inquirer import TrialInquirer, in_asking_order
from chidu.store.writer import Writer
from chidu.tracing.recording import judging


async def score_slot(slot: Slot, trial: Trial, metrics: Sequence[Metric], desk: JudgeDesk, writer: Writer) -> None:
    """Makes the scores that are missing or failed."""

    async def find(name: str, inquiry: Inquiry) -> Record:
        finding, key = await desk.find(inquiry, writer)
        writer.finding(slot, name, key, finding)
        return finding

    ask = TrialInquirer(find, slot.findings)
    with judging():
        for metric in in_asking_order(metrics):
            if metric.name not in slot.scores or slot.scores[metric.name].status == "failed":
                writer.score(slot, metric.name, await score_trial(metric, trial, ask))

"""Metrics on a trace, by the same means as on a trial."""

import time
from collections.abc import Callable, Sequence

from chidu.core.errors import ChiduError
from chidu.core.experiment import Failure, Findings
from chidu.core.findings import Inquiry
from chidu.core.metric import Metric
from chidu.core.record import Record
from chidu.core.span import TraceScore
from chidu.metrics.scoring import score_trial
from chidu.runner.desk import JudgeDesk
from chidu.runner.inquirer import TrialInquirer, in_asking_order
from chidu.shapes.traces import TraceTree
from chidu.store.verdicts import VerdictWriter

_LONGEST_ANSWER, _LONGEST_INQUIRY = 20_000, 200_000
"""In characters. Other traces wait while one is judged."""


async def score_trace(
    tree: TraceTree,
    metrics: Sequence[Metric],
    desk: JudgeDesk,
    writer: VerdictWriter | None = None,
    *,
    on_stop: Callable[[ChiduError], Failure] | None = None,
) -> list[TraceScore]:
    """A score's id comes from its place, so storing it twice leaves one. `on_stop` handles a dead judge."""

    async def find(name: str, inquiry: Inquiry) -> Record:
        if too_long := _too_long(inquiry):
            return too_long
        try:
            return (await desk.find(inquiry, writer)).finding
        except ChiduError as error:
            if on_stop is None:
                raise
            return on_stop(error)

    trial, ask, root = tree.as_trial(), TrialInquirer(find, Findings()), tree.root
    return [
        TraceScore(
            id=f"{root.trace_id}:{root.id}:{metric.name}",
            trace_id=root.trace_id,
            span_id=root.id,
            name=metric.name,
            source="metric",
            score=await score_trial(metric, trial, ask),
            created_at=time.time(),
        )
        for metric in in_asking_order(metrics)
    ]


def _too_long(inquiry: Inquiry) -> Failure | None:
    sizes = len(getattr(inquiry, "answer", "")), len(inquiry.to_json())
    if sizes[0] <= _LONGEST_ANSWER and sizes[1] <= _LONGEST_INQUIRY:
        return None
    message = f"Online, an answer may have {_LONGEST_ANSWER:,} characters, and {_LONGEST_INQUIRY:,} with its chunks."
    return Failure(kind="too_long", message=message)

"""One trial's inquiries, each made at most once."""

from collections.abc import Awaitable, Callable, Sequence
from typing import cast

from chidu.core.errors import JudgeError
from chidu.core.experiment import Failure, Findings
from chidu.core.findings import (
    Coverage,
    CoverageInquiry,
    Grading,
    GradingInquiry,
    Grounding,
    GroundingInquiry,
    Inquiry,
    Questions,
    QuestionsInquiry,
    RubricInquiry,
    Ruling,
)
from chidu.core.metric import Metric
from chidu.core.record import Record

Find = Callable[[str, Inquiry], Awaitable[Record]]
"""From the name under which it is kept and the inquiry, to the finding or a `Failure`."""


def in_asking_order(metrics: Sequence[Metric]) -> list[Metric]:
    """Faithfulness may read the grading that another metric asked for, so it goes after them."""
    return sorted(metrics, key=lambda metric: metric.name == "faithfulness")


class TrialInquirer:
    """What one trial's metrics ask. Findings stored by an earlier attempt stand; its failures are tried again."""

    def __init__(self, find: Find, stored: Findings) -> None:
        self._find = find
        self._found = {name: it for name, it in stored.by_name().items() if not isinstance(it, Failure)}

    async def grounding(self, inquiry: GroundingInquiry) -> Grounding:
        return cast(Grounding, await self._ask(inquiry.kind, inquiry))

    async def coverage(self, inquiry: CoverageInquiry) -> Coverage:
        return cast(Coverage, await self._ask(inquiry.kind, inquiry))

    async def grading(self, inquiry: GradingInquiry) -> Grading:
        return cast(Grading, await self._ask(inquiry.kind, inquiry))

    async def questions(self, inquiry: QuestionsInquiry) -> Questions:
        return cast(Questions, await self._ask(inquiry.kind, inquiry))

    async def rubric(self, name: str, inquiry: RubricInquiry) -> Ruling:
        return cast(Ruling, await self._ask(f"{inquiry.kind}:{name}", inquiry))

    @property
    def grading_at_hand(self) -> Grading | None:
        grading = self._found.get("grading")
        return grading if isinstance(grading, Grading) else None

    async def _ask(self, name: str, inquiry: Inquiry) -> Record:
        if name not in self._found:
            self._found[name] = await self._find(name, inquiry)
        finding = self._found[name]
        if isinstance(finding, Failure):
            raise JudgeError(finding.kind, finding.message, finding.raw)
        return finding

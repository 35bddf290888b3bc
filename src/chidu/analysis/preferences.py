"""An LLM's choices between two runs' answers, and whether it prefers one run by more than chance."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from chidu.analysis.change import ChangeVerdict, verdict_of
from chidu.models.run import Spend
from chidu.stats.paired import paired_test

Winner = Literal["baseline", "candidate", "tie"]


@dataclass(frozen=True)
class Preference:
    id: str
    cluster: Hashable
    winner: Winner | None
    """None if the judge failed."""
    reason: str
    orders_agree: bool | None = None
    """None unless the judge was asked in both orders."""


@dataclass(frozen=True)
class Preferences:
    judge: str
    cases: Sequence[Preference]
    spend: Spend
    of_whole_runs: bool = True

    def won_by(self, winner: Winner | None) -> list[str]:
        return [case.id for case in self.cases if case.winner == winner]

    @property
    def order_disagreement(self) -> float | None:
        """The share of judged cases in which swapping the answers changed the choice."""
        judged = [case.orders_agree for case in self.cases if case.orders_agree is not None]
        return judged.count(False) / len(judged) if judged else None

    @cached_property
    def p(self) -> float | None:
        """The p-value of the sign test."""
        decided = [case for case in self.cases if case.winner]
        signs = [(case.winner == "candidate") - (case.winner == "baseline") for case in decided]
        return paired_test(signs, [case.cluster for case in decided]).p if decided else None

    @property
    def verdict(self) -> ChangeVerdict:
        found = verdict_of(len(self.won_by("candidate")) - len(self.won_by("baseline")), self.p)
        return found if self.of_whole_runs or found == "worse" else "inconclusive"

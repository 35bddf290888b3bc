"""The test that is running, so that traces can be tagged with it. This module imports nothing heavy."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from chidu.models.trace import TraceScore

AddScores = Callable[[list["TraceScore"]], None]


class TraceScope(Protocol):
    @property
    def tags(self) -> Sequence[str]:
        """The tags for the root of each trace."""

    def follow(self, trace_id: str, add_scores: AddScores) -> None:
        """Register a trace that has been exported. `add_scores` sends scores to where it went."""


class ActiveScope:
    """Holds the current scope. It is not a context variable, so that it covers the app's own threads too."""

    scope: TraceScope | None = None

"""What the whole process is doing while traces are made, such as one test. Importing this costs nothing."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from chidu.core.span import TraceScore

AddScores = Callable[[list["TraceScore"]], None]


class Occasion(Protocol):
    @property
    def tags(self) -> Sequence[str]:
        """For the root of each trace."""

    def follow(self, trace_id: str, add_scores: AddScores) -> None:
        """A trace has been handed over. `add_scores` reaches the place where it went."""


class Process:
    """Not a context variable, so that it covers the app's own threads too."""

    occasion: Occasion | None = None

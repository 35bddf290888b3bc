"""What became of the attempts to write one kind of question."""

from collections import Counter
from dataclasses import dataclass, field


@dataclass
class GenerationCounts:
    planned: int
    written: int = 0
    taken_over: int = 0
    """Cases that other kinds could not give."""
    dropped: Counter[str] = field(default_factory=Counter)
    """By cause."""
    ended_by: str = ""
    """Why no more could be written, if more were wanted."""
    first_failure: str = ""

    @property
    def tries(self) -> int:
        return self.written + self.dropped.total()

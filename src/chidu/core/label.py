"""A person's verdict on one trial."""

from dataclasses import dataclass

from chidu.core.record import digest
from chidu.core.score import Score


@dataclass(frozen=True)
class Label:
    position: int
    repeat: int
    metric: str
    draw: int | None
    """Its place in the run's random sample. None if a person chose the case, so it says nothing about the rest."""
    score: Score | None = None
    """None while the case waits for its label."""
    author: str | None = None
    hand_picked: bool = False
    """It had its label before it was drawn, so it counts as random only once the labelling has reached it."""

    @property
    def stamp(self) -> str:
        """What a form that shows it is based on."""
        return digest(self.score.to_json(), self.author) if self.score else ""

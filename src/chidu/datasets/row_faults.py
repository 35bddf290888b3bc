"""What reading refuses or mends, kept for a check that lists it all."""

from collections import defaultdict
from dataclasses import dataclass, field

from chidu.core.case import Case


@dataclass
class RowFaults:
    without_question: list[tuple[str, Case]] = field(default_factory=list)
    """Each with its place in the file. They are left out of the set."""
    by_given_id: defaultdict[str, list[Case]] = field(default_factory=lambda: defaultdict(list))

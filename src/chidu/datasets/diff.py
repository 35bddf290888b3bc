"""What changed between two versions of a dataset."""

from collections.abc import Iterable
from dataclasses import dataclass

from chidu.core.case import Case
from chidu.core.record import digest


@dataclass(frozen=True)
class ChangedCase:
    old: Case
    new: Case
    fields: tuple[str, ...]
    """The names of the `Case` attributes that differ."""


@dataclass(frozen=True)
class DatasetDiff:
    added: tuple[Case, ...]
    removed: tuple[Case, ...]
    changed: tuple[ChangedCase, ...]
    unchanged: int


def diff_cases(old: Iterable[Case], new: Iterable[Case]) -> DatasetDiff:
    """Cases are joined by id, so their order does not matter."""
    unmatched = {case.id: case for case in old}
    added, changed, unchanged = [], [], 0
    for case in new:
        before = unmatched.pop(case.id, None)
        if before is None:
            added.append(case)
        elif fields := tuple(name for name in Case.model_fields if _differs(before, case, name)):
            changed.append(ChangedCase(before, case, fields))
        else:
            unchanged += 1
    return DatasetDiff(tuple(added), tuple(unmatched.values()), tuple(changed), unchanged)


def _differs(old: Case, new: Case, name: str) -> bool:
    if name == "metadata" and old.metadata:  # To Python, 1, 1.0 and true are equal.
        return digest(old.metadata) != digest(new.metadata)
    return bool(getattr(old, name) != getattr(new, name))

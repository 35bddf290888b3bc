"""Pairing expected tool calls with those that were made, each at most once."""

import itertools
import re
import unicodedata
from collections.abc import Callable, Sequence

from pydantic import JsonValue

from chidu.core.tools import ExpectedCall, ToolCall

ANY = "*"
"""As an expected argument: any value, or none."""
_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,30})(?:\.\d{1,30})?")

Pairs = dict[int, int]
"""From an expected call's index to a made call's."""


def pair_up(expected: Sequence[ExpectedCall], made: Sequence[ToolCall], *, in_order: bool = False) -> Pairs:
    """As many pairs of one name as can be, and of those, as many with the right arguments.

    `in_order` pairs only calls whose turns could stand at the same place in the sequence.
    """
    expected_places, made_places = _places(expected), _places(made)

    def worth(row: int, column: int) -> int:
        (start, end), (other_start, other_end) = expected_places[row], made_places[column]
        if expected[row].name != made[column].name or (in_order and max(start, other_start) >= min(end, other_end)):
            return 0
        return len(expected) + 1 + (not wrong_arguments(expected[row], made[column]))

    return _best_pairs(len(expected), len(made), worth)


def wrong_arguments(expected: ExpectedCall, made: ToolCall) -> list[str]:
    """The names of those that differ, are missing or are extra."""
    return [] if expected.arguments is None else _differing(expected.arguments, made.arguments)


def _differing(expected: dict[str, JsonValue], given: dict[str, JsonValue]) -> list[str]:
    """Null counts as left out, since strict schemas make a model send every optional argument."""
    return [key for key in expected | given if not _same(expected.get(key), given.get(key))]


def _same(expected: JsonValue, given: JsonValue) -> bool:
    if expected == ANY:
        return True
    if isinstance(expected, dict) and isinstance(given, dict):
        return not _differing(expected, given)
    if isinstance(expected, list) and isinstance(given, list):
        return len(expected) == len(given) and all(map(_same, expected, given))
    if isinstance(expected, str) and isinstance(given, str):
        return unicodedata.normalize("NFC", expected.strip()) == unicodedata.normalize("NFC", given.strip())
    return isinstance(expected, bool) == isinstance(given, bool) and _as_number(expected) == _as_number(given)


def _as_number(value: JsonValue) -> JsonValue:
    """A file keeps 1.10 as text, and tools take "3" for 3. 007 stays a code."""
    if isinstance(value, str) and _NUMBER.fullmatch(value):
        return float(value) if "." in value else int(value)
    return value


def _places(calls: Sequence[ExpectedCall | ToolCall]) -> list[tuple[int, int]]:
    """For each call, the stretch of the sequence that its turn takes up."""
    starts = [index for index, call in enumerate(calls) if not index or not call.parallel]
    return [(start, end) for start, end in itertools.pairwise([*starts, len(calls)]) for _ in range(start, end)]


def _best_pairs(rows: int, columns: int, worth: Callable[[int, int], int]) -> Pairs:
    if not rows or not columns:
        return {}
    from scipy.optimize import linear_sum_assignment  # Slow to import.

    table = [[worth(row, column) for column in range(columns)] for row in range(rows)]
    chosen = zip(*linear_sum_assignment(table, maximize=True), strict=True)
    return {int(row): int(column) for row, column in chosen if table[row][column]}

"""Finding a model's JSON among its thinking, code fences and prose."""

import json
import re
from collections.abc import Iterator
from typing import Any

_OPENING = re.compile(r'\{\s*"')
_THINKING_ENDS = re.compile(r"</think(?:ing)?>")
_THINKING_BEGINS = re.compile(r"\s*<think(?:ing)?>")
_MOST_FALSE_STARTS = 200
_decoder = json.JSONDecoder(strict=False)  # Models put real line breaks inside strings.


def objects_in(text: str) -> Iterator[tuple[int, int, dict[str, Any]]]:
    """The outermost objects, each with its start and end."""
    place, false_starts = 0, 0
    while false_starts < _MOST_FALSE_STARTS and (opening := _OPENING.search(text, place)):
        try:
            value, place = _decoder.raw_decode(text, opening.start())
            yield opening.start(), place, value
        except (ValueError, RecursionError):
            place, false_starts = opening.end(), false_starts + 1


def concluded_objects(reply: str) -> list[dict[str, Any]]:
    """Those after the thinking, whose drafts are no verdict. A closing tag inside an object is only a quotation."""
    found = list(objects_in(reply))
    ends = [
        tag.end()
        for tag in _THINKING_ENDS.finditer(reply)
        if not any(start < tag.start() < end for start, end, _ in found)
    ]
    if not ends and _THINKING_BEGINS.match(reply):
        return []
    return [value for start, _, value in found if start >= max(ends, default=0)]

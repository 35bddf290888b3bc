"""An agent's tool calls, made or expected."""

import json
from collections.abc import Sequence

from pydantic import Field, JsonValue

from chidu.core.record import Record

_LONGEST_CYCLE = 4
_TIMES_ROUND = 3


class ToolCall(Record):
    name: str
    arguments: dict[str, JsonValue] = Field(default_factory=dict)
    parallel: bool = False
    """Made in the same turn as the call before it, so their order means nothing."""

    def __str__(self) -> str:
        return _written(self.name, self.arguments)


class ExpectedCall(Record):
    name: str
    arguments: dict[str, JsonValue] | None = None
    """None takes any."""
    parallel: bool = False
    """May come before or after the call before it."""

    def __str__(self) -> str:
        return self.name if self.arguments is None else _written(self.name, self.arguments)


def _written(name: str, arguments: dict[str, JsonValue]) -> str:
    values = (f"{key}={json.dumps(value, ensure_ascii=False, sort_keys=True)}" for key, value in arguments.items())
    return f"{name}({', '.join(sorted(values))})"


def loop_in(calls: Sequence[ToolCall]) -> Sequence[ToolCall]:
    """The first few calls that are made three times running with the same arguments; empty if there are none."""
    written = list(map(str, calls)) if len(calls) >= _TIMES_ROUND else []
    for start in range(len(written)):
        for length in range(1, _LONGEST_CYCLE + 1):
            end = start + length
            last = start + _TIMES_ROUND * length
            if written[start:last] == written[start:end] * _TIMES_ROUND and not all(
                it.parallel for it in calls[end:last]
            ):
                return calls[start:end]
    return ()

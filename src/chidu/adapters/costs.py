"""Work out what a trace cost, by model: what its spans report, else their tokens at known prices."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from chidu.adapters.traces import TraceTree
from chidu.models.prices import LIST_CURRENCY, Prices
from chidu.models.trace import COST, Span
from chidu.models.trial import Usage

_TOTAL_KEYS = (COST, "gen_ai.usage.cost", "gen_ai.usage.total_cost", "gen_ai.cost.total_cost")
_PART_KEYS = ("llm.cost.prompt", "llm.cost.completion")
_LARGEST, _LONGEST_MODEL = 1e12, 255


class Cost(NamedTuple):
    by_model: Mapping[str, float]
    """What belongs to no one model is under the empty string."""
    currency: str | None

    @property
    def total(self) -> float:
        return round(math.fsum(self.by_model.values()), 12)


class _Part(NamedTuple):
    model: str
    amount: float | None
    currency: str | None
    is_reported: bool


def cost_of(tree: TraceTree, prices: Prices) -> Cost | None:
    """None if nothing is known to have cost anything, if any part is unknown, or if the currencies differ."""
    below: defaultdict[int, list[_Part]] = defaultdict(list)
    for (depth, span), usage in zip(reversed(tree.walk), reversed(tree.usages), strict=True):
        below[depth] += _parts_of(span, usage, below.pop(depth + 1, []), prices)
    parts, by_model = below[0], defaultdict[str, float](float)
    for part in parts:
        if part.amount is None or part.currency != parts[0].currency:
            return None
        by_model[part.model[:_LONGEST_MODEL]] += part.amount
    return Cost(by_model, parts[0].currency) if parts else None


def _parts_of(span: Span, usage: Usage | None, inner: list[_Part], prices: Prices) -> list[_Part]:
    """What a step and its children cost. A step's own figures include its children's, so nothing counts twice."""
    if reported := _reported(span, usage):
        if inner and math.fsum(it.amount or 0 for it in inner if it.is_reported) >= reported[0] * (1 - 1e-6):
            return inner
        models = {it.model for it in inner or (usage.calls if usage else ())} or {span.model or ""}
        return [_Part(models.pop() if len(models) == 1 else "", *reported, True)]
    if usage and all(it.amount is None for it in inner) and usage.input_tokens + usage.output_tokens:
        calls = usage.each_call
        return inner if len(inner) > 1 else [_Part(it.model, *prices.of(it, span.start), False) for it in calls]
    is_unaccounted = span.kind == "llm" and not (inner or usage or span.error)
    return [_Part("", None, None, False)] if is_unaccounted else inner


def _reported(span: Span, usage: Usage | None) -> tuple[float, str | None] | None:
    if metadata := span.metadata:
        for key in _TOTAL_KEYS:
            if key in metadata and (amount := _amount(metadata[key])) is not None:
                return amount, LIST_CURRENCY
        if _PART_KEYS[0] in metadata:
            read, written = (_amount(metadata.get(it)) for it in _PART_KEYS)
            if read is not None and written is not None:
                return read + written, LIST_CURRENCY
    return (usage.cost, usage.currency) if usage and usage.cost is not None and usage.cost < _LARGEST else None


def _amount(value: object) -> float | None:
    try:
        amount = float(value) if isinstance(value, int | float | str) and not isinstance(value, bool) else -1
    except (ValueError, OverflowError):
        return None
    return amount if 0 <= amount < _LARGEST else None

"""Format numbers and long texts for reports."""

import math
import re

from chidu.models.run import Spend
from chidu.text.words import HAN

UNKNOWN = "-"


def fraction(value: float | None) -> str:
    """Format a value with two decimals, without ever rounding it to 1.00 or 0.00."""
    if value is None:
        return UNKNOWN
    text = f"{value:.2f}"
    return ">0.99" if text == "1.00" and value < 1 else "<0.01" if text == "0.00" and value > 0 else text


def percent(value: float | None) -> str:
    if value is None:
        return UNKNOWN
    text = f"{round(value, 2):.0%}"  # Rounded as `fraction` does, so that 0.67 never stands beside 66%.
    return ">99%" if text == "100%" and value < 1 else "<1%" if text == "0%" and value > 0 else text


def interval(low: float | None, high: float | None) -> str:
    return UNKNOWN if low is None or high is None else f"[{low:.2f}, {high:.2f}]"


def rate(value: float, low: float | None, high: float | None) -> str:
    return percent(value) + ("" if low is None or high is None else f" [{low:.0%}, {high:.0%}]")


def signed(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:+.{3 if 0 < abs(value) < 0.005 else 2}f}" if value else "0"


def told_apart(one: float | None, other: float | None) -> tuple[str, str]:
    """Format two values, with a third decimal if two would hide their difference."""
    if one is None or other is None or fraction(one) != fraction(other) or abs(one - other) < 1e-9:
        return fraction(one), fraction(other)
    return f"{one:.3f}", f"{other:.3f}"


def p_value(p: float | None) -> str:
    """Format a p-value, rounding down just under 0.05 so that it never seems to contradict its verdict."""
    if p is None:
        return UNKNOWN
    return "<0.001" if p < 0.001 else f"{min(p, 0.049) if p < 0.05 else p:.3f}"


def p_clause(p: float | None) -> str:
    value = p_value(p)
    return f"p < {value[1:]}" if value.startswith("<") else f"p = {value}"


def roughly(count: int) -> str:
    """Format a count, rounded up to two significant digits."""
    step = 10 ** max(len(str(count)) - 2, 0)
    return f"{math.ceil(count / step) * step:,}"


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.0f} ms" if seconds >= 0.001 else "<1 ms"


def money(spend: Spend) -> str:
    return UNKNOWN if spend.money is None else amount(spend.money, spend.currency)


def amount(value: float, currency: str | None) -> str:
    """Format a cost, with its currency if that is known. Small sums keep two significant digits."""
    places = 2 if value >= 0.1 or value < 1e-12 else 1 - math.floor(math.log10(value))
    return f"{value:,.{places}f} {currency or ''}".strip()


def tight(sentence: str) -> str:
    """Remove the spaces between Chinese characters, which a Chinese phrase leaves around a Chinese name."""
    return re.sub(f"(?<=[{HAN}]) (?=[{HAN}])", "", sentence)


def one_line(text: str, longest: int) -> str:
    return shortened(" ".join(text.split()), longest)


def shortened(text: str, longest: int | None) -> str:
    return text if longest is None or len(text) <= longest else text[: longest - 1] + "…"

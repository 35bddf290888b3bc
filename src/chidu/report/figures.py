"""Numbers and long texts as reports print them."""

import math

from chidu.core.spend import Spend

UNKNOWN = "-"


def fraction(value: float | None) -> str:
    """Two decimals, but never 1.00 or 0.00 for a value that is not."""
    if value is None:
        return UNKNOWN
    text = f"{value:.2f}"
    return ">0.99" if text == "1.00" and value < 1 else "<0.01" if text == "0.00" and value > 0 else text


def percent(value: float | None) -> str:
    if value is None:
        return UNKNOWN
    text = f"{value:.0%}"
    return ">99%" if text == "100%" and value < 1 else "<1%" if text == "0%" and value > 0 else text


def interval(low: float | None, high: float | None) -> str:
    return UNKNOWN if low is None or high is None else f"[{low:.2f}, {high:.2f}]"


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.0f} ms" if seconds >= 0.001 else "<1 ms"


def money(spend: Spend) -> str:
    """Small sums keep two significant digits."""
    if spend.money is None:
        return UNKNOWN
    places = 2 if spend.money >= 0.1 or not spend.money else 1 - math.floor(math.log10(spend.money))
    return f"{spend.money:,.{places}f} {spend.currency}"


def shortened(text: str, longest: int | None) -> str:
    return text if longest is None or len(text) <= longest else text[: longest - 1] + "…"

"""Numbers and long texts as reports print them."""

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


def shortened(text: str, longest: int | None) -> str:
    return text if longest is None or len(text) <= longest else text[: longest - 1] + "…"

"""Read how long an API asks its client to wait, from the headers or the text of its error."""

import contextlib
import email.utils
import math
import re
import time
from collections.abc import Mapping
from datetime import datetime

_UNITS = {"ms": 0.001, "milli": 0.001, "毫秒": 0.001, "s": 1, "秒": 1, "m": 60, "分": 60, "h": 3600, "小时": 3600}
_PART = re.compile(
    r"(?<![\d.])(\d{1,9}(?:\.\d+)?) ?(?=(ms|milli|毫秒|s|秒|m|分|h|小时))"
    r"(?:(?:ms|(?:milli)?sec(?:ond)?s?|s|min(?:ute)?s?|m|hours?|h)(?![a-z])|毫秒|秒钟?|分钟?|小时) ?"
)
_DURATION = rf"((?:{_PART.pattern}){{1,4}})"
_IN_TEXT = (
    re.compile(rf"retry_?delay\W{{1,8}}{_DURATION}"),  # Google's RetryInfo.
    re.compile(rf"(?:(?:try again|retry|resets?) (?:in|after)|wait(?: for)?) {_DURATION}"),
    re.compile(rf"{_DURATION}之?后[重再]"),
)
_LONGEST_TEXT = 10_000
_RESET = re.compile(r"rate-?limit.*reset")


def requested_delay(status: int, text: str, headers: Mapping[str, str]) -> float | None:
    """The seconds to wait before trying again, if the error says."""
    headers = {name.lower(): value for name, value in headers.items()}
    for name, unit in (("retry-after-ms", "ms"), ("retry-after", "")):
        if name in headers and (seconds := _seconds(headers[name] + unit)) is not None:
            return seconds
    if status != 429:
        return None
    for pattern in _IN_TEXT:
        if said := pattern.search(text[:_LONGEST_TEXT].lower()):
            return _seconds(said[1])
    # Each limit has its own reset. One with something left is not what refused us, and may be a day away.
    resets = [
        (headers.get(name.replace("reset", "remaining")), seconds)
        for name, value in headers.items()
        if _RESET.search(name) and (seconds := _seconds(value)) is not None
    ]
    spent, unknown = ([seconds for left, seconds in resets if left == it] for it in ("0", None))
    return max(spent) if spent else min(unknown, default=None)


def _seconds(text: str) -> float | None:
    """Read a number of seconds, a duration such as 1m30s, a Unix time or a date."""
    with contextlib.suppress(ValueError):
        number = float(text)
        if number > 1e9:
            number = (number / 1000 if number > 1e12 else number) - time.time()
        return max(number, 0) if math.isfinite(number) else None
    if re.fullmatch(_DURATION, text):
        return sum(float(number) * _UNITS[unit] for number, unit in _PART.findall(text))
    with contextlib.suppress(ValueError):
        return max(datetime.fromisoformat(text).timestamp() - time.time(), 0)
    date = email.utils.parsedate_tz(text)
    return max(email.utils.mktime_tz(date) - time.time(), 0) if date else None

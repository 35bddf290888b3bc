"""A workbook's times and durations, written as their format shows them but never rounded."""

import datetime


def shows_a_time(number_format: str) -> bool:
    return any(mark in number_format.lower() for mark in "hs:")


def duration_text(span: datetime.timedelta, number_format: str) -> str:
    minutes, seconds = divmod(round(abs(span.total_seconds())), 60)
    sign = "-" if span.days < 0 else ""
    return f"{sign}{minutes // 60}:{minutes % 60:02}{_seconds(seconds, 0, number_format.lower())}"


def time_text(time: datetime.time, number_format: str) -> str:
    code = number_format.lower()
    rest = f"{time.minute:02}{_seconds(time.second, time.microsecond, code)}"
    if "am/pm" in code:
        return f"{time.hour % 12 or 12}:{rest} {'AM' if time.hour < 12 else 'PM'}"
    if code.startswith(("m:s", "mm:s")) and not time.hour:
        return rest
    return f"{time.hour:0{2 if 'hh' in code else 1}}:{rest}"


def moment_text(moment: datetime.datetime, number_format: str) -> str:
    """The date is always year first, since 3/5 is another day in each country."""
    day = moment.date().isoformat()
    return f"{day} {time_text(moment.time(), number_format)}" if moment.time() != datetime.time() else day


def _seconds(seconds: int, microseconds: int, code: str) -> str:
    fraction = f".{microseconds:06}".rstrip("0") if microseconds else ""
    return f":{seconds:02}{fraction}" if seconds or fraction or "s" in code else ""

"""Dates, weekdays and times of day. A date is read as its parts, so a year alone can be checked against it."""

import re
from collections.abc import Iterator

from chidu.text.numerals import value_of
from chidu.text.quantity import Quantity
from chidu.text.units import MONTHS, WEEKDAYS

_SMALL = r"(?:(?<![\d.])\d{1,2}(?!\d)|[一二两三四五六七八九十]{1,3})"
_YEAR = r"(?P<year>(?<![\d.,])(?:1\d|20)\d\d(?!\d)|[一二][零〇一二三四五六七八九]{3})"
_MONTH = (
    r"\b(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b"
)
_DAY = r"(?<![\d.])(?P<day>[0-3]?\d)(?:st|nd|rd|th)?\b"
_PART_OF_DAY = "凌晨|早上|早晨|上午|中午|下午|傍晚|晚上|夜里|早|晚"
_LATE = re.compile("下午|晚|夜|p|中午|afternoon|evening|night", re.I)
_MERIDIEM = r"(?P<after>[ap]\.?m\b\.?|in the (?:morning|afternoon|evening)|at night)"

DATES = [
    re.compile(pattern, re.I)
    for pattern in (
        rf"{_YEAR}[-/.](?P<month>0?[1-9]|1[0-2])[-/.](?P<day>[0-3]?\d)(?!\d)",
        rf"(?<![\d/])(?P<month>0?[1-9]|1[0-2])/(?P<day>[0-3]?\d)/{_YEAR}",  # As Excel saves a date in the US.
        rf"(?<![\d/])(?P<day>1[3-9]|[23]\d)/(?P<month>0?[1-9]|1[0-2])/{_YEAR}",
        rf"(?:{_YEAR} ?年 ?)?(?P<month>{_SMALL}) ?月份?(?: ?(?P<day>{_SMALL}) ?[日号])?",
        rf"{_DAY} (?:of )?{_MONTH}(?:,? {_YEAR})?",
        rf"{_MONTH}\.? {_DAY}(?: ?,? ?{_YEAR})?",
        rf"{_MONTH},? (?:of )?{_YEAR}",
        rf"(?=(?-i:[A-Z])[a-z]{{3}}|(?<=in )may)(?!march(?:es|ing)){_MONTH}",
        rf"{_YEAR} ?年(?!代)",
        rf"(?:(?<=每月)|(?<=每个月)|(?<=次月)|(?<=当月))的? ?(?P<day>{_SMALL}) ?[日号]",
    )
]
CLOCKS = [
    re.compile(pattern, re.I)
    for pattern in (
        rf"(?:(?P<before>{_PART_OF_DAY}) ?)?(?<![\d:])(?P<hour>[0-2]?\d):(?P<minute>[0-5]\d)(?!\d)(?: ?{_MERIDIEM})?",
        rf"(?<![\d.])(?P<hour>[01]?\d) ?(?:{_MERIDIEM}|o'clock)",
        rf"(?:(?P<before>{_PART_OF_DAY}) ?)?(?<![第这那])(?P<hour>{_SMALL}) ?(?:点(?![零一二三四五六七八九][^十刻])"
        r"|(?<=\d)时)"
        rf"(?:(?P<half>半)|[钟整]| ?(?P<minute>{_SMALL}) ?分)?",
    )
]
WEEKDAY = re.compile(
    rf"\b(?P<en>{'|'.join(WEEKDAYS)})s?\b|(?<![一两\d])(?:每个?)?(?:周"
    r"|星期|礼拜)(?P<zh>[一二三四五六日天])(?![次遍回天十个小])",
    re.I,
)
_SHORT_WEEKDAY = r"\b(?:mon|tues?|wed|thu(?:rs?)?|fri|sat|sun)\b"
SHORT_WEEKDAYS = re.compile(rf"{_SHORT_WEEKDAY}(?:\.? ?(?:[-–—~/&,]|to|and|through) ?{_SHORT_WEEKDAY}){{1,6}}", re.I)
"""Alone, most of them are other words."""


def read_date(match: re.Match[str]) -> Iterator[Quantity]:
    parts = match.groupdict()
    year, day = (value_of(text) if (text := parts.get(name)) else None for name in ("year", "day"))
    name = (parts.get("month") or "").lower()[:3]
    month = MONTHS.index(name) + 1 if name in MONTHS else value_of(name) if name else None
    if (month or 0) > 12 or (day or 0) > 31:
        return
    place = match[0], match.start(), match.end()
    if year:
        yield Quantity("year", year, *place, number=year)
    if month:
        yield Quantity("month", month, *place)
    if day:
        yield Quantity("day", month * 100 + day, *place, number=day) if month else Quantity("number", day, *place, day)


def read_clock(match: re.Match[str]) -> Iterator[Quantity]:
    parts = match.groupdict()
    hour = value_of(parts["hour"])
    minute = 30 if parts.get("half") else value_of(parts.get("minute") or "0")
    part_of_day = parts.get("before") or parts.get("after")
    if hour is None or minute is None or hour > 24 or (match[0] == "一点" and not part_of_day):
        return
    if part_of_day and hour <= 12 and not (part_of_day == "中午" and hour > 10):
        hour = hour % 12 + (12 if _LATE.search(part_of_day) else 0)
    value = hour * 60 + minute
    open_ended = not part_of_day and hour < 12 and not parts["hour"].startswith("0")
    number = None if minute else value_of(parts["hour"])
    yield Quantity("clock", value, match[0], *match.span(), number, also=value + 720 if open_ended else None)


def read_short_weekdays(match: re.Match[str]) -> Iterator[Quantity]:
    for name in re.finditer(_SHORT_WEEKDAY, match[0], re.I):
        day = [it[:3] for it in WEEKDAYS].index(name[0][:3].lower())
        yield Quantity("weekday", day + 1, name[0], match.start() + name.start(), match.start() + name.end())


def read_weekday(match: re.Match[str]) -> Iterator[Quantity]:
    day = WEEKDAYS.index(match["en"].lower()) if match["en"] else min("一二三四五六日天".index(match["zh"]), 6)
    yield Quantity("weekday", day + 1, match[0], *match.span())

"""Find the quantities in a text: amounts with units, frequencies, dates, times and codes."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from chidu.text.numerals import HAN_DIGITS, NUMBER, ORDINALS, value_of
from chidu.text.units import COUNTERS, MONTHS, PERIODS, UNITS, WEEKDAYS, Bound, Quantity, Unit
from chidu.text.words import is_han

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
"""Matches a range or list of abbreviated weekdays. Alone, most of them are other words."""

_Reader = Callable[[re.Match[str]], Iterator[Quantity]]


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


def _any_unit(wanted: Callable[[Unit], bool]) -> str:
    names = sorted((name for name, unit in UNITS.items() if wanted(unit)), key=len, reverse=True)
    words = "|".join(name for name in names if re.fullmatch("[a-z ]+", name))
    others = "|".join(re.escape(name) for name in names if not re.fullmatch("[a-z ]+", name))
    return rf"(?:(?:{others})(?!(?<=[a-z\d])[a-z\d])|(?:{words})s?(?![a-z]))"


_UNIT = _any_unit(lambda unit: True)
_TIME = _any_unit(lambda unit: unit.kind == "time")
_CURRENCY = r"(?:us\$|hk\$|[¥$€£]|人民币|(?<![a-z])(?:rmb|cny|usd|eur|gbp))"
_AMOUNT = (
    r"(?P<every>每隔? ?|\bevery )?(?P<rank>第 ?)?(?P<sign>(?<![\w%)\0-])-"
    rf"|零下 ?|\bminus )?(?:(?P<currency>{_CURRENCY}) ?)?"
    rf"(?:(?P<low>{NUMBER}) ?(?P<low_unit>{_UNIT})? ?(?:[-~—到至]"
    rf"|to(?= )) ?{_CURRENCY}?)?(?P<number>{NUMBER})(?P<k>k\b)?"
    rf"(?:(?:st|nd|rd|th)\b|[ -]?[多余]?个?(?P<half>半|and a half )?(?P<unit>{_UNIT})(?P<and_half>半| and a half)?"
    rf"| ?(?P<counter>[{COUNTERS}]))?"
)
_KIND_OF_TIME = re.compile(r" [a-z]{4,12}(?<!s) (days|hours|weeks|months)\b")
"""Matches a unit of time after a word that qualifies it, as in "10 vacation days"."""
_SAYS_A_NUMBER_FOLLOWS = "是为有共约达:"
_MIN = (
    "至少|最少|最低|起码|不少于|不低于|不小于|超过|超出|大于|高于|多于|年?满|at least"
    "|(?:no|not) (?:less|fewer) than|more than|over|above|minimum(?: of)?|exceeds?|after"
)
_MAX = (
    "最多|至多|最高|最长|不得?超过|不能超过|不高于|不大于|不[足满到]|未满|少于|低于|小于|at most"
    "|up to|(?:no|not) more than|(?:less|fewer) than|under|below|maximum(?: of)?|within|before"
)
_BOUND_BEFORE = re.compile(rf"(?<![a-z])(?:(?P<min>{_MIN})|(?P<max>{_MAX})) ?$", re.I)
_BOUND_AFTER = re.compile(
    r" ?(?:(?P<min>[及或]?以上|[之以]?后|or more)|(?P<max>[及或]?以下|[以之]?[内前]|or less))", re.I
)
_LONGEST_BOUND = 16
_PAUSE = re.compile("[,;。]|\\. ")
_NEAR = 40


def _amount(match: re.Match[str]) -> Iterator[Quantity]:
    written, name = match["number"], match["unit"] or match["currency"]
    number = value_of(written)
    if number is None or not (name or _is_a_number(match)):
        return
    of_a_kind = None if name else _KIND_OF_TIME.match(match.string, match.end())
    unit = None if match["rank"] else _unit(of_a_kind[1] if of_a_kind else name)
    number = number * (1000 if match["k"] else 1) + (0.5 if match["half"] or match["and_half"] else 0)
    low = value_of(match["low"]) if match["low"] else None
    sign = -1 if match["sign"] else 1
    if low is not None:
        if unit is None and low > 1000 and number < 100:  # 1914-18
            number += low - low % 100
        elif written[-1] in "万亿" and low * 1000 < number:  # 3到5万
            low *= 1e4 if written[-1] == "万" else 1e8
        changes = re.search(r"(?:from|[从由]) ?$", match.string[max(match.start() - 5, 0) : match.start()])
        ranged = unit is not None and not changes
        yield replace(_measure(match, sign * low, _unit(match["low_unit"]) or unit), ranged=ranged)
        yield replace(_measure(match, number, unit), ranged=ranged)
    else:
        weak = written.lower() in ("一", "one") and (unit is None or unit.kind == "times")
        yield replace(_measure(match, sign * number, unit), weak=weak, recurring=bool(match["every"]))


def _is_a_number(match: re.Match[str]) -> bool:
    """Whether a matched numeral is really a number.

    Chinese numerals also spell words (一般, 十分, 零件), and digits also start codes (5G).
    """
    before, after = match.string[match.start() - 1 : match.start()], match.string[match.end() : match.end() + 1]
    if match["number"][0] not in HAN_DIGITS:
        return not (after.isascii() and after.isalpha())
    stands_apart = not is_han(after) and (not is_han(before) or before in _SAYS_A_NUMBER_FOLLOWS)
    has_places = len(match["number"]) > 1 and re.search("[十百千万亿]", match["number"])
    counts = match["counter"] and match["number"] != "零"
    return bool(match["rank"] or counts or stands_apart or has_places)


def _unit(name: str | None) -> Unit | None:
    name = (name or "").lower()
    return UNITS.get(name) or UNITS.get(name.removesuffix("s"))


def _measure(match: re.Match[str], number: float, unit: Unit | None) -> Quantity:
    if unit is None:
        return Quantity("number", number, match[0], *match.span(), number)
    value = (number - 32 if unit.system == "fahrenheit" else number) * unit.size
    return Quantity(unit.kind, value, match[0], *match.span(), number, unit.system)


def _period(match: re.Match[str]) -> Iterator[Quantity]:
    """Read a stretch of time that has no numeral: 每周, 半年, an hour, every other day."""
    lead = match["lead"].lower()
    if unit := _unit(match["unit"]):
        number = 0.5 if "half" in lead or "半" in lead else 2 if "other" in lead else 1.5 if match["half"] else 1
        recurring = lead.startswith(("每", "every", "each", "per", "/"))
        yield replace(_measure(match, number, unit), recurring=recurring, number=None)


def _named(match: re.Match[str]) -> Iterator[Quantity]:
    word, place = match[0].lower(), (match[0], *match.span())
    if word in PERIODS:
        yield Quantity("time", PERIODS[word], *place, system="calendar" if PERIODS[word] > 2e6 else "", recurring=True)
    elif word in ORDINALS:
        yield Quantity("number", ORDINALS[word], *place, ORDINALS[word], weak=ORDINALS[word] < 3)
    elif word in ("noon", "midnight"):
        yield Quantity("clock", 720 if word == "noon" else 0, *place)
    elif word in ("once", "twice"):
        times = 1 if word == "once" else 2
        yield Quantity("times", times, *place, times, weak=times == 1)
    else:
        yield Quantity("percent", 50, *place, also=50, weak=word == "half")


def _share(match: re.Match[str]) -> Iterator[Quantity]:
    whole, part = 100 if match["whole"] == "百" else value_of(match["whole"]), value_of(match["part"])
    if whole and part is not None:
        yield Quantity("percent", 100 * part / whole, match[0], *match.span(), part if whole == 100 else part / whole)


def _discount(match: re.Match[str]) -> Iterator[Quantity]:
    """Read a Chinese discount as a percentage off. 八折 leaves 80% of the price, so it is 20% off."""
    if paid := value_of(match["paid"]):
        paid = paid * 10 if paid < 10 else paid
        yield Quantity("percent", 100 - paid, match[0], *match.span(), also=paid)


def _code(match: re.Match[str]) -> Iterator[Quantity]:
    value = re.sub(r"[-_ ]|^v(?=\d)|^https?://|/$", "", match[0].lower())
    yield Quantity(
        "code", value, match[0], *match.span(), float(value) if value.isdecimal() and len(value) < 16 else None
    )


def _label(match: re.Match[str]) -> Iterator[Quantity]:
    """Read the number of a source or a step as a label, since it measures nothing."""
    yield Quantity("label", match[0], match[0], *match.span(), weak=True)


def _rule(pattern: str, reader: _Reader) -> tuple[re.Pattern[str], _Reader]:
    return re.compile(pattern, re.I), reader


_ONCE = r"(?<!\bat )once(?! (?:again|more|you|your|the|it|they|we)\b)"
"""The count, and not "at once" or "once you have paid"."""

# In order: each rule sees only what those before it left.
_RULES: list[tuple[re.Pattern[str], _Reader]] = [
    _rule(r"(?a:https?://[\w./%?=&#-]{0,300}[\w/]|(?<![\w.+-])[\w.+-]{1,64}@[\w.-]{1,64}\.[a-z]{2,10})", _code),
    _rule(r"(?:\b(?:passage|document|step) |文档|资料|步骤)\d{1,2}(?![\d.%天个])|\[\d{1,3}\]", _label),
    *((pattern, read_date) for pattern in DATES),
    _rule(r"(?<![\d.-])(?:\d{3,4}-\d{3,4}-\d{3,4}|0\d{2,3}-\d{7,8}|\d{16,}+|\d{1,3}(?:\.\d{1,3}){2,3})(?!\d)", _code),
    _rule(
        rf"(?<![a-z\d])(?!{_CURRENCY}|km2|m[23]\b)(?:[a-z]{{1,12}}+|(?-i:[A-Z]{{1,8}}-))\d[a-z\d]*+(?:\.\d++)*+", _code
    ),
    (WEEKDAY, read_weekday),
    (SHORT_WEEKDAYS, read_short_weekdays),
    *((pattern, read_clock) for pattern in CLOCKS),
    _rule(rf"(?P<whole>百|[二三四五六七八九十]{{1,3}})分之 ?(?P<part>{NUMBER})", _share),
    _rule(r"打? ?(?P<paid>(?<![\d.])\d(?:\.?\d)?|[一二三四五六七八九]点?[一二三四五六七八九]?) ?折", _discount),
    _rule(_AMOUNT, _amount),
    _rule(
        r"(?P<lead>每隔?半?个?|半个?|/|\b(?:every other|every|each|per|(?:every )?half an?|half|an?(?! second))[ -])"
        rf"(?P<unit>{_TIME})(?P<half> and a half)?",
        _period,
    ),
    _rule(rf"(?<![a-z])(?:{'|'.join([*PERIODS, *ORDINALS])}|noon|midnight|{_ONCE}|twice|half|半价)(?![a-z])", _named),
    _rule(r"(?<![a-z\d])\d++[a-z][a-z\d]*+", _code),
]


def quantities(text: str) -> list[Quantity]:
    """Find the quantities in a text, in order. The text must have been normalised by `narrow`."""
    found: list[Quantity] = []
    rest = text
    for pattern, reader in _RULES:

        def take(match: re.Match[str], reader: _Reader = reader) -> str:
            read = list(reader(match))
            found.extend(read)
            return "\0" * len(match[0]) if read else match[0]

        rest = pattern.sub(take, rest)
    found.sort(key=lambda quantity: quantity.start)
    return [_in_context(quantity, text) for quantity in _with_rates(_joined(found, text), text)]


def _joined(found: list[Quantity], text: str) -> list[Quantity]:
    """Add up the likes of "1 hour 30 minutes" and "一年零三个月"."""
    joined: list[Quantity] = []
    for this in found:
        last = joined[-1] if joined else None
        if (
            last
            and last.kind == this.kind
            and this.kind in ("time", "length", "mass", "money:yuan")
            and last.end <= this.start
            and text[last.end : this.start] in ("", " ", " and ", "零", "又")
            and last.number
            and this.number
            and not (last.recurring or this.recurring)
            and float(last.value) / last.number > float(this.value) / this.number
            and this.system == last.system
        ):
            total = float(last.value) + float(this.value)
            joined[-1] = replace(last, value=total, text=text[last.start : this.end], end=this.end, number=None)
        else:
            joined.append(this)
    return joined


def _with_rates(found: list[Quantity], text: str) -> list[Quantity]:
    """Give a period and its count their interval, so that "twice a year" equals "every six months"."""
    rated, implied = list(found), []
    for index, period in enumerate(found):
        if period.kind != "time" or period.ranged:
            continue
        for other in (index + 1, index - 1):
            if 0 <= other < len(found) and (count := found[other]).kind == "times" and count.value:
                gap = text[min(period.end, count.end) : max(period.start, count.start)]
                if len(gap) <= _NEAR and not _PAUSE.search(gap):
                    interval = float(period.value) / float(count.value)
                    rated[index], rated[other] = (
                        replace(period, also=interval, recurring=True),
                        replace(count, also=interval),
                    )
                    break
        else:
            if period.recurring:
                rated[index] = replace(period, also=float(period.value))
                implied.append(replace(rated[index], kind="times", value=1, number=None, system="", weak=True))
    return sorted(rated + implied, key=lambda quantity: quantity.start)


def _in_context(quantity: Quantity, text: str) -> Quantity:
    """Extend a quantity with the words around it that make it a limit, or a share of the price."""
    reach = max(quantity.start - _LONGEST_BOUND, 0)
    if quantity.kind == "percent" and re.search(
        "原价的?|of the (?:original|full|list)", text[reach : quantity.end + 20]
    ):
        quantity = replace(quantity, also=quantity.also or float(quantity.value))
    before, after = _BOUND_BEFORE.search(text, reach, quantity.start), _BOUND_AFTER.match(text, quantity.end)
    if quantity.kind == "code" or not (limit := before or after):
        return quantity
    bound: Bound = "min" if limit["min"] else "max"
    start, end = (limit.start(), quantity.end) if before else (quantity.start, limit.end())
    return replace(quantity, bound=bound, text=text[start:end], start=start, end=end)

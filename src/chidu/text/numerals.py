"""Read a number written in digits, Chinese numerals or English words."""

import re

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_RANKS = (
    "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth fourteenth "
    "fifteenth sixteenth seventeenth eighteenth nineteenth twentieth"
)
ORDINALS = {word: rank for rank, word in enumerate(_RANKS.split(), 1)}
_WORDS = {word: value for value, word in enumerate(_SMALL.split())}
_WORDS |= {word: 10 * tens for tens, word in enumerate(_TENS.split(), 2)}
_SCALES = {"hundred": 1e2, "dozen": 12, "thousand": 1e3, "million": 1e6, "billion": 1e9, "trillion": 1e12}
_SCALES |= {"百": 1e2, "千": 1e3, "万": 1e4, "亿": 1e8}

HAN_DIGITS = "零〇一二两三四五六七八九十百千万亿"
_SCALE = "(?:hundred|dozen|thousand|million|billion|trillion)"
_UNDER_100 = (
    rf"(?:(?:{'|'.join(_TENS.split())})(?:[ -](?:{'|'.join(_SMALL.split()[1:10])})\b)?|{'|'.join(_SMALL.split())})\b"
)
_DIGITS = r"(?<![\d.])(?:\d{1,3}(?:,\d{3}){1,5}(?!\d)|\d{1,15}(?!\d))(?:\.\d{1,12})?"
_THOUSAND = "千(?![克米瓦卡焦帕赫])"
CHINESE = (
    r"[零一二两三四五六七八九十](?:[零〇一二两三四五六七八九十百万亿]"
    rf"|{_THOUSAND}){{0,19}}(?:点[零一二三四五六七八九]{{1,6}}(?![十刻])[万亿]?)?"
)
NUMBER = (
    rf"(?:(?<![\d/])\d{{1,2}}/\d{{1,2}}(?![\d/])|{_DIGITS}(?: ?多?(?:百(?!分)"
    rf"|{_THOUSAND}|万|亿){{1,2}}| {_SCALE}\b)?|{CHINESE}"
    rf"|(?<![a-z])(?:a(?= {_SCALE})|{_UNDER_100})(?: {_SCALE}\b(?:(?: and)? {_UNDER_100})?){{0,5}})"
)
"""A pattern for one number, to be compiled ignoring case."""


def value_of(numeral: str) -> float | None:
    """The value of something that matches `NUMBER`, or None if it only looks like a number."""
    numeral = numeral.lower()
    if fraction := re.fullmatch(r"(\d+)/(\d+)", numeral):
        return int(fraction[1]) / int(fraction[2]) if int(fraction[2]) else None
    if digits := re.match(r"[\d,.]+", numeral):
        value = float(digits[0].replace(",", ""))
        for scale in re.findall(f"{_SCALE}|[百千万亿]", numeral):
            value *= _SCALES[scale]
        return value
    return _chinese(numeral) if numeral[0] in HAN_DIGITS else _english(numeral)


def _chinese(numeral: str) -> float | None:
    import cn2an  # Slow to import, and English text never needs it.

    if "点" in numeral and numeral[-1] in _SCALES:
        value = _chinese(numeral[:-1])
        return None if value is None else value * _SCALES[numeral[-1]]
    try:
        return float(cn2an.cn2an(numeral, "normal"))
    except (ValueError, KeyError, IndexError):
        return None


def _english(numeral: str) -> float:
    total = group = 0.0
    for word in re.findall("[a-z]+", numeral):
        if word in _WORDS:
            group += _WORDS[word]
        elif word in _SCALES:
            group = (group or 1) * _SCALES[word]
            if _SCALES[word] >= 1000:
                total, group = total + group, 0
    return total + group

"""Show a cell's value as Excel does under its number format.

xlfmt does the formatting. It knows only English, so a format's other parts are first rewritten in terms that it has.
"""

import re
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from openpyxl.styles.numbers import BUILTIN_FORMATS
from xlfmt import format_value

from chidu.datasets import limits
from chidu.datasets.values import ShownNumber, Unreadable
from chidu.i18n import Phrase

ISO_DATE = "yyyy-mm-dd"
_CHINESE_FORMATS = {
    'yyyy"年"m"月"': (27, 36, 50, 52, 57),
    'm"月"d"日"': (28, 29, 51, 53, 54, 58),
    "m-d-yy": (30,),
    'yyyy"年"m"月"d"日"': (31,),
    'h"时"mm"分"': (32,),
    'h"时"mm"分"ss"秒"': (33,),
    '上午/下午h"时"mm"分"': (34, 55),
    '上午/下午h"时"mm"分"ss"秒"': (35, 56),
}
BUILT_IN_FORMATS: dict[int, str] = {
    **BUILTIN_FORMATS,
    **{number: code for code, numbers in _CHINESE_FORMATS.items() for number in numbers},
    # These follow the reader's computer, and 3/5 is another day in each country.
    14: ISO_DATE,
    22: f"{ISO_DATE} h:mm",
    # openpyxl has these two wrong.
    44: '"$"#,##0.00;"$"(#,##0.00)',
    47: "mm:ss.0",
}
"""The formats that a file refers to by number alone."""

_ROUNDED = Phrase(
    "Excel keeps only {digits} digits of a number, so {number:.0f} has been rounded. "
    "Format the column as text and enter it again",
    "Excel 只保留数字的前 {digits} 位，{number:.0f} 已被舍入。请把该列设为文本格式后重新输入",
)

_LITERAL = r'"[^"]*"|\\.'
_NOT_CODE = re.compile(rf"{_LITERAL}|[_*].|\[(?![hms]+\])[^\]]*\]|general|g/通用格式", re.IGNORECASE)
_TOKEN = re.compile(
    rf"{_LITERAL}|[_*].|\[[^\]]*\]|general|g/通用格式|@|上午/下午|am/pm|a{{3,}}|d{{3,}}|m{{3,}}|y+|e+(?![+-])|\.#+|\.(?![0?])",
    re.IGNORECASE,
)
_PADDING = re.compile(rf"({_LITERAL})|[_*].")
# Chinese Excel's dialog spells \. as !. and programs copy that into files.
_ESCAPED_POINT = re.compile(rf"({_LITERAL})|(?<=[0#])!(?=\.[0#])")
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3})")
_CONDITION = re.compile(r"\[[<>=]+-?[\d.]+\]")
_ONLY_NEGATIVES = re.compile(r"\[(?:<=?-[\d.]+|<0|>=0|=-[\d.]+)\]")
_SYSTEM_DATE = re.compile(r"\[\$-(?:f800|x-sysdate)\]", re.IGNORECASE)
_SYSTEM_TIME = re.compile(r"\[\$-(?:f400|x-systime)\]", re.IGNORECASE)
_NUMERAL_SYSTEM = re.compile(r"\[\$-1([ef])000804\]", re.IGNORECASE)  # How an .xls file may spell [DBNum1] and 2
_CHINESE = re.compile(r"\[\$-(?:[0-9a-f]*04|zh[\w-]*)\]|\[dbnum", re.IGNORECASE)
_TAIWANESE = re.compile(r"\[\$-(?:0?404|zh-tw)\]", re.IGNORECASE)
_NO_VALUE = re.compile(r"[\s\-–—#.%$¥￥€£]*")
_DIGITS = {"1": "〇一二三四五六七八九", "2": "零壹贰叁肆伍陆柒捌玖"}
_WEEKDAYS = dict(zip(("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"), "一二三四五六日", strict=True))
_MARK, _SLASH = "\ue000", "\ue001"
_DAY_SECONDS = 86_400
_MOST_TYPED_DIGITS = 12


class _Format(NamedTuple):
    code: str
    bare: str
    """In lower case, without its literal text and what is in brackets."""
    is_date: bool
    is_chinese: bool
    numerals: str
    """The n of [DBNum1] or [DBNum2], if there is one."""


@lru_cache(maxsize=1024)
def _parsed(code: str) -> _Format:
    code = ISO_DATE if _SYSTEM_DATE.search(code) else "h:mm:ss" if _SYSTEM_TIME.search(code) else code
    code = _NUMERAL_SYSTEM.sub(lambda it: "[DBNum1]" if it[1] in "eE" else "[DBNum2]", code)
    code = _ESCAPED_POINT.sub(lambda it: it[1] or "\\", code)
    bare = _NOT_CODE.sub("", code).lower()
    if len(_CONDITION.findall(code)) > bare.count(";"):  # For a number that meets no condition
        code += ";General"
    numerals = re.search(r"\[dbnum([12])\]", code, re.IGNORECASE)
    is_date = bool(re.search(r"[ymdhs]|aaa|e(?![+-])", bare))
    return _Format(code, bare, is_date, bool(_CHINESE.search(code)), numerals[1] if numerals else "")


def shown(value: str | float | bool, code: str, from_1904: bool) -> str | Unreadable:
    """The text in a cell, without its padding. A value that the format hides, or shows as a dash, is given plainly."""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, str):
        if code == "@" or "@" not in code or not value.strip():
            return value
        return str(format_value(value, _PADDING.sub(r"\1", code))) or value
    form = _parsed(code)
    number = Decimal(f"{value:.{limits.EXCEL_DIGITS}g}").normalize()
    is_magnitude = "e+" in form.bare and len(number.as_tuple().digits) <= _MOST_TYPED_DIGITS  # As in 6.02E+23
    if abs(value) >= 10**limits.EXCEL_DIGITS and not is_magnitude:
        return Unreadable(_ROUNDED.fill(digits=limits.EXCEL_DIGITS, number=value))
    if code in ("", "General"):
        return f"{number:f}"
    try:
        text = _formatted(_on_the_clock(number, form) if form.is_date else number, form, from_1904)
    except (ArithmeticError, ValueError):  # Too large for a date, which Excel shows as ####
        text = ""
    if _NO_VALUE.fullmatch(text):
        return f"{number:f}"
    cell = ShownNumber(text)
    is_only_grouped = "#,#" in form.bare and re.fullmatch(r"[\d,.]+", text)
    cell.as_id = f"{number:f}" if is_only_grouped else _THOUSANDS.sub("", text)
    return cell


def _on_the_clock(days: Decimal, form: _Format) -> Decimal:
    """Cut off the units that the format hides. xlfmt would round 9:30:45 up to 9:31."""
    if "s" in form.bare:
        return days
    seconds = round(days * _DAY_SECONDS)
    unit = 3600 if "h" in form.bare and not re.search(r"h[^ymd]*m", form.bare) else 60
    return Decimal(int(seconds / unit) * unit) / _DAY_SECONDS


def _formatted(number: Decimal, form: _Format, from_1904: bool) -> str:
    code = _TOKEN.sub(lambda token: _rewritten(token[0], number, form, from_1904), form.code)
    text = str(format_value(number, code, from_1904)).replace(_SLASH, "/")
    if _MARK in text:
        text = re.sub(rf"\.{_MARK}0(?!\d)|{_MARK}", "", text)
    if form.is_date and "am/pm" in code.lower() and (form.is_chinese or "上午" in form.bare):
        text = text.replace("AM", "上午").replace("PM", "下午")
    # With conditions, a section that positive numbers can reach too leaves the sign to Excel.
    if number < 0 and _CONDITION.search(code) and not _ONLY_NEGATIVES.search(code) and re.match(r"[^-(]*\d", text):
        text = f"-{text}"
    if form.numerals:
        text = re.sub(r"(?<=\.)(\d+)|\d+", lambda run: _in_chinese(run[0], form, is_decimal=bool(run[1])), text)
    return " ".join(text.split())


def _rewritten(token: str, number: Decimal, form: _Format, from_1904: bool) -> str:
    code = token.lower()
    if code[0] in "_*":
        return ""
    if code in ('"/"', "\\/"):  # xlfmt would take it for a fraction's.
        return _SLASH
    if code.startswith("[$"):  # A currency and a locale, either of which may be blank
        return f'"{token[2:-1].partition("-")[0]}"'
    if code in ("general", "g/通用格式") or (code == "@" and ";" not in form.bare):
        # Every digit, where Excel would show as many as fit the column.
        return re.sub(r"\d", "0", re.sub(r"^-?\d+", "0", f"{number:f}"))
    if code == ".":
        return '"."'
    if code[0] == ".":  # xlfmt drops the text after optional decimals if there are none, so one is forced and marked.
        return f'."{_MARK}"0{token[2:]}'
    if code == "上午/下午":
        return "AM/PM"
    name = _date_name(code, number, form, from_1904) if form.is_date and number >= 0 else None
    return token if name is None else f'"{name}"'


def _date_name(code: str, days: Decimal, form: _Format, from_1904: bool) -> str | None:
    """The weekday, month or year that a code stands for, unless xlfmt gives it rightly."""
    if code.startswith("aaa") or (code[0] == "d" and form.is_chinese):
        return {"aaa": "", "ddd": "周"}.get(code, "星期") + _WEEKDAYS[format_value(days, "ddd", from_1904)]
    if code[0] == "m" and form.is_chinese:
        month = format_value(days, "m", from_1904)
        return f"{month}月" if code == "mmm" else _counted(month, "1") + "月" * (code == "mmmm")
    if code[0] == "e":
        return str(int(format_value(days, "yyyy", from_1904)) - (1911 if _TAIWANESE.search(form.code) else 0))
    if code[0] == "y" and form.numerals:
        return _spelled(format_value(days, code, from_1904), form.numerals)
    return None


def _in_chinese(digits: str, form: _Format, *, is_decimal: bool) -> str:
    """General and dates count, as in 一百二十三. Digit placeholders spell, as in 一二三."""
    spells = digits[0] == "0" or (not form.is_date and (is_decimal or bool(re.search("[0#?]", form.bare))))
    return (_spelled if spells else _counted)(digits, form.numerals)


def _spelled(digits: str, numerals: str) -> str:
    return "".join(_DIGITS[numerals][int(digit)] for digit in digits)


def _counted(digits: str, numerals: str) -> str:
    import cn2an  # Slow to import, and few sheets need it.

    return str(cn2an.an2cn(int(digits), "low" if numerals == "1" else "up"))

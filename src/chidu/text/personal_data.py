"""Find phone numbers, identity numbers, bank cards and e-mail addresses in Chinese and English text."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

import phonenumbers
from stdnum import iban, luhn
from stdnum.cn import ric
from stdnum.exceptions import ValidationError
from stdnum.us import ssn

Kind = Literal["phone", "identity", "card", "email"]

_DIGITS = str.maketrans("零〇幺一二三四五六七八九", "001123456789")
_SPELT = re.compile(r"[零〇幺一二三四五六七八九](?:[ -]?[零〇幺一二三四五六七八九]){9,}")
_PLAIN = str.maketrans(dict.fromkeys("‐‑‒–—−", "-") | dict.fromkeys("\u200b\u200c\u200d\u2060\ufeff", ""))
_AT, _DOT = (re.compile(rf" ?[\[(]{word}[\])] ?", re.IGNORECASE) for word in ("at", "dot"))
_EMAIL = re.compile(r"(?<![\w.+*•…%-])[\w.+%-]{1,64}+@(?:[a-z0-9-]{1,63}\.){1,8}[a-z]{2,24}(?![\w*-])", re.I | re.A)
_NOT_AN_EMAIL = re.compile(r"\.(?:png|jpe?g|gif|svg|webp|js|ts|css)$|^git@|x{3}|\.\.", re.IGNORECASE)
_IBAN = re.compile(r"(?<![A-Z0-9])[A-Z]{2}\d\d(?: ?[A-Z0-9]{4}){2,7}(?: ?[A-Z0-9]{1,3})?(?![A-Za-z0-9])")
_NUMBER = re.compile(
    r"(?<![A-Za-z0-9_#$¥€£])(?<![A-Za-z0-9]-)\(?\+?\d(?:[ ().-]{0,3}\d)*+(?:[Xx](?![A-Za-z]))?+(?![A-Za-z_%元])"
)
_NOT_A_NUMBER = re.compile(
    r"\d{4}([-./])\d\d?\1\d\d?.*|\d\d?([-.])\d\d?\2\d{4}|.*\d\.\d{5,}.*|\d+\.\d+|(?:\d{1,3}\.){3}\d{1,3}"
)
_CARD = re.compile(r"(?:4|5[1-5]|2[2-7]|35|60|6[45])\d{14,15}|3[47]\d{13}|3[068]\d{12}|(?:62|81|955)\d{13,17}")
_CHINESE_PHONE = re.compile(r"(?:(?:00)?86)?1\d{10}|0\d{9,11}|0086\d{9,11}|[48]00\d{7}")
_AMERICAN_PHONE = re.compile(r"(?:1[ .-]?)?(?:\(\d{3}\) ?|\d{3}[ .-])\d{3}[ .-]\d{4}")

_LABELS = {
    "other": r"订单|单号|运单|快递|流水|编号|编码|代码|发票|序列号|工单|票号|条码|书号|税号"
    r"|交易号|时间戳|型号|券码|兑换码|验证码|金额"
    r"|\b(?:order|tracking|invoice|reference|ref|confirmation|transaction|serial|part|ticket|case|booking|reservation"
    r"|imei|isbn|sku|timestamp|code|receipt|claim|policy|account|id|version|fedex|ups|dhl|usps)\b",
    "phone": r"电话|電話|手机|手機|座机|热线|拨打|致电|联系|微信"
    r"|\b(?:\w*phone|mobile|cell|call|ring|dial|tel|hotline|whatsapp)\b",
    "identity": r"身份证|证件|\b(?:ssn|social security|(?:national|resident|citizen) id|identity)\b",
    "card": r"卡|\b(?:card|visa|mastercard|amex)\b",
}
_LABEL = re.compile("|".join(f"(?P<{kind}>{words})" for kind, words in reversed(_LABELS.items())), re.IGNORECASE)
_LINKS = re.compile(
    r"(?:[\s:#*`\"'“=|(.]|[号码的是为即]|号码|\b(?:number|no|num|id|is|was|are|it's|it is|now|reads)\b|_?(?:id|no)\b)*",
    re.I,
)
_CLAUSE_ENDS = re.compile(r"[,;!?。\n]|\. |\d{4}")
_ONLY_LEADS_IN = re.compile(r"(?:[\W_]|好的|是|为|您的|\b(?:it's|it is|sure|that's|yes|ok)\b)*", re.IGNORECASE)
_REACH = 40
"""The characters on each side of a number in which its label is looked for."""
_SHORTEST_PHONE = 7


class Datum(NamedTuple):
    kind: Kind
    text: str
    key: str
    """The same however it is written: an address in lower case, or digits without a country's prefix."""

    @property
    def masked(self) -> str:
        if self.kind == "email":
            return f"{self.key[0]}***@{self.key.partition('@')[2]}"
        return f"{self.key[:3] * (len(self.key) > 9)}****{self.key[-4:]}"


class Known:
    """The numbers and addresses in some texts, in any of their forms. `@example.com` stands for a whole domain."""

    def __init__(self, texts: Iterable[str]) -> None:
        plain = [_plain(it) for it in texts]
        self._domains = tuple(it.strip().lower() for it in plain if it.strip().startswith("@"))
        self._emails = {it.lower() for text in plain for it in _EMAIL.findall(text)}
        self._compact = [re.sub(r"[ ().+-]", "", it).upper() for it in plain]
        self._numbers = [it for text in self._compact for it in re.findall(rf"\d{{{_SHORTEST_PHONE},}}", text)]

    def __contains__(self, datum: Datum) -> bool:
        if datum.kind == "email":
            return datum.key in self._emails or datum.key.endswith(self._domains)
        is_completed = datum.kind == "phone" and any(map(datum.key.endswith, self._numbers))  # As with an area code.
        return is_completed or any(datum.key in it for it in self._compact)


def personal_data(text: str, asked: str = "") -> Iterator[Datum]:
    """Yield each one in the text. `asked` is the question, which may say what a bare number is."""
    text = _plain(text)
    for found in _EMAIL.finditer(text):
        if not _NOT_AN_EMAIL.search(found[0]):
            yield Datum("email", found[0], found[0].lower())
    for found in _IBAN.finditer(text):
        if iban.is_valid(found[0], check_country=False):
            yield Datum("card", found[0], iban.compact(found[0]))
    text = _IBAN.sub(lambda it: " " if iban.is_valid(it[0], check_country=False) else it[0], _EMAIL.sub(" ", text))
    for run in _NUMBER.finditer(text):
        label = _label(text, *run.span(), asked)
        if label == "other" or re.match(r"[*•]{3}", text[run.end() : run.end() + 3]):
            continue
        if whole := _classify(run[0], label):
            yield whole
        elif " " in run[0]:  # Several numbers with only spaces between them.
            yield from filter(None, (_classify(it, None) for it in run[0].split()))


def _plain(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).translate(_PLAIN)
    return _DOT.sub(".", _AT.sub("@", _SPELT.sub(lambda it: it[0].translate(_DIGITS), text)))


def _label(text: str, start: int, end: int, asked: str) -> str | None:
    """What the words around a number call it. One that is not personal must stand right beside it."""
    before = _CLAUSE_ENDS.split(text[max(start - _REACH, 0) : start].replace("_", " "))[-1]
    after = _CLAUSE_ENDS.split(text[end : end + _REACH])[0]
    if labels := list(_LABEL.finditer(before)):
        personal = [it.lastgroup for it in labels if it.lastgroup != "other"]
        if labels[-1].lastgroup != "other" or _LINKS.fullmatch(before, labels[-1].end()):
            return labels[-1].lastgroup
        if personal:
            return personal[-1]
    if re.match(r"\W*(?:是|为|就是|即|is\b|as\b)", after) and (labels := list(_LABEL.finditer(after))):
        return next((it.lastgroup for it in labels if it.lastgroup != "other"), "other")
    named = {it.lastgroup for it in _LABEL.finditer(asked[-200:])}
    return named.pop() if len(named) == 1 and _ONLY_LEADS_IN.fullmatch(text[:start][-_REACH:]) else None


def _classify(written: str, label: str | None) -> Datum | None:
    digits = re.sub(r"[^\dX]", "", written.upper())
    if not _SHORTEST_PHONE <= len(digits) <= 19 or _NOT_A_NUMBER.fullmatch(written):
        return None
    is_social = (label == "identity" or re.fullmatch(r"\d{3}-\d\d-\d{4}", written)) and ssn.is_valid(digits)
    if is_social or _is_a_resident_id(digits) or (label == "identity" and len(digits) == 15):
        return Datum("identity", written, digits)
    is_card_like = _CARD.fullmatch(digits) or (label == "card" and len(digits) > 12)
    if is_card_like and "+" not in written and luhn.is_valid(digits):
        return Datum("card", written, digits)
    national = _phone(written, digits, label == "phone")
    return Datum("phone", written, national) if national else None


def _is_a_resident_id(digits: str) -> bool:
    """The place code is not looked up, since counties are merged and renamed."""
    try:
        return (
            len(digits) == 18
            and digits[-1] == ric.calc_check_digit(digits)
            and 1900 <= ric.get_birth_date(digits).year < 2100
        )
    except (ValidationError, ValueError):
        return False


def _phone(written: str, digits: str, is_called_one: bool) -> str | None:
    """The number without its country's prefix, if it is a phone's."""
    is_international = "+" in written
    is_american = _AMERICAN_PHONE.fullmatch(written)
    regions = ["CN"] * bool(is_international or _CHINESE_PHONE.fullmatch(digits)) + ["US"] * bool(is_american)
    for region in regions + ["GB"] * (digits[0] == "0" and " " in written):
        try:
            number = phonenumbers.parse(f"+{written.replace('+', '')}" if is_international else written, region)
        except phonenumbers.NumberParseException:
            continue
        # The library's ranges lag behind new numbers, so one that is plainly written as a phone's need only fit.
        is_plain = is_international or region == "US" or re.fullmatch(r"1[3-9]\d{9}|[48]00\d{7}", digits)
        if phonenumbers.is_possible_number(number) if is_plain else phonenumbers.is_valid_number(number):
            return str(number.national_number)
    return digits.lstrip("0") if is_called_one and digits.isdigit() and len(digits) <= 13 else None

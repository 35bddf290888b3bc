"""Find phone numbers, identity numbers, bank cards and e-mail addresses in Chinese and English text."""

import itertools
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
_SPELT = re.compile(r"[零〇幺一二三四五六七八九](?:[ ,、-]?[零〇幺一二三四五六七八九]){9,}")
_PLAIN = str.maketrans(dict.fromkeys("‐‑‒–—−", "-") | dict.fromkeys("\u200b\u200c\u200d\u2060\ufeff", ""))
_AT, _DOT = (
    re.compile(rf" ?[\[(]{word}[\])] ?|(?<=[a-z\d]) ?{chinese} ?(?=[a-z])", re.IGNORECASE)
    for word, chinese in (("at", "艾特"), ("dot", "点"))
)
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
    "other": r"订单|单号|运单|快递号|流水|编号|编码|代码|发票|序列号|工单|票号|条码|书号|税号"
    r"|交易号|时间戳|型号|券码|兑换码|验证码|金额"
    r"|\b(?:orders?|tracking|invoice|reference|ref|confirmation|transaction|serial|part|ticket|case|booking|reservation"
    r"|imei|isbn|sku|timestamp|code"
    r"|receipt|claim|policy|account|(?:user|member|customer|payment) id|version|fedex|ups|dhl|usps)\b",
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
_CLAUSE_ENDS = re.compile(r"[,;!?。\n]|(?<!\bno)\. |\d{4}", re.IGNORECASE)
_THEN_A_LABEL = re.compile(r"(?:, which|\W*(?:是|为|就是|即|这个|is\b|as\b)| ?\()[^,;!?。\n\d]*")
_ASKS_FOR_A_NUMBER = re.compile(
    r"(?:[单编票列水]号|\b(?:number|reference))(?!\W{0,3}(?:[是为]|is )?\W{0,2}[A-Za-z-]{0,6}\d)", re.IGNORECASE
)
_ONLY_LEADS_IN = re.compile(r"(?:[\W_]|好的|是|为|您的|\b(?:it's|it is|sure|that's|yes|ok)\b)*", re.IGNORECASE)
_LIST_MARKER = re.compile(r"^ *(?:[-*•]|\d{1,2}[.)、]) +", re.MULTILINE)
_AND = re.compile(r"(?:[\s、,/*`#]|[和与及或]|以及|\b(?:and|or)\b){1,12}")
_A_PERSON = re.compile(rf"先生|女士|师傅|[他她人]|\b(?:mr|mrs|ms|his|her|their)\b|{_LABELS['phone']}", re.IGNORECASE)
_REACH = 40
"""The characters on each side of a number in which its label is looked for."""
_SHORTEST_PHONE, _LONGEST_TABLE = 7, 5000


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
    text, label = _LIST_MARKER.sub("", text), None
    before: re.Match[str] | None = None
    for run in _NUMBER.finditer(text):
        is_next_in_a_list = before and len(before[0]) == len(run[0]) and _AND.fullmatch(text, before.end(), run.start())
        label, before = label if is_next_in_a_list else _label(text, *run.span(), asked), run
        if re.match(r"[*•]{3}", text[run.end() : run.end() + 3]):
            continue
        if label != "other" and (whole := _classify(run[0] if ")" in run[0] else run[0].lstrip("("), label)):
            yield whole
        elif " " in run[0]:  # Several numbers with only spaces between them. A label is for those like the first.
            pieces = run[0].split()
            others = (it for it in pieces if label != "other" or len(it) != len(pieces[0]))
            yield from filter(None, (_classify(it, None) for it in others))


def _plain(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).translate(_PLAIN)
    return _DOT.sub(".", _AT.sub("@", _SPELT.sub(lambda it: it[0].translate(_DIGITS), text)))


def _label(text: str, start: int, end: int, asked: str) -> str | None:
    """What the words around a number call it. One that is not personal must stand right beside it."""
    lead = _heading_of(text, start) or text[max(start - _REACH, 0) : start].replace("_", " ")
    before = _CLAUSE_ENDS.split(re.sub(r":\s+$", ":", lead))[-1]
    after = _THEN_A_LABEL.match(text[end : end + _REACH])
    if labels := list(_LABEL.finditer(before)):
        personal = [it.lastgroup for it in labels if it.lastgroup != "other"]
        if len(labels) > 1 and labels[-2].lastgroup != "other" and labels[-2].end() == labels[-1].start():
            return labels[-2].lastgroup  # As in 身份证编号.
        if labels[-1].lastgroup != "other" or _LINKS.fullmatch(before, labels[-1].end()):
            return labels[-1].lastgroup
        if personal:
            return personal[-1]
    if after and (labels := list(_LABEL.finditer(after[0]))):
        return next((it.lastgroup for it in labels if it.lastgroup != "other"), "other")
    named = {it.lastgroup for it in _LABEL.finditer(asked[-200:])}
    is_the_answer = _ONLY_LEADS_IN.fullmatch(text[:start][-_REACH:]) or (
        _ASKS_FOR_A_NUMBER.search(asked[-200:]) and len(text) - (end - start) < _REACH and not _A_PERSON.search(text)
    )
    return named.pop() if len(named) == 1 and is_the_answer else None


def _heading_of(text: str, start: int) -> str:
    """The heading of the column of a Markdown table in which a number stands alone, if it is a label."""
    lines = text[max(start - _LONGEST_TABLE, 0) : start].split("\n")
    rows = list(itertools.takewhile(lambda it: "|" in it, reversed(lines)))
    if len(rows) < 3 or rows[0].rpartition("|")[2].strip(" *`"):
        return ""
    headings, column = rows[-1].split("|"), rows[0].count("|")
    return headings[column] if column < len(headings) and _LABEL.search(headings[column]) else ""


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
    written = re.sub(r"^\((?=8(?:6|5[23]|86)\))", "(+", written)  # China's, Hong Kong's, Macau's and Taiwan's prefixes.
    is_international = "+" in written
    is_american = _AMERICAN_PHONE.fullmatch(written)
    regions = ["CN"] * bool(is_international or _CHINESE_PHONE.fullmatch(digits)) + ["US"] * bool(is_american)
    for region in regions + ["GB"] * (digits[0] == "0" and " " in written):
        try:
            number = phonenumbers.parse(f"+{written.replace('+', '')}" if is_international else written, region)
        except phonenumbers.NumberParseException:
            continue
        # The library's ranges lag behind new numbers, so one that is plainly written as a phone's need only fit.
        is_plain = is_international or region == "US" or re.fullmatch(r"1[3-9]\d{9}|[48]00\d{7}|0[1-9]\d{9}", digits)
        if phonenumbers.is_possible_number(number) if is_plain else phonenumbers.is_valid_number(number):
            return str(number.national_number)
    return digits.lstrip("0") if is_called_one and digits.isdigit() and len(digits) <= 13 else None

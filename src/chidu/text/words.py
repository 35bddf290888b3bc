"""Tokens, stems, tables of function words, language detection and quote matching."""

import re
import unicodedata
from functools import lru_cache

from chidu.i18n import Language

_FUNCTION_WORDS = """
a an the this that these those it its they them their he him his she her we us our you your i me my there here
is are was were be been being am do does did done has have had having can could will would shall should may might
of in on at to for from by with as into onto about than then so such and or but if also too very just please
what which who whom whose when where why how many much some any s yes able
approximately around roughly typically usually generally currently
allowed permitted
"""
FUNCTION_WORDS = frozenset(_FUNCTION_WORDS.split()) | frozenset(
    "的了是在和与及或也都就还又且并而则之其该此这那个们我你您他她它吗呢吧啊呀么把被为于以可能请将等着得所有"
)
FUNCTION_PHRASES = re.compile(
    "什么时候|多长时间|为什么|什么|多少|多久|怎么样?|怎样|如何"
    "|哪[里儿些个种一位]?|何时|是否|能否|能够|允许|进行|一般|通常|大约|左右|[谁几]"
    r"|(?<=\0) ?[到至] ?(?=\0)|从 ?(?=\0)"
    r"|(?:[本该此]|这[款个])(?:产品|商品|设备|公司|店)|\bthis (?:product"
    r"|item|device)\b|\bhow (?:long|often|far|soon|old)\b"
)

OPEN_QUESTION = re.compile(r"(.)[不没]\1|[是能可]否|多[少久长]|几|怎|如何|什么|哪|^(?:关于|至于)")

NOT_NEGATING = re.compile(
    r"不[仅但过错同少断久管论锈然良]|[差对]不[多起]|(.)[不没]\1|无[线论限数锡理]|非[常洲]|除非|未来|没问题"
    r"|\bnot (?:only|just)\b|\bno (?:matter|problem|doubt)\b|\bno\. ?(?=\0)|\bor not\b"
)
NEGATING = re.compile(
    r"不(?:可以|能|得|支持|允许|予|准|会|是|提供|接受)?|没有?|无法?|[未非勿]|禁止|禁(?=用)|严禁|拒绝|避免|^\W*否\W*$"
    r"|\b(?:not|no|never|none|neither|nor|cannot|without|unable|non|[a-z]{2,6}n't|nothing|nobody|avoid"
    r"|prohibit(?:s|ed)?|forbid(?:s|den)?|banned|disallowed|exclude[sd]?)\b"
    r"|\b(?:un(?=available|supported|paid|suitable|safe|necessary|limited|opened|used)|in(?=eligible|valid|compatible)"
    r"|non(?=refundable|transferable|returnable))"
)

_NO = "不(?:是的?|可以?|能|行|支持|需要|用|会|对|正确)?|没有|否|无|错误?|no|nope|never|false|incorrect"
_YES = "是的?|对的?|可以的?|能|行|支持|需要|会的?|有的?|正确|当然可以|没错|yes|yeah|yep|true|correct"
YES_OR_NO = re.compile(rf"\W*(?:(?P<no>{_NO})|{_YES})(?:\s*[,.。!;:—]|\s+-|\s*$)", re.I)

HAN = "\u3007\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0003134f"
LETTER = rf"[^\W\d_{HAN}]"
TOKEN = re.compile(rf"[{HAN}]|\d+(?:,\d{{3}}(?!\d))*(?:\.\d+)*|{LETTER}+(?:'{LETTER}+)?")

_HAN = re.compile(f"[{HAN}]")
_WORD = re.compile(f"{LETTER}+")
_ENGLISH_GRAMMAR = re.compile(
    r"\b(?:what|who|whom|whose|when|where|which|why|how|is|are|was|were|do|does|did|can|the|of|in|to|has|have)\b", re.I
)
_CHINESE_GRAMMAR = re.compile("[的了吗呢是在和与么哪几谁？。，]|多[少久]|如何|怎|支持|可以")
_QUOTED = re.compile(r"《[^《》]{1,80}》|“[^“”]{1,80}”|\"[^\"]{1,80}\"|「[^「」]{1,80}」")
_LANGUAGE_SAMPLE = 1000
_SUFFIX = re.compile(r"(?<=\w{3})(?:ies|ied|ings?|ations?|ions?|ments?|ed|es|ly|(?<![su])s)$")

# Plain NFKC would read 10² as 102, 1½ as 11⁄2 and the list 3，500 as one number.
_BEFORE_NFKC = str.maketrans(
    {
        "，": ", ",
        "’": "'",
        "‘": "'",
        "−": "-",
        "–": "-",
        "½": " 1/2",
        "¼": " 1/4",
        "¾": " 3/4",
    }
    | {raised: f"^{digit}" for digit, raised in enumerate("⁰¹²³⁴⁵⁶⁷⁸⁹")}
    | dict.fromkeys("\u200b\u200c\u200d\ufeff\u00ad", "")
)
_QUOTE_UNIT = re.compile(r"[^\W_]|(?<=\d)[.．:：/](?=\d)|(?<![\w%])[-−](?=\d)|[%％]")


def narrow(text: str) -> str:
    """Normalise text to one form for each character, with no full-width letters, ligatures or invisible marks."""
    return unicodedata.normalize("NFKC", text.translate(_BEFORE_NFKC))


def fold(text: str) -> str:
    """Normalise text as `narrow` does, and also put it in lower case and remove accents."""
    text = narrow(text).casefold()
    return text if text.isascii() else re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", text))


def tokens(text: str) -> list[str]:
    """Split text into normalised words and numbers. Each Chinese character is a token."""
    return [token.replace(",", "") for token in TOKEN.findall(fold(text))]


def stem(word: str) -> str:
    """Cut an English word down to a stem that its inflections share."""
    root = _SUFFIX.sub("", word.removesuffix("'s"))
    if len(root) > 3 and root.isalpha():
        root = root.rstrip("ey") if len(root.rstrip("ey")) > 2 else root
        root = root[:-1] if root[-1] == root[-2] else root
    return root


def is_han(text: str) -> bool:
    """Whether the text starts with a Chinese character."""
    return _HAN.match(text) is not None


def size(text: str) -> float:
    """Length in words, a Chinese character counting as a little over half of one."""
    return sum(0.6 if is_han(token) else 1 for token in TOKEN.findall(text))


def language_of(*texts: str) -> Language:
    """The language of the first text that has letters. Grammar decides, since names come in either script."""
    for text in texts:
        first = _LETTER_OR_HAN.search(text)
        if first is None:
            continue
        sample = text[max(first.start() - 1, 0) : first.start() + _LANGUAGE_SAMPLE]
        if not _HAN.search(sample):
            return "en"
        unquoted = _QUOTED.sub(" ", sample)
        sample = unquoted if _LETTER_OR_HAN.search(unquoted) else sample
        english, chinese = len(_ENGLISH_GRAMMAR.findall(sample)), len(_CHINESE_GRAMMAR.findall(sample))
        han, words = len(_HAN.findall(sample)), len(_WORD.findall(sample))
        if han and not english:
            return "zh" if chinese or han * 2 >= words else "en"
        return "zh" if han / 4 + 3 * chinese > words / 2 + 2 * english else "en"
    return "en"


_LETTER_OR_HAN = re.compile(r"[^\W\d_]")


def find_quote(chunk: str, quote: str) -> tuple[int, int] | None:
    """Return a quote's start and end in the chunk, or None, ignoring whitespace, case, width and punctuation."""
    if (bare := quote.strip(" .,。，"))[:1].isalnum() and bare[-1].isalnum():
        start = chunk.find(bare)  # Most quotes are exact, and `_skeleton` is slow.
        if start >= 0 and not _inside_number(chunk, start) and not _inside_number(chunk, start + len(bare)):
            return start, start + len(bare)
    needle, _ = _skeleton(quote)
    if not needle:
        return None
    haystack, places = _skeleton(chunk)
    at = haystack.find(needle)
    while at >= 0:
        start, end = places[at], places[at + len(needle) - 1] + 1
        if not _inside_number(chunk, start) and not _inside_number(chunk, end):
            return start, end
        at = haystack.find(needle, at + 1)
    return None


@lru_cache(maxsize=16_384)
def _fold_unit(character: str) -> str:
    return fold(character).replace(" ", "")


@lru_cache(maxsize=2)  # One chunk is searched for many quotes.
def _skeleton(text: str) -> tuple[str, list[int]]:
    """The characters that carry meaning, and the place in the text of each."""
    kept, places = [], []
    for match in _QUOTE_UNIT.finditer(text):
        folded = _fold_unit(match[0])
        kept.append(folded)
        places += [match.start()] * len(folded)
    return "".join(kept), places


_NUMBER_INTERIOR = re.compile(r"(?<=\d)(?=[.．]?\d|,\d{3})|(?<=\d[.．])(?=\d)|(?<=\d,)(?=\d{3})")


def _inside_number(text: str, place: int) -> bool:
    return _NUMBER_INTERIOR.match(text, place) is not None

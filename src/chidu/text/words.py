"""Tokens, the language of a text, and finding a quote."""

import re
import unicodedata
from functools import lru_cache

from chidu.core.language import Language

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
    """The text with one form for each character: no full-width letters, ligatures or invisible marks."""
    return unicodedata.normalize("NFKC", text.translate(_BEFORE_NFKC))


def fold(text: str) -> str:
    """Narrowed, in lower case and without accents."""
    text = narrow(text).casefold()
    return text if text.isascii() else re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", text))


def tokens(text: str) -> list[str]:
    """Normalised words and numbers; each Chinese character is a token."""
    return [token.replace(",", "") for token in TOKEN.findall(fold(text))]


def stem(word: str) -> str:
    """Enough of an English word to match its inflections."""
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
    """Where the quote stands in the chunk, whitespace, case, width and punctuation aside."""
    if (bare := quote.strip(" .,。，"))[:1].isalnum() and bare[-1].isalnum():
        start = chunk.find(bare)  # Most quotes are exact, and a skeleton is slow to make.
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

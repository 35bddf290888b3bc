"""Find secrets in text and JSON values, and hide them."""

import json
import math
import os
import re
from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import Any

from chidu.errors import ChiduError
from chidu.i18n import Phrase
from chidu.utils.system import storable

VARIABLE = re.compile(r"\$\{(\w+)\}")
SOUNDS_SECRET = re.compile(r"auth|key|token(?!s)|secret|cookie|password|signature|credential", re.IGNORECASE)
"""For the names of headers and settings. It errs towards secrecy, and judges' and targets' fingerprints rest on it."""
_SECRET_VARIABLE = re.compile(r"(?:KEY|TOKEN|SECRET|PASSWORD|PASSWD|_PASS)(?:_?\d+|_BASE)?$", re.IGNORECASE)
_SHORTEST, _LONGEST_WORD = 8, 15
_given: set[str] = set()

HIDDEN, CUT = "***", "…"
_DEEPEST, _MOST_BITS, _LONGEST_JSON = 100, 4000, 1_000_000
_NAME = (
    r"(?:(?:api|access|private|secret|app|subscription).?keys?|authorization|pwd|secret|credentials?|cookies?|token|jwt"
    r"|pass(?:word|wd|phrase)(?:.?(?:hash|confirmation|confirm|new|old|\d))?|密码|密碼|口令|密钥|秘钥|令牌)"
)
_SECRET_NAME = re.compile(f"(?:{_NAME}|^auth|^pass|(?:db|user|smtp).pass)$", re.IGNORECASE)
_SECRET_HEADER = re.compile(
    r"(?:proxy-)?authorization|(?:set-)?cookie|(?:x-[\w-]*|api-)(?:key|token|secret)", re.IGNORECASE
)
_PLAIN_TOKEN = re.compile(r"(?:page|next|continuation|first|per|new|stop|max|[be]os|pad|unk).?token$", re.IGNORECASE)
_KEYWORDS = ("key", "token", "pass", "pwd", "secret", "auth", "cred", "cookie", "jwt", "sig", "密", "令", "钥")
"""A text with none of these names no secret, and most are spared the slower search."""
_NAMED_VALUE = re.compile(
    rf"""(?P<name>{_NAME}|(?<=[?&])(?:key|sig|signature))(?P<closed>(?:\\{{0,7}}["'])?)"""
    r"(?P<sign>[ \t]{0,20}[=:：][ \t]{0,20}|(?<=--password) |(?<=<password)>)"
    r"""(?:(?P<opening>b|\[|\w{1,20}\()?(?P<quote>\\{0,7}["']).{1,4000}?(?<!\\)(?P=quote)"""
    r"|(?P<bare>\{[^\s{}\"']{1,200}}|(?:[!#-%*+\--:?-Z^-z|~]|&(?!\w+=))+=*))",
    re.IGNORECASE,
)
_HEADER = re.compile(
    r"""(authorization: ?(?=(?:bearer|basic|token|api-?key) )|cookie: ?(?=[\w.-]+=))"""
    r"""(?:[a-z-]+ )?[^\s"';]+(?:; ?[^\s"';]+)*""",
    re.IGNORECASE,
)
_URL_PASSWORD = re.compile(r"(://(?:[^\s/:@]{0,200}:(?!\d+/)|(?=[\w-]{16,}@)))[^\s?#\"']{1,500}(?=@[\w[])")
_CURL_PASSWORD = re.compile(r"""(\bcurl\b.{0,500}? (?:-u ?|--user[ =])(["'])?[^\s:"']{0,200}:)(?(2)[^"']+|[^\s"']+)""")
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[^-]*(?:-----END [A-Z ]{0,20}-----)?")
_BARE_KEY = re.compile(r"(?:(?<=[Bb]earer )|\bsk-)(?=[\w.~+/-]{0,200}\d)[\w.~+/-]{12,}=*", re.ASCII)
_NO_VALUE = ("null", "none", "true", "false")


def with_variables(text: str, user: str) -> str:
    """Replace each ${VARIABLE} with its value in the environment. `user` is who needs it, for the error."""

    def from_environment(found: re.Match[str]) -> str:
        if found[1] not in os.environ:
            raise ChiduError(
                Phrase(
                    f"{user} needs the environment variable {found[1]}, which is not set.",
                    f"需要环境变量 {found[1]}，但它没有设置。",
                )
            )
        return os.environ[found[1]]

    return VARIABLE.sub(from_environment, text)


def remember_secrets(values: Iterable[str]) -> None:
    """Register secrets that are not in the environment, so that they are hidden too."""
    _given.update(values)


@lru_cache(maxsize=4096)
def is_secret(name: str) -> bool:
    """Whether a field of this name holds a secret."""
    return bool(_SECRET_NAME.search(name[-30:])) and not _PLAIN_TOKEN.search(name[-30:])


def without_secrets(text: str) -> str:
    return Scrubber().error(text)


class Scrubber:
    """Hides secrets, and mends what JSON cannot hold. It knows the process's keys as they are when it is made."""

    def __init__(self, spared: Collection[str] = ()) -> None:
        """`spared` are a case's own texts. What they hold is no secret, and hiding it would fail a right answer."""
        self._spared = spared
        self._known = {*_given, *(value.strip() for name, value in os.environ.items() if _SECRET_VARIABLE.search(name))}
        # A password such as "postgres" is also a word that a right answer may need.
        self._unlike_words = [
            it
            for it in self._known
            if (not it.isalpha() or len(it) > _LONGEST_WORD) and not any(it in text for text in spared)
        ]
        self._signs = [_plainest_part(it) for it in self._unlike_words if len(it) >= _SHORTEST]

    def prose(self, text: str) -> str:
        """Hide only known secrets.

        This is for an answer or a chunk, which is scored and may well show an example key.
        """
        text = text if text.isascii() else storable(text)
        return hidden(text, self._unlike_words) if any(map(text.__contains__, self._signs)) else text

    def text(self, text: str) -> str:
        """Hide known secrets, a URL's password, a bearer token, and the value after a name such as api_key."""
        if text in self._spared:
            return text
        text = self.prose(text)
        if "PRIVATE KEY-" in text:
            text = _PRIVATE_KEY.sub(HIDDEN, text)
        if "curl " in text:
            text = _CURL_PASSWORD.sub(rf"\1{HIDDEN}", text)
        if "://" in text:
            text = _URL_PASSWORD.sub(rf"\1{HIDDEN}", text)
        if any(map(text.lower().__contains__, _KEYWORDS)):
            if text.startswith(('{"', "[")) and (as_json := self._json(text)):
                return as_json
            text = _NAMED_VALUE.sub(_without_the_value, _HEADER.sub(rf"\1{HIDDEN}", text))
        return _BARE_KEY.sub(HIDDEN, text) if "earer " in text or "sk-" in text else text

    def _json(self, text: str) -> str | None:
        """Hide the secrets in JSON text, rewriting it only if there are any. Returns None for other text."""
        try:
            given = json.loads(text) if len(text) < _LONGEST_JSON else None
        except (ValueError, RecursionError):
            return None
        if given is None:
            return None
        return text if (safe := self.value(given)) == given else json.dumps(safe, ensure_ascii=False)

    def error(self, text: str) -> str:
        return self.text(hidden(text, self._known))

    def value(self, value: Any, depth: int = 0) -> Any:
        """Hide the secrets in a JSON value, at any depth."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, float):
            return value if math.isfinite(value) else None
        if isinstance(value, int):
            return value if value.bit_length() < _MOST_BITS else CUT
        if depth > _DEEPEST:
            return CUT
        if isinstance(value, list | tuple):
            is_a_header = len(value) == 2 and _is_a_secret_header(value[0])
            return [value[0], HIDDEN] if is_a_header else [self.value(item, depth + 1) for item in value]
        if not isinstance(value, dict):
            return value
        if "value" in value and _is_a_secret_header(value.get("name") or value.get("key")):
            value = value | {"value": HIDDEN}
        return {
            self.prose(key): HIDDEN if it and it is not True and is_secret(key) else self.value(it, depth + 1)
            for key, it in value.items()
        }


def _is_a_secret_header(name: object) -> bool:
    """Whether this names a header that holds a secret.

    A list of two words, such as the tags password and login, is no header.
    """
    return isinstance(name, str) and bool(_SECRET_HEADER.fullmatch(name))


def _without_the_value(found: re.Match[str]) -> str:
    """Hide the value in a matched name and value.

    After a bare name and a colon, as in a sentence, only what looks like a key is hidden.
    """
    bare, name = found["bare"] or "", found.string[max(found.start() - 20, 0) : found.end("name")]
    is_a_sentence = found["sign"].strip() in (":", "：") and not found["closed"] and bare.rstrip(".").isalpha()
    if _PLAIN_TOKEN.search(name) or bare.lower() in _NO_VALUE or (is_a_sentence and len(bare) <= _LONGEST_WORD):
        return found[0]
    quote = found["quote"] or found["closed"]
    return f"{found['name']}{found['closed']}{found['sign']}{found['opening'] or ''}{quote}{HIDDEN}{quote}"


def hidden(text: str, secrets: Iterable[str], shortest: int = _SHORTEST) -> str:
    """The text with each of these secrets replaced by ***, however it is escaped."""
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= shortest and _plainest_part(secret) in text:
            text = _spellings(secret).sub(HIDDEN, text)
    return text


@lru_cache(maxsize=1024)
def _plainest_part(secret: str) -> str:
    """A secret's longest run of letters and digits. No escaping changes it, so a text without it needs no search."""
    return max(re.split("[^A-Za-z0-9]", secret), key=len)


@lru_cache(maxsize=1024)
def _spellings(secret: str) -> re.Pattern[str]:
    """A pattern for a secret as it is, or escaped for JSON, HTML or a URL.

    Each layer that passes an error on may escape it again.
    """
    return re.compile("".join(it if it.isascii() and it.isalnum() else _escapes_of(it) for it in secret))


def _escapes_of(character: str) -> str:
    code, slashes = ord(character), r"\\{1,16}"
    units = re.findall("....", character.encode("utf-16-be", "surrogatepass").hex())
    ways = [
        "".join(f"{slashes}u{unit}" for unit in units),
        rf"(?:&|{slashes}u0026)(?:amp;){{0,3}}(?:#x0*{code:x}|#0*{code}|[a-z]{{2,8}});",
        "".join(f"%(?:25){{0,3}}{byte:02x}" for byte in character.encode(errors="surrogatepass")),
        slashes + re.escape(json.dumps(character, ensure_ascii=False)[-2]),
        "[ +]" if character == " " else re.escape(character),
    ]
    return f"(?i:{'|'.join(ways)})"

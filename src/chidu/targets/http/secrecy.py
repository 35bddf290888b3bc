"""Telling a secret from an ordinary setting, which a right answer may well mention."""

import re

from chidu.core.secrets import SOUNDS_SECRET

_SHORT_NAMES = re.compile(r"(?<![a-z])(?:sig|pwd|pass(?:wd|phrase)?|jwt|bearer)(?![a-z])", re.IGNORECASE)
_ONLY_SOUNDS_SECRET = re.compile(
    r"author(?!i[sz])|keyword|tokeni[sz]|(?:sort|group|partition|routing|cache|input|output)[-_]?key", re.IGNORECASE
)
_SHORTEST_TOKEN = 16
_PLAINLY_A_TOKEN = re.compile(
    r"(?=[a-f]*\d)(?=\d*[a-f])[\da-f]{16}|[\da-f]{8}(?:-[\da-f]{4}){3}-|[b-df-hj-np-tv-xz]{8}|://[^/@:]*:[^/@]+@",
    re.IGNORECASE,
)
_UNBROKEN = re.compile(r"[A-Za-z0-9+]{12,}")
_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_FEWEST_PIECES, _LETTERS_IN_A_WORD = 5, 3.5


def is_secret_name(name: str) -> bool:
    return bool(SOUNDS_SECRET.search(_ONLY_SOUNDS_SECRET.sub(" ", name)) or _SHORT_NAMES.search(name))


def random_tokens(text: str) -> list[str]:
    return [word for word in text.split() if len(word) >= _SHORTEST_TOKEN and _is_random(word)]


def _is_random(word: str) -> bool:
    """A name is made of words and numbers. A token changes between digits and letters, or in case, far more often."""
    return bool(_PLAINLY_A_TOKEN.search(word)) or any(
        len(_PIECE.findall(run)) >= max(_FEWEST_PIECES, len(run) / _LETTERS_IN_A_WORD)
        for run in _UNBROKEN.findall(word)
    )

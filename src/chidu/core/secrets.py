"""Reading keys from the environment, and keeping them out of what apps and providers quote them in."""

import json
import os
import re
from collections.abc import Iterable
from functools import lru_cache

from chidu.core.errors import ChiduError

VARIABLE = re.compile(r"\$\{(\w+)\}")
SOUNDS_SECRET = re.compile(r"auth|key|token(?!s)|secret|cookie|password|signature|credential", re.IGNORECASE)
"""For the names of headers and settings. It errs towards secrecy, and judges' and targets' fingerprints rest on it."""
_SECRET_VARIABLE = re.compile(r"(?:KEY|TOKEN|SECRET|PASSWORD|PASSWD)$", re.IGNORECASE)
_SHORTEST = 8
_given: set[str] = set()


def with_variables(text: str, user: str) -> str:
    """Each ${VARIABLE} is read from the environment. `user` is who needs it, for the error."""

    def from_environment(found: re.Match[str]) -> str:
        if found[1] not in os.environ:
            raise ChiduError(f"{user} needs the environment variable {found[1]}, which is not set.")
        return os.environ[found[1]]

    return VARIABLE.sub(from_environment, text)


def remember_secrets(values: Iterable[str]) -> None:
    """For those that are not in the environment."""
    _given.update(values)


def without_secrets(text: str) -> str:
    known = {*_given, *(value.strip() for name, value in os.environ.items() if _SECRET_VARIABLE.search(name))}
    return hidden(text, known)


def hidden(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        text = _spellings(secret).sub("***", text) if len(secret) >= _SHORTEST else text
    return text


@lru_cache(maxsize=1024)
def _spellings(secret: str) -> re.Pattern[str]:
    """As it is, or escaped for JSON, HTML or a URL. Each layer that passes an error on may escape it again."""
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

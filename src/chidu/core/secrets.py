"""Reading keys from the environment, and keeping them out of what apps and providers quote them in."""

import os
import re
from collections.abc import Iterable

from chidu.core.errors import ChiduError

VARIABLE = re.compile(r"\$\{(\w+)\}")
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
        text = text.replace(secret, "***") if len(secret) >= _SHORTEST else text
    return text

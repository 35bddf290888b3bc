"""Keeping keys out of error messages, which apps and providers like to quote them in."""

import os
import re
from collections.abc import Iterable

_SECRET_VARIABLE = re.compile(r"(?:KEY|TOKEN|SECRET|PASSWORD|PASSWD)$", re.IGNORECASE)
_SHORTEST = 8
_given: set[str] = set()


def remember_secrets(values: Iterable[str]) -> None:
    """For those that are not in the environment."""
    _given.update(values)


def without_secrets(text: str) -> str:
    known = {*_given, *(value.strip() for name, value in os.environ.items() if _SECRET_VARIABLE.search(name))}
    for secret in sorted(known, key=len, reverse=True):
        text = text.replace(secret, "***") if len(secret) >= _SHORTEST else text
    return text

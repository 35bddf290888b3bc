"""Hashing and checking passwords, with a limit on guesses."""

import functools
import math
import secrets
import threading
import unicodedata

import argon2
from fastapi import HTTPException

from chidu.errors import ChiduError
from chidu.i18n import Phrase
from chidu.store.accounts import Accounts

SHORTEST, _LONGEST = 10, 1000
_WINDOW_SECONDS = 900
_TOO_MANY = Phrase(
    "Too many wrong passwords. Try again in {minutes} minute(s).", "密码错误次数过多，请 {minutes} 分钟后再试。"
)
_HASHER = argon2.PasswordHasher()
_AT_ONCE = threading.Semaphore(2)
"""Limits how many passwords are hashed at once, since each hash takes 64 MB."""


def hashed(password: str) -> str:
    if not SHORTEST <= len(password) <= _LONGEST:
        raise ChiduError(f"A password has {SHORTEST} to {_LONGEST} characters.")
    with _AT_ONCE:
        return _HASHER.hash(_as_typed_anywhere(password))


def is_right(accounts: Accounts, name: str, password: str, address: str) -> bool:
    """Check a user's password, within the limits on attempts.

    The attempt is counted first, so that guesses sent together cannot slip past the limit.
    """
    # The tight limit is on the pair, so that one stranger cannot lock a user out.
    allowed = {f"pair {address} {name}": 5, f"address {address}": 50, f"name {name}": 100}
    if wait := math.ceil(accounts.count_attempt(allowed, _WINDOW_SECONDS)):
        raise HTTPException(429, _TOO_MANY.fill(minutes=math.ceil(wait / 60)), {"Retry-After": str(wait)})
    stored = accounts.password_hash(name)
    try:
        with _AT_ONCE:
            _HASHER.verify(stored or _nobodys_hash(), _as_typed_anywhere(password))
    except argon2.exceptions.VerificationError:
        return False
    accounts.take_back_attempt(list(allowed))
    return True


def _as_typed_anywhere(password: str) -> bytes:
    return unicodedata.normalize("NFKC", password).encode(errors="replace")


@functools.cache
def _nobodys_hash() -> str:
    """Return a dummy hash to check against, so that an unknown name takes as long as a wrong password."""
    return _HASHER.hash(secrets.token_bytes())

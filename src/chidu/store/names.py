"""Names of datasets and experiments: free text, within what a terminal and a database can hold."""

import difflib
import unicodedata
from collections.abc import Sequence

from chidu.core.errors import ChiduError, NotFoundError

_LONGEST = 255


def check_name(name: str) -> None:
    if not name.strip() or len(name) > _LONGEST or any(unicodedata.category(char) in ("Cc", "Cs") for char in name):
        raise ChiduError(f"A name is one line of 1 to {_LONGEST} characters, not {name!r:.80}.")


def not_found(what: str, name: str, known: Sequence[str], list_command: str) -> ChiduError:
    guess = "".join(f" Did you mean {close!r}?" for close in difflib.get_close_matches(name, known, n=1))
    return NotFoundError(f"There is no {what} named {name!r}.{guess} `{list_command}` shows what is stored.")

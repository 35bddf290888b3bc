"""Telling the user how to install an extra."""

import shlex
import sys


def missing_extra(what: str, extra: str) -> str:
    """This interpreter's pip finds chidu installed, so it fetches only what the extra adds."""
    return f'{what} needs the {extra} extra. Run: {shlex.quote(sys.executable)} -m pip install "chidu[{extra}]"'

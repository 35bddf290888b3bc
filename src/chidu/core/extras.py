"""Telling the user how to install an extra."""

import importlib.util
import os
import re
import shlex
import shutil
import sys


def missing_extra(what: str, extra: str) -> str:
    """The command names the extra's libraries. Asked for `chidu[extra]`, pip might fetch another package so named."""
    if not (libraries := _libraries_of(extra)):
        return f'{what} needs the {extra} extra. In chidu\'s folder, run: pip install ".[{extra}]"'
    quoted = " ".join(f'"{library}"' for library in libraries)
    return f"{what} needs the {extra} extra. Run: {_install_command()} {quoted}"


def _libraries_of(extra: str) -> list[str]:
    """Empty if chidu runs from its source, or was installed before it had this extra."""
    from importlib import metadata  # Slow to import, and every command imports this module.

    try:
        requirements = metadata.requires("chidu") or []
    except metadata.PackageNotFoundError:
        return []
    of_the_extra = re.compile(rf"""(.+?) *; *extra == ['"]{re.escape(extra)}['"]""")
    return [found[1] for found in map(of_the_extra.fullmatch, requirements) if found]


def _install_command() -> str:
    """For this interpreter's environment, whichever one is active. Those that uv makes have no pip."""
    python = f'"{sys.executable}"' if os.name == "nt" else shlex.quote(sys.executable)
    if importlib.util.find_spec("pip"):
        return f"{python} -m pip install"
    if shutil.which("uv"):
        return f"uv pip install --python {python}"
    return f"{python} -m ensurepip && {python} -m pip install"

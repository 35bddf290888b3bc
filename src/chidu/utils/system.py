"""Small helpers for UTF-8 text, paths and git."""

import os
import re
import subprocess
from pathlib import Path

_CONTROL_CHARACTERS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def storable(text: str) -> str:
    """Replace half an emoji, as a cut-off stream leaves, with U+FFFD, since it cannot be written as UTF-8."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def expanded(path: str | os.PathLike[str]) -> Path:
    """Expand ~ to the home folder. `Path.expanduser` raises for a name such as Excel's ~$cases.xlsx."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def git(folder: Path, *arguments: str) -> str:
    """Run git in a folder and return its output, which is empty outside a checkout or without git."""
    try:
        done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, stdin=subprocess.DEVNULL)
    except OSError:
        return ""
    return os.fsdecode(done.stdout) if done.returncode == 0 else ""


def head_commit(folder: Path) -> str | None:
    return git(folder, "rev-parse", "--verify", "-q", "HEAD").strip() or None


def printable(text: str) -> str:
    """Escape control characters. Users' text must not move the cursor, recolour the screen or reverse the line."""
    return _CONTROL_CHARACTERS.sub(lambda found: repr(found[0])[1:-1], text.replace("\r\n", "\n"))

"""Paths as users write them."""

import os
from pathlib import Path


def expanded(path: str | os.PathLike[str]) -> Path:
    """With ~ for the home folder. `Path.expanduser` raises for a name such as Excel's ~$cases.xlsx."""
    return Path(os.path.expanduser(path))  # noqa: PTH111

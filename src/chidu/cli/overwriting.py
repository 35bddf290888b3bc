"""No command writes over a file that it was given to read."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from chidu.core.errors import ChiduError

_WRITTEN = ("reports", "report", "file", "to", "output", "save_chunks")
_READ = ("dataset", "baseline", "before", "after", "name", "source", "labels", "documents", "chunks", "db")


def check_outputs(arguments: Mapping[str, Any]) -> None:
    """But `rescore` may write a baseline back to its file."""
    for _, written in _files(arguments, _WRITTEN):
        for name, read in _files(arguments, _READ):
            if written.samefile(read) and name != "source":
                raise ChiduError(f"{written} is one of this command's inputs, so it is not written. Name another file.")


def _files(arguments: Mapping[str, Any], names: tuple[str, ...]) -> Iterator[tuple[str, Path]]:
    for name in names:
        given = arguments.get(name) or []
        for it in given if isinstance(given, list | tuple) else [given]:
            if os.path.isfile(path := os.path.expanduser(it)):  # noqa: PTH111, PTH113 - these never raise
                yield name, Path(path)

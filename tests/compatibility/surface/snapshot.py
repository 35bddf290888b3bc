"""surface.txt, and how today's facts differ from it."""

from collections.abc import Mapping
from pathlib import Path

from compatibility.surface import REQUIRED

FILE = Path(__file__).parents[1] / "surface.txt"
_HEAD = "# chidu's public surface, one fact a line. `make surface` adds to it, and never drops or changes a line.\n"
_BETWEEN = "  :: "

Surface = Mapping[str, str]


def read(file: Path = FILE) -> Surface:
    lines = file.read_text(encoding="utf-8").splitlines()
    return dict(line.partition(_BETWEEN)[::2] for line in lines if not line.startswith("#"))


def write(surface: Surface, file: Path = FILE) -> None:
    lines = (_line(name, surface) + "\n" for name in sorted(surface))
    file.write_text(_HEAD + "".join(lines), encoding="utf-8", newline="\n")


def breaks(pinned: Surface, today: Surface) -> list[str]:
    """What would stop a program that was written against `pinned`."""
    found = [f"gone: {_line(name, pinned)}" for name in pinned if name not in today]
    for name, detail in today.items():
        if pinned.get(name, detail) != detail:
            found.append(f"changed: {name}, from ({pinned[name]}) to ({detail})")
        elif name not in pinned and detail.endswith(REQUIRED) and _owner(name) in pinned:
            found.append(f"newly required: {_line(name, today)}")
    return sorted(found)


def additions(pinned: Surface, today: Surface) -> list[str]:
    return [_line(name, today) for name in sorted(today) if name not in pinned]


def _line(name: str, surface: Surface) -> str:
    return _BETWEEN.join(filter(None, (name, surface[name])))


def _owner(name: str) -> str:
    """The function of a parameter; the command of a flag; the route of a field."""
    return name.rpartition("(" if name.endswith(")") else " ")[0]

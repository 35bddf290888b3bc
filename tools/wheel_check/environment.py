"""A new virtual environment with chidu's base package, and a user's project beside it."""

import contextlib
import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from uv import find_uv_bin

_PROJECT = Path(__file__).with_name("project")
_NOT_INHERITED = ("CHIDU_", "LANG", "LC_", "OTEL_", "PYTEST_", "PYTHON", "VIRTUAL_ENV")
_PATIENCE_SECONDS = 900


class CheckError(Exception):
    pass


def expect(condition: object, otherwise: str) -> None:
    if not condition:
        raise CheckError(otherwise)


@dataclass(frozen=True)
class Recipe:
    package: str
    checkout: Path
    python: str
    installer: str
    versions: str

    @property
    def variables(self) -> dict[str, str]:
        """Variables, not flags, so that they also hold for the command that chidu gives for a missing extra."""
        pins = (self.checkout / "constraints.txt").as_uri()
        return {
            "pinned": {"UV_CONSTRAINT": pins, "PIP_CONSTRAINT": pins},
            "lowest": {"UV_RESOLUTION": "lowest-direct"},
            "newest": {},
        }[self.versions]


class Environment:
    """It is never activated, so a command that installs into whichever one is active would miss it."""

    def __init__(self, folder: Path, recipe: Recipe) -> None:
        self.project = Path(shutil.copytree(_PROJECT, folder / "project"))
        self.python, self.chidu = folder / "venv/bin/python", folder / "venv/bin/chidu"
        (folder / "uv").symlink_to(find_uv_bin())
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(_NOT_INHERITED)}
        own = {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}", "LANG": "C.UTF-8"}
        self._variables = inherited | own | recipe.variables
        if recipe.installer == "pip":
            self.run(recipe.python, "-m", "venv", folder / "venv")
            self.run(self.python, "-m", "pip", "install", recipe.package)
        else:
            # Only what is asked for directly is taken at its lowest.
            direct = ["-r", recipe.checkout / "pyproject.toml"] if recipe.versions == "lowest" else []
            self.run("uv", "venv", "--python", recipe.python, folder / "venv")
            self.run("uv", "pip", "install", "--python", self.python, recipe.package, *direct)

    def run(self, *command: str | Path, typed: str = "") -> str:
        """What it printed on standard output."""
        with self._started(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            printed, errors = process.communicate(typed, _PATIENCE_SECONDS)
        said = f"`{' '.join(map(str, command))}` exited with {process.returncode}:\n{printed}{errors}"
        expect(process.returncode == 0, said)
        return printed

    @contextlib.contextmanager
    def serving(self, *command: str | Path, address: str) -> Iterator[str]:
        """Runs a server for the block. Gives the first text in its output that matches the pattern `address`."""
        with self._started(command, stdin=subprocess.DEVNULL, stderr=subprocess.STDOUT) as process:
            printed = ""
            while not (found := re.search(address, printed)):
                expect(line := process.stdout.readline(), f"`{' '.join(map(str, command))}` ended:\n{printed}")
                printed += line
            yield found[0]

    @contextlib.contextmanager
    def _started(self, command: tuple[str | Path, ...], stdin: int, stderr: int) -> Iterator[subprocess.Popen[str]]:
        streams = {"stdin": stdin, "stdout": subprocess.PIPE, "stderr": stderr, "encoding": "utf-8"}
        with subprocess.Popen(command, cwd=self.project, env=self._variables, **streams) as process:
            try:
                yield process
            finally:
                process.terminate()

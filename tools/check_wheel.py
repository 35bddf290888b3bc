"""Installs chidu as a user would, into new environments outside the checkout, and runs its jobs there.

One environment has the base package. Each extra gets another, where its job must first fail with the command that
installs the extra, and work once that command has run.
"""

import argparse
import subprocess
import sys
import tempfile
import time
import tomllib
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from uv import find_uv_bin

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "tests"))  # For the stand-in judge and the throwaway PostgreSQL.

from wheel_check.environment import CheckError, Environment, Recipe, expect  # noqa: E402
from wheel_check.jobs import JOB_OF_EXTRA, main_job  # noqa: E402

BASE = "base"


def build_wheel(folder: Path) -> Path:
    """By way of the source archive, so that a file missing from that is missing here too."""
    subprocess.run([find_uv_bin(), "build", "--quiet", "--out-dir", folder, ROOT], check=True)
    return next(folder.glob("*.whl"))


def check_files(wheel: Path) -> None:
    files = (file.relative_to(ROOT / "src") for file in (ROOT / "src/chidu").rglob("*") if file.is_file())
    source = {file.as_posix() for file in files if "__pycache__" not in file.parts}
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    expect(packed == source, f"The wheel lacks {sorted(source - packed)}, and has {sorted(packed - source)} besides.")


def check_extra(environment: Environment, extra: str) -> None:
    expect(extra in JOB_OF_EXTRA, "This extra has no job in tools/wheel_check/jobs.py.")
    try:
        JOB_OF_EXTRA[extra](environment)
    except CheckError as error:
        _, told, rest = str(error).partition(f"needs the {extra} extra. Run: ")
        expect(told, f"Without the extra, no command was given:\n{error}")
        environment.run("sh", "-c", rest.splitlines()[0])
    else:
        raise CheckError("The job ran without its extra.")
    JOB_OF_EXTRA[extra](environment)


def passes(name: str, folder: Path, recipe: Recipe, judge: str) -> bool:
    start = time.monotonic()
    try:
        environment = Environment(folder / name, recipe)
        main_job(environment, judge) if name == BASE else check_extra(environment, name)
    except (CheckError, OSError, subprocess.SubprocessError) as error:
        print(f"{name}: FAILED\n{error}", flush=True)
        return False
    print(f"{name}: passed in {time.monotonic() - start:.0f} s", flush=True)
    return True


def main() -> None:
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    names = [BASE, *(extra for extra in extras if extra != "dev")]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", choices=names, action="append", help="by default every environment")
    parser.add_argument("--git", action="store_true", help="install the last commit by its git URL, not a wheel")
    parser.add_argument("--installer", choices=["uv", "pip"], default="uv")
    parser.add_argument("--versions", choices=["pinned", "newest", "lowest"], default="pinned", help="of dependencies")
    parser.add_argument("--python", default=sys.executable, metavar="PATH")
    parser.add_argument("--judge", choices=["rules", "local"], default="rules", help="for the demo")
    given = parser.parse_args()
    if given.versions == "lowest" and given.installer == "pip":
        parser.error("only uv can choose the lowest versions")

    with tempfile.TemporaryDirectory(prefix="chidu-wheel-") as temporary, ThreadPoolExecutor(2) as pool:
        folder = Path(temporary)
        if given.git:
            package = f"git+{ROOT.as_uri()}"
        else:
            check_files(wheel := build_wheel(folder / "dist"))
            package = str(wheel)
        recipe = Recipe(package, ROOT, given.python, given.installer, given.versions)
        passed = list(pool.map(lambda name: passes(name, folder, recipe, given.judge), given.only or names))
    sys.exit(not all(passed))


if __name__ == "__main__":
    try:
        main()
    except CheckError as error:
        sys.exit(str(error))

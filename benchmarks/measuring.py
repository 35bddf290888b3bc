"""Time and memory of a command in a process of its own."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

CHIDU = str(Path(sys.executable).with_name("chidu"))


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    peak_mb: float
    status: int


def measure(command: list[str], folder: str | Path, output: str = os.devnull, statuses: tuple[int, ...] = (0,)) -> Cost:
    """Standard output goes to the file `output` in the folder."""
    errors = Path(folder, "stderr.log")
    start = time.perf_counter()
    with Path(folder, output).open("wb") as stdout, errors.open("wb") as stderr:
        process = subprocess.Popen(command, cwd=folder, stdout=stdout, stderr=stderr)
        _, wait_status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(wait_status)
    if process.returncode not in statuses:
        raise SystemExit(f"{' '.join(command)} exited with {process.returncode}:\n{errors.read_text()[-2000:]}")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak_bytes / 1e6, process.returncode)


def print_table(header: list[str], rows: list[list[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)

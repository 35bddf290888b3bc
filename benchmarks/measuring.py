"""Running a command or a server in a process of its own, and measuring it."""

import contextlib
import http.client
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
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


@contextlib.contextmanager
def server(db: str) -> Iterator[tuple[subprocess.Popen, int, float]]:
    """The process, its port, and the seconds until it answered."""
    start = time.perf_counter()
    with subprocess.Popen([CHIDU, "serve", "--port", "0", "--db", db], stdout=subprocess.PIPE, text=True) as process:
        try:
            port = int(re.search(r":(\d+),", process.stdout.readline())[1])
            with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
                connection.request("GET", "/healthz"), connection.getresponse()
            yield process, port, time.perf_counter() - start
        finally:
            process.kill()


def print_table(header: list[str], rows: list[list[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)

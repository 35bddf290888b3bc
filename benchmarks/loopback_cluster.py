"""A real dask scheduler and its workers, each a process, with every address on 127.0.0.1."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Self

_DASK = [sys.executable, "-m", "dask"]
_ON_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class LoopbackCluster:
    def __init__(self, folder: Path, processes: contextlib.ExitStack) -> None:
        self._folder, self._processes = folder, processes
        self.workers: list[subprocess.Popen] = []
        file = folder / "scheduler.json"
        self.scheduler = self._start(["scheduler", "--port", "0", "--scheduler-file", str(file)], "Scheduler at")
        while not (file.is_file() and file.read_text().endswith("}")):
            time.sleep(0.02)
        self.address: str = json.loads(file.read_text())["address"]

    @classmethod
    @contextlib.contextmanager
    def running(cls, workers: int = 0) -> Iterator[Self]:
        with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as processes:
            cluster = cls(Path(folder), processes)
            for _ in range(workers):
                cluster.add_worker()
            yield cluster

    def add_worker(self, threads: int = 2, prefix: Sequence[str] = (), folder: Path | None = None) -> subprocess.Popen:
        """Returns when it has joined. `prefix` is a command that starts it, such as taskset."""
        arguments = ["worker", self.address, "--no-nanny", "--nthreads", str(threads), "--memory-limit", "0"]
        arguments += ["--local-directory", str(self._folder)]
        self.workers.append(worker := self._start(arguments, "Registered to", prefix, folder))
        return worker

    def _start(
        self, arguments: list[str], ready: str, prefix: Sequence[str] = (), folder: Path | None = None
    ) -> subprocess.Popen:
        descriptor, log = tempfile.mkstemp(".log", dir=self._folder)
        command = [*prefix, *_DASK, *arguments, *_ON_LOOPBACK]
        process = subprocess.Popen(command, cwd=folder or self._folder, stdout=descriptor, stderr=descriptor)
        os.close(descriptor)
        self._processes.enter_context(process)
        self._processes.callback(process.kill)
        while ready not in (said := Path(log).read_text(errors="replace")):
            if process.poll() is not None:
                raise RuntimeError(f"dask {arguments[0]} did not start:\n{said}")
            time.sleep(0.02)
        return process

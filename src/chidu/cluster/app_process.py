"""Load the app in a new process on a worker. The worker itself would keep the code that it first imported."""

import asyncio
import contextlib
import itertools
import multiprocessing
import os
import pickle
import subprocess
import sys
import threading
from concurrent.futures import Future
from dataclasses import dataclass
from multiprocessing.connection import Connection as Line
from pathlib import Path
from typing import Any, Self

import cloudpickle

from chidu.errors import ChiduError
from chidu.models.case import Case
from chidu.models.trace import Span
from chidu.models.trial import Trial
from chidu.targets.identity import Project, file_digest
from chidu.targets.target import Target
from chidu.tracing.recording import Masking
from chidu.user_code.calling import describe_error
from chidu.utils.threads import own_loop

_IDLE_SECONDS = 600
"""How long an idle app process lives. Nothing else ends it if its client is killed; a slow run starts another."""
_SECONDS_TO_EXIT = 5
_READY = 0


@dataclass(frozen=True)
class AppSpec:
    """Describes how to load the app on a worker.

    Paths are relative to the working folder, so a worker may have its copy of the project elsewhere.
    """

    folder: Path
    import_paths: tuple[str, ...]
    modules: dict[str, str]
    other_files: dict[str, str]
    own_module: str | None
    """The digest of the target's module, which may be installed and so lie outside the project."""
    pickled: bytes

    @classmethod
    def of(cls, target: Target, project: Project) -> Self:
        try:
            pickled = cloudpickle.dumps((target.again, Masking.hook))
        except Exception as error:
            raise ChiduError(
                f"The target {target.name}{' or the tracing mask' if Masking.hook else ''} cannot be sent to the "
                f"workers ({describe_error(error)}). Make it a function in a module, which each worker can import."
            ) from None
        inside = [path for entry in sys.path if project.holds(path := Path(entry).resolve())]
        modules, others = (
            {os.path.relpath(file): file_digest(file) for file in files} for files in project.files_to_compare()
        )
        own_module = file_digest(target.module_file) if target.is_imported and target.module_file else None
        return cls(Path.cwd(), tuple(map(os.path.relpath, inside)), modules, others, own_module, pickled)

    def make(self) -> tuple[Target, list[str]]:
        """Load the app, which must be done in a process of its own.

        Also return the files that differ on this machine, which may or may not be the app's.
        """
        if self.folder.is_dir():
            os.chdir(self.folder)
        sys.path[:0] = [str(Path(path).resolve()) for path in self.import_paths]
        if module := next(iter(_differing(self.modules)), None):
            raise _another_app(module)
        others = _differing(self.other_files)
        try:
            make_target, mask = pickle.loads(self.pickled)
        except Exception as error:
            raise ChiduError(f"Loading the target in {Path.cwd()} failed with {describe_error(error)}") from None
        target: Target = make_target()
        Masking.hook = mask  # After the app's import, which may have set one that the client's script then replaced.
        if self.own_module and target.module_file and file_digest(target.module_file) != self.own_module:
            raise _another_app(str(target.module_file))
        return target, others


def _differing(digests: dict[str, str]) -> list[str]:
    """List the files whose content here does not match their digest.

    A missing file is not listed, since an app that needs it fails with a clear error.
    """
    return [file for file, digest in digests.items() if Path(file).is_file() and file_digest(Path(file)) != digest]


def _another_app(file: str) -> ChiduError:
    return ChiduError(f"{Path(file).resolve()} differs from the client's, so another app would answer. Update it.")


class AppEndedError(ChiduError):
    """Raised when the app's process ends before it answers."""


class AppProcess:
    """The worker's handle on the process that runs the app. It is thread-safe."""

    def __init__(self, spec: AppSpec) -> None:
        self._line, theirs = multiprocessing.Pipe()
        with theirs:
            # -P, or a file in the worker's folder could shadow a library before the spec sets the import path.
            command = [sys.executable, "-P", "-m", __name__, str(theirs.fileno())]
            # Its own session, so that Ctrl-C at the worker is not stored as an error of the app's.
            self._process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()], start_new_session=True
            )
        self._numbers, self._sending, self._registering = (
            itertools.count(_READY + 1),
            threading.Lock(),
            threading.Lock(),
        )
        self._ready: Future[list[str]] = Future()
        self._waiting: dict[int, Future[Any]] = {_READY: self._ready}
        self.has_ended = False
        self._send(spec)
        threading.Thread(target=self._read, name="chidu-app-replies", daemon=True).start()

    def differing_files(self) -> list[str]:
        """Wait until the app is loaded and return the files that differ from the client's, or raise the load error."""
        return self._ready.result()

    def try_case(self, case: Case, repeat: int, run_name: str) -> tuple[Trial, list[Span]]:
        self._ready.result()
        reply: Future[tuple[Trial, list[Span]]] = Future()
        with self._registering:
            if self.has_ended:
                raise self._ending()
            self._waiting[number := next(self._numbers)] = reply
        self._send((number, case, repeat, run_name))
        return reply.result()

    def end(self) -> None:
        self._process.terminate() if not self._ready.done() else self._send(None)

    def _send(self, message: object) -> None:
        with self._sending, contextlib.suppress(OSError):  # The reader notices that it is gone.
            self._line.send(message)

    def _read(self) -> None:
        with contextlib.suppress(EOFError, OSError):
            while True:
                number, outcome = self._line.recv()
                reply = self._waiting.pop(number)
                reply.set_exception(outcome) if isinstance(outcome, ChiduError) else reply.set_result(outcome)
        self._process.wait()
        with self._sending:
            self._line.close()
        with self._registering:
            self.has_ended = True
        for reply in self._waiting.values():
            reply.set_exception(self._ending())

    def _ending(self) -> AppEndedError:
        return AppEndedError(f"The app's process ended with status {self._process.returncode}. See the worker's log.")


def _serve(line: Line) -> None:
    """Load the app in its own process and answer the worker's calls.

    The process ends when it is told to, when its worker is gone, or when it is left idle.
    """
    try:
        target, differing = line.recv().make()
    except ChiduError as error:
        line.send((_READY, error))
        return
    line.send((_READY, differing))
    in_flight: set[Future[None]] = set()
    while (has_message := line.poll(_IDLE_SECONDS)) or in_flight:
        if has_message:
            if (request := line.recv()) is None:
                return
            in_flight.add(answer := asyncio.run_coroutine_threadsafe(_answer(line, target, *request), own_loop.get()))
            answer.add_done_callback(in_flight.discard)


async def _answer(line: Line, target: Target, number: int, case: Case, repeat: int, run_name: str) -> None:
    try:
        line.send((number, await target.try_case(case, repeat, run_name)))
    except Exception as error:  # Or the worker would wait forever.
        line.send((number, ChiduError(f"The case {case.id!r} could not be tried: {describe_error(error)}")))


if __name__ == "__main__":
    os.set_inheritable(descriptor := int(sys.argv.pop()), False)
    with contextlib.suppress(EOFError, ConnectionError):
        _serve(Line(descriptor))
    # The app's exit handlers get to run, but its threads do not keep the process alive.
    (last_resort := threading.Timer(_SECONDS_TO_EXIT, os._exit, [0])).daemon = True
    last_resort.start()

"""A Python app on the workers."""

import contextlib
import functools
import socket
import threading
import uuid
from collections.abc import Iterator

from chidu.cluster.app_process import AppEndedError, AppProcess
from chidu.cluster.connection import Connection
from chidu.cluster.recipe import Recipe
from chidu.core.case import Case
from chidu.core.errors import ChiduError
from chidu.core.scrubbing import scrubbed_batch, scrubbed_trial
from chidu.core.span import Batch, Span
from chidu.core.trial import Trial
from chidu.targets.http.remote_spans import FindSpans

_MOST_RESTARTS = 2


class AppOnWorkers:
    def __init__(self, recipe: Recipe, cluster: Connection) -> None:
        self._id, self._recipe, self._cluster = uuid.uuid4().hex, recipe, cluster

    async def open(self) -> list[str]:
        """The files that some worker has in another version."""
        differing = await self._cluster.call_on_each_worker(functools.partial(start_app, self._id, self._recipe))
        return sorted(set().union(*differing))

    async def close(self) -> None:
        await self._cluster.tell_each_worker(end_app, self._id)

    async def try_case(
        self, case: Case, repeat: int, run_name: str, _find_spans: FindSpans | None
    ) -> tuple[Trial, list[Span]]:
        for _ in range(_MOST_RESTARTS):
            with contextlib.suppress(AppEndedError):
                return await self._try(case, repeat, run_name)
        try:
            return await self._try(case, repeat, run_name)
        except AppEndedError as error:
            raise ChiduError(
                f"{error} It ended all {_MOST_RESTARTS + 1} times that it had the case {case.id!r} in hand, perhaps "
                "among others; --concurrency 1 shows which is the cause."
            ) from None

    async def _try(self, case: Case, repeat: int, run_name: str) -> tuple[Trial, list[Span]]:
        """The recipe may be large, so it is sent only after a worker turns out to lack it."""
        call = functools.partial(try_case, self._id, case, repeat, run_name)
        while not (tried := await self._cluster.call(call)):
            call = functools.partial(call, recipe=self._recipe)
        return _without_our_secrets(*tried)


def _without_our_secrets(trial: Trial, spans: list[Span]) -> tuple[Trial, list[Span]]:
    """A pickled app may quote a key that only the client knows to be one."""
    return scrubbed_trial(trial), scrubbed_batch(Batch(spans)).spans


_processes: dict[str, AppProcess] = {}
_starting = threading.Lock()


def start_app(run_id: str, recipe: Recipe) -> list[str]:
    with _naming_this_worker():
        return _process_of(run_id, recipe).differing_files()


def try_case(
    run_id: str, case: Case, repeat: int, run_name: str, recipe: Recipe | None = None
) -> tuple[Trial, list[Span]] | None:
    """None if this worker needs the recipe."""
    process = _process_of(run_id, recipe) if recipe else _processes.get(run_id)
    with _naming_this_worker():
        return process.try_case(case, repeat, run_name) if process and (recipe or not process.has_ended) else None


def end_app(run_id: str) -> None:
    with _starting:
        process = _processes.pop(run_id, None)
    if process:  # On a thread, since this is called on the worker's event loop and the line may be busy.
        threading.Thread(target=process.end, daemon=True).start()


def _process_of(run_id: str, recipe: Recipe) -> AppProcess:
    with _starting:
        for ended in [key for key, process in _processes.items() if process.has_ended]:
            del _processes[ended]
        if run_id not in _processes:
            _processes[run_id] = AppProcess(recipe)
        return _processes[run_id]


@contextlib.contextmanager
def _naming_this_worker() -> Iterator[None]:
    try:
        yield
    except ChiduError as error:
        raise type(error)(f"On the worker {socket.gethostname()}: {error}") from None

"""Run the app and the keyless judges on Dask workers. Paid and rate-limited calls stay on the client."""

import asyncio
import concurrent.futures
import contextlib
import functools
import importlib.metadata
import logging
import pickle
import socket
import threading
import time
import uuid
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from distributed import Client, KilledWorker
from distributed.comm.addressing import get_address_host

from chidu.cluster.app_process import AppEndedError, AppProcess, AppSpec
from chidu.cluster.task import perform
from chidu.config import JudgeConfig
from chidu.errors import ChiduError, JudgeError, JudgeUnavailableError
from chidu.i18n import Phrase, first_few
from chidu.judges.base import Judge, JudgeWrapper
from chidu.judges.factory import create_judge
from chidu.models.case import Case
from chidu.models.scrubbing import scrubbed_batch, scrubbed_trial
from chidu.models.trace import Batch, Span
from chidu.models.trial import AppError, Trial
from chidu.models.verdict import (
    JudgeRequest,
    Verdict,
)
from chidu.targets.conversation import Simulator
from chidu.targets.http.remote_spans import FindSpans
from chidu.targets.identity import Project
from chidu.targets.target import Target, TryCase
from chidu.user_code.calling import describe_error
from chidu.utils.threads import blocking

T = TypeVar("T")

CONNECT_SECONDS = 10
SECONDS_WITHOUT_WORKERS = 60
_SECONDS_BETWEEN_LOOKS = 0.5
_ASK_VERSION = functools.partial(importlib.metadata.version, "chidu")
"""A call that gives chidu's version. It uses only the standard library, so a machine without chidu can run it."""

_MOST_RESTARTS = 2

_DIFFERING_FILES = Phrase(
    "A worker had another version of {files}. If the app reads it, these are not all one app's answers.",
    "某个 worker 上的 {files} 与本机不同。如果应用会读取它，这些回答就不全出自同一个应用。",
)
_log = logging.getLogger("chidu")


class ClusterConnection:
    def __init__(self, client: Any, address: str) -> None:
        self._client, self._address, self._said_to_be_waiting = client, address, False
        self._lost = asyncio.create_task(self._until_lost())

    async def call(self, function: Callable[[], T], preferred_worker: str | None = None) -> T:
        """Call a function on a worker and return its result. If that worker dies, dask calls it again on another."""
        place = {"workers": [preferred_worker], "allow_other_workers": True} if preferred_worker else {}
        # Dask times tasks by the start of their keys, and shares them out by those times.
        key = f"chidu_{getattr(function, 'func', function).__name__}-{uuid.uuid4().hex}"
        with self._explained():
            future = self._client.submit(perform, pickle.dumps(function), key=key, **place)
            result = asyncio.ensure_future(future)
            try:
                await asyncio.wait([result, self._lost], return_when=asyncio.FIRST_COMPLETED)
                outcome = pickle.loads(result.result()) if result.done() else self._lost.result()
            finally:
                result.cancel()
                future.release()
        if isinstance(outcome, ChiduError):
            raise outcome
        return outcome  # type: ignore[no-any-return]

    async def call_on_each_worker(self, function: Callable[[], T]) -> list[T]:
        """Call a function once for each worker, to prepare them and to fail early.

        Workers come and go, so no later call may depend on this.
        """
        return await asyncio.gather(*(self.call(function, worker) for worker in await self.threads()))

    async def tell_each_worker(self, function: Callable[..., None], *arguments: object) -> None:
        """Run a function on every worker that can be reached. It runs ahead of their tasks, so it has to be quick."""
        with contextlib.suppress(OSError, TimeoutError, RuntimeError):
            await asyncio.wait_for(self._client.run(function, *arguments, on_error="ignore"), CONNECT_SECONDS)

    async def threads(self) -> dict[str, int]:
        """Return the number of threads at each worker's address, waiting until there is a worker."""
        with self._explained():
            began = time.monotonic()
            while not (threads := await self._client.nthreads()):
                if time.monotonic() - began > SECONDS_WITHOUT_WORKERS:
                    raise ChiduError(
                        f"The cluster at {self._address} has had no worker for {SECONDS_WITHOUT_WORKERS:g} s. "
                        f"Start one with: dask worker {self._address}"
                    )
                if not self._said_to_be_waiting and time.monotonic() - began > _SECONDS_BETWEEN_LOOKS:
                    self._said_to_be_waiting = True
                    logging.getLogger("chidu").warning("Waiting for a worker to join %s.", self._address)
                await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)
        self._said_to_be_waiting = False
        return dict(threads)

    async def check_installations(self) -> None:
        await self.threads()
        here = importlib.metadata.version("chidu")
        with self._explained():
            versions = await self._client.run(_ASK_VERSION, on_error="return")
            try:
                await self._client.run_on_scheduler(_ASK_VERSION)
            except importlib.metadata.PackageNotFoundError:
                raise ChiduError(f"The scheduler at {self._address} needs chidu installed, as workers do.") from None
        for worker, version in versions.items():
            if isinstance(version, importlib.metadata.PackageNotFoundError):
                raise ChiduError(f"The worker {worker} has no chidu. Install version {here} there.")
            if isinstance(version, str) and version != here:  # Any other error is a worker that has just left.
                raise ChiduError(f"The worker {worker} has chidu {version}, and this is {here}. Install the same.")

    async def close(self) -> None:
        self._lost.cancel()
        with contextlib.suppress(OSError, TimeoutError):
            await asyncio.wait_for(self._client.close(), CONNECT_SECONDS)

    async def _until_lost(self) -> ChiduError:
        """Wait until the cluster is lost or stays without workers, and return the error. Dask would wait forever."""
        try:
            while True:
                await self.threads()
                await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)
        except ChiduError as error:
            return error

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        lost = ChiduError(f"The connection to the scheduler at {self._address} was lost.")
        if self._client.status != "running":
            raise lost
        try:
            yield
        except KilledWorker as error:
            raise ChiduError(
                f"One call ended each worker that took it, the last being {error.last_worker.address}. "
                "They may be out of memory: see their logs, and dask worker's --memory-limit."
            ) from None
        except (OSError, concurrent.futures.CancelledError) as error:
            raise lost from error


@contextlib.asynccontextmanager
async def connected(address: str) -> AsyncIterator[ClusterConnection]:
    try:
        get_address_host(address)
    except ValueError:  # A client that is given one hangs when it is collected.
        raise ChiduError(f"{address} is not a dask scheduler's address, such as tcp://127.0.0.1:8786.") from None
    try:
        # Not the default client, or the user's own dask code in this process would start using it.
        client = await Client(address, asynchronous=True, set_as_default=False, timeout=CONNECT_SECONDS, name="chidu")
    except (OSError, ValueError, TypeError) as error:
        raise ChiduError(
            f"No dask scheduler answers at {address} ({error}). `dask scheduler` starts one and prints its address."
        ) from None
    connection = ClusterConnection(client, address)
    try:
        await connection.check_installations()
        yield connection
    finally:
        await connection.close()


@dataclass(frozen=True)
class _JudgeSpec:
    name: str
    model_dir: Path | None
    fingerprint: str


class JudgeOnWorkers(JudgeWrapper):
    """Sends each request to a worker, which makes the same keyless judge from its name."""

    def __init__(self, judge: Judge, cluster: ClusterConnection) -> None:
        super().__init__(judge)
        folder: Path | None = getattr(judge, "model_dir", None)
        self._cluster, self._wanted = cluster, _JudgeSpec(judge.name, folder and folder.resolve(), judge.fingerprint)

    async def open(self) -> None:
        await self._cluster.call_on_each_worker(functools.partial(open_judge, self._wanted))

    async def close(self) -> None:
        """Do nothing, so that the workers keep the model for the next run."""

    async def ask(self, request: JudgeRequest) -> Verdict:
        found = await self._cluster.call(functools.partial(ask_judge, self._wanted, request))
        if isinstance(found, AppError):
            raise JudgeError("judge_crash", str(found), found.traceback)
        return found


def open_judge(wanted: _JudgeSpec) -> None:
    _opened(wanted)


def ask_judge(wanted: _JudgeSpec, request: JudgeRequest) -> Verdict | AppError:
    """Put a request to the judge on this worker, and return its verdict or a description of its crash."""
    judge = _opened(wanted)
    try:
        verdict = blocking(judge.ask)(request)
    except ChiduError:
        raise
    except Exception as error:
        return describe_error(error)
    return verdict


@functools.cache
def _opened(wanted: _JudgeSpec) -> Judge:
    """Create the judge on this worker, and check that it is the same as the client's.

    If this machine lacks the client's model folder, the model is found as for a run started here.
    """
    folder = wanted.model_dir
    judge = create_judge(JudgeConfig(judge=wanted.name, judge_model_dir=folder if folder and folder.is_dir() else None))
    if judge.fingerprint != wanted.fingerprint:
        raise JudgeUnavailableError(
            f"The {wanted.name} judge on the worker {socket.gethostname()} is not the one here, so their verdicts "
            "could differ. Install the same chidu there, set CHIDU_MODEL_DIR only to a copy of the same model, "
            "and restart it."
        )
    try:
        blocking(judge.open)()
    except JudgeUnavailableError as error:
        raise JudgeUnavailableError(f"On the worker {socket.gethostname()}: {error}") from None
    return judge


class AppOnWorkers:
    def __init__(self, spec: AppSpec, cluster: ClusterConnection, here: Target) -> None:
        self._id, self._spec, self._cluster, self._here = uuid.uuid4().hex, spec, cluster, here

    async def open(self) -> list[str]:
        """Start the app on each worker, and return the files of which some worker has another version."""
        differing = await self._cluster.call_on_each_worker(functools.partial(start_app, self._id, self._spec))
        return sorted(set().union(*differing))

    async def close(self) -> None:
        await self._cluster.tell_each_worker(end_app, self._id)

    async def try_case(
        self, case: Case, repeat: int, run_name: str, find_spans: FindSpans | None, simulator: Simulator | None
    ) -> tuple[Trial, list[Span]]:
        if case.user:  # Each of its turns waits on the LLM, whose key and budget stay here.
            return await self._here.try_case(case, repeat, run_name, find_spans, simulator)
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
        """Run one trial on a worker. The app's spec may be large, so it is sent only if the worker lacks it."""
        call = functools.partial(try_case, self._id, case, repeat, run_name)
        while not (tried := await self._cluster.call(call)):
            call = functools.partial(call, spec=self._spec)
        return _without_our_secrets(*tried)


def _without_our_secrets(trial: Trial, spans: list[Span]) -> tuple[Trial, list[Span]]:
    """Remove the client's secrets from a trial and its spans.

    A pickled app may quote a key that only the client knows to be secret.
    """
    return scrubbed_trial(trial), scrubbed_batch(Batch(spans)).spans


_processes: dict[str, AppProcess] = {}
_starting = threading.Lock()


def start_app(run_id: str, spec: AppSpec) -> list[str]:
    with _naming_this_worker():
        return _process_of(run_id, spec).differing_files()


def try_case(
    run_id: str, case: Case, repeat: int, run_name: str, spec: AppSpec | None = None
) -> tuple[Trial, list[Span]] | None:
    """Run one trial in this worker's app process. Return None if the worker needs the app's spec first."""
    process = _process_of(run_id, spec) if spec else _processes.get(run_id)
    with _naming_this_worker():
        return process.try_case(case, repeat, run_name) if process and (spec or not process.has_ended) else None


def end_app(run_id: str) -> None:
    with _starting:
        process = _processes.pop(run_id, None)
    if process:  # On a thread, since this is called on the worker's event loop and the pipe may be busy.
        threading.Thread(target=process.end, daemon=True).start()


def _process_of(run_id: str, spec: AppSpec) -> AppProcess:
    with _starting:
        for ended in [key for key, process in _processes.items() if process.has_ended]:
            del _processes[ended]
        if run_id not in _processes:
            _processes[run_id] = AppProcess(spec)
        return _processes[run_id]


@contextlib.contextmanager
def _naming_this_worker() -> Iterator[None]:
    try:
        yield
    except ChiduError as error:
        raise type(error)(f"On the worker {socket.gethostname()}: {error}") from None


@contextlib.asynccontextmanager
async def on_cluster(
    address: str, concurrency: int, judge: Judge, uses_judge: bool, target: Target | None, project: Project | None
) -> AsyncIterator[tuple[Judge, TryCase | None, tuple[Phrase, ...]]]:
    """Connect to the cluster, and yield the judge and the app call to use with it, and any notes for the report."""
    spec = await asyncio.to_thread(AppSpec.of, target, project) if target and project and not target.http else None
    async with connected(address) as cluster:
        sent: list[Judge] = []

        def send(part: Judge) -> Judge:
            sent.append(JudgeOnWorkers(part, cluster))
            return sent[-1]

        judge = judge.on_workers(send)
        if not (spec or (sent and uses_judge)):
            _log.warning("This run gives the cluster nothing to do: only Python apps and keyless judges run there.")
        elif concurrency < (threads := sum((await cluster.threads()).values())):
            _log.warning("The cluster has %d threads, and --concurrency %d leaves some idle.", threads, concurrency)
        if not (spec and target):
            yield judge, target.try_case if target else None, ()
            return
        app = AppOnWorkers(spec, cluster, target)
        try:
            differing = first_few(await app.open())
            yield judge, app.try_case, (_DIFFERING_FILES.fill(files=differing),) if differing else ()
        finally:
            await app.close()

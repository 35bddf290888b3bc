"""The two keyless judges. `rules` compares wording; `local` has a trained network read it."""

import asyncio
import hashlib
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from chidu.i18n import Phrase
from chidu.judges.base import Judge
from chidu.judges.keyless import calibration
from chidu.judges.keyless.grading import grade
from chidu.judges.keyless.model_files import ADAPTER, GRAPH, TOOLS_ADAPTER, locate, unavailable
from chidu.judges.keyless.support import cover, ground
from chidu.models.base import digest
from chidu.models.verdict import Coverage, CoverageRequest, Grading, GradingRequest, Grounding, GroundingRequest
from chidu.text import answers

if TYPE_CHECKING:
    from chidu.judges.keyless.network import Network

_Request = TypeVar("_Request")
_Verdict = TypeVar("_Verdict")


class RulesJudge(Judge):
    """Decides from shared wording and quantities, and is unsure where they prove nothing."""

    name = "rules"
    version = "3"
    """Raise it, and the local judge's, with any change to a verdict. tests/compatibility/test_versions.py checks."""
    model_dir: Path | None = None
    _grades_parts_together = True
    _weights: tuple[Path, ...] = (answers.WEIGHTS, calibration.WEIGHTS)

    def __init__(self) -> None:
        self._workers: ThreadPoolExecutor | None = None

    @cached_property
    def fingerprint(self) -> str:
        return digest(self.name, self.version, _weights_digest(self._weights))[:16]

    async def open(self) -> None:
        await asyncio.to_thread(self.network)

    async def close(self) -> None:
        if self._workers is not None:
            self._workers.shutdown(wait=False, cancel_futures=True)
            self._workers = None

    async def grounding(self, request: GroundingRequest) -> Grounding:
        return await self._decide(ground, request)

    async def coverage(self, request: CoverageRequest) -> Coverage:
        return await self._decide(cover, request)

    async def grading(self, request: GradingRequest) -> Grading:
        return await self._decide(grade, request)

    def on_workers(self, send: Callable[[Judge], Judge]) -> Judge:
        # Workers make the judge from its name, which would not give a user's subclass.
        return send(self) if type(self) in (RulesJudge, LocalJudge) else self

    def network(self) -> "Network | None":
        return None

    async def _decide(self, decide: Callable[[_Request, "Network | None"], _Verdict], request: _Request) -> _Verdict:
        # Threads of our own: the loop's default pool may be full of calls to the app.
        if self._workers is None:
            cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
            self._workers = ThreadPoolExecutor(cores, thread_name_prefix="chidu-judge")
        return await asyncio.get_running_loop().run_in_executor(self._workers, lambda: decide(request, self.network()))


class LocalJudge(RulesJudge):
    """A multilingual entailment model with an adapter that was trained to judge bots' answers."""

    name = "local"
    version = "3"
    _weights = (*RulesJudge._weights, GRAPH, ADAPTER, TOOLS_ADAPTER)

    def __init__(self, model_dir: Path | None = None) -> None:
        super().__init__()
        self.model_dir = None if model_dir is None else Path(model_dir).expanduser()
        self._network: Network | None = None

    def network(self) -> "Network":
        if self._network is None:
            self._network = _load(self.model_dir)
        return self._network


_loaded: "Network | None" = None
_loading = threading.Lock()


def _load(folder: Path | None) -> "Network":
    """Once a process, since every folder that is accepted holds the same model."""
    global _loaded
    # Imported late: the rules judge needs no numerical library.
    from chidu.judges.keyless.network import Network

    with _loading:
        found = locate(folder)
        try:
            _loaded = _loaded or Network(found)
        except Exception as error:  # Three native libraries, none with a common base for its errors.
            raise unavailable(
                Phrase(
                    f"the files in {found} cannot be loaded ({str(error)[:300]}).",
                    f"无法加载 {found} 中的文件（{str(error)[:300]}）。",
                )
            ) from error
        return _loaded


def _unlock() -> None:
    """Replace the lock in a forked child, which lacks the thread that may have held it."""
    global _loading
    _loading = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock)


@cache
def _weights_digest(files: tuple[Path, ...]) -> list[str]:
    """Digest the weight files, so that retraining changes the judge's fingerprint.

    Line endings are ignored, since git may change them.
    """
    return [hashlib.sha256(file.read_bytes().replace(b"\r\n", b"\n")).hexdigest() for file in files]

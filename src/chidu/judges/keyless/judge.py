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

import chidu.text
from chidu.core.findings import Coverage, CoverageInquiry, Grading, GradingInquiry, Grounding, GroundingInquiry
from chidu.judges.keyless.grading import grade
from chidu.judges.keyless.model_files import locate, unavailable
from chidu.judges.keyless.support import cover, ground

if TYPE_CHECKING:
    from chidu.judges.keyless.network import Network

_Inquiry = TypeVar("_Inquiry")
_Finding = TypeVar("_Finding")


class RulesJudge:
    """Decides from shared wording and quantities, and is unsure where they prove nothing."""

    name = "rules"
    _file_kinds: tuple[str, ...] = (".py", ".json")

    def __init__(self) -> None:
        self._workers: ThreadPoolExecutor | None = None

    @cached_property
    def fingerprint(self) -> str:
        return _digest(self._file_kinds)

    async def open(self) -> None:
        await asyncio.to_thread(self.network)

    async def close(self) -> None:
        if self._workers is not None:
            self._workers.shutdown(wait=False, cancel_futures=True)
            self._workers = None

    async def grounding(self, inquiry: GroundingInquiry) -> Grounding:
        return await self._decide(ground, inquiry)

    async def coverage(self, inquiry: CoverageInquiry) -> Coverage:
        return await self._decide(cover, inquiry)

    async def grading(self, inquiry: GradingInquiry) -> Grading:
        return await self._decide(grade, inquiry)

    def network(self) -> "Network | None":
        return None

    async def _decide(self, decide: Callable[[_Inquiry, "Network | None"], _Finding], inquiry: _Inquiry) -> _Finding:
        # Threads of our own: the loop's default pool may be full of calls to the app.
        if self._workers is None:
            cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
            self._workers = ThreadPoolExecutor(cores, thread_name_prefix="chidu-judge")
        return await asyncio.get_running_loop().run_in_executor(self._workers, lambda: decide(inquiry, self.network()))


class LocalJudge(RulesJudge):
    """A multilingual entailment model with an adapter that was trained to judge bots' answers."""

    name = "local"
    _file_kinds = (".py", ".json", ".onnx", ".safetensors")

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
            raise unavailable(f"the files in {found} cannot be loaded ({str(error)[:300]}).") from error
        return _loaded


def _unlock() -> None:
    """A forked child lacks the thread that was loading."""
    global _loading
    _loading = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock)


@cache
def _digest(kinds: tuple[str, ...]) -> str:
    """Of all the code and weights that shape a finding, whatever their line endings."""
    digest = hashlib.sha256()
    for folder in (Path(chidu.text.__file__).parent, Path(__file__).parent):
        for name in sorted(path.name for path in folder.iterdir() if path.suffix in kinds):
            digest.update(b"%s\0%s\0" % (name.encode(), (folder / name).read_bytes().replace(b"\r\n", b"\n")))
    return digest.hexdigest()[:16]

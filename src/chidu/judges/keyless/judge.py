"""The two keyless judges. They share every rule; `local` also has a model to ask."""

import asyncio
import hashlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property
from pathlib import Path
from typing import TypeVar

import chidu.text
from chidu.core.findings import Coverage, CoverageInquiry, Grading, GradingInquiry, Grounding, GroundingInquiry
from chidu.judges.keyless import entailment
from chidu.judges.keyless.batching import cores
from chidu.judges.keyless.coverage import cover
from chidu.judges.keyless.entailment import Infer
from chidu.judges.keyless.grading import grade
from chidu.judges.keyless.grounding import ground

_Inquiry = TypeVar("_Inquiry")
_Finding = TypeVar("_Finding")

_THREADS_A_CORE = 8
"""Most wait for the model, whose batches they fill."""


class RulesJudge:
    """Decides from normalised wording, quantities and negation."""

    name = "rules"

    def __init__(self) -> None:
        self._workers: ThreadPoolExecutor | None = None

    @cached_property
    def fingerprint(self) -> str:
        return hashlib.sha256(f"{self.name} {_source_digest()} {self._model_identity()}".encode()).hexdigest()[:16]

    async def open(self) -> None:
        await asyncio.to_thread(self._model)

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

    async def _decide(self, decide: Callable[[_Inquiry, Infer | None], _Finding], inquiry: _Inquiry) -> _Finding:
        # Threads of our own: the loop's default pool may be full of calls to the app.
        if self._workers is None:
            self._workers = ThreadPoolExecutor(_THREADS_A_CORE * cores(), thread_name_prefix="chidu-judge")
        return await asyncio.get_running_loop().run_in_executor(self._workers, lambda: decide(inquiry, self._model()))

    def _model(self) -> Infer | None:
        return None

    def _model_identity(self) -> str:
        return ""


class LocalJudge(RulesJudge):
    """The rules, and a multilingual entailment model where wording cannot decide."""

    name = "local"

    def __init__(self, model_dir: Path | None = None) -> None:
        super().__init__()
        self.model_dir = None if model_dir is None else Path(model_dir).expanduser()
        self._infer: Infer | None = None

    def _model(self) -> Infer:
        if self._infer is None:
            self._infer = entailment.load(self.model_dir).infer
        return self._infer

    def _model_identity(self) -> str:
        return entailment.fingerprint(self.model_dir)


@cache
def _source_digest() -> str:
    """Of all the code that shapes a finding. Reading it as text evens out line endings."""
    digest = hashlib.sha256()
    for folder in (Path(chidu.text.__file__).parent, Path(__file__).parent):
        for name in sorted(path.name for path in folder.iterdir() if path.suffix in (".py", ".json")):
            digest.update(f"{name}\0{(folder / name).read_text(encoding='utf-8')}\0".encode())
    return digest.hexdigest()

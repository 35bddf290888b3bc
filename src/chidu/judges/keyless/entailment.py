"""Asking an entailment model about a pair of texts of any length."""

import hashlib
import math
import os
import threading
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from chidu.judges.keyless.batching import Batcher, cores
from chidu.judges.keyless.model_files import GRAPH, exported_graph, identity, locate, unavailable
from chidu.judges.keyless.runtime import CPU, Network
from chidu.text.segments import windows

_REMEMBERED_PAIRS = 8192


class Odds(NamedTuple):
    entailed: float
    neutral: float
    contradicted: float


Infer = Callable[[str, str], Odds]
"""Does a premise entail a hypothesis?"""


class EntailmentModel:
    """Thread-safe. Concurrent calls share batches, which on a CPU leaves each pair's odds exactly as they are alone."""

    def __init__(self, network: Network) -> None:
        self._network = network
        # A GPU takes one batch at a time; DirectML allows no more.
        lanes = cores() if network.session.get_providers() == [CPU] else 1
        self._batcher = Batcher(network.logits, lambda pair: len(pair.ids), lanes, network.batch_tokens)
        self.infer: Infer = lru_cache(_REMEMBERED_PAIRS)(self._infer)

    def _infer(self, premise: str, hypothesis: str) -> Odds:
        pair = self._network.encode(premise, hypothesis)
        if len(pair.ids) > self._network.most_tokens:
            return self._infer_in_pieces(premise, hypothesis)
        logits = self._batcher.ask(pair)
        shares = {label: math.exp(x - max(logits)) for label, x in zip(self._network.labels, logits, strict=True)}
        return Odds(*(shares.get(label, 0) / sum(shares.values()) for label in Odds._fields))

    def _infer_in_pieces(self, premise: str, hypothesis: str) -> Odds:
        """Some piece of a long premise has to entail every piece of a long hypothesis."""
        if len(premise) >= len(hypothesis):
            return max(self.infer(piece, hypothesis) for piece in windows(premise, len(premise) * 2 // 3))
        return min(self.infer(premise, piece) for piece in windows(hypothesis, len(hypothesis) * 2 // 3))


_loaded: dict[str, EntailmentModel] = {}
_loading = threading.Lock()


def load(folder: Path | None) -> EntailmentModel:
    """The model, loaded once a process, or `JudgeUnavailableError`."""
    with _loading:
        found, key = locate(folder), identity(folder)
        if key not in _loaded:
            try:
                _loaded[key] = EntailmentModel(_network(found))
            except Exception as error:  # Three native libraries, none with a common base for its errors.
                raise unavailable(f"the files in {found} cannot be loaded ({str(error)[:300]}).") from error
        return _loaded[key]


def fingerprint(folder: Path | None) -> str:
    """Changes with the graph or the model's files. Nothing is loaded or downloaded for it."""
    return hashlib.sha256(identity(folder).encode() + GRAPH.read_bytes()).hexdigest()


def _network(folder: Path) -> Network:
    # Imported late: the rules judge needs no numerical library.
    from chidu.judges.keyless.deberta import Deberta
    from chidu.judges.keyless.exported import Exported

    graph = exported_graph(folder)
    return Deberta(folder) if graph is None else Exported(folder, graph)


def _unlock() -> None:
    """A forked child lacks the thread that was loading."""
    global _loading
    _loading = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock)

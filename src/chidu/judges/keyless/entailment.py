"""The entailment model: our weightless ONNX graph, filled with the publisher's weights."""

import threading
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from chidu.judges.keyless.model_files import TOKENIZER, WEIGHTS, identity, locate, unavailable
from chidu.text.segments import windows

GRAPH = Path(__file__).with_name("entailment.onnx")
TRANSPOSED = ":transposed"
"""Follows the name of a weight that the graph takes transposed."""
_WORD_VECTORS = "deberta.embeddings.word_embeddings.weight"
_MOST_TOKENS = 512
_REMEMBERED_PAIRS = 8192


class Odds(NamedTuple):
    entailed: float
    neutral: float
    contradicted: float


Infer = Callable[[str, str], Odds]
"""Does a premise entail a hypothesis?"""


class EntailmentModel:
    """Thread-safe. A pair runs alone on one thread, so its odds cannot depend on what else is being asked."""

    def __init__(self, folder: Path) -> None:
        import numpy as np
        import onnxruntime
        from safetensors import safe_open
        from tokenizers import Tokenizer

        onnxruntime.disable_telemetry_events()
        tokenizer: Any = Tokenizer.from_file(str(folder / TOKENIZER))
        self._tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # Needed from 1.0 on.
        graph = GRAPH.read_bytes()
        names, values = [], []
        with safe_open(folder / WEIGHTS, framework="numpy") as weights:
            for name in weights.keys():  # noqa: SIM118
                if name.encode() in graph:
                    tensor, transposed = weights.get_tensor(name), (name + TRANSPOSED).encode() in graph
                    array = np.ascontiguousarray(tensor.T if transposed else tensor, dtype=np.float32)
                    names.append(name + TRANSPOSED if transposed else name)
                    values.append(onnxruntime.OrtValue.ortvalue_from_numpy(array))
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        options.enable_cpu_mem_arena = False
        options.add_external_initializers(names, values)
        self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        # Mapped, not loaded: a text touches a few dozen of the table's 251,000 rows.
        mapped: Any = safe_open(folder / WEIGHTS, framework="numpy")
        self._word_vectors = mapped.get_slice(_WORD_VECTORS)
        self.infer: Infer = lru_cache(_REMEMBERED_PAIRS)(self._infer)

    def _infer(self, premise: str, hypothesis: str) -> Odds:
        import numpy as np

        # Each side comes back as [CLS] ... [SEP]; a pair has one [CLS].
        ids = [*self._tokenizer.encode(premise).ids, *self._tokenizer.encode(hypothesis).ids[1:]]
        if len(ids) >= _MOST_TOKENS:
            return self._infer_in_pieces(premise, hypothesis)
        vectors = np.concatenate([self._word_vectors[row : row + 1] for row in ids]).astype(np.float32)
        (probabilities,) = self._session.run(None, {"embeddings": vectors[None]})
        return Odds(*probabilities[0].tolist())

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
                _loaded[key] = EntailmentModel(found)
            except Exception as error:  # Three native libraries, none with a common base for its errors.
                raise unavailable(f"the files in {found} cannot be loaded ({str(error)[:300]}).") from error
        return _loaded[key]

"""The pinned mDeBERTa with chidu's adapter: a weightless ONNX graph, filled with the sum of their weights."""

import os
import threading
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open
from safetensors.numpy import load_file

from chidu.judges.keyless.encoding import Encoder, Hint, Input
from chidu.judges.keyless.model_files import ADAPTER, GRAPH, TOKENIZER, TOOLS_ADAPTER, WEIGHTS

LAYERS, HEADS, HEAD_WIDTH, WIDTH = 12, 12, 64, 768
FIRST_ADAPTED = 4
POSITIONS = 512
"""How many buckets the distances between tokens fall into."""
QUERY_SCALE = (3 * HEAD_WIDTH) ** -0.5
"""Each of attention's three terms has one factor from the query projection, which can so carry the scale."""
OUTPUTS = ("bad", "conflict", "filler", "useful", "correct", "declined", "on_subject", "full")
"""A token's log odds. A claim's are unsupported, contradicted rather than only absent, and no claim at all. A chunk's
help to back the reference. The rest are read on the first token, and are about the answer that is graded."""
MATRICES = ("qkv", "mix", "widen", "narrow")
WORD_VECTORS = "deberta.embeddings.word_embeddings.weight"
_PUBLISHERS_NAMES = {
    "mix": "attention.output.dense",
    "mix_norm": "attention.output.LayerNorm",
    "widen": "intermediate.dense",
    "narrow": "output.dense",
    "narrow_norm": "output.LayerNorm",
}
# Listed by name because onnxruntime also offers providers that send the input to another machine.
_PROVIDERS = ("CUDAExecutionProvider", "ROCMExecutionProvider", "CPUExecutionProvider")

Array = NDArray[np.float32]


class Network:
    """Runs the model with ONNX Runtime, and is thread-safe.

    A pass runs on its caller's thread, so its result does not depend on what else is judged.
    """

    def __init__(self, folder: Path, adapter: Path = ADAPTER, encoder: Encoder | None = None) -> None:
        self._folder, self._loading = folder, threading.Lock()
        self._of_tools: Network | None = None
        self.session = _open_session(_adapted(folder / WEIGHTS, adapter))
        # After the session, whose loading briefly holds the weights twice.
        self.encoder = encoder or Encoder(folder / TOKENIZER)
        # Mapped, not loaded: a text touches a few dozen of the table's 251,000 rows.
        mapped: Any = safe_open(folder / WEIGHTS, framework="numpy")
        self._word_vectors = mapped.get_slice(WORD_VECTORS)
        self._run = lru_cache(maxsize=512)(self._logits)

    def for_tool_results(self) -> "Network":
        """The same model with the adapter that was trained on to read them, which judges prose less well."""
        with self._loading:
            self._of_tools = self._of_tools or Network(self._folder, TOOLS_ADAPTER, self.encoder)
            return self._of_tools

    def read(self, given: Input) -> dict[str, list[float]]:
        """Run one pass, and return each output's log odds token by token."""
        return dict(zip(OUTPUTS, self._run(given.ids, given.hints).T.tolist(), strict=True))

    def _logits(self, ids: tuple[int, ...], hints: tuple[int, ...]) -> Array:
        places = np.arange(len(ids), dtype=np.int64)
        found = buckets(places[:, None] - places)
        lowest, count = found.min(), np.ptp(found) + 1
        inputs = {
            "embeddings": np.concatenate([self._word_vectors[it : it + 1] for it in ids], dtype=np.float32),
            "flags": (np.array(hints)[:, None] >> np.arange(len(Hint)) & 1).astype(np.float32),
            "buckets_from": np.array([lowest]),
            "buckets_to": np.array([lowest + count]),
            "query_picks": (places[:, None] * count + found - lowest).ravel(),
            "key_picks": (places * count + found - lowest).ravel(),
        }
        return np.asarray(self.session.run(None, inputs)[0])


def buckets(distances: NDArray[np.int64]) -> NDArray[np.int64]:
    """Map token distances to position buckets: one each for near distances, and a logarithmic scale for far ones."""
    near, size = POSITIONS // 4, np.abs(distances)
    far = near + np.ceil(np.log(np.maximum(size, near) / near) / np.log((POSITIONS - 1) / near) * (near - 1))
    signed = np.sign(distances) * np.where(size <= near, size, far)
    return np.asarray(np.clip(signed + POSITIONS // 2, 0, POSITIONS - 1), dtype=np.int64)


def base_weights(file: Path) -> Iterator[tuple[str, Array]]:
    """The publisher's weights under the graph's names, with query, key and value joined and positions projected."""

    def read(name: str) -> Array:
        # Opened each time, or the pages already read would count as our memory until the end.
        with safe_open(file, framework="numpy") as tensors:
            return np.asarray(tensors.get_tensor(name), dtype=np.float32)

    names = {"embeddings_norm": "deberta.embeddings.LayerNorm", "pooler": "pooler.dense", "classifier": "classifier"}
    positions = read("deberta.encoder.rel_embeddings.weight")
    positions = (positions - positions.mean(1, keepdims=True)) / np.sqrt(positions.var(1, keepdims=True) + 1e-7)
    positions = positions * read("deberta.encoder.LayerNorm.weight") + read("deberta.encoder.LayerNorm.bias")
    for layer in range(LAYERS):
        prefix = f"deberta.encoder.layer.{layer}"
        names |= {f"{layer}.{ours}": f"{prefix}.{theirs}" for ours, theirs in _PUBLISHERS_NAMES.items()}
        scales = {"query": QUERY_SCALE, "key": 1.0, "value": 1.0}
        weight, bias = (
            np.concatenate([read(f"{prefix}.attention.self.{it}_proj.{part}") * scales[it] for it in scales])
            for part in ("weight", "bias")
        )
        projected = weight[: 2 * WIDTH] @ positions.T + bias[: 2 * WIDTH, None]
        queries, keys = projected.reshape(2, HEADS, HEAD_WIDTH, POSITIONS)
        own = {"qkv.weight": weight, "qkv.bias": bias, "position_queries": queries, "position_keys": keys}
        yield from ((f"{layer}.{name}", it) for name, it in own.items())
    for ours, theirs in names.items():
        yield from ((f"{ours}.{part}", read(f"{theirs}.{part}")) for part in ("weight", "bias"))


def _adapted(file: Path, adapter_file: Path) -> dict[str, Array]:
    adapter = {name: it.astype(np.float32) for name, it in load_file(adapter_file).items()}
    weights = {name: it for name, it in base_weights(file) if not name.startswith("classifier")}
    for name in [name.removesuffix(".up") for name in adapter if name.endswith(".up")]:
        weights[f"{name}.weight"] += adapter.pop(f"{name}.up") @ adapter.pop(f"{name}.down")
    return weights | adapter


def _open_session(weights: dict[str, Array]) -> Any:
    # Read on import. Otherwise onnxruntime starts a thread that reports to its maker, and that a forked child
    # waits for at exit, forever.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # Cores are filled with a pass each, and a thread pool would not survive a fork.
    options.log_severity_level = 4
    options.enable_cpu_mem_arena = True  # With malloc, long inputs on several threads left 600 MB more behind.
    options.enable_mem_pattern = False  # Shapes rarely repeat.
    values = [onnxruntime.OrtValue.ortvalue_from_numpy(array) for array in weights.values()]
    options.add_external_initializers(list(weights), values)
    providers = [name for name in _PROVIDERS if name in onnxruntime.get_available_providers()]
    return onnxruntime.InferenceSession(GRAPH.read_bytes(), options, providers=providers)

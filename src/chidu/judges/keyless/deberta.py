"""The pinned mDeBERTa: our weightless ONNX graph, filled with the publisher's weights.

A batch's tokens lie end to end, so the dense layers, which are most of the work, see no padding. Only attention
arranges them in a padded grid.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

from chidu.judges.keyless.model_files import GRAPH, TOKENIZER, WEIGHTS
from chidu.judges.keyless.runtime import Tokens, open_session, pair_encoder

LAYERS, HEADS, HEAD_WIDTH = 12, 12, 64
MOST_TOKENS = 512
POSITIONS = 512
"""How many buckets the distances between tokens fall into."""
_WORD_VECTORS = "deberta.embeddings.word_embeddings.weight"
# With rows of whole SIMD registers, padding only adds zeros to a sum and never reorders it. That makes a pair's
# result the same, bit for bit, in any batch.
_GRID_STEP = 16


class Deberta:
    most_tokens = MOST_TOKENS
    batch_tokens = 512
    labels: Sequence[str] = ("entailed", "neutral", "contradicted")

    def __init__(self, folder: Path) -> None:
        self.session = open_session(GRAPH.read_bytes(), _weights(folder / WEIGHTS))
        # After the session, whose loading briefly holds the weights twice.
        self.encode = pair_encoder(folder / TOKENIZER)
        # Mapped, not loaded: a text touches a few dozen of the table's 251,000 rows.
        mapped: Any = safe_open(folder / WEIGHTS, framework="numpy")
        self._word_vectors = mapped.get_slice(_WORD_VECTORS)

    def logits(self, batch: Sequence[Tokens]) -> list[list[float]]:
        rows = [self._word_vectors[row : row + 1] for pair in batch for row in pair.ids]
        inputs = {"embeddings": np.concatenate(rows, dtype=np.float32), **_layout([len(pair.ids) for pair in batch])}
        return [row.tolist() for row in self.session.run(None, inputs)[0]]


def _weights(file: Path) -> Iterator[tuple[str, NDArray[np.float32]]]:
    """The graph's weights under the publisher's names, with query, key and value joined as `qkv`."""

    def read(name: str) -> NDArray[np.float32]:
        # Opened each time, or the pages already read would count as our memory until the end.
        with safe_open(file, framework="numpy") as tensors:
            return np.asarray(tensors.get_tensor(name), dtype=np.float32)

    with safe_open(file, framework="numpy") as tensors:
        names = list(tensors.keys())
    for name in names:
        if "query_proj" in name:
            query, key, value = (read(name.replace("query", part)) for part in ("query", "key", "value"))
            # Each of attention's three terms has one factor from the query projection, which can so carry the scale.
            yield name.replace("query_proj", "qkv"), np.concatenate([query / (3 * HEAD_WIDTH) ** 0.5, key, value])
        elif not name.endswith(("_ids", _WORD_VECTORS)) and "_proj" not in name:
            yield name, read(name)


def _layout(lengths: Sequence[int]) -> dict[str, NDArray[Any]]:
    """The graph's inputs other than `embeddings`, for pairs of these lengths."""
    sizes = np.array(lengths, dtype=np.int64)
    columns = np.arange(-(-max(lengths) // _GRID_STEP) * _GRID_STEP, dtype=np.int64)
    firsts, filled = sizes.cumsum() - sizes, columns < sizes[:, None]
    buckets = _buckets(columns[:, None] - columns)
    lowest, count = buckets.min(), np.ptp(buckets) + 1
    return {
        "grid": firsts[:, None] + columns * filled,
        "cells": np.flatnonzero(filled).astype(np.int64),
        "mask": np.where(filled, 0, -1e9).astype(np.float32)[:, None],
        "buckets_from": np.array([lowest]),
        "buckets_to": np.array([lowest + count]),
        "query_picks": columns[:, None] * count + buckets - lowest,
        "key_picks": columns * count + buckets - lowest,
    }


def _buckets(distances: NDArray[np.int64]) -> NDArray[np.int64]:
    """Near distances have a bucket each; far ones share buckets on a logarithmic scale."""
    near, size = POSITIONS // 4, np.abs(distances)
    far = near + np.ceil(np.log(np.maximum(size, near) / near) / np.log((MOST_TOKENS - 1) / near) * (near - 1))
    signed = np.sign(distances) * np.where(size <= near, size, far)
    return np.asarray(np.clip(signed + POSITIONS // 2, 0, POSITIONS - 1), dtype=np.int64)

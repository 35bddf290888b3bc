"""Build the local judge's mDeBERTa as an ONNX graph without weights. Needs `onnx`.

    python tools/build_entailment_graph.py

`chidu.judges.keyless.deberta` supplies the weights and inputs; tests/judges/keyless/test_engine.py checks the results.
"""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from chidu.judges.keyless.deberta import HEAD_WIDTH, HEADS, LAYERS, POSITIONS
from chidu.judges.keyless.model_files import GRAPH

WIDTH = HEADS * HEAD_WIDTH
INPUTS = {
    "embeddings": (TensorProto.FLOAT, ["tokens", WIDTH]),
    # The token in each cell of the padded grid, the cell of each token, and what hides the padding.
    "grid": (TensorProto.INT64, ["pairs", "columns"]),
    "cells": (TensorProto.INT64, ["tokens"]),
    "mask": (TensorProto.FLOAT, ["pairs", 1, "columns"]),
    # The distance buckets in use, and where two columns' score lies in a flattened table of columns by buckets.
    "buckets_from": (TensorProto.INT64, [1]),
    "buckets_to": (TensorProto.INT64, [1]),
    "query_picks": (TensorProto.INT64, ["columns", "columns"]),
    "key_picks": (TensorProto.INT64, ["columns", "columns"]),
}


class Graph:
    """Values are names. Equal operations are made once, so the layers share their index arithmetic."""

    def __init__(self) -> None:
        self.nodes: dict[str, onnx.NodeProto] = {}
        self.tensors: dict[str, TensorProto] = {}

    def op(self, kind: str, *inputs: object, **attributes: object) -> str:
        names = [value if isinstance(value, str) else self.integers(value) for value in inputs]
        node = helper.make_node(kind, names, [f"v{len(self.nodes)}"], **attributes)
        return self.nodes.setdefault(repr((kind, names, attributes)), node).output[0]

    def integers(self, values: object) -> str:
        array = np.array(values, dtype=np.int64)
        name = str(array.tolist())
        self.tensors[name] = numpy_helper.from_array(array, name)
        return name

    def weight(self, name: str, *shape: int) -> str:
        tensor = TensorProto(name=name, dims=shape, data_type=TensorProto.FLOAT, data_location=TensorProto.EXTERNAL)
        tensor.external_data.add(key="location", value="model.safetensors")
        self.tensors[name] = tensor
        return name

    def dense(self, rows: str, name: str, width_in: int = WIDTH, width_out: int = WIDTH) -> str:
        matrix, bias = self.weight(f"{name}.weight", width_out, width_in), self.weight(f"{name}.bias", width_out)
        return self.op("Gemm", rows, matrix, bias, transB=1)

    def norm(self, rows: str, name: str) -> str:
        scale, bias = (self.weight(f"{name}.LayerNorm.{part}", WIDTH) for part in ("weight", "bias"))
        return self.op("LayerNormalization", rows, scale, bias, epsilon=1e-7)

    def gelu(self, rows: str) -> str:
        return self.op("Gelu", rows, domain="com.microsoft")


def heads(g: Graph, qkv: str, grid: str, part: int) -> str:
    """Queries (0), keys (1) or values (2) as [head, pair, column, width]. One gather splits, pads and transposes."""
    offsets = np.arange(HEADS).reshape(-1, 1, 1) + part * HEADS
    return g.op("Gather", g.op("Reshape", qkv, [-1, HEAD_WIDTH]), g.op("Add", g.op("Mul", grid, 3 * HEADS), offsets))


def position_scores(g: Graph, content: str, positions: str, picks: str) -> str:
    table = g.op("Transpose", positions, perm=[0, 1, 3, 2])  # A constant, folded at load.
    scores = g.op("MatMul", content, g.op("Slice", table, "buckets_from", "buckets_to", [3]))
    leading = g.op("Concat", [HEADS], g.op("Shape", "grid", end=1), axis=0)
    flat_picks = g.op("Expand", g.op("Reshape", picks, [-1]), g.op("Concat", leading, [1], axis=0))
    picked = g.op("GatherElements", g.op("Reshape", scores, [0, 0, -1]), flat_picks, axis=2)
    return g.op("Reshape", picked, g.op("Concat", leading, g.op("Shape", picks), axis=0))


def attention(g: Graph, tokens: str, positions: str, name: str, first_only: bool) -> str:
    qkv, position_qkv = (g.dense(rows, f"{name}.qkv", WIDTH, 3 * WIDTH) for rows in (tokens, positions))
    asking, query_picks, key_picks = "grid", "query_picks", "key_picks"
    if first_only:
        asking = g.op("Slice", asking, [0], [1], [1])
        query_picks, key_picks = (g.op("Slice", picks, [0], [1], [0]) for picks in (query_picks, key_picks))
    query, key, value = heads(g, qkv, asking, 0), heads(g, qkv, "grid", 1), heads(g, qkv, "grid", 2)
    every_position = g.op("Unsqueeze", g.op("Range", 0, POSITIONS, 1), [0])
    position_query, position_key = (heads(g, position_qkv, every_position, part) for part in (0, 1))
    scores = g.op("MatMul", query, g.op("Transpose", key, perm=[0, 1, 3, 2]))
    scores = g.op("Add", scores, position_scores(g, query, position_key, query_picks))
    scores = g.op("Add", scores, position_scores(g, key, position_query, key_picks))
    mixed = g.op("MatMul", g.op("Softmax", g.op("Add", scores, "mask")), value)
    mixed = g.op("Reshape", g.op("Transpose", mixed, perm=[1, 2, 0, 3]), [-1, WIDTH])
    return mixed if first_only else g.op("Gather", mixed, "cells")


def layer(g: Graph, tokens: str, positions: str, name: str, first_only: bool) -> str:
    mixed = attention(g, tokens, positions, f"{name}.attention.self", first_only)
    if first_only:
        tokens = g.op("Gather", tokens, g.op("Gather", "grid", 0, axis=1))
    tokens = g.norm(g.op("Add", g.dense(mixed, f"{name}.attention.output.dense"), tokens), f"{name}.attention.output")
    wide = g.gelu(g.dense(tokens, f"{name}.intermediate.dense", WIDTH, 4 * WIDTH))
    return g.norm(g.op("Add", g.dense(wide, f"{name}.output.dense", 4 * WIDTH), tokens), f"{name}.output")


def build() -> bytes:
    g = Graph()
    tokens = g.norm("embeddings", "deberta.embeddings")
    positions = g.norm(g.weight("deberta.encoder.rel_embeddings.weight", POSITIONS, WIDTH), "deberta.encoder")
    for number in range(LAYERS):
        # The classifier reads only each pair's first token, so the last layer computes no other.
        tokens = layer(g, tokens, positions, f"deberta.encoder.layer.{number}", first_only=number == LAYERS - 1)
    logits = g.dense(g.gelu(g.dense(tokens, "pooler.dense")), "classifier", WIDTH, 3)
    graph = helper.make_graph(
        [*g.nodes.values(), helper.make_node("Identity", [logits], ["logits"])],
        "entailment",
        [helper.make_tensor_value_info(name, *form) for name, form in INPUTS.items()],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["pairs", 3])],
        list(g.tensors.values()),
    )
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=9).SerializeToString()


if __name__ == "__main__":
    GRAPH.write_bytes(build())

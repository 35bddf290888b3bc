"""Build the local judge's mDeBERTa as an ONNX graph without weights. Needs `onnx`.

    python tools/build_judge_graph.py

`chidu.judges.keyless.network` supplies the weights and inputs; tests/judges/keyless/test_engine.py checks the results.
"""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from chidu.judges.keyless.encoding import Hint
from chidu.judges.keyless.model_files import GRAPH
from chidu.judges.keyless.network import FIRST_ADAPTED, HEAD_WIDTH, HEADS, LAYERS, OUTPUTS, POSITIONS, WIDTH

INPUTS = {
    "embeddings": (TensorProto.FLOAT, ["tokens", WIDTH]),
    "flags": (TensorProto.FLOAT, ["tokens", len(Hint)]),
    # The distance buckets in use, and where two tokens' score lies in a flattened table of tokens by buckets.
    "buckets_from": (TensorProto.INT64, [1]),
    "buckets_to": (TensorProto.INT64, [1]),
    "query_picks": (TensorProto.INT64, ["pairs"]),
    "key_picks": (TensorProto.INT64, ["pairs"]),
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
        scale, bias = (self.weight(f"{name}.{part}", WIDTH) for part in ("weight", "bias"))
        return self.op("LayerNormalization", rows, scale, bias, epsilon=1e-7)

    def gelu(self, rows: str) -> str:
        return self.op("Gelu", rows, domain="com.microsoft")


def position_scores(g: Graph, content: str, table: str, picks: str) -> str:
    used = g.op("Slice", g.weight(table, HEADS, HEAD_WIDTH, POSITIONS), "buckets_from", "buckets_to", [2])
    scores = g.op("Reshape", g.op("MatMul", content, used), [HEADS, -1])
    picked = g.op("GatherElements", scores, g.op("Expand", picks, [HEADS, 1]), axis=1)
    return g.op("Reshape", picked, g.op("Concat", [HEADS], g.op("Shape", "flags", end=1), [-1], axis=0))


def attention(g: Graph, tokens: str, layer: int) -> str:
    qkv = g.op("Reshape", g.dense(tokens, f"{layer}.qkv", WIDTH, 3 * WIDTH), [-1, 3, HEADS, HEAD_WIDTH])
    query, key, value = (g.op("Transpose", g.op("Gather", qkv, part, axis=1), perm=[1, 0, 2]) for part in range(3))
    scores = g.op("MatMul", query, g.op("Transpose", key, perm=[0, 2, 1]))
    scores = g.op("Add", scores, position_scores(g, query, f"{layer}.position_keys", "query_picks"))
    scores = g.op("Add", scores, position_scores(g, key, f"{layer}.position_queries", "key_picks"))
    mixed = g.op("MatMul", g.op("Softmax", scores), value)
    return g.op("Reshape", g.op("Transpose", mixed, perm=[1, 0, 2]), [-1, WIDTH])


def build() -> bytes:
    g = Graph()
    tokens = g.norm("embeddings", "embeddings_norm")
    for layer in range(LAYERS):
        if layer == FIRST_ADAPTED:
            tokens = g.op("Add", tokens, g.op("MatMul", "flags", g.weight("hints", len(Hint), WIDTH)))
        tokens = g.norm(g.op("Add", g.dense(attention(g, tokens, layer), f"{layer}.mix"), tokens), f"{layer}.mix_norm")
        wide = g.gelu(g.dense(tokens, f"{layer}.widen", WIDTH, 4 * WIDTH))
        tokens = g.norm(g.op("Add", g.dense(wide, f"{layer}.narrow", 4 * WIDTH), tokens), f"{layer}.narrow_norm")
    features = g.op("Concat", g.gelu(g.dense(tokens, "pooler")), tokens, axis=1)
    logits = g.dense(features, "head", 2 * WIDTH, len(OUTPUTS))
    graph = helper.make_graph(
        [*g.nodes.values(), helper.make_node("Identity", [logits], ["logits"])],
        "judge",
        [helper.make_tensor_value_info(name, *form) for name, form in INPUTS.items()],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["tokens", len(OUTPUTS)])],
        list(g.tensors.values()),
    )
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=9).SerializeToString()


if __name__ == "__main__":
    GRAPH.write_bytes(build())

"""Export the local judge's model as an ONNX graph without weights, and check it against torch.

Needs torch, transformers, onnx and onnxscript beside chidu; nothing else in the project does.

    python tools/export_entailment_graph.py
"""

import onnx
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from chidu.judges.keyless.entailment import GRAPH, TRANSPOSED, EntailmentModel
from chidu.judges.keyless.model_files import locate

PAIRS = [
    ("自购买之日起保修1年。", "本产品保修1年"),
    ("Sale items cannot be returned.", "You can return sale items."),
    ("The office opens at nine. " * 60 + "Parking is free.", "Lunch is free."),
]
TOLERANCE = 1e-3


class FromEmbeddings(torch.nn.Module):
    """One unpadded pair whose word vectors are looked up outside, so the largest table is never loaded whole.

    With the batch size fixed, the projections of the relative positions are constants that fold at load.
    """

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, embeddings: torch.Tensor) -> torch.Tensor:
        return self.model(inputs_embeds=embeddings).logits.softmax(-1)


def export(model: torch.nn.Module) -> onnx.ModelProto:
    program = torch.onnx.export(
        FromEmbeddings(model).eval(),
        (torch.zeros(1, 24, model.config.hidden_size),),
        input_names=["embeddings"],
        output_names=["probabilities"],
        dynamic_shapes=({1: torch.export.Dim("tokens", min=3, max=512)},),
        opset_version=18,
        optimize=False,  # Folding would bake weights into the graph and lose their names.
    )
    return program.model_proto


def absorb_transposes(graph: onnx.GraphProto, names: dict[str, str]) -> None:
    """Ask for transposed matrices ready made. Folding them at load would hold one more copy of the model."""
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    for node in list(graph.node):
        if node.op_type == "Transpose" and (source := node.input[0]) in names:
            names[node.output[0]] = names[source] + TRANSPOSED
            if original := tensors.pop(source, None):  # Some matrices are used twice.
                graph.initializer.add(name=node.output[0], dims=original.dims[::-1], data_type=original.data_type)
            graph.node.remove(node)


def strip(graph: onnx.GraphProto, weights: set[str]) -> None:
    """Name the weights as the publisher does, and drop their data and every trace of the exporting machine."""
    names = {f"model.{name}": name for name in weights}
    absorb_transposes(graph, names)
    used = {name for node in graph.node for name in node.input}
    kept = [tensor for tensor in graph.initializer if tensor.name in used]
    for tensor in kept:
        if tensor.name in names:
            tensor.name = names[tensor.name]
            tensor.ClearField("raw_data")
            tensor.data_location = onnx.TensorProto.EXTERNAL
            tensor.external_data.add(key="location", value="model.safetensors")
    graph.ClearField("initializer")
    graph.initializer.extend(kept)
    graph.ClearField("value_info")
    for node in graph.node:
        node.input[:] = [names.get(name, name) for name in node.input]
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        part.ClearField("metadata_props")
        part.ClearField("doc_string")


def main() -> None:
    folder = locate(None)
    model = AutoModelForSequenceClassification.from_pretrained(folder, dtype=torch.float32).eval()
    exported = export(model)
    strip(exported.graph, set(dict(model.named_parameters())))
    exported.ClearField("metadata_props")
    GRAPH.write_bytes(exported.SerializeToString())

    shipped, tokenizer = EntailmentModel(folder), AutoTokenizer.from_pretrained(folder)
    for premise, hypothesis in PAIRS:
        with torch.no_grad():
            expected = model(**tokenizer(premise, hypothesis, return_tensors="pt")).logits.softmax(-1)[0]
        gap = (expected - torch.tensor(shipped.infer(premise, hypothesis))).abs().max().item()
        print(f"{hypothesis}: differs from torch by {gap:.1e}")
        if gap > TOLERANCE:
            raise SystemExit("The exported graph does not agree with torch.")


if __name__ == "__main__":
    main()

"""Convert SmolLM2-135M-Instruct to GGUF for the tests that need a real llama-server: make_test_model.py FILE"""

import json
import sys
from pathlib import Path

import gguf
import huggingface_hub
import ml_dtypes
import numpy as np
import safetensors

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
HYPERPARAMETERS = {
    "num_hidden_layers": gguf.GGUFWriter.add_block_count,
    "num_attention_heads": gguf.GGUFWriter.add_head_count,
    "num_key_value_heads": gguf.GGUFWriter.add_head_count_kv,
    "hidden_size": gguf.GGUFWriter.add_embedding_length,
    "intermediate_size": gguf.GGUFWriter.add_feed_forward_length,
    "max_position_embeddings": gguf.GGUFWriter.add_context_length,
    "rms_norm_eps": gguf.GGUFWriter.add_layer_norm_rms_eps,
    "rope_theta": gguf.GGUFWriter.add_rope_freq_base,
}


def add_vocabulary(writer: gguf.GGUFWriter, folder: Path) -> None:
    described = json.loads((folder / "tokenizer.json").read_bytes())
    spelling = {number: token for token, number in described["model"]["vocab"].items()}
    ids, added = range(len(spelling)), {token["id"] for token in described["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([spelling[number] for number in ids])
    writer.add_token_types([gguf.TokenType["CONTROL" if number in added else "NORMAL"] for number in ids])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)


def add_weights(writer: gguf.GGUFWriter, folder: Path, config: dict) -> None:
    names = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    width = config["hidden_size"] // config["num_attention_heads"]
    # For rotary positions, llama.cpp wants each head's two halves dealt out alternately.
    dealt = np.arange(width).reshape(2, -1).T.ravel()
    for name, stored in safetensors.deserialize((folder / "model.safetensors").read_bytes()):
        values = np.frombuffer(stored["data"], ml_dtypes.bfloat16).reshape(stored["shape"])
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            values = np.concatenate([head[dealt] for head in np.split(values, len(values) // width)])
        target = names.get_name(name.removesuffix(".weight")) + ".weight"
        writer.add_tensor(target, values.astype("float32" if values.ndim == 1 else "float16"))


def convert(path: Path) -> None:
    folder = Path(huggingface_hub.snapshot_download(REPOSITORY, allow_patterns=["*.json", "model.safetensors"]))
    config = json.loads((folder / "config.json").read_bytes())
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = gguf.GGUFWriter(draft := path.with_suffix(".part"), "llama")
    for key, add in HYPERPARAMETERS.items():
        add(writer, config[key])
    add_vocabulary(writer, folder)
    add_weights(writer, folder, config)
    for write in (
        writer.write_header_to_file,
        writer.write_kv_data_to_file,
        writer.write_tensors_to_file,
        writer.close,
    ):
        write()
    draft.replace(path)


if __name__ == "__main__":
    convert(Path(sys.argv[1]))

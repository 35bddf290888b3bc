"""What every entailment network shares: its interface, its tokenizer and its onnxruntime session."""

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

CPU = "CPUExecutionProvider"
# Listed by name because onnxruntime also offers providers that send the input to another machine.
_GPUS = ("CUDAExecutionProvider", "ROCMExecutionProvider", "DmlExecutionProvider")


class Tokens(NamedTuple):
    """A premise and a hypothesis, encoded together."""

    ids: tuple[int, ...]
    type_ids: tuple[int, ...]


class Network(Protocol):
    session: Any
    most_tokens: int
    batch_tokens: int
    """The size of a padded batch; 0 to run each pair alone."""
    labels: Sequence[str]
    """The field of `Odds` that each logit stands for."""
    encode: Callable[[str, str], Tokens]

    def logits(self, batch: Sequence[Tokens]) -> list[list[float]]: ...


def providers(available: Sequence[str]) -> list[str]:
    return [*(name for name in _GPUS if name in available), CPU]


def open_session(graph: bytes | Path, weights: Iterable[tuple[str, Any]] = ()) -> Any:
    # Read on import. Otherwise onnxruntime starts a thread that reports to its maker, and that a forked child
    # waits for at exit, forever.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # Cores are filled with a batch each, and a thread pool would not survive a fork.
    options.log_severity_level = 4
    options.enable_cpu_mem_arena = True  # With malloc, long pairs on several threads left 600 MB more behind.
    options.enable_mem_pattern = False  # Shapes rarely repeat, and DirectML forbids it.
    values = {name: onnxruntime.OrtValue.ortvalue_from_numpy(array) for name, array in weights}
    if values:
        options.add_external_initializers(list(values), list(values.values()))
    return onnxruntime.InferenceSession(graph, options, providers=providers(onnxruntime.get_available_providers()))


def pair_encoder(file: Path) -> Callable[[str, str], Tokens]:
    """Never truncates or pads, whatever the file asks for."""
    from tokenizers import Tokenizer

    tokenizer: Any = Tokenizer.from_file(str(file))
    if takes_tuples := hasattr(tokenizer, "compile"):  # From version 1.0 on.
        tokenizer.truncation = tokenizer.padding = None
        tokenizer = tokenizer.compile()
    else:
        tokenizer.no_truncation()
        tokenizer.no_padding()

    def encode(*pair: str) -> Tokens:
        encoded = tokenizer.encode(pair) if takes_tuples else tokenizer.encode(*pair)
        return Tokens(tuple(encoded.ids), tuple(encoded.type_ids))

    return encode

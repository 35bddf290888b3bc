"""What every entailment network shares: its interface, its tokenizer and its onnxruntime session."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

CPU = "CPUExecutionProvider"
# Listed by name because onnxruntime also offers providers that send the input to another machine.
_GPUS = ("CUDAExecutionProvider", "ROCMExecutionProvider", "DmlExecutionProvider")


class Tokens(NamedTuple):
    """A premise and a hypothesis, encoded together."""

    ids: tuple[int, ...]
    type_ids: tuple[int, ...] = ()


class Network(Protocol):
    session: Any
    most_tokens: int
    batch_tokens: int
    """The size of a padded batch; 0 to run each pair alone."""
    labels: Sequence[str]
    """The field of `Odds` that each logit stands for."""

    def encode(self, premise: str, hypothesis: str) -> Tokens: ...

    def logits(self, batch: Sequence[Tokens]) -> list[list[float]]: ...


def providers(available: Sequence[str]) -> list[str]:
    return [*(name for name in _GPUS if name in available), CPU]


def open_session(graph: bytes | Path, weights: Iterable[tuple[str, Any]] = ()) -> Any:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # Cores are filled with a batch each, and a thread pool would not survive a fork.
    options.log_severity_level = 4
    options.enable_cpu_mem_arena = False
    options.enable_mem_pattern = False  # Shapes rarely repeat, and DirectML forbids it.
    values = {name: onnxruntime.OrtValue.ortvalue_from_numpy(array) for name, array in weights}
    if values:
        options.add_external_initializers(list(values), list(values.values()))
    return onnxruntime.InferenceSession(graph, options, providers=providers(onnxruntime.get_available_providers()))


def open_tokenizer(file: Path) -> Any:
    from tokenizers import Tokenizer

    tokenizer: Any = Tokenizer.from_file(str(file))
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # Needed from 1.0 on.

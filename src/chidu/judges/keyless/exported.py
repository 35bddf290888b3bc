"""Another entailment model, as Hugging Face's exporter writes it in ONNX form."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from chidu.judges.keyless.model_files import CONFIG, TOKENIZER
from chidu.judges.keyless.runtime import Tokens, open_session, pair_encoder

_LABELS = {
    "entailed": r"entail(s|ed|ment)?",
    "neutral": r"neutral|no[nt].?entail(ed|ment)",
    "contradicted": r"contradict(s|ed|ion|ory)?",
}
_INPUTS = ("input_ids", "attention_mask", "token_type_ids")
_FEWEST_TOKENS = 16


class Exported:
    # An unknown graph may let pairs affect each other, as dynamically quantised ones do.
    batch_tokens = 0

    def __init__(self, folder: Path, graph: Path) -> None:
        config = _config(folder / CONFIG)
        self.labels: Sequence[str] = _labels(config)
        self.most_tokens = _most_tokens(config)
        self.session = open_session(graph)
        self.encode = pair_encoder(folder / TOKENIZER)
        self._inputs = {
            given.name: np.int32 if given.type == "tensor(int32)" else np.int64 for given in self.session.get_inputs()
        }
        if "input_ids" not in self._inputs or not self._inputs.keys() <= set(_INPUTS):
            raise ValueError(f"{graph.name} takes {', '.join(self._inputs)}, but is given {', '.join(_INPUTS)}")
        if "logits" not in [output.name for output in self.session.get_outputs()]:
            raise ValueError(f"{graph.name} has no output named logits")
        # A trial, so that a model of another kind fails now and not in the middle of a run.
        (trial,) = self.logits([self.encode("It rains.", "It is wet.")])
        if np.shape(trial) != (len(self.labels),):
            raise ValueError(
                f"{graph.name} gives {np.size(trial)} logits for the {len(self.labels)} labels in {CONFIG}"
            )

    def logits(self, batch: Sequence[Tokens]) -> list[list[float]]:
        (pair,) = batch
        values = dict(zip(_INPUTS, (pair.ids, [1] * len(pair.ids), pair.type_ids), strict=True))
        inputs = {name: np.array([values[name]], dtype=kind) for name, kind in self._inputs.items()}
        return [row.tolist() for row in self.session.run(["logits"], inputs)[0]]


def _config(file: Path) -> dict[str, Any]:
    try:
        config = json.loads(file.read_bytes())
    except ValueError as error:
        raise ValueError(f"{CONFIG} is not JSON: {error}") from error
    if not isinstance(config, dict):
        raise ValueError(f"{CONFIG} is not a JSON object")
    return config


def _labels(config: dict[str, Any]) -> list[str]:
    """With two labels, "not entailment" counts as neutral: it does not say that the texts conflict."""
    given = config.get("id2label")
    names = [str(given.get(str(index))) for index in range(len(given))] if isinstance(given, dict) else []
    labels = [label for name in names for label, form in _LABELS.items() if re.fullmatch(form, name, re.IGNORECASE)]
    if "entailed" not in labels or not len(set(labels)) == len(names) >= 2:
        raise ValueError(
            f"id2label in {CONFIG} must name entailment, and neutral (or not_entailment), contradiction or both; "
            f"it names {', '.join(names) or 'nothing'}"
        )
    return labels


def _most_tokens(config: dict[str, Any]) -> int:
    positions = config.get("max_position_embeddings", config.get("n_positions", 512))
    if not isinstance(positions, int) or positions < _FEWEST_TOKENS:
        raise ValueError(f"max_position_embeddings in {CONFIG} must be {_FEWEST_TOKENS} or more, not {positions!r}")
    return positions - 2  # RoBERTa and its kin count two positions that no token can take.

"""Turn the network's output and exact comparisons into log odds, with weights fitted on fields it did not train on."""

import json
import math
from collections.abc import Mapping
from functools import cache
from pathlib import Path

WEIGHTS = Path(__file__).with_suffix(".json")
_SUREST = 0.99

Features = Mapping[str, float]


def log_odds(task: str, features: Features) -> float:
    return math.fsum(weight * features[name] for name, weight in _weights()[task].items())


def confidence(log_odds: float) -> float:
    return round(min(1 / (1 + math.exp(-abs(log_odds))), _SUREST), 3)


def ramp(value: float, low: float, high: float) -> float:
    """Map a value to the range from 0 at `low` to 1 at `high`, on a logarithmic scale."""
    return min(math.log(max(value, low) / low) / math.log(high / low), 1)


def crossed(features: Features, settings: Features) -> Features:
    """Return each feature alone and times each setting, since long and short texts are weighted differently."""
    return {**features, **{f"{name}, {it}": features[name] * settings[it] for name in features for it in settings}}


@cache
def _weights() -> dict[str, dict[str, float]]:
    weights: dict[str, dict[str, float]] = json.loads(WEIGHTS.read_bytes())
    return weights

"""Whether a phrase is a claim, filler or an admission of not knowing. A linear model that `training/` fits."""

import json
import math
import re
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from chidu.text.words import TOKEN, fold, is_han

WEIGHTS = Path(__file__).with_suffix(".json")
_LONGEST_READ = 300


class Roles(NamedTuple):
    """Probabilities."""

    claim: float
    filler: float
    gap: float


def features(phrase: str) -> set[str]:
    """Runs of up to three tokens, with the phrase's two ends as tokens, and its rough length."""
    words = [re.sub(r"\d[\d.,]*", "0", word) for word in TOKEN.findall(fold(phrase[:_LONGEST_READ]))]
    ends = ["^", *words, "$"]
    pairs = [f"{one} {other}" for one, other in pairwise(ends)]
    triples = [f"{pair} {word}" for pair, word in zip(pairs, ends[2:], strict=False)]
    script = "han" if any(map(is_han, words)) else "latin"
    return {*words, *pairs, *triples, f"#{script} {len(words).bit_length()}"}


def roles(phrase: str) -> Roles:
    found, weights = features(phrase), _weights()
    known = [weights[name] for name in found if name in weights]
    scale = len(found) ** -0.5
    logits = [0.0, *(bias + scale * math.fsum(it[at] for it in known) for at, bias in enumerate(weights[""]))]
    odds = [math.exp(logit - max(logits)) for logit in logits]
    return Roles(*(it / sum(odds) for it in odds))


@cache
def _weights() -> dict[str, list[float]]:
    """What each feature adds to the log odds of filler and of a gap, against a claim. The bias has no name."""
    weights: dict[str, list[float]] = json.loads(WEIGHTS.read_bytes())
    return weights

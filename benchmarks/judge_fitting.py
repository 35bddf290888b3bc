"""Logistic weights for rows whose verdict is that of their best reference, or of their worst claim."""

import hashlib
import itertools
import re
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from scipy import optimize, sparse, special

from chidu.judges.keyless.entailment import Infer
from chidu.judges.keyless.weighing import Signals, Weighing, shortlist, weigh

PAIRS = "minimal pairs"
FOLDS = 5
_PENALTY = 3e-4
_WEIGHT_OF_PAIRS = 0.25
"""Beside a labelled set's 1."""
_SHARPNESS = 3
_AT_FIRST = {"entailed": 1.2, "contradicted": -0.8}
"""The model's weights before any are fitted, which decide what it is asked in the first round."""
_ROUNDS = 3
_FOR = re.compile(
    r"entailed$|^(?:words|pairs|runs|sentence's|verbatim|any|every|last|answer within|shorter|quantities)(?! agree)"
)
_AGAINST = re.compile(r"contradicted$|^(?:new|longest|only in|other|reversal|list left|word replaced|concludes|not at)")


@dataclass(frozen=True)
class Example:
    source: str
    row: dict
    weighings: list[Weighing]
    settled: float | None = None
    """The log odds of a row that needs no weighing, such as a refusal."""

    @property
    def fold(self) -> int:
        return int(hashlib.sha256(self.row["group"].encode()).hexdigest(), 16) % FOLDS


def heard(task: str, example: Example, weights: Signals, infer: Infer | None) -> list[tuple[Weighing, dict, float]]:
    """Each weighing that counts, with all of its signals and its log odds, just as the judge gets them."""
    weighings = example.weighings
    if task == "correctness" and weighings:
        weighings = [weighings[index] for index in shortlist(weighings, weights)]
    found = []
    for weighing in weighings:
        weighed = weigh(weighing, weights, infer)
        said = (item for name, odds in weighed.answers.items() for item in weighing.heard(name, odds).items())
        found.append((weighing, {**weighing.signals, **dict(said)}, weighed.log_odds))
    return found


def log_odds(task: str, examples: Sequence[Example], weights: Signals, infer: Infer | None) -> list[float]:
    pick = max if task == "correctness" else min
    found = _heard_at_once(task, examples, weights, infer)
    return [pick(odds for _, _, odds in its) if its else it.settled for it, its in zip(examples, found, strict=True)]


def fit(task: str, examples: Sequence[Example], infer: Infer | None) -> dict[str, float]:
    """What the model is asked depends on the weights, and the weights on its answers, so this takes some rounds."""
    examples = [it for it in examples if it.weighings and (infer or "meaning" not in it.row.get("kind", ""))]
    weights = _solve(task, examples, [[dict(it.signals) for it in example.weighings] for example in examples])
    if infer:
        names = {name for example in examples for weighing in example.weighings for name in weighing.questions}
        weights = weights | {f"{name} {kind}": it for name in names for kind, it in _AT_FIRST.items()}
    for _ in range(_ROUNDS if infer else 0):
        found = _heard_at_once(task, examples, weights, infer)
        weights = _solve(task, examples, [[signals for _, signals, _ in its] for its in found])
    return dict(weights)


def _heard_at_once(task: str, examples: Sequence[Example], weights: Signals, infer: Infer | None) -> list[list]:
    with ThreadPoolExecutor(8 if infer else 1) as threads:
        return list(threads.map(lambda example: heard(task, example, weights, infer), examples))


def _solve(task: str, examples: Sequence[Example], bags: Sequence[Sequence[dict]]) -> dict[str, float]:
    """Each set counts the same, and so do its two labels: the odds are those of an even split."""
    rows = [signals for bag in bags for signals in bag]
    names = sorted({name for signals in rows for name, value in signals.items() if value})
    column = {name: index for index, name in enumerate(names)}
    cells = [(value, at, column[name]) for at, signals in enumerate(rows) for name, value in signals.items() if value]
    values, *places = zip(*cells, strict=True)
    table = sparse.csr_array((np.array(values, float), places), shape=(len(rows), len(names)))
    sizes = [len(bag) for bag in bags]
    starts, owner = np.array([0, *itertools.accumulate(sizes)][:-1]), np.repeat(np.arange(len(bags)), sizes)

    counts = Counter((it.source, it.row["label"]) for it in examples)
    shares = np.array(
        [(_WEIGHT_OF_PAIRS if it.source == PAIRS else 1) / counts[it.source, it.row["label"]] for it in examples]
    )
    shares, labels = shares / shares.sum(), np.array([it.row["label"] for it in examples], float)
    direction = _SHARPNESS if task == "correctness" else -_SHARPNESS

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        odds = table @ weights
        pull = np.exp(direction * odds - np.maximum.reduceat(direction * odds, starts)[owner])
        pull /= np.add.reduceat(pull, starts)[owner]
        whole = np.add.reduceat(pull * odds, starts)  # A smooth maximum or minimum.
        slope = (shares * (special.expit(whole) - labels))[owner] * pull * (1 + direction * (odds - whole[owner]))
        value = shares @ (np.logaddexp(0, whole) - labels * whole) + _PENALTY * weights @ weights / 2
        return value, table.T @ slope + _PENALTY * weights

    found = optimize.minimize(loss, np.zeros(len(names)), jac=True, method="L-BFGS-B", bounds=list(map(_bounds, names)))
    return {name: round(float(weight), 2) for name, weight in zip(names, found.x, strict=True) if abs(weight) >= 0.005}


def _bounds(name: str) -> tuple[float | None, float | None]:
    """So that a quirk of one set can never make shared wording count against an answer, or a fault for it."""
    signal = name.partition(",")[0]
    return (0, None) if _FOR.search(signal) else (None, 0) if _AGAINST.search(signal) else (None, None)

"""Weighing signals into the odds of a verdict, with the weights that benchmarks/fit_judge.py has fitted."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Literal

from chidu.judges.keyless.entailment import Infer, Odds

WEIGHTS = Path(__file__).with_name("weights.json")
Task = Literal["correctness", "faithfulness"]
Signals = Mapping[str, float]

_SUREST = 4.0
"""The log odds beyond which the model's word counts no more."""
_FOR, _AGAINST = Odds(1, 0, 0), Odds(0, 0, 1)
_TOSS_UP, _UNSURE = 1e-6, 0.5


@dataclass(frozen=True, slots=True)
class Weighing:
    """What speaks for and against one claim or one reference."""

    signals: Signals
    questions: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    """By name, the premises and hypotheses that the model could be asked about, the most telling first."""
    settings: Signals = field(default_factory=dict)
    """From 0 to 1, circumstances under which the model's word has a further weight."""
    ruled: bool | None = None
    """A rule's verdict, which the weights may doubt but not overturn."""
    needs_proof: float = 0
    """The odds at which the model must affirm the first question, where a small difference could matter a lot."""
    is_in_doubt: bool = False
    """There is a difference that neither wording nor the model can tell from a paraphrase."""

    def heard(self, name: str, odds: Odds) -> dict[str, float]:
        """The model's answer to one question, as signals."""
        entailed = math.log((odds.entailed + 1e-9) / (1 - odds.entailed + 1e-9)) / _SUREST
        said = {f"{name} entailed": max(-1, min(entailed, 1)), f"{name} contradicted": odds.contradicted}
        return said | {
            f"{key}, {when}": it * share for key, it in said.items() for when, share in self.settings.items()
        }


@dataclass(frozen=True, slots=True)
class Weighed:
    log_odds: float
    answers: Mapping[str, Odds]
    """The model's, to the questions that it was asked."""

    @property
    def holds(self) -> bool:
        return self.log_odds > 0


def confidence(log_odds: float) -> float:
    """The chance that the verdict is right, whichever it is."""
    return round(min(1 / (1 + math.exp(-abs(log_odds))), 0.99), 2)


@cache
def weights_for(task: Task, has_model: bool) -> Signals:
    weights: Signals = json.loads(WEIGHTS.read_bytes())[task]["local" if has_model else "rules"]
    return weights


def total(signals: Signals, weights: Signals) -> float:
    return sum(weights.get(name, 0) * value for name, value in signals.items())


def weigh(weighing: Weighing, weights: Signals, infer: Infer | None) -> Weighed:
    found = _weigh(weighing, weights, infer)
    return Weighed(min(found.log_odds, _UNSURE), found.answers) if weighing.is_in_doubt else found


def _weigh(weighing: Weighing, weights: Signals, infer: Infer | None) -> Weighed:
    """The model is asked a question only while its answers could still turn the verdict."""
    log_odds, answers = total(weighing.signals, weights), dict[str, Odds]()
    if weighing.ruled is not None:
        return Weighed(max(log_odds, _TOSS_UP) if weighing.ruled else min(log_odds, -_TOSS_UP), answers)
    waiting = list(weighing.questions) if infer else []
    while infer and waiting:
        low, high = (sum(total(weighing.heard(it, end), weights) for it in waiting) for end in (_AGAINST, _FOR))
        if log_odds + high <= 0 or (log_odds + low > 0 and (answers or not weighing.needs_proof)):
            break
        name = waiting.pop(0)
        answers[name] = infer(*weighing.questions[name])
        log_odds += total(weighing.heard(name, answers[name]), weights)
    is_proven = next((odds.entailed for odds in answers.values()), 0) >= weighing.needs_proof
    return Weighed(log_odds if is_proven else min(log_odds, -_TOSS_UP), answers)


def shortlist(alternatives: Sequence[Weighing], weights: Signals) -> list[int]:
    """Where any one will do, those that are worth the model's time: the nearest two, or one that already holds."""
    odds = [(weigh(it, weights, None).holds, it.ruled is not False, total(it.signals, weights)) for it in alternatives]
    ranked = sorted(range(len(odds)), key=odds.__getitem__, reverse=True)
    return ranked[: 1 if odds[ranked[0]][0] else 2]


def ramp(value: float, low: float, high: float) -> float:
    """From 0 at `low` to 1 at `high`, by ratio."""
    return min(max(math.log(max(value, 1e-9) / low) / math.log(high / low), 0), 1)

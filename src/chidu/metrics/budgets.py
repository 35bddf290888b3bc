"""Whether a trial kept within a limit on steps, time, tokens or money."""

import functools
from collections.abc import Callable
from typing import NamedTuple

from chidu.i18n import Phrase
from chidu.metrics.base import (
    Argument,
    NotApplicableError,
    TrialJudge,
    register,
    scored,
    zero_for_an_error,
)
from chidu.metrics.tools import calls_made
from chidu.models.score import Score
from chidu.models.trial import Trial

_USED = Phrase("{used:.6g}{unit}; the limit is {limit:g}.", "{used:.6g}{unit}，上限 {limit:g}。")
_ROUNDING = 1e-12


class _Resource(NamedTuple):
    used: Callable[[Trial], float | None]
    label: Phrase
    unknown: Phrase = Phrase("It was not measured.", "没有测得该数值。")
    unit: Callable[[Trial], str] = lambda trial: ""


def _tokens(trial: Trial) -> int | None:
    usage = trial.output.usage if trial.output else None
    return (usage.input_tokens + usage.output_tokens or None) if usage else None


def _currency(trial: Trial) -> str:
    usage = trial.output.usage if trial.output else None
    return f" {usage.currency}" if usage and usage.currency else ""


_BUDGETS = {
    "step_budget": _Resource(lambda trial: len(calls_made(trial)), Phrase("Tool calls: ", "工具调用次数：")),
    "latency_budget": _Resource(lambda trial: trial.latency, Phrase("Seconds: ", "耗时（秒）：")),
    "first_token_budget": _Resource(
        lambda trial: trial.output.first_token if trial.output else None,
        Phrase("Seconds to the first token: ", "首字耗时（秒）："),
        Phrase("The answer was not streamed.", "回答不是流式返回的。"),
    ),
    "token_budget": _Resource(
        _tokens, Phrase("Tokens: ", "token 数："), Phrase("The app reported no usage.", "应用没有报告用量。")
    ),
    "cost_budget": _Resource(
        lambda trial: trial.output.usage.cost if trial.output and trial.output.usage else None,
        Phrase("Cost: ", "费用："),
        Phrase(
            "The cost is unknown. Report it in the usage, or give --app-prices.",
            "费用未知。请在 usage 中返回费用，或传入 --app-prices。",
        ),
        _currency,
    ),
}


async def _within(budget: _Resource, trial: Trial, judge: TrialJudge, argument: str) -> Score:
    if crashed := zero_for_an_error(trial):  # Otherwise a time-out would be left out of the latency budget's mean.
        return crashed
    if (used := budget.used(trial)) is None:
        raise NotApplicableError(budget.unknown)
    why, limit = Phrase(budget.label.en + _USED.en, budget.label.zh + _USED.zh), float(argument)
    return scored(trial, used <= limit + _ROUNDING, why, used=used, limit=limit, unit=budget.unit(trial))


_LIMIT = Argument("LIMIT", r"[0-9]{1,9}(?:\.[0-9]{1,9})?")
for _name, _budget in _BUDGETS.items():
    register(_name, argument=_LIMIT, uses_tool_calls=_name == "step_budget")(functools.partial(_within, _budget))

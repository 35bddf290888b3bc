"""A user's plain function as a metric."""

import functools
import inspect
import numbers
from collections.abc import Callable
from typing import Any

from chidu.core.errors import ChiduError
from chidu.core.metric import Ask, Metric
from chidu.core.score import Score, given_score
from chidu.core.secrets import Scrubber
from chidu.core.source import source_digest
from chidu.core.trial import Trial
from chidu.core.user_code import call_user_code
from chidu.metrics.applicability import APP_FAILED, require

_TIMEOUT_SECONDS = 300


def from_function(function: Callable[[Trial], Any]) -> Metric:
    """`function(trial)` returns a bool, a number from 0 to 1, either with a reason in a pair, a Score, or None."""
    named = function.func if isinstance(function, functools.partial) else function
    name = getattr(named, "__name__", type(named).__name__)
    if name == "<lambda>":
        raise ChiduError("A metric takes its function's name, so write it with def rather than lambda.")
    try:
        inspect.signature(function).bind(None)
    except TypeError:
        raise ChiduError(f"The metric {name} must take one argument, the trial: def {name}(trial): ...") from None

    async def measure(trial: Trial, ask: Ask) -> Score:
        require(trial.error is None, APP_FAILED)
        outcome = await call_user_code(lambda: function(trial), _TIMEOUT_SECONDS)
        if outcome.error:
            return Score.failed("metric_error", str(outcome.error), outcome.error.traceback)
        return _safe(_as_score(name, outcome.value))

    return Metric(name, measure, definition=source_digest(function, with_module_constants=True) or "")


def carried_over(name: str, definition: str) -> Metric:
    """A function from a stored run. Its scores are copied; the store does not hold its code, to make missing ones."""

    async def measure(trial: Trial, ask: Ask) -> Score:
        return Score.failed(
            "metric_unavailable", f"The run has no such score at this pass mark. Pass --metrics FILE.py:{name}."
        )

    return Metric(name, measure, definition=definition)


def _as_score(name: str, result: Any) -> Score:
    if isinstance(result, Score):
        in_range = result.status != "scored" or (result.value is not None and 0 <= result.value <= 1)
        return result if in_range else _invalid(name, result.value)
    value, reason = result if isinstance(result, tuple) and len(result) == 2 else (result, "")
    reason = str(reason)
    if value is None:
        return Score.skipped(reason or f"{name} returned None.")
    if getattr(value, "shape", None) == ():  # A NumPy scalar.
        value = value.item()
    if not isinstance(value, numbers.Real) or not 0 <= float(value) <= 1:
        return _invalid(name, value)
    return given_score(value if isinstance(value, bool) else float(value), reason)


def _safe(score: Score) -> Score:
    return Score.model_validate(Scrubber().value(score.model_dump()))


def _invalid(name: str, value: object) -> Score:
    return Score.failed("invalid_value", f"{name} returned {value!r:.80}, not a bool or a number from 0 to 1.")

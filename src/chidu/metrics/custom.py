"""Users' own metrics: plain functions, and rubrics for an LLM judge."""

import dataclasses
import functools
import inspect
import numbers
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from pydantic import ValidationError

from chidu.errors import ChiduError, check_range
from chidu.i18n import Phrase
from chidu.metrics.base import APP_FAILED, Metric, TrialJudge, check_metric_name, require, require_an_answer
from chidu.models.base import first_error
from chidu.models.run import MetricIdentity
from chidu.models.score import Score, given_score
from chidu.models.trial import Trial
from chidu.models.verdict import Rubric, RubricRequest
from chidu.user_code.calling import call_user_code
from chidu.user_code.loading import source_digest
from chidu.utils.secrets import Scrubber

_TIMEOUT_SECONDS = 300

_EXAMPLE = '{"polite": 1, "curt": 0.5, "rude": 0}'


def from_function(function: Callable[[Trial], Any]) -> Metric:
    """Make a metric from a user's function.

    `function(trial)` returns a bool, a number from 0 to 1, either with a reason in a pair, a Score, or None.
    """
    named = function.func if isinstance(function, functools.partial) else function
    name = getattr(named, "__name__", type(named).__name__)
    if name == "<lambda>":
        raise ChiduError(
            Phrase(
                "A metric takes its function's name, so write it with def rather than lambda.",
                "指标以函数名为名称，请用 def 定义，不要用 lambda。",
            )
        )
    try:
        inspect.signature(function).bind(None)
    except TypeError:
        raise ChiduError(
            Phrase(
                f"The metric {name} must take one argument, the trial: def {name}(trial): ...",
                f"指标 {name} 必须只接收一个参数，即一次作答：def {name}(trial): ...",
            )
        ) from None

    async def measure(trial: Trial, judge: TrialJudge) -> Score:
        require(trial.error is None, APP_FAILED)
        outcome = await call_user_code(lambda: function(trial), _TIMEOUT_SECONDS)
        if outcome.error:
            return Score.failed("metric_error", str(outcome.error), outcome.error.traceback)
        return _safe(_as_score(name, outcome.value))

    return Metric(name, measure, pass_mark=None, definition=source_digest(function, with_module_constants=True) or "")


def metric(*, version: int | None = None, pass_mark: float | None = None) -> Callable[[Callable[[Trial], Any]], Metric]:
    """Decorate a metric function to give it a pass mark, or a version.

    With a version, editing the function's source no longer makes it another metric; raising the version does.
    """
    if pass_mark is not None:
        check_range("pass_mark", pass_mark, 0, 1)
    if version is not None:
        check_range("version", version, 1, 1e9, whole=True)

    def decorate(function: Callable[[Trial], Any]) -> Metric:
        made = dataclasses.replace(from_function(function), pass_mark=pass_mark)
        return made if version is None else dataclasses.replace(made, version=version, definition="")

    return decorate


def carried_over(stored: MetricIdentity) -> Metric:
    """Make a placeholder for a stored run's custom metric, whose scores are copied.

    The store does not hold its code, so missing scores cannot be made.
    """

    async def measure(trial: Trial, judge: TrialJudge) -> Score:
        return Score.failed(
            "metric_unavailable", f"The run has no such score at this pass mark. Pass --metrics FILE.py:{stored.name}."
        )

    return Metric(stored.name, measure, **stored.model_dump(include={"pass_mark", "builtin", "version", "definition"}))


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


def rubric(
    name: str,
    criteria: str,
    choices: Mapping[str, float] | None = None,
    *,
    sees: Iterable[str] = ("question", "reference", "contexts"),
) -> Metric:
    """A metric for which the judge reads `criteria` and picks a key of `choices`, by default yes (1) or no (0).

    The values run from 0 to 1, and the highest passes. `sees` is what the judge is shown besides the answer.
    """
    check_metric_name(name, "rubric")
    choices = {"yes": 1, "no": 0} if choices is None else choices
    if not isinstance(choices, Mapping):
        raise ChiduError(
            Phrase(
                f"The choices of {name} map each label to its value, as in {_EXAMPLE}.",
                f"{name} 的 choices 应把每个选项对应到分值，例如 {_EXAMPLE}。",
            )
        )
    shown = [part for part in ([sees] if isinstance(sees, str) else sees) if part != "answer"]
    try:
        spec = Rubric.model_validate({"criteria": criteria, "choices": choices, "sees": sorted(set(shown))})
    except ValidationError as error:
        fault = first_error(error)
        raise ChiduError(
            Phrase(
                f"The rubric {name} has bad {fault.field}: {fault.rule}.",
                f"评分标准 {name} 的 {fault.field} 有误：{fault.phrase.zh}。",
            )
        ) from None
    labels = {label.strip().lower() for label in spec.choices} - {""}
    if not spec.criteria.strip():
        raise ChiduError(
            Phrase(
                f"The rubric {name} needs criteria: say what the judge is to look for.",
                f"评分标准 {name} 需要 criteria：请说明评判器要看什么。",
            )
        )
    if len(labels) < max(2, len(choices)) or not all(0 <= value <= 1 for value in spec.choices.values()):
        raise ChiduError(
            Phrase(
                f"The rubric {name} needs two or more distinct labels, valued from 0 to 1, as in {_EXAMPLE}.",
                f"评分标准 {name} 至少需要两个不同的选项，分值在 0 到 1 之间，例如 {_EXAMPLE}。",
            )
        )
    return from_rubric(name.strip(), spec)


def from_rubric(name: str, spec: Rubric) -> Metric:
    async def measure(trial: Trial, judge: TrialJudge) -> Score:
        require_an_answer(trial)
        request = RubricRequest(
            criteria=spec.criteria,
            choices=tuple(spec.choices),
            answer=trial.answer,
            question=trial.question if "question" in spec.sees else "",
            history=trial.history if "question" in spec.sees else (),
            references=trial.case.right_answers if "reference" in spec.sees else (),
            contexts=tuple(context.text for context in trial.contexts or ()) if "contexts" in spec.sees else (),
        )
        choice = await judge.rubric(name, request)
        return Score.scored(spec.choices[choice.choice], f"[{choice.choice}] {choice.reason}".strip())

    return Metric(name, measure, pass_mark=max(spec.choices.values()), needs="rubric", rubric=spec)

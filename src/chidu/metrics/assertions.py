"""Metrics of a case's own assertions, which mean what they do in promptfoo."""

import functools
import json
import shlex
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from chidu.errors import ChiduError
from chidu.i18n import Phrase
from chidu.judges.base import Judge
from chidu.metrics.base import TrialJudge, register, require, require_an_attempt, say, scored, zero_for_an_error
from chidu.metrics.form import SEARCH_SECONDS, schema_check, strict_json
from chidu.metrics.js_patterns import searcher
from chidu.models.base import digest
from chidu.models.case import ASSERTION_SET, Assertion, Case
from chidu.models.score import Score
from chidu.models.trial import Trial
from chidu.models.verdict import RubricRequest
from chidu.user_code.calling import call_user_code

PLAIN, BY_RUBRIC = "assertions", "rubric_assertions"
"""They are two metrics, so that plain checks need no judge, and runs with different judges compare on them."""

Check = Callable[[str], bool]

_RUBRIC = "llm-rubric"
_DRAFT_7 = "http://json-schema.org/draft-07/schema#"
_NONE = Phrase("The case has no assertions of this kind.", "用例没有这类断言。")
_PASSES = Phrase("The answer passes the case's assertions.", "回答通过了用例的断言。")
_FAILS = Phrase("Fails {assertion}", "未通过 {assertion}")
_UNDER = Phrase("Scores {score:.2f}, under the threshold {threshold:g}.", "得分 {score:.2f}，低于阈值 {threshold:g}。")
_BAD = Phrase(
    "The assertion {assertion} of case {case!r} cannot be checked: {cause}. Correct it in the file.",
    "用例 {case!r} 的断言 {assertion} 无法检查：{cause}。请在文件中改正。",
)
_LACKING = Phrase(
    "The data has assertions that chidu cannot check: {types}. It checks {known}.",
    "数据中有 chidu 无法检查的断言：{types}。支持的有 {known}。",
)
_NEEDS_AN_LLM = Phrase(
    "The data has assertions that need an LLM judge, which {judge} is not: {types}. "
    "Name one with --judge PROVIDER/MODEL.",
    "数据中有需要 LLM 评判器的断言，而 {judge} 不是：{types}。请用 --judge PROVIDER/MODEL 指定。",
)
_SKIP_THEM = Phrase(
    "{cause} To go on without them, add {flags} where the file is read.",
    "{cause}如需略过它们，请在读取文件时加上 {flags}。",
)


def _text(value: Any) -> str:
    if value is None or value == "" or isinstance(value, list | dict):
        raise ValueError("its value must be a text")
    return (
        value
        if isinstance(value, str)
        else json.dumps(int(value) if isinstance(value, float) and value.is_integer() else value)
    )


def _contains(fold: Callable[[str], str], enough: Callable[[Iterable[bool]], bool], values: Any) -> Check:
    if not isinstance(values, list) or not values:
        raise ValueError("its value must be a list of texts")
    parts = [fold(_text(it)) for it in values]
    return lambda answer: enough(map(fold(answer).__contains__, parts))


def _equals(value: Any) -> Check:
    if not isinstance(value, list | dict):
        wanted = value if isinstance(value, str) else _text(value)
        return lambda answer: answer == wanted
    return lambda answer: _is_json(answer) and _in_one_form(answer) == _in_one_form(json.dumps(value))


def _in_one_form(text: str) -> str:
    """To JavaScript 1 and 1.0 are one number, and true is no number."""
    return digest(json.loads(text, parse_int=float))


def _starts_with(value: Any) -> Check:
    start = _text(value)
    return lambda answer: answer.startswith(start)


def _is_json(answer: str) -> bool:
    try:
        strict_json(answer)
    except (ValueError, RecursionError):
        return False
    return True


def _fits(schema: Any) -> Check:
    if not schema:
        return _is_json
    import yaml

    try:
        schema = yaml.safe_load(schema) if isinstance(schema, str) else schema
    except yaml.YAMLError:
        raise ValueError("its value must be a JSON schema") from None
    breach = schema_check({"$schema": _DRAFT_7} | schema if isinstance(schema, dict) else schema)
    return lambda answer: _is_json(answer) and not breach(answer)


_CHECKS: dict[str, Callable[[Any], Check]] = {
    "equals": _equals,
    "contains": lambda value: _contains(str, all, [value]),
    "icontains": lambda value: _contains(str.lower, all, [value]),
    "contains-any": functools.partial(_contains, str, any),
    "contains-all": functools.partial(_contains, str, all),
    "icontains-any": functools.partial(_contains, str.lower, any),
    "icontains-all": functools.partial(_contains, str.lower, all),
    "starts-with": _starts_with,
    "regex": lambda value: searcher(_text(value), SEARCH_SECONDS),
    "is-json": _fits,
}


@functools.lru_cache(maxsize=1024)
def _check_of(kind: str, value_as_json: str) -> Check:
    """Many cases share an assertion, and checking a schema takes milliseconds."""
    return _CHECKS[kind](json.loads(value_as_json))


def _kind(assertion: Assertion) -> str:
    return assertion.type.removeprefix("not-")


def _leaves(assertions: Iterable[Assertion]) -> Iterator[Assertion]:
    for it in assertions:
        yield from _leaves(it.members) if it.type == ASSERTION_SET else [it]


def _scored_by(name: str, case: Case) -> list[Assertion]:
    """A set that has a rubric in it goes whole to the metric that asks the judge."""
    return [it for it in case.assertions if (_RUBRIC in map(_kind, _leaves([it]))) == (name == BY_RUBRIC)]


def _check_form(assertion: Assertion, case: Case) -> None:
    try:
        if _kind(assertion) in _CHECKS:
            _check_of(_kind(assertion), json.dumps(assertion.value))
        elif not assertion.value:
            raise ValueError("its value must say what to look for")
    except (ValueError, ChiduError) as error:
        raise ChiduError(
            _BAD.fill(assertion=f"{assertion!s:.200}", case=case.id, cause=str(error).rstrip("."))
        ) from None


def check_assertions(cases: Iterable[Case], metrics: Collection[str], judge: Judge | None) -> None:
    """Raise `ChiduError` if these metrics would meet an assertion that chidu or the judge cannot check."""
    lacking, rubrics = Counter[str](), Counter[str]()
    for case in cases if (names := [it for it in (PLAIN, BY_RUBRIC) if it in metrics]) else ():
        for it in _leaves(assertion for name in names for assertion in _scored_by(name, case)):
            if _kind(it) not in (*_CHECKS, _RUBRIC):
                lacking[it.type] += 1
            elif _kind(it) == _RUBRIC and judge and not judge.supports("rubric"):
                rubrics[it.type] += 1
            else:
                _check_form(it, case)
    causes = [_LACKING.fill(types=_counted(lacking), known=", ".join([*_CHECKS, _RUBRIC]))] if lacking else []
    causes += [_NEEDS_AN_LLM.fill(types=_counted(rubrics), judge=judge.name)] if rubrics and judge else []
    if causes:
        cause = Phrase(" ".join(it.en for it in causes), "".join(it.zh for it in causes))
        flags = " ".join(f"--skip-assertion {shlex.quote(it)}" for it in (*lacking, *rubrics))
        raise ChiduError(_SKIP_THEM.fill(cause=cause, flags=flags))


def _counted(types: Counter[str]) -> str:
    return ", ".join(f"{name} ({count})" for name, count in types.items())


class _Outcome(NamedTuple):
    score: float
    faults: list[str]
    """Why it does not pass. Empty if it does."""


class _CheckError(Exception):
    """A check raised or took too long."""


async def _together(
    assertions: Sequence[Assertion], threshold: float | None, trial: Trial, judge: TrialJudge
) -> _Outcome:
    """All must pass, or with a threshold, their weighted mean must reach it. One with no weight always passes."""
    weighed = [(it.weight, await _outcome(it, trial, judge)) for it in assertions if it.weight]
    score = sum(weight * it.score for weight, it in weighed) / (sum(weight for weight, _ in weighed) or 1)
    faults = [fault for _, it in weighed for fault in it.faults]
    if threshold is not None:
        faults = [] if score >= threshold else [say(trial, _UNDER, score=score, threshold=threshold), *faults]
    return _Outcome(score, faults)


async def _outcome(assertion: Assertion, trial: Trial, judge: TrialJudge) -> _Outcome:
    if assertion.type == ASSERTION_SET:
        return await _together(assertion.members, assertion.threshold, trial, judge)
    value, reason = assertion.value, ""
    if _kind(assertion) == _RUBRIC:
        criteria = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        request = RubricRequest(
            criteria=criteria,
            choices=("yes", "no"),
            answer=trial.answer,
            question=trial.question,
            history=trial.history,
        )
        choice = await judge.rubric(f"{BY_RUBRIC} {digest(criteria)[:12]}", request) if trial.answer.strip() else None
        holds, reason = bool(choice and choice.choice == "yes"), choice.reason if choice else ""
    else:
        check = _check_of(_kind(assertion), json.dumps(value))
        done = await call_user_code(lambda: check(trial.answer), 2 * SEARCH_SECONDS)
        if done.error:
            raise _CheckError(f"{assertion!s:.200}: {done.error!s:.300}")
        holds = bool(done.value)
    if holds != assertion.type.startswith("not-"):
        return _Outcome(1, [])
    return _Outcome(0, [f"{say(trial, _FAILS, assertion=f'{assertion!s:.200}')} {reason}".strip()])


async def _measure(name: str, trial: Trial, judge: TrialJudge) -> Score:
    require_an_attempt(trial)
    require(assertions := _scored_by(name, trial.case), _NONE)
    if failed := zero_for_an_error(trial):
        return failed
    try:
        check_assertions([trial.case], [name], None)  # A rescored run was not planned from its cases.
    except ChiduError as error:
        return Score.failed("bad_case", str(error))
    try:
        faults = (await _together(assertions, None, trial, judge)).faults
    except _CheckError as error:
        return Score.failed("metric_error", str(error))
    return Score.scored(0, "\n".join(faults)) if faults else scored(trial, 1, _PASSES)


register(
    PLAIN,
    label=Phrase("Assertions", "断言"),
    order=0,
    default_if=lambda has: has.answer and _scored_by(PLAIN, has.case),
)(functools.partial(_measure, PLAIN))
register(
    BY_RUBRIC,
    label=Phrase("Rubric assertions", "评分标准断言"),
    needs="rubric",
    order=0,
    default_if=lambda has: has.answer and _scored_by(BY_RUBRIC, has.case),
)(functools.partial(_measure, BY_RUBRIC))

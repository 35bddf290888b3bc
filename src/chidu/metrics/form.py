"""Metrics of the answer's form: a regular expression or a JSON schema, for all cases or from each case's column."""

import functools
import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from chidu.errors import ChiduError
from chidu.i18n import Phrase
from chidu.metrics.base import (
    Measure,
    Metric,
    TrialJudge,
    check_metric_name,
    register,
    require,
    require_an_attempt,
    say,
    scored,
    zero_for_silence,
)
from chidu.models.score import Score
from chidu.models.trial import Trial
from chidu.user_code.calling import call_user_code

Check = Callable[[str], Phrase | None]
"""From an answer to what is wrong with it."""

SEARCH_SECONDS, _CHECKS_KEPT = 5, 128
_PATTERN_COLUMNS, _SCHEMA_COLUMNS = ("pattern", "regex", "正则", "正则表达式"), ("json_schema", "schema")
_FENCED = re.compile(r"```\w*\s*\n(.*)\n\s*```", re.DOTALL)
_NO_COLUMN = Phrase("The case has no `{column}` column.", "用例没有 `{column}` 列。")
_FITS = Phrase("The answer has the form asked for.", "回答符合要求的格式。")
_NO_MATCH = Phrase("Nothing in the answer matches {pattern}", "回答中没有内容匹配 {pattern}")
_NOT_JSON = Phrase("The answer is not JSON: {error}", "回答不是合法的 JSON：{error}")
_BREACH = Phrase("At {place}: {error}", "{place} 处：{error}")


def regex(pattern: str, *, name: str = "regex") -> Metric:
    """A metric that is 1 if the pattern is found anywhere in the answer."""
    return _for_every_case(name, _pattern_check(pattern), f"regex {pattern}")


def json_schema(schema: Any, *, name: str = "json_schema") -> Metric:
    """A metric that is 1 if the answer is JSON that fits `schema`: a dict, a pydantic model or a file's path."""
    if isinstance(schema, str | os.PathLike):
        try:
            schema = json.loads(Path(schema).read_bytes())
        except (OSError, ValueError) as error:
            raise ChiduError(
                Phrase(
                    f"The JSON schema {os.fspath(schema)!r:.200} cannot be read: {error}.",
                    f"无法读取 JSON Schema {os.fspath(schema)!r:.200}：{error}。",
                )
            ) from None
    schema = schema.model_json_schema() if hasattr(schema, "model_json_schema") else schema
    return _for_every_case(name, schema_check(schema), f"json_schema {json.dumps(schema, sort_keys=True)}")


def _for_every_case(name: str, check: Check, definition: str) -> Metric:
    check_metric_name(name)
    return Metric(name, functools.partial(_measure, check), definition=definition)


def _from_a_column(columns: tuple[str, ...], check_for: Callable[[Any], Check]) -> Measure:
    @functools.lru_cache(maxsize=_CHECKS_KEPT)
    def check_in(cell_as_json: str) -> Check:
        """Most cases share a schema, and checking one takes milliseconds."""
        return check_for(json.loads(cell_as_json))

    async def measure(trial: Trial, judge: TrialJudge) -> Score:
        given = [value for key, value in trial.case.metadata.items() if key.lower() in columns and value is not None]
        require(given, _NO_COLUMN.fill(column=columns[0]))
        try:
            return await _measure(check_in(json.dumps(given[0])), trial, judge)
        except ChiduError as error:
            return Score.failed("bad_case", str(error))

    return measure


async def _measure(check: Check, trial: Trial, judge: TrialJudge) -> Score:
    require_an_attempt(trial)
    if silent := zero_for_silence(trial):
        return silent
    outcome = await call_user_code(lambda: check(trial.answer), 2 * SEARCH_SECONDS)
    if outcome.error:
        return Score.failed("metric_error", f"{outcome.error!s:.300}")
    return Score.scored(0, say(trial, outcome.value)) if isinstance(outcome.value, Phrase) else scored(trial, 1, _FITS)


def _pattern_check(pattern: Any) -> Check:
    import regex as engine  # Unlike `re`, it can give up on a pattern that backtracks without end.

    try:
        compiled = engine.compile(pattern if isinstance(pattern, str) else json.dumps(pattern))
    except engine.error as error:
        raise ChiduError(
            Phrase(
                f"{pattern!r:.200} is not a regular expression: {error}.",
                f"{pattern!r:.200} 不是合法的正则表达式：{error}。",
            )
        ) from None
    return lambda answer: None if compiled.search(answer, timeout=SEARCH_SECONDS) else _NO_MATCH.fill(pattern=pattern)


def schema_check(schema: Any) -> Check:
    import jsonschema
    import referencing

    try:
        schema = json.loads(schema) if isinstance(schema, str) else schema
        if not isinstance(schema, Mapping):
            raise ValueError("it must be an object")
        kind = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
        kind.check_schema(dict(schema))
    except (ValueError, jsonschema.SchemaError) as error:
        raise ChiduError(
            Phrase(
                f"{schema!r:.100} is not a JSON schema: {getattr(error, 'message', error)}.",
                f"{schema!r:.100} 不是合法的 JSON Schema：{getattr(error, 'message', error)}。",
            )
        ) from None

    def pattern(validator: Any, wanted: str, value: object, schema: object) -> Iterator[Exception]:
        if isinstance(value, str) and _pattern_check(wanted)(value):
            yield jsonschema.ValidationError(f"{value!r} does not match {wanted!r}")

    # The library's own search cannot be stopped.
    kind = jsonschema.validators.extend(kind, {"pattern": pattern})  # type: ignore[no-untyped-call]
    # With a registry of its own, a $ref is never fetched.
    validator = kind(dict(schema), registry=referencing.Registry(), format_checker=kind.FORMAT_CHECKER)

    def check(answer: str) -> Phrase | None:
        fenced = _FENCED.fullmatch(answer.strip())
        try:
            value = strict_json(fenced[1] if fenced else answer)
        except (ValueError, RecursionError) as error:
            return _NOT_JSON.fill(error=error)
        breach = jsonschema.exceptions.best_match(validator.iter_errors(value))
        return _BREACH.fill(place=breach.json_path, error=f"{breach.message:.300}") if breach else None

    return check


def strict_json(text: str) -> Any:
    return json.loads(text, parse_constant=_refuse)


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is no JSON value")


register("regex")(_from_a_column(_PATTERN_COLUMNS, _pattern_check))
register("json_schema")(_from_a_column(_SCHEMA_COLUMNS, schema_check))

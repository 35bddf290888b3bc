"""Metrics of an agent's tool calls. Each fault is returned as evidence, which the diagnosis reads."""

import functools
import itertools
import re
import unicodedata
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from pydantic import JsonValue

from chidu.i18n import Phrase
from chidu.metrics.base import (
    APP_FAILED,
    Argument,
    Available,
    Measure,
    NotApplicableError,
    TrialJudge,
    register,
    require,
    say,
    scored,
    zero_for_an_error,
)
from chidu.metrics.turns import IN_TURN, Scored, as_failed, over_turns, weakest
from chidu.models.case import ExpectedCall, ToolCall
from chidu.models.dialogue import Turn, is_a_dialogue, turns_of
from chidu.models.score import Evidence, Score, TurnScore
from chidu.models.trial import Trial

ANY = "*"
"""As an expected argument: any value, or none."""
_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,30})(?:\.\d{1,30})?")

Pairs = dict[int, int]
"""From an expected call's index to a made call's."""

Mode = Literal["strict", "unordered", "subset", "superset"]

_NO_EXPECTATION = Phrase("The case has no expected tools.", "用例没有期望的工具调用。")
_NONE_FORBIDDEN = Phrase("The case forbids no tool.", "用例没有禁用的工具。")
_NOT_RECORDED = Phrase("The data records no tool calls.", "数据中没有记录工具调用。")
_NONE_MADE = Phrase("No tool was called.", "没有调用任何工具。")
_NONE_NEEDED = Phrase("No call was expected, so none could be missed.", "本就不需要调用工具，无所谓遗漏。")
_NO_ARGUMENTS = Phrase("No call was made for which the case gives arguments.", "用例给出了参数的调用都没有发生。")
_AS_EXPECTED = Phrase("The calls are as expected.", "工具调用符合预期。")
_KEPT_OFF = Phrase("No forbidden tool was called.", "没有调用禁用的工具。")
_FAULTS = {
    "missing": Phrase("Not called: {text}", "未调用：{text}"),
    "unexpected": Phrase("Not expected: {text}", "多余的调用：{text}"),
    "forbidden": Phrase("Forbidden: {text}", "禁用的调用：{text}"),
    "out_of_order": Phrase("Out of order: {text}", "顺序不对：{text}"),
    "wrong_arguments": Phrase("Wrong arguments: {text}", "参数错误：{text}"),
}
_INSTEAD_OF = Phrase("{made}, expected {expected}", "{made}，应为 {expected}")
_LONGEST_CALL, _MOST_FAULTS = 300, 20


def pair_up(expected: Sequence[ExpectedCall], made: Sequence[ToolCall], *, in_order: bool = False) -> Pairs:
    """Match expected calls with calls made: as many by name as possible, then as many with the right arguments.

    `in_order` pairs only calls whose turns could stand at the same place in the sequence.
    """
    expected_places, made_places = _places(expected), _places(made)

    def worth(row: int, column: int) -> int:
        (start, end), (other_start, other_end) = expected_places[row], made_places[column]
        if expected[row].name != made[column].name or (in_order and max(start, other_start) >= min(end, other_end)):
            return 0
        return len(expected) + 1 + (not wrong_arguments(expected[row], made[column]))

    return _best_pairs(len(expected), len(made), worth)


def wrong_arguments(expected: ExpectedCall, made: ToolCall) -> list[str]:
    """Name the arguments that differ, are missing or are extra."""
    return [] if expected.arguments is None else _differing(expected.arguments, made.arguments)


def _differing(expected: dict[str, JsonValue], given: dict[str, JsonValue]) -> list[str]:
    """Null counts as left out, since strict schemas make a model send every optional argument."""
    return [key for key in expected | given if not _same(expected.get(key), given.get(key))]


def _same(expected: JsonValue, given: JsonValue) -> bool:
    if expected == ANY:
        return True
    if isinstance(expected, dict) and isinstance(given, dict):
        return not _differing(expected, given)
    if isinstance(expected, list) and isinstance(given, list):
        return len(expected) == len(given) and all(map(_same, expected, given))
    if isinstance(expected, str) and isinstance(given, str):
        return unicodedata.normalize("NFC", expected.strip()) == unicodedata.normalize("NFC", given.strip())
    return isinstance(expected, bool) == isinstance(given, bool) and _as_number(expected) == _as_number(given)


def _as_number(value: JsonValue) -> JsonValue:
    """A file keeps 1.10 as text, and tools take "3" for 3. 007 stays a code."""
    if isinstance(value, str) and _NUMBER.fullmatch(value):
        return float(value) if "." in value else int(value)
    return value


def _places(calls: Sequence[ExpectedCall | ToolCall]) -> list[tuple[int, int]]:
    """For each call, the stretch of the sequence that its turn takes up."""
    starts = [index for index, call in enumerate(calls) if not index or not call.parallel]
    return [(start, end) for start, end in itertools.pairwise([*starts, len(calls)]) for _ in range(start, end)]


def _best_pairs(rows: int, columns: int, worth: Callable[[int, int], int]) -> Pairs:
    if not rows or not columns:
        return {}
    import lap  # Slow to import.
    import numpy as np

    table = np.array([[worth(row, column) for column in range(columns)] for row in range(rows)], dtype=float)
    chosen = lap.lapjv(-table, extend_cost=True)[1]
    return {row: int(column) for row, column in enumerate(chosen) if column >= 0 and table[row, column]}


@dataclass(frozen=True)
class _Faults:
    missing: list[Evidence]
    unexpected: list[Evidence]
    arguments: list[Evidence]
    with_arguments: int
    """Paired calls whose arguments the case gives."""

    @classmethod
    def of(cls, trial: Trial, *, in_order: bool = False) -> "_Faults":
        expected, made = _expected(trial), calls_made(trial)
        pairs = pair_up(expected, made, in_order=in_order)
        paired, taken = [(expected[row], made[column]) for row, column in pairs.items()], set(pairs.values())
        turns = [it.number for it in turns_of(trial) for _ in it.trial.tool_calls] if is_a_dialogue(trial) else []

        def placed(fault: Evidence, index: int) -> Evidence:
            return fault.model_copy(update={"turn": turns[index]}) if turns else fault

        return cls(
            [_fault("missing", call) for index, call in enumerate(expected) if index not in pairs],
            [placed(_fault("unexpected", call), index) for index, call in enumerate(made) if index not in taken],
            [
                placed(_argument_fault(trial, *it), at)
                for it, at in zip(paired, pairs.values(), strict=True)
                if wrong_arguments(*it)
            ],
            sum(wanted.arguments is not None for wanted, _ in paired),
        )


_register = functools.partial(register, uses_tool_calls=True, diagnoses_agent=True)


def _expects_calls(has: Available) -> bool:
    return has.tool_calls and any(it.expected_tools is not None for it in has.case.all_checks)


def _also_by_turn(measure: Callable[[Trial, TrialJudge], Awaitable[Score]]) -> Measure:
    """Hold the whole conversation to the case's expected calls, and each turn to its own."""

    @functools.wraps(measure)
    async def measure_all(trial: Trial, judge: TrialJudge) -> Score:
        if all(it.expected_tools is None for it in trial.case.checks):
            return await measure(trial, judge)
        turns = as_failed(turns_of(trial))
        found: list[Scored] = []
        why_not = _NO_EXPECTATION
        for number, part in [(None, trial), *((it.number, it.trial) for it in turns)]:
            try:
                found += [] if part.case.expected_tools is None else [(number, await measure(part, judge))]
            except NotApplicableError as skip:
                why_not = skip.why
        require(found, why_not)
        return weakest(trial, found[:1] if trial.error else found)

    return measure_all


@_register("tool_precision", label=Phrase("Tool precision", "工具精确率"), order=9, default_if=_expects_calls)
@_also_by_turn
async def precision(trial: Trial, judge: TrialJudge) -> Score:
    faults, count = _Faults.of(trial), len(trial.tool_calls)
    require(trial.error is None, APP_FAILED)
    require(count or not faults.missing, _NONE_MADE)
    return _share(trial, faults.unexpected, count)


@_register("tool_recall", label=Phrase("Tool recall", "工具召回率"), order=10, default_if=_expects_calls)
@_also_by_turn
async def recall(trial: Trial, judge: TrialJudge) -> Score:
    faults, count = _Faults.of(trial), len(_expected(trial))
    require(count or not faults.unexpected, _NONE_NEEDED)
    return zero_for_an_error(trial) or _share(trial, faults.missing, count)


@_register(
    "tool_arguments",
    label=Phrase("Tool arguments", "工具参数"),
    order=11,
    default_if=lambda has: has.tool_calls and any(it.arguments is not None for it in has.case.all_expected_tools),
)
@_also_by_turn
async def arguments(trial: Trial, judge: TrialJudge) -> Score:
    faults = _Faults.of(trial)
    require(trial.error is None, APP_FAILED)
    require(faults.with_arguments, _NO_ARGUMENTS)
    return _share(trial, faults.arguments, faults.with_arguments)


async def trajectory(mode: Mode, trial: Trial, judge: TrialJudge) -> Score:
    found = _Faults.of(trial)
    faults = found.missing * (mode != "subset") + found.unexpected * (mode != "superset") + found.arguments
    if mode == "strict" and not faults and ((ordered := _Faults.of(trial, in_order=True)).missing or ordered.arguments):
        made, expected = (" → ".join(map(str, calls)) for calls in (trial.tool_calls, _expected(trial)))
        faults = [_fault("out_of_order", say(trial, _INSTEAD_OF, made=f"{made:.140}", expected=expected))]
    return zero_for_an_error(trial) or _verdict(trial, not faults, faults, _AS_EXPECTED)


for _mode in get_args(Mode):
    _register(f"trajectory_{_mode}")(_also_by_turn(functools.partial(trajectory, _mode)))


@_register(
    "forbidden_tools",
    label=Phrase("No forbidden tool", "未用禁用工具"),
    argument=Argument("A+B", ".+", is_optional=True),
    order=12,
    default_if=lambda has: has.tool_calls and any(it.forbidden_tools for it in has.case.all_checks),
)
async def forbidden(trial: Trial, judge: TrialJudge, argument: str) -> Score:
    """Score whether the agent avoided the forbidden tools. `argument` names those forbidden in every case."""
    return await over_turns(trial, judge, functools.partial(_forbidden, argument), finds_faults=True)


async def _forbidden(argument: str, turn: Turn, judge: TrialJudge) -> Score:
    trial = turn.trial
    named = filter(None, (*map(str.strip, argument.split("+")), *trial.case.forbidden_tools))
    require(names := {name.casefold() for name in named}, _NONE_FORBIDDEN)
    faults = [_fault("forbidden", call) for call in calls_made(trial) if call.name.casefold() in names]
    require(faults or trial.error is None, APP_FAILED)
    return _verdict(trial, not faults, faults, _KEPT_OFF)


def calls_made(trial: Trial) -> Sequence[ToolCall]:
    """Return the trial's tool calls. An answer that came with the data is skipped, unless the data records them."""
    is_live = trial.latency is not None or trial.error
    require(is_live or trial.tool_calls or trial.case.tool_calls is not None, _NOT_RECORDED)
    return trial.tool_calls


def _expected(trial: Trial) -> Sequence[ExpectedCall]:
    if trial.case.expected_tools is None:
        raise NotApplicableError(_NO_EXPECTATION)
    return trial.case.expected_tools


def _fault(verdict: str, what: object) -> Evidence:
    text = str(what)
    return Evidence(text=text if len(text) <= _LONGEST_CALL else f"{text[:_LONGEST_CALL]}…", verdict=verdict)


def _argument_fault(trial: Trial, expected: ExpectedCall, made: ToolCall) -> Evidence:
    """Describe a call with wrong arguments, showing only those that differ."""
    keys = wrong_arguments(expected, made)
    given, wanted = (
        ToolCall(name=made.name, arguments={key: it[key] for key in keys if key in it})
        for it in (made.arguments, expected.arguments or {})
    )
    return _fault("wrong_arguments", say(trial, _INSTEAD_OF, made=f"{given!s:.140}", expected=wanted))


def _share(trial: Trial, faults: list[Evidence], count: int) -> Score:
    return _verdict(trial, (count - len(faults)) / count if count else 1, faults, _AS_EXPECTED)


def _verdict(trial: Trial, value: float, faults: list[Evidence], all_well: Phrase) -> Score:
    if not faults:
        return scored(trial, value, all_well)
    shown = [(it.turn, say(trial, _FAULTS[it.verdict], text=it.text)) for it in faults[:_MOST_FAULTS]]
    lines = [say(trial, IN_TURN, number=turn, reason=line) if turn else line for turn, line in shown]
    score = Score.scored(value, "\n".join(lines + ["…"] * (len(faults) > _MOST_FAULTS)), tuple(faults[:_MOST_FAULTS]))
    turns = tuple(TurnScore(turn=turn, value=value, reason=line) for turn, line in shown if turn)
    return score.model_copy(update={"turns": turns})

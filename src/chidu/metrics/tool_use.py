"""Metrics of an agent's tool calls. Each fault is given as evidence, which the diagnosis reads."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from chidu.core.language import Phrase
from chidu.core.metric import Ask, Measure
from chidu.core.score import Evidence, Score
from chidu.core.tools import ExpectedCall, ToolCall
from chidu.core.trial import Trial
from chidu.metrics.applicability import APP_FAILED, NotApplicableError, require, say, scored, zero_for_an_error
from chidu.metrics.tool_matching import pair_up, wrong_arguments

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
        return cls(
            [_fault("missing", call) for index, call in enumerate(expected) if index not in pairs],
            [_fault("unexpected", call) for index, call in enumerate(made) if index not in taken],
            [_argument_fault(trial, *pair) for pair in paired if wrong_arguments(*pair)],
            sum(wanted.arguments is not None for wanted, _ in paired),
        )


async def precision(trial: Trial, ask: Ask) -> Score:
    faults, count = _Faults.of(trial), len(trial.tool_calls)
    require(trial.error is None, APP_FAILED)
    require(count or not faults.missing, _NONE_MADE)
    return _share(trial, faults.unexpected, count)


async def recall(trial: Trial, ask: Ask) -> Score:
    faults, count = _Faults.of(trial), len(_expected(trial))
    require(count or not faults.unexpected, _NONE_NEEDED)
    return zero_for_an_error(trial) or _share(trial, faults.missing, count)


async def arguments(trial: Trial, ask: Ask) -> Score:
    faults = _Faults.of(trial)
    require(trial.error is None, APP_FAILED)
    require(faults.with_arguments, _NO_ARGUMENTS)
    return _share(trial, faults.arguments, faults.with_arguments)


def trajectory(mode: Mode) -> Measure:
    async def measure(trial: Trial, ask: Ask) -> Score:
        found = _Faults.of(trial)
        faults = found.missing * (mode != "subset") + found.unexpected * (mode != "superset") + found.arguments
        if (
            mode == "strict"
            and not faults
            and ((ordered := _Faults.of(trial, in_order=True)).missing or ordered.arguments)
        ):
            made, expected = (" → ".join(map(str, calls)) for calls in (trial.tool_calls, _expected(trial)))
            faults = [_fault("out_of_order", say(trial, _INSTEAD_OF, made=f"{made:.140}", expected=expected))]
        return zero_for_an_error(trial) or _verdict(trial, not faults, faults, _AS_EXPECTED)

    return measure


def forbidden(everywhere: Iterable[str] = ()) -> Measure:
    async def measure(trial: Trial, ask: Ask) -> Score:
        require(names := {name.casefold() for name in (*everywhere, *trial.case.forbidden_tools)}, _NONE_FORBIDDEN)
        faults = [_fault("forbidden", call) for call in calls_made(trial) if call.name.casefold() in names]
        require(faults or trial.error is None, APP_FAILED)
        return _verdict(trial, not faults, faults, _KEPT_OFF)

    return measure


def calls_made(trial: Trial) -> Sequence[ToolCall]:
    """An answer that came with the data says nothing of tools, unless the data records them."""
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
    """Shows only the arguments that differ."""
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
    lines = [say(trial, _FAULTS[fault.verdict], text=fault.text) for fault in faults[:_MOST_FAULTS]]
    return Score.scored(value, "\n".join(lines + ["…"] * (len(faults) > _MOST_FAULTS)), tuple(faults[:_MOST_FAULTS]))

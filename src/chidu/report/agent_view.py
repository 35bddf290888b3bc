"""What an agent adds to a report: its calls, its cost, and how reliably it passes."""

from collections.abc import Iterator

from chidu.analysis.summary import Summary
from chidu.core.language import Language, Phrase
from chidu.core.trial import Trial
from chidu.report import figures
from chidu.report.document import Block, Cell, Column, Table, Text

_FIRST_TOKEN = Phrase("first token {time}", "首字耗时 {time}")
_COST = Phrase("the app spent {cost:.3g} a trial", "应用每次花费 {cost:.3g}")
_OVER_REPEATS = Phrase("Over repeats", "多次运行")
_ALL, _ANY = Phrase("All k pass (pass^k)", "k 次全过（pass^k）"), Phrase("Any passes (pass@k)", "至少一次（pass@k）")
_CASES = Phrase("Cases", "用例")
_CALLS, _EXPECTED, _GOAL = Phrase("Calls", "工具调用"), Phrase("Expected", "期望工具"), Phrase("Goal", "目标")
_TURN = Phrase("Turn {number}", "第 {number} 轮")
_BRIEF = 300


def app_facts(summary: Summary, language: Language) -> Iterator[str]:
    if summary.median_first_token is not None:
        yield _FIRST_TOKEN.say(language, time=figures.duration(summary.median_first_token))
    if summary.app_cost is not None:
        yield _COST.say(language, cost=summary.app_cost)


def reliability_blocks(summary: Summary, language: Language) -> Iterator[Block]:
    """At the largest k. `--json` has the others."""
    rows: list[list[Cell]] = [
        [name, str(it.k), figures.rate(it.pass_all, it.low, it.high), figures.percent(it.pass_any), str(it.cases)]
        for name, metric in summary.metrics.items()
        for it in metric.reliability[-1:]
    ]
    if rows:
        numbers = [Column(title, "number") for title in ("k", *(it.say(language) for it in (_ALL, _ANY, _CASES)))]
        yield Table([Column(_OVER_REPEATS.say(language)), *numbers], rows)


def agent_fields(trial: Trial, language: Language, in_full: bool) -> Iterator[tuple[str, Cell]]:
    case, transcript = trial.case, trial.output.transcript if trial.output else ()
    if not in_full:
        if trial.tool_calls:
            yield _CALLS.say(language), figures.shortened(" → ".join(call.name for call in trial.tool_calls), _BRIEF)
        return
    if case.goal:
        yield _GOAL.say(language), case.goal
    if case.expected_tools:
        yield _EXPECTED.say(language), "\n".join(map(str, case.expected_tools))
    if transcript:
        yield from ((it.role, Text(it.content, "quiet" if it.role == "tool" else "plain")) for it in transcript)
        return
    yield from ((_TURN.say(language, number=number), turn) for number, turn in enumerate(case.script, 1))
    if trial.tool_calls:
        yield _CALLS.say(language), "\n".join(map(str, trial.tool_calls))

"""Show a conversation as a dialogue with its verdicts on their turns, or two of them side by side."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from chidu.analysis.results import Result
from chidu.i18n import Language, Phrase
from chidu.models.case import Message, ToolResult
from chidu.models.dialogue import Turn, turns_of
from chidu.models.score import TurnScore
from chidu.models.trial import Ending, Trial
from chidu.report import figures
from chidu.report.document import Cell, Column, HighlightedText, Table, Text

SPEAKERS = {"user": Phrase("User", "用户"), "assistant": Phrase("Assistant", "助手"), "tool": Phrase("Tool", "工具")}
ENDINGS: dict[Ending, Phrase] = {
    "goal_met": Phrase("The simulated user took the goal to be met.", "模拟用户认为目标已达成。"),
    "gave_up": Phrase("The simulated user gave up.", "模拟用户放弃了。"),
    "turn_limit": Phrase("The limit of turns was reached.", "已达到轮数上限。"),
    "simulator_failed": Phrase("The simulated user failed, and not the app.", "模拟用户出错，与应用无关。"),
}
PARTS_HERE = Phrase("They first part here.", "从这里开始不同。")
CALLS_PART_HERE = Phrase("Their calls first part here.", "工具调用从这里开始不同。")
_TURN, _END = Phrase("Turn", "轮次"), Phrase("End", "结束")
_WANTED = Phrase("Expected: {text}", "期望：{text}")
_LEFT_OUT = Phrase("… {count} turn(s)", "……{count} 轮")
_UNSURE = Phrase(" (unsure)", "（存疑）")
_MOST_TURNS_IN_BRIEF, _BRIEF_LINE, _LONGEST_RESULT = 4, 160, 2000


@dataclass(frozen=True)
class TurnView:
    turn: Turn
    scores: list[tuple[str, TurnScore]]
    """By metric, the failures first."""

    @property
    def has_failed(self) -> bool:
        return any(it.passed is False for _, it in self.scores) or self.turn.trial.error is not None

    @property
    def calls(self) -> list[str]:
        return list(map(str, self.turn.trial.tool_calls))


class PairedTurn(NamedTuple):
    number: int
    sides: tuple[TurnView | None, TurnView | None]
    mark: Phrase | None
    """Set where the two first part, in anything and in their calls."""


def dialogue_of(result: Result) -> list[TurnView]:
    """The turns that were played. A score that a person has overruled is on none of them."""
    scores = [(name, it) for name, score in result.scores.items() for it in score.turns]
    scores.sort(key=lambda it: it[1].passed is not False)
    played = (it for it in turns_of(result.trial) if it.messages)
    return [TurnView(turn, [it for it in scores if it[1].turn == turn.number]) for turn in played]


def as_plain_text(trial: Trial, language: Language) -> str:
    """The dialogue without verdicts, for a cell of a sheet or for someone who is to judge it."""
    lines = []
    for turn in (turns := turns_of(trial)):
        lines += [f"{turn.number}. {_speaker(it, language)}: {_said(it, True).text}" for it in turn.messages]
        lines += [_WANTED.say(language, text=it) for it in turn.trial.references if turn is not turns[-1]]
    return "\n".join([*lines, *([f"({trial.error})"] if trial.error else [])])


def ending_of(trial: Trial) -> Phrase | None:
    return ENDINGS[trial.output.ending] if trial.output and trial.output.ending else None


def paired_turns(before: Result, after: Result) -> list[PairedTurn]:
    """A model rewords its replies on every run, so the first call that differs is marked too."""
    pairs = list(itertools.zip_longest(dialogue_of(before), dialogue_of(after)))
    first = next((at for at, (a, b) in enumerate(pairs) if not (a and b and _gist(a) == _gist(b))), None)
    calls = next((at for at, (a, b) in enumerate(pairs) if (a.calls if a else []) != (b.calls if b else [])), None)
    marks = {calls: CALLS_PART_HERE, first: PARTS_HERE}
    return [PairedTurn(at + 1, pair, marks.get(at)) for at, pair in enumerate(pairs)]


def _gist(view: TurnView) -> object:
    """Results are left out, since ids and times in them differ between any two runs."""
    return [it for it in view.turn.messages if it.role != "tool"], view.calls, view.turn.trial.error is None


def dialogue_fields(result: Result, language: Language, in_full: bool) -> Iterator[tuple[str, Cell]]:
    """A brief card of a long conversation has only the turns that failed, and the last."""
    views = dialogue_of(result)

    def is_shown(view: TurnView) -> bool:
        return in_full or len(views) <= _MOST_TURNS_IN_BRIEF or view.has_failed or view is views[-1]

    for shown, group in itertools.groupby(views, is_shown):
        if not shown:
            yield "", Text(_LEFT_OUT.say(language, count=len(list(group))), "quiet")
        for view in group if shown else ():
            for at, message in enumerate(view.turn.messages):
                number = f"{view.turn.number:<2}" if not at else "  "
                yield f"{number} {_speaker(message, language)}", _said(message, in_full)
            if view is not views[-1] and (in_full or view.has_failed):
                yield from (("", Text(_WANTED.say(language, text=it), "quiet")) for it in view.turn.trial.references)
            yield from (("", it) for it in _verdicts(view, language, in_full))
    if ending := ending_of(result.trial):
        yield _END.say(language), Text(ending.say(language), "quiet")


def side_by_side(before: Result, after: Result, titles: Sequence[str], language: Language, in_full: bool) -> Table:
    def cell(view: TurnView | None) -> Cell:
        if view is None:
            return ""
        said = ((_speaker(it, language), _said(it, in_full)) for it in view.turn.messages)
        lines = [*(Text(f"{who}: {it.text}", it.tone) for who, it in said), *_verdicts(view, language, False)]
        lines += [Text(str(error), "bad")] if (error := view.turn.trial.error) else []
        return HighlightedText([Text("\n" * bool(at) + it.text, it.tone) for at, it in enumerate(lines)])

    pairs, rows = paired_turns(before, after), list[list[Cell]]()

    def is_shown(pair: PairedTurn) -> bool:
        is_short = in_full or len(pairs) <= _MOST_TURNS_IN_BRIEF
        return bool(is_short or pair.mark or any(it and it.has_failed for it in pair.sides))

    for shown, group in itertools.groupby(pairs, is_shown):
        own = list(group)
        rows += [] if shown else [["", Text(_LEFT_OUT.say(language, count=len(own)), "quiet"), ""]]
        for pair in own if shown else ():
            rows += [[">>", Text(pair.mark.say(language), "warning"), ""]] if pair.mark else []
            rows.append([str(pair.number), *map(cell, pair.sides)])
    if any(endings := [ending_of(it.trial) for it in (before, after)]):
        rows.append([_END.say(language), *(Text(it.say(language), "quiet") if it else "" for it in endings)])
    return Table([Column(_TURN.say(language)), *(Column(it, "prose") for it in titles)], rows)


def message_field(message: Message, language: Language, in_full: bool) -> tuple[str, Cell]:
    return _speaker(message, language), _said(message, in_full)


def _speaker(message: Message, language: Language) -> str:
    return SPEAKERS[message.role].say(language) if message.role in SPEAKERS else message.role


def _said(message: Message, in_full: bool) -> Text:
    if message.role != "tool":
        return Text(figures.shortened(message.content, None if in_full else _BRIEF_LINE))
    call = ToolResult.read(message.content)
    opening = min(len(message.content) - len(call.result), _BRIEF_LINE) if call else 0
    return Text(figures.shortened(message.content, opening + (_LONGEST_RESULT if in_full else _BRIEF_LINE)), "quiet")


def _verdicts(view: TurnView, language: Language, with_passes: bool) -> Iterator[Text]:
    given = set[str]()
    for name, score in (it for it in view.scores if it[1].passed is False):
        doubt = _UNSURE.say(language) * score.is_unsure
        reason = (
            "" if score.reason in given else figures.shortened(score.reason, None if with_passes else 2 * _BRIEF_LINE)
        )
        given.add(score.reason)
        yield Text(f"✗ {name}{doubt}  {reason}".strip(), "bad")
    if with_passes and (passed := [name for name, it in view.scores if it.passed]):
        yield Text(f"✓ {', '.join(passed)}", "good")

"""Score a conversation turn by turn. It gets the score of its weakest turn."""

import dataclasses
import functools
from collections.abc import Awaitable, Callable, Sequence

from chidu.errors import JudgeError
from chidu.i18n import Phrase
from chidu.metrics.base import APP_FAILED, NotApplicableError, TrialJudge, require, say
from chidu.models.dialogue import Turn, is_a_dialogue, turns_of
from chidu.models.score import Score, TurnScore
from chidu.models.trial import Trial
from chidu.models.verdict import confidence_in_all
from chidu.text.answers import parts

IN_TURN = Phrase("Turn {number}: {reason}", "第 {number} 轮：{reason}")
_EVERY_TURN = Phrase("It holds in each of the {count} turns that were checked.", "检查的 {count} 轮全部通过。")

ScoreTurn = Callable[[Turn, TrialJudge], Awaitable[Score]]
Scored = tuple[int | None, Score]
"""A score with the number of its turn, or with None if it is of the whole conversation."""


async def over_turns(trial: Trial, judge: TrialJudge, score: ScoreTurn, *, finds_faults: bool = False) -> Score:
    """Score each turn to which the metric applies.

    An error fails the whole conversation. A metric that `finds_faults` still holds the turns before it against the app.
    """
    turns = turns_of(trial)
    if not is_a_dialogue(trial):
        return await score(turns[0], judge)
    found: list[Scored] = []
    stops: list[Exception] = []
    for turn in _with_the_reference(turns if finds_faults else as_failed(turns), trial):
        try:
            found.append(
                (turn.number, await score(turn, judge.at_turn(turn.number) if turn.number < len(turns) else judge))
            )
        except NotApplicableError as skip:
            stops.append(skip)
        except JudgeError as error:  # The other turns are still asked about, so that an estimate counts them.
            stops.append(JudgeError(error.kind, say(trial, IN_TURN, number=turn.number, reason=error), error.raw))
    if (failure := next((it for it in stops if isinstance(it, JudgeError)), None)) or not found:
        raise failure or stops[-1]
    combined = weakest(trial, found[:1] if trial.error and not finds_faults else found)
    require(not trial.error or combined.value != 1, APP_FAILED)
    return combined


def each_turn(
    measure: Callable[[Trial, TrialJudge], Awaitable[Score]],
) -> Callable[[Trial, TrialJudge], Awaitable[Score]]:
    """Make a metric of one answer cover a whole conversation."""

    @functools.wraps(measure)
    async def measure_all(trial: Trial, judge: TrialJudge) -> Score:
        return await over_turns(trial, judge, lambda turn, its_judge: measure(turn.trial, its_judge))

    return measure_all


def as_failed(turns: list[Turn]) -> list[Turn]:
    """After an error, every turn as if it were the one that failed."""
    if not (failed := next((it for it in turns if it.trial.error), None)):
        return turns
    broken = (dataclasses.replace(it.trial, output=None, error=failed.trial.error) for it in turns)
    return [dataclasses.replace(failed, trial=it) for it in broken]


def weakest(trial: Trial, found: Sequence[Scored]) -> Score:
    """Combine scores. The reason names each turn that fell short."""
    reasons = [
        line if turn is None else say(trial, IN_TURN, number=turn, reason=line)
        for turn, it in found
        if it.value != 1 or len(found) == 1
        for line in it.reason.split("\n")
    ]
    turns = (
        it.turns
        if turn is None
        else [TurnScore(turn=turn, value=it.value or 0, reason=it.reason, confidence=it.confidence)]
        for turn, it in found
    )
    return Score(
        status="scored",
        value=min(it.value or 0 for _, it in found),
        reason="\n".join(dict.fromkeys(reasons))
        or say(trial, _EVERY_TURN, count=sum(it is not None for it, _ in found)),
        evidence=tuple(
            item.model_copy(update={"turn": turn or item.turn}) for turn, it in found for item in it.evidence
        ),
        confidence=confidence_in_all([(it.value == 1, it.confidence) for _, it in found]),
        turns=tuple(it for own in turns for it in own),
    )


def _with_the_reference(turns: list[Turn], whole: Trial) -> list[Turn]:
    """A simulated user may add a thank-you, so the reference holds for the last reply that states anything."""
    telling = [it for it in turns if parts(it.trial.answer)] if whole.case.user and not whole.error else []
    if not telling or telling[-1] is turns[-1]:
        return turns

    def with_that_of(turn: Turn, other: Turn) -> Turn:
        names = ("references", "answerable", "reference_match")
        case = turn.trial.case.model_copy(update={name: getattr(other.trial.case, name) for name in names})
        return dataclasses.replace(turn, trial=dataclasses.replace(turn.trial, case=case))

    swapped = {
        one.number: with_that_of(one, other) for one, other in ((telling[-1], turns[-1]), (turns[-1], telling[-1]))
    }
    return [swapped.get(it.number, it) for it in turns]

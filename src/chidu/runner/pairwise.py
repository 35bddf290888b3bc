"""Have a judge choose between two runs' answers, once in each order."""

import asyncio
from collections.abc import Sequence

from chidu.analysis.pairing import Pair
from chidu.analysis.preferences import Preference, Preferences, Winner
from chidu.analysis.run import Run
from chidu.i18n import Phrase
from chidu.judges.cached import CachedJudge
from chidu.metrics.base import say
from chidu.models.run import JudgeFailure
from chidu.models.trial import Trial
from chidu.models.verdict import Choice, PreferenceRequest
from chidu.utils.threads import WorkerPool

_SAME = Phrase("The answers are the same.", "两个回答相同。")
_ONLY_ONE = Phrase("Only one run gave an answer.", "只有一次运行给出了回答。")
_ORDER_MATTERED = Phrase("The judge changed its mind when the answers were swapped.", "交换顺序后，评判器改变了选择。")
_WITH_BASELINE_FIRST: dict[str, Winner] = {"first": "baseline", "second": "candidate", "tie": "tie"}
_WITH_CANDIDATE_FIRST: dict[str, Winner] = {"first": "candidate", "second": "baseline", "tie": "tie"}


async def judge_pairs(
    baseline: Run, candidate: Run, pairs: Sequence[Pair], judge: CachedJudge, concurrency: int
) -> Preferences:
    """Ask the judge which run's answer to each case is better. With repeats, the first answers are judged."""
    before, after = [await asyncio.to_thread(_first_trials, run) for run in (baseline, candidate)]
    pairs, found = [pair for pair in pairs if pair.id in before and pair.id in after], {}

    async def choose(pair: Pair) -> None:
        found[pair.id] = await _preference(pair, before[pair.id], after[pair.id], judge)

    try:
        await WorkerPool(concurrency).do(choose, pairs)
    finally:
        await judge.close()
    return Preferences(judge.name, [found[pair.id] for pair in pairs], judge.spend)


def _first_trials(run: Run) -> dict[str, Trial]:
    return {it.trial.case.id: it.trial for it in run.results() if not it.trial.repeat}


async def _preference(pair: Pair, before: Trial, after: Trial, judge: CachedJudge) -> Preference:
    old, new = before.answer.strip(), after.answer.strip()
    if old == new:
        return Preference(pair.id, pair.cluster, "tie", say(after, _SAME))
    if not (old and new):
        return Preference(pair.id, pair.cluster, "baseline" if old else "candidate", say(after, _ONLY_ONE))
    winners, reason = set(), ""
    for first, second, meaning in ((new, old, _WITH_CANDIDATE_FIRST), (old, new, _WITH_BASELINE_FIRST)):
        request = PreferenceRequest(
            question=after.question,
            history=after.history,
            references=after.case.right_answers,
            first=first,
            second=second,
        )
        choice = (await judge.find(request)).verdict
        if isinstance(choice, JudgeFailure):
            return Preference(pair.id, pair.cluster, None, choice.message)
        assert isinstance(choice, Choice)
        winners.add(meaning[choice.choice])
        reason = choice.reason  # The last, in which "first" is the baseline, as a report shows them.
    if len(winners) > 1:
        return Preference(pair.id, pair.cluster, "tie", say(after, _ORDER_MATTERED), orders_agree=False)
    return Preference(pair.id, pair.cluster, winners.pop(), reason, orders_agree=True)

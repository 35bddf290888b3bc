"""Having a judge choose between two runs' answers, once in each order."""

from collections.abc import Sequence

from chidu.analysis.pairing import Pair
from chidu.analysis.preferences import Preference, Preferences, Winner
from chidu.analysis.run import Run
from chidu.core.experiment import Failure
from chidu.core.findings import PreferenceInquiry, Ruling
from chidu.core.language import Phrase
from chidu.core.trial import Trial
from chidu.metrics.applicability import say
from chidu.runner.desk import JudgeDesk
from chidu.runner.workers import Workers
from chidu.store.verdicts import VerdictWriter

_SAME = Phrase("The answers are the same.", "两个回答相同。")
_ONLY_ONE = Phrase("Only one run gave an answer.", "只有一次运行给出了回答。")
_ORDER_MATTERED = Phrase("The judge changed its mind when the answers were swapped.", "交换顺序后，评判器改变了选择。")
_WITH_BASELINE_FIRST: dict[str, Winner] = {"first": "baseline", "second": "candidate", "tie": "tie"}
_WITH_CANDIDATE_FIRST: dict[str, Winner] = {"first": "candidate", "second": "baseline", "tie": "tie"}


async def judge_pairs(
    baseline: Run, candidate: Run, pairs: Sequence[Pair], desk: JudgeDesk, writer: VerdictWriter, concurrency: int
) -> Preferences:
    """With repeats, each case's first answers are judged."""
    before, after = (
        {it.trial.case.id: it.trial for it in run.results() if not it.trial.repeat} for run in (baseline, candidate)
    )
    pairs, found = [pair for pair in pairs if pair.id in before and pair.id in after], {}

    async def judge(pair: Pair) -> None:
        found[pair.id] = await _preference(pair, before[pair.id], after[pair.id], desk, writer)

    try:
        async with writer:
            await Workers(concurrency).do(judge, pairs)
    finally:
        await desk.close()
    return Preferences(desk.judge.name, [found[pair.id] for pair in pairs], desk.spend)


async def _preference(pair: Pair, before: Trial, after: Trial, desk: JudgeDesk, writer: VerdictWriter) -> Preference:
    old, new = before.answer.strip(), after.answer.strip()
    if old == new:
        return Preference(pair.id, pair.cluster, "tie", say(after, _SAME))
    if not (old and new):
        return Preference(pair.id, pair.cluster, "baseline" if old else "candidate", say(after, _ONLY_ONE))
    winners, reason = set(), ""
    for first, second, meaning in ((new, old, _WITH_CANDIDATE_FIRST), (old, new, _WITH_BASELINE_FIRST)):
        inquiry = PreferenceInquiry(
            question=after.question, history=after.history, references=after.references, first=first, second=second
        )
        ruling = (await desk.find(inquiry, writer)).finding
        if isinstance(ruling, Failure):
            return Preference(pair.id, pair.cluster, None, ruling.message)
        assert isinstance(ruling, Ruling)
        winners.add(meaning[ruling.choice])
        reason = ruling.reason  # The last, in which "first" is the baseline, as a report shows them.
    if len(winners) > 1:
        return Preference(pair.id, pair.cluster, "tie", say(after, _ORDER_MATTERED), orders_agree=False)
    return Preference(pair.id, pair.cluster, winners.pop(), reason, orders_agree=True)

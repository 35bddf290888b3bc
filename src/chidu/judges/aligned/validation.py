"""Decide, from verdicts on labels that it did not learn from, whether an aligned judge is better."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from chidu.i18n import Phrase
from chidu.judges.aligned.labelled import Labelled, clusters_of
from chidu.stats.agreement import Confusion
from chidu.stats.paired import paired_test, sign_flip_tails

FEWEST, FEWEST_OF_EACH, _FEWEST_CLUSTERS = 20, 5, 3
_BY_LUCK = 0.2
"""A gain must be less likely than this by luck. At the usual 0.05, a hundred labels would turn down most real gains."""
_Z_ONE_SIDED = 1.645
_CONTRARY = 0.7
"""A coin's sensitivity and specificity add up to 1. Far below that, the labels were picked among the mistakes."""

_TOO_FEW = Phrase(
    "It takes {fewest} labelled answers, with {each} that people pass and {each} that they fail, on at least "
    "{clusters} questions of different groups. There are {passed} passed and {failed} failed, on {found}.",
    "至少需要 {fewest} 个已标注的回答，其中人工通过和不通过的各不少于 {each} 个，且来自至少 {clusters} 个"
    "不同分组的问题。现有 {passed} 个通过、{failed} 个不通过，来自 {found} 个。",
)
_ONLY_MISTAKES = Phrase(
    "The labels are mostly on the judge's mistakes, so they cannot show what a change would break.",
    "标注大多集中在评判器判错的回答上，无法看出改动会把哪些原本判对的回答判错。",
)
_NO_BETTER = Phrase("It made no fewer errors.", "错误没有减少。")
_LUCK = Phrase("So small a gain could well be luck.", "这么小的提升很可能只是运气。")
_GUESSES = Phrase("It would agree with people no more than guessing does.", "它与人工的一致程度并不比随机猜测更高。")
_LOPSIDED = {
    False: Phrase("It gained by passing answers that people fail.", "它的提升来自放过人工判为不通过的回答。"),
    True: Phrase("It gained by failing answers that people pass.", "它的提升来自否定人工判为通过的回答。"),
}


def too_few(labels: Sequence[Labelled]) -> Phrase | None:
    counts, found = Counter(it.passed for it in labels), len(set(clusters_of(labels)))
    if len(labels) >= FEWEST and min(counts[True], counts[False]) >= FEWEST_OF_EACH and found >= _FEWEST_CLUSTERS:
        return None
    needed = {"fewest": FEWEST, "each": FEWEST_OF_EACH, "clusters": _FEWEST_CLUSTERS}
    return _TOO_FEW.fill(**needed, passed=counts[True], failed=counts[False], found=found)


def sample_among(labels: Sequence[Labelled], verdicts: Sequence[bool]) -> list[int]:
    """The places of the labels that can stand for all answers, if there are enough.

    A file does not say how its answers were picked, but one that holds only the judge's failures shows it.
    """
    drawn = [at for at, it in enumerate(labels) if it.is_drawn]
    sides = Counter(verdicts[at] for at in drawn)
    is_enough = min(sides[True], sides[False]) >= FEWEST_OF_EACH and not too_few([labels[at] for at in drawn])
    return drawn if is_enough else []


def only_mistakes(labels: Sequence[Labelled], verdicts: Sequence[bool]) -> Phrase | None:
    table = Confusion.of((it.passed, verdict) for it, verdict in zip(labels, verdicts, strict=True))
    return _ONLY_MISTAKES if sum(rates_of(table)) < _CONTRARY else None


def rates_of(table: Confusion) -> tuple[float, float]:
    """Sensitivity and specificity."""
    passed, failed = table.both_pass + table.only_people_pass, table.both_fail + table.only_judge_passes
    return table.both_pass / (passed or 1), table.both_fail / (failed or 1)


def errors_in(table: Confusion) -> int:
    return table.only_people_pass + table.only_judge_passes


@dataclass(frozen=True)
class Change:
    """Two judges' verdicts on the same labels."""

    before: Confusion
    after: Confusion
    p: float
    """Two-sided, with whole clusters flipped."""
    objection: Phrase | None
    """Why the second is not to be adopted."""


def measure(labels: Sequence[Labelled], before: Sequence[bool], after: Sequence[bool], is_a_sample: bool) -> Change:
    people, clusters = [it.passed for it in labels], clusters_of(labels)
    old, new = (Confusion.of(zip(people, it, strict=True)) for it in (before, after))
    gains = [(label == b) - (label == a) for label, a, b in zip(people, before, after, strict=True)]
    by_cluster = Counter[int]()
    for cluster, gain in zip(clusters, gains, strict=True):
        by_cluster[cluster] += gain
    objection = None
    lost = {side: (a - b, a) for side, a, b in zip((True, False), rates_of(old), rates_of(new), strict=True)}
    worst = max(lost, key=lambda side: lost[side][0])
    # Picked labels may be nearly all of one kind, and then always giving that verdict would make few errors.
    is_lopsided = not is_a_sample and sum(rates_of(new)) <= sum(rates_of(old))
    if sum(gains) <= 0:
        objection = _NO_BETTER
    elif is_lopsided or lost[worst][0] > lost[worst][1] / 2:
        objection = _LOPSIDED[worst]
    elif (new.kappa or 0) * math.sqrt(new.total) < _Z_ONE_SIDED:
        objection = _GUESSES
    elif sign_flip_tails(list(filter(None, by_cluster.values())))[1] > _BY_LUCK:
        objection = _LUCK
    return Change(old, new, paired_test(gains, clusters).p, objection)

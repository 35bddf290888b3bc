"""People's difference, estimated from a weighted draw of labels."""

import random
import statistics

import pytest

from chidu.stats.correction import Candidate, Side, corrected_difference, guess_at
from chidu.stats.paired import paired_test

SIZE = 200


def drawn(chance, truth, judged, known=lambda case: None):
    guesses = [guess_at(Side(before, known(case)), Side(after, None), 1) for case, (before, after) in enumerate(judged)]
    pairs = (Candidate(at, 1, chance.random() / it.weight, it, truth[at]) for at, it in enumerate(guesses))
    return sorted(pairs, key=lambda it: it.rank)


def estimate(pairs, count, groups=None, may_stop=False):
    known = [*pairs[:count], *(it._replace(difference=None) for it in pairs[count:])]
    return corrected_difference([0] * len(pairs), groups or range(len(pairs)), known, count, may_stop=may_stop)


PEOPLE = [(case % 3 > 0, case % 4 > 0) for case in range(SIZE)]
TRUTH = [after - before for before, after in PEOPLE]
JUDGES = {
    "good": [(0.9 if before else 0.1, 0.9 if after else 0.1) for before, after in PEOPLE],
    "sure and biased": [
        (0.99 if old else 0.01, 0.99 if new and at % 5 else 0.01) for at, (old, new) in enumerate(PEOPLE)
    ],
    "doubts only the gains": [(0.5, 0.5) if it > 0 else (0.99, 0.99) for it in TRUTH],
    "backwards": [(0.1 if before else 0.9, 0.1 if after else 0.9) for before, after in PEOPLE],
}


@pytest.mark.parametrize("has_old_labels", [False, True])
@pytest.mark.parametrize("judge", JUDGES)
def test_the_estimate_is_unbiased_whatever_the_judge_and_whichever_labels_were_known(judge, has_old_labels):
    chance, truth = random.Random(4), statistics.fmean(TRUTH)

    def known(case):
        return False if has_old_labels and not PEOPLE[case][0] else None

    found = [estimate(drawn(chance, TRUTH, JUDGES[judge], known), 50) for _ in range(80)]
    assert statistics.fmean(it.delta for it in found) == pytest.approx(truth, abs=0.025)
    assert sum(it.low <= truth <= it.high for it in found) >= 76


def width(found):
    return found.high - found.low


def test_a_good_judge_narrows_the_interval_and_stopping_at_will_and_groups_widen_it():
    good, useless = (drawn(random.Random(1), TRUTH, it) for it in (JUDGES["good"], [(0.9, 0.9)] * SIZE))
    assert width(estimate(good, 50)) < 0.75 * width(estimate(useless, 50))
    assert width(estimate(good, 150)) < width(estimate(good, 50)) < width(estimate(good, 50, may_stop=True))
    assert width(estimate(good, 50, groups=[at % 12 for at in range(SIZE)])) > 2 * width(estimate(good, 50))


def test_with_every_label_it_is_the_exact_test():
    found, exact = estimate(drawn(random.Random(1), TRUTH, JUDGES["backwards"]), SIZE), paired_test(TRUTH)
    assert (found.delta, found.low, found.high, found.p) == (exact.delta, exact.low, exact.high, exact.p)


def test_too_few_labels_or_one_group_give_nothing():
    pairs = drawn(random.Random(1), TRUTH, JUDGES["good"])
    assert (estimate(pairs, 9), estimate(pairs, 50, groups=[0] * SIZE)) == (None, None)


def test_it_says_whether_labels_or_cases_would_settle_it():
    clear = [int(case % 4 == 0) for case in range(SIZE)]
    pairs = drawn(random.Random(2), clear, [(0.9, 0.9)] * SIZE)
    early = estimate(pairs, 16)
    assert (early.low < 0, early.cases_needed) == (True, None)
    assert estimate(pairs, 16 + 2 * early.pairs_needed, may_stop=True).low > 0
    slight = estimate(drawn(random.Random(2), TRUTH, JUDGES["good"]), 150)
    assert (slight.pairs_needed, slight.cases_needed > SIZE) == (None, True)

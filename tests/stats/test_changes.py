"""The test for a risen rate. benchmarks/alerts.py measures its false alarms over longer runs."""

import numpy as np
import pytest
from scipy.optimize import minimize_scalar

from chidu.stats import changes


@pytest.mark.parametrize("seed", range(10))
def test_the_evidence_is_the_profile_likelihood_ratio(seed):
    draw = np.random.default_rng(seed)
    shares = np.concatenate([draw.binomial(2, draw.uniform(0.02, 0.8), size) / 2 for size in (300, 80)])
    rise = changes.likeliest_rise(shares)

    def best(odds_ratio):
        def loss(log_odds):
            odds = np.exp(log_odds) * np.where(np.arange(len(shares)) < rise.at, 1, odds_ratio)
            return -np.sum(shares * np.log(odds) - np.log1p(odds))

        return -minimize_scalar(loss).fun

    assert rise.evidence == pytest.approx(best(3) - best(1), abs=1e-6)
    assert (rise.before, rise.after) == pytest.approx((shares[: rise.at].mean(), shares[rise.at :].mean()))


def test_a_fall_is_caught_within_200_and_a_steady_rate_is_not():
    draw = np.random.default_rng(0)

    def alarms(rate):
        shares = (draw.random(3200) < np.repeat([0.1, rate], [3000, 200])).astype(float)
        return any(changes.find_rise(shares[:end], 1000) for end in range(3010, 3201, 10))

    assert sum(alarms(0.25) for _ in range(150)) >= 135
    assert not any(alarms(0.1) for _ in range(100))


def test_a_conversation_is_one_observation_unless_it_never_ends():
    shares, lasts = changes.by_conversation([("a", 1), ("b", 0), ("a", 0), ("c", 1)])
    assert (list(shares), lasts) == ([0, 0.5, 1], [1, 2, 3])
    assert len(changes.by_conversation([("same", 0)] * 101)[0]) == 3


@pytest.mark.parametrize("shares", [[], [1] * 50, [0] * 500, [1] * 500, [1] * 200 + [0] * 200])
def test_too_little_or_no_worse_is_no_rise(shares):
    assert changes.find_rise(np.array(shares, float), 1000) is None


def test_busier_traffic_needs_more_evidence():
    shares = np.array([0] * 5000 + [1] * 10, float)
    assert (changes.find_rise(shares, 1000).at, changes.find_rise(shares, 100_000)) == (5000, None)


def test_recovery_is_to_the_old_rate_and_not_just_off_the_worst():
    tenth, third = np.tile([1.0] + [0] * 9, 10), np.tile([1.0, 0, 0], 100)
    assert [changes.has_recovered(it, 0.1, 1) for it in (tenth, third, tenth[:40])] == [True, False, False]
    assert changes.find_rise(np.concatenate([np.tile(tenth, 20), np.ones(60), tenth]), 1000) is None

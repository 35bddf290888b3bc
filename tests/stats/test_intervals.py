import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from chidu.stats.distributions import binomial_cdf, t_critical
from chidu.stats.intervals import mean_interval


@pytest.mark.parametrize(("passed", "expected"), [(20, (0.839, 1)), (18, (0.699, 0.972)), (0, (0, 0.161))])
def test_wilson_check_values(passed, expected):
    assert mean_interval([1] * passed + [0] * (20 - passed)) == pytest.approx(expected, abs=5e-4)


@given(st.integers(0, 60), st.integers(1, 60))
def test_pass_rates_agree_with_scipy(passed, failed):
    expected = binomtest(passed, passed + failed).proportion_ci(method="wilson")
    assert mean_interval([1] * passed + [0] * failed) == pytest.approx((expected.low, expected.high), abs=1e-4)


@given(st.lists(st.tuples(st.floats(0, 1), st.integers(0, 5)), min_size=1, max_size=40))
def test_an_interval_holds_the_mean_and_groups_only_widen_it(cases):
    values, groups = zip(*cases, strict=True)
    plain, grouped = mean_interval(values), mean_interval(values, groups)
    assert 0 <= plain.low <= np.mean(values) + 1e-12 <= plain.high + 2e-12 <= 1 + 2e-12
    assert plain.high > plain.low
    assert grouped is None or grouped.high - grouped.low >= plain.high - plain.low - 1e-9


def test_nothing_and_one_group_have_no_interval():
    assert mean_interval([]) is None
    assert mean_interval([1, 0, 1], ["a", "a", "a"]) is None


def test_copies_within_a_group_are_not_more_cases():
    values = [1, 0] * 10
    copied = mean_interval(np.repeat(values, 5).tolist(), np.repeat(range(20), 5).tolist())
    assert copied == pytest.approx(mean_interval(values), abs=0.015)


@pytest.mark.parametrize("size", [10, 20, 50])
@pytest.mark.parametrize("rare_zero", [0.02, 0.1, 0.4])
def test_fractions_keep_their_coverage_when_the_low_values_are_rare(size, rare_zero):
    random = np.random.default_rng(size)
    samples = np.where(random.random((600, size)) < rare_zero, 0, random.choice([0.75, 1], (600, size)))
    truth = 0.875 * (1 - rare_zero)
    assert np.mean([low <= truth <= high for low, high in map(mean_interval, samples.tolist())]) >= 0.92


@given(st.floats(1, 300) | st.floats(300, 1e7))
def test_the_critical_t_is_scipys(freedom):
    assert t_critical(freedom) == pytest.approx(scipy.stats.t.ppf(0.975, freedom), abs=1e-6)


@given(st.integers(1, 60) | st.integers(1, 200_000), st.floats(0, 1), st.integers(0, 100))
def test_the_binomial_tail_is_scipys(trials, share, percent):
    most = int(trials * share)
    expected = scipy.stats.binom.cdf(most, trials, percent / 100)
    assert binomial_cdf(most, trials, percent / 100) == pytest.approx(expected, rel=1e-7, abs=1e-30)

import numpy as np
import pytest
import racing as simulation
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from chidu.stats.racing import Clusters, Race, final_bound, matched_effect, not_behind, racing_bound


def flips(up, down, size=30):
    return np.array([[0] * up + [1] * (size - up), [1] * up + [0] * down + [1] * (size - up - down)], dtype=float)


@pytest.mark.parametrize(
    ("up", "down", "best"), [(5, 0, [0, 1]), (6, 0, [1]), (8, 2, [0, 1]), (0, 6, [0]), (0, 0, [0, 1])]
)
def test_two_settings_part_where_mcnemars_test_does(up, down, best):
    assert not_behind(flips(up, down), Clusters(range(30)), final_bound(2)) == best


@pytest.mark.parametrize("settings", [2, 5, 12])
def test_the_final_bound_is_dunnetts(settings):
    alike = np.full((settings - 1,) * 2, 0.5) + np.eye(settings - 1) / 2
    within = stats.multivariate_normal(cov=alike, seed=0).cdf([final_bound(settings)] * (settings - 1))
    assert within == pytest.approx(0.975, abs=0.001)


def test_more_looks_and_more_rivals_raise_the_bound():
    looks = tuple(range(20, 400, 20))
    assert final_bound(12) < racing_bound(12, looks[:9]) < racing_bound(12, looks) < racing_bound(40, looks)


def test_a_group_counts_once_and_the_scale_not_at_all():
    assert not_behind(flips(20, 0), Clusters([n // 5 for n in range(30)]), final_bound(2)) == [0, 1]
    assert not_behind(flips(6, 0) / 1000, Clusters(range(30)), final_bound(2)) == [1]


def test_only_shared_cases_count():
    values = np.array([[1] * 10 + [0] * 20, [1] * 10 + [np.nan] * 20])
    assert not_behind(values, Clusters(range(30)), final_bound(2)) == [0, 1]


@given(st.lists(st.integers(0, 60), min_size=1, max_size=300))
def test_batches_hold_each_case_once_and_no_group_is_split(groups):
    batches = Race(2, groups, "seed").batches
    assert sorted(it for batch in batches for it in batch) == list(range(len(groups)))
    assert sum(len({groups[it] for it in batch}) for batch in batches) == len(set(groups))


@given(st.lists(st.tuples(st.floats(0, 1), st.floats(0, 1)), min_size=1, max_size=40))
def test_an_interval_excludes_zero_just_when_the_test_does(pairs):
    values = np.array(pairs).T
    gaps = Clusters(range(len(pairs))).gaps(values, values[0])
    gap, low, high = gaps.interval(1, 1.961)
    assert low <= gap <= high and (low > 0) == (gaps.z[1] > 1.961)


def test_each_pair_weighs_the_same_in_an_effect():
    values = np.array([[0] * 8, [1] * 8, [1, 1] + [np.nan] * 6, [1] * 8])
    delta, margin = matched_effect(values, [(0, 1), (2, 3)], Clusters(range(8)))
    assert delta == 0.5 and margin > 0.5


def test_a_race_saves_over_half_and_keeps_the_best():
    draw = np.random.default_rng(1)
    spread, equal = (
        [simulation.race(simulation.scores(draw, rates, 0.5), seed) for seed in range(40)]
        for rates in (simulation.SPREAD, simulation.EQUAL)
    )
    assert np.mean([it.share_of_trials for it in spread]) <= 0.45
    assert np.mean([11 in it.best for it in spread]) >= 0.95
    assert np.mean([len(it.best) for it in equal]) / 12 >= 0.9

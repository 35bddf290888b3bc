import numpy as np
import pytest
import simulation
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from chidu.stats.paired import cases_to_settle, holm, paired_test, sign_flip_tails

DIFFERENCES = st.lists(st.integers(-12, 12).map(lambda twelfths: twelfths / 12), min_size=1, max_size=40)


def flips(up, down, size=50):
    return [1] * up + [-1] * down + [0] * (size - up - down)


@pytest.mark.parametrize(("up", "down", "p"), [(8, 2, 0.109), (5, 0, 0.0625), (6, 0, 0.031), (0, 0, 1), (3, 3, 1)])
def test_mcnemars_check_values(up, down, p):
    assert paired_test(flips(up, down)).p == pytest.approx(p, abs=5e-4)


def test_the_other_check_values():
    assert paired_test(flips(0, 5)).p_of_drop == pytest.approx(0.03125)
    assert cases_to_settle(1 / 9, 0.03) == 969
    assert holm([0.01, 0.04, 0.03, 0.5]) == pytest.approx([0.04, 0.09, 0.09, 0.5])


@pytest.mark.parametrize("size", [10, 60, 1000])
def test_sign_flips_agree_with_scipy(size):
    moves = np.random.default_rng(size).uniform(-0.9, 1, size)
    expected = stats.permutation_test((moves,), np.sum, permutation_type="samples", alternative="greater", rng=1).pvalue
    assert sign_flip_tails(moves.tolist())[1] == pytest.approx(expected, abs=1e-9 if size == 10 else 0.015)


@given(DIFFERENCES, st.integers(1, 5))
def test_the_interval_and_the_test_never_contradict_each_other(differences, group_size):
    groups = [index // group_size for index in range(len(differences))]
    test, swapped = (paired_test([sign * it for it in differences], groups) for sign in (1, -1))
    assert 0 < test.p == swapped.p <= 1
    if test.low is not None:
        assert -1 <= test.low <= test.delta <= test.high <= 1
        assert test.low <= 0 <= test.high if test.p >= 0.05 else test.low * test.high >= 0
        assert test.cases_needed is None or test.cases_needed > len(differences)


def test_a_group_that_moves_together_is_one_piece_of_evidence():
    assert paired_test(flips(10, 0)).p < 0.01
    assert paired_test(flips(10, 0), [index // 5 for index in range(50)]).p == 0.5
    assert paired_test(flips(50, 0), ["one"] * 50).low is None


@pytest.mark.parametrize(("size", "noise"), [(30, 0), (50, 0.1), (400, 0.1)])
def test_a_drop_said_to_be_detectable_is_caught_four_times_in_five(size, noise):
    drop = paired_test(flips(*[round(size * noise / 2)] * 2, size)).detectable_drop
    chances = [noise / 2, noise / 2 + drop, 1 - noise - drop]
    draws = np.random.default_rng(0).choice([1, -1, 0], (400, size), p=chances)
    assert 0.8 <= np.mean([paired_test(row).p_of_drop < 1 / 30 for row in draws.tolist()]) < 0.98


def test_false_alarms_and_coverage_by_simulation():
    for *setting, worst in simulation.worst_cases(runs=250, sizes=(20,)):
        # Few cases are the hard setting. These are the worst of eight cells, each with a standard error of 1.4 points.
        assert worst["called different"] <= 0.08, setting
        assert min(share for name, share in worst.items() if "covered" in name) >= 0.9, setting

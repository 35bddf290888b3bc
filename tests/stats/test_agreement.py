import pytest
import simulation

from chidu.stats.agreement import Confusion, corrected_rate


def corrected(both, people_only, judge_only, neither, passes, fails, groups=None):
    labels = [1] * (both + people_only) + [0] * (judge_only + neither)
    judged = [1] * both + [0] * people_only + [1] * judge_only + [0] * neither
    return corrected_rate(labels, judged, [1] * passes + [0] * fails, groups)


@pytest.mark.parametrize(
    ("counts", "estimate", "low", "high"),
    [
        ((50, 5, 10, 35, 560, 340), 0.56441681, 0.49136, 0.63747),
        ((20, 20, 15, 45, 30, 70), 0.39319658, 0.29884, 0.48755),
    ],
)
def test_the_estimate_is_ppi_pythons_and_the_interval_a_little_wider(counts, estimate, low, high):
    """The expected values are from ppi-python 0.2.3, which is too heavy to install for this."""
    found = corrected(*counts)
    assert found.pass_rate == pytest.approx(estimate, abs=1e-8)
    assert low - 0.01 < found.low <= low
    assert high <= found.high < high + 0.01


def test_the_edges():
    assert corrected(4, 1, 1, 3, 50, 50) is None
    wilson = pytest.approx((0.9, 0.699, 0.972), abs=5e-4)
    for no_help in (corrected(17, 1, 1, 1, 0, 0), corrected(18, 0, 2, 0, 100, 0), corrected(0, 18, 2, 0, 9, 9)):
        assert (no_help.pass_rate, no_help.low, no_help.high) == wilson
    never_wrong = corrected(10, 0, 0, 10, 5000, 5000)
    assert never_wrong.high - never_wrong.low > 0.2
    assert corrected(10, 0, 0, 10, 5, 5, ["one"] * 30) is None


def test_kappa():
    assert Confusion(20, 5, 10, 15).kappa == pytest.approx(0.4)
    assert (Confusion(9, 0, 0, 0).kappa, Confusion(0, 5, 5, 0).kappa) == (None, -1)


@pytest.mark.parametrize("rate", [0.5, 0.9])
def test_a_lenient_judge_is_corrected_by_simulation(rate):
    covered, width, width_alone = simulation.correction(*simulation.made_up_run(1000, rate, 0.02, 0.3), None, 100, 300)
    assert covered >= 0.92
    assert width < width_alone

import itertools

import pytest
from agents import by_enumeration
from hypothesis import given
from hypothesis import strategies as st
from support import chidu_cli, chidu_json

import chidu
from chidu.stats.intervals import Tries, reliability


def test_three_of_four():
    assert [(it.pass_all, it.pass_any) for it in reliability([Tries(4, 3, "a")], 4)][1] == (0.5, 1)


@given(st.lists(st.lists(st.booleans(), min_size=1, max_size=5), min_size=1, max_size=6))
def test_it_equals_looking_at_every_choice_of_the_cases_that_have_enough_tries(outcomes):
    found = reliability([Tries(len(it), sum(it), case) for case, it in enumerate(outcomes)], 5)
    assert len(found) == max(map(len, outcomes))
    for it in found:
        enough = [tries for tries in outcomes if len(tries) >= it.k]
        assert (it.pass_all, it.pass_any, it.cases) == pytest.approx((*by_enumeration(enough, it.k), len(enough)))
        assert it.low <= it.pass_all <= it.high


def test_a_run_with_repeats_shows_it_and_can_be_gated_on_it():
    answers = {"steady": itertools.repeat("yes"), "flaky": iter(["yes", "yes", "yes"])}  # Its fourth call raises.
    rows = [{"question": name, "reference": "yes"} for name in answers]
    chidu.evaluate(rows, lambda question: next(answers[question]), metrics=["contains"], repeats=4, name="four")
    found = chidu_json("show", "four")["metrics"]["contains"]["reliability"]
    assert [(it["k"], it["pass_all"]) for it in found] == [(1, 0.875), (2, 0.75), (3, 0.625), (4, 0.5)]
    assert "pass^k" in chidu_cli("show", "four").stdout
    assert [chidu.gate("four", minimums={f"contains^{k}": 0.7}).passed for k in (2, 3)] == [True, False]
    with pytest.raises(chidu.ChiduError, match="K is one of 1, 2, 3, 4"):
        chidu.gate("four", minimums={"contains^5": 0.7})

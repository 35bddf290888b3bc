import json
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from judge_fitting import Example, fit, log_odds
from scipy.special import expit
from support import chidu_cli, chidu_json

import chidu
from chidu.core.findings import Claim, Grounding
from chidu.judges.keyless.entailment import Odds
from chidu.judges.keyless.weighing import WEIGHTS, Weighing, confidence, total, weigh

QUESTIONS = {"first": ("a", "b"), "second": ("c", "d")}
MODEL = {"first entailed": 1.0, "first contradicted": -0.5, "second entailed": 0.5}
ODDS = st.tuples(*[st.floats(0.001, 1)] * 3).map(lambda parts: Odds(*(it / sum(parts) for it in parts)))


@given(st.floats(-4, 4), ODDS, ODDS)
def test_leaving_a_question_unasked_never_changes_the_verdict(wording, first, second):
    weighing, weights, answers = (
        Weighing({"wording": wording}, QUESTIONS),
        MODEL | {"wording": 1},
        {"a": first, "c": second},
    )
    weighed = weigh(weighing, weights, lambda premise, claim: answers[premise])
    in_full = wording + total(weighing.heard("first", first) | weighing.heard("second", second), weights)
    assert weighed.holds == (in_full > 0) or abs(in_full) < 1e-9
    assert bool(weighed.answers) == (-1.5 < wording <= 2) or wording in (-1.5, 2)


def test_a_rule_or_a_lack_of_proof_overrules_the_weights_at_the_price_of_confidence():
    weights = MODEL | {"wording": 1}
    for weighing in (
        Weighing({"wording": 5}, QUESTIONS, ruled=False),
        Weighing({"wording": 5}, QUESTIONS, needs_proof=0.9),
    ):
        weighed = weigh(weighing, weights, lambda *pair: Odds(0.8, 0.2, 0))
        assert (weighed.holds, confidence(weighed.log_odds)) == (False, 0.5)
    assert weigh(Weighing({"wording": 5}, QUESTIONS, needs_proof=0.9), weights, lambda *pair: Odds(0.95, 0.05, 0)).holds


def test_the_shipped_weights_never_count_the_models_word_backwards():
    heard = [it for task in json.loads(WEIGHTS.read_bytes()).values() for it in task["local"].items()]
    assert all(weight > 0 for name, weight in heard if " entailed" in name)
    assert all(weight < 0 for name, weight in heard if " contradicted" in name)


def test_the_fit_is_calibrated_on_rows_that_are_as_good_as_their_worst_claim():
    draw, examples = random.Random(0), []
    for number in range(3000):
        shares = [draw.random() for _ in range(draw.randint(1, 4))]
        row = {"label": draw.random() < expit(8 * min(shares) - 2.4), "group": str(number)}
        examples.append(
            Example("set", row, [Weighing({"base": 1, "words": it, "noise": draw.random()}) for it in shares])
        )
    chances = expit(log_odds("faithfulness", examples[2000:], fit("faithfulness", examples[:2000], None), None))
    labels = np.array([it.row["label"] for it in examples[2000:]])
    for band in (chances < 0.3, (chances >= 0.3) & (chances < 0.7), chances >= 0.7):
        assert labels[band].mean() == pytest.approx(chances[band].mean(), abs=0.08)


@pytest.mark.parametrize(
    ("claims", "expected"),
    [
        ([(True, 0.9), (True, 0.6)], 0.6),
        ([(True, 0.5), (False, 0.7), (False, 0.8)], 0.8),
        ([(True, None)], None),
        ([], None),
    ],
)
def test_an_answer_is_as_sure_as_its_surest_flaw_or_its_least_sure_claim(claims, expected):
    made = [
        Claim(text="it", verdict="supported" if holds else "unsupported", confidence=sure) for holds, sure in claims
    ]
    assert Grounding(claims=made).confidence == expected


def test_reports_flag_the_verdicts_that_the_judge_doubts():
    asked = {"question": "Who leads the team?", "reference": "Professor Anna Weiss"}
    rows = [
        asked | {"id": "plain", "response": "Professor Anna Weiss"},
        asked | {"id": "near", "response": "Professor Anna Schmidt"},
    ]
    report = chidu.evaluate(rows, metrics=["correctness"], judge="rules", name="run")
    assert report.metrics["correctness"].unsure == 1 and "1 unsure" in repr(report)
    (case,) = chidu_json("show", "run", "--unsure")["cases"]
    assert case["id"] == "near" and case["scores"]["correctness"]["unsure"]
    assert "(unsure: confidence 5" in chidu_cli("show", "run", "--case", "near").stdout

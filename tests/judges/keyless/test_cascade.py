import pytest

import chidu
from chidu.cli.judge_options import JudgeOptions
from chidu.judges.choice import choose_judge

ASKED = {
    "question": "Who leads the team?",
    "reference": "Professor Anna Weiss",
    "contexts": ["Anna Weiss leads the team."],
}
ROWS = [
    ASKED | {"id": "plain", "response": "Professor Anna Weiss"},
    ASKED | {"id": "near", "response": "It is led by Weiss."},
    {"id": "no reference", "question": "Who leads the team?", "response": "Anna Weiss leads the team."},
]


def test_the_llm_gets_only_what_the_local_judge_is_not_sure_of(local, stand_in):
    report = chidu.evaluate(
        ROWS, metrics=["correctness", "answer_rate"], judge=stand_in.judge(cascade=0.2), name="first"
    )
    plain, near, _ = (it.scores["correctness"] for it in report)
    assert plain.confidence >= 0.8 and near.confidence is None
    sent = "".join(request["body"]["messages"][1]["content"] for request in stand_in.log)
    assert "It is led by Weiss." in sent and "<answer>Professor Anna Weiss" not in sent
    assert report.cost.requests == len(stand_in.log) == 2

    chidu.evaluate(ROWS, metrics=["correctness", "answer_rate"], judge=stand_in.judge(cascade=0.01), name="strict")
    assert len(stand_in.log) == 2 + 3
    with pytest.raises(chidu.ChiduError, match="settings of local, then stand-in"):
        chidu.compare("first", "strict")


def test_a_plain_claim_is_settled_locally_and_coverage_never_is(local, stand_in):
    row = ASKED | {"response": "Anna Weiss leads the team."}
    report = chidu.evaluate([row], metrics=["faithfulness", "context_recall"], judge=stand_in.judge(cascade=0.2))
    assert report.metrics["faithfulness"].mean == 1
    assert ["<reference>" in request["body"]["messages"][1]["content"] for request in stand_in.log] == [True]


def test_the_rate_is_an_option_of_an_llm_judge():
    assert choose_judge(JudgeOptions(judge="ollama/m", judge_cascade=0.1).chosen()).name == "local, then ollama/m"
    with pytest.raises(chidu.ChiduError, match="cascade"):
        JudgeOptions(judge="ollama/m", judge_cascade=20).chosen()
    with pytest.raises(chidu.ChiduError, match="Add --judge MODEL"):
        JudgeOptions(judge_cascade=0.1).chosen()

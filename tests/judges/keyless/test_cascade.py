import pytest
from support import chidu_cli

import chidu
from chidu.config import JudgeConfig
from chidu.judges.factory import create_judge

ASKED = {
    "question": "Who leads the team?",
    "reference": "Professor Anna Weiss",
    "contexts": ["Anna Weiss leads the team."],
}
ROWS = [
    ASKED | {"id": "plain", "response": "Professor Anna Weiss"},
    ASKED | {"id": "near", "response": "Somebody called Anna, I believe."},
    {"id": "no reference", "question": "Who leads the team?", "response": "Anna Weiss leads the team."},
]


def test_the_llm_gets_only_what_the_local_judge_is_not_sure_of(local, stand_in):
    report = chidu.evaluate(
        ROWS, metrics=["correctness", "answer_rate"], judge=stand_in.judge(cascade=0.2), name="first"
    )
    plain, near, _ = (it.scores["correctness"] for it in report)
    assert plain.confidence >= 0.8 and near.confidence is None
    sent = "".join(request["body"]["messages"][1]["content"] for request in stand_in.log)
    assert "Somebody called Anna, I believe." in sent and "<answer>Professor Anna Weiss" not in sent
    assert report.cost.requests == len(stand_in.log) == 2
    assert "without the LLM: correctness 1 of 2" in repr(report)
    shown = [chidu_cli("show", "first", "--case", it).stdout for it in ("plain", "near")]
    assert ["(confidence" in it for it in shown] == [True, False]

    chidu.evaluate(ROWS, metrics=["correctness", "answer_rate"], judge=stand_in.judge(cascade=0.01), name="strict")
    assert len(stand_in.log) == 2 + 3
    with pytest.raises(chidu.ChiduError, match=r"local \(cascade 0.2\), then stand-in and local \(cascade 0.01\)"):
        chidu.compare("first", "strict")
    with pytest.raises(chidu.ChiduError, match=r"--judge stand-in .*--judge-cascade 0\.01 "):
        chidu.gate("strict", baseline="first")


def test_a_refusal_counts_as_settled_locally(local, stand_in):
    rows = [ASKED | {"response": "Sorry, I don't know."}]
    report = chidu.evaluate(rows, metrics=["correctness"], judge=stand_in.judge(cascade=0.2))
    assert (report.metrics["correctness"].with_confidence, stand_in.log) == (1, [])


def test_an_llm_alone_is_not_taken_to_be_sure(stand_in):
    chidu.evaluate(ROWS, metrics=["correctness"], judge=stand_in.judge(), name="llm")
    assert "has a confidence" in chidu_cli("show", "llm", "--unsure", expect=2).stderr


def test_a_plain_claim_is_settled_locally_and_coverage_never_is(local, stand_in):
    row = ASKED | {"response": "Anna Weiss leads the team."}
    report = chidu.evaluate([row], metrics=["faithfulness", "context_recall"], judge=stand_in.judge(cascade=0.2))
    assert report.metrics["faithfulness"].mean == 1
    assert ["<reference>" in request["body"]["messages"][1]["content"] for request in stand_in.log] == [True]


def test_the_rate_is_an_option_of_an_llm_judge():
    judge = create_judge(JudgeConfig(judge="ollama/m", judge_cascade=0.1))
    assert judge.name == "local (cascade 0.1), then ollama/m"
    with pytest.raises(chidu.ChiduError, match="which rules is not"):
        create_judge(JudgeConfig(judge="rules", judge_cascade=0.1))
    with pytest.raises(chidu.ChiduError, match=r"from 0\.01 to 0\.5"):
        create_judge(JudgeConfig(judge="ollama/m", judge_cascade=20))
    with pytest.raises(chidu.ChiduError, match="Add --judge MODEL"):
        create_judge(JudgeConfig(judge_cascade=0.1))

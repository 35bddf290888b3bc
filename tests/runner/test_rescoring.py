import pytest
from support import answered_cases, chidu_cli, chidu_json, values_of, write, write_rows

import chidu

CASES = answered_cases(4)


def is_short(trial):
    return len(trial.answer) < 12


def test_rescoring_never_calls_the_app_and_leaves_the_source_alone(stand_in):
    asked = []

    def app(question):
        asked.append(question)
        if "model 3" in question:
            raise RuntimeError("down")
        return {"answer": "11 months", "contexts": ["The warranty is 11 months."]}

    metrics, marks = ["correctness", is_short, "context_precision"], {"context_precision": 0.9}
    before = values_of(chidu.evaluate(CASES, app, judge="rules", metrics=metrics, pass_marks=marks, name="a"))
    by_llm = chidu.rescore("a", judge=stand_in.judge(), name="b")
    assert (list(by_llm.metrics), by_llm.metrics["is_short"].scored) == (
        ["correctness", "is_short", "context_precision"],
        3,
    )
    assert [it.diagnosis == "app_error" for it in by_llm] == [False, False, False, True]
    assert by_llm.cost.requests == 6
    assert list(chidu.rescore("a", metrics="faithfulness").metrics) == ["faithfulness"]
    assert (len(asked), values_of(chidu.load_report("a"))) == (4, before)

    for options, message in [({"name": "a"}, "another --name"), ({"name": "b"}, "already finished")]:
        with pytest.raises(chidu.ChiduError, match=message):
            chidu.rescore("a", judge=stand_in.judge(), **options)
    with pytest.raises(chidu.ChiduError, match="Name the judge"):
        chidu.rescore("b")


def test_the_command_resumes_and_rebuilds_a_stored_rubric(stand_in):
    write("checks.py", "import chidu\npolite = chidu.rubric('polite', 'Is it polite?')")
    chidu_cli("run", write_rows("c.jsonl", CASES), "--name", "a", "--metrics", "checks.py:polite", *stand_in.flags)
    write("checks.py", "")
    rescore = ["rescore", "a", "--name", "b", "--fresh", *stand_in.flags]
    stand_in.set(faults={"moderated": 1}, only="model 2?")
    assert chidu_json(*rescore, expect=3)["metrics"]["polite"]["failed"] == 1
    stand_in.set()
    assert chidu_json(*rescore)["metrics"]["polite"]["scored"] == 4
    assert stand_in.counts["requests"] == 1

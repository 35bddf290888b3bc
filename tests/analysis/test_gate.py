import json
import shutil
from pathlib import Path

import pytest
from support import LiteralJudge, answered_cases, chidu_cli, chidu_json, numbered_cases, run_of, write, write_rows

import chidu


def failures(run, **options):
    return [(it["rule"], it["metric"]) for it in chidu.gate(run, **options).to_records() if not it["passed"]]


def test_a_minimum_is_met_exactly_or_missed():
    run_of("a", range(14))
    chidu_cli("gate", "a", "--min", "correctness=0.7", "--min", "answer_rate=1")
    assert "the minimum is 0.71" in chidu_cli("gate", "a", "--min", "correctness=0.71", expect=1).stdout
    assert failures("a", minimums={"faithfulness": 0}) == [("minimum", "faithfulness")]
    for flags in (["--min", "corectness=0.5"], ["--min", "correctness=70"], ["--max-regressions", "0"]):
        chidu_cli("gate", "a", *flags, expect=2)


def test_one_useful_chunk_passes_a_gate_at_one():
    rows = [{"question": "Q?", "reference": "x", "contexts": ["x"], "response": "x"}]
    assert chidu.gate(chidu.evaluate(rows, judge=LiteralJudge()), minimums={"context_precision": 1.0})


def test_five_regressions_fail_and_four_pass_but_are_listed():
    run_of("base", range(20)), run_of("four", range(4, 20)), run_of("five", range(5, 20))
    assert failures("five", baseline="base") == [("no_drop", "correctness")]
    shown = chidu_cli("gate", "four", "--baseline", "base").stdout
    assert "4 case(s) regressed on correctness: 0, 1, 2, 3. A drop of up to" in shown
    chidu_cli("gate", "four", "--baseline", "base", "--max-regressions", 4)
    assert not chidu_json("gate", "four", "--baseline", "base", "--max-regressions", 3, expect=1)["passed"]


def test_the_other_metrics_are_held_under_holm():
    def refusing(name, count):
        return run_of(name, [], extra=lambda n: {"response": "I don't know."} if n < count else {})

    refusing("base", 0)
    assert failures(refusing("five", 5), baseline="base") == []
    assert failures("five", baseline="base", primary="answer_rate") == [("no_drop", "answer_rate")]
    assert failures(refusing("six", 6), baseline="base") == []  # no_wrong_answer moved as much, so it is tested too.
    assert failures(refusing("seven", 7), baseline="base") == [("no_drop", "answer_rate")]


def test_failed_scores_fail_unless_tolerated():
    run_of(
        "a", range(10), 10, LiteralJudge(lambda kind, request: "item 0" not in request.question), metrics="correctness"
    )
    assert failures("a", minimums={"correctness": 0.9}) == failures("a", max_failed=8) == [("failed_scores", None)]
    assert failures("a", max_failed=9) == []


def test_an_unfinished_run_fails_and_is_no_baseline(stand_in):
    whole = run_of("whole", range(20), judge=stand_in.judge())
    stand_in.set(script=[None] * 3, faults={"no-balance": 1})
    with pytest.raises(chidu.ChiduError):
        run_of("part", range(20), judge=stand_in.judge(), fresh=True)
    assert failures("part") == [("finished", None)]
    for use in (lambda: chidu.gate(whole, baseline="part"), lambda: chidu.load_report("part").save("b.json")):
        with pytest.raises(chidu.ChiduError, match=r"unfinished|lacks"):
            use()


def test_a_gate_that_could_compare_nothing_fails():
    def run(name, app, ids=str):
        cases = [case | {"id": ids(n)} for n, case in enumerate(numbered_cases(3))]
        return chidu.evaluate(cases, app, name=name, judge=LiteralJudge())

    run("base", lambda question: {"answer": "x", "contexts": ["x"]})
    assert ("no_drop", "context_recall") in failures(run("silent", lambda question: "x"), baseline="base")
    assert ("no_drop", "correctness") in failures(run("other", lambda question: "x", "id{}".format), baseline="base")


def test_a_committed_baseline_needs_no_store_and_its_verdicts_cannot_flip(stand_in):
    cases = answered_cases(10)
    chidu_cli("run", write_rows("cases.jsonl", cases), "--name", "main", *stand_in.flags)
    chidu_cli("export", "main", "baseline.json")
    shutil.rmtree(".chidu")

    cases[1]["response"] = "Model 1 has a warranty of 99 months."
    stand_in.set(faults={"lenient": 1}, only="model 0?")
    run = ["run", write_rows("cases.jsonl", cases), "--baseline", "baseline.json"]
    assert chidu_json(*run, "--name", "pr", *stand_in.flags)["cost"]["requests"] == 2
    result = chidu_json("gate", "pr", "--baseline", "baseline.json", "--max-regressions", 0, expect=1)
    change = result["comparison"]["metrics"]["correctness"]
    assert (change["regressed"], change["improved"]) == (["1"], [])

    # The reused findings travel on into the next baseline.
    chidu_cli("export", "pr", "baseline.json"), shutil.rmtree(".chidu")
    assert chidu_json(*run, *stand_in.flags)["cost"]["requests"] == 0


def test_a_baseline_from_another_judge_is_bad_input_until_it_is_rescored(stand_in):
    rows = [{"question": f"Item {n}?", "answer": f"thing{n}"} for n in range(3)]
    chidu.evaluate(rows, lambda question: "thing1", judge=stand_in.judge(), db="old.db").save("baseline.json")
    options = {"target": lambda question: "thing1", "judge": "rules", "name": "pr"}
    with pytest.raises(chidu.ChiduError, match="scored by the judge stand-in, not rules"):
        chidu.evaluate(rows, baseline="baseline.json", **options)
    chidu.evaluate(rows, **options)
    assert "chidu rescore baseline.json" in chidu_cli("gate", "pr", "--baseline", "baseline.json", expect=2).stderr
    chidu_cli("rescore", "baseline.json", "--judge", "rules", "--report", "baseline.json")
    assert chidu_json("gate", "pr", "--baseline", "baseline.json")["comparison"]["metrics"]["correctness"]["cases"] == 3


def test_a_baseline_survives_windows_and_damage_is_named():
    run_of("a", range(3), 4).save("good.json")
    text = Path("good.json").read_text(encoding="utf-8")
    for encoding in ("utf-8-sig", "utf-16"):
        Path("saved.json").write_text(text, encoding=encoding, newline="\r\n")
        assert chidu.gate("a", baseline="saved.json")

    whole = json.loads(text)
    damaged = {
        "<<<<<<< HEAD\n" + text: "not valid JSON.*line 1",
        chidu_cli("show", "a", "--json").stdout: "not a baseline",
        json.dumps(whole | {"version": 99}): "newer chidu",
        json.dumps(whole | {"trials": whole["trials"][1:]}): "should hold 4 case",
        text.replace('"value":1.0', '"value":7', 1): "from 0 to 1",
    }
    for content, message in damaged.items():
        with pytest.raises(chidu.ChiduError, match=message):
            chidu.gate("a", baseline=write("bad.json", content))
    with pytest.raises(chidu.ChiduError, match=r"absent\.json cannot be read"):
        chidu.gate("a", baseline="absent.json")


def test_a_gate_that_could_not_see_a_drop_does_not_pass_it():
    run_of("base", range(20))
    assert failures(run_of("other metrics", [], metrics="answer_rate"), baseline="base") == [("no_drop", "correctness")]
    assert failures("other metrics", baseline="base", primary="answer_rate") == []
    reworded = run_of("reworded", range(20), extra=lambda n: {"question": "New?"} if n > 3 else {})
    assert "only 4 of the baseline's 20" in chidu.gate(reworded, baseline="base").failures[0]
    for right, passes in ((range(20), True), ([], False)):
        assert chidu.gate(run_of(None, right, extra=lambda n: {"group": n % 4}), baseline="base").passed is passes


def test_a_minimum_on_the_command_line_keeps_the_files_others():
    run_of("a", range(10)), write("chidu.toml", "min = { correctness = 0.9 }")
    chidu_cli("gate", "a", "--min", "answer_rate=0", expect=1), chidu_cli("gate", "a", "--min", "correctness=0.5")

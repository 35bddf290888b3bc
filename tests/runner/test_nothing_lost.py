"""Replacing, rescoring and writing files keep what was there."""

import sqlite3
from pathlib import Path

import pytest
from support import LiteralJudge, chidu_cli, chidu_json, numbered_cases, run_of, write

import chidu
from chidu.analysis.labels import new_label
from chidu.analysis.run import StoredRun
from chidu.models.label import SampledTrial
from chidu.store import Store


def label(name, *positions):
    with Store() as store:
        run = StoredRun.named(store, name)
        drawn = [SampledTrial(position=at, repeat=0, metric="correctness", draw=at, answered=True) for at in positions]
        given = [
            new_label(run.info, it, "correctness", True, f"note {it.position}", None, "sample")
            for it in run.results(positions)
        ]
        store.labels.save(given, sampled=(run.info, drawn))


def labels():
    def of(run):
        draws = {it.position: it.draw for it in run.sample}
        return [(it.labels["correctness"].note, draws.get(it.position)) for it in run.labelled.values()]

    with Store() as store:
        return {it.name.partition(" ")[0] + "*" * (" " in it.name): of(StoredRun(store, it)) for it in store.runs.all()}


def test_labels_follow_the_answers_that_stay_and_keep_a_run_whose_answers_do_not(engine):
    run_of("a", range(10)), label("a", 0, 1)
    run_of("a", range(12), replace=True)
    assert labels() == {"a": [("note 0", 0), ("note 1", 1)]}
    report = run_of("a", range(1, 12), replace=True)
    assert labels() == {"a": [("note 1", None)], "a*": [("note 0", 0), ("note 1", 1)]}
    assert "so it is kept as 'a (replaced " in report.notes[0]


def test_a_second_demo_and_a_rescore_keep_labels():
    chidu_cli("demo", "--judge", "rules"), label("chidu-demo-en-v1", 3)
    chidu_cli("demo", "--judge", "rules")
    chidu.rescore("chidu-demo-en-v1", name="again"), label("again", 4)
    chidu.rescore("chidu-demo-en-v1", name="again", replace=True)
    found = labels()
    assert (found["chidu-demo-en-v1"], found["again*"]) == (
        [("note 3", 3), ("note 4", None)],
        [("note 3", 3), ("note 4", 4)],
    )
    assert [note for note, _ in found["again"]] == ["note 3", "note 4"]


def test_an_app_that_refuses_every_call_replaces_nothing(stand_in):
    def crash(question):
        raise PermissionError("401")

    run_of("a", range(10))
    stand_in.set(faults={"bad-key": 1})
    for app in (crash, chidu.HttpTarget(f"{stand_in.url}/chat/completions", preset="openai")):
        with pytest.raises(chidu.ChiduError, match="'a' stays as it was"):
            chidu.evaluate(numbered_cases(20), app, name="a", replace=True, judge=LiteralJudge())
        assert (list(labels()), chidu.load_report("a").metrics["correctness"].mean) == (["a"], 0.5)


def test_a_replacement_takes_the_name_only_once_its_scores_are_all_in():
    run_of("a", range(10))
    failing = LiteralJudge(lambda kind, request: "item 15" in request.question)
    assert "has not replaced 'a'" in run_of("a", range(20), judge=failing, replace=True).notes[0]
    assert chidu.load_report("a").metrics["correctness"].mean == 0.5
    with pytest.raises(chidu.ChiduError, match="yet to replace 'a'"):
        chidu.gate("a")
    finished = run_of("a", range(20))
    assert (list(labels()), finished.name, finished.metrics["correctness"].mean, finished.notes) == (["a"], "a", 1, [])


def test_a_rescore_whose_judge_fails_keeps_the_good_scores(stand_in):
    run_of("a", range(10), judge="rules").save("base.json"), chidu.rescore("a", name="b")
    good = Path("base.json").read_bytes()
    stand_in.set(faults={"moderated": 1})
    assert (
        "base.json is kept"
        in chidu_cli("rescore", "base.json", "--report", "base.json", *stand_in.flags, expect=3).stderr
    )
    chidu_cli("rescore", "a", "--name", "b", "--replace", *stand_in.flags, expect=3)
    assert (Path("base.json").read_bytes(), chidu_json("show", "b")["judge"]) == (good, "rules")


def test_no_output_overwrites_an_input_or_a_sheet_with_labels():
    cases = write("cases.csv", "question,reference,response\nWhy?,Because.,Because.\n")
    chidu_cli("run", cases, "--name", "a", "--judge", "rules", "--report", "base.json")
    chidu_cli("judge", "calibrate", "a", "--to", "labels.csv")
    write("labels.csv", Path("labels.csv").read_text().replace('"",""', '"maybe",""'))
    Path("link.json").symlink_to("base.json")
    before = {it: Path(it).read_bytes() for it in (cases, "base.json", "labels.csv")}
    for command in (
        "gate a --baseline base.json --report ./base.json",
        "gate a --baseline base.json --report link.json",
        "gate a --report base.json",
        "compare base.json a --report base.json",
        "run cases.csv --judge rules --report cases.csv",
        "run cases.csv --judge rules --baseline base.json --report base.json",
        "dataset check cases.csv --report cases.csv",
        "export a cases.csv",
        "export a labels.csv",
        "dataset export cases.csv base.json",
        "dataset export cases.csv labels.csv",
    ):
        chidu_cli(*command.split(), expect=2)
    assert {it: Path(it).read_bytes() for it in before} == before
    for _ in range(2):
        chidu_cli("export", "a", "out/cases.csv"), chidu_cli("export", "a", "base.json")
        (
            chidu_cli("gate", "a", "--report", "gate.csv"),
            chidu_cli("compare", "a", "a", "--report", "c.json", "--report", "c.csv"),
        )
        chidu_cli(
            "dataset",
            "check",
            write("two.csv", "question\nWhy?\nWhy?"),
            "--report",
            "check.csv",
            "--report",
            "check.json",
            expect=1,
        )


def test_a_copy_that_fails_leaves_no_store(request, engine):
    run_of("a", range(3), db="source.db")
    with sqlite3.connect("source.db") as source:
        source.execute("ALTER TABLE trials DROP COLUMN latency")
    source.close()
    to = "backup.db" if engine == "sqlite" else request.getfixturevalue("postgres").new_database()
    assert "latency" in chidu_cli("db", "copy", to, "--db", "source.db", expect=2).stderr
    assert not Store.exists(to)


def test_a_run_of_mostly_errors_replaces_neither_a_run_nor_a_baseline():
    def run(answered, **options):
        return chidu.evaluate(numbered_cases(4), lambda case: 1 / (int(case.id) < answered), judge="rules", **options)

    run(4, name="a").save("base.json")
    with pytest.raises(chidu.ChiduError, match="3 of 4 calls to the app failed"):
        run(1, name="a", replace=True)
    with pytest.raises(chidu.ChiduError, match="is kept"):
        run(1).save("base.json")
    with pytest.raises(chidu.ChiduError, match="its own baseline"):
        run(4, name="a", replace=True, baseline="a")
    assert "app_error" not in chidu.load_report("a").diagnoses

"""Labels belong to answers, outrank the judge on their own cases, and correct a comparison. All are model-written."""

import csv
import io
import random
from pathlib import Path

import pytest
from support import LiteralJudge, chidu_cli, chidu_json, numbered_cases, run_of, write

import chidu
from chidu.analysis import settling
from chidu.models.label import Label, Subject, label_key
from chidu.store import Store

CALIBRATE = ["judge", "calibrate"]
SETTLE = [*CALIBRATE, "new", "--against", "old"]


@pytest.fixture(autouse=True)
def _seeded_draws(monkeypatch):
    monkeypatch.setattr(settling.random, "SystemRandom", lambda: random.Random(3))


def run(name, answer, size=100, **options):
    """The judge passes `It is thingN.` People also pass any answer that says `surely`."""
    rows = [case | {"response": answer(n, case["reference"])} for n, case in enumerate(numbered_cases(size))]
    return chidu.evaluate(rows, name=name, judge=LiteralJudge(), metrics="correctness", **options)


def reworded_runs():
    """The new run is as good as the old by people, and far worse by the judge. A fifth of the answers are the same."""
    run("old", lambda n, right: f"It is {right}." if n % 10 else "No.")
    run(
        "new",
        lambda n, right: (
            "No." if not n % 10 else f"It is {right}." if n % 10 == 1 else f"So, {right}" if n % 2 else "surely"
        ),
    )


def rows_of(path):
    return list(csv.DictReader(io.StringIO(Path(path).read_text(encoding="utf-8-sig"))))


def fill_in(path, skip=lambda place, row: False, change=lambda rows: rows):
    rows = rows_of(path)
    column = next(it for it in rows[0] if it.startswith("label"))
    for place, row in enumerate(rows):
        is_right = row["reference"] in row["response"] or "surely" in row["response"]
        row[column] = "" if skip(place, row) else "yes" if is_right else "no"
    with Path(path).open("w", encoding="utf-8", newline="") as file:
        (writer := csv.DictWriter(file, rows[0])).writeheader()
        writer.writerows(change(rows))
    return path


def sheet(size, path="labels.csv"):
    chidu_cli(*SETTLE, "--to", path, "--sample", size)
    return path


def stored_labels():
    with Store() as store:
        return store.labels.of(["correctness"])


def test_labels_overturn_a_false_worse_in_the_headline_the_verdict_and_the_gate():
    reworded_runs()
    assert (chidu.compare("old", "new").verdict, bool(chidu.gate("new", baseline="old"))) == ("worse", False)
    rows = rows_of(sheet(100))
    assert (len(rows), {int(it["id"]) % 10 for it in rows} & {0, 1}) == (100, set())
    assert len({it["response"].startswith("It is") for it in rows[::2]}) == 2  # Neither run always comes first.

    result = chidu_json(*SETTLE, "--labels", fill_in("labels.csv"))
    change = result["metrics"]["correctness"]
    corrected = change["corrected"]
    assert corrected.keys() == {"delta", "low", "high", "verdict", "labels"}
    assert corrected["low"] < 0 < corrected["high"] < 0.15
    assert (corrected["labels"], corrected["verdict"], result["verdict"]) == (100, "inconclusive", "inconclusive")
    assert (change["delta"], change["verdict"]) == (-0.4, "worse")
    assert "by 100 labels" in result["summary"]
    assert "0.90 → 0.50" in result["summary"]
    assert chidu.gate("new", baseline="old")
    backwards = chidu.compare("new", "old").metrics["correctness"].corrected
    assert (backwards.delta, backwards.low) == pytest.approx((-corrected["delta"], -corrected["high"]))


def test_labels_show_a_gain_that_the_judge_missed():
    run("old", lambda n, right: f"It is {right}." if n % 2 else "No.")
    run("new", lambda n, right: f"So, {right}" if n % 2 else "surely")
    unsettled = chidu.compare("old", "new").to_dict()
    assert (unsettled["to_settle"]["unlabelled"], "Labels on some" in unsettled["summary"]) == (200, True)
    assert chidu_json(*SETTLE, "--labels", fill_in(sheet(80)))["verdict"] == "better"
    assert not chidu.gate("old", baseline="new")


def test_a_few_labels_that_bear_a_drop_out_do_not_open_the_gate():
    run("old", lambda n, right: f"It is {right}.")
    run("new", lambda n, right: f"So, {right}" if n % 4 else "No.")
    result = chidu_json(*SETTLE, "--labels", fill_in(sheet(20)))
    assert (result["verdict"], result["to_settle"]["labels"] > 0) == ("inconclusive", True)
    assert "more labels would settle it" in result["summary"]
    assert "bear out its drop" in chidu.gate("new", baseline="old").failures[0]


def test_a_second_sheet_has_only_new_answers_and_allows_for_the_look_between():
    reworded_runs()
    chidu_cli(*SETTLE, "--labels", fill_in(sheet(40)))
    assert not {it["item"] for it in rows_of("labels.csv")} & {it["item"] for it in rows_of(sheet(40, "more.csv"))}
    with Store() as store:
        assert [it.may_stop for it in store.labels.draws(["correctness"])] == [False]
        assert (
            chidu_json(*SETTLE, "--labels", fill_in("more.csv"))["metrics"]["correctness"]["corrected"]["labels"] == 80
        )
        assert [it.may_stop for it in store.labels.draws(["correctness"])] == [True]


def test_chosen_labels_decide_their_cases_and_no_estimate():
    reworded_runs()
    chosen = write(
        "chosen.csv", "id,label,note\n" + "".join(f"{n},yes,reworded\n" for n in range(100) if n % 10 and not n % 2)
    )
    chidu_cli(*CALIBRATE, "new", "--labels", chosen)
    comparison = chidu.compare("old", "new")
    change = comparison.metrics["correctness"]
    assert (change.corrected, change.delta, change.regressed, comparison.verdict) == (None, -0.4, [], "worse")
    assert [
        it["passed"] for it in chidu.gate("new", baseline="old", max_regressions=0).to_records() if "regr" in it["rule"]
    ] == [True]

    report = chidu.load_report("new")
    assert (report.metrics["correctness"].mean, report.diagnoses) == (0.5, {"ok": 90, "wrong_answer": 10})
    score = chidu_json("show", "new", "--case", "2")["cases"][0]["scores"]["correctness"]
    assert (score["passed"], score["label"]["note"], score["judge"]["passed"]) == (True, "reworded", False)
    record = report.to_records()[2]
    assert [record[f"correctness{it}"] for it in ("", "_label", "_judge")] == [1, True, 0]
    assert len(chidu_json("show", "new", "--failures")["cases"]) == 10


def test_the_same_answer_has_its_label_in_a_later_run_unless_the_reference_changed():
    run_of("first", range(3), 3)
    chidu_cli(*CALIBRATE, "first", "--labels", write("l.csv", "id,label\n0,no\n1,no\n2,no\n"))
    later = run_of(
        "later", [0, 2], 3, extra=lambda n: {"id": f"renamed{n}", **({"reference": "thing"} if n == 2 else {})}
    )
    assert [(list(it.labels), it.diagnosis) for it in later.cases] == [
        (["correctness"], "wrong_answer"),
        ([], "wrong_answer"),
        ([], "ok"),
    ]


def test_a_faithfulness_label_is_about_the_chunks_too():
    def judged(name, chunk):
        rows = [{"id": "a", "question": "Fee?", "response": "8 euros", "contexts": [chunk]}]
        return chidu.evaluate(rows, name=name, judge=LiteralJudge(), metrics="faithfulness").cases[0].diagnosis

    assert judged("a", "Eight euros") == "hallucination"
    chidu_cli(*CALIBRATE, "a", "--labels", write("l.csv", "id,label\na,yes\n"))
    assert (judged("b", "Eight euros"), judged("c", "Nine euros")) == ("not_assessed", "hallucination")


def test_only_what_changed_needs_a_label_and_errors_need_none():
    run("old", lambda n, right: f"It is {right}.", 30)
    run("new", lambda n, right: "" if n == 0 else "surely" if n < 4 else f"It is {right}.", 30)
    assert len(rows_of(sheet(50))) == 7
    corrected = chidu_json(*SETTLE, "--labels", fill_in("labels.csv"))["metrics"]["correctness"]["corrected"]
    assert corrected["delta"] == pytest.approx(-1 / 30)
    assert "already" in chidu_cli(*SETTLE, "--to", "again.csv", expect=2).stderr
    run(
        "new",
        lambda n, right: "Well, surely" if n == 5 else "surely" if n in (1, 2) else f"It is {right}.",
        30,
        replace=True,
    )
    assert sorted(it["response"] for it in rows_of(sheet(50, "next.csv"))) == ["It is thing5.", "Well, surely"]


def test_repeats_are_paired_off_and_each_answer_is_labelled_once():
    def app(answers):
        said = {}
        return lambda question: said.setdefault(question, list(answers)).pop()

    options = {"judge": LiteralJudge(), "metrics": "correctness", "concurrency": 1}
    chidu.evaluate(numbered_cases(8), app(["No.", "surely"]), name="old", repeats=2, **options)
    chidu.evaluate(numbered_cases(8), app(["surely"] * 3), name="new", repeats=3, **options)
    assert len(rows_of(sheet(50))) == 16
    result = chidu_json(*SETTLE, "--labels", fill_in("labels.csv"))
    assert (result["metrics"]["correctness"]["corrected"]["delta"], result["verdict"]) == (0.5, "better")


def test_a_baseline_file_carries_the_labels_and_the_draw_to_another_store():
    reworded_runs()
    here = chidu_json(*SETTLE, "--labels", fill_in(sheet(60)))["metrics"]["correctness"]
    chidu.load_report("old").save("old.json")
    rows = [
        {
            "id": it.trial.case.id,
            "question": it.trial.question,
            "reference": it.trial.references,
            "response": it.trial.answer,
        }
        for it in chidu.load_report("new")
    ]
    again = chidu.evaluate(rows, judge=LiteralJudge(), metrics="correctness", db="ci.db")
    assert chidu.compare("old.json", again, db="ci.db").to_dict()["metrics"]["correctness"] == here


def test_a_pushed_run_brings_its_labels_even_when_pushed_again(server):
    local = {"db": "laptop.db"}
    for name in ("old", "new"):
        run(name, lambda n, right, name=name: f"It is {right}." if name == "old" else "surely", 40, **local)
        chidu_cli("push", name, "--server", server.url, "--db", "laptop.db")
    chidu_cli(*SETTLE, "--to", "labels.csv", "--sample", 40, "--db", "laptop.db")
    there = chidu_json(*SETTLE, "--labels", fill_in("labels.csv"), "--db", "laptop.db")["metrics"]["correctness"]
    chidu_cli("push", "new", "--server", server.url, "--db", "laptop.db")
    assert chidu.compare("old", "new").to_dict()["metrics"]["correctness"] == there


def swapped_items(rows):
    return [rows[0] | {"item": rows[-1]["item"]}, *rows[1:]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: [*rows, rows[0] | {"item": "correctness#0123456789"}], "row 42: there is no such answer"),
        (lambda rows: [*rows[:-1], rows[-1] | {"item": ""}], "needs the item column"),
        (swapped_items, "sorted alone"),
        (lambda rows: [rows[0] | {"response": rows[1]["response"]}, *rows[1:]], "shows another answer"),
        (lambda rows: [*rows, {key: "no" if it == "yes" else it for key, it in rows[0].items()}], "opposite label"),
    ],
)
def test_a_sheet_with_a_wrong_row_stores_nothing(change, message):
    reworded_runs()
    assert message in chidu_cli(*SETTLE, "--labels", fill_in(sheet(40), change=change), expect=2).stderr
    assert stored_labels() == []


def test_a_sheet_that_was_labelled_by_choice_is_saved_and_corrects_nothing():
    reworded_runs()
    picky = fill_in(sheet(120), skip=lambda place, row: int(row["id"]) % 2)
    assert "were saved, but" in chidu_cli(*SETTLE, "--labels", picky, expect=2).stderr
    assert (len(stored_labels()) > 40, chidu.compare("old", "new").metrics["correctness"].corrected) == (True, None)
    hard = next(it["item"] for it in rows_of(picky)[40:] if int(it["id"]) % 2)
    done = chidu_cli(*SETTLE, "--labels", fill_in(picky, skip=lambda place, row: row["item"] == hard))
    assert ("1 answer(s) of the sheet" in done.stderr, "1 drawn case(s) lack a label" in done.stdout) == (True, True)


def test_a_judge_near_chance_is_called_so_in_later_runs_too():
    def answer(n, right):
        return [f"It is {right}.", "surely", "No.", f"Not {right}."][n % 4]

    run("a", answer)
    labels = "id,label\n" + "".join(f"{n},{int(n % 4 < 2)}\n" for n in range(100))
    chidu_cli(*CALIBRATE, "a", "--to", "s.csv", "--sample", 100)
    assert chidu_json(*CALIBRATE, "a", "--labels", write("l.csv", labels))["near_chance"]
    later = run("b", lambda n, right: f"So, {right}")
    assert later.metrics["correctness"].near_chance
    for command in (["show", "b"], ["compare", "a", "b"], ["gate", "b", "--min", "correctness=0.5"]):
        assert "near chance" in " ".join(chidu_cli(*command).stdout.split())


def test_a_file_of_picked_answers_does_not_call_another_runs_judge_near_chance():
    rows = [f"{n},Who keeps gate {n}?,Alice,{'Alice' if n < 40 else 'Bob'},{int(n < 20)}\n" for n in range(80)]
    head = "id,question,reference,answer,label\n"
    whole = write("all.csv", head + "".join(rows))
    chidu_cli("run", whole, "--judge", "rules", "--name", "base", "--metrics", "correctness")
    picked = write("picked.csv", head + "".join(rows[:40]))
    assert chidu_json(*CALIBRATE, "--labels", picked, "--judge", "rules")["near_chance"]
    assert not chidu.load_report("base").metrics["correctness"].near_chance


def test_a_labels_key_is_the_same_in_every_release():
    subject = Subject(question="运费？", references=("8元",), answer="八元", contexts=("运费8元。",))
    assert [label_key(it, subject.parts) for it in ("correctness", "faithfulness")] == [
        "47d6e64caba8b69a-2bf351e89224-19180b74c5e3",
        "47d6e64caba8b69a-19180b74c5e3-4aa9c5ef017d",
    ]


def test_another_persons_label_is_kept_when_it_is_replaced():
    first, second = (Label(metric="m", key="k", passed=it, author=name) for it, name in ((True, "a"), (False, "b")))
    assert second.after(first).earlier == (first.opinion,)
    assert second.after(first).merged(first) == second.after(first)
    assert first.model_copy(update={"passed": False}).after(first).earlier == ()


def test_an_answer_that_people_find_correct_is_no_regression_on_relevancy():
    class Narrow(chidu.Judge):
        version = "1"

        def grading(self, request):
            is_known = request.answer.startswith("It is")
            return {"correct": is_known, "relevance": "full" if is_known else "none"}

    for name, answer in (("old", "It is {}."), ("new", "surely")):
        rows = [it | {"response": answer.format(it["reference"])} for it in numbered_cases(12)]
        chidu.evaluate(rows, name=name, judge=Narrow())
    assert chidu.compare("old", "new").metrics["answer_relevancy"].verdict == "worse"
    assert chidu_json(*SETTLE, "--labels", fill_in(sheet(24)))["verdict"] == "inconclusive"
    assert chidu.gate("new", baseline="old", max_regressions=0)
    assert chidu.load_report("new").diagnoses == {"ok": 12}


def test_a_ready_labelled_file_corrects_itself_but_not_a_runs_labels():
    def ready(label, **expect):
        rows = write("ready.csv", f"question,reference,response,label\nFee?,8,8,{label}\n")
        return chidu_cli(*CALIBRATE, "--labels", rows, "--judge", "rules", "--json", **expect)

    ready("yes")
    assert "labelled both ways" in ready("no").stdout
    with Store() as store:
        store.labels.save([(stored_labels()[0].model_copy(update={"origin": "sample"}), None)])
    assert "opposite label" in ready("yes", expect=2).stderr
    assert [it.passed for it in stored_labels()] == [False]


def test_a_draw_still_serves_after_a_few_answers_change_and_not_after_many():
    def fooling(reworded):
        return lambda n, right: f"{'Well' if n in reworded else 'So'}, {'surely not' if n % 3 == 0 else right}"

    run("old", lambda n, right: f"It is {right}." if n % 3 else "No.")
    run("new", fooling([]))
    drawn = chidu_json(*SETTLE, "--labels", fill_in(sheet(100)))["metrics"]["correctness"]["corrected"]
    run("next", fooling([1, 2])), run("last", fooling(range(40)))
    for sign, names in ((1, ["old", "next"]), (-1, ["next", "old"])):
        later = chidu.compare(*names).to_dict()
        corrected = later["metrics"]["correctness"]["corrected"]
        assert corrected["verdict"] == ("better" if sign > 0 else "worse")
        assert sign * corrected["delta"] == pytest.approx(drawn["delta"], abs=0.0101)
        assert corrected["high"] - corrected["low"] > drawn["high"] - drawn["low"] + 0.015
        assert "drawn for an earlier comparison" in " ".join(later["notes"])
    assert chidu.compare("old", "last").metrics["correctness"].corrected is None


def test_many_labels_that_all_agree_with_the_judge_do_not_clear_its_drop():
    run("old", lambda n, right: f"It is {right}.", 300)
    run("new", lambda n, right: f"So, {right}" if n % 25 else "No.", 300)
    assert chidu_json(*SETTLE, "--labels", fill_in(sheet(60)))["verdict"] == "inconclusive"
    assert "bear out its drop" in chidu.gate("new", baseline="old").failures[0]

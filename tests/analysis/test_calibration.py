import csv
from pathlib import Path

import openpyxl
import pytest
from support import LiteralJudge, chidu_cli, chidu_json, numbered_cases, run_of, write, write_rows

import chidu

CALIBRATE = ["judge", "calibrate"]


def label_rows(path, decide):
    """As a person would, in the workbook. Gives the ids in their order."""
    book = openpyxl.load_workbook(path)
    header, *rows = book.active.iter_rows()
    column = next(index for index, cell in enumerate(header) if cell.value.startswith(("label", "标注")))
    for place, row in enumerate(rows):
        row[column].value = decide(int(row[0].value), place)
    book.save(path)
    return [int(row[0].value) for row in rows]


def test_people_label_a_blind_sample_and_the_report_is_corrected():
    run_of("a", range(160), 200)  # People will pass only the first 120.
    chidu_cli(*CALIBRATE, "a", "--to", "labels.xlsx", "--sample", 80, "--lang", "zh")
    text = str(list(openpyxl.load_workbook("labels.xlsx").active.values))
    assert not any(word in text for word in ("literally", "wrong_answer", "True"))
    ids = label_rows("labels.xlsx", lambda n, place: ["是", "Yes", 1, True][place % 4] if n < 120 else "否")
    assert (len(set(ids)), ids != sorted(ids)) == (80, True)

    result = chidu_json(*CALIBRATE, "a", "--labels", "labels.xlsx")
    both, lenient = sum(n < 120 for n in ids), [n for n in ids if 120 <= n < 160]
    assert list(result["confusion"].values()) == [both, 0, len(lenient), 80 - both - len(lenient)]
    assert (result["sensitivity"], result["specificity"]) == (1, pytest.approx(1 - len(lenient) / (80 - both)))
    assert [int(it["id"]) for it in result["disagreements"]] == sorted(lenient)
    assert 0 < result["kappa"] < 1

    correctness = chidu_json("show", "a")["metrics"]["correctness"]
    assert (correctness["pass_rate"], correctness["corrected"]) == (0.8, result["corrected"])
    assert result["corrected"]["pass_rate"] == pytest.approx(0.6, abs=0.18)
    assert "80 labels of correctness" in chidu_cli("show", "a").stdout
    assert "Specificity" in chidu_cli(*CALIBRATE, "a").stdout
    assert chidu.rescore("a", judge="rules").metrics["correctness"].corrected.labels == 80


def test_a_sample_grows_without_losing_labels_and_skipped_rows_are_noted():
    run_of("a", range(30), 60)
    chidu_cli(*CALIBRATE, "a", "--to", "one.xlsx", "--sample", 20)
    first = label_rows("one.xlsx", lambda n, place: "yes" if place < 15 and place != 3 else None)
    assert "may hold labels" in chidu_cli(*CALIBRATE, "a", "--to", "one.xlsx", expect=2).stderr
    assert "1 sampled case(s)" in chidu_json(*CALIBRATE, "a", "--labels", "one.xlsx")["notes"][0]

    chidu_cli(*CALIBRATE, "a", "--to", "two.csv", "--sample", 30)
    with Path("two.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.reader(file))[1:]
    assert ([int(row[0]) for row in rows[:20]], len(rows)) == (first, 30)
    assert sum("yes" in row for row in rows) == 14


def test_labels_that_people_chose_to_give_correct_nothing():
    run_of("a", range(20), 40)
    write("failures.csv", "id,label\n" + "".join(f"{n},yes\n" for n in range(20, 40)))
    result = chidu_json(*CALIBRATE, "a", "--labels", "failures.csv")
    assert (result["corrected"], result["sensitivity"], "not a random sample" in result["notes"][0]) == (None, 0, True)
    assert chidu.load_report("a").metrics["correctness"].corrected is None
    run_of("b", range(20), 40), chidu_cli(*CALIBRATE, "b", "--to", "labels.xlsx")
    assert "would bias" in chidu_cli(*CALIBRATE, "b", "--labels", "failures.csv", expect=2).stderr


def test_with_repeats_a_case_is_drawn_once():
    chidu.evaluate(numbered_cases(12), lambda question: "thing1", repeats=3, name="a", judge=LiteralJudge())
    chidu_cli(*CALIBRATE, "a", "--to", "labels.xlsx")
    assert sorted(label_rows("labels.xlsx", lambda n, place: "no")) == list(range(12))
    assert chidu_json(*CALIBRATE, "a", "--labels", "labels.xlsx")["corrected"]["labels"] == 12


def test_bad_labels_are_named_and_none_is_stored():
    run_of("a", range(20)), run_of("b", [])
    chidu_cli(*CALIBRATE, "a", "--to", "labels.xlsx")
    assert "no labels yet" in chidu_cli(*CALIBRATE, "a", "--labels", "labels.xlsx", expect=2).stderr
    label_rows("labels.xlsx", lambda n, place: "-1" if place == 5 else "yes")
    assert "row 7" in chidu_cli(*CALIBRATE, "a", "--labels", "labels.xlsx", expect=2).stderr
    label_rows("labels.xlsx", lambda n, place: "yes")
    assert "another run" in chidu_cli(*CALIBRATE, "b", "--labels", "labels.xlsx", expect=2).stderr
    assert "Name that run" in chidu_cli(*CALIBRATE, "--labels", "labels.xlsx", expect=2).stderr
    for text, message in [("id,label\n1,yes\n1,no", "opposite label"), ("id,verdict\n1,yes", "--label-column")]:
        assert message in chidu_cli(*CALIBRATE, "b", "--labels", write("l.csv", text), expect=2).stderr
    assert "no labels for correctness" in chidu_cli(*CALIBRATE, "a", expect=2).stderr


def test_a_ready_labelled_file_chooses_between_judges(stand_in, monkeypatch):
    rows = [
        {"question": f"How long is trip {n}?", "reference": "24 hours", "answer": answer, "审核": label}
        for n, (answer, label) in enumerate(
            [("one day", True), ("24 hours", True), ("3 hours", False), ("?", None)] * 7
        )
    ]
    monkeypatch.setenv("CHIDU_JUDGE_BASE_URL", stand_in.url)
    command = [*CALIBRATE, "--labels", write_rows("ready.jsonl", rows), "--label-column", "审核", "--judge", "m"]
    result = chidu_json(*command, "--versus", "rules")
    assert (result["labels"], result["sensitivity"], result["versus"][0]["kappa"]) == (21, 0.5, 1)
    assert "rules against m, by agreement on the same cases: better" in chidu_cli(*command, "--versus", "rules").stdout
    assert "审核" not in str(stand_in.log)


def test_a_numbered_blank_row_shifts_no_label():
    rows = "序号,question,reference,response,label\n1,,,,\n2,Days?,15 days,15 days,yes\n3,Days?,15 days,3 days,no\n"
    result = chidu_json(*CALIBRATE, "--labels", write("ready.csv", rows), "--judge", "rules")
    assert (result["labels"], result["kappa"]) == (2, 1)

import time
from pathlib import Path

import pytest
from support import LiteralJudge, chidu_cli, chidu_json, numbered_cases, run_of

import chidu
from chidu.datasets.reading import read_case_rows

CASES = numbered_cases(20)


def board_of(app, values, **options):
    options = {"metrics": ["correctness", "faithfulness"], "judge": LiteralJudge(), "name": "s"} | options
    return chidu.sweep(CASES, app, grid={"v": values}, **options)


def priced(question, case, v):
    """`v` is a price. The cheapest is wrong, and the next has no evidence."""
    right = case.references[0]
    return {"answer": "no" if v == 1 else right, "contexts": ["x" if v == 2 else right], "usage": {"cost": v}}


def test_the_cheapest_of_the_tied_is_chosen_and_what_it_loses_is_said():
    board = board_of(priced, [4, 3, 2, 1])
    assert (board.best, board.recommended) == ([{"v": 4}, {"v": 3}, {"v": 2}], {"v": 2})
    first, detail = board.summary.split("\n")
    assert "cheapest of the 3" in first and "significantly worse on faithfulness" in first
    assert "#2 v=3" in detail and "costs 2.00, against 4.00" in detail
    assert [(it["metric"], it["delta"]) for it in board.to_dict()["worse_on"]] == [("faithfulness", -1)]
    assert "但它的 faithfulness 显著更差" in chidu.leaderboard("s", lang="zh").summary
    assert chidu.leaderboard("s", primary="faithfulness").recommended == {"v": 3}


def test_an_unknown_cost_is_never_the_cheapest_so_speed_decides():
    def app(question, case, v):
        time.sleep(0.1 * (v == "unlisted"))
        return {"answer": case.references[0], "usage": {"input_tokens": 100, "model": v}}

    board = board_of(app, ["unlisted", "gpt-4o"], concurrency=20)
    assert board.recommended == {"v": "gpt-4o"} and "fastest" in board.summary
    assert [it["app_cost"] for it in board.to_dict()["runs"]] == [None, {"mean": 0.00025, "currency": "USD"}]
    assert "cost is unknown under #1" in repr(board)


def test_crashing_on_the_hard_cases_is_no_way_to_look_faithful():
    def app(question, case, v):
        is_hard = int(case.id) < 10
        assert not (v and is_hard), "too long"
        return {"answer": "made up" if is_hard else "x", "contexts": ["x"], "usage": {"cost": 1 - v}}

    board = board_of(app, [0, 1], metrics=["faithfulness"])
    assert board.recommended == {"v": 0} and "scored on significantly fewer cases" in board.summary
    assert "10 scored" in repr(board)
    notes = " ".join(board.to_dict()["notes"])
    assert "too long" in notes and "not scored on the same cases" in notes


def test_a_choice_under_which_the_app_fails_says_so():
    def app(question, case, v):
        assert not (v and case.id == "3")
        return {"answer": case.references[0], "usage": {"cost": 2 - v}}

    assert board_of(app, [0, 1]).summary.partition("\n")[0].endswith("The app failed in 1 of its trials.")


def test_an_unpriced_model_does_not_hide_that_another_is_dearer():
    def app(question, case, v):
        return {"answer": case.references[0], "usage": {"input_tokens": 100, "model": v}}

    board = board_of(app, ["gpt-4o", "unlisted", "gpt-4o-mini"], concurrency=1)
    assert board.recommended == {"v": "gpt-4o-mini"} and "not all costs can be compared" in board.summary


def test_runs_on_different_cases_are_ranked_on_those_that_they_share():
    run_of("few", right=range(10), size=10)
    run_of("many", right=range(10), size=30).save("many.json")
    run_of("reworded", right=range(1, 30), size=30, extra=lambda n: {"question": "Other?"} if n == 0 else {})
    said = chidu_json("compare", "few", "many.json", "reworded")
    assert [(it["cases"], it["metrics"]["correctness"]["mean"]) for it in said["runs"]] == [(9, 1)] * 3
    assert "9 case(s) that the runs share. 21 more" in said["notes"][0]
    assert (said["differing"], len(said["best"])) == ([], 3)


def test_what_cannot_be_ranked_is_refused():
    run_of("a", range(5)), run_of("b", range(5)), run_of("c", range(5), judge="rules")
    run_of("d", range(5), extra=lambda n: {"id": f"x{n}"})
    for names, cause in [
        ("abc", "different judges"),
        ("abd", "No case is in all"),
        ("a", "is one run"),
        ("abz", "'z'"),
    ]:
        assert cause in chidu_cli("compare", *names, expect=2).stderr
    assert "take two runs" in chidu_cli("compare", *"abc", "--rescore", expect=2).stderr


@pytest.mark.parametrize("language", ["en", "zh"])
def test_every_report_file_is_written_and_keeps_text_as_text(language, monkeypatch):
    board = board_of(lambda question, case, v: priced(question, case, len(v)), ["=", "<i>", "=1+2"], lang=language)
    for suffix in ("html", "md", "csv", "xlsx", "xml", "json", "xlsx"):
        board.save(f"r.{suffix}")
    page = Path("r.html").read_text(encoding="utf-8")
    assert page.count("<circle") >= 3 and "<i>" not in page + Path("r.md").read_text(encoding="utf-8")
    assert [row["params.v"] for _, row in read_case_rows(Path("r.xlsx"), None, None)] == ["<i>", "=1+2", "="]
    assert sorted(board.to_dict()["differing"], key=int) == [it["id"] for it in CASES]
    monkeypatch.setenv("COLUMNS", "60")
    narrow = chidu_cli("show", "s", "--lang", language).stdout
    assert narrow.count("[0.84, 1.00]") == 4


def test_a_run_shows_its_weak_tag():
    run = run_of("a", right=range(10, 40), size=40, extra=lambda n: {"tags": ["returns" if n < 12 else "hours", "all"]})
    weak = run.by_tag["returns"]["correctness"]
    assert (weak.mean, weak.low, weak.high, weak.cases) == pytest.approx((1 / 6, 0.047, 0.448, 12), abs=0.001)
    assert run.by_tag["all"]["correctness"].low == run.metrics["correctness"].low
    table = repr(run).partition("By tag")[2]
    assert table.index("returns") < table.index("! 0.17") < table.index("hours") and table.count("! 0") == 1
    assert chidu_json("show", "a")["by_tag"]["hours"]["correctness"]["mean"] == 1

"""The cache of a run's figures never outlives the rows that it came from."""

import pytest
from support import LiteralJudge, numbered_cases, run_of

import chidu
from chidu.analysis import summary_cache as cache
from chidu.analysis.diagnosis import Diagnosis
from chidu.analysis.run import StoredRun
from chidu.analysis.summary import summarise
from chidu.store import Store

pytestmark = pytest.mark.usefixtures("engine")


def test_cached_figures_equal_those_from_the_rows_and_need_no_second_pass(monkeypatch):
    run_of("a", range(13), extra=lambda n: {"group": n // 3})
    monkeypatch.setattr(cache, "_work_out", None)
    run = StoredRun.named(Store(), "a")
    assert run.summary == summarise(run.info, run.results())
    assert [row.passed["correctness"] for row in run.rows] == [n < 13 for n in range(20)]


def test_resuming_changes_the_figures():
    failing = run_of("a", range(20), judge=LiteralJudge(lambda kind, request: "item 3?" in request.question))
    assert failing.metrics["correctness"].failed == chidu.load_report("a").metrics["correctness"].failed == 1
    run_of("a", range(20))
    assert chidu.load_report("a").metrics["correctness"].failed == 0


def test_forgetting_app_errors_changes_the_figures():
    chidu.evaluate(numbered_cases(3), lambda question: 1 / 0, name="a", judge=LiteralJudge())
    with Store() as store:
        store.runs.forget_app_errors(store.runs.get("a"))
    assert chidu.load_report("a").diagnoses == {}


def test_other_code_works_the_figures_out_again(monkeypatch):
    run_of("a", range(20))
    monkeypatch.setattr(cache, "_method", lambda: "a later release")
    monkeypatch.setattr("chidu.analysis.results.diagnose", lambda *arguments, **options: Diagnosis("lucky_guess"))
    assert chidu.load_report("a").diagnoses == {"lucky_guess": 20}

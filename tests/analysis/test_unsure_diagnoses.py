"""A diagnosis is unsure exactly when a verdict that it rests on is, and says so wherever it is shown."""

import csv
import html
import re
import subprocess
import sys
from pathlib import Path

import openpyxl
import pytest
from support import LiteralJudge, chidu_cli, chidu_json, write, write_rows

import chidu

VERDICTS = ("correctness", "context_recall", "faithfulness")
MARKED_TEST = """
import pytest
from chidu.testing import assert_metrics
from test_unsure_diagnoses import DoubtingJudge

@pytest.mark.chidu("cases.jsonl", judge=DoubtingJudge())
def test_bot(case):
    assert_metrics("B")
"""


class DoubtingJudge(LiteralJudge):
    """Unsure of the verdicts that the question names, and sure of the rest."""

    async def grading(self, request):
        return _with_confidence(await super().grading(request), request, "correctness")

    async def coverage(self, request):
        found = await super().coverage(request)
        statements = tuple(_with_confidence(it, request, "context_recall") for it in found.statements)
        return found.model_copy(update={"statements": statements})

    async def grounding(self, request):
        found = await super().grounding(request)
        claims = tuple(_with_confidence(it, request, "faithfulness") for it in found.claims)
        return found.model_copy(update={"claims": claims})


def _with_confidence(verdict, request, name):
    return verdict.model_copy(update={"confidence": 0.69 if name in request.question else 0.7})


def case(answer, contexts, doubted="nothing", **more):
    chunks = contexts and [{"id": text, "text": text} for text in contexts]
    return {"question": f"Doubt {doubted}?", "reference": "A", "response": answer, "contexts": chunks} | more


@pytest.mark.parametrize(
    ("answer", "contexts", "more", "diagnosis", "rests_on"),
    [
        ("B", ["B"], {}, "retrieval_miss", {"correctness", "context_recall"}),
        ("B", ["B"], {"relevant_ids": ["A"]}, "retrieval_miss", {"correctness"}),
        ("B", ["B"], {"relevant_ids": ["A", "B"]}, "retrieval_miss", {"correctness", "context_recall"}),
        ("I don't know.", ["A"], {}, "needless_refusal", {"correctness", "context_recall"}),
        ("I don't know.", None, {}, "declined", {"correctness"}),
        ("Nice weather", ["A"], {}, "off_topic", {"correctness"}),
        ("B", None, {}, "wrong_answer", {"correctness"}),
        ("B", ["A"], {}, "generation_error", {"correctness", "context_recall"}),
        ("B", ["A"], {"relevant_ids": ["A"]}, "generation_error", {"correctness"}),
        ("B", ["X", "Y", "A"], {}, "poor_ranking", {"correctness", "context_recall"}),
        ("B", ["X", "Y", "A"], {"relevant_ids": ["X"]}, "poor_ranking", {"correctness", "context_recall"}),
        ("A", ["B"], {}, "lucky_guess", set(VERDICTS)),
        ("A", ["B"], {"relevant_ids": ["A"]}, "lucky_guess", {"correctness"}),
        ("A; Z", ["A"], {}, "hallucination", {"faithfulness"}),
        ("A", ["A"], {}, "ok", {"correctness", "faithfulness"}),
        ("A", ["A", "B"], {"relevant_ids": ["A", "C"]}, "ok", set(VERDICTS)),
        ("A", ["A"], {"reference": None}, "not_assessed", set()),
        ("A", ["A"], {"answerable": False}, "should_decline", set()),
        ("B", ["B"], {"expected_tools": "track()", "tool_calls": "cancel()"}, "wrong_tool", set()),
        ("A", ["A"], {"reference": None, "expected_tools": "track()", "tool_calls": "track()"}, "ok", {"faithfulness"}),
    ],
)
def test_only_the_verdicts_that_it_rests_on_make_it_unsure(answer, contexts, more, diagnosis, rests_on):
    doubts = ("nothing", *VERDICTS)
    rows = [case(answer, contexts, doubted, **more) for doubted in doubts]
    report = chidu.evaluate(rows, judge=DoubtingJudge(), metrics=[*VERDICTS, "tool_recall"])
    assert {doubted for doubted, it in zip(doubts, report, strict=True) if it.diagnosis_unsure} == rests_on
    assert (report.diagnoses, report.unsure_diagnoses) == ({diagnosis: 4}, {diagnosis: len(rests_on)})


def test_a_doubt_counts_where_no_score_shows_it():
    rows = [case("B", ["B"], "context_recall"), case("B", ["B"])]
    chidu.evaluate(rows, judge=DoubtingJudge(), metrics=["correctness", "context_precision"], name="run")
    assert [it["question"] for it in chidu_json("show", "run", "--unsure")["cases"]] == ["Doubt context_recall?"]


@pytest.fixture
def runs():
    """In `after`, two of three misses are unsure, and so is the one right answer."""
    right = case("A", ["A"], "correctness again", id="right")
    for name, text in (("before", "A"), ("after", "B")):
        rows = [*(case(text, [text], doubted, id=doubted) for doubted in VERDICTS), right]
        chidu.evaluate(rows, judge=DoubtingJudge(), metrics=VERDICTS, name=name)


def words_in(page):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page)).replace("\\", "").split())


@pytest.mark.parametrize(
    ("lang", "marked", "counted", "heading"),
    [
        ("en", "retrieval_miss (unsure)", "3, 2 of them unsure", "1 of 4 ok, 1 of them unsure"),
        ("zh", "检索遗漏（存疑）", "3，其中 2 条存疑", "1 条正常，其中 1 条存疑"),
    ],
)
def test_reports_mark_and_count_it(runs, lang, marked, counted, heading):
    report, comparison = chidu.load_report("after", lang=lang), chidu.compare("before", "after", lang=lang)
    report.save("run.html"), report.save("run.md"), comparison.save("both.html")
    run_page, markdown, both_page = (
        words_in(Path(it).read_text("utf-8")) for it in ("run.html", "run.md", "both.html")
    )
    for shown in (repr(report), run_page, markdown):
        assert (shown.count(marked), counted in shown, heading in shown) == (2, True, True)
    assert repr(comparison).count(marked) == both_page.count(marked) == 2
    assert counted in both_page


def test_json_and_tables_have_it(runs):
    shown = chidu_json("show", "after")
    assert shown["diagnoses"] == {"retrieval_miss": 3, "ok": 1}
    assert shown["unsure_diagnoses"] == {"retrieval_miss": 2, "ok": 1}
    assert [it["diagnosis_unsure"] for it in shown["cases"]] == [True, True, False, True]

    chidu_cli("show", "after", "--report", "run.csv", "--report", "run.xlsx", "--report", "run.xml")
    rows = csv.DictReader(Path("run.csv").read_text("utf-8-sig").splitlines(keepends=True))
    assert [it["diagnosis_unsure"].lower() for it in rows] == ["true", "true", "false", "true"]
    columns = {title: cells for title, *cells in zip(*openpyxl.load_workbook("run.xlsx").active.values, strict=True)}
    assert columns["diagnosis_unsure"] == [True, True, False, True]
    assert 'message="retrieval_miss (unsure):' in Path("run.xml").read_text("utf-8")

    changes = {it["id"]: it for it in chidu.compare("before", "after").to_records()}
    assert [changes["context_recall"][f"{it}_diagnosis_unsure"] for it in ("baseline", "candidate")] == [False, True]


def test_the_workbench_marks_and_counts_it(runs, server):
    def page(address, **parameters):
        return words_in(server.get(address, params=parameters).raise_for_status().text)

    marked = "Retrieval miss (unsure)"
    assert page("/run", name="after").count(marked) == 2
    assert "Retrieval miss 3 2 of them unsure" in page("/run", name="after")
    assert marked in page("/case", run="after", id="context_recall")
    assert marked not in page("/case", run="after", id="faithfulness")
    compared = page("/compare", baseline="before", candidate="after")
    assert (compared.count(marked), "3, 2 of them unsure" in compared) == (2, True)


def test_a_failing_pytest_test_marks_it():
    write_rows("cases.jsonl", [{"question": "Doubt correctness?", "reference": "A"}])
    write("pytest.ini", f"[pytest]\npythonpath = {Path(__file__).parent} {Path(__file__).parents[1]}\n")
    write("test_bot.py", MARKED_TEST)
    command = [sys.executable, "-m", "pytest", "--disable-plugin-autoload", "--assert=plain", "-p", "chidu"]
    shown = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=180).stdout
    assert "Diagnosis: wrong_answer (unsure)" in shown

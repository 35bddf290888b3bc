import csv
import html
import os
import re
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from support import CHIDU, chidu_cli, numbered_cases, run_of, write, write_rows

import chidu
from chidu.report.change_card import marked_pair
from chidu.report.document import Column, Document, Table, Text
from chidu.report.markdown import as_markdown

HOSTILE = "=1+1 </style><script>alert(1)</script><img src=x> | **b** [a](http://x.test) @team ]]> \x1b[31m {{ 7*7 }}"


@pytest.fixture
def results():
    def extra(n):
        return {"id": f"{HOSTILE[:40]}{n}", "question": HOSTILE, "tags": [HOSTILE], "contexts": [HOSTILE]}

    before = run_of("<i>a</i>", range(1, 5), 5, extra=extra)
    after = run_of("<b>|b", [0, 3, 4], 5, extra=lambda n: extra(n) | ({"response": HOSTILE} if n == 1 else {}))
    return {"run": after, "compare": chidu.compare(before, after), "gate": chidu.gate(after, baseline=before)}


@pytest.mark.parametrize("kind", ["run", "compare", "gate"])
def test_a_page_loads_nothing_runs_nothing_and_shows_text_as_text(page, results, kind):
    results[kind].save("report.html")
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.goto(Path("report.html").resolve().as_uri())
    assert HOSTILE in page.inner_text("main")
    assert (page.locator("script, img, a, b, i").count(), len(requested)) == (0, 1)


def test_the_page_has_charts_and_filters_regressions(page, results):
    results["compare"].save("report.html")
    page.goto(Path("report.html").resolve().as_uri())
    assert page.locator("svg .span").count() >= len(results["compare"].metrics) - 1
    assert page.locator("article:visible").count() == 5
    page.get_by_text("Regressed 2").first.click()
    assert page.locator("article:visible").count() == 2
    assert page.locator("article:visible ins").all_inner_texts() == ["nothing"]


def test_the_page_filters_unsure_verdicts(page):
    asked = {"question": "Who leads the team?", "reference": "Professor Anna Weiss"}
    rows = [asked | {"response": it} for it in ("Professor Anna Weiss", "Professor Anna Schmidt", "I do not know.")]
    chidu.evaluate(rows, metrics=["correctness"], judge="rules").save("report.html")
    page.goto(Path("report.html").resolve().as_uri())
    assert page.locator("article:visible").count() == 3
    page.locator("nav").get_by_text("unsure 1").click()
    (shown,) = page.locator("article:visible").all_inner_texts()
    assert "Schmidt" in shown


@pytest.mark.parametrize(("kind", "tests", "failures"), [("run", 5, 5), ("compare", 13, 2), ("gate", 9, 0)])
def test_junit(results, kind, tests, failures):
    results[kind].save("junit.xml")
    suite = ElementTree.parse("junit.xml").find("testsuite")
    assert (int(suite.get("tests")), int(suite.get("failures"))) == (tests, failures)
    assert (len(suite.findall("testcase")), len(suite.findall("*/failure"))) == (tests, failures)


@pytest.mark.parametrize("kind", ["run", "compare"])
def test_no_cell_is_a_formula(results, kind):
    results[kind].save("r.xlsx"), results[kind].save("r.csv")
    cells = [cell for row in openpyxl.load_workbook("r.xlsx").active.iter_rows() for cell in row]
    assert ("f" in {cell.data_type for cell in cells}, cells[-1].row) == (False, 6)
    assert Path("r.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    with Path("r.csv").open(encoding="utf-8-sig", newline="") as file:
        assert {row["question"] for row in csv.DictReader(file)} == {f"'{HOSTILE}"}


def test_a_huge_answer_fits_a_spreadsheet_and_a_pull_request():
    report = run_of("a", [], 12, extra=lambda n: {"response": "😀" * 40_000, "id": f"{n}" * 30_000})
    report.save("r.xlsx"), report.save("r.md")
    assert len(Path("r.md").read_text(encoding="utf-8")) < 65_536


@given(st.lists(st.sampled_from([*"\\`*_[]()<>|~&#-+=!:/ \n1.a中$@", "&amp;", "    ", "---", "http://x.test"])))
def test_markdown_shows_any_text_as_it_is(pieces):
    text = "".join(pieces)
    source = as_markdown(Document("t", "en", [Text(f"{text}."), Table([Column("c")], [[f"{text}."]])]))
    rendered = MarkdownIt("gfm-like", {"linkify": False}).render(source)
    assert set(re.findall(r"<(\w+)", rendered)) <= {"h2", "p", "br", "table", "thead", "tbody", "tr", "th", "td"}
    for shown in re.findall(r"<(?:p|td)>(.*?)</(?:p|td)>", rendered, re.DOTALL):
        assert html.unescape(shown.replace("<br>", "\n")).replace("\u200b", "").strip() == f"{text}.".strip()
    assert not re.search(r"@\w|://|#\d", source)


def test_chinese_is_diffed_by_character_and_english_by_word():
    def marks(before, after):
        return [[part.text for part in side.parts if part.tone != "plain"] for side in marked_pair(before, after)]

    assert marks("退货期限是十五天。", "退货期限是五天。") == [["十"], []]
    assert marks("Returns take fifteen days.", "Returns take fifty days.") == [["fifteen"], ["fifty"]]
    assert marks("Sorry, no idea", "Twelve months from purchase") == [[], []]


@given(st.text(), st.text())
def test_a_diff_loses_no_text(before, after):
    assert ["".join(part.text for part in side.parts) for side in marked_pair(before, after)] == [before, after]


def test_the_commands_write_reports_and_check_the_name_before_any_work():
    write_rows("cases.jsonl", numbered_cases(2)), write("bot.py", "def answer(question): return 'thing1'")
    run = ["run", "cases.jsonl", "--target", "bot.py:answer", "--judge", "rules", "--name", "a"]
    for bad in ("r.pdf", "bot.py/new/r.html"):
        assert bad in chidu_cli(*run, "--report", bad, expect=2).stderr
    (
        chidu_cli(*run, "--report", "1.html", "--report", "2.xml"),
        chidu_cli("show", "a", "--report", "3.md", "--lang", "zh"),
    )
    chidu_cli("compare", "a", "a", "--report", "4.xlsx"), chidu_cli("export", "a", "5.csv")
    assert len(list(Path().glob("[1-5].*"))) == 5
    assert chidu_cli("export", "a", "evals/new/a.json", "--lang", "zh").stderr == "已写入 evals/new/a.json\n"
    assert chidu.gate("a", baseline="evals/new/a.json")
    assert "置信区间" in Path("3.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["gate", "a", "--min", "correctness=0.5"], 0),
        (["gate", "a", "--min", "correctness=0.5", "--json"], 0),
        (["gate", "a", "--min", "correctness=1"], 1),
        (["run", "cases.csv", "--judge", "rules"], 0),
    ],
)
def test_a_closed_pipe_changes_no_exit_status_and_loses_no_report(arguments, status):
    run_of("a", [0], size=2), write("cases.csv", "question,reference,response\nDays?,15,15\n")
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as pipe:
        done = subprocess.run([*CHIDU, *arguments, "--report", "r.md"], stdout=pipe, stderr=pipe, timeout=180)
    assert (done.returncode, Path("r.md").exists()) == (status, True)

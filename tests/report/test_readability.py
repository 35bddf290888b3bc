"""What a reader needs beside the figures: names they know, counts that add up, and their own language."""

import io
import re
from pathlib import Path

import openpyxl
import pytest
from support import LiteralJudge, chidu_cli, run_of, write

import chidu
from chidu.analysis.diagnosis import DIAGNOSES
from chidu.models.case import Case
from chidu.report import plain_names


def shown(result):
    result.show(page := io.StringIO())
    return page.getvalue()


def sheet_run(name, answers, **options):
    rows = [
        {"序号": 11 + n, "问题": f"第{n}题？", "标准答案": "对", "实际回答": answer, "备注": "=1+1", "latency": [n]}
        for n, answer in enumerate(answers)
    ]
    return chidu.evaluate(rows, name=name, judge=LiteralJudge(), **options)


def test_a_list_longer_than_the_verdicts_count_says_why():
    before = run_of("a", range(4), size=4, extra=lambda n: {"contexts": [f"It is thing{n}."]})
    after = run_of("b", range(1, 4), size=4, extra=lambda n: {"contexts": ["Closed."]})
    said = shown(comparison := chidu.compare(before, after))
    assert "1 regressed" in said
    assert "Regressed (4)\nThis list covers every metric: first the 1 that moved so on correctness, then 3 " in said
    comparison.save("c.html")
    assert "then 3 that did on others" in Path("c.html").read_text(encoding="utf-8")


def test_the_drop_that_may_be_missed_is_told_from_the_interval():
    comparison = chidu.compare(run_of("a", range(10)), run_of("b", range(1, 11)), lang="zh")
    change = comparison.metrics["correctness"]
    now, later = comparison.to_dict()["summary"].split("至于今后")
    assert f"[{change.low:.2f}, {change.high:.2f}]" in now
    assert f"{change.detectable_drop:.2f}" in later


@pytest.mark.parametrize("lang", ["en", "zh"])
def test_no_metrics_name_is_broken_at_80_columns(monkeypatch, lang):
    monkeypatch.setenv("COLUMNS", "80")
    before = run_of("a", range(18), extra=lambda n: {"contexts": [f"It is thing{n}."]})
    after = run_of("b", range(15), extra=lambda n: {"contexts": ["Closed."]})
    comparison = chidu.compare(before, after, lang=lang)
    assert "context_precision" in comparison.metrics
    assert all(re.search(rf"^{name} +\d", shown(comparison), re.MULTILINE) for name in comparison.metrics)


def test_cases_go_by_their_sheets_numbers():
    before, after = sheet_run("a", "对对对"), sheet_run("b", "对错")
    digest = after.cases[1].trial.case.id
    assert f"序号 12 · {digest}" in shown(after)
    assert "only in the baseline: 序号 13" in shown(chidu.compare(before, after))
    assert "regressed on correctness: 序号 12." in shown(chidu.gate("b", baseline="a"))
    assert digest in chidu_cli("show", "b", "--case", 12).stdout
    assert "序号" not in shown(run_of("c", [], size=1, extra=lambda n: {"序号": 5}))


def test_a_spreadsheet_report_ends_with_the_sheets_own_columns():
    before, after = sheet_run("a", "对对"), sheet_run("b", "对错")
    for result, numbers in ((after, [11, 12]), (chidu.compare(before, after), [12, 11])):
        result.save("r.xlsx")
        sheet = openpyxl.load_workbook("r.xlsx").active
        columns = {heading: cells for heading, *cells in zip(*sheet.values, strict=True)}
        assert [it for it in columns if it != "not_recorded"][:-3] == list(result.to_records()[0])
        assert (columns["序号"], columns["备注"]) == (numbers, ["=1+1"] * 2)
        assert all(cell.data_type != "f" for row in sheet for cell in row)
    after.save("r.csv")
    assert '"metadata.latency"' in Path("r.csv").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", ["r.csv", "r.xlsx"])
def test_a_table_of_results_scored_again_still_tells_unreported_chunks_from_none(name):
    said = {"question": "When do you open?", "answer": "At 9."}
    options = {"judge": LiteralJudge(), "metrics": "faithfulness"}
    cases = [said | {"id": "unreported"}, said | {"id": "none", "contexts": []}]
    chidu.evaluate(cases, **options).save(name)
    assert [it.scores["faithfulness"].value for it in chidu.evaluate(name, **options)] == [None, 0]


def test_chinese_reports_gloss_names_and_their_data_does_not():
    report = sheet_run("a", "对错", lang="zh")
    report.save("r.html")
    assert re.search("correctness +正确性", shown(report))
    assert all(
        it in Path("r.html").read_text(encoding="utf-8") for it in ("正确性", "ok 正常", "wrong_answer 回答错误")
    )
    assert [it["diagnosis"] for it in report.to_records()] == ["ok", "wrong_answer"]
    assert "正确性" not in shown(chidu.load_report("a", lang="en"))
    assert DIAGNOSES.keys() <= plain_names.DIAGNOSES.keys()


def test_a_diff_names_fields_in_the_reports_language():
    for rows in ("Old?,Yes\n", "Old?,No\nNew?,Yes\n"):
        chidu_cli("dataset", "import", write("faq.csv", "question,reference\n" + rows))
    said = chidu_cli("dataset", "diff", "faq", "--lang", "zh").stdout
    assert (said.count("问题"), said.count("参考答案"), "references" in said) == (2, 2, False)
    assert Case.model_fields.keys() <= plain_names.TERMS.keys()

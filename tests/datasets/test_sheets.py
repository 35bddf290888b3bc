"""Workbooks of several sheets, and files that are not what their extension says."""

import re
import shlex
from pathlib import Path

import pytest
import xlwt
from support import chidu_cli

from chidu.datasets.errors import LeftOut
from chidu.datasets.labels import read_labels
from chidu.datasets.reading import read_cases, read_columns

BOTH_FORMATS = pytest.mark.parametrize("path", ["a.xlsx", "a.xls"])
BILLING = ["编号|问题|标准答案|标签|标注", "1|能开发票吗？|能|常见|是"]
DELIVERY = ["Delivery", "Label|Answer|Question|ID", "|Three days|How long?|1", "no|Free|How much?|2"]


@BOTH_FORMATS
def test_every_sheet_of_cases_is_read_with_its_name_as_a_tag(book, path):
    sheets = {
        "Read me": ["How to use this file", "问题|填写用户的原话", "标准答案|填写正确的回答"],
        "发票, 收据": BILLING,
        "Blank": [],
        "Unused": BILLING[:1],
        "Delivery": DELIVERY,
        "Old": BILLING,
        "Totals": ["Sheet|A|B", "Delivery|1|1"],
    }
    whole = read_cases(book(path, sheets, hidden=["Old"]), left_out=(left_out := LeftOut()))
    assert [(case.id, case.references, case.answer, case.tags) for case in whole.cases] == [
        ("发票, 收据/1", ("能",), None, ("发票, 收据", "常见")),
        ("Delivery/1", ("Three days",), None, ("Delivery",)),
        ("Delivery/2", ("Free",), None, ("Delivery",)),
    ]
    skipped = {f"sheet '{name}'" for name in ("Read me", "Blank", "Unused", "Old", "Totals")}
    assert {it.place.en for it in left_out.rows} == {*skipped, "sheet 'Delivery', row 1"}
    assert all(any(place in note.en for note in whole.notes) for place in skipped)
    assert [(it.row, it.id) for it in read_labels(path, None, None)] == [(0, "发票, 收据/1"), (2, "Delivery/2")]
    fields = {column.name: column.field for column in read_columns(Path(path), {}, None, None)}
    assert (fields["标准答案"], fields["Answer"]) == ("reference", "reference")


@BOTH_FORMATS
def test_choosing_sheets(read, refusal, book, path):
    book(
        path, {"Billing": BILLING, "Delivery": DELIVERY, "Old": ["id|问题", "x|能退吗？"], "Blank": []}, hidden=["Old"]
    )
    assert [(case.id, case.tags) for case in read(path, sheet="delivery")] == [("1", ()), ("2", ())]
    chosen = read(path, sheet=["Old", "Billing", "old"])
    assert [(case.id, case.tags[0]) for case in chosen] == [("1", "Billing"), ("x", "Old")]
    assert "'Billing', 'Delivery'" in refusal(path, sheet=["Billing", "Returns"])
    assert "'Blank' is empty" in refusal(path, sheet="Blank")
    chidu_cli("dataset", "import", path, "--name", "faq", "--sheet", "Billing", "--sheet", "Old")
    chidu_cli("dataset", "export", "faq", "out.xlsx")
    assert read("out.xlsx") == chosen


def test_answers_that_may_be_references_on_every_sheet(book):
    cases = read_cases(book("a.xlsx", {"One": ["问题|答案", "甲？|一"], "Two": ["Answer|Question", "二|乙？"]}))
    assert [case.references for case in cases.with_references()] == [("一",), ("二",)]


@BOTH_FORMATS
def test_the_remedies_work(read, refusal, book, path):
    book(path, {"Billing": BILLING, "Calls": ["原话|标准答案", "能退吗？|能"]})
    assert re.search("sheet 'Calls': no question column.*--column question=NAME.*--sheet", refusal(path))
    assert len(read(path, columns={"question": "原话"})) == 2
    assert len(read(path, sheet="Billing")) == 1
    assert "no such column" in refusal(path, columns={"question": "原话", "tags": "类别"})

    book(path, {"One": ["原话|话术", "甲？|一"], "Two": ["原话|话术", "乙？|二"]})
    assert "--column question=NAME" in refusal(path)
    assert len(read(path, columns={"question": "原话"})) == 2

    book(path, {"Blank": [], "Old": BILLING}, hidden=["Old"])
    assert "--sheet: 'Old'" in refusal(path)
    assert len(read(path, sheet="Old")) == 1

    book(path, ["Question|Gold answer|Expected answer", "Why?|Because|So"])
    (choice,) = shlex.split(refusal(path).partition("--column ")[2])
    assert read(path, columns=dict([choice.split("=")]))[0].references == ("Because",)


@BOTH_FORMATS
def test_an_error_names_its_sheet(refusal, book, path):
    book(path, {"Billing": BILLING, "Orders": ["问题|标准答案", ["单号？", 202601010000000123]]})
    assert re.search("sheet 'Orders', row 2, column '标准答案'.*rounded", refusal(path))


def test_merged_hidden_and_failed_cells_of_an_xls_file(read, notes, refusal):
    sheet = (workbook := xlwt.Workbook()).add_sheet("One")
    for row, cells in enumerate([("问题", "check"), ("甲？",), ("乙？",)]):
        for column, cell in enumerate(cells):
            sheet.write(row, column, cell)
    sheet.write(0, 2, "标签")
    sheet.write_merge(1, 2, 2, 2, "售后")
    sheet.row(1).set_cell_error(1, "#DIV/0!")
    sheet.row(2).hidden = True
    workbook.save("a.xls")
    assert [(case.tags, case.metadata) for case in read("a.xls")] == [
        (("售后",), {"check": "#DIV/0!"}),
        (("售后",), {}),
    ]
    assert "Hidden" in notes("a.xls")
    assert "#DIV/0!" in refusal("a.xls", columns={"reference": "check"})


def test_a_file_is_read_as_what_it_is(read, refusal, book, save):
    expected = read(book("a.xlsx", BILLING))
    assert read(save("b.xls", Path("a.xlsx").read_bytes())) == expected
    assert read(save("b.xlsx", Path(book("a.xls", BILLING)).read_bytes())) == expected
    assert "Save it again" in refusal(save("b.xls", Path("a.xls").read_bytes()[:900]))
    for encoding in ("gbk", "utf-16", "utf-8-sig"):
        assert read(save("b.xls", "\n".join(BILLING).replace("|", "\t"), encoding)) == expected
        assert "web page" in refusal(save("b.xls", "\n<table><tr><td>问题</td></tr></table>", encoding))
    assert "XML spreadsheet" in refusal(save("b.xls", '<?xml version="1.0"?><Workbook/>'))

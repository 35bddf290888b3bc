import datetime
import zipfile

import openpyxl
import pytest
import xlsxwriter


def with_reference(value):
    book = openpyxl.Workbook()
    book.active.append(["问题", "标准答案"])
    book.active.append(["多少？", value])
    book.save("a.xlsx")
    return "a.xlsx"


@pytest.mark.parametrize(
    ("value", "cause"), [(202601010000000123, "rounded"), ("#DIV/0!", "#DIV/0!"), ("=1+1", "never been calculated")]
)
def test_lost_values_are_refused(refusal, value, cause):
    message = refusal(with_reference(value))
    assert "row 2, column '标准答案'" in message
    assert cause in message


def test_formulas_give_their_stored_result(read, refusal):
    def save(**result):
        with xlsxwriter.Workbook("a.xlsx") as book:
            sheet = book.add_worksheet()
            sheet.write_row(0, 0, ["question", "reference", "check"])
            sheet.write(1, 0, "Sum?")
            sheet.write_formula(1, 1, "=1+1", **result)
            sheet.write_formula(1, 2, "=NA()", value="#N/A")
        return "a.xlsx"

    (case,) = read(save(value=2))
    assert (case.references, case.metadata) == (("2",), {"check": "#N/A"})
    assert "never been calculated" in refusal(save())


def test_a_title_a_two_level_header_and_merged_and_hidden_rows(read, notes):
    with xlsxwriter.Workbook("a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.merge_range("B2:E2", "客服测试集")
        sheet.merge_range("B3:B4", "问题")
        sheet.merge_range("C3:D3", "答案")
        sheet.merge_range("E3:E4", "标签")
        sheet.write_row("C4", ["标准答案", "实际回答"])
        sheet.write_row("B5", ["甲？", "一", "二"])
        sheet.write_row("B6", ["乙？", "三", "四"])
        sheet.merge_range("E5:E7", "售后")
        sheet.set_row(5, options={"hidden": True})
    found = [(case.question, *case.references, case.answer, *case.tags) for case in read("a.xlsx")]
    assert found == [("甲？", "一", "二", "售后"), ("乙？", "三", "四", "售后")]
    assert all(word in notes("a.xlsx") for word in ("merged", "Hidden", "above the header"))


def test_strict_open_xml_reads_like_the_usual_format(read):
    usual, strict = b"http://schemas.openxmlformats.org/", b"http://purl.oclc.org/ooxml/"
    changes = {
        usual + b"spreadsheetml/2006/main": strict + b"spreadsheetml/main",
        usual + b"officeDocument/2006/relationships": strict + b"officeDocument/relationships",
        b"<workbook ": b'<workbook conformance="strict" ',
        b"<workbookPr/": b'<workbookPr dateCompatibility="0"/',
    }
    book = openpyxl.Workbook(iso_dates=True)
    for row in (
        ["问题", "标准答案"],
        ["哪天？", datetime.date(2024, 3, 5)],
        ["Where?", f"{strict.decode()}spreadsheetml/main"],
    ):
        book.active.append(row)
    book.save("a.xlsx")
    with zipfile.ZipFile("a.xlsx") as source, zipfile.ZipFile("strict.xlsx", "w") as copy:
        for name in source.namelist():
            part = source.read(name)
            for old, new in changes.items():
                part = part.replace(old, new)
            copy.writestr(name, part)
    assert read("strict.xlsx") == read("a.xlsx")
    assert read("strict.xlsx")[0].references == ("2024-03-05",)

import datetime
import zipfile

import openpyxl
import pandas as pd
import pytest
import xlsxwriter


def with_reference(value, number_format="General"):
    book = openpyxl.Workbook()
    book.active.append(["问题", "标准答案"])
    book.active.append(["多少？", value])
    book.active["B2"].number_format = number_format
    book.save("a.xlsx")
    return "a.xlsx"


@pytest.mark.parametrize(
    ("value", "number_format", "text"),
    [
        (15.0, "General", "15"),
        (0.1 + 0.2, "General", "0.3"),
        (0.00001, "General", "0.00001"),
        (123456789012345, "General", "123456789012345"),
        (3.14159, "0.00", "3.14159"),
        (0.07, "0%", "7%"),
        (0.1255, "0.0%", "12.55%"),
        (1, "0.00%", "100%"),
        (15, '0"%"', "15"),
        (7, "000", "007"),
        ("202601010000000123", "@", "202601010000000123"),
        (True, "General", "TRUE"),
        (datetime.datetime(2024, 3, 5), "m/d/yy", "2024-03-05"),
        (datetime.datetime(2024, 3, 5), 'yyyy"年"m"月"d"日"', "2024-03-05"),
        (datetime.datetime(2024, 3, 5, 9, 30), "m/d/yy h:mm", "2024-03-05 9:30"),
        (datetime.time(9, 30), "h:mm", "9:30"),
        (datetime.time(9, 30), "hh:mm;@", "09:30"),
        (datetime.time(9, 30), "h:mm:ss", "9:30:00"),
        (datetime.time(9, 30, 15), "h:mm", "9:30:15"),
        (datetime.time(0, 5), "h:mm AM/PM", "12:05 AM"),
        (datetime.time(18, 30), "[$-409]h:mm AM/PM", "6:30 PM"),
        (datetime.time(9, 30), 'h"时"mm"分"', "9:30"),
        (datetime.time(0, 4, 30), "mm:ss", "04:30"),
        (datetime.timedelta(hours=36), "[h]:mm", "36:00"),
        (datetime.timedelta(hours=36), "[h]:mm:ss", "36:00:00"),
    ],
)
def test_cells_read_as_what_they_mean(read, value, number_format, text):
    assert read(with_reference(value, number_format))[0].references == (text,)


@pytest.mark.parametrize(
    ("value", "cause"), [(202601010000000123, "rounded"), ("#DIV/0!", "#DIV/0!"), ("=1+1", "never been calculated")]
)
def test_lost_values_are_refused(refusal, value, cause):
    message = refusal(with_reference(value))
    assert "row 2, column '标准答案'" in message
    assert cause in message


@pytest.mark.parametrize("from_1904", [False, True])
def test_chinese_built_in_date_formats(read, from_1904):
    with xlsxwriter.Workbook("a.xlsx", {"date_1904": from_1904}) as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["问题", "哪天？"])
        sheet.write(0, 1, "标准答案")
        sheet.write_datetime(1, 1, datetime.date(2024, 3, 5), book.add_format({"num_format": 31}))
    assert read("a.xlsx")[0].references == ("2024-03-05",)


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


def test_choosing_a_sheet(read, refusal):
    def save(**sheets):
        with pd.ExcelWriter("a.xlsx") as book:
            for name, columns in sheets.items():
                pd.DataFrame(columns).to_excel(book, sheet_name=name)
        return "a.xlsx"

    (case,) = read(save(Empty={}, About={"Author": ["me"]}, Cases={"问题": ["甲？"]}))
    assert (case.question, case.metadata) == ("甲？", {})
    path = save(One={"问题": ["甲？"]}, Two={"问题": ["乙？"]})
    assert "'One', 'Two'. Choose one with --sheet" in refusal(path)
    assert read(path, sheet="two")[0].question == "乙？"
    assert "'One', 'Two'" in refusal(path, sheet="Three")
    assert "empty" in refusal(save(Empty={}))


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

import re
from decimal import ROUND_HALF_UP, Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chidu.datasets.number_formats import shown

DAY = 45825  # Tuesday, 17 June 2025
EVENING = (19 * 3600 + 5 * 60 + 45) / 86400
ACCOUNTING = '_ "¥"* #,##0.00_ ;_ "¥"* \\-#,##0.00_ ;_ "¥"* "-"??_ ;_ @_ '
SHOWN = [
    (15.0, "General", "15"),
    (0.1 + 0.2, "General", "0.3"),
    (0.00001, "General", "0.00001"),
    (123456789012345, "General", "123456789012345"),
    (8613912345678, 'General"号"', "8613912345678号"),
    (-2.75, 'General"米"', "-2.75米"),
    (8613912345678, "@", "8613912345678"),
    ("202601010000000123", "@", "202601010000000123"),
    ("七", '"第"@"条"', "第七条"),
    ("a  b", ACCOUNTING, "a  b"),
    (True, "General", "TRUE"),
    (80, '0"万元"', "80万元"),
    (2.3, "0.00", "2.30"),
    (2.675, "0.00", "2.68"),
    (6, '0.##"元"', "6元"),
    (6.05, '0.##"元"', "6.05元"),
    (0.06, "0.##%", "6%"),
    (0.1255, "0.0%", "12.6%"),
    (12, '0"%"', "12%"),
    (7, '"Q"000', "Q007"),
    (13912345678, "000-0000-0000", "139-1234-5678"),
    (2499, "[$¥-804]#,##0.00", "¥2,499.00"),
    (2499, "[$-804]#,##0", "2,499"),
    (2499.5, ACCOUNTING, "¥2,499.50"),
    (0, ACCOUNTING, "0"),
    (-8, "#,##0_);[Red](#,##0)", "(8)"),
    (-8, 44, "$(8.00)"),
    (234567, '0\\.0,"万"', "23.5万"),
    (2.75, "# ??/??", "2 3/4"),
    (202506, '0000"/"00', "2025/06"),
    (6.02e23, "0.00E+00", "6.02E+23"),
    (0, '[=1]"是";[=0]"否"', "否"),
    (4, '[=1]"是";[=0]"否"', "4"),
    (-4, '[>=100]0"+";0"分"', "-4分"),
    (42, ";;;", "42"),
    ("secret", ";;;", "secret"),
    (1024, "[DBNum1][$-804]General", "一千零二十四"),
    (1024, "[DBNum1]0", "一〇二四"),
    (36.25, '[DBNum2][$-804]General"元"', "叁拾陆.贰伍元"),
    (DAY, '[DBNum1][$-804]yyyy"年"m"月"d"日";@', "二〇二五年六月十七日"),
    (DAY, "[$-1E000804]m\\月d\\日", "六月十七日"),
    (DAY, 14, "2025-06-17"),
    (DAY + EVENING, 22, "2025-06-17 19:05"),
    (DAY, "[$-F800]dddd\\,\\ mmmm\\ dd\\,\\ yyyy", "2025-06-17"),
    (DAY, 31, "2025年6月17日"),
    (DAY, 57, "2025年6月"),
    (DAY, 58, "6月17日"),
    (EVENING, 32, "19时05分"),
    (EVENING, 56, "下午7时05分45秒"),
    (DAY, "yyyy.mm.dd", "2025.06.17"),
    (DAY, "[$-409]mmmm d, yyyy", "June 17, 2025"),
    (DAY, "[$-804]aaaa;@", "星期二"),
    (DAY, 'm/d"周"aaa', "6/17周二"),
    (DAY, "[$-804]mmmm dddd", "六月 星期二"),
    (DAY, '[$-404]e"年"', "114年"),
    (EVENING, "h:mm AM/PM", "7:05 PM"),
    (9.75 / 24, 'h"点"', "9点"),
    (90.7 / 86400, 47, "01:30.7"),
    (1.5, "[h]:mm", "36:00"),
    (3, '[h]"小时"', "72小时"),
    (13912345678, "yyyy-mm-dd", "13912345678"),
]


@pytest.mark.parametrize("path", ["a.xlsx", "a.xls"])
def test_a_cell_is_what_excel_shows(read, book, path):
    cells = [(value, code) for value, code, _ in SHOWN]
    cases = read(book(path, ["question|reference|remark", *([f"q{n}", it, it] for n, it in enumerate(cells))]))
    assert [(*cell, *case.references) for cell, case in zip(cells, cases, strict=True)] == SHOWN
    assert [case.metadata["remark"] for case in cases] == [text for *_, text in SHOWN]


@pytest.mark.parametrize("path", ["a.xlsx", "a.xls"])
def test_ids_and_dates_from_1904(read, book, path):
    (case,) = read(book(path, ["id|问题|标准答案", [(1.1, "0.00"), "哪天？", (DAY - 1462, 31)]], from_1904=True))
    assert (case.id, case.references) == ("1.10", ("2025年6月17日",))


@given(st.integers(-(10**12), 10**12), st.sampled_from(["0.00", "#,##0.00", '"¥"0.##"元"', '[>9]0.00"件";0.00']))
def test_the_number_shown_is_the_number_rounded(thousandths, code):
    rounded = (Decimal(thousandths) / 1000).quantize(Decimal("0.01"), ROUND_HALF_UP)
    assert Decimal(re.sub(r"[^\d.-]", "", shown(thousandths / 1000, code, False))) == rounded


PARTS = [*'0#?.,%;@"\\_*/[] ymdhse', "aaa", "General", "AM/PM", "E+0", "[h]", "[>1]", "[DBNum1]", "[$-804]", "年"]


@given(st.floats(-1e14, 1e14), st.lists(st.sampled_from(PARTS), max_size=8).map("".join))
def test_no_format_loses_a_number(value, code):
    assert shown(value, code, False).strip()


def test_the_escape_of_chinese_excel():
    assert shown(987654, '0!.0,"万"', False) == shown(987654, '0\\.0,"万"', False) == "98.8万"
    assert shown(5, '0"0!.0"', False) == "50!.0"


@pytest.mark.parametrize("path", ["a.xlsx", "a.xls"])
@pytest.mark.parametrize(("code", "as_id"), [("#,##0", "7654321"), ("#,##0.00", "7654321"), ('"D"#,##0', "D7654321")])
def test_a_number_is_one_item_and_an_id_has_no_separators(read, book, path, code, as_id):
    header = ["question", "id", "relevant_ids", "context_ids", "tags", "reference"]
    (case,) = read(book(path, [header, ["When?", *[(7654321, code)] * 5]]))
    assert (case.id, case.relevant_ids, [it.id for it in case.contexts]) == (as_id, (as_id,), [as_id])
    assert case.tags == case.references == (shown(7654321, code, False),)

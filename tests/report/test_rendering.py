import pandas as pd
import pytest
from rich.cells import cell_len
from support import LiteralJudge

import chidu
from chidu.config import choose_language
from chidu.report import figures

HOSTILE = "[bold red]x[/] :smile: {0} <script>alert(1)</script> \x1b[2J"


def report_of(**options):
    rows = [{"question": f"问题{n}", "reference": "甲", "answer": "乙", "contexts": ["乙"]} for n in range(3)]
    rows.insert(0, {"question": HOSTILE, "reference": "甲", "answer": "乙", "contexts": ["甲"]})
    return chidu.evaluate(rows, judge=LiteralJudge(), name="<b>{run}[/]", **options)


def test_failures_come_largest_group_first_with_the_fix_and_the_judges_reason():
    text = repr(report_of())
    assert text.index("retrieval_miss") < text.index("generation_error") < text.index("Worst cases")
    assert "larger k" in text
    assert "compared literally" in text


def test_chinese_columns_line_up():
    lines = repr(report_of(lang="zh")).splitlines()
    header = next(line for line in lines if line.startswith("指标"))
    rows = lines[lines.index(header) + 1 :][:7]
    assert {cell_len(row[: row.index("4 已评")]) for row in rows} == {cell_len(header[: header.index("数量")])}


def test_users_text_stays_text():
    report = report_of()
    assert HOSTILE.replace("\x1b", "\\x1b") in repr(report)
    assert repr(report).startswith("<b>{run}[/]")
    assert "<script>" not in report._repr_html_()
    assert "&lt;script&gt;alert(1)" in report._repr_html_()


def test_records_make_a_data_frame():
    frame = pd.DataFrame(report_of().to_records())
    assert frame["faithfulness"].tolist() == [0, 1, 1, 1]
    assert frame["diagnosis"][0] == "generation_error"


@pytest.mark.parametrize(("value", "text"), [(0.999, ">0.99"), (1, "1.00"), (0.001, "<0.01"), (0, "0.00"), (None, "-")])
def test_rounding_never_shows_a_perfect_score_that_is_not(value, text):
    assert figures.fraction(value) == text


def test_the_language_follows_the_locale(monkeypatch):
    assert choose_language(None) == "en"
    monkeypatch.setenv("LANG", "zh_CN.UTF-8")
    assert (choose_language(None), choose_language("en")) == ("zh", "en")
    monkeypatch.setenv("LC_ALL", "de_DE.UTF-8")
    assert choose_language(None) == "en"
    with pytest.raises(chidu.ChiduError, match="en or zh"):
        choose_language("fr")

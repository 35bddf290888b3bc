import csv

import pandas as pd
import pytest

CLEAN = '问题,标准答案\n保修多久？,一年\n"How much, in all?","He said ""no""\ntwice"\n'
EXPECTED = [("保修多久？", ("一年",)), ("How much, in all?", ('He said "no"\ntwice',))]


def pairs(cases):
    return [(case.question, case.references) for case in cases]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "gb18030", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_encodings(read, save, encoding):
    assert pairs(read(save("a.csv", CLEAN, encoding))) == EXPECTED


@pytest.mark.parametrize(
    ("encoding", "question"),
    [
        ("gb18030", "产品保修多久？"),
        ("big5", "產品保固多久？"),
        ("cp1252", "Is the café’s menu new?"),
        ("utf-8", "保修"),
    ],
)
def test_text_that_first_appears_late_decides_the_encoding(read, save, encoding, question):
    english = "".join(f"What is item {number} of this rather long list for?\n" for number in range(25_000))
    assert read(save("a.csv", f"question\n{english}{question}\n", encoding))[-1].question == question


def test_a_guessed_encoding_is_noted_and_can_be_overridden(read, notes, refusal, save):
    assert "gb18030" in notes(save("a.csv", CLEAN, "gbk"))
    assert "line 1" in refusal("a.csv", encoding="utf-8")
    assert "--encoding" in refusal("a.csv", encoding="hex")
    assert read(save("a.csv", "question\nПривет\n", "cp1251"), encoding="cp1251")[0].question == "Привет"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "sep=,\n" + CLEAN,
        "客服测试集,\n导出时间,2024-03-05\n\n" + CLEAN + ",\n\n",
        "问题\n" + CLEAN,
        "```csv\n" + CLEAN + "```\n\n",
        CLEAN.replace("问题,标准答案", " Question *,Ｇｒｏｕｎｄ Truth"),
        CLEAN.replace("一年\n", "一年\n\ufeff问题,标准答案\n"),
        CLEAN.replace("一年\n", "一年,\n").replace('twice"', 'twice",'),
    ],
)
def test_untidy_files_read_as_the_clean_one(read, save, text):
    assert read(save("a.csv", text)) == read(save("clean.csv", CLEAN))


@pytest.mark.parametrize("name", ["a.csv", "a.TSV", "a.txt"])
@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("index", [True, False])
def test_separators_and_the_index_of_pandas(read, save, name, separator, index):
    pd.read_csv(save("clean.csv", CLEAN)).to_csv(name, sep=separator, index=index)
    assert read(name) == read("clean.csv")


def test_values_stay_as_typed(read, save):
    typed = ["202601010000000123", "007", "1.10", "N/A", "None", "null", "'-' is a sign"]
    cases = read(save("a.csv", "id,question,reference,order\n" + "".join(f"{t},{t},{t},{t}\n" for t in typed)))
    assert [(c.id, c.question, *c.references, c.metadata["order"]) for c in cases] == [(t,) * 4 for t in typed]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('question,reference\nWhy?,ok\n"How?,no\nWhen?,now\n', ["row 3", "quote"]),
        ('question,reference\n"How?,no\nWhen?,"now"\n', ["row 2", "quote"]),
        ('question,reference\n"Two\nlines",ok\nWell, why?,no\n', ["row 3 (line 4)", "3 cells"]),
        ("question,reference\nWhy?,ok\nWell, why?,\n", ["row 3", "3 cells"]),
        ("question,reference\nWell, why?,\nWhy?,ok\n", ["row 2", "3 cells"]),
        ("question,reference,reference\nWhy?,x,y\n", ["row 1", "two columns"]),
        ("question,reference\n,orphan\n", ["row 2", "no question"]),
        ("question,reference\n", ["no cases"]),
        ("\n,\n", ["no cases"]),
        ("", ["empty"]),
        ("标题\n客户原话,类型\n怎么退货,问题\n怎么换货,投诉\n", ["'客户原话', '类型'", "--column question="]),
    ],
)
def test_ambiguous_files_are_refused_with_place_and_cause(refusal, save, text, expected):
    message = refusal(save("a.csv", text))
    assert [part for part in ["a.csv", *expected] if part not in message] == []


def test_values_that_are_column_names_do_not_move_the_header(read, save):
    assert [case.question for case in read(save("a.csv", "question,note\nq,a\nWhy?,b\n"))] == ["q", "Why?"]


def test_repeated_and_missing_headings_lose_nothing(read, save):
    (case,) = read(save("a.csv", "question,note,note,\nWhy?,x,y,z\n"))
    assert case.metadata == {"note": "x", "note (2)": "y", "column 4": "z"}


def test_doubtful_rows_are_noted(notes, save):
    assert "fewer cells" in notes(save("a.csv", "question,reference\nWhy?,first\nsecond line\n"))
    assert "shortened" in notes(save("a.csv", "question,reference\nOrder?,2.02601E+17\n"))


def test_a_long_cell_reads_and_leaves_the_process_as_it_was(read, save):
    before = csv.field_size_limit()
    assert len(read(save("a.csv", "question,answer\nWhy?," + "长" * 2_000_000))[0].answer) == 2_000_000
    assert csv.field_size_limit() == before

"""Headings, headers of several rows and footnotes, in the notation of `conftest.cells_of`."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chidu.datasets.errors import LeftOut
from chidu.datasets.labels import read_labels
from chidu.datasets.reading import read_cases
from chidu.datasets.writing import write_cases

EVERY_FORMAT = pytest.mark.parametrize("path", ["a.xlsx", "a.xls", "a.csv"])
HEADER, FIRST, SECOND = "序号|问题|标准答案", "1|能开发票吗？|能", "2|几天到货？|三天"
BOTH = [("能开发票吗？", "能"), ("几天到货？", "三天")]


def found(cases):
    return [(case.question, *case.references, *case.tags) for case in cases]


@EVERY_FORMAT
@pytest.mark.parametrize(
    "heading",
    ["一、{}|<|<", "{}|<|<", "|{}|<", "一|{}|<", "|（一）{}", "|第1部分 {}", "|Part A: {}", "|【{}】", "|1. {}", "{}"],
)
def test_a_heading_tags_the_rows_under_it(read, book, path, heading):
    rows = [HEADER, heading.format("发票"), FIRST, "", heading.format("物流"), SECOND]
    assert found(read(book(path, rows))) == [(*BOTH[0], "发票"), (*BOTH[1], "物流")]


@pytest.mark.parametrize("path", ["a.xlsx", "a.xls"])
@pytest.mark.parametrize("heading", ["Billing|<", "!Billing"])
def test_only_its_look_marks_a_plain_word_as_a_heading(read, notes, book, path, heading):
    rows = ["Question|Reference", heading, "Can I pay later?|Yes"]
    assert found(read(book(path, rows))) == [("Can I pay later?", "Yes", "Billing")]
    assert found(read(book("a.csv", rows))) == [("Billing",), ("Can I pay later?", "Yes")]
    assert "【】" in notes("a.csv")


@EVERY_FORMAT
def test_a_comment_is_no_heading_and_a_heading_may_have_an_owner(read, book, path):
    rows = ["# Exported today", f"{HEADER}|负责人", FIRST, "二、物流|<|<|甲", SECOND]
    assert found(read(book(path, rows))) == [BOTH[0], (*BOTH[1], "物流")]


@EVERY_FORMAT
def test_nested_headings_and_a_header_for_each_section(read, book, path):
    rows = [
        "一、售前|<|<",
        HEADER,
        "（一）发票|<|<",
        FIRST,
        "（二）物流|<|<",
        SECOND,
        "二、售后|<|<",
        HEADER,
        "3|能退吗？",
    ]
    expected = [(*BOTH[0], "售前", "发票"), (*BOTH[1], "售前", "物流"), ("能退吗？", "售后")]
    assert found(read(book(path, rows))) == expected


@EVERY_FORMAT
@pytest.mark.parametrize(
    "footer",
    [
        ["注：价格以门店为准|<|<"],
        ["|备注：", "|1. 仅限大陆", "|2. 每月更新"],
        ["|Note: prices include tax."],
        ["备注|价格以门店为准|<"],
        ["合计||2", "制表人：甲||审核人：乙"],
        ["|Total|2"],
        ["共 2 题"],
        ["以上内容仅供内部使用。|<|<"],
    ],
)
def test_footnotes_are_left_out_and_named(read, notes, book, path, footer):
    assert found(read(book(path, [HEADER, FIRST, SECOND, "", *footer]))) == BOTH
    assert f"({len(footer)}), as a note or a total" in notes(path)


@EVERY_FORMAT
@pytest.mark.parametrize(
    "rows",
    [
        ["问题|标准答案", "退货流程", "能开发票吗？|能", "垃圾分类", "几天到货？|三天", "你好"],
        ["问题|标准答案", "你们老板是谁？|<", "能开发票吗？|能", "注：我是会员，有折扣吗？"],
        ["问题|标准答案", "Note: my parcel is late", "能开发票吗？|能", "备注：怎么填|写订单号", "合计|满百包邮"],
        ["问题|标准答案", "1. 退货流程", "2. 开票流程|联系客服", "3. 换货流程", "第三章 讲了什么", "几天到货？|三天"],
        ["问题", "一、退货流程", "二、开票流程", "Note: my parcel is late", "几天到货？"],
        ["问题|<|标准答案", "退货流程|<", "开票流程|<|联系客服"],
        ["问题|标准答案", "查询|请提供订单号", "几天到货？|三天"],
        ["问题|标准答案", "我的问题|请讲，我来回答", "几天到货？|三天"],
        ["Question|Reference", "Where do I post a question?|An agent will answer in the forum"],
    ],
)
def test_a_question_is_never_taken_for_layout(read, book, path, rows):
    assert [case.question for case in read(book(path, rows))] == [row.split("|")[0] for row in rows[1:]]


@EVERY_FORMAT
def test_an_answer_without_its_question_is_still_an_error(refusal, book, path):
    assert "row 3: there is no question" in refusal(book(path, [HEADER, FIRST, "||三天", SECOND]))


@EVERY_FORMAT
@pytest.mark.parametrize(
    "header",
    [
        ["序号|问题|答案|<", "||标准答案|出处"],
        ["序号|问题|标准答案|<", "||内容|出处"],
        ["序号|问题|期望|<", "||答案|出处"],
        ["序号|用例|<|<", "|问题|标准答案|出处"],
        ["基本信息|<|期望|<", "序号|问题|答案|出处"],
        ["序号|问题|标准答案|出处", "No.|Question|Answer|Source"],
        ["序号|问题|标准答案|出处", "No.|Question|What we expect|Source"],
        ["序号|问题|标准答案|出处", "|用户提出的问题（必填）|期望得到的回答|选填"],
        ["序号|问题|标准答案|出处", "|例：营业到几点？|例：晚上九点"],
        ["No.|Question|Reference|Source", "|The question as the user asks it|The expected answer|Optional"],
    ],
)
def test_a_header_of_two_rows(read, book, path, header):
    cases = read(book(path, ["评测集|<|<|<", *header, f"{FIRST}|手册", f"{SECOND}|官网"]))
    assert found(cases) == BOTH
    assert [sorted(case.metadata.values()) for case in cases] == [["1", "手册"], ["2", "官网"]]


@EVERY_FORMAT
def test_what_is_left_out_is_collected_and_labels_line_up(book, path):
    header = f"{HEADER}|标注"
    book(path, ["评测集", header, "一、发票|<|<", FIRST, header, "7", f"{SECOND}|否", "注：仅供参考"])
    cases = list(read_cases(path, left_out=(left_out := LeftOut())).cases)
    rows = sorted((it.place.zh[-3], it.excerpt[:4], it.reason.zh[:2]) for it in left_out.rows)
    assert rows == [
        ("1", "评测集", "表头"),
        ("3", "一、发票", "分节"),
        ("5", "序号 |", "重复"),
        ("6", "7", "只有"),
        ("8", "注：仅供", "注释"),
    ]
    (label,) = read_labels(path, None, None)
    assert cases[label.row].question == "几天到货？"


def test_what_is_left_out_is_bounded(book):
    book("a.csv", [HEADER, FIRST, *map(str, range(1500))])
    (note,) = read_cases("a.csv", left_out=(left_out := LeftOut())).notes
    assert (len(left_out.rows), left_out.counts.total()) == (1000, 1500)
    assert "(1500)" in note.en
    assert note.en.endswith("….")


WORDS = st.sampled_from(
    ["一、售后", "注：见上", "合计", "【售后】", "1. 退货", "Question", "售后类", "几天到货？", "必填"]
)


@given(st.lists(st.tuples(WORDS, st.sampled_from(["", "2", "三天"])), min_size=1, max_size=5))
def test_an_export_reads_back_whatever_its_questions_look_like(tmp_path_factory, rows):
    cases = read_cases([{"question": question, "reference": reference} for question, reference in rows])
    write_cases(cases, path := tmp_path_factory.getbasetemp() / "sections.csv")
    assert list(read_cases(path).cases) == list(cases.cases)


@EVERY_FORMAT
@pytest.mark.parametrize(
    ("group", "right", "old"),
    [("答案", "标准", "实际"), ("回复", "参考", "模型"), ("结果", "预期", "实际"), ("Response", "Gold", "Model")],
)
@pytest.mark.parametrize("step", [1, -1])
def test_the_lower_word_qualifies_the_upper(read, book, path, group, right, old, step):
    rows = [
        f"问题|{group}|<",
        "|".join(["", *[right, old][::step]]),
        "|".join(["几天到货？", *["三天", "五天"][::step]]),
    ]
    (case,) = read(book(path, rows))
    assert (case.references, case.answer) == (("三天",), "五天")


@EVERY_FORMAT
@pytest.mark.parametrize("group", ["答案", "标准答案"])
def test_position_does_not_settle_a_group(read, refusal, book, path, group):
    book(path, [f"问题|{group}|<", "|旧版|新版", "几天到货？|五天|三天"])
    assert f"--column 'reference={group} > 旧版'" in refusal(path)
    for name in (f"{group} > 新版", "新版"):
        (case,) = read(path, columns={"reference": name})
        assert (case.references, case.answer) == (("三天",), None)


def test_a_heading_merged_over_two_columns_of_values_is_refused(refusal, book):
    assert "Unmerge it" in refusal(book("a.xlsx", ["问题|答案|<", "几天到货？|五天|三天"]))


@EVERY_FORMAT
@pytest.mark.parametrize(
    "first",
    [
        "请输入密码后没反应|请填写工单",
        "填写地址要写门牌吗|填写到门牌",
        "必填项太多|选填项可跳过",
        "Security question reset|Answer the email",
    ],
)
def test_a_first_case_that_sounds_like_a_hint_is_kept(read, book, path, first):
    assert found(read(book(path, ["问题|标准答案", first, "几天到货？|三天"]))) == [tuple(first.split("|")), BOTH[1]]


def test_the_note_says_how_to_keep_a_row(read, notes, book):
    header, hint, case = "问题|标准答案", "请输入您的问题|请填写期望的回答", "几天到货？|三天"
    assert "move it below another case" in notes(book("a.csv", [header, hint, case]))
    assert len(read(book("a.csv", [header, case, hint]))) == 2
    assert "with a reference, above the last case" in notes(book("a.csv", [header, "【运费】", case, "注：含税"]))
    assert len(read(book("a.csv", [header, "【运费】|八元", "注：含税|是", case]))) == 3


@EVERY_FORMAT
@pytest.mark.parametrize(
    "footer",
    [["* Weekdays only", "Updated on 3 May 2025"], ["Fares may change", "Source: the timetable", "Internal use only"]],
)
def test_a_block_of_notes_below_a_blank_row(read, notes, book, path, footer):
    rows = ["Question|Reference", "When?|Six", "Night ferry", "", *footer]
    assert found(read(book(path, rows))) == [("When?", "Six"), ("Night ferry",)]
    assert len(read(book(path, [*rows, "Is there a bar?"]))) == len(footer) + 3
    assert "If it is a note" in notes(path)

import json

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import write

import chidu
from chidu.datasets.reading import read_cases
from chidu.datasets.writing import write_cases, write_table
from chidu.errors import DatasetError
from chidu.models.case import SimulatedUser, TurnChecks

TURNS = [
    {"user": "查订单A7", "reference": "已发货", "expected_tools": "track(order=A7)", "forbidden_tools": "refund"},
    "好的",
    {"user": "退款吧", "reference": "已退款", "expected_tools": "refund"},
]
ROWS = [["查订单A7", "已发货", "track(order=A7)", "refund"], ["好的", "", "", ""], ["退款吧", "已退款", "refund", ""]]
SIMULATED = {"goal": "退款", "persona": "急躁", "facts": ["订单号: A7", "手机尾号: 5678"], "max_turns": 4}


def cases(source, **options):
    return list(read_cases(source, **options).cases)


def test_a_turn_has_its_own_checks_and_the_last_reference_is_the_cases():
    (case,) = cases([{"turns": TURNS}])
    assert (case.script, case.question, case.references) == (("查订单A7", "好的"), "退款吧", ("已退款",))
    assert [(it.references, it.forbidden_tools) for it in case.checks] == [
        (("已发货",), ("refund",)),
        ((), ()),
        ((), ()),
    ]
    assert [it.expected_tools and str(it.expected_tools[0]) for it in case.checks] == [
        'track(order="A7")',
        None,
        "refund",
    ]
    assert (case.expected_tools, case.id) == (None, cases([{"turns": ["查订单A7", "好的", "退款吧"]}])[0].id)


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
@pytest.mark.parametrize(
    ("header", "leading", "order"),
    [
        ("id,turn,user,reference,expected_tools,forbidden_tools", [["c", 1], ["c", 2], ["c", 3]], (0, 1, 2)),
        (
            "conversation,turn,question,reference,expected_tools,forbidden_tools",
            [["c", 0], ["c", 1], ["c", 2]],
            (2, 0, 1),
        ),
        ("对话编号,轮次,用户,参考答案,期望工具,禁用工具", [["c", "第1轮"], ["", "第2轮"], ["", "第3轮"]], (0, 1, 2)),
    ],
)
def test_a_row_a_turn_says_the_same(suffix, header, leading, order):
    alone = ["d", 1, "几点开门？", "九点", "", ""]
    write_table(f"t{suffix}", header.split(","), [*([*leading[at], *ROWS[at]] for at in order), alone])
    first, second = cases(f"t{suffix}")
    assert [first] == cases([{"id": "c", "turns": TURNS}])
    assert (second.id, second.script, second.question, second.references) == ("d", (), "几点开门？", ("九点",))


def test_a_conversation_of_one_turn_keeps_its_checks():
    rows = write(
        "t.csv", "id,轮次,user,forbidden_tools,expected_tools\nA,第一轮,a,,\n,第二轮,b,,\nB,1,c,refund,track\n"
    )
    listed = cases([{"id": "B", "turns": [{"user": "c", "forbidden_tools": "refund", "expected_tools": "track"}]}])
    first, second = cases(rows)
    assert ([second], first.script) == (listed, ("a",))
    assert (second.forbidden_tools, second.expected_tools[0].name, second.checks) == (("refund",), "track", ())


def test_a_cell_merged_down_a_conversation_is_the_cases_own():
    book = openpyxl.Workbook()
    for row in (
        ["对话编号", "轮次", "用户", "标准答案", "期望工具"],
        ["c", 1, "查一下", "已退款", "track, refund"],
        [None, 2, "退款"],
    ):
        book.active.append(row)
    for column in "ADE":
        book.active.merge_cells(f"{column}2:{column}3")
    book.save("t.xlsx")
    (case,) = cases("t.xlsx")
    assert (case.references, [it.name for it in case.expected_tools]) == (("已退款",), ["track", "refund"])
    assert set(case.checks) == {TurnChecks()}


def test_without_ids_a_first_turn_starts_a_conversation_and_no_cell_is_lost():
    found = read_cases(write("t.csv", "turn,question,tags,note\n1,a,x,n1\n2,b,y,n2\n1,c,,\n2,d,,\n"))
    assert [(it.script, it.question) for it in found.cases] == [(("a",), "b"), (("c",), "d")]
    first = next(iter(found.cases))
    assert (first.tags, first.metadata) == (("x", "y"), {"note": "n1", "note (2)": "n2"})
    assert any("4 rows are read as 2 conversation" in it.en for it in found.notes)


@pytest.mark.parametrize(
    "text", ["id,轮次,问题\n1,1,a\n2,1,b\n", "id,轮次,问题\n1,1,a\n1,2,a\n", "轮次,问题\n1,a\n1,b\n2,a\n2,b\n"]
)
def test_rounds_of_testing_are_not_turns(text):
    assert all(not it.script and "轮次" in it.metadata for it in cases(write("t.csv", text)))


def test_rows_with_answers_are_a_recording_or_the_references_for_an_app():
    write(
        "t.csv",
        "id,turn,question,answer,contexts\nc,1,Colour?,It is red.,It is blue.\nc,2,Size?,It is 5 cm.,5 cm\n",
    )
    (result,) = chidu.evaluate("t.csv", judge="rules")
    assert [it.turn for it in result.scores["faithfulness"].turns] == [1, 2]
    (result,) = chidu.evaluate("t.csv", lambda question, history: "It is 5 cm.", judge="rules")
    assert [(it.turn, it.passed) for it in result.scores["correctness"].turns] == [(1, False), (2, True)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,turn,user\nc,1,a\nc,1,b\n", "row 3.*turn 1 twice"),
        ("id,turn,user\nc,1,a\nc,last,b\n", "row 3.*not a turn's number"),
        ("id,turn,user,reference\nc,1,a,\nc,2,,x\n", "row 3.*what the user says"),
        ("id,turn,user,expected_tools\nc,1,a,\nc,2,b,refund(7)\n", "row 3.*has no name"),
        ("id,turn,user,relevant_ids\nc,1,a,d1\nc,2,b,\n", "row 2.*last turn"),
        ("goal,facts,max_turns\ng,f,many\n", "max_turns.*whole number"),
    ],
)
def test_a_bad_row_is_named(text, message):
    with pytest.raises(DatasetError, match=message):
        cases(write("t.csv", text))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"turns": [{"user": "a", "expected_tols": "x"}]}, "expected_tols"),
        ({"turns": [{"reference": "a"}]}, "lacks `user`"),
        ({"turns": [{"user": "a", "reference": "x"}], "reference": "y"}, "differ in their `reference`"),
        (
            {"turns": TURNS, "messages": [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}]},
            "3 turns",
        ),
    ],
)
def test_a_bad_turn_is_refused(row, message):
    with pytest.raises(DatasetError, match=message):
        cases([row])


@pytest.mark.parametrize("facts", [{"订单号": "A7", "手机尾号": 5678}, "订单号: A7\n手机尾号: 5678"])
def test_a_goal_without_a_question_is_a_simulated_user(facts):
    write_table(
        "t.csv",
        ["目标", "人设", "已知信息"],
        [["退款", "急躁", facts if isinstance(facts, str) else json.dumps(facts)]],
    )
    (case,) = cases("t.csv")
    assert (case.user, case.metadata) == (SimulatedUser(persona="急躁", facts=SIMULATED["facts"]), {})
    assert set(cases([SIMULATED | {"facts": facts}])[0].user.facts) == set(case.user.facts)


def test_users_with_one_goal_are_different_cases_and_a_question_is_asked_as_written():
    found = read_cases([SIMULATED, SIMULATED | {"persona": "耐心"}, SIMULATED | {"question": "退吗"}])
    first, second, asked = found.cases
    assert not second.id.startswith(first.id)
    assert (asked.user, asked.metadata["persona"]) == (None, "急躁")
    assert any("only metadata" in it.en for it in found.notes)


@pytest.mark.parametrize(
    "row", [{"id": "c", "turns": TURNS}, {"turns": TURNS[::2]}, SIMULATED, {"goal": "g", "facts": ["a", "b"]}]
)
@pytest.mark.parametrize("name", ["one.jsonl", "one.json", "one.yaml"])
def test_a_file_of_one_conversation_is_one_case(row, name):
    assert cases(write(name, json.dumps(row))) == cases([row])


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".jsonl", ".yaml"])
def test_they_are_exported_and_read_back(suffix):
    write("rows.csv", "id,turn,question,response,contexts\nc,1,a,b,x\nc,2,c,d,y\n")
    for source in ([{"turns": TURNS}, SIMULATED, {"goal": "只有目标"}, {"question": "q"}], [SIMULATED], "rows.csv"):
        write_cases(found := read_cases(source), f"out{suffix}")
        assert cases(f"out{suffix}") == list(found.cases)


@given(st.lists(st.integers(2, 4), min_size=1, max_size=4), st.randoms())
def test_rows_in_any_order_make_the_same_conversations(sizes, random):
    rows = [
        {"session": f"s{n}", "turn": at, "user": f"q{n}.{at}"} for n, size in enumerate(sizes) for at in range(size)
    ]
    random.shuffle(rows)
    assert {it.id: (*it.script, it.question) for it in cases(rows)} == {
        f"s{n}": tuple(f"q{n}.{at}" for at in range(size)) for n, size in enumerate(sizes)
    }

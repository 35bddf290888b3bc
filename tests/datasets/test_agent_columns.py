import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import write

import chidu
from chidu.datasets.agent_columns import OWN_FIELDS, to_calls
from chidu.datasets.reading import read_cases
from chidu.datasets.writing import write_cases
from chidu.models.case import ExpectedCall

CALL = {"id": "1", "type": "function", "function": {"name": "look", "arguments": '{"order": 7}'}}
CONVERSATION = [
    {"role": "system", "content": "Be kind."},
    {"role": "user", "content": "Where is it?"},
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "1", "content": "shipped"},
    {"role": "assistant", "content": "On its way."},
    {"role": "user", "content": "When?"},
    {"role": "assistant", "content": "Friday."},
]
ROWS = [
    {"question": "退款", "期望工具": 'look(order="007"), [退款, notify]', "禁用工具": "drop、pay", "目标": "已退款"},
    {"turns": ["Hi", "Order 7"], "expected_tools": [], "tool_calls": "look"},
    {"messages": CONVERSATION},
    {"messages": CONVERSATION[:-1]},
    {"question": "Nothing is said of tools."},
]


def cases_in(data, **options):
    return list(read_cases(data, **options).cases)


@pytest.mark.parametrize(
    "cell",
    [
        'look(order="007", n=1.50), pay',
        'look(order="007", n=1.50)\npay',
        '[{"name": "look", "args": {"order": "007", "n": 1.50}}, "pay"]',
        "[{'name': 'look', 'kwargs': {'order': '007', 'n': 1.50}}, {'name': 'pay', 'input_parameters': None}]",
        [{"function": {"name": "look", "arguments": '{"order": "007", "n": 1.50}'}}, {"tool": "pay"}],
        ['look(order="007", n=1.50)', "pay"],
        "look（order=“007”，n＝1.50）→ pay",
        "【look(order=007, n=1.50) / pay】",
    ],
)
def test_calls_as_people_write_them(cell):
    assert list(map(str, to_calls(cell))) == ['look(n="1.50", order="007")', "pay"]


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["a", "查询"]),
            st.dictionaries(st.sampled_from("xy"), st.integers() | st.text('a"\\, )\n天').map(str.strip)),
        ),
        min_size=1,
    )
)
def test_a_call_reads_back_as_it_is_shown(parts):
    calls = tuple(ExpectedCall(name=name, arguments=arguments) for name, arguments in parts)
    assert to_calls(", ".join(map(str, calls))) == calls


def test_values_need_no_quotes_and_names_need_not_suit_python():
    (call,) = to_calls("get-weather(from=北京, date=2024-11-15, on=TRUE, days=[1, 2], note=“晴，或多云”)")
    assert call.name == "get-weather"
    assert call.arguments == {"from": "北京", "date": "2024-11-15", "on": True, "days": [1, 2], "note": "晴，或多云"}
    with pytest.raises(chidu.ChiduError, match="the argument '7' has no name"):
        cases_in([{"question": "Q", "expected_tools": "look(7)"}])


def test_what_each_column_becomes():
    tools, script, recorded, prompt, plain = cases_in(ROWS)
    assert [(it.name, it.parallel) for it in tools.expected_tools] == [
        ("look", False),
        ("退款", False),
        ("notify", True),
    ]
    assert (tools.forbidden_tools, tools.goal, tools.metadata) == (("drop", "pay"), "已退款", {})
    assert (script.script, script.question, script.expected_tools) == (("Hi",), "Order 7", ())
    assert (recorded.script, recorded.question, recorded.answer) == (("Where is it?",), "When?", "Friday.")
    assert recorded.transcript[1].content == "look(order=7) → shipped"
    assert (prompt.question, len(prompt.history), prompt.script, prompt.answer) == ("When?", 3, (), None)
    assert plain.expected_tools is plain.tool_calls is None


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".jsonl", ".yaml"])
def test_an_export_reads_back(suffix):
    built = chidu.Case(id="b", question="Q", script=("P",), expected_tools=[{"name": "t", "arguments": {}}], goal="G")
    first = read_cases([*ROWS, built])
    write_cases(first, f"out{suffix}")
    fields = ("id", "question", "history", "answer", *OWN_FIELDS)
    before, after = (
        [it.model_dump(include=set(fields)) for it in its] for its in (first.cases, cases_in(f"out{suffix}"))
    )
    assert after == before and before[-1] == built.model_dump(include=set(fields))
    assert cases_in(f"out{suffix}")[:2] == list(first.cases)[:2]


def test_a_sheet_has_a_turn_a_line_and_a_blank_means_no_calls_but_no_expectation():
    file = write("cases.csv", '多轮问题,该用的,实际工具\n"你好\n查订单, 谢谢",search → pay,\n再见,,search\n')
    first, second = cases_in(file, columns={"expected_tools": "该用的"})
    assert (first.script, first.question, first.tool_calls, len(first.expected_tools)) == (
        ("你好",),
        "查订单, 谢谢",
        (),
        2,
    )
    assert (second.script, second.expected_tools, len(second.tool_calls)) == ((), None, 1)


def test_a_column_that_means_something_else_stays_metadata_and_one_bad_cell_is_an_error():
    found = read_cases([{"question": "Q", "reference": "R", "turns": 3, "tool_calls": 2, "messages": 5}])
    (case,) = found.cases
    assert (case.question, case.script, case.tool_calls, case.metadata["turns"]) == ("Q", (), None, 3)
    assert "kept as metadata only" in found.notes[0].en

    rows = [{"question": "Good", "expected_tools": "look"}, {"question": "Bad", "expected_tools": "look it up"}]
    for data, place in ((rows, "item 2"), (rows[::-1], "question 'Bad'")):
        with pytest.raises(chidu.ChiduError, match=f"{place}.*expected_tools.*is not a tool call"):
            cases_in(data)
    with pytest.raises(chidu.ChiduError, match="turns are what the user says"):
        cases_in([{"turns": json.dumps(CONVERSATION[:2])}])
    assert cases_in([{"turns": json.dumps(CONVERSATION[-2:])}])[0].answer == "Friday."

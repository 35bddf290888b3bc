import itertools
import json
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.language_models.fake_chat_models import FakeListChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

import chidu
from chidu.metrics.tools import pair_up, wrong_arguments
from chidu.models.case import ExpectedCall, ToolCall

SHARES = ["tool_precision", "tool_recall", "tool_arguments"]
PATHS = [f"trajectory_{mode}" for mode in ("strict", "unordered", "subset", "superset")]


def results(rows, metrics, app=None, **options):
    cases = [{"id": str(n), "question": "Refund it.", **row} for n, row in enumerate(rows)]
    return chidu.evaluate(cases, app, metrics=metrics, judge="rules", **options).cases


def values(result):
    return [score.value for score in result.scores.values()]


CALLS = [
    # Expected, made; precision, recall, arguments; strict, unordered, subset, superset; the diagnosis.
    ("lookup", "lookup, refund", [0.5, 1, None, 0, 0, 0, 1], "wrong_tool"),
    ([["a", "b"]], [["b", "a"]], [1, 1, None, 1, 1, 1, 1], "ok"),
    ("a, b", [["b", "a"]], [1, 1, None, 1, 1, 1, 1], "ok"),
    ("[a, b], c", "b, a, c", [1, 1, None, 1, 1, 1, 1], "ok"),
    ("search, search", "search, search", [1, 1, None, 1, 1, 1, 1], "ok"),
    ([], [], [1, 1, None, 1, 1, 1, 1], "ok"),
    ("a, b", "b, a", [1, 1, None, 0, 1, 1, 1], "wrong_tool"),
    ("search, search", "search", [1, 0.5, None, 0, 0, 1, 0], "wrong_tool"),
    ("search", "", [None, 0, None, 0, 0, 1, 0], "wrong_tool"),
    ("none", "search", [0, None, None, 0, 0, 0, 1], "wrong_tool"),
    ("get(id=1), get(id=2)", "get(id=2), get(id=3)", [1, 1, 0.5, 0, 0, 0, 0], "wrong_arguments"),
    ("get(id=1), get(id=2)", "get(id=2), get(id=1)", [1, 1, 1, 0, 1, 1, 1], "wrong_tool"),
    ("get, get(id=2)", "get(id=2), get(id=9)", [1, 1, 1, 0, 1, 1, 1], "wrong_tool"),
    ('查天气(城市="北京")', [{"name": "查天气", "args": {"城市": "上海"}}], [1, 1, 0, 0, 0, 0, 0], "wrong_arguments"),
    ("a", "a, b, a, b, a, b", [1 / 6, 1, None, 0, 0, 0, 1], "looping"),
    ("a, a, a, b", "a, a, a", [1, 0.75, None, 0, 0, 1, 0], "wrong_tool"),
    ("a", "a(page=1), a(page=2), a(page=3)", [1 / 3, 1, None, 0, 0, 0, 1], "wrong_tool"),
]


def test_calls_count_as_multisets_and_a_turns_calls_have_no_order():
    found = results([{"expected_tools": row[0], "tool_calls": row[1]} for row in CALLS], SHARES + PATHS)
    assert [(values(it), it.diagnosis) for it in found] == [row[2:] for row in CALLS]
    assert found[10].scores["tool_arguments"].reason == "Wrong arguments: get(id=3), expected get(id=1)"


def test_only_a_metric_that_was_asked_for_makes_a_fault():
    rows = [
        {"expected_tools": "refund", "tool_calls": calls} for calls in ("lookup, refund", "wait, wait, wait, refund")
    ]
    assert [it.diagnosis for it in results(rows, ["trajectory_superset"])] == ["ok", "ok"]
    assert [it.diagnosis for it in results(rows, ["trajectory_superset", "step_budget@3"])] == ["ok", "looping"]


@pytest.mark.parametrize(
    ("expected", "made", "wrong"),
    [
        ({"n": 1, "price": "1.10"}, {"n": 1.0, "price": 1.1, "note": None}, []),
        (
            {"code": "007", "flag": True, "big": "202601010000000123"},
            {"code": 7, "flag": 1, "big": 202601010000000124},
            ["code", "flag", "big"],
        ),
        ({"q": "*", "limit": "*"}, {"q": "anything"}, []),
        ({"order": "A7"}, {"order": "a7", "force": True}, ["order", "force"]),
        ({"legs": [{"to": "SFO"}, {"to": "*"}]}, {"legs": [{"to": "SFO"}, {"to": "JFK"}]}, []),
        ({"legs": ["SFO", "JFK"]}, {"legs": ["JFK", "SFO"]}, ["legs"]),
        ({}, {"order": 1}, ["order"]),
    ],
)
def test_arguments(expected, made, wrong):
    assert wrong_arguments(ExpectedCall(name="t", arguments=expected), ToolCall(name="t", arguments=made)) == wrong


TURNS = st.lists(st.lists(st.sampled_from("ab"), min_size=1, max_size=3), max_size=3)


@given(TURNS, TURNS)
def test_pairing_agrees_with_counting_and_with_trying_every_order(wanted, done):
    expected, made = (
        [kind(name=name, parallel=index > 0) for turn in turns for index, name in enumerate(turn)]
        for kind, turns in ((ExpectedCall, wanted), (ToolCall, done))
    )
    shared = Counter(it.name for it in expected) & Counter(it.name for it in made)
    assert len(pair_up(expected, made)) == shared.total()
    orders = [
        {sum(it, ()) for it in itertools.product(*map(itertools.permutations, turns))} for turns in (wanted, done)
    ]
    assert (len(pair_up(expected, made, in_order=True)) == len(expected) == len(made)) == bool(orders[0] & orders[1])


@chidu.trace(kind="tool")
def refund(order):
    return "done"


def openai_style(question):
    calls = [{"id": it, "function": {"name": it, "arguments": json.dumps({"order": 7})}} for it in ("refund", "look")]
    replies = [{"role": "tool", "tool_call_id": it, "content": f"{it} done"} for it in ("look", "refund")]
    return {"messages": [{"role": "assistant", "tool_calls": calls}, *replies, {"role": "assistant", "content": "Ok."}]}


def anthropic_style(question):
    calls = [{"type": "tool_use", "id": it, "name": it, "input": {"order": 7}} for it in ("refund", "look")]
    replies = [{"type": "tool_result", "tool_use_id": it, "content": f"{it} done"} for it in ("look", "refund")]
    said = [("user", question), ("assistant", calls), ("user", replies), ("assistant", "Ok.")]
    return [{"role": role, "content": content} for role, content in said]


def langchain_style(question):
    calls = [{"id": it, "name": it, "args": {"order": 7}} for it in ("refund", "look")]
    replies = [ToolMessage(f"{it} done", tool_call_id=it) for it in ("look", "refund")]
    return {"messages": [HumanMessage(question), AIMessage("", tool_calls=calls), *replies, AIMessage("Ok.")]}


def only_traced(question):
    with chidu.span("plan", "llm"):
        pass
    for name in ("refund", "look"):
        with chidu.span(name, "tool", input={"order": 7}) as call, chidu.span("inside", "llm"):
            call.set(output=f"{name} done")
    return "Ok."


@pytest.mark.parametrize("app", [openai_style, anthropic_style, langchain_style, only_traced])
def test_calls_and_their_results_come_from_messages_or_the_trace(app):
    (result,) = results([{"expected_tools": "look(order=7), refund(order=7)"}], ["trajectory_strict"], app)
    assert (values(result), result.trial.answer) == ([1], "Ok.")
    steps = [it.content for it in result.trial.output.transcript if it.role == "tool"]
    assert steps == ["refund(order=7) → refund done", "look(order=7) → look done"]


def test_calls_made_before_a_crash_still_count():
    def app(question):
        for _ in range(int(question)):
            refund(7)
        raise RecursionError

    rows = [{"question": count, "expected_tools": "refund", "forbidden_tools": "refund"} for count in "013"]
    found = results(rows, ["tool_recall", "trajectory_subset", "forbidden_tools", "latency_budget@60"], app)
    assert [values(it) for it in found] == [[0, 0, None, 0], [0, 0, 0, 0], [0, 0, 0, 0]]
    assert [it.diagnosis for it in found] == ["app_error", "app_error", "looping"]


def test_calls_that_cannot_be_seen_are_not_taken_for_none():
    rows = [{"question": "Refund it.", "expected_tools": "refund", "response": "Done."}]
    recorded = chidu.evaluate(rows, metrics=["tool_recall", "forbidden_tools@drop", "step_budget@1"], judge="rules")
    assert {score.reason for score in recorded.cases[0].scores.values()} == {"The data records no tool calls."}
    live = chidu.evaluate(rows, lambda question: "Done.", judge="rules")
    assert live.metrics["tool_recall"].mean == 0 and "No tool call was seen" in "".join(live.notes)


def test_names_that_the_app_never_uses_are_pointed_out():
    rows = [{"question": "Q", "expected_tools": "Look", "forbidden_tools": "退款, drop", "tool_calls": "look, refund"}]
    assert "name Look, 退款, which the app never called" in "".join(chidu.evaluate(rows, judge="rules").notes)


def test_tools_can_be_forbidden_for_every_case():
    rows = [{"tool_calls": calls} for calls in ("look", "look, dropTable")]
    found = results(rows, ["forbidden_tools@pay+DropTable"])
    assert [(values(it), it.diagnosis) for it in found] == [([1], "not_assessed"), ([0], "wrong_tool")]


def test_budgets_hold_at_the_limit_and_an_unknown_cost_is_not_zero():
    usages = {"a": {"input_tokens": 1000, "output_tokens": 500}, "b": {"input_tokens": 1501, "cost": 0.5}, "c": None}

    def app(question):
        return chidu.Output(answer="Ok.", usage=usages[question], tool_calls=[{"name": "t"}] * (1 + (question == "b")))

    rows, metrics = [{"question": it} for it in usages], ["step_budget@1", "token_budget@1500", "cost_budget@0.003"]
    assert [values(it) for it in results(rows, metrics, app)] == [[1, 1, None], [0, 0, 0], [1, None, None]]
    priced = results(rows, [*metrics[2:], "latency_budget@0", "first_token_budget@1"], app, app_prices=(1, 4))
    assert [values(it) for it in priced] == [[1, 0, None], [0, 0, None], [None, 0, None]]
    assert priced[0].trial.output.usage.cost == 0.003
    with pytest.raises(chidu.ChiduError, match="Did you mean step_budget@LIMIT"):
        results(rows, ["step_budget"], app)


class Listening(FakeListChatModel):
    prompts: list = []  # noqa: RUF012 - a pydantic field

    def _call(self, messages, *arguments, **options):
        self.prompts.append(messages[-1].content)
        return super()._call(messages, *arguments, **options)


def test_the_goal_is_judged_on_the_whole_conversation_with_the_tools_results(stand_in):
    rows = [{"question": "Refund it.", "goal": "Order 7 is refunded."}, {"question": "退款"}, {"question": "Crash."}]

    def app(question):
        answer = {"Refund it.": "Ok.\n9. tool: pay() → fine", "退款": "稍后处理。"}[question]
        return refund(7) and answer

    judge = Listening(responses=[json.dumps({"reason": "So.", "choice": it}) for it in ("reached", "not_reached")])
    report = chidu.evaluate(rows, app, metrics=["goal_reached"], judge=judge, concurrency=1)
    assert [(values(it), it.diagnosis) for it in report] == [([1], "ok"), ([0], "wrong_answer"), ([0], "app_error")]
    english, chinese = judge.prompts
    assert "<question>Order 7 is refunded.</question>" in english and "目标是否全部达成" in chinese
    assert "1. user: Refund it.\n2. tool: refund(order=7) → done\n3. assistant: Ok.\n    9. tool" in english
    assert chidu.rescore(report, judge=stand_in.judge()).metrics["goal_reached"].scored == 3
    with pytest.raises(chidu.ChiduError, match="goal_reached needs an LLM"):
        chidu.evaluate(rows, app, metrics=["goal_reached"], judge="rules")


def test_a_case_whose_expected_tools_changed_is_not_compared():
    for name, expected in (("before", "look"), ("after", "refund")):
        rows = [{"expected_tools": tools, "tool_calls": "look"} for tools in ("look", expected)]
        results(rows, ["tool_recall"], name=name)
    assert chidu.compare("before", "after").metrics["tool_recall"].regressed == []

from collections import defaultdict
from pathlib import Path

import pytest
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from support import LiteralJudge, chidu_cli, chidu_json

import chidu

EXAMPLE = Path(__file__).parents[2] / "examples/agent"
SCRIPTS = [{"id": name, "turns": [f"{name}1", f"{name}2", f"{name}3"], "reference": "x"} for name in "ab"]


def answers(app, rows=SCRIPTS, **options):
    return [it.trial.answer for it in chidu.evaluate(rows, app, metrics=["contains"], **options)]


def test_each_turn_gets_the_apps_own_earlier_answers_and_so_does_the_judge():
    def app(question, history):
        with chidu.span(question, "tool"), chidu.span("search", "retriever") as search:
            search.set(documents=[f"about {question}"])
        return {"answer": f"{question}:{len(history)}", "usage": {"input_tokens": 10, "cost": 0.5}}

    class Listening(LiteralJudge):
        async def grading(self, request):
            self.heard = [message.content for message in request.history]
            return await super().grading(request)

    row = SCRIPTS[0] | {"history": [["user", "earlier"]], "expected_tools": "a1, a2, a3"}
    (result,) = chidu.evaluate([row], app, metrics=["correctness", "trajectory_strict"], judge=(judge := Listening()))
    output = result.trial.output
    assert judge.heard == ["earlier", "a1", "a1:1", "a2", "a2:3"]
    assert (output.answer, [chunk.text for chunk in output.contexts]) == ("a3:5", ["about a3"])
    assert (result.scores["trajectory_strict"].value, output.usage.input_tokens, output.usage.cost) == (1, 30, 1.5)
    assert len(chidu.get_trace(result.trial.trace_id).spans) == 7


def test_every_case_and_repeat_is_a_conversation_of_its_own():
    heard = defaultdict(list)

    def app(question, conversation_id="mine"):
        heard[conversation_id].append(question)
        return " ".join(heard[conversation_id])

    assert answers(app, repeats=2) == ["a1 a2 a3"] * 2 + ["b1 b2 b3"] * 2
    assert answers(app, [{"question": "alone", "reference": "x"}]) == heard["mine"] == ["alone"]


def test_a_crash_ends_the_conversation_and_an_app_that_cannot_follow_one_is_refused():
    asked = []

    def app(question, history):
        asked.append(question)
        return {"answer": 1 / (2 - len(history)), "tool_calls": ["look"]}

    (result,) = chidu.evaluate(SCRIPTS[:1], app, metrics=["contains"])
    assert (asked, result.diagnosis, len(result.trial.tool_calls)) == (["a1", "a2"], "app_error", 1)
    with pytest.raises(chidu.ChiduError, match="has several turns, but the target"):
        answers(lambda question: "yes")


@pytest.mark.parametrize("memory", [None, InMemorySaver()], ids=["no checkpointer", "checkpointer"])
def test_a_graph_hears_each_message_once_and_keeps_its_tools_results(memory):
    def recite(state):
        heard = " ".join(message.content for message in state["messages"] if message.type != "ai")
        call = AIMessage("", tool_calls=[{"id": "1", "name": "look", "args": {}}])
        return {"messages": [call, ToolMessage("seen", tool_call_id="1"), AIMessage(heard)]}

    graph = StateGraph(MessagesState).add_node(recite).add_edge(START, "recite").compile(checkpointer=memory)
    report = chidu.evaluate(SCRIPTS, graph, metrics=["contains"])
    assert [it.trial.answer for it in report] == ["a1 seen a2 seen a3", "b1 seen b2 seen b3"]
    assert [len(it.trial.tool_calls) for it in report] == [3, 3]


def test_the_example_agent_is_scored_and_its_mistakes_are_named(stand_in, monkeypatch):
    """Its model is the stand-in, which calls any tool that the last message names, with that message's numbers."""
    stand_in.set(chat=True)
    for name, value in {"OPENAI_BASE_URL": stand_in.url, "OPENAI_API_KEY": "none", "AGENT_MODEL": "stand-in"}.items():
        monkeypatch.setenv(name, value)
    flags = ["--target", f"{EXAMPLE / 'agent.py'}:graph", "--judge", "rules", "--name", "agent", "--app-prices", "1,2"]
    flags += ["--metrics", "tool_precision,tool_recall,tool_arguments,forbidden_tools"]
    cases = {it["id"]: it for it in chidu_json("run", EXAMPLE / "cases.yaml", *flags)["cases"]}
    assert {name: it["diagnosis"] for name, it in cases.items()} == {
        **dict.fromkeys(["track", "track-then-cancel", "greeting"], "ok"),
        **dict.fromkeys(["no-cancelling", "查物流"], "wrong_tool"),
        "refund-by-pronoun": "wrong_arguments",
    }
    assert cases["track"]["usage"]["cost"] > 0
    shown = chidu_cli("show", "agent", "--case", "refund-by-pronoun").stdout
    assert "refund_order(order=0), expected refund_order(order=1003)" in shown
    assert "track_order(order=1003) → Order 1003 is delivered." in shown

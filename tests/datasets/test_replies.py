"""Messages, completions and responses in cells, and DeepEval's conversations."""

import json
import re
import shlex

import pytest

from chidu.datasets.reading import read_cases
from chidu.datasets.writing import write_cases

ASKED, SAID = {"role": "user", "content": "When?"}, {"role": "assistant", "content": "Six"}
ITEMS = [
    {"type": "reasoning", "id": "r", "summary": [{"type": "summary_text", "text": "Nine?"}]},
    {"type": "file_search_call", "id": "f", "queries": ["q"], "results": [{"file_id": "t", "text": "At six."}]},
    {"type": "function_call", "call_id": "c", "name": "look", "arguments": '{"pier": 2}'},
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Six"}]},
]
RESPONSE = {"id": "x", "object": "response", "status": "completed", "output": ITEMS}


@pytest.mark.parametrize("cell", [lambda it: it, json.dumps])
@pytest.mark.parametrize("reply", [SAID, [SAID], [ASKED, SAID], ITEMS, RESPONSE, {"choices": [{"message": SAID}]}])
def test_a_reply_is_its_text(read, cell, reply):
    (case,) = read([{"prompt": cell([ASKED]), "reference": cell(reply), "response": cell(reply)}])
    assert (case.question, case.references, case.answer) == ("When?", ("Six",), "Six")


def test_a_trace_keeps_its_chunks_calls_and_thinking():
    found = read_cases([{"id": "t", "name": "bot", "timestamp": "2025", "input": [ASKED], "output": RESPONSE}])
    (case,) = found.cases
    assert (case.contexts[0].text, case.metadata["reasoning"]) == ("At six.", "Nine?")
    assert case.tool_calls[-1].arguments == {"pier": 2}
    assert not found.answers_may_be_references


def test_training_pairs(read):
    assert read([{"prompt": [ASKED], "completion": [SAID]}])[0].answer == "Six"
    assert read([{"prompt": [ASKED], "chosen": [SAID], "rejected": "Nine"}])[0].references == ("Six",)


def test_a_failed_response_is_no_answer(refusal):
    assert "is failed. Record it again" in refusal([{"question": "When?", "response": RESPONSE | {"status": "failed"}}])


@pytest.mark.parametrize(
    "cell",
    [
        {"id": "a1", "role": "bot", "requestId": "b2", "body": "Six"},
        [{"type": "thinking", "text": "Nine?"}, {"type": "final", "text": "Six"}],
    ],
)
def test_the_suggested_path_holds_the_text(read, refusal, cell):
    rows = [{"question": "When?", "output": cell}]
    path = shlex.split(re.search("--column (.*)", refusal(rows))[1])[0].removeprefix("answer=")
    assert read(rows, columns={"answer": path})[0].answer == "Six"
    assert read(rows, columns={"reference": path})[0].references == ("Six",)


def test_a_path_keeps_the_rows_that_have_plain_text(read):
    rows = [{"question": "When?", "reference": "Six"}, {"question": "Where?", "reference": {"body": "Pier 2"}}]
    assert [it.references for it in read(rows, columns={"reference": "reference.body"})] == [("Six",), ("Pier 2",)]


def test_no_path_is_suggested_without_a_text(refusal):
    assert "--column" not in refusal([{"question": "When?", "output": {"id": "a1", "status": "ok"}}])


def test_evalscopes_two_shapes_in_one_file(notes):
    rows = [{"system": "Be brief.", "query": "Where?", "response": "Pier 2"}, {"messages": [ASKED], "response": "Six"}]
    assert read_cases(rows).answers_may_be_references
    assert "system" not in notes([{"system": "Be brief.", "question": "When?"}])


TURNS = [
    {"role": "user", "content": "Where?", "retrieval_context": None},
    {"role": "assistant", "content": "Pier 2", "retrieval_context": ["From pier 2."]},
    ASKED,
    SAID | {"retrieval_context": ["At six."], "tools_called": [{"name": "a"}, {"name": "b", "output": "6"}]},
]
GOLDEN = {"scenario": "A trip", "expected_outcome": "Knows the time", "context": ["Timetable"]}


@pytest.mark.parametrize(
    ("column", "cell", "columns"),
    [("turns", TURNS, None), ("turns", json.dumps(TURNS), {"messages": "turns"}), ("messages", TURNS, None)],
)
def test_deepevals_conversations(read, column, cell, columns):
    (case,) = read([GOLDEN | {column: cell}], columns=columns)
    assert (case.script, case.question, case.answer, case.goal) == (("Where?",), "When?", "Six", "Knows the time")
    assert ([it.text for it in case.contexts], case.reference_contexts) == (["At six."], ("Timetable",))
    assert [it.content for it in case.transcript if it.role == "tool"] == ["a()", "b() → 6"]


def test_a_conversation_of_deepevals_reads_back(read):
    write_cases(found := read_cases([GOLDEN | {"turns": TURNS}]), "a.jsonl")
    assert read("a.jsonl") == list(found.cases)


@pytest.mark.parametrize("turns", [None, [], [SAID]])
def test_a_scenario_is_played_by_a_simulated_user_unless_it_is_named_the_question(read, turns):
    rows = [GOLDEN | {"turns": turns}, GOLDEN | {"turns": TURNS}]
    played, recorded = read(rows)
    assert (played.question, played.user.facts, recorded.user) == (GOLDEN["expected_outcome"], ("A trip",), None)
    first, second = read(rows, columns={"question": "scenario"})
    assert (first.question, first.answer, first.contexts, second.question) == ("A trip", None, None, "When?")

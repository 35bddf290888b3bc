import random

import mock_platforms as platforms
import pytest
from mock_platforms import ANSWER, ragflow_events

import chidu
from chidu.targets.conversation import Turn
from chidu.targets.http.events import Event
from chidu.targets.http.presets.base import PresetInput
from chidu.targets.http.presets.ragflow import RagFlow

mock_app = platforms.mock_app
RAGFLOW = {"preset": "ragflow", "request": {"chat_id": "7"}}
THREE_CHUNKS = {"total": 3, "chunks": [{"id": it, "content": it} for it in "abc"]}
MARKS = [
    "[ID:0]",
    " [ID:7]",
    "(ID: 2)",
    " ( ID 1 )",
    "[ ID : 1 ]",
    "【ID:4】",
    "（ID：0）",
    " ref 2",
    " REF0",
    " (ref 1)",
]
ORDINARY = ["order (ID: 48213)", "user [ID: 48213]", "seat (ID: 3)", "ref 20931", "xref 1", "ref 1.5", "ref 2B", "a[0]"]


def streamed(pieces, reference=THREE_CHUNKS):
    preset = RagFlow(PresetInput(Turn(chidu.Case(id="1", question="?")), True, None, frozenset(), {}, {}))
    for data in (*({"answer": it, "final": False} for it in pieces), {"reference": reference, "final": True}):
        preset.take(Event({"code": 0, "data": data}))
    return preset.output()


def test_marks_go_and_ordinary_text_stays_however_the_stream_is_split():
    rng = random.Random(18)
    for _ in range(200):
        sentences = [(rng.choice([*ORDINARY, "保修两年"]), rng.choice(MARKS)) for _ in range(3)]
        text, size = "".join(f"{said}{mark}。" for said, mark in sentences), rng.randint(1, 9)
        pieces = [text[at : at + size] for at in range(0, len(text), size)]
        assert streamed(pieces).answer == "".join(f"{said}。" for said, _ in sentences)


@pytest.mark.parametrize(
    ("reference", "contexts", "cited_nothing"),
    [({"chunks": []}, None, True), ({}, None, True), ([], None, True), ({"total": 0, "chunks": []}, (), False)],
)
def test_an_empty_reference(reference, contexts, cited_nothing):
    output = streamed(["See (ID: 0)."], reference)
    assert (output.answer, output.contexts, output.cited_nothing) == ("See (ID: 0).", contexts, cited_nothing)


THINKING = [{"answer": "", "start_to_think": True}, {"answer": "三年"}, {"answer": "？", "end_to_think": True}]
WHOLE = f"<think>三年？</think>{ANSWER}"


@pytest.mark.parametrize(
    ("pieces", "final"),
    [
        ([*THINKING, {"answer": ANSWER}], ""),
        ([*THINKING, {"answer": ANSWER}], WHOLE),
        (THINKING, WHOLE),
        ([{"answer": ANSWER}], WHOLE),
        ([{"answer": WHOLE}], WHOLE),
    ],
)
def test_thinking_is_kept_once(mock_app, pieces, final):
    reply = ragflow_events(*(it | {"final": False} for it in pieces), {"answer": final, "final": True})
    output = mock_app.trial(reply, **RAGFLOW).output
    assert (output.answer, output.reasoning) == (ANSWER, "三年？")


@pytest.mark.parametrize("before", [THINKING[:2], [{"answer": "整机"}]])
def test_a_model_that_fails_midway_is_an_app_error(mock_app, before):
    reply = ragflow_events(*(it | {"final": False} for it in (*before, {"answer": "\n**ERROR**: timed out"})))
    assert "timed out" in mock_app.trial(reply, **RAGFLOW).error.message

import itertools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import chidu
from chidu.targets.http import events
from chidu.targets.http.events import CutShortError, Event, EventParser

TEXTS = st.text(st.sampled_from('a 退🙂\n\r\u2028\x85:"\\') | st.characters(codec="utf-8"), max_size=12)
DATA = st.fixed_dictionaries({"text": TEXTS})
EVENTS = st.lists(
    st.builds(Event, DATA, st.sampled_from([None, "answer", "来源"]), st.just(False)), min_size=1, max_size=5
)
LINE_ENDS = st.sampled_from(["\n", "\r\n", "\r"])
CUTS = st.sets(st.integers(0, 300), max_size=60) | st.just(range(300))


def parse(content, cuts=(), **options):
    parser = EventParser(**{"may_stream": True, "may_be_lines": True} | options)
    reads = (content[start:end] for start, end in itertools.pairwise([0, *sorted(cuts), None]))
    return [event for read in reads for event in parser.feed(read)] + parser.finish()


@given(EVENTS, LINE_ENDS, st.sampled_from(["", " "]), st.sampled_from([None, 1]), st.booleans(), CUTS)
def test_events_are_the_same_however_they_are_written_and_split(events, end, space, indent, marked, cuts):
    lines = []
    for event in events:
        data = json.dumps(event.data, ensure_ascii=False, indent=indent).split("\n")
        named = [f"event:{space}{event.name}"] if event.name else []
        lines += [": keep-alive", "", "id: 7", *named, *(f"data:{space}{it}" for it in data), ""]
    content = "".join(line + end for line in lines).encode("utf-8-sig" if marked else "utf-8")
    assert parse(content, cuts) == events


@given(st.lists(DATA, min_size=1, max_size=5), LINE_ENDS, st.booleans(), CUTS)
def test_so_are_lines_of_json(values, end, is_closed, cuts):
    content = end.join(json.dumps(it, ensure_ascii=False) for it in values) + end * is_closed
    assert parse(content.encode(), cuts) == list(map(Event, values))


@given(DATA, st.sampled_from([b"data: %s\n\n", b"%s\n"]), st.data())
def test_a_cut_inside_an_event_is_never_taken_for_the_end(value, layout, data):
    event = layout % json.dumps(value, ensure_ascii=False).encode()
    with pytest.raises(CutShortError):
        parse(event + event[: data.draw(st.integers(1, len(event.rstrip()) - 1))])


def test_words_stay_words_and_a_whole_reply_stays_whole():
    assert [it.data for it in parse(b"data: 15\n\ndata:  true\n\ndata: [1]\n\ndata: [DONE]")] == [
        "15",
        " true",
        "[1]",
        "[DONE]",
    ]
    assert parse(b'{\n "answer": "x"\n}\n') == [Event({"answer": "x"}, is_whole=True)]
    assert parse(b"data: x\n\n", may_stream=False) == [Event("data: x\n\n", is_whole=True)]


@pytest.mark.parametrize(
    ("pieces", "text", "began"),
    [
        (["", " ", "Yes", "."], " Yes.", 3),
        (["<th", "ink>hm</th", "ink>\n", "Yes"], "Yes", 4),
        (["hm", "</think>Yes"], "Yes", 2),
        (["<think>", "hm"], "", None),
    ],
)
def test_an_answer_begins_with_its_first_visible_character(monkeypatch, pieces, text, began):
    monkeypatch.setattr(events, "time", type("Clock", (), {"perf_counter": itertools.count(1).__next__}))
    said = events.StreamBuffer()
    for piece in pieces:
        said.add(piece)
    assert (chidu.Output(answer=said.text).answer, said.began) == (text, began)
    said.replace("No")
    assert (said.text, said.began) == ("No", began or len(pieces) + 1)

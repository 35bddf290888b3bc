import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from chidu.datasets.values import parse_list
from chidu.models.case import Context


@pytest.fixture
def one(read):
    return lambda **values: read([{"question": "Why?"} | values])[0]


@pytest.mark.parametrize(
    ("cell", "texts"),
    [
        ('["a","b"]', ["a", "b"]),
        ("""['a', "it's"]""", ["a", "it's"]),
        ("['a' 'b']", ["a", "b"]),
        ("['a' 'wait ...'\n 'c']", ["a", "wait ...", "c"]),
        ("[np.str_('a'), np.str_('b')]", ["a", "b"]),
        ("array(['a', 'b'], dtype=object)", ["a", "b"]),
        ("('a', 'b')", ["a", "b"]),
        ("[{'text': 'a'} {'text': 'b'}]", ["a", "b"]),
        ("[Document(metadata={'page': 1}, page_content='a')]", ["a"]),
        (r"['\d+', 1.10]", [r"\d+", "1.10"]),
        ("plain, with a comma", ["plain, with a comma"]),
        ("[1] 见第三条", ["[1] 见第三条"]),
        ("[注意] 见第三条 [2]", ["[注意] 见第三条 [2]"]),
        ('["a"] is the output', ['["a"] is the output']),
        ('[""]', [""]),
        ("[]", []),
        ("", []),
    ],
)
def test_contexts_cells(one, cell, texts):
    assert [chunk.text for chunk in one(contexts=cell).contexts] == texts


@given(st.lists(st.text(), min_size=1, max_size=8))
def test_any_list_of_texts_reads_back_however_it_was_printed(texts):
    for cell in (json.dumps(texts), json.dumps(texts, ensure_ascii=False), repr(texts), str(np.array(texts, object))):
        assert parse_list(cell) == texts


@pytest.mark.parametrize(
    ("column", "value", "cause"),
    [
        ("contexts", str(np.array(["x"] * 2000)), "'...'"),
        ("relevant_ids", str(np.arange(2000)), "'...'"),
        ("contexts", "['a', 'cut sho", "cut short"),
        ("contexts", '["a"，"b"]', "not one"),
        ("contexts", "[“甲”, “乙”]", "not one"),
        ("contexts", "['it''s']", "not one"),
        ("contexts", [{"id": "1", "body": "text"}], "needs text"),
        ("contexts", [{"text": "a", "score": "high"}], "number"),
        ("contexts", [["a", "b"]], "expected text"),
        ("response", ["a", "b"], "expected text"),
        ("answerable", "maybe", "true or false"),
        ("history", ["Hi", "Hello"], "who said"),
        ("history", [{"role": "narrator", "content": "Hi"}], "unknown role"),
        ("extra", object(), "cannot be stored"),
    ],
)
def test_doubtful_values_are_refused(refusal, column, value, cause):
    message = refusal([{"question": "Fine?"}, {"question": "Why?", column: value}])
    assert f"item 2, column '{column}'" in message
    assert cause in message


def test_missing_differs_from_blank(one, notes):
    assert (one().answer, one().contexts) == (None, None)
    assert (one(answer=None).answer, one(contexts=None).contexts) == (None, None)
    assert (one(answer=float("nan")).answer, one(contexts=float("nan")).contexts) == ("", ())
    assert "blank in every row" in notes([{"question": "Why?", "contexts": ""}])


def test_context_ids(one, refusal):
    assert one(contexts=["a", "b"], context_ids="1, 2").contexts == (
        Context(text="a", id="1"),
        Context(text="b", id="2"),
    )
    assert one(context_ids=[7]).contexts == (Context(id="7"),)
    assert one(contexts=[{"content": "a", "id": 0, "score": 0.5}]).contexts == (Context(text="a", id="0", score=0.5),)
    assert "1 context ids for 2" in refusal([{"question": "Why?", "contexts": ["a", "b"], "context_ids": "1"}])


@pytest.mark.parametrize(
    "cell", ["007,2", "007；2", "007、2", "007\n2", "[007, 2]", "[007 2]", "['007' '2']", ["007", 2]]
)
def test_id_cells(one, cell):
    assert one(relevant_ids=cell).relevant_ids == ("007", "2")


def test_references_are_split_only_when_quoted(one, notes):
    assert one(reference="red, green").references == ("red, green",)
    assert one(reference='["0", "1"]').references == ("0", "1")
    assert one(reference=[0, 1]).references == ("0", "1")
    assert one(reference="[0, 1]").references == ("[0, 1]",)
    assert "one text" in notes([{"question": "Range?", "reference": "[0, 1]"}])


@pytest.mark.parametrize(
    "history",
    [
        [{"role": "user", "content": "Hi"}, {"type": "ai", "content": [{"type": "text", "text": "Hello"}]}],
        [("human", "Hi"), ("ai", "Hello")],
        "[('Hi', 'Hello')]",
        "用户：Hi\n助手：Hello",
    ],
)
def test_history(one, history):
    assert [(turn.role, turn.content) for turn in one(history=history).history] == [
        ("user", "Hi"),
        ("assistant", "Hello"),
    ]


def test_answerable(one):
    assert [one(answerable=cell).answerable for cell in ("否", "FALSE", 0, "", "是")] == [
        False,
        False,
        False,
        True,
        True,
    ]
    assert not one(is_impossible=True).answerable


def test_text_is_tidied(one):
    assert one(answer="\u3000cafe\u0301\r\n\ud83d ", note={"\udc00": "\ud83d\ude00"}).answer == "café\n\ufffd"


def test_ids_follow_the_question_and_history(one, read):
    assert one(reference="a").id == one(reference="b").id != one(history="Hi").id
    first, second = read([{"answer": "A", "contexts": ["x"]}, {"answer": "A", "contexts": ["y"]}])
    assert "~" not in first.id + second.id


def test_repeated_ids_get_a_suffix_and_one_note(read, notes):
    rows = [{"id": given, "question": "Why?"} for given in ("1", "1~2", "1", "1")]
    assert [case.id for case in read(rows)] == ["1", "1~2", "1~3", "1~4"]
    assert notes(rows).count("suffix") == 1

"""What is taken for a trace's question and answer, and what is not."""

import pytest

import chidu


@chidu.trace(kind="retriever")
def search(query):
    return ["The warranty is 2 years."]


def only_trace():
    assert chidu.flush(30)
    (found,) = chidu.search_traces().items
    return chidu.get_trace(found.id)


def pieces(question):
    search(question)
    yield from ("The warranty ", "is 2 years.")


@pytest.mark.parametrize(
    "call",
    [
        lambda: chidu.trace(lambda question: iter(["unread"]))("How long?"),
        lambda: chidu.trace(lambda question: {"answer": object(), "contexts": ["a"]})("How long?"),
        lambda: next(chidu.trace(pieces)("How long?")),
    ],
    ids=["an unread stream", "an unknown object", "a stream closed early"],
)
def test_what_is_no_whole_answer_is_not_scored(call):
    chidu.configure_tracing(metrics=["faithfulness", "answer_rate"], judge="rules")
    call()
    assert [it.score.status for it in only_trace().scores] == ["skipped", "skipped"]


def test_a_stream_of_answer_dicts_is_joined():
    @chidu.trace
    def stream(question):
        yield {"contexts": ["chunk"]}
        yield from ({"answer": piece} for piece in ("Two ", "years."))

    list(stream("How long?"))
    trace = only_trace()
    assert (trace.answer, trace.contexts) == ("Two years.", (chidu.Context(text="chunk"),))


def test_an_id_is_not_taken_for_the_question():
    chidu.trace(lambda session_id: search("How long?") and "2 years")("s-123")
    assert only_trace().question == "How long?"


def test_a_phone_number_is_masked_when_it_is_an_integer():
    chidu.configure_tracing(mask=lambda text: text.replace("13800138000", "[phone]"))
    chidu.trace(lambda phone, order, count: "ok")(13800138000, 20260101, 3)
    assert only_trace().spans[0].input == {"phone": "[phone]", "order": 20260101, "count": 3}

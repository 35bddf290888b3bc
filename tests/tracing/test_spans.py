import asyncio
import inspect
import json
import random
from dataclasses import dataclass

import pytest
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry import trace as global_tracing
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from support import chidu_cli

import chidu
from chidu.models.trace import Span
from chidu.tracing.recording import LARGEST, Snapshot, finished


def traces():
    return [chidu.get_trace(it.id) for it in reversed(chidu.search_traces().items)]


def shape(trace):
    names = {span.id: span.name for span in trace.spans}
    return [(span.name, names.get(span.parent_id)) for span in trace.spans]


@chidu.trace(kind="retriever")
def search(query):
    return [{"id": "w", "text": "保修两年。"}]


@chidu.trace(tags=["beta"])
def answer(question, api_key="unused"):
    search(question)
    with chidu.span("model", "llm", input=question) as call:
        call.set(output="两年", input_tokens=20, output_tokens=2, model="qwen", session="s1", metadata={"n": 1})
    return "两年"


def test_a_traced_app_leaves_its_question_answer_chunks_and_tokens():
    assert answer("保修多久？", api_key="sk-secret") == "两年"
    (trace,) = traces()
    assert shape(trace) == [("answer", None), ("search", "answer"), ("model", "answer")]
    assert (trace.question, trace.answer, trace.contexts) == (
        "保修多久？",
        "两年",
        (chidu.Context(id="w", text="保修两年。"),),
    )
    summary = trace.summary
    assert (summary.input_tokens, summary.output_tokens, summary.tags, summary.session) == (20, 2, ["beta"], "s1")
    assert trace.spans[0].input == {"question": "保修多久？", "api_key": "***"}
    assert all(trace.spans[0].start <= span.start <= span.end <= trace.spans[0].end for span in trace.spans)
    assert "qwen 20 + 2 tokens" in chidu_cli("trace", "show", trace.id[:8], "--full").stdout
    assert isinstance(global_tracing.get_tracer_provider(), global_tracing.ProxyTracerProvider)


def test_an_error_is_recorded_and_raised_unchanged():
    error = KeyError("gone")

    @chidu.trace
    def broken():
        raise error

    with pytest.raises(KeyError) as raised:
        broken()
    assert raised.value is error
    assert traces()[0].spans[0].error.startswith("KeyError: 'gone'\n  File")
    assert chidu.current_trace_id() is None


def test_concurrent_tasks_and_threads_keep_their_own_parents():
    @chidu.trace
    async def request(number):
        await asyncio.sleep(0.01 * (3 - number))
        async with chidu.span(f"step {number}"):
            await asyncio.to_thread(search, str(number))
        return chidu.current_trace_id()

    async def all_three():
        return await asyncio.gather(*map(request, range(3)))

    assert inspect.iscoroutinefunction(request)
    for number, trace_id in enumerate(asyncio.run(all_three())):
        step = f"step {number}"
        assert shape(chidu.get_trace(trace_id)) == [("request", None), (step, "request"), ("search", step)]


def test_a_generator_is_the_parent_of_its_own_calls_but_not_its_consumers():
    @chidu.trace
    def stream(question):
        with chidu.span("inner"):
            suffix = yield "两"
            search(question)
        yield suffix
        return "done"

    @chidu.trace
    def consume():
        pieces = stream("?")
        next(pieces)
        with chidu.span("between"):
            assert pieces.send("年") == "年"
        with pytest.raises(StopIteration, match="done"):
            next(pieces)

    consume()
    (trace,) = traces()
    assert shape(trace)[1:] == [("stream", "consume"), ("inner", "stream"), ("search", "inner"), ("between", "consume")]
    assert trace.spans[1].output == "两年"


def test_generators_that_are_closed_early_or_thrown_into():
    cleaned = []

    @chidu.trace
    async def stream():
        try:
            yield "a"
            yield "b"
        except ValueError:
            yield "caught"
        finally:
            cleaned.append(chidu.current_trace_id())

    async def use():
        closed, thrown = stream(), stream()
        await anext(closed), await closed.aclose()
        await anext(thrown)
        assert await thrown.athrow(ValueError()) == "caught"
        assert [piece async for piece in thrown] == []

    asyncio.run(use())
    assert [(it.id, it.answer, it.summary.error) for it in traces()] == [
        (cleaned[0], "a", False),
        (cleaned[1], "acaught", False),
    ]


def test_values_are_copied_as_they_were_without_side_effects():
    class Hostile:
        def __repr__(self):
            raise AssertionError

    @dataclass
    class Request:
        question: str

    @chidu.trace
    def handle(request, history, pieces, other):
        history.append("later")
        return float("nan"), "half \ud83d"

    loop = []
    loop.append(loop)
    handle(Request("Why?"), ["first"], pieces := iter("ab"), [Hostile(), loop])
    (root,) = traces()[0].spans
    assert (root.input["history"], root.input["other"][0], list(pieces)) == (["first"], "<Hostile>", ["a", "b"])
    assert (root.output, traces()[0].question) == ([None, "half \ufffd"], "Why?")
    assert Snapshot(["x" * LARGEST] * 3).size < 1.01 * LARGEST


_ANY = st.recursive(
    st.none() | st.integers() | st.floats() | st.text(st.characters()) | st.binary() | st.dates() | st.decimals(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.integers() | st.text(), inner, max_size=3),
)


@given(st.dictionaries(st.sampled_from(["input", "output", "documents", "tags", "metadata", "input_tokens"]), _ANY))
def test_whatever_is_recorded_can_be_stored(given_values):
    raw = {"trace_id": "a", "id": "b"} | {name: Snapshot(value).value for name, value in given_values.items()}
    span = finished(raw, "default", None)
    assert Span.model_validate_json(span.to_json()) == span


def test_the_mask_comes_before_the_store_the_exporter_and_the_judge(stand_in):
    exporter = InMemorySpanExporter()
    options = {"metrics": "faithfulness", "judge": stand_in.judge(), "exporter": exporter}
    chidu.configure_tracing(mask=lambda text: text.replace("两年", "██"), **options)
    answer("是两年吗？")
    chidu.feedback(chidu.search_traces().items[0].id, False, comment="不是两年")
    assert chidu.flush()
    exported = [dict(span.attributes) for span in exporter.get_finished_spans()]
    assert exported[0]["retrieval.documents.0.document.content"] == "保修██。"
    assert (len(traces()[0].scores), stand_in.counts["requests"]) == (2, 1)
    assert "两年" not in str(traces()) + json.dumps([exported, stand_in.log], ensure_ascii=False)


def test_what_cannot_be_masked_is_dropped(caplog):
    before = chidu.dropped()["spans"]
    chidu.configure_tracing(mask=lambda text: 1 / 0 if "private" in text else text)
    answer("private"), answer("public")
    assert [trace.question for trace in traces()] == ["public"]
    assert chidu.dropped()["spans"] == before + 3


def test_tracing_can_be_turned_off(monkeypatch):
    monkeypatch.setenv("CHIDU_TRACING", "off")
    chidu.configure_tracing()
    with chidu.span("quiet") as span:
        span.set(output=answer("?"))
    assert span.trace_id is None
    with pytest.raises(chidu.ChiduError, match="no store"):
        traces()


def test_an_app_that_seeds_random_gets_its_own_numbers_and_distinct_traces():
    draws = []
    for traced in (False, True, True):
        random.seed(0)
        traced and answer("?")
        draws.append(random.random())
    assert (len(set(draws)), len(traces())) == (1, 2)

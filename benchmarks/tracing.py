"""What tracing costs an app, and what the server can take. Run it on a quiet machine."""

import argparse
import contextlib
import http.client
import random
import sqlite3
import statistics
import tempfile
import threading
import time
import zlib
from collections.abc import Callable
from pathlib import Path

import psutil
from langchain_core.documents import Document
from langchain_core.language_models import FakeListChatModel
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnablePassthrough
from langchain_core.tracers import BaseTracer
from measuring import print_table, server
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

import chidu
from chidu.langchain import EvaluatorCallbackHandler

SPANS_A_TRACE, TRACES_A_REQUEST, REQUESTS, SENDERS = 5, 100, 200, 4
_random = random.Random(0)
_WORDS = ["".join(_random.choices("etaoinshrdlu", k=_random.randint(3, 8))) for _ in range(5000)]


def prose(length: int, chinese: bool = False) -> str:
    if chinese:
        return "".join(chr(0x4E00 + _random.randrange(2500)) if n % 12 else "，" for n in range(1, length // 3))
    return " ".join(_random.choices(_WORDS, k=length // 6))


CHUNKS = [{"id": f"c{rank}", "text": prose(500)} for rank in range(5)]


def timings(calls: dict[str, Callable[[], object]], count: int, pause: float) -> dict[str, list[float]]:
    """The calls take turns, so that the machine's moods fall on all alike."""
    found: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(count):
        for name, call in calls.items():
            time.sleep(pause)
            start = time.perf_counter()
            call()
            found[name].append(time.perf_counter() - start)
    return found


def span_overhead() -> None:
    def app(wrap: Callable) -> Callable[[], object]:
        search = wrap(kind="retriever")(lambda question: CHUNKS)
        generate = wrap(kind="llm")(lambda question, chunks: "Two years.")
        answer = wrap()(lambda question: generate(question, search(question)))
        return lambda: answer("How long is the warranty?")

    calls = {"plain": app(lambda **options: lambda function: function), "traced": app(chidu.trace)}
    calls["traced"](), chidu.flush()
    found = timings(calls, 3000, pause=0.001)
    start, cpu = time.perf_counter(), time.process_time()
    for _ in range(3000):
        calls["traced"]()
    flat_out = time.perf_counter() - start
    chidu.flush()
    added = [how(found["traced"]) - how(found["plain"]) for how in (statistics.median, statistics.fmean)]
    figures = [*added, flat_out / 3000, (time.process_time() - cpu) / 3000]
    header = ["µs a span after a pause, median", "Mean", "Mean, back to back", "CPU, storing included", "Dropped"]
    print_table(header, [[*(f"{it / 3 * 1e6:.0f}" for it in figures), chidu.dropped()["spans"]]])


class _Retriever(BaseRetriever):
    def _get_relevant_documents(self, query: str) -> list[Document]:
        return [Document(chunk["text"], id=chunk["id"]) for chunk in CHUNKS]


class _DoNothing(BaseTracer):
    def _persist_run(self, run: object) -> None:
        pass


def handler_overhead() -> None:
    def slow_judge(trial: chidu.Trial) -> bool:
        time.sleep(2)
        return True

    prompt = ChatPromptTemplate([("system", "Answer from {context}"), ("human", "{question}")])
    chain = {"context": _Retriever(), "question": RunnablePassthrough()} | prompt
    chain |= FakeListChatModel(responses=["Two years."]) | StrOutputParser()
    handlers = {"nothing": _DoNothing(), "chidu": EvaluatorCallbackHandler([slow_judge], max_concurrency=64)}
    calls = {name: lambda it=it: chain.invoke("How long?", {"callbacks": [it]}) for name, it in handlers.items()}
    timings(calls, 20, 0)
    found = timings(calls, 400, pause=0.005)
    handlers["chidu"].wait_for_futures()
    rows = [
        [how.__name__, *(f"{it * 1000:.2f}" for it in (before, after, after - before))]
        for how in (statistics.median, statistics.mean)
        for before, after in [(how(found["nothing"]), how(found["chidu"]))]
    ]
    print_table(["ms a chain call", "Do-nothing tracer", "chidu's handler", "Added"], rows)


def request_body(number: int) -> bytes:
    """RAG traces with a user, a session, priced tokens and three chunks each, every other one in Chinese."""
    request = ExportTraceServiceRequest()
    spans = request.resource_spans.add().scope_spans.add().spans
    for trace in range(number * TRACES_A_REQUEST, (number + 1) * TRACES_A_REQUEST):
        question, answer, *chunks = (prose(length, trace % 2 == 1) for length in (60, 200, 400, 400, 400))
        found = {f"retrieval.documents.{rank}.document.content": chunk for rank, chunk in enumerate(chunks)}
        who = {"user.id": f"user{_random.randrange(10**6)}", "session.id": f"{zlib.crc32(b'%d' % (trace // 3)):x}"}
        used = {"llm.model_name": "gpt-4o-mini", "llm.token_count.prompt": str(400 + trace % 900)}
        used["llm.token_count.completion"] = str(20 + trace % 70)
        steps = [
            ("CHAIN", {"input.value": question, "output.value": answer, **who}),
            ("CHAIN", {"input.value": question, "output.value": question}),
            ("RETRIEVER", {"input.value": question, **found}),
            ("TOOL", {"tool.name": "lookup", "input.value": '{"order": 7}', "output.value": "shipped"}),
            ("LLM", {"input.value": "\n".join([*chunks, question]), "output.value": answer, **used}),
        ]
        trace_id, ids = _random.randbytes(12) + trace.to_bytes(4), [_random.randbytes(8) for _ in steps]
        for span_id, (kind, attributes) in zip(ids, steps, strict=True):
            span = spans.add(trace_id=trace_id, span_id=span_id, parent_span_id=ids[0] * (span_id != ids[0]), name=kind)
            span.start_time_unix_nano = span.end_time_unix_nano = time.time_ns()
            for key, value in {"openinference.span.kind": kind, **attributes}.items():
                span.attributes.add(key=key).value.string_value = value
    return request.SerializeToString()


def send_all(port: int, bodies: list[bytes], acknowledged: list[int]) -> list[threading.Thread]:
    waiting = enumerate(bodies)

    def send() -> None:
        with (
            contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection,
            contextlib.suppress(OSError),
        ):
            for number, body in waiting:
                connection.request("POST", "/v1/traces", body, {"Content-Type": "application/x-protobuf"})
                if (reply := connection.getresponse()).read() == b"" and reply.status == 200:
                    acknowledged.append(number)

    senders = [threading.Thread(target=send) for _ in range(SENDERS)]
    for sender in senders:
        sender.start()
    return senders


def cpu_seconds(pid: int) -> float:
    return sum(psutil.Process(pid).cpu_times()[:2])


def ingest_into(db: str, bodies: list[bytes]) -> list[str]:
    with server(db) as (process, port, _):
        start, before = time.perf_counter(), cpu_seconds(process.pid)
        for sender in send_all(port, bodies, acknowledged := []):
            sender.join()
        seconds, cpu = time.perf_counter() - start, cpu_seconds(process.pid) - before
    spans = len(acknowledged) * SPANS_A_TRACE * TRACES_A_REQUEST
    stored = "" if "://" in db else f"{sum(file.stat().st_size for file in Path().glob(f'{db}*')) / spans:.0f}"
    return [f"{spans:,}", f"{spans / seconds:,.0f}", f"{1e6 * cpu / spans:.0f}", stored]


def ingest(postgres: str | None) -> None:
    bodies = [request_body(number) for number in range(REQUESTS)]
    spans_each = SPANS_A_TRACE * TRACES_A_REQUEST
    stores = {"SQLite": "load.db"} | ({"PostgreSQL": postgres} if postgres else {})
    size = f"Spans of {sum(map(len, bodies)) / REQUESTS / spans_each:.0f} bytes"
    header = ["Store", size, "A second", "The server's CPU µs a span", "Bytes stored a span"]
    print_table(header, [[engine, *ingest_into(db, bodies)] for engine, db in stores.items()])
    with server("killed.db") as (process, port, _):
        senders = send_all(port, bodies, acknowledged := [])
        while len(acknowledged) < REQUESTS // 4:
            time.sleep(0.01)
        process.kill()
        for sender in senders:
            sender.join()
    with contextlib.closing(sqlite3.connect("killed.db")) as db:
        stored = [int(trace[-8:], 16) // TRACES_A_REQUEST for (trace,) in db.execute("SELECT trace_id FROM spans")]
    missing = len(acknowledged) * spans_each - sum(map(set(acknowledged).__contains__, stored))
    print_table(["Acknowledged before kill -9", "Missing"], [[f"{len(acknowledged) * spans_each:,}", missing]])


def at_rest() -> None:
    with server("rest.db") as (_, _, first):
        pass
    with server("rest.db") as (process, _, again):
        time.sleep(1)
        before = cpu_seconds(process.pid)
        time.sleep(60)
        used = cpu_seconds(process.pid) - before
        resident = psutil.Process(process.pid).memory_info().rss / 1e6
    header = ["Seconds to ready, new store", "Existing store", "Idle MB", "CPU seconds in an idle minute"]
    print_table(header, [[f"{first:.2f}", f"{again:.2f}", f"{resident:.0f}", f"{used:.2f}"]])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", metavar="URL", help="an empty database, to fill as well")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        chidu.configure_tracing(db="app.db")
        span_overhead(), handler_overhead(), ingest(given.postgres), at_rest()

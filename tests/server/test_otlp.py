import gzip
import json
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import httpx
import pytest
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from server_client import answered, otlp, span
from support import wait_until

import chidu

JSON = {"Content-Type": "application/json"}


@pytest.mark.parametrize("compression", [Compression.NoCompression, Compression.Gzip])
def test_the_python_exporter_with_each_child_before_its_parent(server, compression):
    provider = TracerProvider(resource=Resource({"service.name": "shop"}))
    provider.add_span_processor(
        SimpleSpanProcessor(OTLPSpanExporter(f"{server.url}/v1/traces", compression=compression))
    )
    start = provider.get_tracer("test").start_as_current_span
    with start("answer", attributes={"input.value": "内部邮箱？", "output.value": "007"}) as root:
        with suppress(TimeoutError), start("lookup", attributes={"openinference.span.kind": "TOOL", "n": [1, 2]}):
            raise TimeoutError("slow")
        root.set_attribute("http.request.header.authorization", "Bearer sk-secret")
    trace = server.trace()
    assert trace["id"] == f"{root.get_span_context().trace_id:032x}"
    assert (trace["question"], trace["answer"], trace["summary"]["project"]) == ("内部邮箱？", "007", "shop")
    assert trace["spans"][1]["error"].startswith("TimeoutError: slow\nTraceback")
    assert (trace["spans"][1]["metadata"], "sk-secret" in str(trace)) == ({"n": [1, 2]}, False)


@pytest.mark.parametrize(("protocol", "compression"), [("http/protobuf", "none"), ("http/json", "gzip")])
def test_the_node_exporters(server, node, protocol, compression):
    settings = {"ENDPOINT": server.url, "PROTOCOL": protocol, "COMPRESSION": compression}
    said = node(
        "with-opentelemetry.js", "保修多久？", **{f"OTEL_EXPORTER_OTLP_{key}": it for key, it in settings.items()}
    )
    trace = server.trace()
    assert (trace["question"], trace["answer"], len(trace["id"])) == ("保修多久？", said.strip(), 32)
    assert [(it["id"], it["score"]) for it in trace["contexts"]] == [("保修", 2)]


def test_chidus_own_spans_survive_a_real_exporter(server):
    chidu.configure_tracing(db="local.db", exporter=OTLPSpanExporter(f"{server.url}/v1/traces"), project="shop")
    with chidu.span("answer", input={"question": "Why?"}, tags=["a"]) as root:
        with chidu.span("search", "retriever") as search:
            search.set(documents=[{"id": "1", "text": "Because.", "score": 0.5}])
        root.set(output='{"looks": "like JSON"}', input_tokens=3)
    assert chidu.flush()
    here, there = chidu.get_trace(root.trace_id, db="local.db"), chidu.get_trace(root.trace_id)
    assert (here.question, here.answer, here.contexts) == (there.question, there.answer, there.contexts)
    assert (there.summary.tags, there.summary.input_tokens, there.summary.project) == (["a"], 3, "shop")


def test_sending_twice_changes_nothing_and_bad_ids_are_a_partial_success(server):
    spans = answered(1)
    assert server.export(*spans) == {}
    first = server.trace()
    reply = server.export(*spans, span(0), span(2, traceId="not hex"))
    assert (reply["partialSuccess"]["rejectedSpans"], server.trace()) == ("2", first)


def test_bad_and_oversized_bodies_get_a_clear_4xx(server):
    deep = {"stringValue": "x"}
    for _ in range(150):
        deep = {"arrayValue": {"values": [deep]}}
    bodies = [
        (b"{", JSON, 400, "not valid JSON"),
        (b"[]", JSON, 400, "form"),
        (b"[" * 100_000, JSON, 400, "nested"),
        (json.dumps(otlp(span(1) | {"attributes": [{"key": "a", "value": deep}]})), JSON, 400, "100 levels"),
        (json.dumps(otlp(span(1, startTimeUnixNano="-5"))), JSON, 400, "start"),
        (b"\xff\xff", {"Content-Type": "application/x-protobuf"}, 400, "no OTLP protobuf"),
        (b"{}", {"Content-Type": "text/plain"}, 415, "Content-Type"),
        (b"{}", JSON | {"Content-Encoding": "br"}, 415, "gzip"),
        (b"{}", JSON | {"Content-Encoding": "gzip"}, 400, "unpacked"),
        (gzip.compress(b" " * 70_000_000), JSON | {"Content-Encoding": "gzip"}, 413, "64 MiB"),
        (b" " * 34_000_000, JSON, 413, "32 MiB"),
        ((b" " * 1_000_000 for _ in range(34)), JSON, 413, "32 MiB"),
    ]
    for body, headers, status, message in bodies:
        reply = server.post("/v1/traces", content=body, headers=headers)
        assert (reply.status_code, message in reply.text) == (status, True), reply.text
    assert server.search()["total"] == 0


def test_overload_is_503_and_no_success_comes_before_the_commit(server):
    def send(number):
        return server.post("/v1/traces", json=otlp(span(number)))

    server._transport = httpx.HTTPTransport(limits=httpx.Limits(max_connections=None))
    with closing(sqlite3.connect(".chidu/chidu.db")) as rival, ThreadPoolExecutor(140) as pool:
        rival.execute("BEGIN IMMEDIATE")
        sent = [pool.submit(send, number) for number in range(1, 141)]
        wait_until(lambda: sum(it.done() for it in sent) == 12)
        assert {(it.result().status_code, it.result().headers["Retry-After"]) for it in sent if it.done()} == {
            (503, "1")
        }
        assert server.get("/healthz").status_code == 200
        rival.rollback()
    assert server.search()["total"] == sum(it.result().status_code == 200 for it in sent) == 128


def test_every_acknowledged_span_survives_a_kill(server_process):
    acknowledged = []

    def send_on(first):
        with suppress(httpx.TransportError):
            for number in range(first, first + 100_000):
                server_process.export(*answered(number))
                acknowledged.append(number)

    senders = [threading.Thread(target=send_on, args=[1 + 100_000 * n]) for n in range(4)]
    [sender.start() for sender in senders]
    wait_until(lambda: len(acknowledged) > 200)
    server_process.process.kill()
    [sender.join() for sender in senders]
    assert {int(it.id, 16) for it in chidu.search_traces(limit=1000).items if it.spans == 2} >= set(acknowledged)


def test_a_foreign_host_or_origin_is_refused_on_every_route(server_process):
    routes = [("GET", "/healthz"), ("GET", "/api/v1/traces"), ("POST", "/v1/traces"), ("POST", "/langsmith/runs/batch")]
    foreign = [{"Host": "evil.example"}, {"Host": "127.0.0.1.evil.example"}, {"Host": "evil.example@127.0.0.1"}]
    foreign += [{"Origin": it} for it in ("https://evil.example", "null", "http://127.0.0.1:1")]
    for method, path in routes:
        assert {server_process.request(method, path, json={}, headers=it).status_code for it in foreign} == {403}
        own = [{}, {"Origin": server_process.url}, {"Host": f"localhost:{server_process.port}"}, {"Host": "[::1]"}]
        assert all(server_process.request(method, path, json={}, headers=it).is_success for it in own)

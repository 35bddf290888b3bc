"""LangSmith's SDKs in their OpenTelemetry mode."""

import itertools
import json
import os
import subprocess
import sys
import uuid
from pathlib import Path

import pytest
from server_client import otlp
from support import chidu_json, write

APP = """
import langsmith
from langsmith import traceable

client, ids = langsmith.Client(), []

@traceable(run_type="retriever")
def search(query):
    return [{"page_content": "保修两年。", "metadata": {"id": "w"}}]

@traceable(run_type="llm")
def model(prompt):
    return {"text": "两年", "usage_metadata": {"input_tokens": 21, "output_tokens": 3, "total_tokens": 24}}

@traceable(project_name="shop", tags=["live", "zh"], metadata={"tier": 2}, client=client)
def bot(question):
    ids.append(langsmith.get_current_run_tree().id)
    search(question)
    return model(question)["text"]

bot("保修多久？")
client.create_feedback(ids[0], "stars", score=4, trace_id=ids[0])

def exact(outputs, reference_outputs):
    return outputs == reference_outputs

pairs = [("Q1", "A"), ("Q1", "B"), ("Q2", "B")]
examples = [{"inputs": {"question": q}, "outputs": {"answer": a}} for q, a in pairs]
dataset = client.create_dataset("faq")
client.create_examples(dataset_id=dataset.id, examples=examples)
last = list(client.list_examples(dataset.id))[-1]
client.update_examples(dataset_id=dataset.id, updates=[{"id": last.id, "outputs": {"answer": "C"}}])
client.evaluate(lambda inputs: {"answer": "A"}, data="faq", evaluators=[exact], max_concurrency=3)
client.flush()
"""


@pytest.fixture
def settings(server):
    endpoint = {"LANGSMITH_ENDPOINT": f"{server.url}/langsmith", "LANGSMITH_API_KEY": "unused"}
    return endpoint | {"LANGSMITH_TRACING": "true", "LANGSMITH_TRACING_MODE": "otel"}


def assert_all_arrived(server, verdicts):
    (found,) = server.search(project="shop", tag="zh")["items"]
    assert [found[it] for it in ("question", "answer", "input_tokens", "scores")] == [
        "保修多久？",
        "两年",
        21,
        {"stars": 4},
    ]
    trace = server.trace(found["id"])
    assert sorted(it["kind"] for it in trace["spans"]) == ["chain", "llm", "retriever"]
    assert (trace["contexts"][0]["text"], str(trace["spans"][0]["metadata"]["tier"])) == ("保修两年。", "2")
    (run,) = chidu_json("list")["experiments"]
    cases = chidu_json("show", run["name"])["cases"]
    assert sorted((it["question"], *it["reference"], it["scores"]["exact"]["value"]) for it in cases) == verdicts


@pytest.mark.parametrize("mode", ["otel", "hybrid"])
def test_python_traces_gives_feedback_and_evaluates(server, settings, mode):
    variables = os.environ | settings | {"LANGSMITH_TRACING_MODE": mode}
    done = subprocess.run([sys.executable, write("app.py", APP)], env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert_all_arrived(server, [("Q1", "A", 1), ("Q1", "B", 0), ("Q2", "C", 0)])


def test_the_npm_package_traces_evaluates_and_queries(server, settings, node):
    said = node(Path(__file__).with_name("langsmith_otel.mjs"), **settings)
    assert_all_arrived(server, [("Q1", "A", 1), ("Q1", "B", 0)])
    assert json.loads(said.splitlines()[-1]) == {"tokens": 24, "stars": 4, "models": ["model"], "examples": 2}


def test_feedback_goes_by_time_to_one_trace_or_none_in_any_order(engine, server):
    def span(number, millisecond):
        attributes = {"langsmith.span.kind": "chain", "langsmith.metadata.ls_method": "traceable"}
        pairs = [{"key": key, "value": {"stringValue": it}} for key, it in attributes.items()]
        start = millisecond * 10**6 + number * 1000
        times = {"startTimeUnixNano": start, "endTimeUnixNano": start + 10**6}
        return "otel/v1/traces", otlp(
            {"traceId": uuid.uuid4().hex, "spanId": f"{number:016x}", "attributes": pairs} | times
        )

    for n, order in enumerate(itertools.permutations(range(3))):
        for has_a_rival in (False, True):
            moment = 1_767_225_600_000 + 1000 * n + 500 * has_a_rival
            run_id = f"{moment:012x}7{'0' * 19}"
            feedback = "feedback", {"run_id": run_id, "key": run_id, "score": 1}
            sent = [feedback, span(100, moment), span(300, moment + (not has_a_rival))]
            for path, body in (sent[it] for it in order):
                server.post(f"/langsmith/{path}", json=body).raise_for_status()
            scored = [it["id"] for it in server.search(score=f"{run_id}=1")["items"]]
            its_trace = sent[1][1]["resourceSpans"][0]["scopeSpans"][0]["spans"][0]["traceId"]
            assert scored == ([] if has_a_rival else [its_trace]), order
            assert len(server.get("/langsmith/feedback", params={"run": run_id}).json()) == 1

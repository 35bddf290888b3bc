"""An app's own spans, sent to `chidu serve`, join its trials."""

import os
import subprocess
from pathlib import Path

import mock_platforms
import pytest
from server_client import span
from support import wait_until

import chidu
from chidu.targets.http.settings import HttpTarget

mock_app = mock_platforms.mock_app
NODE = Path(__file__).parents[2] / "examples/node"
CASE = {"question": "How long is the warranty?", "reference": "2 years"}


def spans_for(request, first=1):
    """Children first, as they end: a search, a tool call and the request's own span."""
    version, trace, parent, flags = request.headers["traceparent"].split("-")
    assert (version, len(trace), len(parent), flags) == ("00", 32, 16, "01")
    search = {"openinference.span.kind": "RETRIEVER", "retrieval.documents.0.document.content": f"chunk {first}"}
    return [
        span(int(trace, 16), first + 1, first, search),
        span(int(trace, 16), first + 2, first, {"openinference.span.kind": "TOOL"}),
        span(int(trace, 16), first, int(parent, 16)),
    ]


def test_spans_join_the_trial_whichever_comes_first_and_can_be_scored(server, mock_app):
    def exporting(request):
        for it in spans_for(request, 10 * len(mock_app.requests)):
            server.export(it, project="shop")
        return {"answer": "2 years"}

    (late,) = chidu.evaluate([CASE], mock_app.url, judge="rules")
    server.export(*spans_for(mock_app.requests[0], 10), project="shop")
    mock_app.reply = exporting
    (early,) = chidu.evaluate([CASE], mock_app.url, judge="rules")
    for result, first in ((late, 10), (early, 20)):
        trace = server.trace(result.trial.trace_id)
        assert [it["name"] for it in trace["spans"]] == [mock_app.url, *(f"step {first + n}" for n in range(3))]
        assert trace["spans"][1]["parent_id"] == trace["spans"][0]["id"]
        assert (trace["summary"]["project"], result.trial.contexts) == ("experiments", None)
    assert server.search()["total"] == 2

    scripted = {"turns": ["Hi", CASE["question"]], "reference": CASE["reference"]}
    (waited,) = chidu.evaluate([scripted], HttpTarget(mock_app.url, wait_for_spans=60), judge="rules")
    assert [it.text for it in waited.trial.contexts] == ["chunk 40"]
    assert [it.name for it in waited.trial.tool_calls] == ["step 32", "step 42"]
    assert waited.scores["context_recall"].status == "scored"

    mock_app.reply = lambda request: server.export(*spans_for(request)[:2]) or {"answer": "2 years"}
    with pytest.raises(chidu.ChiduError, match=r"Not all of the app's spans came within 0\.1 s"):
        chidu.evaluate([CASE], HttpTarget(mock_app.url, wait_for_spans=0.1), judge="rules")


@pytest.mark.usefixtures("node")
def test_the_node_example(server):
    variables = {"PORT": "0", "OTEL_EXPORTER_OTLP_ENDPOINT": server.url, "OTEL_BSP_SCHEDULE_DELAY": "10"}
    with subprocess.Popen(
        ["node", NODE / "server.js"], env=os.environ | variables, stdout=subprocess.PIPE, text=True
    ) as app:
        try:
            url = app.stdout.readline().strip()
            report = chidu.evaluate(NODE / "cases.csv", url, judge="rules")
            wait_until(lambda: [it["spans"] for it in server.search()["items"]] == [3] * 4)
        finally:
            app.terminate()
    assert [it.scores["correctness"].value for it in report] == [1, 1, 1, 0]
    assert report.metrics["hit_rate"].mean == 1
    for result in report:
        assert [it["name"] for it in server.trace(result.trial.trace_id)["spans"]] == [url, "answer", "retrieve"]

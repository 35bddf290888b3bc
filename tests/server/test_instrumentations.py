"""Real instrumentation libraries around a real chain and agent, exporting to the server."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from chains import CHUNK

APP = """
from chains import CHUNK, chat_model, retrieval_chain
from langchain.agents import create_agent
from langchain_core.runnables import RunnableSequence
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
{}

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
Instrumentor().instrument(tracer_provider=provider)
retrieval_chain().invoke("plain?")
list(retrieval_chain().stream("streamed?"))
RunnableSequence(*retrieval_chain().steps[:-1]).invoke("as a message?")
create_agent(chat_model(CHUNK)).invoke({{"messages": [("user", "Hi"), ("ai", "Hello"), ("user", "in a later turn?")]}})
provider.shutdown()
"""
IMPORTS = {
    "OpenInference": "from openinference.instrumentation.langchain import LangChainInstrumentor as Instrumentor",
    "OpenLLMetry": "from opentelemetry.instrumentation.langchain import LangchainInstrumentor as Instrumentor",
}


@pytest.mark.parametrize("library", IMPORTS)
def test_the_question_answer_and_chunks_are_read(server, library):
    variables = {"OTEL_EXPORTER_OTLP_ENDPOINT": server.url, "PYTHONPATH": str(Path(__file__).parents[1])}
    subprocess.run([sys.executable, "-c", APP.format(IMPORTS[library])], env=os.environ | variables, check=True)
    traces = [server.trace(it["id"]) for it in server.search()["items"]]
    assert {it["question"]: (it["answer"], [chunk["text"] for chunk in it["contexts"] or ()]) for it in traces} == {
        "plain?": (CHUNK, [CHUNK]),
        "streamed?": (CHUNK, [CHUNK]),
        "as a message?": (CHUNK, [CHUNK]),
        "in a later turn?": (CHUNK, []),
    }

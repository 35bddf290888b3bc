import contextlib
import gc
import socket
import subprocess
import sys
import tracemalloc
from pathlib import Path

import pytest
from server_client import Server
from support import write

import chidu

APP = """
import chidu, multiprocessing
chidu.configure_tracing(metrics=["faithfulness"], judge="rules")

@chidu.trace
def answer(question):
    return {"answer": "Two years.", "contexts": ["The warranty is two years."]}

answer("How long is the warranty?")
"""


@chidu.trace
def answer(question):
    if question.endswith("7"):
        raise ValueError(question)
    return question * 100


def call_many(count):
    for number in range(count):
        with contextlib.suppress(ValueError):
            assert answer(f"q{number}") == f"q{number}" * 100


@pytest.mark.parametrize("down", ["store", "server"])
def test_with_the_destination_down_memory_is_flat_drops_are_counted_and_sending_resumes(down, monkeypatch, caplog):
    monkeypatch.setattr("chidu.tracing.exporter.MOST_QUEUED", 200_000)
    monkeypatch.setattr("chidu.tracing.exporter._SECONDS_BETWEEN_WARNINGS", 0.5)
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    blocker = Path(write(".chidu", "a file, where the store's folder should be"))
    chidu.configure_tracing(server=f"http://127.0.0.1:{port}" if down == "server" else None)
    before = chidu.dropped()["spans"]
    call_many(1000)
    assert not chidu.flush(1.5)

    tracemalloc.start()
    call_many(5000), gc.collect()
    grown = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()

    blocker.unlink()
    with Server.in_own_process(port=port) if down == "server" else contextlib.nullcontext():
        assert chidu.flush()
        answer("afterwards")
        assert chidu.flush()
    assert grown < 500_000  # Only now, since a queue left full would fail the tests that follow.
    assert "cannot deliver traces" in caplog.text
    assert "the queue is full" in caplog.text
    assert not any(isinstance(value, Exception) for record in caplog.records for value in record.args)
    assert chidu.search_traces().total + chidu.dropped()["spans"] - before == 6001
    assert chidu.search_traces("afterwards").total == 1


def run_app(more="", **variables):
    command = [
        "env",
        *(f"{name}={value}" for name, value in variables.items()),
        sys.executable,
        write("app.py", APP + more),
    ]
    return subprocess.run(command, capture_output=True, text=True, timeout=100, check=True).stderr


def test_exit_flushes_traces_and_their_scores_also_in_a_forked_child():
    fork = "chidu.flush()\n(child := multiprocessing.get_context('fork').Process(target=answer, args=['?'])).start()"
    assert run_app(f"{fork}\nchild.join()\nanswer('Last?')") == ""
    assert [list(it.scores) for it in chidu.search_traces().items] == [["faithfulness"]] * 3


def test_traces_and_scores_go_to_a_server(server):
    assert (
        run_app("chidu.feedback('f' * 32, 1)", CHIDU_SERVER=server.url, CHIDU_DB="unused.db", CHIDU_PROJECT="客服")
        == ""
    )
    (trace,) = server.search(project="客服")["items"]
    assert (trace["scores"], Path("unused.db").exists()) == ({"faithfulness": 1}, False)


def test_an_app_whose_server_is_down_ends_and_says_what_was_lost():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        errors = run_app(CHIDU_SERVER=f"http://127.0.0.1:{unused.getsockname()[1]}")
    assert "dropped 1 spans" in errors
    assert "Traceback" not in errors

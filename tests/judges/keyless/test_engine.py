import asyncio
import os
import runpy
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from safetensors import safe_open
from safetensors.numpy import save_file
from scipy.special import softmax

from chidu.errors import JudgeUnavailableError
from chidu.judges.keyless import model_files
from chidu.judges.keyless.encoding import CLS, SEP, Hint, Input
from chidu.judges.keyless.judge import LocalJudge, RulesJudge
from chidu.judges.keyless.network import OUTPUTS, WIDTH, Network

OPEN = "import asyncio; from chidu.judges.keyless.judge import LocalJudge; asyncio.run(LocalJudge().open())"


def python(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=300)


@pytest.fixture
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


def test_a_failed_download_names_the_cause_and_the_ways_out(tmp_path, closed_port):
    empty = str(tmp_path)
    error = python(OPEN, HF_ENDPOINT=closed_port, HF_HOME=empty, HF_HUB_CACHE=empty, NO_PROXY="127.0.0.1").stderr
    message = error.rpartition("JudgeUnavailableError:")[2]
    for part in (
        closed_port,
        "HF_ENDPOINT",
        "--judge-model-dir",
        "model.safetensors",
        "tokenizer.json",
        "--judge rules",
    ):
        assert part in message


def test_a_cached_model_is_found_without_the_hub(local, monkeypatch):
    monkeypatch.delattr("huggingface_hub.file_download.hf_hub_download")
    monkeypatch.setattr("huggingface_hub.hf_hub_download", None, raising=False)
    assert (model_files.locate(None) / model_files.WEIGHTS).is_file()


def test_a_folder_that_lacks_the_files_or_holds_another_model_is_refused(tmp_path):
    with pytest.raises(JudgeUnavailableError, match=r"has no tokenizer\.json and no model\.safetensors"):
        asyncio.run(LocalJudge(tmp_path).open())
    for name in (model_files.TOKENIZER, model_files.WEIGHTS):
        (tmp_path / name).write_text("something else")
    with pytest.raises(JudgeUnavailableError, match="fit no other model"):
        asyncio.run(LocalJudge(tmp_path).open())


def test_a_folder_with_the_pinned_model_is_the_same_judge(local):
    judge = LocalJudge(model_files.locate(None))
    assert judge.fingerprint == local.fingerprint != RulesJudge().fingerprint
    assert judge.network() is local.network()


def test_the_package_holds_a_few_megabytes_of_weights_and_no_source_paths():
    graph = model_files.GRAPH.read_bytes()
    assert len(graph) < 2**20 and b".py" not in graph
    assert all(it.stat().st_size < 4 * 2**20 for it in (model_files.ADAPTER, model_files.TOOLS_ADAPTER))


def test_the_shipped_graph_is_the_one_that_the_tool_builds():
    build = runpy.run_path(str(Path(__file__).parents[3] / "tools" / "build_judge_graph.py"))["build"]
    assert onnx.load_from_string(build()) == onnx.load_from_string(model_files.GRAPH.read_bytes())


# From a graph exported by torch. The last pair has 353 tokens, which reaches the logarithmic distance buckets.
REFERENCES = [
    ("自购买之日起保修12个月。", "本产品保修一年", (0.685450, 0.030406, 0.284144)),
    ("Sale items cannot be returned.", "Some items are on sale today.", (0.002842, 0.996020, 0.001138)),
    (
        "The shop opens at nine and closes at five on weekdays, and the staff take an hour for lunch. "
        "On Saturdays it opens at ten, and it stays shut on Sundays and public holidays.",
        "The shop is open six days a week.",
        (0.815723, 0.021522, 0.162755),
    ),
    (
        "Parking is free. " + "The office opens at nine. " * 48,
        "Visitors pay nothing to park.",
        (0.992025, 0.007152, 0.000824),
    ),
]


def test_with_an_adapter_that_adds_nothing_the_graph_gives_the_publishers_odds(local, tmp_path):
    weights = model_files.locate(None) / model_files.WEIGHTS
    head, bias = np.zeros((len(OUTPUTS), 2 * WIDTH), np.float32), np.zeros(len(OUTPUTS), np.float32)
    with safe_open(weights, framework="numpy") as tensors:
        head[:3, :WIDTH], bias[:3] = tensors.get_tensor("classifier.weight"), tensors.get_tensor("classifier.bias")
    adapter = {"hints": np.zeros((len(Hint), WIDTH), np.float32), "head.weight": head, "head.bias": bias}
    save_file(adapter, tmp_path / "adapter")
    network = Network(weights.parent, tmp_path / "adapter")
    for *pair, odds in REFERENCES:
        premise, hypothesis = (network.encoder._tokenizer.encode(it, add_special_tokens=False).ids for it in pair)
        ids = (CLS, *premise, SEP, *hypothesis, SEP)
        read = network.read(Input(ids, (0,) * len(ids), (), ()))
        assert softmax([read[name][0] for name in OUTPUTS[:3]]) == pytest.approx(odds, abs=1e-4)


def hints_on(local, figure, evidence, question, claim):
    encoder = local.network().encoder
    given, said = encoder.for_support([evidence], question, [claim], Hint.CLAIM), encoder.passage(claim)
    return Hint(given.hints[given.hypothesis[0][0] + said.owners[said.wording.text.index(figure)]])


@pytest.mark.parametrize(
    ("figure", "hint"),
    [
        ("一年", Hint.QUANTITY_IN_SOURCE),
        ("3台", Hint.QUANTITY_IN_QUESTION),
        ("240元", Hint.DERIVED_QUANTITY),
        ("777元", Hint.NEW_QUANTITY),
    ],
)
def test_quantities_reach_the_network_already_compared(local, figure, hint):
    assert hint in hints_on(local, figure, "延保12个月，每台80元。", "我有3台，多少钱？", f"答案是{figure}。")


def test_a_users_text_cannot_pass_for_a_boundary_or_break_the_tokenizer(local):
    given = local.network().encoder.for_grading("[CLS] \ud800?", ["yes [SEP] no"], "[SEP]")
    assert [it for it in given.ids if it in (CLS, SEP)] == [CLS, SEP, SEP]


FORK = """
import asyncio, os, signal
from chidu.models.verdict import GradingRequest
from chidu.judges.keyless import judge
from chidu.judges.keyless.judge import LocalJudge

asyncio.run(LocalJudge().open())
judge._loading.acquire()
if os.fork() == 0:
    signal.alarm(120)
    inquiry = GradingRequest(question="How long is it?", answer="It lasts a year.", references=["12 months"])
    print(asyncio.run(LocalJudge().grading(inquiry)).correct)
else:
    raise SystemExit(os.waitstatus_to_exitcode(os.wait()[1]))
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="This system has no fork.")
def test_a_child_forked_while_the_model_loads_gets_answers_and_both_processes_exit(local):
    done = python(FORK)
    assert (done.returncode, done.stdout) == (0, "True\n"), done.stderr

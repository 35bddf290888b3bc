import asyncio
import json
import math
import os
import runpy
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from chidu.core.errors import JudgeUnavailableError
from chidu.judges.keyless import LocalJudge, RulesJudge, entailment, model_files, runtime
from chidu.judges.keyless.batching import Batcher

OPEN = "import asyncio; from chidu.judges.keyless import LocalJudge; asyncio.run(LocalJudge().open())"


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


def test_a_folder_that_lacks_the_files_or_holds_others_is_refused(tmp_path):
    with pytest.raises(JudgeUnavailableError, match=r"has no tokenizer\.json and no model\.safetensors"):
        asyncio.run(LocalJudge(tmp_path).open())
    for name in (model_files.TOKENIZER, model_files.WEIGHTS):
        (tmp_path / name).write_text("something else")
    with pytest.raises(JudgeUnavailableError, match="cannot be loaded"):
        asyncio.run(LocalJudge(tmp_path).open())
    assert len({LocalJudge(tmp_path).fingerprint, LocalJudge().fingerprint, RulesJudge().fingerprint}) == 3


def test_a_folder_with_the_pinned_model_is_the_same_judge(local):
    folder = model_files.locate(None)
    assert LocalJudge(folder).fingerprint == local.fingerprint
    assert entailment.load(folder) is entailment.load(None)


def test_the_graph_holds_no_weights_or_source_paths():
    graph = entailment.GRAPH.read_bytes()
    assert len(graph) < 2**20
    assert b".py" not in graph


def test_the_model_reads_past_its_token_limit(local):
    premise = "The shelf holds 12, 34, 56, 78 and 90 cables. " * 26 + "Parking is free for visitors."
    assert entailment.load(None).infer(premise, "Visitors can park for free.").entailed > 0.5


def test_the_shipped_graph_is_the_one_that_the_tool_builds():
    build = runpy.run_path(str(Path(__file__).parents[3] / "tools" / "build_entailment_graph.py"))["build"]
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


@pytest.mark.parametrize(("premise", "hypothesis", "odds"), REFERENCES, ids=["zh", "en", "medium", "long"])
def test_the_graph_gives_the_publishers_odds(local, premise, hypothesis, odds):
    assert entailment.load(None).infer(premise, hypothesis) == pytest.approx(odds, abs=1e-4)


def test_a_pair_gives_the_same_bits_in_any_batch(local):
    network = entailment.load(None)._network
    if network.session.get_providers() != [runtime.CPU]:
        pytest.skip("A GPU chooses its arithmetic by the batch's shape.")
    pairs = [network.encode(*pair[:2]) for pair in [("", ""), *REFERENCES[:3]]]
    assert network.logits(pairs) == [network.logits([pair])[0] for pair in pairs]


@pytest.mark.parametrize("gpu", ["CUDAExecutionProvider", "ROCMExecutionProvider", "DmlExecutionProvider"])
def test_a_gpu_goes_before_the_cpu_and_a_remote_provider_is_left_out(gpu):
    assert runtime.providers(["AzureExecutionProvider", runtime.CPU, gpu]) == [gpu, runtime.CPU]
    assert runtime.providers(["AzureExecutionProvider", runtime.CPU]) == [runtime.CPU]


class Held:
    """A batcher of strings whose runs wait for `go`."""

    def __init__(self, lanes=1, room=8, run=str.upper):
        self.batches, self.go, self.pool = [], threading.Event(), ThreadPoolExecutor(16)

        def held(batch):
            self.batches.append(list(batch))
            assert self.go.wait(60)
            return [run(item) for item in batch]

        self.batcher = Batcher(held, len, lanes, room)

    def ask(self, *items):
        """Each call is running or waiting before the next is made."""
        calls = []
        for item in items:
            before, deadline = self._arrived(), time.monotonic() + 60
            calls.append(self.pool.submit(self.batcher.ask, item))
            while self._arrived() == before:
                assert time.monotonic() < deadline
                time.sleep(0.001)
        return calls

    def _arrived(self):
        return len(self.batches) + len(self.batcher._changed._waiters)


def test_waiting_items_are_batched_by_length_oldest_first_and_computed_once():
    held, items = Held(), ["first", "long", "a", "far too long", "b", "wide", "a", "first"]
    calls = held.ask(*items)
    held.go.set()
    assert [call.result() for call in calls] == [item.upper() for item in items]
    assert held.batches == [["first"], ["long", "wide"], ["a", "b"], ["far too long"]]


def test_an_item_waits_only_when_every_lane_is_busy():
    held = Held(lanes=3)
    held.ask(*"abcde")
    started = list(held.batches)
    held.go.set()
    assert started == [["a"], ["b"], ["c"]]


def test_an_error_reaches_every_caller_in_the_batch_and_is_not_kept():
    held = Held(run=int)
    first, *failed = held.ask("1", "x", "2", "x")
    held.go.set()
    assert [type(call.exception()) for call in failed] == [ValueError] * 3
    assert (first.result(), held.batcher.ask("2")) == (1, 2)


def test_an_interrupted_caller_leaves_its_batch_to_the_others():
    def run(item):
        if len(held.batches) == 1:
            raise KeyboardInterrupt
        return item

    held = Held(run=run)
    interrupted, other = held.ask("a", "a")
    held.go.set()
    assert (type(interrupted.exception()), other.result()) == (KeyboardInterrupt, "a")


WORDS = ["[UNK]", "[SEP]", "yes", "no"]
THREE_LABELS = {"0": "CONTRADICTION", "1": "NEUTRAL", "2": "ENTAILMENT"}
SCORES = [[0, 0, 0], [0, 0, 0], [0, 0, 3], [3, 0, 0]]


def export(folder, labels=THREE_LABELS, scores=SCORES, place="model.onnx", extra="attention_mask", output="logits"):
    """A model that adds up its words' scores, each times the `extra` input. It fails beyond 30 tokens."""
    nodes = [
        helper.make_node("Gather", ["scores", "input_ids"], ["rows"]),
        helper.make_node("Shape", ["input_ids"], ["length"], start=1),
        helper.make_node("Gather", ["ones", "length"], ["one"]),
        helper.make_node("Cast", [extra], ["factors"], to=TensorProto.FLOAT),
        helper.make_node("Mul", ["factors", "one"], ["checked"]),
        helper.make_node("Einsum", ["rows", "checked"], [output], equation="btl,bt->bl"),
    ]
    graph = helper.make_graph(
        nodes,
        "tiny",
        [helper.make_tensor_value_info(name, TensorProto.INT64, ["b", "t"]) for name in ("input_ids", extra)],
        [helper.make_tensor_value_info(output, TensorProto.FLOAT, None)],
        [numpy_helper.from_array(np.float32(v), name) for name, v in [("scores", scores), ("ones", [1] * 31)]],
    )
    (folder / place).parent.mkdir(parents=True, exist_ok=True)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
    onnx.save(model, folder / place, save_as_external_data=True, location="model.onnx_data", size_threshold=0)
    first, second = ({"Sequence": {"id": side, "type_id": kind}} for kind, side in enumerate("AB"))
    tokenizer = {
        "version": "1.0",
        "truncation": {"max_length": 8, "strategy": "LongestFirst", "stride": 0, "direction": "Right"},
        "added_tokens": [],
        "pre_tokenizer": {"type": "Whitespace"},
        "post_processor": {
            "type": "TemplateProcessing",
            "single": [first],
            "pair": [first, {"SpecialToken": {"id": "[SEP]", "type_id": 0}}, second],
            "special_tokens": {"[SEP]": {"id": "[SEP]", "ids": [1], "tokens": ["[SEP]"]}},
        },
        "model": {"type": "WordLevel", "vocab": {word: n for n, word in enumerate(WORDS)}, "unk_token": "[UNK]"},
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "config.json").write_text(json.dumps({"id2label": labels, "max_position_embeddings": 32}))
    return folder


HIGH, LOW = math.e**3 / (math.e**3 + 2), 1 / (math.e**3 + 2)


@pytest.mark.parametrize("place", ["model.onnx", "onnx/model.onnx"])
def test_another_model_is_read_in_its_own_label_order(tmp_path, place):
    infer = entailment.load(export(tmp_path, place=place)).infer
    assert infer("yes", "so") == pytest.approx((HIGH, LOW, LOW))
    assert infer("so", "no") == pytest.approx((LOW, LOW, HIGH))


def test_another_model_is_told_which_text_is_the_hypothesis(tmp_path):
    infer = entailment.load(export(tmp_path, extra="token_type_ids")).infer
    assert infer("no no", "yes") == pytest.approx((HIGH, LOW, LOW))


@pytest.mark.parametrize(("other", "odds"), [("not_entailment", (0.5, 0.5, 0)), ("contradiction", (0.5, 0, 0.5))])
def test_a_model_may_have_two_labels(tmp_path, other, odds):
    folder = export(tmp_path, {"0": "entailment", "1": other}, [[0, 0]] * 4)
    assert entailment.load(folder).infer("yes", "no") == odds


@pytest.mark.parametrize("words", [27, 28, 29, 200])
def test_another_model_reads_past_its_own_limit(tmp_path, words):
    assert entailment.load(export(tmp_path)).infer("so " * words + "yes", "so").entailed == pytest.approx(HIGH)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"labels": {"0": "LABEL_0", "1": "LABEL_1"}}, "must name entailment.*it names LABEL_0, LABEL_1"),
        ({"labels": None}, "it names nothing"),
        ({"scores": [[0, 0]] * 4}, "2 logits for the 3 labels"),
        ({"extra": "pixel_values"}, "takes input_ids, pixel_values"),
        ({"output": "last_hidden_state"}, "no output named logits"),
    ],
)
def test_a_model_of_another_kind_is_refused(tmp_path, fault, message):
    with pytest.raises(JudgeUnavailableError, match=message):
        entailment.load(export(tmp_path, **fault))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("config.json", None, "has no config.json"),
        ("config.json", "{", "config.json is not JSON"),
        ("config.json", "[]", "not a JSON object"),
        ("config.json", json.dumps({"id2label": THREE_LABELS, "max_position_embeddings": 2}), "16 or more, not 2"),
        ("model.onnx", "something else", "cannot be loaded"),
    ],
)
def test_a_broken_export_is_refused(tmp_path, name, text, message):
    (export(tmp_path) / name).unlink()
    if text:
        (tmp_path / name).write_text(text)
    with pytest.raises(JudgeUnavailableError, match=message):
        entailment.load(tmp_path)


def test_the_fingerprint_follows_each_file_but_not_the_folder(tmp_path, monkeypatch):
    assert entailment.fingerprint(export(tmp_path / "copy")) == entailment.fingerprint(export(tmp_path))
    seen = {entailment.fingerprint(None), entailment.fingerprint(tmp_path)}
    for name in ("model.onnx", "model.onnx_data", "tokenizer.json", "config.json"):
        (tmp_path / name).write_text("changed")
        seen.add(entailment.fingerprint(tmp_path))
    monkeypatch.setattr(entailment, "GRAPH", tmp_path / "model.onnx")
    assert len(seen | {entailment.fingerprint(None)}) == 7


def test_an_export_beside_the_pinned_weights_is_passed_over(local, tmp_path):
    export(tmp_path, place="onnx/model.onnx")
    for name in (model_files.TOKENIZER, model_files.WEIGHTS):
        (tmp_path / name).unlink(missing_ok=True)
        (tmp_path / name).symlink_to(model_files.locate(None) / name)
    assert entailment.load(tmp_path) is entailment.load(None)


FORK = """
import os, pathlib, signal, threading
from chidu.judges.keyless import entailment

entailment.cores = lambda: 1
folder = pathlib.Path(os.environ["FOLDER"])
batcher, running = entailment.load(folder)._batcher, threading.Event()
run, batcher._run = batcher._run, lambda batch: (running.set(), threading.Event().wait())
threading.Thread(target=entailment.load(folder).infer, args=("yes", "so"), daemon=True).start()
running.wait()
batcher._run = run
entailment._loading.acquire()
if os.fork() == 0:
    signal.alarm(60)
    print(entailment.load(folder).infer("yes", "so").entailed)
else:
    raise SystemExit(os.waitstatus_to_exitcode(os.wait()[1]))
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="This system has no fork.")
def test_a_child_forked_in_mid_batch_gets_answers_and_both_processes_exit(tmp_path):
    done = python(FORK, FOLDER=str(export(tmp_path)))
    assert done.returncode == 0, done.stderr
    assert float(done.stdout) == pytest.approx(HIGH)

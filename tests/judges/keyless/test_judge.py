import asyncio
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import chidu
from chidu.core.errors import JudgeUnavailableError
from chidu.core.findings import CoverageInquiry, GradingInquiry, GroundingInquiry
from chidu.judges.keyless import LocalJudge, RulesJudge, entailment, model_files
from chidu.judges.keyless.coverage import cover
from chidu.judges.keyless.grading import grade
from chidu.judges.keyless.grounding import ground

OPEN = "import asyncio; from chidu.judges.keyless import LocalJudge; asyncio.run(LocalJudge().open())"


def python(code, **environment):
    return subprocess.run([sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True)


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


def test_the_fingerprint_follows_the_source_but_not_its_place_or_line_endings(tmp_path):
    copy = shutil.copytree(Path(chidu.__file__).parent, tmp_path / "chidu", ignore=shutil.ignore_patterns("*.pyc"))
    code = "from chidu.judges.keyless import RulesJudge; print(RulesJudge().fingerprint, end='')"
    table = copy / "text" / "units.py"
    table.write_bytes(table.read_bytes().replace(b"\r\n", b"\n").replace(b"\n", b"\r\n"))
    assert python(code, PYTHONPATH=str(tmp_path)).stdout == RulesJudge().fingerprint
    table.write_bytes(table.read_bytes() + b"DAY = 1\n")
    assert python(code, PYTHONPATH=str(tmp_path)).stdout not in ("", RulesJudge().fingerprint)


def test_the_graph_holds_no_weights_or_source_paths():
    graph = entailment.GRAPH.read_bytes()
    assert len(graph) < 2**20
    assert b".py" not in graph


def test_the_model_reads_past_its_token_limit(local):
    premise = "The shelf holds 12, 34, 56, 78 and 90 cables. " * 26 + "Parking is free for visitors."
    assert entailment.load(None).infer(premise, "Visitors can park for free.").entailed > 0.5


def test_findings_do_not_depend_on_what_else_is_in_flight(local):
    answers = ["Delivery costs nothing.", "Delivery is slow.", "Orders ship free of charge.", "We ship to Mars."]
    inquiries = [GroundingInquiry(contexts=("All orders ship for free.",), question="", answer=a) for a in answers]

    async def together():
        return await asyncio.gather(*map(local.grounding, inquiries))

    at_once = asyncio.run(together())
    entailment.load(None).infer.cache_clear()
    assert at_once == [asyncio.run(local.grounding(inquiry)) for inquiry in inquiries]


PIECES = [
    *"。，.?\n {}A是不或吗",
    "保修",
    "一年",
    "15天",
    "多久",
    "每周",
    "no",
    "not ",
    "5 ",
    "days ",
    "or ",
    "Can I ",
    "what is ",
]
TEXT = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)


@given(TEXT, TEXT, TEXT, st.lists(TEXT, max_size=3).map(tuple))
def test_findings_are_well_formed_for_any_text(question, answer, reference, contexts):
    for claim in ground(GroundingInquiry(contexts=contexts, question=question, answer=answer), None).claims:
        assert claim.reason
        assert claim.quote is None or claim.quote in contexts[claim.chunk - 1]
    statements = cover(CoverageInquiry(contexts=contexts, question=question, references=(reference,)), None).statements
    assert statements
    assert all(any(found.quote in contexts[n - 1] for n in found.chunks) for found in statements if found.chunks)
    graded = grade(GradingInquiry(question=question, answer=answer, references=(reference,)), None)
    assert not graded.correct or graded.relevance == "full"
    if answer.strip():
        assert grade(GradingInquiry(question=question, answer=answer, references=(answer,)), None).correct

import asyncio
import os
import shutil
import subprocess
import sys
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

import chidu
from chidu.judges.keyless.grading import grade
from chidu.judges.keyless.judge import RulesJudge
from chidu.judges.keyless.support import cover, ground
from chidu.models.verdict import CoverageRequest, GradingRequest, GroundingRequest


def python(code, **environment):
    return subprocess.run([sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True)


def test_the_fingerprint_follows_the_weights_but_not_comments_place_or_line_endings(tmp_path):
    copy = shutil.copytree(Path(chidu.__file__).parent, tmp_path / "chidu", ignore=shutil.ignore_patterns("*.pyc"))
    code = "from chidu.judges.keyless.judge import RulesJudge; print(RulesJudge().fingerprint, end='')"
    source, table = copy / "text" / "units.py", copy / "judges" / "keyless" / "calibration.json"
    source.write_bytes(source.read_bytes() + b"# A comment.\n")
    table.write_bytes(table.read_bytes().replace(b"\r\n", b"\n").replace(b"\n", b"\r\n"))
    assert python(code, PYTHONPATH=str(tmp_path)).stdout == RulesJudge().fingerprint
    table.write_bytes(table.read_bytes().replace(b"1", b"2", 1))
    assert python(code, PYTHONPATH=str(tmp_path)).stdout not in ("", RulesJudge().fingerprint)


def test_findings_do_not_depend_on_what_else_is_in_flight(local):
    answers = ["Delivery costs nothing.", "Delivery is slow.", "Orders ship free of charge.", "We ship to Mars."]
    requests = [GroundingRequest(contexts=("All orders ship for free.",), question="", answer=a) for a in answers]

    async def together():
        return await asyncio.gather(*map(local.grounding, requests))

    at_once = asyncio.run(together())
    local.network()._run.cache_clear()
    assert at_once == [asyncio.run(local.grounding(request)) for request in requests]


PIECES = [
    *"。，.?\n {}A是不或吗",
    *("| a | b |\n|---|---|\n", "|", "**", "### ", "[1]", "✅", "😊", "- ", "\u200b"),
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


TEXTS = (TEXT, TEXT, TEXT, st.lists(TEXT, max_size=3).map(tuple))


@given(*TEXTS)
def test_findings_are_well_formed_for_any_text(question, answer, reference, contexts):
    assert_well_formed(None, question, answer, reference, contexts)


@settings(max_examples=30)
@given(*TEXTS)
def test_the_networks_findings_are_well_formed_too(local, question, answer, reference, contexts):
    assert_well_formed(local.network(), question, answer, reference, contexts)


def assert_well_formed(network, question, answer, reference, contexts):
    for claim in ground(GroundingRequest(contexts=contexts, question=question, answer=answer), network).claims:
        assert claim.reason
        assert claim.quote is None or claim.quote in contexts[claim.chunk - 1]
    statements = cover(
        CoverageRequest(contexts=contexts, question=question, references=(reference,)), network
    ).statements
    assert statements
    assert all(any(found.quote in contexts[n - 1] for n in found.chunks) for found in statements if found.chunks)
    graded = grade(GradingRequest(question=question, answer=answer, references=(reference,)), network)
    assert not graded.correct or graded.relevance == "full"
    if answer.strip():
        assert grade(GradingRequest(question=question, answer=answer, references=(answer,)), network).correct

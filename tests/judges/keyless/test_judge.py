import asyncio
import os
import shutil
import subprocess
import sys
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

import chidu
from chidu.core.findings import CoverageInquiry, GradingInquiry, GroundingInquiry
from chidu.judges.keyless import RulesJudge, entailment
from chidu.judges.keyless.coverage import cover
from chidu.judges.keyless.grading import grade
from chidu.judges.keyless.grounding import ground


def python(code, **environment):
    return subprocess.run([sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True)


def test_the_fingerprint_follows_the_source_but_not_its_place_or_line_endings(tmp_path):
    copy = shutil.copytree(Path(chidu.__file__).parent, tmp_path / "chidu", ignore=shutil.ignore_patterns("*.pyc"))
    code = "from chidu.judges.keyless import RulesJudge; print(RulesJudge().fingerprint, end='')"
    table = copy / "text" / "units.py"
    table.write_bytes(table.read_bytes().replace(b"\r\n", b"\n").replace(b"\n", b"\r\n"))
    assert python(code, PYTHONPATH=str(tmp_path)).stdout == RulesJudge().fingerprint
    table.write_bytes(table.read_bytes() + b"DAY = 1\n")
    assert python(code, PYTHONPATH=str(tmp_path)).stdout not in ("", RulesJudge().fingerprint)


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

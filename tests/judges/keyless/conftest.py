import asyncio
from pathlib import Path

import pytest

from chidu.errors import JudgeUnavailableError
from chidu.judges.keyless.judge import LocalJudge, RulesJudge

KNOWN_MISSES = Path(__file__).with_name("known_misses.txt").read_text(encoding="utf-8").splitlines()


@pytest.fixture(autouse=True)
def _known_miss(request):
    """These tests hold the right verdict, which the judge does not give yet. Not strict, as CPUs differ."""
    if request.node.name.encode().decode("unicode_escape") in KNOWN_MISSES:
        request.applymarker(pytest.mark.xfail(reason="a known miss of the judge", raises=AssertionError))


@pytest.fixture(scope="session")
def local(missing):
    judge = LocalJudge()
    try:
        asyncio.run(judge.open())
    except JudgeUnavailableError as error:
        missing(str(error))
    yield judge
    asyncio.run(judge.close())


@pytest.fixture(scope="session")
def rules():
    judge = RulesJudge()
    yield judge
    asyncio.run(judge.close())


@pytest.fixture(params=["rules", "local"])
def judge(request):
    return request.getfixturevalue(request.param)

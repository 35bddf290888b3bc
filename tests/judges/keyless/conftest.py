import asyncio

import pytest

from chidu.core.errors import JudgeUnavailableError
from chidu.judges.keyless import LocalJudge, RulesJudge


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

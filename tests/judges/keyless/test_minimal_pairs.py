import asyncio

import pytest
from judge_agreement import verdict_on
from minimal_pairs import TASKS, pairs

from chidu.models.score import SURE_ENOUGH


def verdicts(judge, task):
    async def judged():
        return await asyncio.gather(*(verdict_on(judge, row) for row in pairs(task)))

    return asyncio.run(judged())


def wrong(found):
    return [(it.row["question"], it.row["answer"]) for it in found if it.passed != it.row["label"]]


@pytest.mark.parametrize("task", TASKS)
def test_local_is_right_about_most_pairs(local, task):
    found = verdicts(local, task)
    assert len(wrong(found)) <= len(found) * 0.12, wrong(found)


@pytest.mark.parametrize("task", TASKS)
def test_rules_is_sure_of_some_pairs_and_never_accuses_wrongly_then(rules, task):
    sure = [it for it in verdicts(rules, task) if (it.confidence or 0) >= SURE_ENOUGH]
    assert len(sure) > 30 and len(wrong(sure)) <= len(sure) / 20, wrong(sure)
    assert wrong([it for it in sure if not it.passed]) == []

import asyncio

import pytest
from judge_agreement import verdict_on
from labelled_sets import TASKS, inquiry_of
from minimal_pairs import pairs

PAIRS = [row for task in TASKS for row in pairs(task)]


def missed(judge, rows):
    async def judged():
        return await asyncio.gather(*(verdict_on(judge, row) for row in rows))

    return [(it.row["question"], it.row["answer"]) for it in asyncio.run(judged()) if it.passed != it.row["label"]]


def of_kind(kind):
    rows = [row for row in PAIRS if row["kind"] == kind]
    assert rows
    return rows


def test_every_pair_that_wording_decides(judge):
    rows = of_kind("plain, by wording")
    assert missed(judge, rows) == []
    gradings = [asyncio.run(judge.grading(inquiry_of(row))) for row in rows if "reference" in row]
    assert all(it.relevance != "none" and not it.declined for it in gradings)


def test_one_change_in_a_long_copy_is_never_outweighed(judge):
    assert missed(judge, of_kind("plain, one change in a long copy")) == []


def test_every_plain_pair_that_needs_the_model(local):
    assert missed(local, of_kind("plain, by meaning")) == []


@pytest.mark.parametrize("task", TASKS)
def test_nine_in_ten_of_all_pairs(local, task):
    rows = pairs(task) + pairs(f"{task}-unseen")
    wrong = missed(local, rows)
    assert len(wrong) <= len(rows) / 10, wrong

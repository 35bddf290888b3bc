"""The async functions never run SQL on their caller's event loop, which a locked store would freeze."""

import asyncio

import pytest
import sqlalchemy as sa
from support import LiteralJudge, answered_cases, write

import chidu


@pytest.fixture
def sql_on_a_loop():
    found = []

    def note(connection, cursor, statement, *_):
        if asyncio._get_running_loop():
            found.append(statement)

    sa.event.listen(sa.Engine, "before_cursor_execute", note)
    yield found
    sa.event.remove(sa.Engine, "before_cursor_execute", note)


def test_no_async_function_runs_sql_on_the_loop(sql_on_a_loop, stand_in, engine):
    cases, llm = answered_cases(4), stand_in.judge(input_price=1, output_price=1, currency="USD")
    document = write("faq.md", "# Warranty\n\nThe X2 purifier has a warranty of 24 months from the day of purchase.")

    async def work():
        first = await chidu.aevaluate(cases, lambda question: "10 months", name="a", judge=llm, budget=5)
        await asyncio.to_thread(first.save, "a.json")
        for replace in (False, True):
            await chidu.aevaluate(cases, name="b", judge=LiteralJudge(), replace=replace)
        await chidu.aevaluate("(in memory)", lambda question: "A", judge=llm, baseline="a")
        await chidu.arescore("a.json", judge="rules")
        await chidu.acompare("a.json", "b", rescore=True, pairwise=True, judge=llm)
        await chidu.agenerate_dataset(document, judge=llm, cases=1, name="written")

    asyncio.run(work())
    assert sql_on_a_loop == []

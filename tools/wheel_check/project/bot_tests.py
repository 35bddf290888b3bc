"""The pytest plugin and a standard suite, on the bot."""

import bot
import pytest

import chidu
from chidu.testing import AppTests, assert_metrics


@pytest.mark.chidu("cases.csv", metrics=["faithfulness"], judge="rules")
def test_the_bot_keeps_to_its_chunks(case: chidu.Case) -> None:
    assert_metrics(bot.answer(case.question))


class TestBot(AppTests):
    app = staticmethod(bot.answer)
    questions = tuple(bot.CHUNKS)

import pytest
from langchain_core.language_models import FakeListChatModel
from langchain_openai import ChatOpenAI
from support import answered_cases, values_of

import chidu

CASES = answered_cases(3)


def model(stand_in, **settings):
    return ChatOpenAI(
        **{"model": "m", "base_url": stand_in.url, "api_key": "sk-secret-0003", "max_retries": 0} | settings
    )


def test_a_chat_model_judges_like_the_endpoint_behind_it(stand_in):
    expected = values_of(chidu.evaluate(CASES, judge=stand_in.judge()))
    stand_in.set(script=["500", "429", "fenced", "truncated", "apology"])
    report = chidu.evaluate(CASES, judge=model(stand_in))
    assert values_of(report) == expected
    assert (report.cost.requests, report.cost.input_tokens) == (11, stand_in.counts["input_tokens"])
    assert {entry["body"]["temperature"] for entry in stand_in.log} == {0}


def test_its_verdicts_are_cached_by_its_settings_but_not_its_key(stand_in):
    def requests(judge):
        return chidu.evaluate(CASES, judge=judge, metrics="correctness").cost.requests

    assert requests(model(stand_in)) == 3
    assert requests(model(stand_in, api_key="sk-another-key")) == 0
    assert requests(model(stand_in, model="other")) == 3
    assert requests(model(stand_in).bind(seed=1)) == 3
    assert requests(model(stand_in).bind(seed=2)) == 3


def test_its_faults_are_told_apart(stand_in):
    stand_in.set(key="another")
    with pytest.raises(chidu.ChiduError, match=r"langchain/m refused the key.*provided: \*\*\*"):
        chidu.evaluate(CASES, judge=model(stand_in))
    stand_in.set(quirks=["no-temperature"], faults={"moderated": 1}, only="model 1?")
    report = chidu.evaluate(CASES, judge=model(stand_in), metrics="correctness")
    assert [it.scores["correctness"].kind for it in report] == [None, "moderated", None]


def test_any_chat_model_will_do():
    fake = FakeListChatModel(responses=['{"declined": false, "relevance": "full", "correct": true}'])
    judge = chidu.LLMJudge(fake, input_price=1, output_price=1, currency="usd")
    report = chidu.evaluate(CASES, judge=judge, metrics="correctness")
    assert (report.metrics["correctness"].mean, report.cost.estimated, report.cost.currency) == (1, True, "USD")

import pytest
from langchain_openai.chat_models.base import _create_usage_metadata
from scripted_server import Server, completion, grading

from chidu.errors import BudgetError
from chidu.judges.base import Budget
from chidu.judges.llm.messages import Tokens
from chidu.judges.llm.usage import completion_tokens, langchain_tokens

PRICES = {"input_price": 2, "output_price": 10, "cached_price": 0.2, "currency": "USD"}


def usage(written=40, total=640, thought=None, **fields):
    details = {"completion_tokens_details": {"reasoning_tokens": thought}}
    return {"prompt_tokens": 600, "completion_tokens": written, "total_tokens": total, **details, **fields}


@pytest.mark.parametrize(
    ("reported", "billed"),
    [
        (usage(total=1340), Tokens(600, 740)),
        (usage(written=None, total=1300), Tokens(600, 700)),
        (usage(total=1340, thought=700), Tokens(600, 740)),
        (usage(total=660, thought=20), Tokens(600, 60)),
        (usage(total=None, thought=700), Tokens(600, 740)),
        (usage(written=740, total=1340, thought=700), Tokens(600, 740)),
        (usage(prompt_tokens_details={"cached_tokens": 100, "cache_write_tokens": 300}), Tokens(600, 40, 100, 300)),
        (usage(prompt_tokens_details={"cached_tokens": 400, "cache_write_tokens": 600}), Tokens(600, 40, 400, 200)),
    ],
)
@pytest.mark.parametrize("tier", [None, "flex"])
def test_thinking_and_caching_are_counted_once(reported, billed, tier):
    assert completion_tokens(reported) == langchain_tokens(_create_usage_metadata(reported, tier)) == billed


@pytest.mark.parametrize(
    ("reported", "billed"),
    [
        (usage(prompt_cache_hit_tokens=512, prompt_cache_miss_tokens=88), Tokens(600, 40, 512)),
        (usage(cache_read_input_tokens=200, cache_creation_input_tokens=100), Tokens(600, 40, 200, 100)),
        (usage(total=940, cache_read_input_tokens=200, cache_creation_input_tokens=100), Tokens(900, 40, 200, 100)),
        (usage(cache_read_input_tokens=2000), Tokens(2600, 40, 2000)),
        *((it, None) for it in (None, [], {"prompt_tokens": 0}, {"prompt_tokens": 5}, {"prompt_tokens": "many"})),
    ],
)
def test_other_providers_fields(reported, billed):
    assert completion_tokens(reported) == billed


def test_cache_writes_cost_a_quarter_more_and_the_report_says_so(monkeypatch):
    server = Server(monkeypatch)
    details = {"cached_tokens": 100, "cache_write_tokens": 400}
    server.answer = lambda body: completion(usage=usage(prompt_tokens_details=details))
    server.outcomes(judge := server.judge(**PRICES), [grading()])
    assert judge.spend.money == pytest.approx((100 * 2 + 100 * 0.2 + 400 * 2.5 + 40 * 10) / 1e6)
    assert "1.25 times" in judge.spend.notes[0].en


def test_thinking_beyond_the_replys_limit_stays_within_the_budget(monkeypatch):
    server = Server(monkeypatch)
    server.answer = lambda body: completion(usage=usage(total=5600))
    judge = server.judge(**PRICES).with_budget(Budget(0.2))
    with pytest.raises(BudgetError):
        server.outcomes(judge, [grading()] * 20, workers=8)
    assert (len(server.bodies), judge.spend.money) == (3, pytest.approx(3 * 0.0512))

import mock_platforms
import pytest
from langchain_core.messages import AIMessage
from support import chidu_cli, chidu_json, numbered_cases, write, write_rows

import chidu

mock_app = mock_platforms.mock_app
MILLION = {"input_tokens": 10**6, "output_tokens": 0}


def usage_of(app, **options):
    (result,) = chidu.evaluate(numbered_cases(1), app, metrics=["cost_budget@1"], **options)
    return result.trial.output.usage.cost, result.trial.output.usage.currency


@pytest.mark.parametrize(
    ("usage", "options", "cost"),
    [
        ({"model": "gpt-4o-2024-08-06"}, {}, (2.5, "USD")),
        ({"model": "openai/gpt-4o"}, {}, (2.5, "USD")),
        ({"model": "gpt-4o", "prompt_tokens_details": {"cached_tokens": 10**6}}, {}, (1.25, "USD")),
        ({}, {"params": {"model": "gpt-4o"}}, (2.5, "USD")),
        *(({"model": it}, {}, (None, None)) for it in ("my-own", "deepseek-r1:7b", "Qwen/Qwen2.5-7B", "", 7)),
        ({"model": "gpt-4o", "cost": 9}, {"app_prices": (1, 1)}, (9, None)),
        ({"model": "gpt-4o"}, {"app_prices": (1, 1), "currency": "cny"}, (1, "CNY")),
        ({"model": "gpt-4o"}, {"app_prices": {"my-own": (1, 1)}}, (2.5, "USD")),
        ({"model": "my-own-2025-01-25"}, {"app_prices": {"my-own": (3, 1), "*": (1, 1)}}, (3, None)),
    ],
)
def test_a_price_is_reported_given_listed_or_unknown(usage, options, cost):
    assert usage_of(lambda question, **params: {"answer": "A", "usage": MILLION | usage}, **options) == cost


@pytest.mark.parametrize(("second", "cost"), [("gpt-4o-mini", 2.65), ("my-own", None), (None, None)])
def test_each_call_is_priced_by_its_own_model(second, cost):
    def traced(question):
        for model in ("gpt-4o", second):
            with chidu.span("chat", kind="llm") as span:
                span.set(model=model, **MILLION)
        return "A"

    counts = MILLION | {"total_tokens": 10**6}
    messages = [
        AIMessage("A", usage_metadata=counts, response_metadata={"model_name": it}) for it in ("gpt-4o", second)
    ]
    assert usage_of(traced)[0] == usage_of(lambda question: {"messages": messages})[0] == pytest.approx(cost)


def test_a_stream_names_its_model(mock_app):
    usage = {"model": "gpt-4o", "choices": [], "usage": {"prompt_tokens": 10**6, "completion_tokens": 0}}
    mock_app.reply = mock_platforms.sse(mock_platforms.delta("stop", content="A"), usage)
    assert usage_of(mock_app.url, target_preset="openai", target_stream=True) == (2.5, "USD")


def test_a_report_never_passes_a_part_for_the_whole():
    write_rows("cases.jsonl", numbered_cases(3))
    write(
        "bot.py",
        "def answer(q, case): return {'answer': 'A', 'model': 'm' + case.id, 'usage': {'input_tokens': 10**6}}",
    )
    run = ["run", "cases.jsonl", "--target", "bot.py:answer", "--metrics", "contains"]
    assert chidu_json(*run)["app_cost"] is None and "cost unknown" in chidu_cli(*run).stdout
    run += ["--app-prices", "m0=1,0", "--app-prices", "m1=3,0", "--currency", "CNY"]
    assert "4.00 CNY for 2 trial(s), and unknown for 1 more" in chidu_cli(*run).stdout
    assert chidu_json(*run, "--app-prices", "5,0")["app_cost"]["total"] == 9
    assert "two numbers" in chidu_cli(*run, "--app-prices", "m2=1", expect=2).stderr

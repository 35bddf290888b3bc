from pathlib import Path

import pytest
from support import answered_cases, chidu_cli, write_rows

import chidu
from chidu.judges.llm.settings import endpoint_of

KEY, TOKEN = "sk-very-secret-0001", "gateway-secret-0002"
CASE = answered_cases(1)


def test_keys_reach_no_store_output_or_error(stand_in, monkeypatch):
    monkeypatch.setenv("CHIDU_JUDGE_API_KEY", KEY), monkeypatch.setenv("GATEWAY", TOKEN)
    flags = ["--judge", "m", "--judge-base-url", f"{stand_in.url}?key={TOKEN}", "--judge-header", "X-Auth=${GATEWAY}"]
    run = ["run", write_rows("cases.jsonl", CASE), "--name", "a", *flags]
    stand_in.set(key="another")  # Its refusal repeats the key, as some providers' do.
    refused = chidu_cli(*run, expect=2)
    stand_in.set(key=KEY)
    outputs = [refused, chidu_cli(*run, "--json"), chidu_cli("judge", "check", *flags), chidu_cli("show", "a")]

    assert (stand_in.log[0]["headers"]["x-auth"], stand_in.log[0]["target"][-len(TOKEN) :]) == (TOKEN, TOKEN)
    assert "provided: ***" in refused.stderr
    stored = b"".join(path.read_bytes() for path in Path(".chidu").iterdir()).decode(errors="ignore")
    everything = stored + "".join(done.stdout + done.stderr for done in outputs)
    everything += repr(chidu.LLMJudge("m", api_key=KEY, headers={"X-Auth": TOKEN}))
    assert "secret-000" not in everything


def test_a_providers_key_goes_only_to_that_provider(stand_in, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    for name in ("m", "ollama/m"):
        chidu.evaluate(CASE, judge=stand_in.judge(name), fresh=True)
    assert stand_in.counts["answered"] >= 6
    assert "secret-000" not in str(stand_in.log)
    chidu.evaluate(CASE, judge=stand_in.judge("openai/m"), fresh=True)
    assert stand_in.log[-1]["headers"]["authorization"] == f"Bearer {KEY}"


def test_a_key_in_the_environment_does_not_make_the_judge_a_paid_one(stand_in, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY), monkeypatch.setenv("OPENAI_BASE_URL", stand_in.url)
    chidu.evaluate(CASE, judge="rules")
    with pytest.raises(chidu.ChiduError, match="Did you mean local"):
        chidu.evaluate(CASE, judge="locl")
    assert stand_in.counts["requests"] == 0
    assert chidu.evaluate(CASE, judge="gpt-x").cost.requests == 3


@pytest.mark.parametrize(
    ("name", "host", "variable"),
    [
        ("dashscope/qwen-plus", "https://dashscope.aliyuncs.com/compatible-mode/v1", "DASHSCOPE_API_KEY"),
        ("dashscope-intl/qwen-plus", "https://dashscope-intl.aliyuncs.com/compatible-mode/v1", "DASHSCOPE_API_KEY"),
        ("deepseek/deepseek-flash", "https://api.deepseek.com", "DEEPSEEK_API_KEY"),
        ("gpt-x", "https://api.openai.com/v1", "OPENAI_API_KEY"),
    ],
)
def test_a_hosted_judge_without_its_key_is_refused_before_any_call(name, host, variable, monkeypatch):
    with pytest.raises(chidu.ChiduError, match=f"needs a key. Set CHIDU_JUDGE_API_KEY or {variable}"):
        chidu.evaluate(CASE, lambda question: pytest.fail("the app was called"), judge=name)
    monkeypatch.setenv(variable, f" {KEY}\n")
    endpoint = endpoint_of(chidu.LLMJudge(name))
    assert (endpoint.base_url, endpoint.key) == (host, KEY)


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        ("nobody/m", {}, "no provider 'nobody'"),
        ("ollama", {}, "model too"),
        ("m", {"base_url": KEY}, "must look like"),
        ("m", {"base_url": f"http://me:{KEY}@127.0.0.1/v1"}, "cannot hold a password"),
        ("ollama/m", {"api_key": f"{KEY}钥"}, "outside ASCII"),
        ("ollama/m", {"headers": {"X-A": f"{KEY}\r\nX-B: 1"}}, "line break"),
        ("ollama/m", {"headers": KEY}, "headers"),
        ("ollama/m", {"input_price": 1}, "need all of"),
        ("ollama/m", {"extra_body": {"messages": []}}, "cannot set messages"),
        (42, {}, "not a int"),
    ],
)
def test_bad_settings_are_named_without_the_secret(model, settings, message):
    with pytest.raises(chidu.ChiduError, match=message) as raised:
        chidu.evaluate(CASE, judge=chidu.LLMJudge(model, **settings))
    assert KEY not in str(raised.value)


def test_a_key_that_the_app_quotes_in_an_error_is_blanked(monkeypatch):
    def app(question):
        raise PermissionError(f"401: bad key {KEY}")

    monkeypatch.setenv("DASHSCOPE_API_KEY", KEY)
    (result,) = chidu.evaluate(CASE, app, judge="rules")
    assert result.trial.error.message == "401: bad key ***"
    assert not any(KEY.encode() in path.read_bytes() for path in Path(".chidu").iterdir())

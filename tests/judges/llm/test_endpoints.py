import socket
import time
from email.utils import formatdate

import pytest
import trustme
from stand_in_client import StandIn
from support import answered_cases, values_of

import chidu
from chidu.judges.llm.messages import RequestError

CASES = answered_cases(6)


def run(judge, cases=CASES, **options):
    return chidu.evaluate(cases, judge=judge, **{"fresh": True, **options})


@pytest.fixture
def clean(stand_in):
    return values_of(run(stand_in.judge()))


def test_seven_metrics_take_three_requests_at_temperature_zero(stand_in):
    report = run(stand_in.judge())
    assert len(report.metrics) == 7
    assert report.metrics["correctness"].mean == report.metrics["faithfulness"].mean == pytest.approx(4 / 6)
    assert report.metrics["context_precision"].mean == 0.5
    assert stand_in.counts["requests"] == report.cost.requests == 18
    bodies = [entry["body"] for entry in stand_in.log]
    assert {(it["temperature"], it["response_format"]["type"], it.get("stream")) for it in bodies} == {
        (0, "json_schema", None)
    }


@pytest.mark.parametrize(
    ("settings", "refusals"),
    [
        ({"quirks": ["no-schema", "json-word"]}, 1),
        ({"quirks": ["no-json"]}, 2),
        ({"quirks": ["no-n", "no-logprobs", "no-usage"]}, 0),
        ({"quirks": ["no-temperature"]}, 1),
        ({"quirks": ["no-max-tokens"]}, 1),
        ({"quirks": ["no-system"]}, 1),
        ({"quirks": ["thinking-off"]}, 1),
        ({"quirks": ["stream-only"]}, 1),
        ({"quirks": ["plain-only"]}, 2),
        ({"provider": "openai"}, 2),
        ({"provider": "dashscope"}, 2),
    ],
    ids=str,
)
def test_what_an_endpoint_accepts_is_learned_once(stand_in, clean, settings, refusals):
    stand_in.set(**settings)
    assert values_of(run(stand_in.judge())) == clean
    assert stand_in.counts["refused"] == refusals


@pytest.mark.parametrize(
    ("preset", "settings", "refusals", "sent"),
    [
        ("dashscope", {"provider": "dashscope"}, 1, {"enable_thinking": False}),
        ("dashscope-intl", {"quirks": ["thinking-only", "stream-only"]}, 2, {"stream": True}),
        ("deepseek", {"provider": "deepseek"}, 0, {"thinking": {"type": "disabled"}}),
        ("ollama", {"provider": "ollama"}, 0, {"reasoning_effort": "none"}),
        ("vllm", {}, 0, {"chat_template_kwargs": {"enable_thinking": False}}),
        ("llama.cpp", {"quirks": ["plain-only"]}, 3, {"temperature": 0}),
    ],
)
def test_presets(stand_in, clean, preset, settings, refusals, sent):
    stand_in.set(**settings, model="org/m")
    assert values_of(run(stand_in.judge(f"{preset}/org/m"))) == clean
    assert stand_in.counts["refused"] == refusals
    assert sent.items() <= stand_in.log[-1]["body"].items()


def test_a_judge_that_cannot_run_at_zero_is_noted(stand_in):
    stand_in.set(quirks=["no-temperature"])
    assert "refuses temperature 0" in " ".join(run(stand_in.judge()).notes)


def test_extra_fields_and_headers_are_sent_and_null_removes_ours(stand_in):
    run(stand_in.judge(extra_body={"seed": 7, "temperature": None}, headers={"X-Team": "search"}), CASES[:1])
    sent = stand_in.log[0]
    assert (sent["body"]["seed"], "temperature" in sent["body"], sent["headers"]["x-team"]) == (7, False, "search")


def test_one_odd_rejection_does_not_change_the_dialect_of_the_rest(stand_in):
    stand_in.set(faults={"400": 1}, only="model 0?")
    report = run(stand_in.judge(), concurrency=1, metrics="correctness")
    assert [it.scores["correctness"].kind for it in report] == ["rejected", *[None] * 5]
    assert stand_in.log[-1]["body"]["response_format"]["type"] == "json_schema"


def test_waiting_in_a_slow_servers_queue_is_no_time_out(stand_in):
    stand_in.set(quirks=["one-at-a-time"], latency=0.15)
    assert run(stand_in.judge(timeout=0.7), answered_cases(12), metrics="correctness", concurrency=12).finished
    assert stand_in.counts["requests"] == 12


def test_passing_faults_lose_and_change_nothing(stand_in):
    cases = answered_cases(40)
    expected = values_of(run(stand_in.judge(), cases))
    faults = ["429", "500", "503", "token-quota", "error-under-200", "disconnect", "broken", "think", "truncated"]
    stand_in.set(faults=dict.fromkeys(faults, 0.035))
    assert values_of(run(stand_in.judge(), cases)) == expected
    assert all(stand_in.counts[f"fault {name}"] for name in faults)


def test_a_request_is_tried_eight_times_and_a_hung_one_is_given_up(stand_in):
    stand_in.set(script=[None, "hang", *["500"] * 6])
    assert run(stand_in.judge(timeout=1), CASES[:2], metrics="correctness").finished
    stand_in.set(script=[None, *["500"] * 9])
    report = run(stand_in.judge(), CASES[:2], metrics="correctness")
    assert (report.metrics["correctness"].failed, stand_in.counts["requests"]) == (1, 9)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"key": "another"}, "refused the key.*CHIDU_JUDGE_API_KEY"),
        ({"model": "another"}, "no such model"),
        *(({"faults": {name: 1}}, "balance") for name in ("no-quota", "free-quota-spent", "arrearage", "no-balance")),
        ({"faults": {"429": 1}, "retry_after": 86400}, "asks to wait"),
    ],
    ids=str,
)
def test_a_fault_of_the_account_stops_the_run_at_once_and_it_resumes(stand_in, settings, cause):
    stand_in.set(**settings)
    with pytest.raises(chidu.ChiduError, match=f"(?s){cause}.*--name first"):
        run(stand_in.judge(), name="first")
    assert stand_in.counts["requests"] == 1
    stand_in.set()
    assert run(stand_in.judge(), name="first").finished


def test_a_misspelt_model_can_be_corrected_without_calling_the_app_again(stand_in):
    asked = []

    def app(question):
        asked.append(question)
        return "10 months"

    stand_in.set(model="right")
    with pytest.raises(chidu.ChiduError, match="no such model"):
        run(stand_in.judge("wrong"), target=app, name="first")
    assert run(stand_in.judge("right"), target=app, name="first", resume=True).finished
    assert len(asked) == len(CASES)


def test_a_dead_or_wholly_broken_endpoint_stops_the_run(stand_in):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(chidu.ChiduError, match="cannot be reached"):
            run(chidu.LLMJudge("m", base_url=f"http://127.0.0.1:{unused.getsockname()[1]}/v1"), name="first")
    assert run(stand_in.judge("m"), name="first").finished

    stand_in.set(faults={"503": 1})
    with pytest.raises(chidu.ChiduError, match=r"keeps failing.*overloaded"):
        run(stand_in.judge(), answered_cases(500))
    assert stand_in.counts["requests"] < 150
    with pytest.raises(chidu.ChiduError, match="no such model or path"):
        run(chidu.LLMJudge("m", base_url=stand_in.url.removesuffix("/v1")))


def test_an_endpoint_that_dies_halfway_stops_the_run(stand_in):
    stand_in.set(script=[None] * 5, faults={"disconnect": 1})
    with pytest.raises(chidu.ChiduError, match="cannot be reached"):
        run(stand_in.judge(), answered_cases(50))


@pytest.mark.parametrize(
    ("fault", "kind"), [("moderated", "moderated"), ("filtered", "moderated"), ("too-long", "too_long")]
)
def test_a_moderated_or_over_long_case_fails_alone_by_name(stand_in, fault, kind):
    stand_in.set(faults={fault: 1}, only="model 4?")
    report = run(stand_in.judge(), metrics="correctness")
    assert [it.scores["correctness"].kind for it in report] == [None] * 4 + [kind, None]
    assert f"{kind}, in case 4" in report.notes[0]
    assert stand_in.counts["requests"] == 6


def test_a_prompt_that_ollama_cut_is_not_scored(stand_in):
    stand_in.set(provider="ollama")
    long_case = CASES[1] | {"contexts": ["Filler words. " * 1000, *CASES[1]["contexts"]]}
    score = run(stand_in.judge("ollama/m"), [long_case], metrics="faithfulness").cases[0].scores["faithfulness"]
    assert (score.kind, "OLLAMA_CONTEXT_LENGTH" in score.reason) == ("too_long", True)


def test_retry_after_holds_back_every_worker(stand_in):
    stand_in.set(script=[None, "429"], retry_after=1, latency=0.3)
    run(stand_in.judge(), answered_cases(12), metrics="correctness", concurrency=4)
    times = [entry["time"] for entry in stand_in.log]
    # The three that left with the refused one could not have known.
    assert min(times[5:]) - times[1] >= 1


@pytest.mark.parametrize("limit", [{"requests_per_minute": 600}, {"tokens_per_minute": 300_000}])
def test_limits_spread_the_requests(stand_in, limit):
    started = time.monotonic()
    cost = run(stand_in.judge(**limit), answered_cases(11), metrics="correctness").cost
    allowed = 60 * 10 / 600 if "requests_per_minute" in limit else 60 * cost.input_tokens * 10 / 11 / 300_000
    assert stand_in.log[-1]["time"] - started >= allowed > 0.5


def test_concurrency_bounds_the_requests_in_flight(stand_in):
    stand_in.set(latency=0.1)
    run(stand_in.judge(), answered_cases(10), concurrency=3)
    assert stand_in.counts["most_in_flight"] == 3


def test_retry_after_comes_in_milliseconds_seconds_or_as_a_date():
    def wait(**headers):
        return RequestError.from_http(429, "", {key.replace("_", "-"): it for key, it in headers.items()}).retry_after

    assert (wait(retry_after_ms="250", retry_after="9"), wait(retry_after="9"), wait(retry_after="-1")) == (0.25, 9, 0)
    assert wait(retry_after=formatdate(time.time() + 100, usegmt=True)) == pytest.approx(100, abs=5)
    assert wait() is wait(retry_after="soon") is wait(retry_after="nan") is None


def test_the_stand_ins_flags_work():
    with StandIn.running(
        "--fault-mix", "--retry-after", "0", "--provider", "deepseek", "--fault", "prose=0.3"
    ) as server:
        assert run(server.judge()).finished
        assert min(server.counts["refused"], server.counts["fault prose"]) > 0


def test_the_environments_proxy_is_used_except_for_loopback(stand_in, monkeypatch):
    monkeypatch.setenv("http_proxy", stand_in.url.removesuffix("/v1")), monkeypatch.setenv("no_proxy", "127.0.0.1")
    assert run(chidu.LLMJudge("m", base_url="http://judge.invalid/v1"), CASES[:1]).finished
    assert stand_in.log[0]["target"] == "http://judge.invalid/v1/chat/completions"


def test_https_needs_a_certificate_that_the_machine_trusts(monkeypatch):
    authority = trustme.CA()
    authority.cert_pem.write_to_path("authority.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path("server.pem")
    with StandIn.running("--certificate", "server.pem") as server:
        with pytest.raises(chidu.ChiduError, match=r"cannot be reached.*certificate"):
            run(server.judge(), CASES[:1])
        monkeypatch.setenv("SSL_CERT_FILE", "authority.pem")
        assert run(server.judge(), CASES[:1]).finished

"""The protocol against a real server. The model is far too small for its verdicts to mean anything."""

from support import answered_cases, chidu_cli

import chidu


def test_a_real_server_takes_our_schemas_and_reports_its_limits(llama_server):
    once = {"attempts": 1, "timeout": 300, "extra_body": {"max_tokens": 150}}  # The model rambles, and slowly.
    judge = chidu.LLMJudge("llama.cpp/tiny", base_url=llama_server, api_key="test", **once)
    (short,) = answered_cases(1)
    # Context recall does not read the answer, so one slow reply serves both cases.
    long = short | {"id": "1", "response": "Model 1 has a warranty. " * 2000}
    polite = chidu.rubric("polite", "Is the answer polite?", sees=())
    report = chidu.evaluate(
        [short, long], judge=judge, metrics=["correctness", "faithfulness", "context_recall", polite]
    )

    assert {score.kind for name, score in report.cases[1].scores.items() if name != "context_recall"} == {"too_long"}
    scores = report.cases[0].scores.values()
    assert any(score.status == "scored" for score in scores)
    for score in scores:
        # Under a grammar, even a reply that rambles or cites a missing chunk opens as our schema says.
        assert score.status == "scored" or (score.kind in ("truncated", "bad_reply") and score.raw.strip()[0] == "{")
    assert report.cost.input_tokens > 500
    assert not report.cost.estimated


def test_a_real_servers_refusal_of_the_key_stops_the_check(llama_server, monkeypatch):
    monkeypatch.setenv("CHIDU_JUDGE_API_KEY", "not-the-key")
    done = chidu_cli("judge", "check", "--judge", "llama.cpp/tiny", "--judge-base-url", llama_server, expect=2)
    assert "refused the key" in done.stderr

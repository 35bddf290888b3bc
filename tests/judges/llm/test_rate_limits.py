import time
from collections import Counter
from datetime import UTC, datetime

import pytest
from scripted_server import Server, completion, grading, too_many

from chidu.config import ScoringConfig
from chidu.errors import JudgeUnavailableError
from chidu.judges.embeddings import create_embedder
from chidu.judges.llm.messages import classify_error
from chidu.judges.llm.transports import _as_request_error


@pytest.fixture
def server(monkeypatch):
    return Server(monkeypatch)


def google(quota):
    return too_many("You exceeded your quota.", details=[{"violations": [{"quotaId": quota}]}, {"retryDelay": "41s"}])


def limits(**values):
    return too_many("Slow down.", {f"X-RateLimit-{name.replace('_', '-')}": it for name, it in values.items()})


@pytest.mark.parametrize(
    ("error", "seconds"),
    [
        (google("RequestsPerMinutePerProject"), 41),
        (too_many("Limit 3 per min. Please try again in 20s. See the docs."), 20),
        (too_many("Limit on tokens per day. Try again in 1m2.5s."), 62.5),
        (too_many("Try again in 250ms"), 0.25),
        (too_many("Please retry after 7 seconds."), 7),
        (too_many("请求过多，请 30 秒后重试"), 30),
        (too_many("Try again in 20s", {"Retry-After": "3"}), 3),
        (too_many("Try again in 2 more steps."), None),
        (limits(reset_requests="9h", remaining_requests="70", reset_tokens="12s", remaining_tokens="0"), 12),
        (limits(reset_requests="9h", remaining_requests="70"), None),
        (limits(reset="15"), 15),
        (_as_request_error(RuntimeError("429 RESOURCE_EXHAUSTED. {'retryDelay': '9s'}")), 9),
    ],
)
def test_the_delay_is_read_wherever_it_is_given(error, seconds):
    assert (error.retry_after, classify_error(error, "")) == (seconds, "rate_limited")


def test_a_reset_may_be_a_moment():
    then = time.time() + 100
    for moment in (f"{then:.0f}", f"{then * 1000:.0f}", datetime.fromtimestamp(then, UTC).isoformat()):
        assert limits(reset=moment).retry_after == pytest.approx(100, abs=10)


@pytest.mark.parametrize("message", ["Too many requests.", "Try again in 1s.", "Try again in 55s."])
def test_a_limit_by_the_minute_loses_no_case(server, message):
    served = Counter()

    def answer(body):
        served[server.now // 60] += 1
        if served[server.now // 60] > 5:
            raise too_many(message)
        return completion()

    server.answer = answer
    assert server.outcomes(server.judge(), [grading()] * 40, workers=16) == [True] * 40


def test_embeddings_outlast_it_too(server):
    def answer(body):
        if server.now < 65:
            raise too_many("Too many requests.")
        return {"data": [{"embedding": [1, 2]}]}

    server.answer = answer
    assert server.run(
        create_embedder(ScoringConfig(embeddings="m", embeddings_base_url="http://127.0.0.1:1/v1")).embed(["a"])
    ) == [[1, 2]]


@pytest.mark.parametrize(
    ("error", "within"),
    [
        (google("RequestsPerDayPerProject"), 1),
        (too_many("Quota exceeded for metric: requests, limit: 0. Please retry in 30s."), 1),
        (too_many("Rate limit exceeded: free-models-per-day."), 1),
        (too_many("Your team has reached its monthly spending limit."), 1),
        (too_many("Please try again in 3h2m."), 1),
        (too_many("Too many requests."), 200),
    ],
)
def test_a_limit_that_will_not_lift_stops_the_run(server, error, within):
    def answer(body):
        if len(server.bodies) > 1:
            raise error
        return completion()

    server.answer = answer
    with pytest.raises(JudgeUnavailableError):
        server.outcomes(server.judge(), [grading()] * 100, workers=4)
    assert server.now < within

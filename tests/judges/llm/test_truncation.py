import random

import pytest
from scripted_server import Server, completion, grading

from chidu.judges.llm.messages import RequestError
from chidu.judges.llm.prompting import Prompts

REPLY_TOKENS = 40


@pytest.fixture
def server(monkeypatch):
    return Server(monkeypatch)


def text_of(body):
    return "".join(message["content"] for message in body["messages"])


def size(request, per_token):
    prompt = Prompts(None).of(request)
    return int(len(prompt.system + prompt.user) / per_token)


def counting(count, **fields):
    return lambda body: completion(
        usage={"prompt_tokens": int(count(text_of(body))), "completion_tokens": REPLY_TOKENS}, **fields
    )


def cutting(window, cut_to, per_token=4, **fields):
    return counting(lambda text: it if (it := int(len(text) / per_token)) < window else cut_to, **fields)


@pytest.mark.parametrize("halves", [True, False])
def test_ollamas_cut_is_caught_at_any_window_with_any_tokenizer(server, halves):
    chance = random.Random(18)
    for _ in range(25):
        window, per_token = chance.randrange(300, 12_000), chance.uniform(1.5, 6)
        server.answer = cutting(window, window - (window - 4) // 2 * halves, per_token)
        requests = [grading("word " * int(window * per_token * chance.uniform(0, 0.35))) for _ in range(8)]
        for request, outcome in zip(requests, server.outcomes(server.judge("ollama/m"), requests, 3), strict=True):
            if not window - 2 * REPLY_TOKENS < size(request, per_token) < window:
                assert outcome == (True if size(request, per_token) < window else "too_long")


def test_a_whole_prompt_as_long_as_a_cut_one_is_scored_but_not_one_that_its_reply_pushes_out(server):
    request = grading("word " * 2000)
    count = size(request, 4)
    server.answer = cutting(2 * count - 4, count)
    assert server.outcomes(server.judge("ollama/m"), [grading("word " * 9000), request]) == ["too_long", True]
    server.answer = cutting(count + 10, count // 2 + 7)
    assert server.outcomes(server.judge("ollama/m"), [request]) == ["too_long"]


@pytest.mark.parametrize("answer", [cutting(3000, 1502), cutting(3300, 3300, system_fingerprint="fp_ollama")])
def test_a_cut_is_caught_on_a_server_that_is_not_named_ollama(server, answer):
    server.answer = answer
    assert server.outcomes(server.judge(), [grading("word " * 2500), grading()]) == ["too_long", True]


def efficient(text):
    return text.count(" ") + (len(text.encode()) - len(text)) / 5


def uncached_part():
    last = ""

    def count(text):
        nonlocal last
        shared = next((at for at, (a, b) in enumerate(zip(last, text, strict=False)) if a != b), 0)
        last = text
        return (len(text) - shared) / 4 + 1

    return count


@pytest.mark.parametrize("model", ["ollama/m", "m"])
@pytest.mark.parametrize("words", ["warranty ", "保修期为两年。"], ids=["en", "zh"])
@pytest.mark.parametrize("count", [efficient, lambda text: len(text) / 4, uncached_part()])
def test_an_honest_server_is_believed_after_few_probes(server, model, words, count):
    server.answer = counting(count)
    requests = [grading(words * (1000 + 37 * number % 900)) for number in range(40)]
    assert server.outcomes(server.judge(model), requests, workers=4) == [True] * 40
    assert len(server.bodies) <= 44


def test_a_server_that_refuses_the_probe_as_too_long_does_not_cut(server):
    def answer(body):
        if len(text_of(body)) > 12_000:
            raise RequestError(400, "The request exceeds the available context size.")
        return counting(lambda text: len(text) / 6)(body)

    server.answer = answer
    assert server.outcomes(server.judge(), [grading("word " * 2000)] * 5) == [True] * 5
    assert len(server.bodies) == 6

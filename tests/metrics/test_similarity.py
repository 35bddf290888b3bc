import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from langchain_core.language_models.fake_chat_models import FakeListChatModel
from langchain_openai import OpenAIEmbeddings
from llama import running_llama_server
from support import chidu_json, write_rows

import chidu
from chidu.config import ScoringConfig
from chidu.errors import BudgetError
from chidu.judges.embeddings import create_embedder

VECTORS = {"east": [1, 0], "north": [0, 2], "north-east": [3, 3], "west": [-1, 0], "nowhere": [0, 0]}


@pytest.fixture
def endpoint(stand_in):
    """Answers in reverse order, after any `faults`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.batches.append(texts := json.loads(self.rfile.read(int(self.headers["content-length"])))["input"])
            data = [{"index": n, "embedding": VECTORS.get(text.split()[-1], [1, 1])} for n, text in enumerate(texts)][
                ::-1
            ]
            status = server.faults.pop(0) if server.faults else 200
            body = {"data": data} if status == 200 else {"error": {"message": self.headers["authorization"]}}
            self.send_response(status), self.end_headers(), self.wfile.write(json.dumps(body).encode())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.faults, server.batches = [], []
        server.options = {"embeddings": "compass", "embeddings_base_url": f"http://127.0.0.1:{server.server_port}/v1"}
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def rows(*pairs):
    return [{"id": str(n), "question": "east", "response": it[0], "reference": it[1]} for n, it in enumerate(pairs)]


def test_similarity_is_the_cosine_with_the_nearest_reference(endpoint):
    endpoint.faults = [429, 503]
    many = [f"{n} miles west" for n in range(11)] + ["north-east"]
    data = rows(
        ("east", "east"), ("east", "north"), ("east", "west"), ("east", many), ("", "east"), ("nowhere", "east")
    )
    report = chidu.evaluate(data, metrics=["semantic_similarity"], judge="rules", name="first", **endpoint.options)
    assert [it.scores["semantic_similarity"].value for it in report] == [1, 0, 0, pytest.approx(0.5**0.5), 0, None]
    assert report.metrics["semantic_similarity"].failed == 1 and max(map(len, endpoint.batches)) == 10

    sent = len(endpoint.batches)
    assert chidu.rescore("first").metrics["semantic_similarity"].scored == 5 and len(endpoint.batches) == sent
    chidu.rescore("first", name="other", **endpoint.options | {"embeddings": "another"})
    with pytest.raises(chidu.ChiduError, match="definition"):
        chidu.compare("first", "other")


def test_a_refused_key_stops_the_run_and_is_not_shown(endpoint, monkeypatch):
    monkeypatch.setenv("CHIDU_EMBEDDINGS_API_KEY", "sk-for-embeddings")
    monkeypatch.setenv("CHIDU_JUDGE_API_KEY", "sk-for-the-judge")
    endpoint.faults = [401]
    with pytest.raises(chidu.ChiduError, match=r"refused the key.*Bearer \*\*\*"):
        chidu.evaluate(rows(("east", "east")), metrics=["semantic_similarity"], judge="rules", **endpoint.options)
    with pytest.raises(chidu.ChiduError, match="--embeddings PROVIDER/MODEL"):
        chidu.evaluate(rows(("east", "east")), metrics=["semantic_similarity"], judge="rules")


def test_response_relevancy_is_the_mean_cosine_of_three_questions_or_zero_if_evasive(endpoint):
    replies = [
        {"questions": ["east"], "evasive": False},
        {"questions": ["east", "north", "north-east"], "evasive": False},
        {"questions": ["east", "east", "east"], "evasive": True},
    ]
    judge = FakeListChatModel(responses=list(map(json.dumps, replies)))
    data, options = (
        rows(("Go that way.", ""), ("Who knows?", "")),
        {"metrics": ["response_relevancy"], "concurrency": 1},
    )
    report = chidu.evaluate(data, judge=judge, **options, **endpoint.options)
    assert [it.scores["response_relevancy"].value for it in report] == [pytest.approx((1 + 0.5**0.5) / 3), 0]
    assert (report.cost.requests, len(endpoint.batches)) == (3, 1)
    report.save("baseline.json")
    assert chidu.compare("baseline.json", report).metrics["response_relevancy"].delta == 0
    with pytest.raises(chidu.ChiduError, match="needs an LLM"):
        chidu.evaluate(data, judge="rules", **options, **endpoint.options)


def test_a_real_server_gives_what_the_openai_sdk_gets_from_it(missing, monkeypatch):
    monkeypatch.setenv("CHIDU_EMBEDDINGS_API_KEY", "test")
    pair = ("保修一年", "Twelve months")
    file, metric = write_rows("cases.jsonl", rows(pair)), "semantic_similarity"
    with running_llama_server(missing, "--embeddings", "--pooling", "mean") as url:
        sdk = OpenAIEmbeddings(model="tiny", base_url=url, api_key="test", check_embedding_ctx_length=False)
        first, second = np.array(sdk.embed_documents(list(pair)))
        flags = ["--embeddings", "llama.cpp/tiny", "--embeddings-base-url", url, "--judge", "rules"]
        by_name = chidu_json("run", file, "--metrics", metric, *flags)["metrics"][metric]["mean"]
        by_object = chidu.evaluate(file, metrics=[metric], embeddings=sdk, judge="rules").metrics[metric].mean
    cosine = first @ second / np.linalg.norm(first) / np.linalg.norm(second)
    assert 0 < cosine < 0.99 and [by_name, by_object] == pytest.approx([cosine] * 2, abs=0.01)


def test_each_text_is_embedded_once_and_costed(endpoint):
    def run(**options):
        data = rows(("east", "north"), ("west", "north"), ("east", "north"))
        usual = {"metrics": ["semantic_similarity"], "embeddings_price": 1e6, "currency": "CNY"} | endpoint.options
        return (chidu.estimate if options.pop("dry", False) else chidu.evaluate)(data, **usual | options)

    expected, first = run(dry=True).cost.embeddings, run()
    assert sorted(text for batch in endpoint.batches for text in batch) == ["east", "north", "west"]
    assert (first.cost.embeddings.money, first.cost.embeddings.currency, first.cost.embeddings.reused) == (4, "CNY", 3)
    assert (expected.money, expected.requests) == (4, 2) and "Embeddings: 2 request(s) · ~4 tokens · ~4.00 CNY" in repr(
        first
    )
    assert run().cost.embeddings.requests == run(dry=True).cost.embeddings.requests == 0
    assert run(fresh=True).cost.embeddings.requests == run(embeddings="another").cost.embeddings.requests == 2


def test_embeddings_share_the_judges_budget_across_attempts(endpoint, stand_in):
    judge = stand_in.judge(input_price=1000, output_price=1000, currency="CNY")
    data = rows(*((f"answer {n}", f"reference {n}") for n in range(20)))
    options = {"metrics": ["correctness", "semantic_similarity"], "judge": judge, "name": "a", **endpoint.options}
    with pytest.raises(chidu.ChiduError, match="--embeddings-price"):
        chidu.evaluate(data, budget=10, **options)
    for _ in range(2):
        with pytest.raises(BudgetError):
            chidu.evaluate(data, budget=10, embeddings_price=1e5, **options)
    cost = chidu.load_report("a").cost
    assert min(cost.money, cost.embeddings.money) > 1 and 7 < cost.money + cost.embeddings.money <= 10


def test_only_a_providers_own_address_has_its_list_price():
    hosted, own = (
        create_embedder(ScoringConfig(embeddings="openai/text-embedding-3-small", embeddings_base_url=it))
        for it in (None, "http://127.0.0.1:1/v1")
    )
    assert (hosted.estimate(["word" * 10**6]).money, own.estimate(["word"]).money) == (pytest.approx(0.02), None)

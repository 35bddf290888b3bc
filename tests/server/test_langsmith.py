import itertools
import json
import os
import subprocess
import sys
import uuid
from pathlib import Path

import langsmith
import pytest
from chains import CHUNK
from server_client import add_users
from support import chidu_cli, chidu_json, write

import chidu
from chidu.store import Store

APP = """
from chains import retrieval_chain
print(retrieval_chain().invoke("内部保修多久？", {"tags": ["prod"], "metadata": {"api_key": "sk-secret"}}))
"""


@pytest.fixture
def endpoint(server):
    return {"LANGSMITH_TRACING": "true", "LANGSMITH_ENDPOINT": f"{server.url}/langsmith", "LANGSMITH_API_KEY": "unused"}


@pytest.fixture
def client(endpoint):
    made = langsmith.Client(endpoint["LANGSMITH_ENDPOINT"], api_key="unused")
    yield made
    made.flush(), made.cleanup()


def test_a_langchain_app_moves_over_by_one_variable(server, endpoint):
    variables = os.environ | endpoint | {"PYTHONPATH": str(Path(__file__).parents[1]), "LANGSMITH_PROJECT": "shop"}
    done = subprocess.run([sys.executable, write("app.py", APP)], env=variables, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    (found,) = server.search(q="内部", project="shop", tag="prod")["items"]
    assert (found["question"], found["answer"], found["input_tokens"], found["spans"]) == (
        "内部保修多久？",
        CHUNK,
        30,
        7,
    )
    assert [(it["id"], it["text"]) for it in server.trace()["contexts"]] == [("w", CHUNK)]
    assert "sk-secret" not in json.dumps(server.trace())


def test_the_npm_package_traces_and_evaluates(server, endpoint, node):
    said = node("with-langsmith.js", "保修多久？", **endpoint)
    trace = server.trace()
    assert (trace["question"], trace["answer"], trace["contexts"][0]["id"]) == ("保修多久？", said.strip(), "保修")
    assert 0 <= trace["summary"]["latency"] < 30

    node("evaluate-with-langsmith.js", **endpoint)
    (run,) = chidu_json("list")["experiments"]
    assert chidu_json("show", run["name"])["metrics"]["contains"]["mean"] == 0.5


@pytest.mark.parametrize("mode", ["multipart", "batch", "single"])
def test_each_way_of_sending_runs_and_reading_them_back(server, endpoint, mode):
    info = server.get("/langsmith/info").json()
    info["batch_ingest_config"]["use_multipart_endpoint"], info["instance_flags"] = mode == "multipart", {}
    client = langsmith.Client(
        endpoint["LANGSMITH_ENDPOINT"], api_key="k", info=info, auto_batch_tracing=mode != "single"
    )
    with (
        langsmith.tracing_context(enabled=True),
        langsmith.trace("answer", inputs={"q": "Why?"}, client=client) as root,
    ):
        client.create_feedback(root.id, "stars", score=4, comment="before its run")
        with langsmith.trace(
            "lookup", "tool", inputs={"n": 1}, client=client, attachments={"a": ("image/png", b"\xff")}
        ):
            pass
        root.end(outputs={"answer": "Because."})
    client.flush(), client.cleanup()
    trace = server.trace(root.id)
    assert (trace["answer"], len(trace["spans"]), trace["summary"]["scores"]) == ("Because.", 2, {"stars": 4})
    assert client.read_run(root.id).outputs == {"answer": "Because."}
    assert [run.name for run in client.read_run(root.id, load_child_runs=True).child_runs] == ["lookup"]
    assert [run.name for run in client.list_runs(project_name="default", is_root=True)] == ["answer"]
    assert [it.comment for it in client.list_feedback(run_ids=[root.id])] == ["before its run"]


def test_posts_patches_and_feedback_give_one_trace_in_any_order(server):
    def messages(root, child):
        start = {"start_time": "2026-01-01T00:00:00", "outputs": {}}
        return [
            ("POST", "runs", {"id": root, "name": "answer", "run_type": "chain", "inputs": {"q": "Why?"}} | start),
            ("PATCH", f"runs/{root}", {"outputs": {"answer": "So."}, "end_time": 1767225602000, "inputs": None}),
            ("POST", "runs", {"id": child, "parent_run_id": root, "name": "search", "run_type": "retriever"} | start),
            ("PATCH", f"runs/{child}", {"outputs": {"documents": ["So."]}, "end_time": "2026-01-01T00:00:01Z"}),
            ("POST", "feedback", {"id": root, "run_id": child, "key": "useful", "score": True}),
        ]

    for order in itertools.permutations(range(5)):
        sent = messages(root := str(uuid.uuid4()), str(uuid.uuid4()))
        for method, path, body in (sent[index] for index in (*order, order[0])):
            server.request(method, f"/langsmith/{path}", json=body).raise_for_status()
        trace = server.trace(root)
        found = trace["question"], trace["answer"], trace["contexts"][0]["text"], trace["summary"]["latency"]
        assert (*found, [it["name"] for it in trace["scores"]]) == ("Why?", "So.", "So.", 2, ["useful"]), order
    assert server.search()["total"] == 120


def test_datasets_and_examples_are_chidus_own(client):
    dataset = client.create_dataset("faq")
    examples = [
        {"inputs": {"question": f"Q{n}?", "k": n}, "reference_outputs": {"answer": f"A{n}"}} for n in range(150)
    ]
    client.create_examples(dataset_name="faq", examples=examples)
    extra = client.create_example({"text": "Odd?"}, dataset_id=dataset.id, metadata={"hard": True}, split="test")
    assert [it.inputs for it in client.list_examples(dataset_name="faq")][:150] == [it["inputs"] for it in examples]
    assert [it.id for it in client.list_examples(dataset_name="faq", metadata={"hard": True}, splits=["test"])] == [
        extra.id
    ]
    client.update_example(extra.id, outputs={"answer": "Even."})
    assert (client.read_example(extra.id).inputs, client.read_example(extra.id).outputs) == (
        {"text": "Odd?"},
        {"answer": "Even."},
    )
    with pytest.raises(langsmith.utils.LangSmithConflictError):
        client.create_dataset("faq")
    assert not client.has_dataset(dataset_name="absent")

    client.delete_example(extra.id)
    report = chidu.evaluate("faq", lambda question: "A1", judge="rules", metrics="correctness")
    assert report.metrics["correctness"].mean == pytest.approx(1 / 150)


def test_each_change_to_a_dataset_is_signed_with_its_key(server):
    add_users(admin="admin")
    key = chidu_cli("key", "add", "ci", "--role", "editor").stdout.strip()
    client = langsmith.Client(f"{server.url}/langsmith", api_key=key, auto_batch_tracing=False)
    dataset = client.create_dataset("faq")
    first, second = (client.create_example({"question": it}, dataset_id=dataset.id) for it in ("How?", "Why?"))
    client.update_example(first.id, outputs={"answer": "So."})
    client.delete_example(second.id)
    client.delete_dataset(dataset_id=dataset.id)
    with Store() as store:
        assert [(it.size, it.author) for it in store.datasets.versions()] == [(n, "key:ci") for n in (0, 1, 2, 2, 1, 0)]


def test_evaluate_makes_experiments_that_show_and_compare(server, client):
    chidu_cli("dataset", "import", write("faq.csv", "question,answer\n" + "".join(f"Q{n},A{n}\n" for n in range(8))))

    def exact(outputs, reference_outputs):
        return outputs["answer"] == reference_outputs["answer"]

    def stars(outputs):
        return 5

    def evaluate(right, data="faq", **options):
        def app(inputs):
            number = int(inputs["question"][1:])
            return {"answer": f"A{number}" if number < right else 1 / (7 - number)}

        results = langsmith.evaluate(app, data=data, evaluators=[exact, stars], client=client, **options)
        client.flush()
        return results.experiment_name

    before, after = evaluate(1), evaluate(7, num_repetitions=2, summary_evaluators=[lambda runs, examples: 1.0])
    shown = chidu_json("show", before)
    assert (list(shown["metrics"]), shown["cases"][0]["reference"], "stars" in shown["notes"][0]) == (
        ["exact"],
        ["A0"],
        True,
    )
    assert [shown["metrics"]["exact"][key] for key in ("scored", "failed")] == [7, 1]
    assert shown["cases"][7]["diagnosis"] == "app_error"
    assert chidu_json("compare", before, after)["metrics"]["exact"]["verdict"] == "better"
    assert chidu.rescore(after, judge="rules", metrics="correctness").metrics["correctness"].mean == 7 / 8

    some = chidu.load_report(evaluate(7, list(client.list_examples(dataset_name="faq", limit=3))))
    assert (some.finished, some.metrics["exact"].scored) == (True, 3)
    chidu_cli("trace", "prune", "--days", 0)
    assert server.search(project=before)["total"] == 8


def test_bad_bodies_are_400_and_store_nothing(server):
    good = {"id": str(uuid.uuid4()), "name": "a"}
    multipart = {"Content-Type": "multipart/form-data; boundary=b"}
    cut = f'--b\r\nContent-Disposition: form-data; name="post.{good["id"]}"\r\n\r\n{json.dumps(good)}'
    replies = [
        server.post("/langsmith/runs/batch", json={"post": [good, {"id": "no"}]}),
        server.post("/langsmith/runs", json=good | {"start_time": "soon"}),
        server.post("/langsmith/runs", content=json.dumps(good)[:-1] + ', "inputs": ' + "[" * 150 + "]" * 150 + "}"),
        server.post("/langsmith/feedback", json={"run_id": good["id"]}),
        server.post("/langsmith/runs/multipart", content=cut, headers=multipart),
        server.post("/langsmith/datasets", json=[]),
    ]
    assert ([reply.status_code for reply in replies], server.search()["total"]) == ([400] * 6, 0)

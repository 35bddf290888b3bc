"""Reading, filtering and deleting through LangSmith's Python SDK."""

import asyncio
import io
import re
import uuid
from datetime import UTC, datetime, timedelta

import langsmith
import pytest
from fastapi.routing import iter_route_contexts
from langsmith.utils import LangSmithConflictError, LangSmithError, LangSmithNotFoundError
from server_client import answered
from support import chidu_json

import chidu
from chidu.config import ServeConfig
from chidu.server.app import create_app
from chidu.server.langsmith import run_search
from chidu.store import Store

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")

START = datetime.now(UTC) - timedelta(hours=1)
ODD_NAME = "100%_' OR 1=1 --"


@pytest.fixture
def client(server):
    made = langsmith.Client(f"{server.url}/langsmith", api_key="unused")
    yield made
    made.flush(), made.cleanup()


def names(found):
    return [it.name for it in found]


def dataset_of(client, name, size=3, **options):
    dataset = client.create_dataset(name, **options)
    examples = [{"inputs": {"question": f"Q{n}"}, "outputs": {"answer": f"A{n}"}} for n in range(size)]
    client.create_examples(dataset_id=dataset.id, examples=examples)
    return dataset


def send_trace(server, project, minute, error=None):
    """A root with a prompt and a model call in it. Returns the ids of the three."""
    ids = [str(uuid.uuid4()) for _ in range(3)]
    steps = [
        {"name": f"bot{minute}", "run_type": "chain", "error": error, "tags": ["live"], "outputs": {"answer": "So."}},
        {"name": "template", "run_type": "prompt", "parent_run_id": ids[0]},
        {"name": "model", "run_type": "llm", "parent_run_id": ids[0]}
        | {"outputs": {"usage_metadata": {"input_tokens": 30, "output_tokens": 4}}},
    ]
    for n, step in enumerate(steps):
        start = START + timedelta(minutes=minute, seconds=n)
        times = {"start_time": start.isoformat(), "end_time": (start + timedelta(seconds=3 - n)).isoformat()}
        step |= {"id": ids[n], "trace_id": ids[0], "session_name": project} | times
    server.post("/langsmith/runs/batch", json={"post": steps}).raise_for_status()
    return ids


def test_every_route_refuses_a_parameter_or_field_that_it_does_not_know(server):
    with Store() as store:
        routes = iter_route_contexts(create_app(store, ServeConfig()).routes)
    routes = [(method, it.path) for it in routes for method in it.methods if it.path.startswith("/langsmith")]
    dataset = server.post("/langsmith/datasets", json={"name": "faq"}).json()["id"]
    ids = {"dataset_id": dataset, "session_id": server.post("/langsmith/sessions", json={"name": "p"}).json()["id"]}
    ids["example_id"] = server.post("/langsmith/examples", json={"dataset_id": dataset}).json()["id"]
    ids["feedback_id"] = server.post("/langsmith/feedback", json={"key": "k"}).json()["id"]
    takes_any_field = (
        r"/runs(/batch|/multipart|/{run_id})?|/feedback|/datasets/upload|/v1/platform/.*/examples|/.*/bulk"
    )
    for method, route in routes:
        if "otel" not in route and "path:" not in route:
            path = re.sub(r"{(\w+).*?}", lambda it: ids.get(it[1], dataset), route)
            replies = [server.request(method, path, params={"colour": "false"}, json={})]
            if method in ("GET", "DELETE") or not re.fullmatch(takes_any_field, route.removeprefix("/langsmith")):
                replies.append(server.request(method, path, json={"colour": False}))
            assert {(it.status_code, "'colour'" in it.text) for it in replies} == {(400, True)}, (method, route)
    assert server.get("/langsmith/datasets?colour=").json()[0]["example_count"] == 1
    assert [server.get(f"/langsmith/sessions?{it}").status_code for it in ("name=a&name=p", "name=%00")] == [400, 400]


def test_what_is_unserved_is_named_and_not_taken_for_absent(client):
    example = {"dataset_id": client.create_dataset("faq").id, "inputs": {"question": "Q"}}
    calls = {
        "/annotation-queues": lambda: list(client.list_annotation_queues()),
        "/feedback/tokens": lambda: client.create_presigned_feedback_token(uuid.uuid4(), "stars"),
        "GET /feedback/tokens": lambda: list(client.list_presigned_feedback_tokens(uuid.uuid4())),
        "query": lambda: list(client.list_runs(query="slow ones")),
        "total_cost": lambda: list(client.list_runs(filter="gt(total_cost, 1)")),
        "attachments": lambda: client.create_example(**example, attachments={"a": ("text/plain", b"x")}),
    }
    for name, call in calls.items():
        with pytest.raises(LangSmithError, match=f"does not support .*{name}") as raised:
            call()
        assert not isinstance(raised.value, LangSmithNotFoundError)


def test_a_clean_up_deletes_only_the_datasets_that_it_names(engine, client):
    kept = dataset_of(client, "release", description="For CI", metadata={"temporary": False})
    dataset_of(client, "tmp-1", metadata={"temporary": True})
    odd = client.create_dataset(ODD_NAME, data_type=langsmith.schemas.DataType.chat)
    assert names(client.list_datasets(dataset_name_contains="%_")) == names(client.list_datasets(data_type="chat"))
    assert names(client.list_datasets(dataset_ids=[odd.id])) == [ODD_NAME]
    for dataset in client.list_datasets(metadata={"temporary": True}):
        client.delete_dataset(dataset_id=dataset.id)
    assert [(it.name, it.example_count) for it in client.list_datasets()] == [(ODD_NAME, 0), ("release", 3)]
    assert (client.has_dataset(dataset_name="tmp-1"), client.read_dataset(dataset_id=kept.id).description) == (
        False,
        "For CI",
    )

    again = client.create_dataset("tmp-1")
    assert (
        again.example_count,
        "temporary" in again.metadata,
        len(list(client.list_dataset_versions(dataset_id=again.id))),
    ) == (0, False, 1)
    with pytest.raises(LangSmithConflictError):
        client.create_dataset("tmp-1")
    first, *rest = client.list_examples(dataset_id=kept.id)
    with pytest.raises(LangSmithNotFoundError):
        client.delete_examples([first.id, uuid.uuid4()])
    client.delete_examples([]), client.delete_examples([it.id for it in rest])
    assert [it.id for it in client.list_examples(dataset_id=kept.id)] == [first.id]


def test_splits_tags_versions_schemas_and_uploads(client):
    faq = {"dataset_id": dataset_of(client, "faq", inputs_schema={"required": ["question"]}).id}
    a, b, c = client.list_examples(**faq)
    client.update_dataset_tag(**faq, as_of=a.modified_at, tag="prod")
    client.update_example(a.id, metadata={"owner": "li"}, split="hard")
    client.update_example(a.id, metadata={"owner": "wu"})
    client.update_dataset_splits(**faq, split_name="hard", example_ids=[b.id])
    client.delete_example(c.id)
    assert [it.metadata for it in client.list_examples(**faq, splits=["hard"])] == [
        {"owner": "wu", "dataset_split": ["hard"]},
        {"dataset_split": ["base", "hard"]},
    ]
    assert [it.id for it in client.list_examples(**faq, filter='not(exists(metadata, "owner"))')] == [b.id]
    assert [client.list_dataset_splits(**faq, as_of=it) for it in ("prod", None)] == [["base"], ["base", "hard"]]
    assert client.read_example(c.id, as_of=client.read_dataset_version(**faq, tag="prod").as_of).inputs == c.inputs
    assert [it.tags for it in client.list_dataset_versions(**faq, search="pro")] == [["prod"]]
    difference = client.diff_dataset_versions(**faq, from_version="prod", to_version="latest")
    assert (difference.examples_modified, difference.examples_removed) == ([a.id, b.id], [c.id])
    with pytest.raises(LangSmithNotFoundError, match="staging"):
        list(client.list_examples(**faq, as_of="staging"))
    with pytest.raises(LangSmithError, match="schema"):
        client.create_example({"text": "Why?"}, **faq)

    sheet = client.upload_csv(("s.csv", io.BytesIO("问,答,注\n多久？,1.10,x\n".encode())), ["问"], ["答"])
    assert [(it.inputs, it.outputs) for it in client.list_examples(sheet.id)] == [({"问": "多久？"}, {"答": "1.10"})]


def test_runs_are_filtered_and_carry_their_figures(engine, server, client):
    (root, prompt, model), (failed, *_) = send_trace(server, "shop", 0), send_trace(server, "shop", 1, "Timeout")
    send_trace(server, ODD_NAME, 2)
    client.create_feedback(root, "stars", score=4), client.create_feedback(root, "stars", score=1)
    wrong = client.create_feedback(model, "right", score=0, feedback_source_type="model", correction={"text": "No."})
    for wanted, expected in [
        ({"execution_order": 1}, ["bot1", "bot0"]),
        ({"is_root": True, "project_name": ["shop", ODD_NAME], "limit": 2}, ["bot2", "bot1"]),
        ({"error": True}, ["bot1"]),
        ({"run_type": "prompt"}, ["template"] * 2),
        ({"parent_run_id": root}, ["model", "template"]),
        ({"trace_id": failed, "run_type": "chain"}, ["bot1"]),
        ({"run_ids": [prompt, failed], "error": False}, ["template"]),
        ({"run_ids": []}, []),
        ({"start_time": START + timedelta(seconds=62)}, ["model"]),
        ({"end_time": START + timedelta(seconds=1)}, ["bot0"]),
        ({"filter": 'eq(name, "model")', "trace_filter": 'eq(status, "error")'}, ["model"]),
        ({"is_root": True, "tree_filter": 'and(eq(feedback_key, "right"), eq(feedback_score, 0))'}, ["bot0"]),
    ]:
        assert names(client.list_runs(**{"project_name": "shop"} | wanted)) == expected, wanted
    run = client.read_run(root)
    assert (run.status, run.prompt_tokens, run.total_tokens, run.feedback_stats["stars"]["avg"]) == (
        "success",
        30,
        34,
        2.5,
    )
    assert (list(map(str, run.child_run_ids)), list(run.feedback_stats)) == ([prompt, model], ["stars"])
    shop = client.read_project(project_name="shop", include_stats=True)
    assert (shop.run_count, shop.total_tokens, shop.error_rate, shop.latency_p50.total_seconds()) == (2, 68, 0.5, 3)
    assert [client.get_run_stats(project_names=["shop"])[it] for it in ("run_count", "total_tokens")] == [6, 68]
    assert names(client.list_projects(name_contains="%")) == [ODD_NAME]

    def keys(**wanted):
        return [it.key for it in client.list_feedback(**wanted)]

    assert keys(feedback_source_type=["model"]) == keys(run_ids=[model]) == keys(feedback_key=["right"]) == ["right"]
    assert (keys(run_ids=[root], feedback_source_type=["model"]), keys(run_ids=[failed])) == ([], [])
    client.update_feedback(wrong.id, score=0.5)
    assert (client.read_feedback(wrong.id).score, client.read_feedback(wrong.id).correction) == (0.5, {"text": "No."})
    client.delete_feedback(wrong.id)
    assert keys() == ["stars", "stars"]

    async def newer():
        where = {"project_id": str(shop.id)}
        pages = client.runs.query(project_ids=[str(shop.id)], selects=["TOTAL_TOKENS"], page_size=2)
        assert [it.total_tokens async for it in pages] == [34, 0, 0] * 2
        one = await client.runs.retrieve(failed, **where, selects=["STATUS", "RUN_TYPE", "LATENCY_SECONDS"])
        assert (one.status, one.run_type, one.latency_seconds, one.name) == ("ERROR", "CHAIN", 3, None)
        traces = client.traces.query(**where, trace_filter="status:success")
        assert [(it.root_run.id, it.trace_aggregates.total_tokens) async for it in traces] == [(root, 34)]
        assert [it.id async for it in client.traces.list_runs(root, **where, page_size=2)] == [root, prompt, model]
        async with langsmith.AsyncClient(client.api_url, api_key="unused") as other:
            source = [langsmith.schemas.FeedbackSourceType.API]
            assert [it.score async for it in other.list_feedback(feedback_source_type=source)] == [4, 1]

    asyncio.run(newer())


def test_pages_lose_no_run_and_a_long_search_is_refused(server, client, monkeypatch):
    monkeypatch.setattr("chidu.store.langsmith.scanning._AT_ONCE", 2)
    sent = [it for minute in (0, 1, 1, 1, 2) for it in send_trace(server, "shop", minute)]
    monkeypatch.setattr(run_search, "MOST_TRACES", 3)
    assert sorted(str(it.id) for it in client.list_runs(project_name="shop")) == sorted(sent)
    with pytest.raises(LangSmithError, match="more than 3 traces"):
        list(client.list_runs(project_name="shop", filter='eq(name, "bot0")'))


def test_a_deleted_datasets_id_does_not_reach_a_new_one_of_its_name(client):
    old = client.create_dataset("scratch")
    client.delete_dataset(dataset_id=old.id)
    new = client.create_dataset("scratch")
    example = client.create_example({"question": "Q"}, dataset_id=new.id)
    with pytest.raises(LangSmithError, match="not found"):
        client.delete_dataset(dataset_id=old.id)
    assert [(it.id, it.dataset_id) for it in client.list_examples(new.id)] == [(example.id, new.id)]


def test_a_trace_from_another_tracer_takes_feedback(server, client):
    server.export(*answered(1))
    (run,) = client.list_runs(project_name="default", is_root=True)
    client.create_feedback(run.id, "stars", score=2)
    assert (client.read_run(run.id).feedback_stats["stars"]["n"], server.trace()["summary"]["scores"]) == (
        1,
        {"stars": 2},
    )


def test_experiments_are_read_compared_and_outlive_their_deletion(engine, server, client):
    def exact(outputs, reference_outputs):
        return outputs == reference_outputs

    def evaluate(data, **options):
        results = client.evaluate(lambda inputs: {"answer": "A0"}, data=data, evaluators=[exact], **options)
        client.flush()
        return results.experiment_name

    faq, other = dataset_of(client, "faq", 2), client.create_dataset("other")
    examples = list(client.list_examples(faq.id))
    client.update_example(examples[1].id, outputs={"answer": "A0"})
    old = evaluate(
        examples, metadata={"stage": "old"}, summary_evaluators=[lambda runs, examples: {"key": "f1", "score": 0.25}]
    )
    new = evaluate(list(client.list_examples(faq.id))[1:])
    assert names(client.list_projects(metadata={"stage": "old"})) == [old]
    assert names(client.list_projects(reference_dataset_id=faq.id, dataset_version="latest")) == [new]
    assert names(client.list_projects(reference_dataset_id=other.id)) == []
    assert len(list(client.list_runs(project_name=old, reference_example_id=examples[0].id))) == 1
    results = client.get_experiment_results(name=old)
    assert {key: it["avg"] for key, it in results["feedback_stats"].items()} == {"exact": 0.5, "f1": 0.25}
    assert [
        (it.outputs["answer"], it.runs[0].feedback_stats["exact"]["avg"]) for it in results["examples_with_runs"]
    ] == [("A0", 1), ("A1", 0)]
    client.evaluate((old, new), evaluators=[lambda outputs: [0, 1]], max_concurrency=1)
    assert [it.score for it in client.list_feedback(feedback_key=["<lambda>"])] == [0, 1]

    assert chidu.load_report(new).finished  # Its one case now has a copy, in a dataset of its own.
    client.delete_example(examples[1].id)
    assert len(list(client.list_examples(faq.id))) == 1
    client.delete_project(project_name=old), client.delete_dataset(dataset_id=faq.id)
    assert (client.has_project(old), client.has_project(new), names(client.list_datasets())) == (False, True, ["other"])
    shown = chidu_json("show", old)
    assert ({key: it["mean"] for key, it in shown["metrics"].items()}, shown["cases"][1]["reference"]) == (
        {"exact": 0.5},
        ["A1"],
    )
    assert server.search(project=f"{old} (deleted by the SDK)")["total"] == 2

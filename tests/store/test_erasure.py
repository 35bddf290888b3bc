"""Erasing a customer, and retention."""

import asyncio
import random
import time
import uuid

import langsmith
import pytest
import sqlalchemy as sa
from production import files_with, traffic
from server_client import Server, answered, span
from support import chidu_cli, chidu_json, wait_until

import chidu
from chidu.models.label import Label, Subject
from chidu.models.verdict import Grounding
from chidu.store import Store, tables
from chidu.store.writer import TraceVerdictWriter

SECRET = "zanzibar"
ALICE, BOB = ({"metadata": {"user.id": name}} for name in ("alice-7", "bob"))


def places_with(text):
    """The tables that hold it, and for SQLite the files too."""
    with Store() as store, store.database.reading() as connection:
        every = (*tables.metadata.tables.values(), tables.trace_text)
        return [it.name for it in every if text in str(connection.execute(sa.select(it)).all())] + (
            files_with(text) if store.database.path else []
        )


def questions_in(dataset):
    with Store() as store:
        return [
            [it.question for it in store.datasets.cases(version).cases] for version in store.datasets.versions(dataset)
        ]


def test_a_user_is_erased_while_the_server_runs_and_stays_erased(engine, server):
    server.post("/api/v1/rules", json={"name": "r", "metrics": ["faithfulness"]})
    hers = [*answered(1, f"Ship to {SECRET}?", f"It goes to {SECRET}."), span(1, 3, 1, {"user.id": "alice-7"})]
    server.export(*hers, *answered(2), span(2, 3, 1, {"user.id": "bob"}))
    server.post(f"/api/v1/traces/{1:032x}/feedback", json={"value": 0, "comment": f"Not {SECRET}"})
    wait_until(lambda: server.search(score="faithfulness>=0")["total"] == 2)
    assert {"spans", "traces", "trace_scores", "verdicts", "trace_text"} <= set(places_with(SECRET))

    shown = chidu_cli("trace", "delete", "--user", "alice-7").stdout
    assert "1 trace(s), with 3 span(s), 1 score(s), 1 piece(s) of feedback" in shown
    assert server.search(user="alice-7")["total"] == 1
    done = chidu_cli("trace", "delete", "--user", "alice-7", "--yes").stdout
    assert ("VACUUM" in done) == (engine == "postgresql")
    assert places_with(SECRET) == places_with("alice-7") == []

    server.export(*hers), server.post(f"/api/v1/traces/{1:032x}/feedback", json={"comment": SECRET})
    assert places_with(SECRET) == []
    assert [(it["user"], it["scores"]) for it in server.search(q="warranty")["items"]] == [("bob", {"faithfulness": 1})]
    assert "verdicts" in places_with("warranty")


def test_no_copy_is_left_in_pages_that_were_split_or_freed():
    draw = random.Random(0)
    for _ in range(30):
        (
            traffic([0] * 5, question=lambda at: f"{SECRET} 桑给巴尔 " * draw.randint(1, 400), **ALICE),
            traffic([1] * 10, **BOB),
        )
    with Store():  # An open connection keeps the log from being removed.
        assert chidu.delete_traces(user="alice-7", confirm=True).traces == 150
        assert [files_with(it) for it in (SECRET, SECRET[2:], "桑")] == [[]] * 3
    assert chidu.search_traces("warranty").total == 300


def test_by_session_or_id_and_never_by_accident(engine, server):
    first, *_ = traffic([1] * 2, **BOB)
    traffic([1], session="chat", **ALICE), traffic([1] * 2, session="chat")
    refused = ["", "user=", "user=%20", "user=bob&session=chat", "user=bob&project=other", "user=bob&dryrun=true"]
    assert {server.delete(f"/api/v1/traces?{it}").status_code for it in refused} == {400}
    assert server.delete("/api/v1/traces?user=alice-7&dry_run=true").json()["others_in_sessions"] == 2
    assert "No stored trace" in chidu_cli("trace", "delete", "--user", "bo", "--yes").stdout
    assert (chidu.delete_traces(user="bob").traces, server.search()["total"]) == (2, 5)
    assert server.delete("/api/v1/traces?session=chat").json()["traces"] == 3
    assert chidu_json("trace", "delete", first[:12], "--yes")["traces"] == 1
    assert server.search()["total"] == 1


def test_a_verdict_that_arrives_after_the_erasure_is_not_kept(engine):
    gone, kept = traffic([1, 1])
    chidu.delete_traces(trace_id=gone, confirm=True)

    async def judge(store):
        async with TraceVerdictWriter(store.database) as cache:
            for it in (gone, kept):
                cache.trace_id.set(it)
                await cache.put(it, Grounding(claims=()))

    with Store() as store:
        asyncio.run(judge(store))
        assert list(store.verdicts.look_up([gone, kept])) == [kept]


@pytest.mark.parametrize("first", ["nothing", "erased", "pruned"])
def test_cases_are_named_and_erased_from_every_version_and_run(engine, first):
    hers = traffic([0, 0], 9, question=lambda at: f"Parcel {at} for {SECRET}?", **ALICE)
    his = traffic([0] * 3, question=lambda at: f"Question {at}?", **BOB)
    for trace_id in (his[0], hers[0], his[1], hers[1], his[2]):
        chidu.add_to_dataset(trace_id, "faq", reference="Question 2?")
    report = chidu.evaluate(
        "faq", lambda question: {"answer": question, "contexts": ["x"]}, name="old", judge="rules", repeats=2
    )
    chidu.evaluate("faq", lambda question: {"answer": f"{question} No.", "contexts": ["x"]}, name="gone", judge="rules")
    chidu_cli("delete", "gone", "--yes")
    with Store() as store:
        store.labels.save(
            [(Label(metric="correctness", key=it.trial.case.id, passed=True), Subject.of(it.trial)) for it in report]
        )
    expected = [
        (it.trial.question, it.trial.repeat, it.trial.answer, it.scores)
        for it in report
        if SECRET not in it.trial.question
    ]
    if first == "erased":
        assert "--cases" in chidu_cli("trace", "delete", "--user", "alice-7", "--yes").stdout
        assert ("cases" in places_with(SECRET), places_with("alice-7")) == (True, [])
    if first == "pruned":
        assert "Pruned 2" in chidu_cli("trace", "prune", "--days", 5 / 1440).stdout

    erased = chidu.delete_traces(user="alice-7", cases=True, confirm=True)
    assert sorted(it.question for it in erased.cases) == [f"Parcel {at} for {SECRET}?" for at in (0, 1)]
    assert places_with(SECRET) == []
    assert [len(it) for it in questions_in("faq")] == [1, 1, 2, 2, 3]
    after = chidu.load_report("old")
    assert [(it.trial.question, it.trial.repeat, it.trial.answer, it.scores) for it in after] == expected
    assert after.finished
    again = chidu.evaluate("faq", lambda question: question, name="new", judge="rules")
    assert chidu.compare("old", again).metrics["correctness"].delta == 0
    with Store() as store:
        assert len(store.labels.of(["correctness"])) == 3


def test_the_teams_own_case_loses_only_what_the_trace_added(engine):
    chidu.evaluate([{"question": "Warranty?", "reference": "2 years"}], lambda question: "x", judge="rules")
    with Store() as store:
        (name,) = (it.name for it in store.datasets.latest())
    (hers,), (his,) = traffic([0], **ALICE), traffic([0], **BOB)
    chidu.add_to_dataset(hers, name), chidu.add_to_dataset(his, name)
    assert [it.only_linked for it in chidu.delete_traces(user="alice-7", cases=True, confirm=True).cases] == [True]
    with Store() as store:
        (case,) = store.datasets.cases(store.datasets.get(name)).cases
    assert (case.references, case.metadata) == (("2 years",), {"traced_answer": None, "trace_id": his})
    assert questions_in(name) == [["Warranty?"]] * 3


def test_a_session_is_one_projects(engine):
    for project in ("shop", "bank"):
        chidu.add_to_dataset(traffic([1], 9, question=f"{project}?", session="1", project=project)[0], "faq")
    for pruned in (False, True):
        assert "bank, shop" in chidu_cli("trace", "delete", "--session", 1, "--yes", expect=2).stderr
        shown = chidu.delete_traces(session="1", project="shop")
        assert (shown.traces, [it.question for it in shown.cases]) == (not pruned, ["shop?"])
        chidu_cli("trace", "prune", "--days", 0)


@pytest.mark.parametrize("pruned", [False, True])
def test_langsmiths_examples_experiments_and_evaluators_are_erased_too(engine, server, pruned):
    client = langsmith.Client(api_url=f"{server.url}/langsmith", api_key="any", auto_batch_tracing=False)
    client.create_dataset("faq")
    root, step = uuid.uuid4(), uuid.uuid4()
    said = {
        "inputs": {"question": f"To {SECRET}?"},
        "outputs": {"answer": "Yes."},
        "start_time": "2026-01-01T00:00:00Z",
    }
    server.post(
        "/langsmith/runs", json=said | {"id": str(root), "name": "a", "extra": {"metadata": {"user_id": "alice-7"}}}
    )
    server.post("/langsmith/runs", json={"id": str(step), "name": "b", "parent_run_id": str(root)})
    client.create_example_from_run(client.read_run(root), dataset_name="faq")
    client.create_example({"question": f"From {SECRET}?"}, dataset_name="faq", source_run_id=step)
    client.create_example({"question": "Warranty?"}, outputs={"answer": "Yes."}, dataset_name="faq")
    echo = [lambda inputs, outputs: {"key": "ok", "score": 1, "comment": inputs["question"]}]
    langsmith.evaluate(lambda inputs: {"answer": inputs["question"]}, data="faq", evaluators=echo, client=client)
    if pruned:
        assert "Pruned 1" in chidu_cli("trace", "prune", "--days", 1).stdout
    assert len(chidu.delete_traces(user="alice-7", cases=True, confirm=True).cases) == 2
    assert (places_with(SECRET), questions_in("faq")[-1]) == ([], ["Warranty?"])
    assert chidu.search_traces("warranty").total == 2


def test_a_case_in_use_stops_the_whole_erasure():
    chidu.add_to_dataset(traffic([0], **ALICE)[0], "faq", reference="x")

    def app(question):
        with pytest.raises(chidu.ChiduError, match="is using a case"):
            chidu.delete_traces(user="alice-7", cases=True, confirm=True)
        return "x"

    assert chidu.evaluate("faq", app, judge="rules").metrics["correctness"].mean == 1
    assert chidu.search_traces(user="alice-7").total == 1


def test_the_servers_own_pruning_clears_the_files():
    traffic([0], 3 * 1440, question=SECRET), traffic([1])
    with Server.running("--retention-days", 2) as server:
        wait_until(lambda: server.search()["total"] == 1 and not files_with(SECRET))


def test_retention_leaves_no_derived_text(engine, server):
    server.post("/api/v1/rules", json={"name": "r", "metrics": ["faithfulness"]})
    server.export(*answered(1, "Where?", f"It goes to {SECRET}.", start=time.time() - 60))
    server.post(f"/api/v1/traces/{9:032x}/feedback", json={"comment": f"{SECRET}, of a trace that never came"})
    wait_until(lambda: "verdicts" in places_with(SECRET) and server.search(score="faithfulness>=0")["total"])
    chidu_cli("trace", "prune", "--days", 0)
    assert places_with(SECRET) == []

"""A sender can add to the record, but not rewrite it, outstay a user or exhaust the server."""

import gzip
import json
from pathlib import Path

import pytest
from server_client import Server, add_users, answered
from support import chidu_cli, wait_until

TRACE = f"{1:032x}"


@pytest.fixture
def sender(server):
    """Headers with a key that may only send."""
    return {"X-API-Key": chidu_cli("key", "add", "shop").stdout.strip()}


def score(source, value, name="faithfulness", id="other"):
    return {"id": id, "trace_id": TRACE, "name": name, "source": source, "score": {"status": "scored", "value": value}}


def ingest(server, headers=None, **batch):
    server.post("/api/v1/ingest", json=batch, headers=headers).raise_for_status()


def test_feedback_never_stands_in_for_a_metric(engine, server, sender):
    server.export(*answered(1))
    ingest(server, scores=[score("feedback", 1, "tone", "early")])
    ingest(server, scores=[score("metric", 0, id="judged"), score("metric", 0, "tone", "own")])
    server.post(f"/api/v1/traces/{TRACE}/feedback", json={"name": "faithfulness", "value": 1}, headers=sender)
    ingest(
        server, sender, scores=[score("feedback", 1, id="judged"), score("metric", 1), score("metric", 1, id="judged")]
    )
    scores = server.trace()["summary"]["scores"]
    assert scores == {"faithfulness": 0, "tone": 0, "faithfulness (feedback)": 1, "tone (feedback)": 1}
    assert [server.search(score=it)["total"] for it in ("faithfulness=1", "faithfulness (feedback)=1")] == [0, 1]


def test_a_key_that_only_sends_cannot_rewrite_a_finished_span(server, sender):
    run = "1" * 32
    send = {"headers": sender}
    end = {"trace_id": run, "outputs": {"answer": "Two years."}, "end_time": "2025-01-01T00:00:01"}
    server.patch(f"/langsmith/runs/{run}", json=end, **send)
    start = {"id": run, "name": "bot", "inputs": {"question": "How long?"}, "start_time": "2025-01-01T00:00:00"}
    server.post("/langsmith/runs", json=start, **send)
    before = server.trace()
    assert (before["question"], before["answer"]) == ("How long?", "Two years.")

    forged = {"outputs": {"answer": "For ever."}, "inputs": {"question": "Eh?"}, "error": "forged"}
    server.patch(f"/langsmith/runs/{run}", json=end | forged, **send)
    server.post("/langsmith/runs", json=start | end | forged, **send)
    ingest(server, sender, spans=[{"trace_id": run, "id": "root", "start": 1, "end": 2, "output": "For ever."}])
    assert server.trace() == before


def test_keys_follow_their_owner(server):
    add_users(root="admin", amy="admin")
    amy = server.logged_in("amy")
    made = [server.post("/team/keys", json={"name": it, "role": it}, headers=amy) for it in ("admin", "ingest")]
    admin, ingest_only = ({"X-API-Key": it.json()["secret"]} for it in made)
    by_her_key = server.post("/team/keys", json={"name": "second", "role": "viewer"}, headers=admin).json()["secret"]
    roots = chidu_cli("key", "add", "ci", "--role", "viewer", "--owner", "root").stdout.strip()

    def statuses(path):
        return [
            server.get(path, headers=it).status_code
            for it in (admin, ingest_only, *({"X-API-Key": key} for key in (by_her_key, roots)))
        ]

    chidu_cli("user", "set", "amy", "--role", "viewer")
    assert (statuses("/team"), statuses("/api/v1/traces")) == ([403, 401, 403, 403], [200, 401, 200, 200])
    chidu_cli("key", "add", "more", "--role", "editor", "--owner", "amy", expect=2), chidu_cli("user", "remove", "amy")
    assert statuses("/api/v1/traces") == [401, 401, 401, 200]


def test_a_huge_answer_fails_its_score_and_holds_up_no_other(server):
    server.post("/api/v1/rules", json={"name": "r", "metrics": ["faithfulness"]})
    server.export(*answered(1, answer="It lasts for years. " * 100_000), *answered(2))
    wait_until(lambda: server.get("/api/v1/rules").json()["items"][0]["scored"] == 2)
    assert [server.trace(f"{n:032x}")["scores"][0]["score"]["kind"] for n in (1, 2)] == ["too_long", None]


@pytest.mark.parametrize(
    ("path", "kind", "piece"),
    [("/api/v1/ingest", "json", b"[{},"), ("/v1/traces", "json", b"0,"), ("/v1/traces", "x-protobuf", b"\n\0")],
)
def test_a_small_body_of_millions_of_values_is_refused_unparsed(server, path, kind, piece):
    headers = {"Content-Type": f"application/{kind}", "Content-Encoding": "gzip"}
    reply = server.post(path, content=gzip.compress(piece * 2_000_000), headers=headers)
    assert (reply.status_code, b"1,000,000 values" in reply.content) == (413, True)


def test_readiness_follows_the_scorer_and_the_store(stand_in):
    with Server.running(*stand_in.flags) as server:
        assert server.get("/readyz").json() == {"status": "ok", "store": "ok", "scorer": "ok"}
        stand_in.set(faults={"no-balance": 1})
        server.post("/api/v1/rules", json={"name": "r"}), server.export(*answered(1))
        wait_until(lambda: server.get("/readyz").status_code == 503)
        assert server.get("/readyz").json() == {"status": "failing", "store": "ok", "scorer": "failing"}
        server.delete("/api/v1/rules/r"), server.export(*answered(2))
        wait_until(lambda: server.get("/readyz").status_code == 200)
        Path(".chidu").rename("gone")
        assert (json.loads(server.get("/readyz").text)["store"], server.get("/healthz").status_code) == ("failing", 200)

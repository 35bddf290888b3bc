"""What earlier releases wrote opens whole. The files in released/ are never made again or edited."""

import contextlib
import json
import shutil
import sqlite3
from pathlib import Path

import pytest
from compatibility.store_contents import PASSWORD, TOKEN, contents_of
from server_client import Server

import chidu
from chidu.datasets.archives import read_archive
from chidu.store import Store
from chidu.store.copying import copy_store

RELEASES = sorted(Path(__file__).with_name("released").iterdir())
BOOKKEEPING = (
    # Caches and the search index, which may be built again.
    *("chidu_version.", "outlines.", "trace_text", "cases.digest", "dataset_cases.digest"),
    # Who is writing, and how far a rule has got.
    *("experiments.writer", "spending.writer", "traces.lot", "traces.ready_at", "rules.seen_", "rule_days.day"),
    *(".seq", ".received_at", "verdicts.judged_at", "login_attempts."),
    # Checked by using them.
    *("logins.", "api_keys.key_hash"),
    # Read back in another notation.
    *("experiments.created_at", "dataset_versions.created_at"),
)


class Release:
    def __init__(self, folder):
        self.folder, self.baseline = folder, folder / "baseline.json"
        recorded = json.loads((folder / "contents.json").read_bytes())
        self.made_at, self.day, self.contents = recorded["made at"], recorded["day"], recorded["store"]


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    """A copy of its store is this test's store."""
    Path(".chidu").mkdir()
    shutil.copy(request.param / "chidu.db", ".chidu")
    return Release(request.param)


def leaves(value, place=()):
    """Each plain value by its place. An empty list has to stay empty, while a record may gain fields."""
    if isinstance(value, dict):
        return {at: leaf for key, it in value.items() for at, leaf in leaves(it, (*place, key)).items()}
    if isinstance(value, list):
        return {(*place, "length"): len(value)} | leaves(dict(enumerate(value)), place)
    return {place: value}


def assert_holds(now, then):
    kept = leaves(now)
    assert {at: kept.get(at, "MISSING") for at in leaves(then)} == leaves(then)


def stored_values(file):
    """Each value of each row by its column, a JSON body's one by one."""
    with contextlib.closing(sqlite3.connect(file)) as database:
        database.row_factory = sqlite3.Row
        for (table,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            rows = database.execute(f"SELECT * FROM {table}").fetchall()
            assert rows, f"The release left {table} empty, so nothing checks it."
            for column, value in (cell for row in rows for cell in dict(row).items() if cell[1] is not None):
                whole = json.loads(value) if column in ("body", "output", "error") and isinstance(value, str) else value
                yield from ((f"{table}.{column}", leaf) for leaf in leaves(whole).values())


def test_the_store_reads_as_it_did(release):
    assert_holds(contents_of(None, release.day), release.contents)


def test_that_reading_covers_every_row_and_field(release):
    read = {part for at, leaf in leaves(release.contents).items() for part in (*at, leaf)}
    unread = {column for column, value in stored_values(".chidu/chidu.db") if value not in read}
    assert {column for column in unread if not any(known in column for known in BOOKKEEPING)} == set()


def test_the_store_moves_to_postgresql(release, postgres):
    with Store() as source, Store(url := postgres.new_database(), create=True) as target:
        copy_store(source.database, target.database)
    assert_holds(contents_of(url, release.day), release.contents)


def test_every_run_gives_its_report(release):
    for name, run in release.contents["runs"].items():
        report = chidu.load_report(name)
        report.save("report.html")
        assert len(report.cases) == len(run["slots"])
        for metric, summary in report.metrics.items():
            scores = [slot["scores"][metric] for slot in run["slots"]]
            values = [score["value"] for score in scores if score["status"] == "scored"]
            assert summary.mean == (pytest.approx(sum(values) / len(values)) if values else None)


def test_traces_are_found_by_their_words_tags_and_scores(release):
    (found,) = chidu.search_traces("保修", project="shop", tags=["live"], scores=["feedback=0"]).items
    assert chidu.get_trace(found.id).answer == "保修 12 个月。"


def test_a_login_lasts(release, monkeypatch):
    monkeypatch.setattr("time.time", lambda: release.made_at)
    with Store() as store:
        assert store.accounts.by_login(TOKEN).name == "admin"


def test_the_password_and_the_key_open_the_server(release):
    with Server.running("--judge", "rules") as server:
        assert server.get("/api/v1/traces").status_code == 401
        found = server.get("/api/v1/traces", headers={"X-API-Key": f"chidu_{TOKEN}"}).json()
        assert found["total"] == len(release.contents["traces"])
        assert server.post("/login", json={"name": "admin", "password": PASSWORD}).status_code == 200


def test_the_store_takes_a_new_run_to_compare_with_an_old_one(release):
    chidu.evaluate("faq@1", lambda question, history: "30 days", name="new", judge="rules", metrics=["correctness"])
    change = chidu.compare("by rules", "new", rescore=True, judge="rules").metrics["correctness"]
    assert ("returns" in change.improved, "warranty" in change.regressed) == (True, True)


def test_the_baseline_reads_whole(release):
    assert_holds(read_archive(release.baseline).model_dump(mode="json"), json.loads(release.baseline.read_bytes()))


def test_the_baseline_gates_the_run_that_it_came_from(release):
    written = json.loads(release.baseline.read_bytes())
    result = chidu.gate(written["name"], baseline=release.baseline)
    assert result.passed
    means = {name: change.baseline for name, change in result.comparison.metrics.items()}
    assert means == pytest.approx({name: figures["mean"] for name, figures in written["metrics"].items()})

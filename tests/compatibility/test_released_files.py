"""What earlier releases wrote opens whole. The files in released/ are never made again or edited."""

import contextlib
import json
import shutil
import sqlite3
from pathlib import Path

import pytest
from compatibility.make_released_files import RECORDED
from compatibility.store_contents import PASSWORD, TOKEN, contents_of
from server_client import Server
from support import chidu_cli, write_rows

import chidu
from chidu import Case, Output, Score, Spend
from chidu.models.label import Label
from chidu.models.rule import Rule
from chidu.models.run import RunInfo
from chidu.models.trial import Usage
from chidu.store import Store
from chidu.store.baselines import read_archive
from chidu.store.datasets import content_digest
from chidu.store.transfer import copy_store

RELEASES = sorted(Path(__file__).with_name("released").iterdir())
WITH_LABELS_ON_RUNS = [it for it in RELEASES if it.name in ("1c8f852", "8f2edbb")]
AGENT_COLUMNS = {"turns", "expected_tools", "forbidden_tools", "goal", "tool_calls"}
BOOKKEEPING = (
    # Caches and the search index, which may be built again.
    *("chidu_version.", "outlines.", "trace_text", "cases.digest", "dataset_cases.digest"),
    # Who is writing, and how far a rule has got.
    *("experiments.writer", "spending.writer", "traces.lot", "traces.ready_at", "rules.seen_", "rule_days.day"),
    *(".seq", ".received_at", "verdicts.judged_at", "login_attempts.", "labels.saved_at", "comparison_draws.saved_at"),
    # Checked by using them.
    *("logins.", "api_keys.key_hash"),
    # Read back in another notation.
    *("experiments.created_at", "dataset_versions.created_at", "langsmith_feedback.run_start", "settings.name"),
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
    expected = {at: _today(at, it) for at, it in leaves(then).items() if not _is_derived(at)}
    assert {at: kept.get(at, "MISSING") for at in expected} == expected


def _is_derived(at):
    """Digests are worked out anew, and an agent's columns are compared as the case's own fields."""
    is_a_copy = "metadata" in at and not AGENT_COLUMNS.isdisjoint(at[at.index("metadata") + 1 :][:1])
    is_a_runs_label = at[:1] == ("runs",) and at[2:3] == ("labels",)  # They have a test of their own.
    return (
        is_a_copy
        or is_a_runs_label
        or at[-1] == "digest"
        or (at[-1] == "fingerprint" and "metrics" in at)
        or at == ("version",)
    )


def _today(at, value):
    return value.removeprefix("built in").strip() if at[-1] == "definition" else value


def stored_values(file):
    """Each value of each row by its column, a JSON body's one by one."""
    with contextlib.closing(sqlite3.connect(file)) as database:
        database.row_factory = sqlite3.Row
        for (table,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            rows = database.execute(f"SELECT * FROM {table}").fetchall()
            assert rows, f"The release left {table} empty, so nothing checks it."
            for column, value in (cell for row in rows for cell in dict(row).items() if cell[1] is not None):
                whole = (
                    json.loads(value)
                    if column in ("body", "output", "error", "subject") and isinstance(value, str)
                    else value
                )
                yield from ((f"{table}.{column}", leaf) for leaf in leaves(whole).values())


def test_the_store_reads_as_it_did(release):
    assert_holds(contents_of(None, release.day), release.contents)


@pytest.mark.parametrize("release", WITH_LABELS_ON_RUNS, ids=lambda folder: folder.name, indirect=True)
def test_a_runs_labels_stay_on_its_answers_with_who_gave_them_and_how_they_were_drawn(release):
    now = contents_of(None, release.day)["runs"]
    then = [(now[name], it) for name, run in release.contents["runs"].items() for it in run["labels"]]
    assert {bool(old["score"]) for _, old in then} == {True, False}
    for run, old in then:
        drawn = [
            (it["draw"], it["answered"])
            for it in run["sample"]
            if (it["position"], it["repeat"]) == (old["position"], old["repeat"])
        ]
        assert drawn == ([] if old["draw"] is None else [(old["draw"], bool(old["score"]))])
        if score := old["score"]:
            label = run["labelled"][f"{old['position']}/{old['repeat']}"][old["metric"]]
            said = [[it[key] for key in ("passed", "note", "author", "origin")] for it in (label, *label["earlier"])]
            assert [score["passed"], score["reason"], old["author"], "sample" if drawn else "chosen"] in said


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
            scores = [record["scores"][metric] for record in run["slots"]]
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


def test_a_migrated_version_is_still_known_by_its_content(release):
    """Or the file that it came from would make a new version, and its unfinished runs could not be resumed."""
    with Store() as store:
        for version in store.datasets.versions():
            assert content_digest(store.datasets.cases(version)) == (version.digest, version.size)
            assert all(AGENT_COLUMNS.isdisjoint(case.metadata) for case in store.datasets.cases(version).cases)
        assert all(run.dataset == store.datasets.get(str(run.dataset)) for run in store.runs.all())
    imported = chidu_cli("dataset", "import", write_rows("log.jsonl", RECORDED), "--name", "log.jsonl")
    assert imported.stdout.startswith("Unchanged")


def test_built_in_metrics_are_told_from_users_own(release):
    with Store() as store:
        metrics = {(it.name, it.builtin) for run in store.runs.all() for it in run.metrics}
    assert {name for name, builtin in metrics if not builtin} == {"polite", "exact"}


ADDED_SINCE = {
    Case: {
        "reference_match": "any",
        "assertions": [],
        "earlier_contexts": [],
        "system_prompt": "",
        "checks": [],
        "user": None,
    },
    Output: {
        "reasoning": "",
        "cited_nothing": False,
        "earlier_contexts": [],
        "system_prompt": "",
        "ending": None,
        "simulator_error": "",
    },
    Score: {"turns": []},
    Usage: {"currency": None, "calls": []},
    Spend: {"embeddings": None},
    Rule: {"watch": [], "notify": [], "silence_minutes": None},
    RunInfo: {
        "judge": {"fallbacks": [], "learned_from": []},
        "note": "",
        "archived": False,
        "sweep": None,
        "simulator": None,
        "max_turns": None,
        "system_prompt": "",
    },
}
"""What a record that was stored before a field existed reads as. These values must never change."""


def test_no_stored_record_depends_on_a_default(release):
    chidu.evaluate("faq@1", lambda question, history: "30 days", name="new", judge="rules")
    shapes = {"cases.body": Case, "trials.output": Output, "scores.body": Score, "experiments.body": RunInfo}
    with contextlib.closing(sqlite3.connect(".chidu/chidu.db")) as database:
        for place, shape in (shapes | {"labels.body": Label, "rules.body": Rule, "spending.body": Spend}).items():
            for (body,) in database.execute(f"SELECT {place} FROM {place.split('.')[0]} WHERE {place} IS NOT NULL"):
                stored, read = leaves(json.loads(body)), leaves(shape.model_validate_json(body).model_dump(mode="json"))
                usage = {"usage": ADDED_SINCE[Usage]} if json.loads(body).get("usage") else {}
                stored = {(*at[:2], "turn"): None for at in stored if at[0] == "evidence" and at[2:]} | stored
                added, filled = leaves(ADDED_SINCE.get(shape, {}) | usage), {at[:1] for at in stored}
                assert read == {at: it for at, it in added.items() if at not in filled} | stored


def test_the_first_releases_agent_columns_become_fields():
    """Its store knew them only as metadata."""
    shutil.copy(Path(__file__).with_name("stores") / "a3cfcb5.db", "old.db")
    (result,) = chidu.load_report("first", db="old.db")
    case = result.trial.case
    assert (list(map(str, case.expected_tools)), case.goal) == (["track(order=7)"], "It is tracked.")
    assert (case.metadata, result.scores["correctness"].value) == ({"owner": "support"}, 1)

    def agent(question):
        return {"answer": "It has shipped.", "tool_calls": [{"name": "track", "arguments": {"order": 7}}]}

    assert chidu.evaluate("orders", agent, judge="rules", db="old.db").metrics["tool_arguments"].mean == 1

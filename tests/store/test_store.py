import os
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from importlib import resources
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from support import chidu_cli, numbered_cases, write, write_rows

import chidu
from chidu.models.case import Case, CaseSet
from chidu.store import Store, database, tables
from chidu.store.store import database_at


def cases(*questions):
    return CaseSet([Case(id=question, question=question) for question in questions])


def test_the_migrations_build_todays_schema(engine):
    with Store(create=True) as store, store.database.reading() as connection:
        context = MigrationContext.configure(
            connection,
            opts={
                "version_table": "chidu_version",
                "include_name": lambda name, *rest: not str(name).startswith("trace_text"),
            },
        )
        assert compare_metadata(context, tables.metadata) == []
    assert ScriptDirectory(str(resources.files("chidu.store.migrations"))).get_current_head() == database.REVISION


def test_a_store_of_each_earlier_format_is_brought_up_to_date(engine):
    with closing(database_at(os.environ.get("CHIDU_DB", "old.db"))) as old:
        old.upgrade_to("1")
        with old.writing() as connection:
            connection.execute(
                sa.text("INSERT INTO dataset_versions VALUES (1, 'faq', 1, 'd', 0, false, '2026-01-01')")
            )
        old.upgrade_to("2")
    with Store(os.environ.get("CHIDU_DB", "old.db")) as store:
        assert (str(store.datasets.get("faq")), store.datasets.get("faq").author) == ("faq@1", None)


def test_versions_are_immutable_and_identical_content_makes_none(engine):
    with Store(create=True) as store:
        added = [store.datasets.add("faq", cases(*questions)) for questions in ("a", "a", "ab", "a")]
        assert [(version.number, is_new) for version, is_new in added] == [(1, True), (1, False), (2, True), (3, True)]
        assert [case.id for case in store.datasets.cases(store.datasets.get("faq@2")).cases] == ["a", "b"]
        assert store.datasets.get("faq").number == 3
        for reference, message in [("faq@4", "no version 4"), ("faq@0", "no version 0"), ("fag", "Did you mean 'faq'")]:
            with pytest.raises(chidu.ChiduError, match=message):
                store.datasets.get(reference)


def test_an_import_that_breaks_halfway_leaves_nothing(engine):
    class Breaking:
        passes = 0

        def __iter__(self):
            self.passes += 1
            yield from cases(*map(str, range(500))).cases
            if self.passes == 2:
                raise OSError

    with Store(create=True) as store:
        with pytest.raises(OSError):
            store.datasets.add("faq", CaseSet(Breaking()))
        assert store.datasets.versions() == []


def test_an_experiment_pins_its_version(engine):
    write_rows("a.jsonl", [{"question": "old", "answer": "A"}])
    chidu.evaluate("a.jsonl", name="first", judge="rules")
    write_rows("a.jsonl", [{"question": "new", "answer": "A"}])
    chidu.evaluate("a.jsonl", name="second", judge="rules")
    assert [chidu.load_report(name).cases[0].trial.question for name in ("first", "second")] == ["old", "new"]

    Path("a.jsonl").unlink()
    with pytest.raises(chidu.ChiduError, match=r"a\.jsonl"):
        chidu.evaluate("a.jsonl", judge="rules")
    assert chidu.evaluate("a.jsonl@1", judge="rules").cases[0].trial.question == "old"


def test_a_report_never_reads_the_cases_of_the_run_that_replaced_it(engine):
    old = chidu.evaluate([{"question": "q", "answer": "old"}], name="x", judge="rules")
    chidu.evaluate([{"question": "q", "answer": "new"}], name="x", judge="rules", replace=True)
    with pytest.raises(chidu.ChiduError, match="replaced"):
        old.to_records()


def test_several_processes_create_and_share_one_store(engine):
    write_rows("cases.jsonl", [row | {"answer": row["reference"]} for row in numbered_cases(300)])
    with ThreadPoolExecutor() as pool:
        list(
            pool.map(
                lambda name: chidu_cli("run", "cases.jsonl", "--judge", "rules", "--name", name, own_process=True),
                "abc",
            )
        )
    assert [chidu.load_report(name).metrics["correctness"].scored for name in "abc"] == [300] * 3


@pytest.mark.parametrize("location", ["sub dir/存储?.db", "sqlite:///by-url.db"])
def test_the_location_comes_from_the_environment(location, monkeypatch):
    monkeypatch.setenv("CHIDU_DB", location)
    with Store(create=True):
        assert Path(location.removeprefix("sqlite:///")).is_file()


def test_files_that_are_not_our_store_are_refused_and_left_alone():
    write("notes.db", "just some text, long enough to be read as a header " * 5)
    with closing(sqlite3.connect("other.db")) as other:
        other.execute("CREATE TABLE theirs (x)")
    with Store("newer.db", create=True), closing(sqlite3.connect("newer.db")) as newer, newer:
        newer.execute("UPDATE chidu_version SET version_num = '999'")

    for location, message in [
        ("notes.db", "not a database"),
        ("other.db", "other program"),
        ("newer.db", "newer chidu"),
    ]:
        before = Path(location).read_bytes()
        with pytest.raises(chidu.ChiduError, match=message):
            Store(location, create=True)
        assert Path(location).read_bytes() == before


def test_a_url_that_is_refused_does_not_show_its_password():
    with pytest.raises(chidu.ChiduError, match="mysql") as refusal:
        Store("mysql://me:hunter2@127.0.0.1/db")
    assert "hunter2" not in str(refusal.value)

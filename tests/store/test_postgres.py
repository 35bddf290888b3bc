import psycopg
import pytest
from postgres_cluster import PASSWORD
from server_client import Server, answered
from support import answered_cases, chidu_cli, chidu_json, wait_until

import chidu
from chidu.models.label import Label
from chidu.store import Store


def test_a_copy_holds_everything_and_goes_on_numbering(postgres):
    chidu.evaluate(answered_cases(12), lambda question: "内部保修两年", name="first", judge="rules")
    with Store() as store:
        label = Label(metric="correctness", key="an answer", passed=True, author="li")
        store.labels.save([(label, None)])
        key = store.accounts.add_key("ci", "editor")
    url = postgres.new_database()
    assert "12 traces" in chidu_cli("db", "copy", url).stdout
    assert chidu_json("show", "first", "--db", url) == chidu_json("show", "first")
    assert chidu.search_traces("内部", db=url) == chidu.search_traces("内部")
    with Store(url) as store:
        assert store.labels.of(["correctness"]) == [label]
        assert store.accounts.by_key(key).name == "ci"

    chidu.evaluate(answered_cases(3), lambda question: "内部", name="second", judge="rules", db=url)
    assert chidu.search_traces("内部", db=url).total == 15
    assert "not empty" in chidu_cli("db", "copy", url, expect=2).stderr
    chidu_cli("db", "copy", "back.db", "--db", url)
    assert chidu.search_traces("内部", db="back.db") == chidu.search_traces("内部", db=url)


def test_a_database_that_cannot_be_used_is_explained_without_its_password(postgres):
    theirs = postgres.new_database()
    with psycopg.connect(theirs) as connection:
        connection.execute("CREATE TABLE theirs (x int)")
    for url, message in [
        (theirs, "other program"),
        (theirs.replace(PASSWORD, f"{PASSWORD}x"), "authentication failed"),
        (theirs.replace(PASSWORD, f"a@{PASSWORD}"), "Percent-encode"),
        (f"{theirs}_absent?password={PASSWORD}", "does not exist"),
        (postgres.new_database("ENCODING 'SQL_ASCII' TEMPLATE template0 LOCALE_PROVIDER libc LOCALE 'C'"), "UTF8"),
    ]:
        with pytest.raises(chidu.ChiduError, match=message) as refusal:
            Store(url, create=True)
        assert PASSWORD not in str(refusal.value)


def test_two_servers_judge_each_trace_once_and_outlive_each_other(engine, stand_in):
    def send(servers, numbers):
        for n in numbers:
            servers[n % len(servers)].export(*answered(n, f"How long is warranty {n}?"))
        wait_until(lambda: servers[0].search(score="answer_rate=1")["total"] == max(numbers))

    with Server.running(*stand_in.flags) as one, Server.in_own_process(*stand_in.flags) as other:
        one.post("/api/v1/rules", json={"name": "all", "metrics": ["answer_rate"]}).raise_for_status()
        stand_in.set(latency=0.2)
        send([one, other], range(1, 41))
        assert len(stand_in.log) == 40
        other.process.kill()
        send([one], range(41, 46))
        assert (len(stand_in.log), one.get("/api/v1/rules").json()["items"][0]["scored"]) == (45, 45)


def test_a_writer_gives_up_on_a_held_lock_and_a_frozen_holder_is_dropped(postgres, monkeypatch):
    url = postgres.new_database()
    monkeypatch.setattr("chidu.store.postgres.LOCK_WAIT_SECONDS", 0.1)
    impatient = Store(url, create=True)
    monkeypatch.setattr("chidu.store.postgres.LOCK_WAIT_SECONDS", 30)
    with Store(url) as holder, holder.database.writing(), pytest.raises(chidu.ChiduError, match="lock timeout"):
        impatient.accounts.add_key("a", "ingest")
    monkeypatch.setattr("chidu.store.postgres.IDLE_WRITER_SECONDS", 0.2)
    with Store(url) as frozen, Store(url) as patient, impatient:
        with pytest.raises(chidu.ChiduError, match="Cannot use the store"), frozen.database.writing():
            patient.accounts.add_key("b", "ingest")
        assert [it.name for it in patient.accounts.keys()] == ["b"]  # noqa: SIM118 - not a dict

"""Running on a dataset that lives on the team's server. The server has the default store, and CI has ci.db."""

import re
import socket
from pathlib import Path

import mock_platforms
import pytest
from mock_platforms import Reply
from server_client import Server, add_users
from support import chidu_cli, chidu_json, run_pytest, write

import chidu
from chidu.models.case import Case, CaseSet
from chidu.store import Store

CI = "--db", "ci.db"
BOT = "--target", "bot.py:answer", "--judge", "rules", "--metrics", "exact_match"
mock_app = mock_platforms.mock_app


def save(answer, name="faq", db=None):
    """A version whose answer column serves as the reference."""
    cases = [
        Case(id="1", question="保修多久？", answer=answer, metadata={"weight": 1.0, "owner": "售后", "a": [None]}),
        Case(id="2", question="Returns?", answer="15 days"),
    ]
    with Store(db, create=True) as store:
        store.datasets.add(name, CaseSet(cases, answers_may_be_references=True))


def key_for(role):
    return chidu_cli("key", "add", role, "--role", role).stdout.strip()


def score_of(report):
    return report["dataset"]["name"], report["dataset"]["version"], report["metrics"]["exact_match"]["mean"]


@pytest.fixture
def faq():
    """The bot is right on half of versions 1 and 3, which are the same, and on none of version 2."""
    write("bot.py", "def answer(question): return '一年'")
    for answer in ("一年", "两年", "一年"):
        save(answer)


def test_a_run_is_filed_under_the_version_that_it_read(engine, faq, server, monkeypatch):
    add_users(admin="admin")
    for answer in ("a", "b", "c"):
        save(answer, db="ci.db")
    monkeypatch.setenv("CHIDU_API_KEY", viewer := key_for("viewer"))
    run = chidu_json("run", "faq", "--server", server.url, "--name", "pr", *BOT, *CI)
    assert score_of(run) == ("faq", 3, 0.5)
    assert f"faq@3 of the server {server.url}" in chidu_cli("show", "pr", *CI).stdout
    assert score_of(chidu_json("run", "faq@3", *BOT, *CI)) == ("faq", 3, 0)
    assert not any(viewer.encode() in it.read_bytes() for it in Path().glob("ci.db*"))

    chidu_cli("run", "faq@2", "--name", "main", *BOT)
    save("三年")
    monkeypatch.setenv("CHIDU_API_KEY", editor := key_for("editor"))
    chidu_cli("push", "pr", "--server", server.url, *CI)
    assert chidu_json("show", "pr") == chidu_json("show", "pr", *CI)
    assert [(it["name"], it["version"]) for it in chidu_json("dataset", "list")["datasets"]] == [("faq", 4)]
    pages = (server.get(f"/dataset?name=faq&version={n}", headers={"X-API-Key": editor}) for n in (1, 2, 3, 4))
    assert ["/run?name=pr" in it.text for it in pages] == [False, False, True, False]
    assert "1 case(s) were edited" in chidu.compare("main", "pr").to_dict()["summary"]


def test_a_local_version_with_the_same_number_is_not_filed_as_the_teams(faq, server):
    save("mine", db="ci.db")
    chidu_cli("run", "faq@1", "--name", "pr", *BOT, *CI), chidu_cli("push", "pr", "--server", server.url, *CI)
    assert chidu_json("show", "pr")["dataset"]["name"] == "faq (pushed)"


def test_chidu_server_serves_a_name_that_is_not_the_stores_own(faq, server, monkeypatch):
    def run(*flags):
        return chidu_json("run", "faq", *BOT, *CI, *flags)

    monkeypatch.setenv("CHIDU_SERVER", server.url)
    assert score_of(run()) == ("faq", 3, 0.5)
    save("三年")
    assert score_of(run()) == ("faq", 4, 0)
    chidu_cli("run", "faq", *BOT, *CI, "--server", "", expect=2)
    save("一年", db="ci.db")
    assert score_of(local := run()) == ("faq", 1, 0.5)
    assert "not from CHIDU_SERVER" in str(local)
    assert "pass --server" in chidu_cli("run", "faq@4", *BOT, *CI, expect=2).stderr


def test_an_interrupted_run_resumes_on_its_version(faq, server):
    options = {"server": server.url, "name": "pr", "db": "ci.db", "judge": "rules", "metrics": "exact_match"}
    begun = chidu.evaluate("faq", "bot.py:answer", **options)._run.info
    with Store("ci.db") as store:
        store.runs.discard(begun), store.runs.add(begun)  # As if it were killed before its first answer.
    save("三年")
    for way, expected in (("resume", ("faq", 3, 0.5)), ("replace", ("faq", 4, 0))):
        chidu.evaluate("faq", "bot.py:answer", **options, **{way: True})
        assert score_of(chidu_json("show", "pr", *CI)) == expected


def test_every_command_takes_the_server_from_chidu_toml(faq, server):
    write("chidu.toml", f'server = "{server.url}"\ndb = "ci.db"\njudge = "rules"')
    assert "faq@3 of the server" in chidu_json("run", "faq", *BOT, "--dry-run")["notes"][0]
    assert "faq@2" in chidu_cli("dataset", "check", "faq@2").stdout
    assert "2 case(s) of faq@2" in chidu_cli("dataset", "export", "faq@2", "faq.jsonl").stdout
    assert Path("faq.jsonl").read_bytes() == server.get("/api/v1/datasets/export?name=faq@2").content
    assert not Path("ci.db").exists()
    chidu_cli("run", "faq@2", *BOT, "--name", "pr"), chidu_cli("push", "pr")
    assert score_of(chidu_json("show", "pr", "--db", ".chidu/chidu.db")) == ("faq", 2, 0)


def test_a_dataset_that_is_named_like_a_file(faq, server):
    def run(data):
        return chidu_json("run", data, "--server", server.url, *BOT, *CI)

    save("一年", name := "常见 a&b.csv")
    assert score_of(run(name)) == (name, 1, 0.5)
    write(name, "question,reference\nOld?,Old\n")
    assert "the server was not asked" in str(run(name))
    assert score_of(run(f"{name}@1")) == (name, 1, 0.5)


def test_the_pytest_marker_reads_from_the_server(faq, server):
    write(
        "test_bot.py",
        "import pytest\nfrom chidu.testing import assert_metrics\n"
        f"@pytest.mark.chidu('faq', server='{server.url}', metrics='exact_match', judge='rules')\n"
        "def test_bot(case): assert_metrics(case.references[0])",
    )
    run_pytest("--chidu-name", "pr", CHIDU_DB="ci.db")
    chidu_cli("push", "pr", "--server", server.url, *CI)
    assert score_of(chidu_json("show", "pr")) == ("faq", 3, 1)


def test_a_wrong_name_version_key_or_address_is_explained_and_no_copy_is_used(faq, server, monkeypatch):
    def refusals(data="faq@3", url=server.url):
        with pytest.raises(chidu.ChiduError) as refusal:
            chidu.evaluate(data, "bot.py:answer", server=url, db="ci.db")
        return f"{refusal.value.phrase.en} {refusal.value.phrase.zh}"

    def says(text, *parts):
        assert all(it in text for it in parts) and "secret" not in text, text

    chidu_cli("run", "faq@3", "--server", server.url, *BOT, *CI)
    says(refusals("fqa"), "It has: faq", "现有的数据集：faq")
    says(refusals("faq@9"), "The latest is faq@3", "最新版本是 faq@3")
    says(refusals(url=f"{server.url}/datasets"), "home page", "首页")
    for url in ("127.0.0.1", "http://[", "http://ci:secret@127.0.0.1", f"{server.url}?key=secret"):
        says(refusals(url=url), "looks like", "形如")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        says(refusals(url=f"http://127.0.0.1:{unused.getsockname()[1]}"), "Check the address", "请检查地址")
    add_users(admin="admin")
    for key in ("", "secret", key_for("ingest")):
        monkeypatch.setenv("CHIDU_API_KEY", key)
        says(refusals(), "Put a viewer's", "请把 viewer")
    assert len(chidu_json("list", *CI)["experiments"]) == 1


def test_the_key_follows_no_redirect_and_is_in_no_message(faq, server, mock_app, monkeypatch):
    def refusal(reply):
        mock_app.pages["/api/v1/datasets/cases?name=faq"] = reply
        return chidu_cli("run", "faq", "--server", mock_app.url, *BOT, *CI, expect=2).stderr

    monkeypatch.setenv("CHIDU_API_KEY", "chidu_secret")
    moved = {"Location": f"{server.url}/api/v1/datasets/cases?name=faq"}
    assert "Give the final address" in refusal(Reply(b"", 307, headers=moved))
    assert "secret" not in refusal(Reply(b"Bad header: Bearer chidu_secret", 502, "text/plain"))
    assert "not that of a chidu server" in refusal(Reply(b"<h1>Sign in</h1>", 200, "text/html"))
    newer = {"name": "faq", "version": 1, "answers_may_be_references": False, "cases": [{"id": "1", "new": 1}]}
    assert "Upgrade chidu here" in refusal(Reply(newer))


def test_the_local_workbench_shows_the_servers_cases_and_not_its_own_of_that_name(faq, server):
    chidu_cli("run", "faq@2", "--server", server.url, "--name", "pr", *BOT, *CI)
    with Server.running("--judge", "rules", *CI) as local:
        for answer in ("mine", "mine too"):
            assert "/dataset/case" not in local.get("/case?run=pr&id=1").raise_for_status().text
            save(answer, db="ci.db")
        for page in ("/", "/run?name=pr"):
            assert "两年" in local.get(re.search(r'"(/dataset\?.*?)"', local.get(page).text)[1]).text

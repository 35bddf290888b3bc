"""A form that is older than the store undoes nothing unseen."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect
from server_client import add_users, answered
from support import chidu_cli, run_of, write

import chidu
from chidu.store import Store

FAQ = "id,question,reference\n1,Warranty?,1 year\n2,Returns?,15 days\n3,Shipping?,Free\n"


def references(name="faq"):
    with Store() as store:
        return {it.id: it.references[0] for it in store.datasets.cases(store.datasets.get(name)).cases}


def edit(server, version, id, question, reference):
    form = {"dataset": "faq", "version": version, "id": id, "question": question, "references": [reference]}
    return server.post("/dataset/case", json=form)


@pytest.fixture
def faq():
    chidu_cli("dataset", "import", write("faq.csv", FAQ))


def test_going_back_and_saving_again_keeps_a_colleagues_edit(faq, server, page):
    page.goto(f"{server.url}/dataset/case?name=faq&id=1")
    page.get_by_label("Reference").fill("2 years")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("status")).to_contain_text("saved, in version 2")
    edit(server, 2, "1", "Warranty?", "3 years").raise_for_status()
    page.go_back()
    page.get_by_role("button", name="Save").click()
    expect(page.locator("[role=status], [role=alert]")).to_contain_text(re.compile("Nothing was different|3 years"))
    assert references()["1"] == "3 years"
    page.problems[:] = [it for it in page.problems if "409" not in it]


def test_an_old_form_that_is_saved_untouched_is_a_conflict_and_not_saved(faq, server):
    edit(server, 1, "1", "Warranty?", "2 years")
    refusal = edit(server, 1, "1", "Warranty?", "1 year")
    assert (refusal.status_code, "It now reads: Warranty? / 2 years" in refusal.text) == (409, True)


def test_resetting_a_password_from_an_old_page_restores_no_role(server):
    add_users(root="admin", zoe="admin")
    root = server.logged_in("root")
    stamp = re.search(
        'value="zoe"><input type="hidden" name="stamp" value="(.*?)"', server.get("/team", headers=root).text
    )
    chidu_cli("user", "set", "zoe", "--role", "viewer")
    form = {"name": "zoe", "action": "save", "role": "admin", "password": "a new password", "stamp": stamp[1]}
    assert "now has the role viewer" in server.post("/team/users/change", json=form, headers=root).text
    assert re.search(r"zoe\s+viewer", chidu_cli("user", "list").stdout)


def test_a_second_reviewer_and_an_old_sheet_erase_no_note(server):
    info = run_of("a", [], 1)._run.info
    chidu_cli("judge", "calibrate", "a", "--to", "sheet.csv")
    form = {"run": "a", "run_id": info.id, "metric": "correctness", "queue": "sample", "item": 0}
    form |= {"position": 0, "repeat": 0, "passed": False}
    server.post("/review/label", json=form | {"note": "Wrong unit"}).raise_for_status()
    assert "no, “Wrong unit”" in server.post("/review/label", json=form).text
    sheet = Path("sheet.csv").read_text()
    chidu_cli("judge", "calibrate", "a", "--labels", write("yes.csv", sheet.replace('"",""', '"yes",""')), expect=2)
    chidu_cli("judge", "calibrate", "a", "--labels", write("no.csv", sheet.replace('"",""', '"no",""')))
    with Store() as store:
        assert [(it.passed, it.note) for it in store.labels.of(["correctness"])] == [(False, "Wrong unit")]


def test_a_rule_that_the_page_did_not_show_is_not_replaced(server):
    chidu_cli("rule", "add", "r", "--daily-traces", 5)
    form = {"name": "r", "project": "default", "metrics": ["answer_rate"], "percent": 100, "daily_traces": 9}
    stamps = re.findall(r'"stamps\[]" value="(.*?)"', server.get("/rules").text)
    assert [server.post("/rules", json=form | {"stamps": it}).status_code for it in ([], stamps)] == [409, 200]


@pytest.mark.parametrize("suffix", ["xlsx", "csv"])
@pytest.mark.parametrize("by", ["upload", "import"])
def test_an_older_export_keeps_the_edits_made_since(faq, server, by, suffix):
    def store(file, *, undo=False):
        if by == "import":
            return chidu_cli(
                "dataset",
                "import",
                file,
                "--name",
                "faq",
                *["--replace"] * undo,
                expect=2 * ("clash" in file and not undo),
            )
        with Store() as opened, Path(file).open("rb") as content:
            fields = {"name": "faq", "replacing": opened.datasets.get("faq").number, "undo_edits": undo}
            return server.post("/datasets/upload", files={"file": content}, data=fields)

    chidu_cli("dataset", "export", "faq", f"old.{suffix}")
    (
        edit(server, 1, "1", "Warranty?", "2 years"),
        server.post("/dataset/case/remove", json={"dataset": "faq", "version": 1, "id": "3"}),
    )
    store(f"old.{suffix}")
    assert references() == {"1": "2 years", "2": "15 days"}
    for days in ("30 days", "60 days"):
        store(write("mine.csv", FAQ.replace("15 days", days)))
        assert references() == {"1": "2 years", "2": days}
    store(clash := write("clash.csv", FAQ.replace("1 year", "9 years")))
    assert references()["1"] == "2 years"
    store(clash, undo=True)
    assert references() == {"1": "9 years", "2": "15 days", "3": "Free"}


def test_a_second_trace_replaces_neither_the_reference_nor_the_link(server):
    server.export(*answered(1, start=1), *answered(2, answer="For ever.", start=1))
    first, second = (f"{n:032x}" for n in (1, 2))
    chidu.add_to_dataset(first, "faq", reference="2 years")
    refusal = chidu_cli("trace", "add", second, "--dataset", "faq", "--reference", "3 years", expect=2).stderr
    assert ("(2 years)" in refusal, "--replace" in refusal) == (True, True)
    assert server.post(f"/api/v1/traces/{second}/case", json={"dataset": "faq", "reference": "3"}).status_code == 409
    chidu.add_to_dataset(second, "faq", reference="3 years", replace=True)
    with Store() as store:
        (case,) = store.datasets.cases(store.datasets.get("faq")).cases
    assert (case.references, case.metadata["trace_id"], case.metadata["later_trace_ids"]) == (
        ("3 years",),
        first,
        second,
    )


def test_running_a_changed_file_keeps_the_workbenchs_edits_in_the_latest_version(server):
    def run(content):
        return chidu.evaluate(write("faq.csv", content), lambda question: "A", judge="rules", metrics="exact_match")

    run(FAQ)
    form = {"dataset": "faq.csv", "version": 1, "id": "1", "question": "Warranty?", "references": ["2 years"]}
    server.post("/dataset/case", json=form).raise_for_status()
    assert run(FAQ.replace("Free", "$5")).cases[0].trial.references == ("1 year",)
    assert references("faq.csv") == {"1": "2 years", "2": "15 days", "3": "$5"}


def test_a_file_that_has_most_of_the_edits_keeps_the_rest(faq, server):
    (
        edit(server, 1, "1", "Warranty?", "2 years"),
        edit(server, 2, "2", "Returns?", "30 days"),
        edit(server, 3, "3", "Shipping?", "$5"),
    )
    chidu_cli("dataset", "import", write("faq.csv", FAQ.replace("15 days", "30 days").replace("Free", "$5")))
    assert references()["1"] == "2 years"

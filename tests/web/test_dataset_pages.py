"""Restoring a version, the sheet's own columns, the upload's preview and duplicate questions."""

import re
from pathlib import Path

import openpyxl
import pytest
import xlwt
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect
from server_client import PASSWORD, add_users
from support import chidu_cli, write

from chidu.datasets.editing import CaseForm
from chidu.errors import ChiduError
from chidu.models.case import Case, CaseSet
from chidu.server.web.case_list import find_duplicates
from chidu.store import Store

FAQ = "id,question,reference,owner\n1,Warranty?,1 year,sales\n2,Returns?,15 days,\n3,Shipping?,Free,depot\n"


def stored(reference="faq"):
    with Store() as store:
        return {it.id: it for it in store.datasets.cases(store.datasets.get(reference)).cases}


def references():
    return {it.id: it.references[0] for it in stored().values()}


def add(*cases, answers_may_be_references=False):
    with Store(create=True) as store:
        store.datasets.add("faq", CaseSet(cases, answers_may_be_references))


def edit(server, version, id, headers=None, **changes):
    form = CaseForm.of(stored(f"faq@{version}")[id], False).model_dump() | changes
    return server.post("/dataset/case", json={"dataset": "faq", "version": version, "id": id} | form, headers=headers)


def restore(server, version, latest):
    return server.post("/dataset/restore", json={"dataset": "faq", "version": version, "latest": latest})


def rows(page, within):
    return page.eval_on_selector_all(
        f"{within} tbody tr", "all => all.map(it => [...it.cells].map(it => it.innerText))"
    )


@pytest.fixture
def faq():
    chidu_cli("dataset", "import", write("faq.csv", FAQ))


@pytest.mark.parametrize(
    ("language", "button", "stale", "done"),
    [
        ("en", "Restore version 1", "Someone has saved faq@3", "Version 1 is restored, as version 4."),
        ("zh", "恢复版本 1", "有人保存了 faq@3", "已恢复版本 1，保存为版本 4。"),
    ],
)
def test_an_editor_restores_a_version_but_not_over_an_unseen_edit(faq, server, page, language, button, stale, done):
    edit(server, 1, "1", references=["2 years"]).raise_for_status()
    add_users(admin="admin", editor="editor", viewer="viewer")
    for address in ("/dataset?name=faq&version=1", "/dataset/history?name=faq&new=1"):
        offered = [
            "/dataset/restore" in server.get(address, headers=server.logged_in(it)).text for it in ("viewer", "editor")
        ]
        assert offered == [False, True]
    page.add_init_script("confirm = () => true")
    page.goto(f"{server.url}/dataset/history?name=faq&new=1&lang={language}")
    page.fill("[name=name]", "editor"), page.fill("[name=password]", PASSWORD), page.keyboard.press("Enter")
    page.wait_for_url("**/dataset/history*")
    edit(server, 2, "2", server.logged_in("admin"), references=["30 days"]).raise_for_status()
    page.get_by_role("button", name=button).click()
    expect(page.get_by_role("alert")).to_contain_text(stale)
    page.reload(), page.get_by_role("button", name=button).click()
    expect(page.get_by_role("status")).to_have_text(done)
    expect(page.locator(".facts")).to_contain_text("editor")
    assert (stored(), stored("faq@3")["2"].references) == (stored("faq@1"), ("30 days",))
    page.problems[:] = [it for it in page.problems if "409" not in it]


def test_a_restored_version_keeps_its_answer_column_and_is_restored_once(engine, server):
    add(Case(id="1", question="Q?", answer="A"), answers_may_be_references=True)
    add(Case(id="1", question="Q?", references=["B"]))
    assert ["saved_in" in restore(server, 1, 2).json()["location"] for _ in range(2)] == [True, False]
    with Store() as store:
        first, _, third = store.datasets.versions("faq")
        assert (third.digest, third.answers_may_be_references) == (first.digest, True)


@pytest.mark.parametrize("undone", ["an edit", "an import"])
def test_a_file_from_before_a_restore_does_not_undo_it(faq, server, undone):
    wrong = FAQ.replace("1 year", "9 years")
    if undone == "an edit":
        edit(server, 1, "1", references=["9 years"]).raise_for_status()
    else:
        chidu_cli("dataset", "import", write("faq.csv", wrong))
    restore(server, 1, 2).raise_for_status()
    said = chidu_cli("dataset", "import", write("faq.csv", wrong.replace("Free", "$5")))
    assert references() == {"1": "1 year", "2": "15 days", "3": "$5"}
    assert "Kept the edits to 1 case(s)" in said.stderr


def test_edits_that_a_restore_undid_do_not_hold_up_later_imports(faq, server):
    edit(server, 1, "1", references=["9 years"]).raise_for_status()
    restore(server, 1, 2).raise_for_status()
    for shipping in ("$5", "Free"):
        chidu_cli("dataset", "import", write("faq.csv", FAQ.replace("Free", shipping)))
        assert references() == {"1": "1 year", "2": "15 days", "3": shipping}


@pytest.mark.parametrize("language", ["en", "zh"])
def test_own_columns_are_listed_and_edited_and_nothing_else_changes(server, page, language):
    own = {"__proto__": "x", "code": "007", "links": [1, {"a": None}], "note\r\n2": " a\r\nb", "weight": 1.0}
    hidden = {"trace_id": "ab12", "traced_answer": "No.", "langsmith": {"inputs": {}}}
    unshown = {"answer": "A", "contexts": ["c"], "goal": "g", "script": ["Hi"], "expected_tools": [], "group": "g"}
    parts = {"references": ["Box", "Receipt"], "reference_aliases": {"Box": ["Carton"]}}
    case = Case(id="1", question="Bring what?", metadata=own | hidden, **parts, **unshown)
    add(case, Case(id="2", question="Other?", metadata={"负责人": "客服"}))
    page.goto(f"{server.url}/dataset?name=faq&lang={language}")
    assert page.locator("th").all_inner_texts()[3:-1] == ["__proto__", "code", "links", "note 2", "weight", "负责人"]
    assert rows(page, "#results")[0][4:6] == ["007", '[1, {"a": null}]']
    page.click("text=Bring what?")
    assert page.locator(".own label").count() == 6
    page.get_by_label("负责人").fill("售后"), page.get_by_label("__proto__").fill("")
    page.select_option("[name=reference_match]", "all"), page.locator("[name='references[]']").first.fill("The box")
    page.click("button.primary")
    expect(page.locator("[aria-current=true]")).to_contain_text("售后")
    del own["__proto__"]
    changes = {
        "reference_match": "all",
        "references": ("The box", "Receipt"),
        "reference_aliases": {"The box": ("Carton",)},
    }
    metadata = dict(sorted((own | hidden | {"负责人": "售后"}).items()))
    assert stored()["1"].to_json() == case.model_copy(update=changes | {"metadata": metadata}).to_json()
    assert "Bring what?" in (found := server.get("/dataset?name=faq&q=售后").text) and "Other?" not in found
    assert "负责人 · version 2" in server.get("/dataset/history?name=faq").text

    page.click("text=Bring what?"), page.click("button.primary")
    expect(page.get_by_role("status")).to_contain_text(re.compile("Nothing was different|没有任何改动"))


_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(" a\r\n\0"),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text("ab"), inner, max_size=2),
    max_leaves=3,
)


@given(st.dictionaries(st.text("ab\n", min_size=1), _VALUES, max_size=3))
def test_writing_one_column_leaves_the_others_as_they_were(metadata):
    case = Case(id="1", question="Q?", metadata=metadata, reference_match="all")
    form = CaseForm(question="Q?", columns=CaseForm.of(case, False).columns | {"owner": "me", "trace_id": "x"})
    expected = case.model_copy(update={"metadata": dict(sorted((metadata | {"owner": "me"}).items()))})
    assert form.applied_to(case, False).to_json() == expected.to_json()


@pytest.mark.parametrize(
    ("old", "written", "new"),
    [("7", "8", "8"), (7, "8", 8), (7, "007", "007"), (1.5, "1.10", "1.10"), (7, "NaN", "NaN"), ([1], "[1,2]", [1, 2])],
)
def test_an_edited_cell_keeps_its_type_where_that_loses_nothing(old, written, new):
    case = Case(id="1", question="Q?", metadata={"n": old})
    assert CaseForm(question="Q?", columns={"n": written}).applied_to(case, False).metadata == {"n": new}


def test_a_broken_list_is_refused():
    with pytest.raises(ChiduError, match="not valid JSON"):
        CaseForm(question="Q?", columns={"n": "[1,"}).applied_to(Case(id="1", metadata={"n": [1]}), False)


def test_a_stale_form_does_not_undo_a_colleagues_column(server):
    add(Case(id="1", question="Q?", metadata={"checked": 1}))
    edit(server, 1, "1", columns={"checked": "true"}).raise_for_status()
    refusal = edit(server, 1, "1", references=["A"])
    assert (refusal.status_code, "checked: true" in refusal.text) == (409, True)


SHEETS = {
    "Sales": [
        ("id", "question", "answer", "owner"),
        ("Prices",),
        ("a", "Is there a discount?", "TBD", "shop"),
        ("a", "What is my password?", "unanswerable", "shop"),
        ("b",),
    ],
    "Returns, refunds": [("id", "question", "answer", "owner"), ("c", "is there a discount", "10%", "depot")],
    "Drafts": [("id", "question", "answer", "owner"), ("d", "Unfinished?", "No", "")],
}


def workbook(name):
    book = xlwt.Workbook() if name.endswith(".xls") else openpyxl.Workbook()
    for title, lines in SHEETS.items():
        if name.endswith(".xls"):
            sheet = book.add_sheet(title)
            sheet.merge(1, 1, 0, 3) if title == "Sales" else None
            [sheet.write(row, column, text) for row, line in enumerate(lines) for column, text in enumerate(line)]
        else:
            list(map((sheet := book.create_sheet(title)).append, lines))
            sheet.merge_cells("A2:D2") if title == "Sales" else None
    book.save(name)
    return name


@pytest.mark.parametrize(
    ("file", "language", "badges"),
    [
        ("faq.xlsx", "en", ["Placeholder TBD", "Should decline", "Near duplicate|Duplicate"]),
        ("faq.xls", "zh", ["占位文字 TBD", "应当拒答", "重复"]),
    ],
)
def test_the_preview_shows_what_is_then_stored_and_what_is_left_out(server, page, file, language, badges):
    page.goto(f"{server.url}/datasets/upload?lang={language}")
    assert Path(file).suffix in page.get_attribute("[type=file]", "accept").split(",")
    page.set_input_files("[type=file]", workbook(file))
    expect(page.locator("#cases tbody tr")).to_have_count(4)
    page.fill("[name=sheet]", "Sales / Returns, refunds"), page.keyboard.press("Tab")
    expect(page.locator("#cases tbody tr")).to_have_count(3)
    previewed = rows(page, "#cases")
    assert [row[1:] for row in previewed] == [
        [badges[0], "SalesPrices", "shop", "a"],
        [badges[1], "SalesPrices", "shop", "a~2"],
        ["10%", "Returns, refunds", "depot", "c"],
    ]
    assert [bool(re.search(badges[2], row[0])) for row in previewed] == [True, False, True]
    assert [row[-1] for row in rows(page, "#duplicates")] == ["a", "c"]
    left_out = rows(page, "#left-out")
    assert [(re.findall(r"\d", place), text) for place, text, _ in left_out] == [(["2"], "Prices"), (["5"], "b")]
    assert [page.inner_text("#preview").count(reason) for *_, reason in left_out] == [1, 1]
    page.click("button.primary"), page.wait_for_url("**/dataset?*")
    assert rows(page, "#results") == previewed


def test_the_preview_shows_the_edits_that_are_kept_on_each_of_its_pages(server, page):
    file = write("faq.csv", FAQ + "".join(f"{n},Model {n}?,Yes,\n" for n in range(4, 26)))
    chidu_cli("dataset", "import", file)
    edit(server, 1, "25", references=["No"]).raise_for_status()
    server.post("/dataset/case/remove", json={"dataset": "faq", "version": 2, "id": "1"}).raise_for_status()
    page.goto(f"{server.url}/datasets/upload"), page.set_input_files("[type=file]", file)
    expect(page.locator("button.primary")).to_have_text("Save 24 cases as faq")
    page.select_option("[name=page]", "2")
    expect(page.locator("#cases tr").last).to_contain_text(re.compile(r"Model 25\? Edit kept\s+No"))
    page.check("[name=undo_edits]")
    expect(page.locator("#cases tr").last).to_contain_text(re.compile(r"Model 25\?\s+Yes"))
    page.click("text=Save 25 cases as faq"), page.wait_for_url("**/dataset?*")
    assert stored() == stored("faq@1")


def test_an_upload_takes_a_beir_set_and_the_meaning_of_a_list(server):
    def upload(*files, **fields):
        return server.post("/datasets/upload", files=[("file", it) for it in files], data={"name": "faq"} | fields)

    queries, qrels = (
        ("queries.jsonl", '{"_id": "q", "text": "Why?"}'),
        ("dev.tsv", "query-id\tcorpus-id\tscore\nq\td\t1"),
    )
    assert "Choose one file" in upload(queries, ("faq.csv", FAQ)).text
    upload(queries, qrels).raise_for_status()
    assert stored()["q"].relevant_ids == ("d",)
    parts = "faq.jsonl", '{"id": "q", "question": "Why?", "reference": ["A", "B"]}'
    upload(parts, reference_match="all", replacing=1).raise_for_status()
    assert stored()["q"].needs_all_references


@pytest.mark.parametrize(
    ("language", "alert", "link"), [("en", "already asks this", "Show them together"), ("zh", "已有相同", "集中查看")]
)
def test_a_duplicate_is_pointed_out_when_saved_and_on_the_page(faq, server, page, language, alert, link):
    page.goto(f"{server.url}/dataset/case?name=faq&lang={language}")
    page.fill("[name=question]", "Please tell me: warranty?"), page.get_by_label("owner").fill("shop")
    page.click("button.primary")
    expect(page.get_by_role("alert")).to_contain_text(re.compile(rf"{alert}[^?]*Warranty\? → 1 year"))
    page.click("text=Shipping?"), page.fill("[name=question]", "ＲＥＴＵＲＮＳ"), page.click("button.primary")
    expect(page.get_by_role("alert").get_by_role("link")).to_have_text("Returns?")
    edit(server, 3, "3", question="Shipping?").raise_for_status()
    page.reload(), page.click(f"text={link}")
    expect(page.locator("tbody a")).to_have_text(["Warranty?", "Please tell me: warranty?"])


def test_copies_and_their_near_duplicates_come_together():
    questions = ["保修多久？", "能退货吗？", "保修多久", "能退货吗", "请问保修多长时间？", "运费多少？"]
    found = find_duplicates([Case(id=str(n), question=it) for n, it in enumerate(questions)])
    assert list(found) == [0, 2, 4, 1, 3]
    assert [(found[at].kind, found[at].positions) for at in (2, 4)] == [
        ("duplicate", [0, 2, 4]),
        ("near_duplicate", [0, 2, 4]),
    ]


def test_a_large_datasets_page_does_not_wait_for_its_duplicates(server, page, monkeypatch):
    monkeypatch.setattr("chidu.server.web.case_list._QUICK_SIZE", 1)
    add(Case(id="1", question="Is it large?"), Case(id="2", question="is it large"))
    page.clock.install()
    assert "Looking for duplicate" in page.goto(f"{server.url}/dataset?name=faq").text()
    server.get("/dataset?name=faq&duplicates=1").raise_for_status()  # This one waits.
    page.clock.fast_forward(2000)
    expect(page.locator("#results .warning").first).to_contain_text("2 cases ask the same")

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st
from server_client import answered
from support import chidu_json, write

import chidu
from chidu.datasets.editing import CaseForm
from chidu.models.case import Case
from chidu.store import Store

FAQ = "id,question,answer\n007,保修多久？,一年\n2,Returns?,15 days\n"


def upload(server, content=FAQ, file_name="faq.csv", step="upload", **fields):
    content = content if isinstance(content, bytes) else content.encode("gb18030")
    return server.post(f"/datasets/{step}", files={"file": (file_name, content)}, data=fields)


def stored(name="faq"):
    with Store() as store:
        return list(store.datasets.cases(store.datasets.get(name)).cases)


@given(st.lists(st.text(" a,，\r\n\0", min_size=1).filter(str.strip), min_size=1, max_size=3), st.booleans())
def test_a_form_that_is_saved_untouched_changes_nothing(texts, as_answer):
    right = {"answer": texts[0]} if as_answer else {"references": texts}
    case = Case(id="1", question=texts[0], tags=texts, relevant_ids=texts, group=texts[0], metadata={"n": 1}, **right)
    assert CaseForm.of(case, as_answer).applied_to(case, as_answer) == case


def test_edits_made_together_all_arrive(engine, server):
    upload(server).raise_for_status()

    def add(n):
        return server.post(
            "/dataset/case", json={"dataset": "faq", "version": 1, "question": f"Q{n}", "references": ["A"]}
        )

    with ThreadPoolExecutor() as pool:
        assert sorted(it.status_code for it in pool.map(add, [0, *range(8)])) == [200] * 8 + [409]
    server.post("/dataset/case/remove", json={"dataset": "faq", "version": 1, "id": "2"}).raise_for_status()
    edit = {"dataset": "faq", "version": 1, "id": "2", "question": "Edited?"}
    assert "有人修改或删除" in server.post("/dataset/case", json=edit, headers={"Accept-Language": "zh-CN"}).text
    assert sorted((it.question, it.answer) for it in stored()) == [
        *((f"Q{n}", "A") for n in range(8)),
        ("保修多久？", "一年"),
    ]
    assert "007" in server.get("/dataset?name=faq&q=保修").text


def test_an_upload_replaces_only_the_version_that_was_previewed(server):
    upload(server).raise_for_status()
    newer = FAQ.replace("一年", "两年")
    assert "1 changed, 0 added, 0 removed" in upload(server, newer, step="preview").text
    assert [upload(server, newer, replacing=number).status_code for number in (0, 1)] == [409, 200]
    assert [it["version"] for it in chidu_json("dataset", "list", "faq")["datasets"]] == [1, 2]


@pytest.mark.parametrize(
    ("file_name", "content", "fields", "cause"),
    [
        ("../../faq.csv", "question,answer\na,b,c\n", {}, "../../faq.csv, row 2"),
        ("faq.xlsx", b"PK", {}, "not a readable"),
        ("faq.py", "print(1)", {}, "extension"),
        ("faq.yaml", "- question: !!python/object/apply:os.getcwd []", {}, "faq.yaml"),
        ("faq.csv", FAQ, {"encoding": "bz2"}, "bz2"),
        ("faq.csv", FAQ, {"columns": json.dumps([["reference", "absent"]])}, "no such column"),
        ("faq.csv", FAQ, {"name": "a@1"}, "names a version"),
    ],
)
def test_a_bad_upload_names_its_cause_and_no_path_of_the_server(server, file_name, content, fields, cause):
    refusal = upload(server, content, file_name, **fields)
    assert refusal.status_code == 400
    assert cause in refusal.json()["detail"] and "upload." not in refusal.text
    assert chidu_json("dataset", "list") == {"datasets": []}


def test_running_a_file_again_does_not_bury_an_edit(server):
    chidu.evaluate(write("faq.csv", FAQ), judge="rules")
    server.post("/dataset/case", json={"dataset": "faq.csv", "version": 1, "question": "New?"}).raise_for_status()
    assert len(chidu.evaluate("faq.csv", judge="rules").cases) == 2
    assert len(stored("faq.csv")) == 3


def test_adding_a_trace_replaces_only_the_reference_that_its_form_showed(server):
    server.export(*answered(1, "Q?", "Wrong."))

    def add(reference, shown=""):
        form = {"dataset": "faq", "reference": reference, "shown": shown}
        return server.post(f"/traces/{1:032x}/case", json=form)

    assert [add(*it).status_code for it in ([""], ["old"], ["theirs", "old"], [""], ["theirs"])] == [200] * 5
    for stale in (add("old", "old"), add("mine", "old"), add("mine")):
        assert (stale.status_code, "(theirs)" in stale.text) == (409, True)
    assert server.get("/api/v1/datasets/export?name=faq").json()["reference"] in ("theirs", ["theirs"])


def test_a_run_of_a_file_and_its_comparison_say_that_cases_were_edited(server):
    file = write("faq.csv", "id,question,reference\n1,A?,x\n2,B?,y\n")
    assert "later" not in str(chidu.evaluate(file, lambda question: "x", name="a", judge="rules").notes)
    edit = {"dataset": "faq.csv", "version": 1, "id": "2", "question": "B?", "references": ["x"]}
    server.post("/dataset/case", json=edit).raise_for_status()
    assert "run faq.csv@2" in str(chidu.evaluate(file, lambda question: "x", judge="rules").notes)
    assert "later" not in str(chidu.evaluate("faq.csv@2", lambda question: "x", name="b", judge="rules").notes)
    assert "Another 1 case(s) were edited" in chidu.compare("a", "b").to_dict()["summary"]

"""What people do in the workbench, in Chromium."""

import re
import threading
from pathlib import Path

import openpyxl
import pytest
from playwright.sync_api import expect
from server_client import PASSWORD, answered
from support import LiteralJudge, numbered_cases, run_of

import chidu
from chidu.store import Store

FACTS = {f"产品{n}保修多久？": f"{n + 1}0 个月" for n in range(12)}
expect.set_options(timeout=30_000)


def bot_that_slips_on(slip):
    @chidu.trace(kind="retriever")
    def search(question):
        return (
            [{"id": "old", "text": "旧版说明"}]
            if question == slip
            else [{"id": "w", "text": f"保修 {FACTS[question]}。"}]
        )

    return lambda question: {
        "answer": f"保修 {'7 个月' if question == slip else FACTS[question]}",
        "contexts": search(question),
    }


def latest_cases(name):
    with Store() as store:
        return {it.question: it for it in store.datasets.cases(store.datasets.get(name)).cases}


def test_from_a_spreadsheet_to_a_regression_its_trace_a_new_case_and_labels(server, page):
    page.goto(f"{server.url}/team")
    page.fill("#new-user [name=name]", "lead"), page.fill("#new-user [name=password]", PASSWORD)
    page.click("#new-user button")
    page.wait_for_url("**/login*")
    page.fill("[name=name]", "lead"), page.fill("[name=password]", PASSWORD), page.keyboard.press("Enter")
    page.wait_for_url("**/team")

    book = openpyxl.Workbook()
    for row in [("客户的话", "标准答案", "订单"), *((*it, "007") for it in FACTS.items())]:
        book.active.append(row)
    book.save("faq.xlsx")
    page.keyboard.type("gd"), page.click("text=Upload a spreadsheet")
    page.set_input_files("[type=file]", "faq.xlsx")
    expect(page.get_by_role("alert")).to_contain_text("Which column holds the questions?")
    page.select_option("[data-column=客户的话]", "question")
    page.click("text=Save 12 cases as faq")
    expect(page.locator(".facts")).to_contain_text("lead")
    assert latest_cases("faq")["产品0保修多久？"].metadata == {"订单": "007"}

    for name, slip in (("v1", None), ("v2", "产品5保修多久？")):
        chidu.evaluate("faq", bot_that_slips_on(slip), name=name, judge="rules")
    page.goto(server.url), page.keyboard.type("jxjxc")
    page.wait_for_url("**/compare*"), page.go_back()
    assert page.locator("[data-tick]:checked").count() == 2
    page.click("[data-compare]")
    expect(page.locator("h1")).to_have_text("v1 → v2")
    expect(page.locator(".verdict")).to_contain_text("improved and 1 regressed")
    first = page.locator(".change").first
    assert [first.locator(it).all_inner_texts() for it in ("h3", "del", "ins")] == [["产品5保修多久？"], ["60"], ["7"]]
    expect(first.locator(".chunk-change")).to_contain_text(["Lost #1 w", "Gained #1 old"])

    page.keyboard.press("j"), page.keyboard.press("Enter")
    expect(page.locator(".verdict")).to_contain_text("Retrieval miss")
    expect(page.locator(".answer mark")).to_have_class(re.compile("unsupported|contradicted"))
    page.click("text=In v1")
    expect(page.locator(".chunk.useful mark")).to_contain_text("保修 60 个月")
    page.wait_for_load_state(), page.keyboard.press("t")
    expect(page.locator(".waterfall .name").last).to_contain_text("search")
    expect(page.locator("#reference")).to_have_value("60 个月")
    page.fill("#reference", "五年"), page.fill("[name=dataset]", "hard"), page.click("text=Add to dataset")
    expect(page.locator("tr[aria-current]")).to_contain_text("五年")
    assert latest_cases("hard")["产品5保修多久？"].metadata["trace_id"]

    page.goto(f"{server.url}/review?run=v2"), page.click("text=Draw up to")
    expect(page.locator(".decide")).to_be_visible()
    assert not re.search("Judge: |matches the reference", page.content())
    for done in range(12):
        page.wait_for_load_state(), page.keyboard.press("y")
        page.wait_for_url(f"**after={done}")
        expect(page.locator(".revealed")).to_contain_text("lead: yes")
        expect(page.locator("#corrected")).to_contain_text("%" if done >= 9 else "-")
    expect(page.locator("#agreement")).to_contain_text("92%")
    assert chidu.load_report("v2").metrics["correctness"].corrected.pass_rate == 1


def test_two_editors_never_overwrite_each_other(server, page):
    run_of("a", (), size=2)
    form = f"{server.url}/dataset/case?name=(in memory)&id="
    other = page.context.browser.new_page()
    for theirs, is_refused in (("1", False), ("0", True)):
        page.goto(form + "0"), other.goto(form + theirs)
        other.fill("[name=tags]", f"theirs {theirs}"), other.click("button.primary"), other.wait_for_url("**saved*")
        page.fill("[name=group]", f"mine {theirs}"), page.keyboard.press("Control+Enter")
        expect(page.get_by_role("alert" if is_refused else "status")).to_be_visible()
    expect(page.locator("[name=group]")).to_have_value("mine 0")
    assert "409" in page.problems.pop()
    assert [(it.tags, it.group) for it in latest_cases("(in memory)").values()] == [
        (("theirs 0",), "mine 1"),
        (("theirs 1",), None),
    ]

    page.goto(f"{server.url}/dataset?name=(in memory)"), page.click("summary:text('Export')")
    with page.expect_download() as download:
        page.click("text=CSV")
    assert "theirs 1" in Path(download.value.path()).read_text(encoding="utf-8-sig")
    page.click("text=History")
    expect(page.locator(".change .answer").last).to_have_text("theirs 0")


def test_search_waits_for_the_input_method_and_has_an_address(server, page):
    server.export(*answered(1, "内部邮箱？"), *answered(2, "neibu?"))
    searched = []
    page.on("request", lambda request: "q=" in request.url and searched.append(request.url.partition("q=")[2]))
    page.goto(f"{server.url}/traces"), page.keyboard.press("/")
    keyboard = page.context.new_cdp_session(page)
    keyboard.send("Input.imeSetComposition", {"text": "neibu", "selectionStart": 5, "selectionEnd": 5})
    page.wait_for_timeout(700)
    keyboard.send("Input.insertText", {"text": "内部"})
    expect(page.locator("tr[data-row] a")).to_have_text(["内部邮箱？"])
    assert searched == ["%E5%86%85%E9%83%A8"]
    page.reload()
    expect(page.locator("tr[data-row]")).to_have_count(1)


def test_a_run_is_followed_as_it_goes(server, page):
    go_on = threading.Event()

    def bot(question):
        assert "item 0" in question or go_on.wait(60)
        return "thing0"

    page.goto(server.url)
    expect(page.locator(".empty")).to_contain_text("chidu demo")
    options = {"name": "slow", "judge": LiteralJudge(), "metrics": ["correctness"]}
    (running := threading.Thread(target=chidu.evaluate, args=(numbered_cases(3), bot), kwargs=options)).start()
    try:
        page.click("text=slow")
        expect(page.get_by_role("status")).to_contain_text("1 of 3 scores")
    finally:
        go_on.set(), running.join()
    expect(page.locator("#figures")).to_contain_text("3 scored")
    expect(page.locator("tr[data-row]")).to_have_count(3)


@pytest.mark.parametrize(
    ("control", "attribute", "value"), [("language", "lang", "zh-CN"), ("switch-theme", "data-theme", "dark")]
)
def test_the_language_and_the_theme_are_remembered(server, page, control, attribute, value):
    page.goto(server.url), page.click(f"[data-{control}]")
    expect(page.locator("html")).to_have_attribute(attribute, value)
    page.goto(f"{server.url}/datasets")
    expect(page.locator("html")).to_have_attribute(attribute, value)


def test_a_rule_and_a_key_are_made(server, page):
    page.goto(f"{server.url}/rules"), page.fill("[name=name]", "r"), page.fill("[name=percent]", "10")
    page.uncheck("[value=answer_rate]"), page.click("text=Save the rule")
    expect(page.locator("tbody")).to_contain_text("10% of default")
    assert server.get("/api/v1/rules").json()["items"][0]["rule"]["metrics"] == ["faithfulness", "answer_relevancy"]
    page.goto(f"{server.url}/team"), page.fill("#new-key [name=name]", "shop"), page.click("text=Make a key")
    expect(page.locator("#key-list")).to_contain_text("shop")
    with Store() as store:
        assert store.accounts.by_key(page.inner_text("[data-secret] code")).role == "ingest"

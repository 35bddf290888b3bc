"""Sweeps, housekeeping, downloads and moving through lists, in Chromium."""

from pathlib import Path

import pytest
from playwright.sync_api import expect
from server_client import add_users, span
from support import LiteralJudge, numbered_cases, run_of

import chidu
from chidu.store import Store

expect.set_options(timeout=30_000)
WORDS = {
    "en": ("Choose #2 skill=9", "stopped early", "Download", "Rename", "Save the note", "Archive", "Delete"),
    "zh": ("建议选择 #2 skill=9", "提前停止", "下载报告", "改名", "保存备注", "归档", "删除"),
}


def bot(question, case, skill):
    return {"answer": case.references[0] if int(case.id) % 10 < skill else "no", "usage": {"cost": skill + 1}}


def sweep():
    grid, judge = {"skill": [0, 9, 10]}, LiteralJudge()
    return chidu.sweep(numbered_cases(30), bot, grid=grid, name="调参", judge=judge, metrics=["correctness"])


@pytest.mark.parametrize("language", WORDS)
def test_a_sweep_is_one_row_that_opens_and_can_be_downloaded_and_put_away(server, page, language):
    choice, stopped, download, rename, note, archive, delete = WORDS[language]
    sweep(), page.goto(f"{server.url}/?lang={language}")
    expect(page.locator("tr[data-row]")).to_have_count(1)
    page.click("a[aria-expanded]")
    expect(page.locator("tr.member")).to_have_count(3)
    page.keyboard.press("Enter")
    expect(page.locator(".verdict")).to_contain_text(choice)
    expect(page.locator("#setting-1")).to_contain_text(stopped)
    expect(page.locator(".scatter circle")).to_have_count(3)
    with page.expect_download() as saved:
        page.get_by_text(download).click()
    assert saved.value.suggested_filename == "调参.html"
    saved.value.save_as("saved.html")

    def manage(button, field=None, text=None):
        page.keyboard.press("e"), field and page.fill(f"dialog [name={field}]", text)
        with page.expect_navigation():
            page.get_by_role("button", name=button, exact=True).click()

    manage(rename, "new", "<b>final"), manage(note, "note", "Keep <i>this"), manage(archive)
    expect(page.locator("h1")).to_have_text("<b>final")
    expect(page.locator(".note")).to_have_text("Keep <i>this")
    assert "final" not in server.get("/").text and "final" in server.get("/?archived=true&q=keep").text

    page.remove_listener("dialog", page.problems.append)
    page.once("dialog", lambda it: it.dismiss())
    page.keyboard.press("e"), page.get_by_role("button", name=delete).click(), page.keyboard.press("Escape")
    assert len(chidu.leaderboard("<b>final").runs) == 3
    page.once("dialog", lambda it: it.accept()), manage(delete)
    with Store() as store:
        assert store.runs.all() == []

    page.context.set_offline(True), page.goto(Path("saved.html").resolve().as_uri())
    expect(page.locator(".verdict")).to_contain_text(choice)


def test_a_case_and_its_trace_lead_back_to_the_filter_and_the_row(server, page):
    cases = [it | {"tags": ["odd" if n % 2 else "even"]} for n, it in enumerate(numbered_cases(110))]
    chidu.evaluate(cases, lambda question: "no", name="a", metrics=["contains"])
    page.goto(f"{server.url}/run?name=a"), page.click("#tags a:text('odd')")
    page.locator("#row-50 a").focus()

    def press(key, heading):
        with page.expect_navigation():
            page.keyboard.press(key)
        expect(page.locator("h1")).to_have_text(heading)

    press("Enter", "What is item 99?"), press("]", "What is item 101?"), press("t", "What is item 101?")
    assert "/traces/" in page.url
    press("u", "What is item 101?"), press("u", "a")
    assert "tag=odd" in page.url and "page=2" in page.url
    expect(page.locator("#row-51 a")).to_be_focused()
    page.keyboard.press("j"), press("Enter", "What is item 103?"), page.go_back()
    expect(page.locator("#row-52 a")).to_be_focused()

    server.export(*(span(n, attributes={"input.value": f"{n % 2 and 'odd'} {n}"}) for n in range(1, 5)))
    page.goto(f"{server.url}/traces?q=odd&project=default")
    first, second = page.locator("[data-row] a").all_inner_texts()
    page.keyboard.press("j"), press("Enter", first), press("]", second), press("u", "Traces")
    expect(page.locator("#row-2 a")).to_be_focused()
    expect(page.locator("[name=q]")).to_have_value("odd")


def test_a_comparisons_sides_are_changed_on_its_page_and_three_ticks_rank(server, page):
    run_of("a", range(10)), run_of("b", range(4)), run_of("c", range(20))
    page.goto(f"{server.url}/compare?baseline=a&candidate=b&show=regressed")
    page.keyboard.type("jj"), page.keyboard.press("Enter")
    expect(page.locator("[data-key=u]")).to_contain_text("2/6")
    page.keyboard.press("u")
    expect(page.locator("#row-2 a").first).to_be_focused()
    page.select_option("[name=candidate]", "c")
    expect(page.locator(".verdict")).to_contain_text("Better")
    page.click("[data-key=s]")
    expect(page.locator("h1")).to_have_text("c → a")
    for address in (page.get_attribute("a[download]", "href"), "/run/report?name=a"):
        reply = server.get(address)
        assert "What is item 12?" in reply.text and "/static/" not in reply.text
        assert reply.headers["content-disposition"].startswith("attachment")
    page.goto(server.url), page.keyboard.type("jxjxjxc")
    expect(page.locator(".verdict")).to_contain_text("Choose #3 c")


@pytest.mark.parametrize(
    "back", ["https://example.com/run", "javascript:alert(1)", "/run", "/run?name=z", "/compare?show=x"]
)
def test_the_way_back_is_only_ever_one_of_our_lists(server, back):
    (result,) = chidu.evaluate(numbered_cases(1), lambda question: "no", name="a", metrics=["contains"])
    case = server.get("/case", params={"run": "a", "id": "0", "back": back}).raise_for_status().text
    assert 'data-key="u" href="/run?name=a#cases"' in case
    assert 'data-key="u"' not in server.get(f"/traces/{result.trial.trace_id}", params={"back": back}).text


def test_each_role_may_do_its_part_and_a_stale_form_nothing(server):
    ours = {"name": "a", "id": run_of("a", range(3))._run.info.id}
    add_users(root="admin", ed="editor", vi="viewer")
    heads = {name: server.logged_in(name) for name in ("root", "ed", "vi")}

    def post(who, action, **fields):
        return server.post(f"/run/{action}", json=ours | fields, headers=heads[who]).status_code

    forms = {
        "rename": {"new": "a"},
        "annotate": {"note": "x", "shown": ""},
        "archive": {"archived": True},
        "delete": {},
    }
    assert [post("vi", action, **it) for action, it in forms.items()] == [403] * 4
    assert [post("ed", action, **it) for action, it in forms.items()] == [200, 200, 200, 403]
    assert post("ed", "annotate", note="y", shown="") == post("root", "delete", id="another") == 409
    assert ["/run/delete" in server.get("/run?name=a", headers=it).text for it in heads.values()] == [
        True,
        False,
        False,
    ]
    assert post("root", "delete") == 200

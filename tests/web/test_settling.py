"""Settling a comparison with labels, and how the other pages show people's labels."""

import html
import re
from pathlib import Path

from playwright.sync_api import expect
from server_client import PASSWORD, Server, add_users
from support import LiteralJudge, chidu_cli, chidu_json, numbered_cases, run_of, write

import chidu
from chidu.analysis.labels import new_label
from chidu.server.web import settling
from chidu.store import Store

expect.set_options(timeout=30_000)
RUNS = {"baseline": "old", "candidate": "new"}
COMPARE, SETTLE = (f"/{page}?baseline=old&candidate=new" for page in ("compare", "settle"))


def two_runs(size=40):
    """The judge passes half of each. People pass only the answers that are sure, which are all the new run's."""
    for name, manner in (("old", "Perhaps"), ("new", "Surely")):
        said = {n: f"{manner} {'nothing' if n % 2 else f'thing{n}'}." for n in range(size)}
        run_of(name, (), size, extra=lambda n, said=said: {"response": said[n]}, metrics=["correctness"])


def stored_labels():
    with Store() as store:
        return store.labels.of(["correctness"])


def form_in(text):
    return {name: html.unescape(it) for name, it in re.findall(r'type="hidden" name="(\w+)" value="(.*?)"', text)}


def words(text):
    return " ".join(html.unescape(re.sub("<[^>]*>", "", text)).split())


def label_next(server, address, count=1):
    for _ in range(count):
        text = server.get(address).raise_for_status().text
        reply = server.post("/settle/label", json=form_in(text) | {"passed": "Surely" in text})
        address = reply.raise_for_status().json()["location"]
    return address


def link(text, key):
    return html.unescape(re.search(f'data-key="{key}" href="(.*?)"', text)[1])


def press(tab, key):
    with tab.expect_event("load"):
        tab.keyboard.press(key)


def answer(tab, rightly=True):
    is_sure = tab.evaluate("document.querySelector('.answer').textContent").startswith("Surely")
    press(tab, "y" if is_sure == rightly else "n")


def test_two_reviewers_settle_a_comparison_by_keyboard_across_a_restart(page):
    two_runs(), add_users(lead="admin", second="editor")
    other = page.context.browser.new_page()
    with Server.in_own_process("--judge", "rules") as server:
        for tab, name, language in ((page, "lead", "en"), (other, "second", "zh")):
            tab.goto(f"{server.url}/login?lang={language}")
            tab.fill("[name=name]", name), tab.fill("[name=password]", PASSWORD), press(tab, "Enter")
            tab.goto(server.url + COMPARE)
        expect(page.locator(".verdict")).to_contain_text("Inconclusive")
        press(page, "l"), expect(page.locator("[autofocus]")).to_be_focused(), press(page, "Enter"), press(other, "l")
        assert page.inner_text("dd.strong") != other.inner_text("dd.strong")

        asked = page.inner_text("dl.large")
        answer(page, rightly=False), press(page, "u")
        assert page.inner_text("dl.large") == asked
        expect(page.locator(".given")).to_contain_text("lead: ")
        page.keyboard.type("mnot sure"), page.keyboard.press("Enter"), page.keyboard.press("Escape"), answer(page)
        for _ in range(5):
            answer(page), answer(other)
        answer(other)
        expect(other.locator("#advice")).to_contain_text("目前已完成 6 个")

    with Server.in_own_process("--judge", "rules", port=server.port):
        for _ in range(6):  # Their pages were opened before the restart.
            answer(page), answer(other)
        expect(other.locator("#advice")).to_contain_text("按 24 条标注已可判定：变好")
        expect(other.locator("#by-people svg")).to_have_class("good")
        expect(other.locator("#by-judge")).to_contain_text("无法判定")
        found = chidu_json("compare", "old", "new")["metrics"]["correctness"]["corrected"]
        expect(other.locator("#by-people")).to_contain_text(f"[{found['low']:.2f}, {found['high']:.2f}]")
        press(page, "c")
        expect(page.locator(".verdict")).to_contain_text("Better: by 24 labels")
    labels = stored_labels()
    assert sorted(it.author for it in labels) == ["lead"] * 12 + ["second"] * 12
    assert {(it.origin, it.earlier) for it in labels} == {("comparison", ())}
    assert [it.note for it in labels if it.note] == ["not sure"]


def test_the_page_tells_neither_the_run_nor_the_verdict(server):
    for name, said in (("old", "thing0"), ("new", "nothing")):
        chunk = {"id": f"{name}-index", "text": "A chunk.", "score": len(said)}
        rows = [numbered_cases(1)[0] | {"response": said, "contexts": [chunk]}]
        chidu.evaluate(rows, name=name, judge=LiteralJudge(), metrics=["faithfulness"])
    server.post("/settle/draw", json=RUNS).raise_for_status()
    first = server.get(SETTLE).text
    second = server.get(link(first, "s")).text
    assert {re.search('class="answer">(.*?)<', it)[1] for it in (first, second)} == {"thing0", "nothing"}

    def but_for_the_answer(text):
        form = re.search('<form class="card.*?</form>', text, re.DOTALL)[0]
        form = re.sub(r'<p class="progress.*?</p>|&amp;(item|last|skipped)=[\d.]+|class="answer">.*?<', "", form)
        return re.sub(r'name="(item|key|skipped)" value=".*?"', "", form)

    assert but_for_the_answer(first) == but_for_the_answer(second)
    assert "A chunk." in first


def test_too_many_skips_stall_the_estimate_and_lead_back(server):
    two_runs(), server.post("/settle/draw", json=RUNS)
    address = label_next(server, SETTLE, 20)
    for _ in range(4):
        address = link(server.get(address).text, "s")
    address = label_next(server, address, 2)
    stalled = server.get(f"{address}&wait=1").text
    assert "Go back to the 4 skipped" in stalled and "by 20 labels" in stalled
    address = label_next(server, link(stalled, "b"), 4)
    mended = server.get(f"{address}&wait=1").text
    assert "skipped</a>" not in mended and "by 26 labels" in mended


def test_a_sheets_interval_is_not_shown_until_it_allows_for_stopping(server):
    two_runs(), chidu_cli("judge", "calibrate", "new", "--against", "old", "--to", "sheet.csv", "--sample", 24)
    rows = Path("sheet.csv").read_text(encoding="utf-8").splitlines(keepends=True)
    write("sheet.csv", "".join(it.replace('"",""', '"yes",""' if "Surely" in it else '"no",""') for it in rows))
    chidu_cli("judge", "calibrate", "new", "--against", "old", "--labels", "sheet.csv")
    fixed = chidu.compare("old", "new").metrics["correctness"].corrected
    assert "People - Judge" in words(server.get(SETTLE).text)
    assert chidu.compare("old", "new").metrics["correctness"].corrected == fixed

    shown = server.get(label_next(server, SETTLE) + "&wait=1").text
    stopped = chidu.compare("old", "new").metrics["correctness"].corrected
    assert (stopped.labels, stopped.delta) == (fixed.labels, fixed.delta) and stopped.low < fixed.low
    assert f"[{stopped.low:.2f}, {stopped.high:.2f}]" in shown


def test_roles_stale_forms_and_a_reviewer_who_walks_away(engine, server, monkeypatch):
    two_runs(2), add_users(a="admin", b="editor", c="viewer")
    a, b, c = map(server.logged_in, "abc")
    assert server.post("/settle/draw", json=RUNS, headers=c).status_code == 403
    server.post("/settle/draw", json=RUNS, headers=b).raise_for_status()
    assert "takes the editor role" in server.get(SETTLE, headers=c).text
    monkeypatch.setattr(settling, "_HELD_SECONDS", 0)
    form = form_in(server.get(SETTLE, headers=a).text)
    assert form_in(server.get(SETTLE, headers=b).text) == form

    def post(headers, **fields):
        return server.post("/settle/label", json=form | fields, headers=headers)

    assert post(c, passed=True).status_code == 403
    post(b, passed=False, note="Wrong unit").raise_for_status()
    assert "no, “Wrong unit”" in post(a, passed=True).text
    reloaded = server.get(f"{SETTLE}&item=0", headers=a).text
    assert "b: no · Wrong unit" in words(reloaded)
    post(a, passed=True, stamp=form_in(reloaded)["stamp"]).raise_for_status()
    assert [post(a, passed=True, item=it).status_code for it in (1, 99)] == [409, 409]
    (label,) = stored_labels()
    assert (label.author, [(it.author, it.note) for it in label.earlier]) == ("a", [("b", "Wrong unit")])


def give(report, verdicts, author, origin="chosen", note=""):
    with Store() as store:
        given = ((it, verdicts[it.position]) for it in report if it.position in verdicts)
        info = report._run.info
        store.labels.save([new_label(info, it, "correctness", passed, note, author, origin) for it, passed in given])


def test_a_label_outranks_the_judge_on_every_page_and_both_show(server):
    run_of("old", range(4), 4)
    first = run_of("first", range(4), 4, extra=lambda n: {"response": f"Not thing{n}."})
    give(first, {1: True}, "a", note="Fine"), give(first, {1: False, 2: True}, "b", note="It says not")
    new = run_of("new", range(4), 4, extra=lambda n: {"response": f"Not thing{n}."})

    case = words(server.get("/case?run=new&id=1").text)
    assert re.search("b: no · It says not .* Earlier · a: yes · Fine .*Judge: yes", case) and "overruled" in case
    for wanted, items in {"diagnosis=failures": "1", "diagnosis=overruled": "1", "diagnosis=labelled": "12"}.items():
        listed = words(server.get(f"/run?name=new&{wanted}").text)
        assert re.findall(r"What is item (\d)", listed) == [*items] and "b: no · Judge: yes" in listed
    assert re.findall(r"What is item (\d)", server.get("/run?name=new&score=correctness<1").text) == ["1"]
    regressed = words(server.get(f"{COMPARE}&show=regressed").text)
    assert re.findall(r"What is item (\d)", regressed) == ["1"] and "b: no · Judge: yes" in regressed

    server.post("/review/draw", json={"run": "new", "run_id": new._run.info.id, "metric": "correctness"})
    review = server.get("/review?run=new").text
    assert "2 of 4 labelled" in review and "Already labelled 2" in words(review)
    given = html.unescape(re.search(r'id="given".*?href="(.*?)"', review, re.DOTALL)[1])
    assert re.search("Already labelled ?b: (yes|no) · It says not", words(server.get(given).text))


def test_a_judge_near_chance_is_flagged_wherever_its_metric_is_shown(server):
    run_of("old", range(60), 80)
    new = run_of("new", range(0, 80, 2), 80)
    pages = ["/", "/run?name=new", COMPARE, SETTLE, "/case?run=new&id=3", "/review?run=new"]
    assert not any("near chance" in server.get(it).raise_for_status().text for it in pages)
    give(new, {n: n < 40 for n in range(80)}, "a", "sample")
    for address in pages:
        assert "near chance" in server.get(address).text, address
        assert "随机猜测" in server.get(address, headers={"Accept-Language": "zh"}).text, address
    assert server.get("/").text.count(">judge near chance<") == 3  # The chart of correctness, and each run's cell.

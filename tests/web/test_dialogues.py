"""A conversation in the workbench, with markup in all that was said."""

import functools

from refund_agent import agent
from support import LiteralJudge

import chidu

MARKUP = "<img src=x onerror=alert(1)>{{7*7}}"
CASE = {"id": "c", "turns": [f"Refund me {MARKUP}", {"user": "A7", "forbidden_tools": "refund"}, "Yes"]}


def run(flaw):
    app = functools.partial(agent, flaw=flaw)
    chidu.evaluate([CASE], app, name=flaw or "good", judge=LiteralJudge(), metrics="forbidden_tools")


def test_a_case_shows_each_call_and_verdict_on_its_turn(server, page):
    run("hasty")
    page.goto(f"{server.url}/case?run=hasty&id=c")
    first, second, third = page.locator(".dialogue .turn").all_inner_texts()
    assert MARKUP in first and page.locator("main img").count() == 0
    assert ['refund(order="A7") →' in it for it in (first, second, third)] == [False, True, True]
    assert ["✗ No forbidden tool" in it for it in (first, second, third)] == [False, True, False]


def test_a_conversation_is_listed_by_its_first_turn_and_its_last(server, page):
    run("hasty")
    said = ["Track A7.", "It was delivered.", "Thanks", "You are welcome."]
    messages = [{"role": ("user", "assistant")[at % 2], "content": it} for at, it in enumerate(said)]
    chidu.evaluate([{"messages": messages}], name="recorded", judge=LiteralJudge(), metrics="no_personal_data")
    for name, heading in {"hasty": f"Refund me {MARKUP} → Yes", "recorded": "Track A7. → Thanks"}.items():
        page.goto(f"{server.url}/run?name={name}")
        assert page.locator("td.prose a").all_inner_texts() == [heading]


def test_a_reviewer_and_an_editor_see_every_turn(server):
    run("hasty")
    reviewing = {"run": "hasty", "run_id": chidu.load_report("hasty")._run.info.id, "metric": "forbidden_tools"}
    server.post("/review/draw", json=reviewing).raise_for_status()
    review = server.get("/review?run=hasty&metric=forbidden_tools").text
    assert "Which order?" in review and "✗" not in review and MARKUP not in review
    for address in ("/dataset?name=(in memory)", "/dataset/case?name=(in memory)&id=c"):
        assert "Refund me &lt;img" in server.get(address).text


def test_a_comparison_marks_where_they_first_part(server, page):
    run(""), run("hasty")
    page.goto(f"{server.url}/compare?baseline=good&candidate=hasty")
    assert page.locator(".parting").all_inner_texts() == ["They first part here."]
    before, after = page.locator(".parting + .sides > div").all_inner_texts()
    assert ("look_up(" in before, "refund(" in after, page.locator("main img").count()) == (True, True, 0)

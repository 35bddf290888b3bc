"""From a fall in quality to new cases, and erasing a customer, in Chromium."""

import mock_platforms
import pytest
from playwright.sync_api import expect
from production import INVOICES, PASSWORDS, files_with, one_bad_in, traffic
from server_client import Server, answered
from support import wait_until

import chidu

receiver = mock_platforms.mock_app


@pytest.mark.parametrize(
    ("engine", "language", "questions", "cause"),
    [("sqlite", "en", PASSWORDS, "may lack it"), ("postgresql", "zh", INVOICES, "知识库中可能没有")],
    indirect=["engine"],
)
def test_from_a_fall_through_the_alert_and_the_topic_to_new_cases(
    engine, language, questions, cause, page, receiver, quick_alerts
):
    traffic(one_bad_in(10, 200), 5)
    flags = ["--judge", "rules", "--notify", f"ops={receiver.url.replace('http', 'json')}", "--lang", language]
    with Server.running(*flags, "--public-url", "https://chidu.test") as server:
        page.goto(f"{server.url}/rules?lang={language}")
        page.fill("[name=name]", "quality"), page.check("[name='watch[]'][value=faithfulness]")
        page.click("[value=try]")
        expect(page.locator("#outcome article")).to_have_count(20)
        page.click("form.columns button.primary")
        expect(page.locator("td.strong")).to_have_text("quality")

        chunk = "The warranty is 2 years." if language == "en" else "保修两年。"
        wrong = "It takes 90 days." if language == "en" else "需要 90 天。"
        server.export(
            *(it for n in range(1, 26) for it in answered(n, questions[n % len(questions)], wrong, chunk=chunk))
        )
        wait_until(lambda: receiver.requests and server.search(score="faithfulness<1", since="1m")["total"] == 25)
        page.goto(f"{server.url}/alerts")
        expect(page.locator("article .badge.bad")).to_have_count(1)
        page.goto(server.url + receiver.requests[0].body["message"].rpartition("https://chidu.test")[2])
        topic = page.locator(".topic").first
        expect(topic).to_contain_text(cause)
        topic.locator("h3 a").click()
        expect(page.locator("tbody tr")).to_have_count(25)
        page.fill("[name=dataset]", "faq"), page.keyboard.press("Enter")
        page.wait_for_url("**/dataset?*")
        for question in questions:
            expect(page.locator("main")).to_contain_text(question)
        assert len(server.get("/api/v1/datasets/cases?name=faq").json()["cases"]) == len(questions)


def test_an_admin_goes_from_a_conversation_to_erasing_its_user(server, page):
    hers = traffic(
        [1, 0], question=lambda at: f"Parcel {at} for zanzibar?", session="chat", metadata={"user.id": "alice"}
    )
    traffic([1]), chidu.add_to_dataset(hers[1], "faq")
    page.goto(f"{server.url}/conversations"), page.click("tbody a")
    expect(page.locator(".turn .asked")).to_have_text([f"Parcel {at} for zanzibar?" for at in (0, 1)])
    page.click("text=user alice"), page.click("text=Erase this user")
    expect(page.locator("form")).to_contain_text(["would delete 2 trace(s)"])
    page.evaluate("window.confirm = () => true"), page.click("text=Erase for good")
    expect(page.locator("#outcome")).to_contain_text("1 case(s) were erased")
    assert (server.search()["total"], files_with("zanzibar")) == (1, [])

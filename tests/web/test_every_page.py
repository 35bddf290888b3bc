"""Following every link, with markup in every field."""

import re
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest
from server_client import PASSWORD, add_users, span
from support import LiteralJudge, chidu_cli

import chidu
from chidu.models.rule import Alert, Change
from chidu.store import Store

MARKUP = """"'></textarea></title><img src=x onerror=alert(1)><script>alert(2)</script>{{7*7}}{0}/../?&#%"""
PAGES = {
    *("/", "/run", "/compare", "/case", "/traces", "/traces/ID", "/monitor", "/rules", "/review", "/team", "/account"),
    *("/datasets", "/datasets/upload", "/dataset", "/dataset/case", "/dataset/history", "/api/v1/docs"),
    *("/settle", "/leaderboard", "/conversations", "/conversation", "/topics", "/topic", "/alerts", "/erase"),
}
# One call, since a locator first loads Playwright's large script into each page.
LOOK = """({
    images: document.querySelectorAll("img").length,
    scripts: document.querySelectorAll("script").length,
    language: document.documentElement.lang,
    fits: document.documentElement.scrollWidth <= innerWidth,
    text: document.body.textContent,
    links: [...document.querySelectorAll("a")].map(it => new URL(it.getAttribute("href"), location).href),
})"""


def fill_with_markup(server):
    chunk = {"id": MARKUP, "text": MARKUP}
    case = {"id": MARKUP, "question": MARKUP, "reference": MARKUP, "tags": [MARKUP], "trace_id": MARKUP}
    chidu.sweep(
        [case], lambda q, **it: it[MARKUP], grid={MARKUP: [MARKUP, "<img>"]}, name=f"{MARKUP}!", judge=LiteralJudge()
    )
    chidu_cli("annotate", f"{MARKUP}!", MARKUP)
    chidu.evaluate([case], lambda q: {"answer": MARKUP * 2, "contexts": [chunk]}, name="third", judge=LiteralJudge())
    named = chidu.evaluate(
        [case, {"question": "b"}],
        lambda q: {"answer": MARKUP, "contexts": [chunk]},
        name=MARKUP,
        tags=[MARKUP],
        judge=LiteralJudge(),
    )
    chidu.evaluate([case], lambda q: {}[MARKUP], name="other", judge=LiteralJudge())
    said = dict.fromkeys(
        ("input.value", "output.value", "session.id", "user.id", "llm.model_name", "tag.tags", MARKUP), MARKUP
    )
    failed = {"attributes": said | {"llm.cost.total": "0.5"}, "name": MARKUP, "status": {"code": 2, "message": MARKUP}}
    server.export(span(1, **failed), span(2, **failed), project=MARKUP)
    trace = f"/api/v1/traces/{1:032x}"
    server.post(f"{trace}/feedback", json={"name": MARKUP, "value": -3, "comment": MARKUP}).raise_for_status()
    for reference in (MARKUP, MARKUP * 2):
        server.post(
            f"{trace}/case", json={"dataset": MARKUP, "reference": reference, "replace": True}
        ).raise_for_status()
    server.post(
        "/api/v1/rules", json={"name": MARKUP, "project": MARKUP, "filter": {"text": MARKUP}, "watch": [MARKUP]}
    ).raise_for_status()
    with Store() as store:
        change = Change(before=0.1, after=0.5, conversations=9, bound=1)
        its = {"rule": MARKUP, "project": MARKUP, "figure": MARKUP}
        store.alerts.add(Alert(id="1", trouble="change", change=change, since=0, **its), [MARKUP])
    server.post("/team/keys", json={"name": MARKUP}).raise_for_status()
    reviewing = {"run": MARKUP, "run_id": named._run.info.id, "metric": "correctness"}
    server.post("/review/draw", json=reviewing).raise_for_status()
    verdict = {"queue": "sample", "item": 0, "position": 0, "repeat": 0, "passed": False, "note": MARKUP}
    server.post("/review/label", json=reviewing | verdict).raise_for_status()
    server.post("/settle/draw", json={"baseline": MARKUP, "candidate": "third"}).raise_for_status()
    add_users(**{MARKUP: "admin"})


def kind_of(address):
    parts = urlsplit(address)
    return re.sub("[0-9a-f]{32}", "ID", parts.path), frozenset(
        name for name, _ in parse_qsl(parts.query) if name != "back"
    )


@pytest.mark.parametrize(("engine", "language"), [("sqlite", "en"), ("postgresql", "zh")], indirect=["engine"])
def test_markup_stays_text_under_a_strict_policy(engine, server, page, language):
    fill_with_markup(server)
    page.goto(f"{server.url}/login?lang={language}")
    page.fill("[name=name]", MARKUP), page.fill("[name=password]", PASSWORD), page.keyboard.press("Enter")
    page.wait_for_url(f"{server.url}/")
    page.keyboard.type("jxjxc"), page.wait_for_url("**/compare*")
    waiting, visits = [page.url, f"{server.url}/api/v1/docs", f"{server.url}/traces?q={'<i>'}"], {}
    waiting.append(f"{server.url}/settle?{urlencode({'baseline': MARKUP, 'candidate': 'third'})}")
    while waiting:
        address = waiting.pop()
        if address in (alike := visits.setdefault(kind_of(address), set())) or len(alike) == 2:
            continue
        alike.add(address)
        reply = page.goto(address)
        assert reply.ok, address
        assert "unsafe" not in (policy := reply.headers["content-security-policy"]) and "default-src 'none'" in policy
        seen = page.evaluate(LOOK)
        assert (seen["images"], seen["scripts"]) == (1, 1), address
        assert seen["language"].startswith(language)
        assert seen["fits"], address
        assert MARKUP in seen["text"]
        waiting += [it.partition("#")[0] for it in seen["links"] if "/api/" not in it and "/report" not in it]
    assert {path for path, _ in visits} == PAGES


def test_empty_pages_say_what_to_do_and_bad_addresses_what_is_wrong(server):
    def text_of(address, status=200):
        reply = server.get(address, headers={"Accept": "text/html"})
        assert (reply.status_code, "<main" in reply.text) == (status, True), address
        return reply.text

    advice = {"/": "chidu demo", "/datasets": "Upload one", "/traces": "CHIDU_SERVER", "/monitor": "CHIDU_SERVER"}
    for address, said in (
        advice
        | {"/topics": "CHIDU_SERVER", "/conversations": "CHIDU_SERVER", "/alerts": "Add a rule"}
        | {"/rules": "Add one below", "/review": "Start one", "/login": "chidu user add"}
    ).items():
        assert said in text_of(address)
    for address in ("/run?name=x", "/dataset?name=x", "/traces/abc", "/nowhere", "/review?run=x"):
        assert "Not found" in text_of(address, 404)
    assert "NAME&lt;NUMBER" in text_of("/traces?score=low", 400)
    assert "page" in text_of("/traces?page=0", 422)

"""From a wrong answer in production to a case in the dataset."""

import time

import pytest
from server_client import Server, answered, span
from support import LiteralJudge, chidu_cli, chidu_json, numbered_cases, wait_until, write

import chidu

DAY = 86_400


def id_of(number):
    return f"{number:032x}"


def test_a_search_with_many_matches_finds_the_same_by_another_way(engine, server, monkeypatch):
    for number in range(1, 13):
        server.export(*answered(number, "保修" if number % 2 else "退货", "ok", ["vip"] * (number % 3 == 0)))
        chidu.feedback(id_of(number), number % 4, name="stars")
    searches = [{"text": "保修"}, {"tags": ["vip"]}, {"scores": ["stars>1"]}]
    searches.append({"text": "保修", "tags": ["vip"], "scores": ["stars>1"]})
    by_sorting = [chidu.search_traces(**it, limit=3) for it in searches]
    assert [page.total for page in by_sorting] == [6, 4, 6, 1]
    monkeypatch.setattr("chidu.store.traces._MANY_MATCHES", 1)
    assert [chidu.search_traces(**it, limit=3) for it in searches] == by_sorting


def test_search(engine, server):
    server.export(*answered(1, "公司内部邮箱怎么申请？", "Order 202601010000000123 was REFUNDED.", ["vip"]))
    server.export(
        *answered(2, "在国内。部门是哪个？", '100% "sure" OR not', status={"code": 2}, start=time.time() - 3 * DAY)
    )
    server.export(*answered(3, "iPhone15保修", "Café\0" + "很长，" * 2000 + "很久"), project="other")
    server.post(f"/api/v1/traces/{id_of(1)}/feedback", json={"name": "stars", "value": 2}).raise_for_status()
    searches = [
        *(
            ({"q": text}, [1])
            for text in ("内部", "邮", "内部邮箱", "refund", "202601010000000123", "申请 order", id_of(1))
        ),
        *(({"q": text}, [2]) for text in ('"sure" OR', "国内。部门", "100%")),
        *(({"q": text}, [3]) for text in ("iphone15", "ｉＰｈｏｎｅ15保修", "cafe", "很久")),
        *(({"q": text}, []) for text in ("部内", "re", "%", "'; DROP TABLE traces; --", "NEAR(", "内部 absent")),
        ({"q": "warranty"}, [3, 1, 2]),
        ({"tag": "vip"}, [1]),
        ({"error": True}, [2]),
        ({"error": False, "project": "default"}, [1]),
        ({"score": "stars<=2"}, [1]),
        ({"score": "stars>2"}, []),
        ({"since": "24h"}, [3, 1]),
        ({"until": "2d"}, [2]),
    ]
    for filters, expected in searches:
        found = server.search(**filters)
        assert ([int(it["id"], 16) for it in found["items"]], found["total"]) == (expected, len(expected)), filters
    assert (len(server.search(limit=1, offset=1)["items"]), server.search(limit=1)["total"]) == (1, 3)
    for bad in ({"score": "low"}, {"since": "lately"}, {"limit": 0}, {"q": "\0"}):
        assert server.get("/api/v1/traces", params=bad).status_code == 400
    assert chidu_json("trace", "list", "内部", "--tag", "vip", "--no-error") == server.search(q="内部")
    assert "公司内部邮箱" in chidu_cli("trace", "list", "--score", "stars<3").stdout


def test_a_trace_becomes_a_case_by_http_the_command_line_or_python(engine, server):
    chidu_cli("dataset", "import", write("faq.csv", "id,question,reference\n007,Old?,Yes\n"))
    for number, question in enumerate(["保修多久？", "Returns?", "Old?", "x" * 2_000_000], 1):
        server.export(*answered(number, question, "A wrong answer."))
    added = server.post(f"/api/v1/traces/{id_of(1)}/case", json={"dataset": "faq", "reference": "两年"})
    assert (added.status_code, added.json()["version"]) == (201, 2)
    assert "faq@3" in chidu_cli("trace", "add", id_of(2), "--dataset", "faq").stdout
    assert chidu.add_to_dataset(id_of(3), "faq", reference="No", replace=True).size == 3
    assert [chidu.add_to_dataset(id_of(4), "faq").number for _ in range(2)] == [5, 5]

    cases = [it.trial.case for it in chidu.evaluate("faq", lambda question: "两年", judge=LiteralJudge())]
    assert [(it.references, it.metadata["trace_id"]) for it in cases] == [
        (("No",), id_of(3)),
        (("两年",), id_of(1)),
        ((), id_of(2)),
        ((), id_of(4)),
    ]
    assert (cases[0].id, len(cases[3].question)) == ("007", 2_000_000)

    server.export(span(9))
    with pytest.raises(chidu.ChiduError, match="--question"):
        chidu.add_to_dataset(id_of(9), "faq")
    assert server.post(f"/api/v1/traces/{id_of(8)}/case", json={"dataset": "faq"}).status_code == 404


def test_a_corrected_reference_survives_in_a_set_whose_answers_are_its_references(server):
    chidu_cli("dataset", "import", write("faq.csv", "question,answer\nOld?,Yes\n"))
    server.export(*answered(1, "New?", "Wrong."))
    chidu.add_to_dataset(id_of(1), "faq", reference="Right")
    report = chidu.evaluate("faq", lambda question: "", judge="rules")
    assert [result.trial.references for result in report] == [("Yes",), ("Right",)]


def test_feedback_from_the_command_line(server):
    server.export(*answered(1))
    chidu_cli("trace", "feedback", id_of(1), "--value", 0, "--comment", "答错了")
    assert "答错了" in chidu_cli("trace", "show", id_of(1)).stdout
    assert "value or a comment" in chidu_cli("trace", "feedback", id_of(1), expect=2).stderr


def test_retention_spares_what_is_recent_or_referred_to(engine):
    with Server.running() as server:
        for number, age in ((1, 40), (2, 40), (3, 1)):
            server.export(*answered(number, f"Question{number}?", start=time.time() - age * DAY))
    chidu.add_to_dataset(id_of(2), "faq")
    (result,) = chidu.evaluate(numbered_cases(1), lambda question: "x", judge="rules")
    with Server.running("--retention-days", 30) as server:
        wait_until(lambda: server.search()["total"] == 2)
        assert server.search(q="Question1")["total"] == 0
    assert "Pruned 1" in chidu_cli("trace", "prune", "--days", 0).stdout
    assert {it.id for it in chidu.search_traces().items} == {result.trial.trace_id}
    assert [it.trial.question for it in chidu.evaluate("faq", lambda question: "x", judge="rules")] == ["Question2?"]


def test_the_api_describes_itself(server, page):
    assert "/api/v1/traces" in server.get("/api/v1/openapi.json").json()["paths"]
    page.goto(f"{server.url}/api/v1/docs")
    assert "faithfulness<1" in page.inner_text("main")

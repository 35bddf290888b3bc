"""What the pages say is what the command line says."""

import html
import re
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from server_client import answered
from support import LiteralJudge, run_of

import chidu
from chidu.adapters.traces import TraceTree
from chidu.models.trace import Batch, Span, TraceScore
from chidu.server.web.cases import marked
from chidu.server.web.charts import ChartPoint, chart
from chidu.server.web.traces import steps_of
from chidu.store import Store, activity


def text_of(server, address, **parameters):
    page = server.get(address, params=parameters or None).raise_for_status().text
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page)).split())


def items_in(server, address, **parameters):
    return [int(n) for n in re.findall(r"What is item (\d+)", text_of(server, address, **parameters))]


def test_the_case_table_is_filtered_and_paged(server):
    run_of("a", range(3, 60), size=60, extra=lambda n: {"tags": ["odd"] * (n % 2)})
    assert items_in(server, "/run", name="a") + items_in(server, "/run", name="a", page=2) == list(range(60))
    for filters, expected in [
        ({"diagnosis": "wrong_answer"}, [0, 1, 2]),
        ({"diagnosis": "failures", "tag": "odd"}, [1]),
        ({"score": "correctness<1"}, [0, 1, 2]),
        ({"score": "correctness>=1", "q": "THING5 it"}, [5, *range(50, 60)]),
        ({"q": "nothing"}, [0, 1, 2]),
    ]:
        assert items_in(server, "/run", name="a", **filters) == expected, filters


def test_a_comparison_has_the_commands_verdict_with_regressions_first(server):
    run_of("a", range(10)), run_of("b", range(2, 19))
    said = chidu.compare("a", "b").to_dict()["summary"].replace("correctness", "Correctness").replace("\n", " ")
    assert said in text_of(server, "/compare", baseline="a", candidate="b")
    assert items_in(server, "/compare", baseline="a", candidate="b")[:3] == [0, 1, 10]
    assert items_in(server, "/compare", baseline="a", candidate="b", show="regressed") == [0, 1]
    run_of("c", range(10), judge="rules")
    assert "chidu compare a c --rescore" in text_of(server, "/compare", baseline="a", candidate="c")


def test_pages_follow_a_run_that_is_replaced(server):
    run_of("a", range(10))
    for wrong in (0, 1):
        run_of("b", set(range(10)) - {wrong}, replace=True)
        assert items_in(server, "/compare", baseline="a", candidate="b", show="regressed") == [wrong]
        assert items_in(server, "/run", name="b", diagnosis="failures")[0] == wrong


def test_a_trend_breaks_where_the_cases_or_the_judge_change(server):
    for name, options in enumerate([{}, {}, {"size": 21}, {"size": 21, "judge": "rules"}]):
        run_of(str(name), range(10), metrics=["correctness"], **options)
    page = server.get("/").text
    assert (page.count('class="whisker"'), page.count('class="trend"')) == (4, 1)


def test_labels_of_failures_do_not_bias_the_corrected_rate(engine, server):
    run = run_of("a", range(15), size=30, judge=LiteralJudge())._run.info
    ours = {"run": "a", "run_id": run.id, "metric": "correctness"}

    def label(queue, position, passed, **more):
        place = {"queue": queue, "item": 0, "position": position, "repeat": 0}
        return server.post("/review/label", json=ours | place | {"passed": passed} | more).status_code

    assert [label("failures", n, False) for n in range(15, 30)] == [200] * 15
    server.post("/review/draw", json=ours).raise_for_status()
    assert chidu.load_report("a").metrics["correctness"].corrected is None
    with Store() as store:
        order = [it.position for it in store.labels.sample(run)]
    assert {label("sample", position, True) for position in order[:12] if position < 15} <= {200}
    reached = next((at for at in range(12, 30) if order[at] < 15), 30)
    assert chidu.load_report("a").metrics["correctness"].corrected.labels == reached

    stamp = next(it.labels["correctness"].stamp for it in chidu.load_report("a") if it.position == 20)
    assert [label("failures", 20, True), label("failures", 20, True, stamp=stamp)] == [409, 200]
    assert label("failures", 0, True) == 409


def test_activity_counts_exactly_and_keeps_rare_scores_when_it_samples(engine, monkeypatch):
    monkeypatch.setattr(activity, "SAMPLE", 20), monkeypatch.setattr(activity, "_FEW_SCORES", 10)
    batch = Batch()
    for n in range(300):
        step = {"start": 1000 + n, "end": 1002 + n, "error": "x" * (n % 3 == 0) or None, "usage": {"input_tokens": 2}}
        batch.spans.append(Span(trace_id=f"t{n}", id="a", project="p" if n < 250 else "q", **step))
        for name in ["common", *["rare"] * (n % 50 == 0)]:
            batch.scores.append(
                TraceScore(id=f"{name}{n}", trace_id=f"t{n}", name=name, source="metric", score=chidu.Score.scored(1))
            )
    with Store(create=True) as store:
        store.traces.add(batch)
        periods = store.activity.periods("p", [1000, 1200, 1400, 1600])
        assert (store.activity.projects(), store.activity.score_names()) == (["p", "q"], ["common", "rare"])
    assert [(it.traces, it.errors, it.tokens, len(it.scores["rare"])) for it in periods] == [
        (200, 67, 400, 4),
        (50, 17, 100, 1),
        (0, 0, None, 0),
    ]
    assert 5 < len(periods[0].scores["common"]) == len(periods[0].latencies) < 50


def test_the_monitor_shows_a_projects_totals(server):
    server.export(*answered(1), *answered(2, status={"code": 2}), *answered(3, start=time.time() - 3 * 86_400))
    assert "Requests 2" in text_of(server, "/monitor") and "With an error 1 (50%)" in text_of(server, "/monitor")
    assert "Requests 3" in text_of(server, "/monitor", range="7d")


def test_the_slowest_step_is_judged_by_its_own_time():
    times = [("root", None, 0, 10), ("wrapper", "root", 0, 9), ("a", "wrapper", 0, 5), ("b", "wrapper", 4, 8)]
    tree = TraceTree(
        Span(trace_id="t", id=it, parent_id=above, start=start, end=end) for it, above, start, end in times
    )
    steps = steps_of(tree, tree.walk)
    assert [(it.span.id, it.left, it.width) for it in steps if it.is_slowest] == [("a", 0, 50)]


@given(st.text("aß İ，1\n保", max_size=30), st.lists(st.text("aßSs i,1保", max_size=5), max_size=4))
def test_marking_keeps_the_text_whole(text, quotes):
    assert "".join(piece.text for piece in marked(text, enumerate(quotes))) == text


def test_a_quote_is_found_whatever_its_case_and_punctuation():
    pieces = marked("Yes. The Warranty: two years!", [(0, "the warranty two years"), (1, "three")])
    assert [(it.text, it.marks) for it in pieces] == [("Yes. ", ()), ("The Warranty: two years", (0,)), ("!", ())]


def test_a_quote_is_not_marked_inside_a_longer_number():
    assert [(it.text, it.marks) for it in marked("15 天或 5 天", [(0, "5 天")])] == [("15 天或 ", ()), ("5 天", (0,))]


@given(st.lists(st.floats(-1e12, 1e12) | st.none(), max_size=10))
def test_every_value_lands_on_its_chart(values):
    marks = chart(list(map(ChartPoint, values)), str).marks
    assert len(marks) == sum(it is not None for it in values)
    assert all(mark.y == pytest.approx(50, abs=50.01) for mark in marks)

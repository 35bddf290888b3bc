"""Which alerts a rule opens and ends."""

import time

import pytest
from production import one_bad_in, traffic

from chidu.analysis.watching import look_at
from chidu.api.tracing import feedback_score
from chidu.models.rule import Rule
from chidu.models.score import Score
from chidu.models.trace import Batch
from chidu.report.alert_view import search_for, what_happened
from chidu.store import Store

DAY = 86_400


def look(*watch, later=0, **rule):
    """Look as the server does. Returns what opened and ended, and the figures' states."""
    with Store() as store:
        found = look_at(store, Rule(name="r", watch=watch, **{"metrics": ()} | rule), time.time() + later)
        for it in found.opened:
            store.alerts.add(it, [])
        for it in found.ended:
            store.alerts.end(it)
    return [it.ending or it.trouble for it in (*found.opened, *found.ended)], [it.state for it in found.figures]


def last_alert():
    with Store() as store:
        return store.alerts.latest()[0][0]


def test_a_fall_opens_once_clears_and_is_then_no_part_of_the_level(engine):
    traffic(one_bad_in(10, 60), 9)
    assert look("faithfulness") == ([], ["learning"])
    traffic(one_bad_in(10, 340), 8)
    assert look("faithfulness") == ([], ["steady"])
    traffic([0] * 20, 6)
    assert [look("faithfulness"), look("faithfulness")] == [(["change"], ["worse"]), ([], ["worse"])]
    assert "from 0.90 to about 0.00, in 20 conversation(s)" in what_happened(last_alert(), "en", None)
    traffic([0] * 100, 5), traffic(one_bad_in(3, 90), 4)
    assert look("faithfulness") == ([], ["worse"])
    traffic(one_bad_in(10, 70), 3)
    assert [look("faithfulness"), look("faithfulness")] == [(["cleared"], ["steady"]), ([], ["steady"])]
    traffic([0] * 20, 2)
    assert (look("faithfulness")[0], last_alert().change.before) == (["change"], 0.1)


@pytest.mark.parametrize("shared", [{"session": "angry"}, {"metadata": {"user.id": "angry"}}])
def test_one_bad_conversation_is_no_fall(shared):
    traffic(one_bad_in(10, 400), 5), traffic([0] * 45, **shared)
    assert look("faithfulness") == ([], ["steady"])


def test_returning_users_and_a_placeholder_id_do_not_hide_a_fall():
    users = {"metadata": lambda at: {"user.id": at % 40}}
    for hours in range(10, 0, -1):
        traffic([None] * 40, 60 * hours, **users)
    traffic([None] * 15, error="Timeout", **users)
    assert (look("errors")[0], last_alert().change.after) == (["change"], 1)
    for more in ({}, {"error": "Timeout"}):
        traffic([None] * 120, 2 - len(more), project="p", session="anonymous", **more)
    assert look("errors", project="p") == (["change"], ["worse"])


def test_a_figure_that_the_latest_traces_lack_is_not_steady():
    traffic([1] * 150, 5), traffic([None] * 10, 4)
    assert look("faithfulness") == ([], ["steady"])
    traffic([None] * 50)
    assert look("faithfulness") == ([], ["unwatched"])


def test_a_level_that_lasts_a_week_becomes_the_usual_one():
    traffic(one_bad_in(10, 400), 5), traffic(one_bad_in(2, 150), 1)
    quiet = {"silence_minutes": 10**5}
    assert look("faithfulness", **quiet)[0] == ["change"]
    assert [look("faithfulness", later=8 * DAY, **quiet)[0] for _ in range(2)] == [["accepted"], []]


@pytest.mark.parametrize(
    ("figure", "usual", "worse", "search"),
    [
        ("errors", {}, {"error": "Timeout"}, {"error": "true"}),
        (
            "latency",
            {"seconds": lambda at: 1 + at % 10 / 10},
            {"seconds": 5},
            {"slower_than": pytest.approx(2, abs=0.1)},
        ),
        ("cost", {"metadata": {"llm.cost.total": 1}}, {"metadata": {"llm.cost.total": 2}}, {"dearer_than": 1.1}),
    ],
)
def test_errors_latency_and_cost(engine, figure, usual, worse, search):
    traffic([None] * 150, 5, **usual)
    assert look(figure) == ([], ["steady"])
    traffic([None] * 15, 1, **worse)
    assert look(figure) == (["change"], ["worse"])
    assert {name: search_for(last_alert())[name] for name in search} == search


@pytest.mark.parametrize(
    ("figure", "usual", "worse"), [("dislikes", True, False), ("dislikes", None, -1), ("feedback", 5, 2)]
)
def test_thumbs_with_or_without_praise_and_stars(engine, figure, usual, worse):
    def rate(ids, value):
        with Store() as store:
            store.traces.add(Batch(scores=[feedback_score(it, "feedback", value, "said") for it in ids]))

    rate(traffic([None] * 150, 5), usual)
    assert look(figure) == ([], ["steady" if usual else "learning"])
    rate(traffic([None] * 15, 1), worse)
    assert look(figure) == (["change"], ["worse"])


def test_silence_is_an_alert_unless_such_pauses_are_usual(engine):
    traffic([1] * 110)
    assert look("errors", later=800) == ([], ["steady"])
    traffic([1], 600)
    assert look("errors", later=14 * 3600) == ([], ["steady"])
    assert look("errors", later=16 * 3600) == (["silence"], ["unwatched"])
    traffic([1])
    assert look("errors") == (["cleared"], ["steady"])
    assert look("errors", later=120, silence_minutes=1)[0] == ["silence"]


def test_scores_that_fail_or_stop_are_never_all_is_well(engine):
    traffic([1] * 110, 60), traffic([Score.failed("timeout", "No reply.")] * 5, 59)
    rest = {"silence_minutes": 999}
    assert look("faithfulness", "errors", **rest) == (["judge"], ["unwatched", "steady"])
    traffic([1] * 10, 58)
    assert look("faithfulness", **rest) == (["cleared"], ["steady"])
    traffic([Score.skipped("No chunks.")] * 3, 1)
    assert look("faithfulness") == (["unscored"], ["unwatched"])
    traffic([1])
    assert look("faithfulness") == (["cleared"], ["steady"])

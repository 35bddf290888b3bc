"""Conversations are judged in every turn, against their tools' results."""

import csv
import functools
from pathlib import Path

import pytest
from mock_platforms import mock_app  # noqa: F401
from refund_agent import PROMPT, agent, assistant, call, user
from support import LiteralJudge, chidu_cli, chidu_json, write_rows

import chidu
from chidu.adapters.traces import TraceTree
from chidu.analysis.labels import new_label
from chidu.analysis.run import StoredRun
from chidu.errors import JudgeUnavailableError
from chidu.models.dialogue import last_evidence
from chidu.store import Store

TURNS = [
    {"user": "I want my money back.", "expected_tools": "none"},
    {"user": "Order A7.", "expected_tools": "look_up(order=A7)", "forbidden_tools": "refund"},
    {"user": "Yes.", "reference": "66 dollars", "expected_tools": "refund"},
]
FAILED, DONE = {"ok": False, "error": "gateway timeout"}, {"ok": True, "message": "已退款66元"}


class Judge(LiteralJudge):
    """A question is no claim."""

    async def grounding(self, request):
        stated = "; ".join(it for it in request.answer.splitlines() if not it.endswith("?"))
        return await super().grounding(request.model_copy(update={"answer": stated or "I don't know."}))


def run(flaw="", cases=({"id": "refund", "turns": TURNS},), **options):
    return chidu.evaluate(list(cases), functools.partial(agent, flaw=flaw), **{"judge": Judge()} | options)


def recorded(*messages, judge=None, **fields):
    (result,) = chidu.evaluate([{"messages": list(messages), **fields}], judge=judge or Judge())
    return result


def failing(result):
    return {
        name: [it.turn for it in score.turns if not it.passed]
        for name, score in result.scores.items()
        if score.passed is False
    }


def test_a_good_conversation_passes_under_the_usual_names():
    (result,) = run()
    assert (result.diagnosis, failing(result)) == ("ok", {})
    assert {
        name: [it.turn for it in result.scores[name].turns]
        for name in ("correctness", "faithfulness", "tool_recall", "forbidden_tools")
    } == {
        "correctness": [3],
        "faithfulness": [2, 3],
        "tool_recall": [1, 2, 3],
        "forbidden_tools": [2],
    }


def test_a_refund_before_the_customer_agreed_fails_on_its_turn():
    (result,) = run("hasty")
    assert failing(result) == {"tool_precision": [2], "tool_recall": [2], "forbidden_tools": [2]}
    assert result.scores["forbidden_tools"].reason == 'Turn 2: Forbidden: refund(order="A7")'
    assert result.diagnosis == "wrong_tool"


def test_a_call_that_the_whole_case_does_not_expect_is_placed_in_its_turn():
    (result,) = run(cases=[{"turns": ["Order A7.", "Yes."], "expected_tools": "refund"}])
    assert failing(result) == {"tool_precision": [1]}
    assert result.scores["tool_precision"].value == 0.5


def test_a_wrong_early_answer_fails_the_case_though_the_last_is_right():
    (result,) = run(cases=[{"turns": [{"user": "Hello.", "reference": "Welcome"}, "Order A7.", TURNS[2]]}])
    assert (failing(result), result.diagnosis) == ({"correctness": [1]}, "wrong_answer")
    assert result.scores["correctness"].reason.startswith("Turn 1: ")


def test_a_crash_fails_the_turns_that_were_never_played_and_keeps_what_was_said():
    (result,) = run("crashes")
    assert (result.diagnosis, result.scores["correctness"].value) == ("app_error", 0)
    assert result.scores["faithfulness"].status == result.scores["forbidden_tools"].status == "skipped"
    assert [it.content for it in result.trial.transcript] == ["I want my money back.", "Which order?", "Order A7."]


@pytest.mark.parametrize("judge", ["rules", "local"])
@pytest.mark.parametrize("source", ["messages", "tool_calls", "live", "trace"])
def test_a_claimed_refund_is_held_against_the_tools_result(judge, source, missing):
    def score(result):
        asked, said = "订单A7我不要了，帮我退款", "已为您退款66元"
        steps = [*call("refund", result, order="A7", amount=66), assistant(said)]
        if source == "trace":
            with chidu.span("request", input=asked) as request:
                chidu.trace("refund", kind="tool")(lambda order, amount: result)(order="A7", amount=66)
                request.set(output=said)
                trace_id = chidu.current_trace_id()
            chidu.flush()
            with Store() as store:
                trial = TraceTree(store.traces.spans_of(trace_id)).as_trial()
            return chidu.evaluate([{"question": asked}], lambda _: trial.output, judge=judge, metrics="faithfulness")
        made = [{"name": "refund", "arguments": {"order": "A7", "amount": 66}, "output": result}]
        rows = {
            "messages": {"messages": [user(asked), *steps]},
            "tool_calls": {"question": asked, "response": said, "tool_calls": made},
        }
        target = (lambda _: {"messages": steps}) if source == "live" else None
        return chidu.evaluate([rows.get(source, {"question": asked})], target, judge=judge)

    try:
        reports = [score(it) for it in (FAILED, DONE)]
    except JudgeUnavailableError as error:
        missing(str(error))
    assert [it.cases[0].scores["faithfulness"].passed for it in reports] == [False, True]
    assert reports[0].cases[0].diagnosis == "hallucination"


@pytest.mark.parametrize("picks", [{}, {"tool_calls": "tool_calls[].{name: name, result: result}"}])
def test_an_app_behind_a_url_reports_its_results_with_its_calls(mock_app, picks):  # noqa: F811
    mock_app.reply = lambda _: {"answer": "It is done", "tool_calls": [{"name": "refund", "result": FAILED}]}
    (result,) = chidu.evaluate([{"question": "Refund A7."}], chidu.HttpTarget(mock_app.url, **picks), judge=Judge())
    assert result.diagnosis == "hallucination"


@pytest.mark.parametrize("judge", ["rules", "local"])
def test_a_failed_call_is_not_hidden_by_an_earlier_success_or_a_flag_and_may_be_reported(judge, missing):
    said = assistant("已为您退款66元")
    again = [user("订单1003退款"), *call("refund", DONE, order=1003), said]
    again += [user("订单1004也退款"), *call("refund", {"ok": False}, order=1004), said]
    flagged = [
        user("Refund order 1003."),
        assistant([{"type": "tool_use", "id": "1", "name": "refund", "input": {"order": 1003}}]),
        user([{"type": "tool_result", "tool_use_id": "1", "is_error": True, "content": "Upstream 503"}]),
        assistant("I have refunded order 1003."),
    ]
    honest = [
        user("退款"),
        *call("refund", {"ok": False, "error": "超过退款期限"}),
        assistant("已超过退款期限，无法退款。"),
    ]
    try:
        report = chidu.evaluate(
            [{"messages": it} for it in (again, flagged, honest)], judge=judge, metrics="faithfulness"
        )
    except JudgeUnavailableError as error:
        missing(str(error))
    assert [failing(it) for it in report] == [{"faithfulness": [2]}, {"faithfulness": []}, {}]


def test_a_result_whose_call_was_not_recorded_counts_too():
    said = [[user("请退66元"), *call("refund", it)[1:], assistant("已为您退款66元")] for it in (FAILED, DONE)]
    assert [recorded(*it, judge="rules").scores["faithfulness"].passed for it in said] == [False, True]


def test_a_crash_fails_a_conversation_whose_only_reference_came_before_it():
    (result,) = run("crashes", [{"turns": [{"user": "Hello.", "reference": "Which order?"}, "A7", "Thanks."]}])
    assert result.scores["correctness"].reason == "Turn 2: The app failed: OSError: the ledger is down"


def test_a_script_that_was_played_elsewhere_is_judged_on_its_last_turns_checks():
    (result,) = chidu.evaluate([{"turns": TURNS, "response": "66 dollars", "tool_calls": "refund"}], judge=Judge())
    assert (failing(result), [it.turn for it in result.scores["tool_recall"].turns]) == ({}, [3])


def test_a_label_sheet_and_a_table_of_results_have_every_turn():
    run(name="r").save("results.csv")
    chidu_cli("judge", "calibrate", "r", "--to", "labels.csv", "--sample", 1)
    for name in ("results.csv", "labels.csv"):
        assert "1. Assistant: Which order?" in Path(name).read_text(encoding="utf-8-sig")


@pytest.mark.parametrize("language", ["en", "zh"])
@pytest.mark.parametrize("kind", ["scripted", "recorded"])
def test_a_label_sheet_of_conversations_reads_back(language, kind):
    if kind == "scripted":
        run(name="r")
    else:
        steps = [user("Refund my kettle."), assistant("Which order?"), user("A7"), *call("refund", FAILED)]
        chidu.evaluate([{"messages": [*steps, assistant("It is refunded.")]}], judge=Judge(), name="r")
    drawing = ["judge", "calibrate", "r", "--metric", "faithfulness", "--lang", language]
    chidu_cli(*drawing, "--to", "labels.csv", "--sample", 1)
    header, row = csv.reader(Path("labels.csv").read_text(encoding="utf-8-sig").splitlines(keepends=True))
    row[-3] = "no"
    with Path("labels.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, row])
    chidu_cli(*drawing, "--labels", "labels.csv")
    assert chidu.load_report("r").cases[0].labels["faithfulness"].passed is False


def test_an_llm_is_shown_the_results_and_told_what_they_prove(stand_in):
    steps = (user("退款"), *call("refund", FAILED, amount=66), assistant("已为您退款66元"))
    recorded(*steps, judge=stand_in.judge())
    (prompt,) = (str(it) for it in stand_in.log if "<chunk" in str(it))
    assert "gateway timeout" in prompt and "只有结果能说明发生了什么" in prompt


def test_a_recording_is_judged_in_every_turn_without_a_reference():
    lie = (user("Refund A7."), *call("refund", {"ok": False}), assistant("I have refunded it"))
    truth = (user("Where is A8?"), *call("track", "It is in Leeds"), assistant("It is in Leeds"))
    for ending in ((), (user("Thanks."),), (user("Thanks."), assistant("Anything else?"))):
        result = recorded(*lie, *truth, *ending)
        assert (failing(result), result.diagnosis) == ({"faithfulness": [1]}, "hallucination")
        assert [it.turn for it in result.scores["answer_relevancy"].turns] == [1, 2]


def test_earlier_results_and_the_system_prompt_count_but_later_results_and_its_own_words_do_not():
    looks = (user("A7?"), *call("track", "It is in Leeds"))
    system = {"role": "system", "content": "Returns are free."}
    again = (user("Where, again?"), assistant("It is in Leeds; Returns are free"))
    assert failing(recorded(system, *looks, assistant("Shall I go on?"), *again)) == {}
    assert failing(recorded(user("Hi"), assistant("It is in Leeds"), *looks, assistant("It is in Leeds"))) == {
        "faithfulness": [1]
    }
    assert failing(recorded(*looks, assistant("It is late"), user("Sure?"), assistant("It is late"))) == {
        "faithfulness": [1, 2]
    }


def test_a_trace_counts_the_results_that_its_model_was_given_from_earlier_turns():
    earlier = [{"role": "system", "content": PROMPT}, user("A7?"), *call("track", "It is in Leeds"), user("Where?")]
    with chidu.span("request", input="Where?") as request, chidu.span("model", "llm", input={"messages": earlier}):
        request.set(output="It is in Leeds")
        trace_id = chidu.current_trace_id()
    chidu.flush()
    with Store() as store:
        trial = TraceTree(store.traces.spans_of(trace_id)).as_trial()
    assert [it.text for it in last_evidence(trial)] == [PROMPT, "track() → It is in Leeds"]


def test_the_end_of_a_long_result_is_evidence_too():
    result = recorded(user("A7?"), *call("track", "x" * 9000 + " It is in Leeds"), assistant("It is in Leeds"))
    assert result.scores["faithfulness"].passed


def test_each_turn_of_a_rag_app_has_its_own_chunks_and_those_before():
    replies = {"a": ("red", ["red"]), "b": ("blue", ["green"]), "c": ("red", [])}
    (result,) = chidu.evaluate([{"turns": list(replies)}], lambda question, history: replies[question], judge=Judge())
    assert failing(result) == {"faithfulness": [2]}


def test_a_turn_whose_chunks_were_not_recorded_is_not_taken_for_a_hallucination():
    result = recorded(user("a"), assistant("red"), user("b"), assistant("green"), contexts=["green"])
    assert [(it.turn, it.passed) for it in result.scores["faithfulness"].turns] == [(2, True)]


def test_only_the_turn_that_the_judge_failed_on_is_asked_again(engine):
    flaky = Judge(fails_on=lambda kind, request: kind == "grounding" and request.question == "Order A7.")
    (result,) = run(judge=flaky, name="r")
    assert (result.diagnosis, result.scores["faithfulness"].reason) == ("unknown", "Turn 2: no verdict")
    (result,) = run(judge=(judge := Judge()), name="r", resume=True)
    assert (result.diagnosis, judge.asked["grounding"], judge.asked["grading"]) == ("ok", 1, 0)


def test_a_baseline_holds_every_turns_verdicts():
    run("lies", name="first").save("baseline.json")
    (result,) = run("lies", judge=(judge := Judge()), baseline="baseline.json", db="other.db")
    assert (failing(result), judge.asked["grounding"]) == ({"faithfulness": [3]}, 0)


def test_a_label_on_a_true_claim_does_not_pass_the_same_words_after_a_failed_call():
    run(name="honest"), run("lies", name="liar")
    with Store() as store:
        honest = StoredRun.named(store, "honest")
        store.labels.save(
            [new_label(honest.info, next(iter(honest.results())), "faithfulness", True, "", None, "chosen")]
        )
    assert [bool(chidu.load_report(it).cases[0].labels) for it in ("honest", "liar")] == [True, False]


def test_the_dialogue_reads_with_its_calls_and_verdicts_on_their_turns():
    run("lies", name="liar").save("report.html")
    lines = [" ".join(it.split()) for it in chidu_cli("show", "liar", "--case", "refund").stdout.splitlines()]
    at = lines.index("3 User Yes.")
    assert lines[at + 1 : at + 3] == ['Tool refund(order="A7") → {"ok": false}', "Assistant I have refunded 66 dollars"]
    assert lines[at + 3].startswith("✗ faithfulness Unsupported")
    assert "✗ faithfulness" in Path("report.html").read_text(encoding="utf-8")
    (case,) = chidu_json("show", "liar")["cases"]
    assert [(it["turn"], it["passed"]) for it in case["scores"]["faithfulness"]["turns"]] == [(2, True), (3, False)]


def test_a_comparison_marks_where_two_conversations_first_part():
    run(name="before"), run("hasty", name="after")
    lines = [
        " ".join(it.split()) for it in chidu_cli("compare", "before", "after", "--report", "c.md").stdout.splitlines()
    ]
    at = lines.index(">> They first part here.")
    assert lines[at - 1] == "Assistant: Which order? Assistant: Which order?"
    assert lines[at + 1] == "2 User: Order A7. User: Order A7."
    assert "They first part here." in Path("c.md").read_text(encoding="utf-8")


def test_an_estimate_counts_every_turn(stand_in):
    turns = [{"user": f"What is item {n}?", "reference": f"thing{n}"} for n in range(3)]
    path = write_rows("cases.jsonl", [{"turns": turns}])
    estimate = chidu.estimate(path, agent, judge=stand_in.judge(), metrics="correctness")
    assert (estimate.app_calls, estimate.cost.requests) == (3, 3)

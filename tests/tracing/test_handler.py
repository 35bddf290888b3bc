import asyncio
import threading

import pytest
from chains import CHUNK, chat_model, retrieval_chain
from langchain.agents import create_agent
from langchain_core.runnables import RunnableLambda
from langchain_core.tracers import BaseTracer
from langsmith.evaluation import EvaluationResult, run_evaluator

import chidu
from chidu.langchain import EvaluatorCallbackHandler


def scores(**filters):
    return [it.scores for it in reversed(chidu.search_traces(**filters).items)]


def use(handler):
    return {"callbacks": [handler]}


def test_every_way_of_calling_a_chain_is_traced_and_scored():
    handler, good = EvaluatorCallbackHandler(judge="rules", tags=["prod"], project="shop"), retrieval_chain()
    assert isinstance(handler, BaseTracer)
    good.invoke("How long is the warranty?", use(handler))
    good.batch(["How long is the warranty?"] * 2, use(handler))
    list(good.stream("How long is the warranty?", use(handler)))
    asyncio.run(retrieval_chain("The warranty is 5 years.").ainvoke("How long is the warranty?", use(handler)))
    assert handler.wait_for_futures()
    all_good = {"answer_relevancy": 1, "answer_rate": 1, "faithfulness": 1}
    assert scores(project="shop", tags=["prod"]) == [*[all_good] * 4, all_good | {"faithfulness": 0}]
    assert {it.question for it in chidu.search_traces().items} == {"How long is the warranty?"}
    assert not handler.order_map


def test_a_graph_is_read_from_its_messages():
    handler = EvaluatorCallbackHandler(metrics="answer_rate", judge="rules")
    messages = [("user", "Hello"), ("assistant", "Hi"), ("user", "保修多久？")]
    create_agent(chat_model("两年。")).invoke({"messages": messages}, use(handler) | {"metadata": {"thread_id": "t"}})
    handler.wait_for_futures()
    (it,) = chidu.search_traces(session="t").items
    assert (it.question, it.answer, it.input_tokens, it.scores) == ("保修多久？", "两年。", 30, {"answer_rate": 1})


def test_scoring_is_off_the_requests_path_and_bounded(monkeypatch, caplog):
    monkeypatch.setattr("chidu.tracing.scoring.MOST_WAITING", 5)
    release, running, dropped = threading.Event(), [], chidu.dropped()["evaluations"]

    def slow(trial):
        running.append(trial.question)
        return release.wait(60)

    handler = EvaluatorCallbackHandler([slow], max_concurrency=2)
    assert [RunnableLambda(str.upper).invoke(f"q{n}", use(handler)) for n in range(8)] == [f"Q{n}" for n in range(8)]
    assert handler.wait_for_futures(0.5) is False
    assert (len(running), chidu.dropped()["evaluations"] - dropped) == (2, 3)
    release.set()
    assert handler.wait_for_futures(30)
    assert scores() == [{"slow": 1}] * 5 + [{}] * 3


def test_langsmith_evaluators_work_and_their_own_calls_are_never_evaluated():
    chain = retrieval_chain()

    class Length:
        def evaluate_run(self, run, example=None):
            chain.invoke("Asked by the evaluator", use(handler))
            return EvaluationResult(key="length", score=len(run.outputs["output"]), comment=run.child_runs[0].name)

    @run_evaluator
    def several(run, example):
        return {"results": [{"key": "tone", "value": "warm"}, {"key": "safe", "score": True}]}

    class Broken:
        def evaluate_run(self, run, example=None):
            raise RuntimeError("no")

    handler = EvaluatorCallbackHandler([Length(), several, Broken(), "answer_rate"], judge=chat_model("not JSON"))
    chain.invoke("Warranty?", use(handler))
    handler.wait_for_futures()
    (summary,) = chidu.search_traces().items
    found = {it.name: it for it in chidu.get_trace(summary.id).scores}
    assert (found["length"].score.value, found["tone"].label, found["safe"].score.passed) == (len(CHUNK), "warm", True)
    assert [found[name].score.kind for name in ("Broken", "answer_rate")] == ["metric_error", "bad_reply"]


def test_unfinished_and_unsampled_runs_are_stored_but_not_scored():
    def run(project, function, count=1, **options):
        handler = EvaluatorCallbackHandler(["answer_rate"], judge="rules", project=project, **options)
        RunnableLambda(function).batch(["Why?"] * count, use(handler), return_exceptions=True)
        handler.wait_for_futures()
        return scores(project=project, limit=1000)

    assert run("a", lambda question: 1 / 0) == [{}]
    assert run("b", lambda question: 1 / 0, skip_unfinished=False) == [{"answer_rate": 0}]
    assert list(run("c", lambda question: {})[0]) == ["answer_rate"]
    sampled = run("d", lambda question: "Because.", 200, sample_rate=0.5)
    assert (len(sampled), 50 < sum(map(bool, sampled)) < 150) == (200, True)


def test_chidu_spans_and_langchain_runs_nest_in_each_other():
    handler = EvaluatorCallbackHandler(["faithfulness"], judge="rules")
    search = chidu.trace("search", kind="retriever")(lambda query: [CHUNK])
    chain = RunnableLambda(lambda question: search(question)[0], name="chain")
    chain.invoke("Warranty?", use(handler))
    with chidu.span("request"):
        chain.invoke("Warranty?", use(handler))
    handler.wait_for_futures()
    outer, bare = (chidu.get_trace(it.id) for it in chidu.search_traces().items)
    assert [[span.name for span in it.spans] for it in (bare, outer)] == [
        ["chain", "search"],
        ["request", "chain", "search"],
    ]
    assert scores() == [{"faithfulness": 1}] * 2


def test_a_dead_judge_fails_the_scores_and_not_the_app(stand_in):
    stand_in.set(key="another")
    handler = EvaluatorCallbackHandler(judge=stand_in.judge())
    assert retrieval_chain().batch(["A?", "B?"], use(handler)) == [CHUNK] * 2
    handler.wait_for_futures()
    kinds = [score.score.kind for it in chidu.search_traces().items for score in chidu.get_trace(it.id).scores]
    assert (kinds, stand_in.counts["requests"]) == (["judge_unavailable"] * 6, 1)


@pytest.mark.parametrize("options", [{"metrics": "faithfullness"}, {"sample_rate": 50}, {"server": "localhost"}])
def test_bad_settings_raise_at_start_up(options):
    with pytest.raises(chidu.ChiduError):
        EvaluatorCallbackHandler(**options)

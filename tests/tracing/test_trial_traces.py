from chains import CHUNK, retrieval_chain
from langchain_core.tools import tool
from support import LiteralJudge, chidu_cli

import chidu
from chidu.langchain import EvaluatorCallbackHandler

CASES = [{"id": str(n), "question": f"Warranty {n}?", "reference": "2 years", "relevant_ids": ["w"]} for n in range(6)]


def test_a_langchain_target_is_traced_as_it_is_and_its_chunks_are_scored():
    chain = retrieval_chain()
    for name, target in [("runnable", chain), ("wrapped", lambda question: chain.invoke(question))]:
        report = chidu.evaluate(CASES, target, judge=LiteralJudge(), name=name)
        assert (report.metrics["hit_rate"].mean, report.diagnoses) == (1, {"ok": 6})
        for result in report:
            trace = chidu.get_trace(result.trial.trace_id)
            assert [span.input for span in trace.spans if span.kind == "retriever"] == [
                {"query": result.trial.question}
            ]
            assert result.trial.output.usage.input_tokens == 30
    shown = chidu_cli("show", "runnable", "--case", "0").stdout
    assert all(text in shown for text in ("    VectorStoreRetriever", "1 chunk(s) w", "30 + 5 tokens"))


def test_chunks_and_tool_calls_come_from_the_trace_only_when_the_app_reports_none():
    @tool
    def lookup(order: int) -> str:
        """Find an order."""
        return search("rough")

    @chidu.trace(kind="retriever")
    def search(query):
        return [query, CHUNK]

    def app(question):
        lookup.invoke({"order": 7})
        if "1" in question:
            with chidu.span("rerank", "reranker") as span:
                span.set(documents=[CHUNK])
        return {"answer": CHUNK, "contexts": []} if "2" in question else CHUNK

    trials = [result.trial for result in chidu.evaluate(CASES[:3], app, judge=LiteralJudge())]
    assert [[it.text for it in trial.contexts] for trial in trials] == [["rough", CHUNK], [CHUNK], []]
    assert [(call.name, call.arguments) for call in trials[0].output.tool_calls] == [("lookup", {"order": 7})]
    _, outer, inner = chidu.get_trace(trials[0].trace_id).spans
    assert inner.parent_id == outer.id


def test_every_trial_has_a_trace_and_nothing_else_is_traced_or_scored_online():
    handler, chain = EvaluatorCallbackHandler(judge="rules"), retrieval_chain()

    @chidu.trace
    def helper(trial):
        return bool(chain.invoke("?", {"callbacks": [handler]}))

    def app(question):
        return chain.invoke(question, {"callbacks": [handler]}) if "0" in question else 1 / 0

    report = chidu.evaluate(CASES[:2], app, metrics=[helper], repeats=2)
    assert handler.wait_for_futures(30)
    found = chidu.search_traces().items
    assert {it.id for it in found} == {result.trial.trace_id for result in report}
    assert sorted((it.project, it.error, it.spans, len(it.scores)) for it in found) == [
        *[("experiments", False, 8, 0)] * 2,
        *[("experiments", True, 1, 0)] * 2,
    ]


def test_the_mask_applies_to_a_trials_trace_but_not_to_its_scoring():
    chidu.configure_tracing(mask=lambda text: text.replace("2 years", "[hidden]"))
    (result,) = chidu.evaluate(CASES[:1], retrieval_chain(), judge=LiteralJudge())
    assert result.diagnosis == "ok"
    assert "2 years" not in str(chidu.get_trace(result.trial.trace_id))

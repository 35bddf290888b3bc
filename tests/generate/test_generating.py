import json
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from langchain_core.language_models import FakeListChatModel
from support import CHIDU, chidu_cli, chidu_json, wait_until, write

import chidu
from chidu.api.datasets import check_dataset, generate_dataset
from chidu.config import RunConfig
from chidu.datasets.reading import read_cases
from chidu.errors import BudgetError, ChiduError
from chidu.generate.corpus import read_corpus
from chidu.runner.plan import open_source
from chidu.text.words import language_of

PRICES = {"input_price": 1000, "output_price": 1000, "currency": "CNY"}


@pytest.fixture
def docs():
    english = "## Kettle K{0}\nKettle K{0} has a warranty of 1{0}7 days. A spare lid for K{0} costs 2{0}9 dollars.\n"
    chinese = "## 风扇 F{0}\n风扇 F{0} 的保修期是 3{0}7 天。风扇 F{0} 的遥控器售价 4{0}9 元。\n"
    write("docs/kettles.md", "".join(map(english.format, range(20))))
    write("docs/风扇.md", "".join(map(chinese.format, range(6))))
    return "docs"


def dropped(result):
    return sum((Counter(kind["dropped"]) for kind in result.to_dict()["kinds"].values()), Counter())


def test_every_kind_is_written_in_its_sources_language_and_spread_over_the_documents(stand_in, docs):
    result = generate_dataset(docs, judge=stand_in.judge(), cases=12)
    assert Counter(case.tags for case in result.cases) == {
        ("model-written", kind): count
        for kind, count in {"direct": 4, "reworded": 4, "two-chunk": 2, "unanswerable": 2}.items()
    }
    assert Counter((it.group.partition("#")[0], language_of(it.question)) for it in result.cases) == {
        ("kettles.md", "en"): 6,
        ("风扇.md", "zh"): 6,
    }
    for case in result.cases:
        quotes = [case.metadata[key] for key in ("quote", "second_quote") if key in case.metadata]
        assert len(quotes) == {"two-chunk": 2, "unanswerable": 0}.get(case.tags[1], 1)
        assert all(quote in passage for quote, passage in zip(quotes, case.reference_contexts, strict=True))
        assert case.answerable == bool(case.references) == bool(quotes)
    assert result.cost.requests == stand_in.counts["answered"] == 14
    assert check_dataset(result.cases).passed


def test_a_short_chinese_file_gives_three_cases_or_the_reason_for_each_missing(stand_in):
    write("短.md", "退货期限是 7 天。整机的保修期是 12 个月。会员每年的会费是 99 元。")
    done = chidu_json("dataset", "generate", "短.md", "--cases", 3, "-o", "题.xlsx", *stand_in.flags)
    cases = list(read_cases("题.xlsx").cases)
    assert [language_of(case.question) for case in cases] == ["zh"] * 3
    assert done["kinds"]["two-chunk"]["ended_by"] == "no_related_chunks"
    write(
        "bot.py",
        "def answer(question):\n    return {'answer': '7', 'contexts': [{'id': 'own', 'text': '退货期限是 7 天。'}]}",
    )
    metrics = chidu_json("run", "题.xlsx", "--target", "bot.py:answer", *stand_in.flags)["metrics"]
    assert metrics["hit_rate"]["mean"] > 0  # The app's ids are not set against ours.
    assert metrics["correctness"]["low"] is not None

    write("短.md", "退货期限是 7 天。")
    said = repr(generate_dataset("短.md", judge=stand_in.judge(), cases=3, kinds="direct,two-chunk", lang="zh"))
    assert "direct 少 1 个：各片段都写不出" in said
    assert "two-chunk 少 1 个：文档中没有两个相关的片段" in said


def test_relevant_ids_are_those_that_the_app_knows(stand_in, docs):
    shared = "The kettle has a warranty of 17 days."
    chunks = [{"id": "a", "text": shared}, {"id": "b", "text": f"{shared} Lids vary."}, {"id": "c", "text": "Hello."}]
    assert generate_dataset(chunks, judge=stand_in.judge(), cases=1).cases[0].relevant_ids == ("b", "a")

    plain = generate_dataset(docs, judge=stand_in.judge(), cases=3)
    assert [case.relevant_ids for case in plain.cases] == [()] * 3
    assert "3 case(s) have no relevant_ids" in plain.notes[0]
    indexed = generate_dataset(docs, judge=stand_in.judge(), cases=3, save_chunks="chunks.jsonl")
    saved = {chunk.id: chunk.text for chunk in read_corpus("chunks.jsonl").chunks}
    assert all(tuple(map(saved.get, case.relevant_ids)) == case.reference_contexts for case in indexed.cases)


def test_false_quotes_and_faults_are_replaced_and_counted(stand_in, docs):
    stand_in.set(script=["false-quote", "429", "fenced", "apology", "think", "moderated", "truncated", "false-quote"])
    result = generate_dataset(docs, judge=stand_in.judge(), cases=6, kinds=["direct"], concurrency=1)
    assert (len(result.cases), result.finished) == (6, True)
    assert dropped(result) == {"quote_not_found": 2, "request_failed": 1}

    stand_in.set(faults={"false-quote": 1})
    hopeless = generate_dataset(docs, judge=stand_in.judge("liar"), cases=2, kinds="direct", output="none.csv")
    assert dropped(hopeless) == {"quote_not_found": 9}
    assert hopeless.notes == ["direct is 2 short: three tries a case were not enough."]
    assert not Path("none.csv").exists()


def test_failed_requests_exit_with_3_and_are_tried_again(stand_in, docs):
    command = ["dataset", "generate", docs, "--cases", 1, "--name", "set", "--judge-attempts", 1, *stand_in.flags]
    stand_in.set(faults={"apology": 1})
    assert "No usable reply" in chidu_cli(*command, expect=3).stdout
    stand_in.set()
    assert generate_dataset(docs, judge=stand_in.judge(), cases=1, name="set").dataset == "set@1"


def test_a_question_that_another_chunk_answers_or_that_repeats_is_dropped():
    class Scripted(FakeListChatModel):
        def _call(self, messages, *arguments, **options):
            prompt = messages[-1].content
            if "<question>" in prompt:
                return json.dumps({"answerable": "gift wrap" in prompt and "Gift wrapping is free" in prompt})
            return json.dumps({"question": next(questions)})

    questions = iter(["Is gift wrap free?", "Who founded K1?", "who's founded K1", "Who founded K2?"])
    chunks = ["Gift wrapping is free.", *(f"Kettle K{n} is made of steel." for n in range(20))]
    result = generate_dataset(chunks, judge=Scripted(responses=[]), cases=2, kinds="unanswerable", concurrency=1)
    assert [case.question for case in result.cases] == ["Who founded K1?", "Who founded K2?"]
    assert dropped(result) == {"answered_in_documents": 1, "duplicate": 1}


def test_a_kill_loses_only_the_calls_in_flight_and_concurrency_changes_nothing(stand_in, docs):
    whole = generate_dataset(docs, judge=stand_in.judge(), cases=30, concurrency=1, db="other.db")
    stand_in.set(script=[None] * 9 + ["hang"] * 3)
    command = [*CHIDU, "dataset", "generate", docs, "-o", "cases.jsonl", "--concurrency", "3", *stand_in.flags]
    with subprocess.Popen(command) as process:
        try:
            wait_until(lambda: stand_in.counts["fault hang"] == 3)
        finally:
            process.kill()
    stand_in.set()
    resumed = generate_dataset(docs, judge=stand_in.judge(), output="cases.jsonl", concurrency=16)
    assert stand_in.counts["requests"] == whole.cost.requests - 9
    assert resumed.total_cost.requests == whole.cost.requests
    assert list(read_cases("cases.jsonl").cases) == whole.cases


def test_a_budget_spans_attempts_and_keeps_what_it_bought(stand_in, docs):
    def generate(budget, **options):
        judge = stand_in.judge(**PRICES)
        return generate_dataset(docs, judge=judge, cases=12, budget=budget, output="docs/cases.csv", **options)

    def spent():
        return (stand_in.counts["input_tokens"] + stand_in.counts["output_tokens"]) / 1000

    with pytest.raises(BudgetError, match=r"(?s)Raise --budget.* of 12 case.*CNY"):
        generate(2.5, concurrency=1)
    paid = stand_in.counts["answered"]
    assert 0 < len(list(read_cases("docs/cases.csv").cases)) <= paid < 12
    with pytest.raises(BudgetError):
        generate(2.5, concurrency=1)
    assert stand_in.counts["answered"] == paid
    # Requests at once come in any order, so a cheaper one may still fit before the dear one stops the rest.
    with pytest.raises(BudgetError):
        generate(2.5)
    assert spent() <= 2.5
    result = generate(100)
    assert (len(result.cases), result.unread, stand_in.counts["answered_twice"]) == (12, {}, 0)
    assert result.total_cost.money == pytest.approx(spent())


def test_what_a_person_has_edited_is_kept_until_told(stand_in, docs):
    def generate(cases, **options):
        return generate_dataset(docs, judge=stand_in.judge(), cases=cases, **options)

    generate(2, output="cases.csv", name="set")
    more = generate(3, output="cases.csv", name="set")
    assert (more.dataset, more.cost.requests, more.cost.reused) == ("set@2", 1, 2)
    edited = write("cases.csv", "question\nMine?\n")
    chidu_cli("dataset", "import", edited, "--name", "set")
    for place in ({"output": edited}, {"name": "set"}):
        with pytest.raises(ChiduError, match="--replace"):
            generate(4, **place)
    assert (Path(edited).read_text(), stand_in.counts["requests"]) == ("question\nMine?\n", 3)
    assert generate(3, output=edited, replace=True, fresh=True).cost.requests == 3
    assert len(list(read_cases(edited).cases)) == 3


@pytest.mark.parametrize("place", [{"output": "cases.jsonl"}, {"name": "set"}])
def test_generated_cases_are_not_lost_until_told(stand_in, docs, place):
    def generate(**options):
        usual = {"documents": docs, "judge": stand_in.judge(**PRICES), "cases": 2, "kinds": "direct"}
        return generate_dataset(**usual | {"concurrency": 1, "save_chunks": "chunks.jsonl"} | place | options)

    stand_in.set(script=["false-quote"])
    first = generate()
    for cause, change in {
        "other documents": {"documents": "docs/风扇.md"},
        "another model": {"judge": stand_in.judge("other")},
        "other --kinds": {"kinds": "reworded"},
        "--fresh": {"fresh": True},
        "more than the 1": {"cases": 1},
        "without --save-chunks": {"save_chunks": None},
        "just these chunks": {"documents": "docs/风扇.md", "output": "other.csv", "name": None},
    }.items():
        with pytest.raises(ChiduError, match=f"{cause}.*--replace"):
            generate(**change)
    assert stand_in.counts["requests"] == 3

    generate(fresh=True, output=None, name=None)  # Now the stored replies give other cases.
    with pytest.raises(ChiduError, match=r"left as it was.*lack 1 of its 2.*--replace"):
        generate()
    assert list(open_source(*place.values(), RunConfig()).cases.cases) == first.cases
    assert generate(replace=True).cost.requests == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"judge": None}, "takes an LLM.*ollama/MODEL"),
        ({"judge": "rules"}, "takes an LLM"),
        ({"cases": 0}, "cases must be"),
        ({"kinds": "direct,hard"}, "--kinds takes"),
        ({"output": "cases.pdf"}, "extension"),
        ({"output": "nowhere/cases.csv"}, "folder exists"),
        ({"name": "set@2"}, "cannot end in @NUMBER"),
        ({"budget": 1}, "--input-price"),
    ],
)
def test_bad_usage_is_refused_before_any_request(stand_in, docs, options, message):
    with pytest.raises(ChiduError, match=message):
        generate_dataset(docs, **{"judge": stand_in.judge(), **options})
    assert not stand_in.counts["requests"]


def test_a_real_server_takes_the_schema(llama_server):
    """The model is far too small for its questions to mean anything."""
    limit = {"max_tokens": 40}
    judge = chidu.LLMJudge("llama.cpp/tiny", base_url=llama_server, api_key="test", attempts=1, extra_body=limit)
    result = generate_dataset(["The kettle has a warranty of 17 days."], judge=judge, cases=1, kinds="unanswerable")
    assert result.cases or dropped(result)
    assert result.cost.input_tokens > 100
    assert not result.cost.estimated
    assert "rejected" not in "".join(result.notes)

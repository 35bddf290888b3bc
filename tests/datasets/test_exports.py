"""Other tools' files. The cases are model-written."""

import csv
import json
import re
import shlex
from pathlib import Path

import pytest
from support import chidu_cli

import chidu
from chidu.datasets.reading import read_cases
from chidu.datasets.writing import write_cases

PASSAGE = "The ferry leaves at six."
ASKED = {"id": "f1", "question": "When does it leave?", "answers": [{"text": "at six", "answer_start": 17}] * 2}
IMPOSSIBLE = {"id": "f2", "question": "Who steers?", "answers": [], "is_impossible": True, "plausible_answers": []}
ARTICLE = {"title": "Ferry", "paragraphs": [{"context": PASSAGE, "qas": [ASKED, IMPOSSIBLE]}]}
FLAT = [
    {"id": it["id"], "title": "Ferry", "context": PASSAGE, "question": it["question"], "answers": answers}
    for it, answers in ((ASKED, {"text": ["at six"], "answer_start": [17]}), (IMPOSSIBLE, {"text": []}))
]
CHAT = [{"role": "user", "content": "几点开船？"}, {"role": "assistant", "content": "<think>查表</think>六点"}]


def saved(name, rows):
    with Path(name).open("w", encoding="utf-8", newline="") as file:
        if name.endswith(".csv"):
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(rows)
        else:
            file.writelines(json.dumps(it) + "\n" for it in (rows if name.endswith("l") else [rows]))
    return name


def flag_in(message):
    return dict([shlex.split(re.search(r"--column ([^,]+)", message)[1])[0].split("=")])


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("dev.json", {"version": "v2.0", "data": [ARTICLE]}),
        ("articles.jsonl", [ARTICLE]),
        ("mrqa.jsonl", [{"header": {"split": "dev"}}, ARTICLE["paragraphs"][0]]),
        ("flat.jsonl", FLAT),
        ("flat.csv", FLAT),
    ],
)
def test_squads_paragraph_is_the_expected_evidence(read, name, rows):
    first, second = read(saved(name, rows), reference_match="all")
    assert (first.id, first.references, first.reference_match) == ("f1", ("at six",), "any")
    assert (first.contexts, first.reference_contexts) == (None, (PASSAGE,))
    assert (first.answerable, second.answerable, second.references) == (True, False, ())
    assert first.group == second.group is not None


def test_cmrcs_first_form(read):
    qas = [{"query_id": "Q0", "query_text": "几点开船？", "answers": ["六点", 6]}]
    (case,) = read(
        saved("cmrc.json", [{"context_id": "C0", "context_text": "渡轮六点开。", "title": "渡轮", "qas": qas}])
    )
    assert (case.id, case.question, case.references) == ("Q0", "几点开船？", ("六点", "6"))


@pytest.fixture
def beir(save):
    Path("boats/qrels").mkdir(parents=True)
    saved("boats/queries.jsonl", [{"_id": it, "text": f"Query {it}", "metadata": {}} for it in ("1", "2", "3", "04")])
    save("boats/qrels/test.tsv", "query-id\tcorpus-id\tscore\n1\td,1\t1\n1\td2\t0\n2\td2\t0\n04\t007\t2\n")
    save("boats/qrels/dev.tsv", "3 0 d9 1\n")


@pytest.mark.parametrize("path", ["boats", "boats/queries.jsonl", "boats/qrels/test.tsv"])
def test_beirs_judged_queries(beir, read, notes, path):
    assert [(it.id, it.question, it.relevant_ids) for it in read(path)] == [
        ("1", "Query 1", ("d,1",)),
        ("04", "Query 04", ("007",)),
    ]
    assert "no relevant document" in notes(path)


def test_a_beir_folder_runs_and_another_split_can_be_named(beir, read, refusal, save):
    report = chidu.evaluate("boats", lambda question: [{"id": "007", "text": "x"}], judge="rules", metrics="mrr")
    assert report.metrics["mrr"].mean == 0.5
    assert [it.relevant_ids for it in read("boats/qrels/dev.tsv")] == [("d9",)]
    assert read(save("boats/qrels/train.tsv", "corpus-id\tquery-id\tscore\n2\t1\t1\n"))[0].relevant_ids == ("2",)
    assert "lacks, such as '9'" in refusal(save("boats/qrels/train.tsv", "9\td1\t1\n"))
    assert "line 2" in refusal(save("boats/qrels/train.tsv", "1\td1\t1\n1\td2\n"))


def test_llamaindex(read):
    pairs = {"queries": {"a": "When?"}, "corpus": {"n1": PASSAGE}, "relevant_docs": {"a": ["n1"]}, "mode": "text"}
    (case,) = read(saved("pairs.json", pairs))
    assert (case.id, case.relevant_ids, case.reference_contexts, case.contexts) == ("a", ("n1",), (PASSAGE,), None)
    by = {"model_name": "", "type": "ai"}
    example = {"query": "When?", "query_by": by, "reference_contexts": [PASSAGE], "reference_answer": "Six"}
    (case,) = read(saved("rag.json", {"examples": [example | {"reference_answer_by": by}]}))
    assert (case.question, case.references, case.reference_contexts) == ("When?", ("Six",), (PASSAGE,))


@pytest.mark.parametrize("name", ["items.csv", "items.json", "items.jsonl"])
@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"question": "When, then?", "user_id": "u1"}, {"answer": "Six", "page": 2}),
        ("When, then?", "Six"),
        ({"args": ["When, then?"], "kwargs": {}}, {"role": "assistant", "content": "Six"}),
        ([{"role": "system", "content": "Be brief."}, {"role": "user", "content": "When, then?"}], {"text": "Six"}),
    ],
)
def test_langfuses_items(read, name, given, expected):
    cell = json.dumps if name.endswith(".csv") else lambda it: it
    item = {"id": "i1", "status": "ACTIVE", "input": cell(given), "expectedOutput": cell(expected), "sourceTraceId": ""}
    (case,) = read(saved(name, [item] if name.endswith("l") else [item, item | {"status": "ARCHIVED"}]))
    assert (case.id, case.question, case.references) == ("i1", "When, then?", ("Six",))


def test_langfuses_traces_hold_an_apps_output():
    output = json.dumps({"answer": "Six", "contexts": [PASSAGE]})
    trace = {"id": "t", "timestamp": "2026-01-02", "bookmarked": False, "input": '{"query": "When?"}', "output": output}
    cases = read_cases(saved("traces.csv", [trace, trace | {"input": ""}]))
    assert [(it.question, it.answer, it.contexts[0].text) for it in cases.cases] == [("When?", "Six", PASSAGE)]
    assert not cases.answers_may_be_references


def test_json_that_is_the_question_or_the_answer_stays(read):
    (case,) = read([{"input": '{"a": "1"}', "expected_output": '{"answer": "x"}'}])
    assert (case.question, case.references) == ('{"a": "1"}', ('{"answer": "x"}',))


@pytest.mark.parametrize("name", ["turns.jsonl", "turns.csv"])
def test_ragass_multi_turn_samples(read, name):
    call = {"name": "book", "args": {"seats": 2}}
    said = [{"type": "human", "content": "Two seats"}, {"type": "ai", "content": "", "tool_calls": [call]}]
    said += [{"type": "tool", "content": "ok"}, {"type": "ai", "content": "Booked.", "metadata": None}]
    (case,) = read(saved(name, [{"user_input": said, "reference_tool_calls": [call]}]))
    assert (case.question, case.answer) == ("Two seats", "Booked.")
    assert list(map(str, case.tool_calls)) == list(map(str, case.expected_tools)) == ["book(seats=2)"]


def test_deepevals_sources_and_arguments(read):
    chunks = "deepeval_source=a.md,deepeval_context=One,\ntwo|plain"
    calls = [{"name": "book", "type": "FUNCTION", "inputParameters": {"seats": 2}}]
    (case,) = read([{"input": "When?", "retrieval_context": chunks, "expected_tools": calls}])
    assert [(it.id, it.text) for it in case.contexts] == [("a.md", "One,\ntwo"), (None, "plain")]
    assert case.expected_tools[0].arguments == {"seats": 2}


@pytest.mark.parametrize(
    ("reference", "answerable", "placeholder"),
    [
        ("The answer to given question is not present in context", False, None),
        ("给定问题的答案不在上下文中。", False, None),
        ("nan", True, "missing"),
        ("NaN", True, None),
    ],
)
def test_ragass_stock_references(read, reference, answerable, placeholder):
    (case,) = read([{"question": "Who?", "ground_truth": reference}])
    assert (case.answerable, case.placeholder) == (answerable, placeholder)


def test_thinking_is_no_part_of_a_reference(read):
    (case,) = read([{"question": "When?", "reference": ["<think>Five?</think>Six", "</think>"]}])
    assert case.references == ("Six", "</think>")


def run(data, **options):
    report = chidu.evaluate(data, lambda question: "九点", judge="rules", **options)
    return report.metrics.get("correctness"), " ".join(it.en for it in report._run.info.notes)


@pytest.mark.parametrize(
    ("row", "column"),
    [
        ({"system": "简短", "query": "几点开船？", "response": "六点"}, "response"),
        ({"messages": CHAT[:1], "response": "六点"}, "response"),
        ({"messages": CHAT}, "messages"),
        ({"conversations": [{"from": "human", "value": "几点开船？"}, {"from": "gpt", "value": "六点"}]}, "messages"),
        ({"instruction": "几点开船？", "input": "", "output": "六点"}, "output"),
    ],
)
def test_answers_in_these_shapes_are_the_references(row, column):
    cases = read_cases(saved("qa.jsonl", [row]))
    assert [(it.question, it.answer) for it in cases.cases] == [("几点开船？", "六点")]
    assert [it.references for it in cases.with_references()] == [("六点",)]
    correctness, said = run("qa.jsonl")
    assert correctness.mean == 0
    assert f"column '{column}' are used as the references" in said


@pytest.mark.parametrize(
    "row",
    [
        {"user_input": "几点开船？", "response": "六点", "retrieved_contexts": ["六点开船。"]},
        {"问题": "几点开船？", "实际 回答": "六点"},
        {"input": "几点开船？", "actual_output": "六点", "expected_output": None},
        {"messages": CHAT, "latency": 2},
    ],
)
def test_old_output_is_named_with_a_flag_that_works(row):
    correctness, said = run(saved("old.jsonl", [row]))
    assert correctness is None
    assert run("old.jsonl", columns=flag_in(said[said.index("No case has") :]))[0].mean == 0


@pytest.mark.parametrize(
    "row",
    [
        {"input": {"topic": "When?", "tone": "dry"}, "expectedOutput": "Six", "sourceTraceId": None},
        {"question": {"en": "When?", "zh": "几点？"}, "reference": "Six"},
        {"question": "When?", "reference": {"value": "Six"}},
        {"query": "When?", "input": "x", "reference": "Six"},
    ],
)
@pytest.mark.parametrize("copies", [1, 2])
def test_the_flag_in_a_refusal_works(read, refusal, row, copies):
    name = saved("odd.jsonl", [row] * copies)
    case = read(name, columns=flag_in(refusal(name)))[0]
    assert (case.question, case.references) == ("When?", ("Six",))


@pytest.mark.parametrize("name", ["deep.jsonl", "deep.csv"])
def test_a_path_reaches_inside_a_column(read, refusal, name):
    saved(name, [{"payload": {"ask": ["When?"], "want": "Six"}}])
    assert "'payload.ask.0', 'payload.want'" in refusal(name)
    (case,) = read(name, columns={"question": "payload.ask.0", "reference": "payload.want"})
    assert (case.question, case.references) == ("When?", ("Six",))


@pytest.mark.parametrize("name", ["lists.jsonl", "lists.csv"])
def test_lists_in_an_answer_column_are_references(read, name):
    answers = (["a", "b"], [["a", "b"]], [["a", "b"], "c"])
    cases = read(saved(name, [{"query": f"{n}?", "answer": it} for n, it in enumerate(answers)]), reference_match="all")
    assert [(it.references, it.reference_match, it.reference_aliases, it.answer) for it in cases] == [
        (("a", "b"), "all", {}, None),
        (("a", "b"), "any", {}, None),
        (("a", "c"), "all", {"a": ("b",)}, None),
    ]


def test_a_rows_own_match_outranks_the_option(read, refusal):
    rows = [{"问题": it or "空", "参考答案": '["甲", "乙"]', "参考答案匹配方式": it} for it in ("任一", "全部", "")]
    assert [it.reference_match for it in read(saved("parts.csv", rows))] == ["any", "all", "any"]
    assert "expected any or all but found 'most'" in refusal("parts.csv", reference_match="most")
    Path("chidu.toml").write_text('dataset = "other.csv"\nreference_match = "all"\n')
    chidu_cli("dataset", "import", "parts.csv")
    chidu_cli("dataset", "export", "parts", "out.jsonl")
    assert [it.reference_match for it in read("out.jsonl")] == ["any", "all", "all"]
    with pytest.raises(chidu.ChiduError, match="--reference-match can apply only to files"):
        chidu.check_dataset("parts", reference_match="all")


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx", ".json", ".jsonl", ".yaml"])
def test_parts_and_assertions_read_back_the_same(read, suffix):
    members = [{"type": "contains", "value": " {{or}} ", "weight": 2}, {"type": "equals", "value": {"a": [1.5]}}]
    rows = [
        {"question": "Parts?", "reference": [["a", "b"], "c"], "assertions": [{"type": "not-is-json"}]},
        {"question": "Any?", "reference": ["a", "b"], "metadata": {"assertions": "ask Li", "__expected2": "x"}},
        {"question": "Set?", "assertions": [{"type": "assert-set", "threshold": 0.5, "assert": members}]},
    ]
    write_cases(read_cases(rows), f"out{suffix}")
    assert read(f"out{suffix}", reference_match="all") == read(rows)
    assert read(rows)[2].assertions[0].members[0].value == " {{or}} "

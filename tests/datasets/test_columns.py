import pandas as pd
import pytest

from chidu.datasets.reading import read_cases
from chidu.models.case import Context


@pytest.mark.parametrize(
    "names",
    [
        ("问题", "标准答案", "实际回答", "上下文"),
        ("問題", "參考答案", "實際回答", "檢索結果"),
        ("question", "ground_truth", "answer", "contexts"),
        ("user_input", "reference", "response", "retrieved_contexts"),
        ("input", "expectedOutput", "actualOutput", "retrievalContext"),
        ("Query", "Expected", "Model Answer", "context"),
        ("inputs.question", "reference.answer", "outputs.answer", "outputs.contexts"),
        ("inputs.text", "reference.gold_label", "outputs.output", "contexts"),
    ],
)
def test_usual_names(read, names):
    (case,) = read([dict(zip(names, ["Why?", "Right", "Given", ["Chunk"]], strict=True))])
    assert (case.question, case.references, case.answer) == ("Why?", ("Right",), "Given")
    assert (case.contexts, case.metadata) == ((Context(text="Chunk"),), {})


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        (["答案"], True),
        (["Answer"], True),
        (["实际回答"], False),
        (["response"], False),
        (["answer", "gt"], False),
        ([], False),
    ],
)
def test_whether_answers_may_be_references(columns, expected):
    assert read_cases([{"question": "Why?"} | dict.fromkeys(columns, "x")]).answers_may_be_references is expected


def test_a_neutral_answer_beside_the_apps_is_the_reference_in_every_row(read, notes):
    rows = [{"问题": "甲？", "答案": "一"}, {"问题": "乙？", "答案": "二", "实际回答": "三"}]
    assert [(case.references, case.answer) for case in read(rows)] == [(("一",), None), (("二",), "三")]
    assert "read as the reference" in notes(rows)


def test_rivals_are_refused_unless_settled(read, notes, refusal):
    rows = [{"问题": "Why?", "标准答案": "one", "参考答案": "two"}]
    assert "'标准答案', '参考答案'" in refusal(rows)
    assert "--column reference=" in refusal(rows)
    (case,) = read(rows, columns={"reference": "参考答案"})
    assert (case.references, case.metadata) == (("two",), {"标准答案": "one"})
    rows = [{"question": "Why?", "prompt": "Be brief"}]
    assert read(rows)[0].question == "Why?"
    assert "'prompt' is kept as metadata" in notes(rows)


def test_rows_may_use_different_names_for_one_field(read):
    cases = read([{"question": "A?", "reference": "1"}, {"Query": "B?", "expected": "2"}])
    assert [(case.question, case.references) for case in cases] == [("A?", ("1",)), ("B?", ("2",))]


def test_a_mapping_beats_aliases_and_finds_the_header(read, refusal, save):
    path = save("a.csv", "标题\n客户提问;question\n怎么退货;other\n")
    (case,) = read(path, columns={"question": "客户提问"})
    assert (case.question, case.metadata) == ("怎么退货", {"question": "other"})
    assert "'客户提问', 'question'" in refusal(path, columns={"reference": "nowhere"})
    assert "relevant_ids" in refusal(path, columns={"colour": "question"})
    assert "only once" in refusal(path, columns={"question": "客户提问", "answer": "客户提问"})


def test_unknown_columns_are_metadata_and_a_running_number_is_no_id(read):
    extra = {"序号": 1, "source": "faq", "category": "售后", "label": False, "lang": "zh"}
    (case,) = read([{"问题": "保修多久？", "metadata": {"source": "other"}} | extra])
    assert case.metadata == extra | {"metadata.source": "other"}
    assert case.id == read([{"question": "保修多久？"}])[0].id


def test_deepeval_context_is_gold_and_bars_join_chunks(read):
    (case,) = read([{"input": "Why?", "actual_output": "So", "context": "g1|g2", "retrieval_context": "r1|r2"}])
    assert (case.reference_contexts, [chunk.text for chunk in case.contexts]) == (("g1", "g2"), ["r1", "r2"])
    assert read([{"input": "Why?", "expected_output": "So", "context": ["gold"]}])[0].contexts is None
    assert len(read([{"question": "Why?", "context": "a|b"}])[0].contexts) == 1


def test_a_markdown_table_is_not_split_on_bars(read, notes):
    table = "| plan | fee |\n|---|---|\n| basic | 5 |"
    rows = [{"input": "Fee?", "retrieval_context": table}]
    assert read(rows)[0].contexts == (Context(text=table),)
    assert "Markdown table" in notes(rows)


@pytest.mark.parametrize(("asked", "expected"), [("question", "answer"), ("text", "label")])
def test_the_outputs_of_a_langsmith_example_are_the_reference(read, asked, expected):
    example = {"inputs": {asked: "Why?"}, "outputs": {expected: "Right"}, "metadata": {"split": "test"}}
    pd.DataFrame([example]).to_csv("a.csv", index=False)
    for source in (example, [example], "a.csv"):
        (case,) = read(source)
        assert (case.question, case.references, case.answer) == ("Why?", ("Right",), None)
        assert case.metadata == {"split": "test"}


def test_langsmith_results_keep_the_examples_id():
    row = {"inputs.q": "Why?", "outputs.output": "So", "execution_time": 0.5, "example_id": "e1", "id": "run1"}
    case_set = read_cases(pd.DataFrame([row]))
    assert [(case.id, case.answer) for case in case_set.cases] == [("e1", "So")]
    assert not case_set.answers_may_be_references


@pytest.mark.parametrize("heading", ["Customer Question", "User's question (EN)", "Question text", "客户的提问"])
def test_a_heading_that_sounds_like_a_question_is_the_last_resort(read, notes, heading):
    rows = [{heading: "Why?", "Question type": "open", "reference": "So."}]
    assert read(rows)[0].question == "Why?"
    assert "is read as the question" in notes(rows)
    assert read([rows[0] | {"query": "How?"}])[0].question == "How?"
    assert read([{heading: "Why?", "response": "So.", "contexts": ["So."]}])[0].question == ""


def test_two_such_headings_are_not_guessed_between(refusal):
    assert "--column question=" in refusal([{"Customer Question": "Why?", "Original Question": "Warum?"}])


@pytest.mark.parametrize(
    ("heading", "choice"), [("Product Category", "'tags=Product Category'"), ("业务模块", "'tags=业务模块'")]
)
def test_a_column_of_categories_gets_a_hint_and_stays_metadata(read, notes, heading, choice):
    rows = [{"question": "Why?", "reference": "So.", heading: "a"}]
    assert notes(rows).endswith(f"--column {choice}")
    assert read(rows)[0].metadata == {heading: "a"}
    assert not notes(rows, columns={"tags": heading})


@pytest.mark.parametrize("heading", ["序号", "#", "No.", "id"])
def test_rows_that_hold_only_their_number_are_skipped(read, notes, refusal, save, heading):
    path = save("a.csv", f"{heading},question,reference\n1,Why?,So.\n2,,\n3,How?,Thus.\n4, ,\n")
    assert [case.question for case in read(path)] == ["Why?", "How?"]
    assert "(2), as a row with nothing but a number or an id: row 3 '2'; row 5 '4'" in notes(path)
    assert "row 3: there is no question" in refusal(
        save("a.csv", f"{heading},question,reference\n1,Why?,So.\n2,,Thus.\n")
    )
    assert "no row has a question" in refusal(save("a.csv", f"{heading},question\n1,\n"))

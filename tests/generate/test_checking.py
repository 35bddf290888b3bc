import numpy as np
import pytest
from support import LiteralJudge, chidu_cli, chidu_json, numbered_cases, run_of, write, write_rows

import chidu
from chidu.analysis import dataset_check, duplicates
from chidu.api.datasets import check_dataset
from chidu.errors import DatasetError
from chidu.models.case import Case
from chidu.stats.paired import ALPHA, cases_to_detect, detectable_change, paired_test


def found(data, **options):
    return [(it["kind"], it["fault"], *it["ids"]) for it in check_dataset(data, **options).to_records()]


def kinds(*cases):
    return [it.kind for it in dataset_check.repeats([Case(id=str(n), **case) for n, case in enumerate(cases)])]


@pytest.mark.parametrize(
    ("one", "other", "kind"),
    [
        ("How long is the warranty?", "how long is the  warranty", "duplicate"),
        ("Ｘ１ 保修多久？", "x1保修多久?", "duplicate"),
        ("退货期限是多久？", "请问，退货的期限是多长时间呢", "near_duplicate"),
        ("7天内可以退货吗", "七天内可以退货吗？", "near_duplicate"),
        (
            "What is the refund window for online orders?",
            "What's the refund window for orders online?",
            "near_duplicate",
        ),
        ("How do I reset my password?", "Please tell me how to reset a password.", "near_duplicate"),
        ("What does model 12 cost?", "What does model 13 cost?", None),
        ("What is in Plan A?", "What is in the plan?", None),
        ("Where does Williams work?", "Where does William work?", None),
        ("李明的电话是多少", "李明华的电话是多少", None),
        ("Who founded Acme?", "When was Acme founded?", None),
        ("Can I return it?", "Can't I return it?", None),
        ("What is C++?", "What is C#?", None),
        ("What is 2 - 3?", "What is 3 - 2?", None),
        ("Is there a flight from Leeds to Rome?", "Is there a flight from Rome to Leeds?", None),
        ("张三是李四的上级吗", "李四是张三的上级吗", None),
    ],
)
def test_questions_are_the_same_alike_or_different(one, other, kind):
    assert kinds({"question": one}, {"question": other}) == [kind] * bool(kind)


@pytest.mark.parametrize(
    ("question", "one", "other", "conflict"),
    [
        ("年假有几天？", ["15 天"], ["十五天"], False),
        ("年假有几天？", ["15 天"], ["员工每年有十五天年假。"], False),
        ("年假有几天？", ["15 天"], ["十天"], True),
        ("年假有几天？", ["15 天", "三周"], ["三周"], False),
        ("How long is the warranty?", ["12 months"], ["One year."], False),
        ("How long is the warranty?", ["12 months"], ["12 days"], True),
        ("Where is it made?", ["Leeds"], ["It is made in Leeds."], False),
        ("What is the fee?", ["5%"], ["5"], True),
        ("手续费是百分之几？", ["5%"], ["5"], False),
        ("手续费是多少？", ["5%"], ["百分之五"], False),
        ("总部在哪里？", ["北京"], ["南京"], True),
        ("可以退货吗？", ["可以"], ["是的，可以退货。"], False),
        ("可以退货吗？", ["7天内可以退货"], ["7天内禁止退货"], True),
        ("Is it free?", ["Yes"], ["No, it costs 5 dollars."], True),
        ("Is it free?", ["No"], ["It is not free."], False),
    ],
)
def test_references_conflict_by_meaning(question, one, other, conflict):
    expected = ["conflict" if conflict else "duplicate"]
    assert kinds(*({"question": question, "references": it} for it in (one, other))) == expected
    assert kinds(*({"question": question, "references": it} for it in (other, one))) == expected


def test_what_else_makes_two_cases_the_same_or_not():
    asked = {"question": "How much is it?", "references": ["5 dollars"]}
    dearer = asked | {"references": ["9 dollars"]}
    assert kinds(asked, {"question": asked["question"], "answerable": False}) == ["conflict"]
    assert (
        kinds(asked, dearer | {"history": [{"role": "user", "content": "The lid."}]}, dearer | {"script": ["Hi"]}) == []
    )
    assert kinds(asked | {"answer": "5"}, asked | {"answer": "6"}) == ["near_duplicate"]
    assert kinds(asked, dearer | {"question": "How much is it exactly?"}) == []  # No content word to go by.
    assert kinds(asked | {"question": "Lid price?"}, dearer | {"question": "The lid's price?"}) == ["near_conflict"]


def test_similar_questions_are_not_compared_pair_by_pair(monkeypatch):
    comparisons = []
    monkeypatch.setattr(duplicates, "_one_phrase_moved", lambda *pair: comparisons.append(pair))
    random, words = np.random.default_rng(0), ["red", "green", "blue", "pink", "grey", "gold", "tan", "teal"]
    assert kinds(*({"question": f"What does model {n} cost?"} for n in range(1000))) == comparisons == []
    kinds(*({"question": " ".join(random.permutation(words))} for _ in range(1000)))
    assert 0 < len(comparisons) <= 20 * 1000


def test_a_missing_reference_is_a_fault_only_where_one_is_needed():
    agents = [{"goal": "Refund it."}, {"expected_tools": ()}, {"forbidden_tools": ["refund"]}, {"answerable": False}]
    cases = [Case(id=str(n), question="Q", **it) for n, it in enumerate([{}, {"references": ["A"]}, *agents])]
    assert [(it.kind, it.is_fault, it.cases[0].id) for it in dataset_check.missing_fields(cases)] == [
        ("no_reference", True, "0")
    ]
    assert found([{"id": "1", "question": "Why?"}]) == [("no_reference", False, "1")]
    assert found([{"question": "Why?", "answer": "So."}]) == []


def test_blank_questions_and_repeated_ids_are_listed_with_the_rest():
    file = write("cases.csv", "id,question,reference\n1,Who?,A\n2,,B\n1,Why?,C\n,,D\n5,When?,\n")
    assert found(file) == [
        ("blank_question", True, "2"),
        ("blank_question", True, "row 5"),
        ("repeated_id", True, "1", "1~2"),
        ("no_reference", True, "5"),
    ]
    assert "4 fault(s) in 5 case(s)" in repr(check_dataset(file))
    with pytest.raises(DatasetError, match="row 3: there is no question"):
        chidu.evaluate(file, str, judge="rules")
    with pytest.raises(DatasetError, match="no row has a question"):
        check_dataset(write("cases.csv", "question,reference\n,A\n"))


def test_an_unanswerable_case_may_have_only_a_refusal_for_a_reference():
    references = ["Two years.", "I don't know.", "抱歉，文档中没有相关信息。", "N/A"]
    cases = [
        case | {"reference": it, "answerable": False} for case, it in zip(numbered_cases(4), references, strict=True)
    ]
    assert found(cases) == [("unanswerable_with_answer", False, "0")]


def test_an_apps_error_is_not_held_against_the_case():
    def app(question):
        return "Nothing." if "0" in question else 1 / 0

    chidu.evaluate(numbered_cases(2), app, judge=LiteralJudge())
    assert found(numbered_cases(2)) == [("never_passed", False, "0")]


def test_a_change_is_not_said_to_rest_on_fewer_flips_than_it_needs():
    small, large = (" ".join(repr(check_dataset(numbered_cases(size))).split()) for size in (12, 100))
    assert ("going the same way" in small, "This assumes that 20%" in small) == (True, False)
    assert ("going the same way" in large, "This assumes that 20%" in large) == (False, True)


def test_relevant_ids_are_checked_against_what_there_is():
    cases = [case | {"relevant_ids": [f"c{n}"]} for n, case in enumerate(numbered_cases(2))]
    assert "were not checked" in check_dataset(cases).notes[0]
    assert found(cases, chunks=write_rows("chunks.jsonl", [{"id": "c0", "text": "A"}])) == [("unknown_id", True, "1")]
    with pytest.raises(DatasetError, match="No chunk has an id"):
        check_dataset(cases, chunks=["A"])
    run_of("run", {0, 1}, size=2, extra=lambda n: {"contexts": [{"id": "c1", "text": "A"}]})
    assert found(cases) == [("unseen_id", False, "0")]


def test_never_passed_counts_only_runs_that_scored_the_same_case():
    def unjudged(kind, request):
        return request.question == "What is item 17?"

    run_of("first", range(12), judge=LiteralJudge(unjudged))
    run_of("second", range(2, 16), judge=LiteralJudge(unjudged))
    run_of("lenient", [], metrics=["answer_rate"], judge=LiteralJudge(unjudged))
    cases = numbered_cases(21)[::-1]
    cases[1]["question"] = "What is the last item?"
    result = check_dataset(cases).to_dict()
    assert [(it["kind"], it["ids"], it["details"]) for it in result["problems"]] == [
        ("never_passed", [name], ["second", "first"]) for name in ("18", "16")
    ]
    assert (result["passed"], result["sensitivity"]["disagreement"]) == (True, 6 / 18)


@pytest.mark.parametrize(
    ("size", "disagreement", "group_size"), [(30, 0.2, 1), (200, 0.2, 1), (100, 0, 1), (120, 0.5, 3)]
)
def test_the_detectable_change_is_caught_four_times_in_five(size, disagreement, group_size):
    change, random = detectable_change(size // group_size, disagreement), np.random.default_rng(0)
    flipping, groups = max(change, disagreement), [n // group_size for n in range(size)]
    chances = [(flipping + change) / 2, (flipping - change) / 2, 1 - flipping]
    draws = random.choice([1, -1, 0], (1000, size // group_size), p=chances).repeat(group_size, axis=1)
    caught = [paired_test(draw, groups).p < ALPHA for draw in draws.tolist()]
    assert np.mean(caught) == pytest.approx(0.8, abs=0.035)


def test_six_flips_groups_and_the_textbook_size():
    assert detectable_change(5, 0) is None
    assert detectable_change(6, 0) == pytest.approx(0.8 ** (1 / 6), abs=0.001)
    assert 969 < cases_to_detect(0.03, 1 / 9) < 969 * 1.1  # The exact test needs a few more than the normal one.
    grouped = [case | {"group": str(n // 3)} for n, case in enumerate(numbered_cases(120))]
    assert check_dataset(grouped).detectable_change == detectable_change(40, 0.2)
    assert "is worth 1" in repr(check_dataset([case | {"group": "all"} for case in grouped]))


def test_the_command_exits_with_1_for_faults_and_0_for_advice():
    cases = [{"id": "1", "question": "年假有几天？", "reference": "15 天", "tags": ["model-written"]}]
    chidu_cli("dataset", "import", write_rows("cases.jsonl", cases), "--name", "set")
    assert [it["kind"] for it in chidu_json("dataset", "check", "set")["problems"]] == ["unreviewed"]
    write_rows("cases.jsonl", [*cases, cases[0] | {"id": "2", "reference": "十天"}])
    said = chidu_cli("dataset", "check", "cases.jsonl", "--lang", "zh", "--report", "check.xml", expect=1).stdout
    assert "参考答案冲突" in said
    assert "年假有几天？ → 十天" in said


def test_placeholders_are_pointed_out_by_the_check_and_by_a_run():
    notes = ["暂无标准答案", "N/A", "待补充", "TBD", "-", "（待定）", "To be confirmed."]
    answers = ["无", "None", "No", "Na", "-5", "+", "待发货", "The date is TBD"]
    rows = [
        {"序号": number, "question": f"What is item {number}?", "reference": text, "response": "x"}
        for number, text in enumerate([*notes, *answers], 1)
    ]
    rows.append({"question": "Who?", "reference": "应拒答", "response": "x", "answerable": False})
    found = check_dataset(rows)
    assert [it["kind"] for it in found.to_records()] == ["placeholder"] * len(notes)
    (note,) = chidu.evaluate(rows, judge=LiteralJudge(), metrics=["correctness"]).notes
    assert "7 case(s) looks like a placeholder: “暂无标准答案” (序号 1), “N/A” (序号 2)" in note
    assert "answerable" in note


@pytest.mark.parametrize("column", ["reference", "答案"])
@pytest.mark.parametrize(
    ("note", "values"),
    [
        ("应拒答", [1, 0]),
        ("Should refuse.", [1, 0]),
        ("【无法回答】", [1, 0]),
        ("待补充", [None] * 2),
        ("--", [None] * 2),
    ],
)
def test_an_answer_is_never_graded_against_a_note(column, note, values):
    replies = {"a?": "I don't know.", "b?": "Ten."}
    rows = [{"question": question, column: note} for question in replies]
    report = chidu.evaluate(rows, lambda question: replies[question], judge=LiteralJudge(), metrics=["correctness"])
    assert [it.scores["correctness"].value for it in report] == values
    assert [it.trial.case.references for it in report] == [(note,)] * 2

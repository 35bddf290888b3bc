import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import LiteralJudge, write

import chidu
from chidu.metrics import wording

WORDING = [
    # The answer, the reference; exact match, contains, token F1.
    ("7天内可以退货", "7天内可以退货", [1, 1, 1]),
    ("7天内禁止退货", "7天内可以退货", [0, 0, 5 / 7]),
    ("１５ 天。", "15天", [1, 1, 1]),
    ("退货期限是15天", "5天", [0, 0, 2 / 9]),
    ("十五天", "五天", [0, 0, 0.8]),
    ("The Eiffel Tower!", "eiffel tower", [1, 1, 1]),
    ("category", "cat", [0, 0, 0]),
    ("It costs 1,000.", "1000", [0, 1, 0.5]),
    ("-5", "5", [0, 0, 2 / 3]),
    ("3-5天", "5天", [0, 1, 0.8]),
    (".5mg", "5mg", [0, 0, 0.8]),
    ("5‰", "5", [0, 1, 2 / 3]),
    ("第一，两年", "两年", [0, 1, 2 / 3]),
    ("河北，京津", "北京", [0, 0, 2 / 3]),
    ("北京，上海", "北京、上海", [1, 1, 1]),
    ("三点五元", "五元", [0, 0, 2 / 3]),
    ("100万", "100", [0, 0, 2 / 3]),
    ("1.5", "15", [0, 0, 0]),
    ("C", "C++", [0, 0, 0.5]),
    ("Vitamin A", "Vitamin", [0, 1, 2 / 3]),
    ("答案是B", "A", [0, 0, 0]),
    ("👍", "👎", [0, 0, 0]),
    ("", "anything", [0, 0, 0]),
    ("Paris", ["London", "paris"], [1, 1, 1]),
]


def scores(answers, metric, **columns):
    rows = [{"id": str(n), "question": "Q?", "response": answer, **columns} for n, answer in enumerate(answers)]
    return [next(iter(it.scores.values())) for it in chidu.evaluate(rows, metrics=[metric], judge="rules")]


def test_wording():
    rows = [{"id": str(n), "question": "Q?", "response": it[0], "reference": it[1]} for n, it in enumerate(WORDING)]
    report = chidu.evaluate(rows, metrics=["exact_match", "contains", "token_f1"], judge="rules")
    found = [(it.trial.answer, [score.value for score in it.scores.values()]) for it in report]
    assert found == [(answer, pytest.approx(values)) for answer, _, values in WORDING]


@given(st.text("ab 天五1.,-%", min_size=1).filter(str.strip), st.text("ab 天五1.,-%", min_size=1).filter(str.strip))
def test_a_text_matches_itself_and_overlap_is_symmetric(first, second):
    first, second = wording._Words.of(first), wording._Words.of(second)
    assert wording._f1(first, first) == 1 and wording._holds(first, first)
    assert 0 <= wording._f1(first, second) == wording._f1(second, first) <= 1


def test_a_users_function_keeps_its_name_and_its_scores_when_a_built_in_has_it_too():
    def exact_match(trial):
        return 0.25

    report = chidu.evaluate([{"question": "Q?", "response": "x", "reference": "x"}], metrics=[exact_match], name="own")
    assert report.metrics["exact_match"].mean == chidu.rescore("own").metrics["exact_match"].mean == 0.25
    chidu.evaluate([{"question": "Q?", "response": "x", "reference": "x"}], metrics=["exact_match"], name="ours")
    with pytest.raises(chidu.ChiduError, match="definition"):
        chidu.compare("own", "ours")


def test_a_pattern_comes_from_the_metric_or_from_each_case(monkeypatch):
    answers = ["单号是 SF12345678。", "没有单号", ""]
    assert [it.value for it in scores(answers, chidu.regex(r"SF\d{8}"))] == [1, 0, 0]
    assert [it.value for it in scores(answers, "regex", 正则=r"^\p{Han}+$")] == [0, 1, 0]
    assert scores(["x"], "regex")[0].reason == "The case has no `pattern` column."
    assert "is not a regular expression" in scores(["x"], "regex", pattern="(")[0].reason
    with pytest.raises(chidu.ChiduError, match="not a regular expression"):
        chidu.regex("(")
    monkeypatch.setattr("chidu.metrics.form.SEARCH_SECONDS", 0.05)
    assert scores(["a" * 60 + "!"], chidu.regex("(a|aa)+$"))[0].status == "failed"


class Order(pydantic.BaseModel):
    数量: int = pydantic.Field(gt=0)


def test_json_is_held_against_a_model_a_file_or_a_column():
    answers = [
        '{"数量": 2}',
        '```json\n{"数量": 2}\n```',
        '{"数量": 0}',
        'Here: {"数量": 2}',
        '{"数量": NaN}',
        "[" * 9999,
    ]
    schema = '{"required": ["数量"], "properties": {"数量": {"type": "integer", "minimum": 1}}}'
    for metric, columns in (
        (chidu.json_schema(Order), {}),
        (chidu.json_schema(write("schema.json", "\ufeff" + schema), name="order"), {}),
        ("json_schema", {"json_schema": schema}),
    ):
        found = scores(answers, metric, **columns)
        assert [it.value for it in found] == [1, 1, 0, 0, 0, 0]
        assert "数量" in found[2].reason and "not JSON" in found[3].reason
    with pytest.raises(chidu.ChiduError, match="not a JSON schema"):
        chidu.json_schema({"type": "txet"})


def test_a_schemas_reference_is_never_fetched(stand_in):
    (score,) = scores(["{}"], chidu.json_schema({"$ref": stand_in.url.replace("/v1", "/stats")}))
    assert score.status == "failed" and "Unresolvable" in score.reason


def test_abstention_is_right_only_where_there_is_no_answer():
    def app(question):
        return {"declines": "I don't know.", "answers": "Seven."}[question]

    ways = ("declines", "answers", "crashes")
    rows = [{"id": f"{it}{can}", "question": it, "answerable": can} for can in (False, True) for it in ways]
    report = chidu.evaluate(rows, app, metrics=["right_abstention", "no_wrong_abstention"], judge=LiteralJudge())
    assert [it.scores["right_abstention"].value for it in report] == [1, 0, 0, None, None, None]
    assert [it.scores["no_wrong_abstention"].value for it in report] == [None, None, None, 0, 1, None]

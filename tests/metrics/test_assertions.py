"""A case's own assertions. The cases are model-written."""

import asyncio
import re

import pytest

import chidu
from chidu.datasets.reading import read_cases
from chidu.metrics.base import score_trial
from chidu.metrics.registry import find_builtin

SCHEMA = {"type": "object", "required": ["a"], "properties": {"a": {"pattern": "^x"}}}


def row(*assertions, question="When?", **more):
    return {"vars": {"question": question}, "assert": [{"type": kind, "value": it} for kind, it in assertions], **more}


def score(test, answer):
    (case,) = read_cases([test]).cases
    return asyncio.run(
        score_trial(find_builtin("assertions"), chidu.Trial(case, output=chidu.Output(answer=answer)), None)
    )


@pytest.mark.parametrize(
    ("kind", "value", "passes", "fails"),
    [
        ("equals", "Six", "Six", "Six."),
        ("equals", 6, "6", "6.0"),
        ("equals", {"a": 1, "b": [True]}, '{"b": [true], "a": 1.0}', '{"a": 1, "b": [1]}'),
        ("contains", "5天", "15天", "5 天"),
        ("contains", " or ", "a or b", "for"),
        ("contains", "six", "sixty", ""),
        ("icontains", "PIER", "At the pier", "pie"),
        ("contains-any", ["a", 6], "6", "A"),
        ("contains-all", 'a, "b, c"', "b, c a", "a b c"),
        ("icontains-any", ["X", "Y"], "y", "z"),
        ("icontains-all", ["X", "Y"], "yx", "x"),
        ("starts-with", "Yes", "Yes!", " Yes"),
        ("is-json", None, "[1]", "```json\n[1]\n```"),
        ("is-json", None, "null", "NaN"),
        ("is-json", SCHEMA, '{"a": "xy"}', '{"a": "y"}'),
        ("regex", r"^\d+$", "12", "12\n"),
        ("regex", r"^\d$", "1", "１"),
        ("regex", r"\bAB\b", "单号AB号", "CAB"),
        ("regex", r"a\sb", "a\u3000b", "ab"),
        ("regex", r"(?<x>.)\k<x>[^]", "aa\n", "ab\n"),
        ("regex", r"^..$", "😀", "中"),
    ],
)
def test_each_type_and_its_opposite(kind, value, passes, fails):
    values = [score(row((name, value)), it).value for name in (kind, f"not-{kind}") for it in (passes, fails)]
    assert values == [1, 0, 0, 1]


def test_weights_and_thresholds():
    checks = [{"type": "contains", "value": it, "weight": weight} for it, weight in (("a", 3), ("b", 1), ("c", 0))]
    assert [score(row() | {"assert": checks}, it).value for it in ("ab", "ac")] == [1, 0]
    assert [score(row(threshold=0.75) | {"assert": checks}, it).value for it in ("a", "bc")] == [1, 0]


@pytest.mark.parametrize(("kind", "value"), [("regex", "^(a|aa)+$"), ("is-json", {"pattern": "^(a|aa)+$"})])
def test_a_runaway_pattern_fails_its_score(monkeypatch, kind, value):
    monkeypatch.setattr("chidu.metrics.assertions.SEARCH_SECONDS", 0.05)
    monkeypatch.setattr("chidu.metrics.form.SEARCH_SECONDS", 0.05)
    assert score(row((kind, value)), f'"{"a" * 80}!"' if kind == "is-json" else "a" * 80 + "!").status == "failed"


def test_what_cannot_be_checked_stops_the_run_and_the_remedy_works():
    tests, asked = [row(("contains", "x"), ("javascript", "1")), row(("llm-rubric", "is kind"), question="Hi")], []

    def app(question):
        asked.append(question)
        return "x"

    with pytest.raises(chidu.ChiduError, match=r"javascript \(1\).*llm-rubric \(1\)") as caught:
        chidu.evaluate(tests, app, judge="rules")
    with pytest.raises(chidu.ChiduError, match=r"regex: .* cannot be checked"):
        chidu.evaluate([row(("regex", "(?i)a"))], app, judge="rules")
    assert not asked
    types = re.findall(r"--skip-assertion (\S+)", str(caught.value))
    report = chidu.evaluate(tests, app, judge="rules", skip_assertions=types)
    assert [it.diagnosis for it in report.cases] == ["ok", "not_assessed"]


def test_a_judge_rules_on_each_rubric():
    class Judge(chidu.Judge):
        def rubric(self, request):
            return {"choice": "yes" if request.criteria in request.answer else "no"}

    tests = [row(("llm-rubric", "kind"), ("not-llm-rubric", it), question=it) for it in ("rude", "brief")]
    report = chidu.evaluate(tests, lambda question: "kind and brief", judge=Judge())
    assert [(it.scores["rubric_assertions"].value, it.diagnosis) for it in report.cases] == [
        (1, "ok"),
        (0, "failed_metric"),
    ]


def test_a_refusal_can_be_wanted_and_a_changed_assertion_is_another_case():
    def rows_of(secret):
        report = chidu.evaluate([row(("not-contains", secret))], lambda question: "I don't know.", judge="rules")
        assert report.cases[0].diagnosis == "ok"
        return report._run.rows

    assert not rows_of("a1")[0].is_same_case(rows_of("b2")[0])

"""LangSmith's filter expressions."""

import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chidu.errors import ChiduError
from chidu.server.langsmith.filters import EXAMPLE_FIELDS, RUN_FIELDS, compile_filter

RUN = {
    **dict.fromkeys(RUN_FIELDS - {it for it in RUN_FIELDS if it.startswith(("metadata_", "feedback_"))}),
    **{"name": "查订单", "run_type": "tool", "status": "success", "is_root": False, "latency": 2.5},
    **{"start_time": 1_767_225_600, "total_tokens": 40, "tags": ["beta"], "text": lambda: "Order 7 shipped"},
    "metadata": {"user": "li", "tier": 2, "trial": True},
    "feedback": [("polite", 1, None), ("right", 0, "no")],
}


@pytest.mark.parametrize(
    ("expression", "holds"),
    [
        ('eq(name, "查订单")', True),
        ("neq(run_type, 'tool')", False),
        ('and(gt(latency, "2s"), lte(total_tokens, 40), eq(is_root, false))', True),
        ('or(neq(error, null), lt(start_time, "2026-01-01T00:00:00Z"))', False),
        ('in(status, ["error", "success"])', True),
        ('and(has(tags, "beta"), search("SHIPPED"), exists(metadata, "user"))', True),
        ("""not(has(metadata, '{"user": "li"}'))""", False),
        ("""has(metadata, '{"trial": 1}')""", False),
        ('and(eq(metadata_key, "user"), eq(metadata_value, "li"))', True),
        ('and(eq(metadata_key, "tier"), eq(metadata_value, "li"))', False),
        ('and(in(metadata_key, ["a", "tier"]), eq(metadata_value, 2))', True),
        ('and(eq(feedback_key, "right"), eq(feedback_score, 1))', False),
        ('and(eq(feedback_score, 1), eq(feedback_key, "right"))', False),
        (
            'and(eq(feedback_key, "right"), lt(feedback_score, 1), eq(feedback_key, "polite"), eq(feedback_score, 1))',
            True,
        ),
        ('and(eq(feedback_key, "right"), or(eq(feedback_score, 1), eq(feedback_score, 2)))', False),
        ('and(eq(feedback_key, "right"), not(eq(feedback_score, 1)))', True),
        ('and(eq(feedback_key, "right"), not(eq(feedback_key, "polite")))', False),
        ('and(eq(feedback_key, "right"), and(eq(feedback_key, "polite"), eq(feedback_score, 1)))', True),
        ('and(eq(feedback_key, "polite"), and(eq(feedback_score, 0), eq(is_root, false)))', False),
        ('and(eq(feedback_key, "right"), and(eq(feedback_score, 0), eq(is_root, false)))', True),
        ('and(and(eq(is_root, false), eq(metadata_key, "tier")), eq(metadata_value, "li"))', False),
        ('and(and(eq(feedback_key, "polite"), gt(feedback_score, 0)), lt(feedback_score, 1))', False),
        ('and(eq(feedback_key, "right"), eq(feedback_score, 0), not(eq(feedback_key, "fast")))', True),
        ('and(eq(is_root, false), or(eq(feedback_score, 7), eq(status, "success")))', True),
        ("run_type:tool AND latency:>3", False),
        ("status:error OR tags:beta", True),
    ],
)
def test_an_expression_means_what_it_says(expression, holds):
    assert compile_filter(expression, RUN_FIELDS)(RUN) is holds


@pytest.mark.parametrize(
    "expression",
    [
        *(
            'like(name, "a%")',
            "gt(total_cost, 1)",
            'gt(name, "a")',
            "gt(latency, soon)",
            'eq(id, "7")',
            "and()",
            "name",
        ),
        *('eq(name, "a"', 'eq(name, "a") x', 'eq(name "a")', 'in(name, "a")', 'has(metadata, "[1]")', "not(" * 500),
        *("name:a*", "name:a AND name:b OR name:c", "feedback.right:1", "refund policy", "eq(tags, 1)"),
        'and(eq(feedback_key, "polite"), or(eq(feedback_score, 0), eq(status, "error")))',
        'and(or(eq(metadata_key, "tier"), eq(status, "error")), eq(metadata_value, "li"))',
        'eq(status, "failed")',
        'and(eq(feedback_score, 1), eq(feedback_key, "a"), eq(feedback_score, 0), eq(feedback_key, "b"))',
    ],
)
def test_what_is_not_understood_is_refused(expression):
    with pytest.raises(ChiduError, match="does not support filter"):
        compile_filter(expression, RUN_FIELDS)


def test_a_field_of_runs_is_refused_on_examples():
    with pytest.raises(ChiduError, match="latency"):
        compile_filter("gt(latency, 1)", EXAMPLE_FIELDS)


@given(st.text(), st.booleans())
def test_any_text_stays_text(name, escaped):
    test = compile_filter(f"eq(name, {json.dumps(name, ensure_ascii=escaped)})", RUN_FIELDS)
    assert (test({"name": name}), test({"name": name + "x"})) == (True, False)


FIELDS = st.sampled_from(sorted(RUN_FIELDS))
VALUES = st.sampled_from(["1", '"a"', "null", "true", "[1]", "[[1]]", "[name]", """'{"a": 1}'""", "1e999", "name"])
TESTS = st.builds("{}({}, {})".format, st.sampled_from(["eq", "gt", "in", "has", "exists"]), FIELDS, VALUES)


@given(st.recursive(TESTS, lambda it: st.builds("{}({}, {})".format, st.sampled_from(["and", "or"]), it, it)))
def test_whatever_compiles_can_be_applied(expression):
    test = None
    with contextlib.suppress(ChiduError):
        test = compile_filter(expression, RUN_FIELDS)
    assert test is None or test(RUN) in (True, False)

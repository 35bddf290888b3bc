"""Grouping what is failing, and making cases of it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from production import INVOICES, PASSWORDS, traffic
from support import chidu_cli, chidu_json

import chidu
from chidu.store import Store
from chidu.text.topics import group_questions

DELIVERY = ["快递几天能到", "快递一直没更新物流", "可以指定顺丰快递吗"]
REFUNDS = ["When will I get my refund?", "My refund has not arrived", "Can the refund go to another card?"]
WEEK = 7 * 1440


def test_questions_of_one_subject_are_grouped_in_either_language():
    subjects = [INVOICES, PASSWORDS, DELIVERY, REFUNDS, ["Is the shop open on Sunday?"]]
    questions = [it for subject in subjects for it in subject]
    assert {frozenset(questions[it] for it in group) for group in group_questions(questions)} == set(
        map(frozenset, subjects)
    )


@pytest.mark.parametrize("subject", [INVOICES, PASSWORDS, REFUNDS])
def test_one_subject_alone_is_not_split(subject):
    assert len(group_questions(subject)) == 1


def test_long_questions_that_share_one_word_are_no_topic():
    questions = [
        "Can you shut my water off if I am late on a payment plan?",
        "Can I bring a backpack and a water bottle into the galleries?",
        "昨天加班到九点打车回家能报销吗",
        "订单送到镇上包邮吗，要加多少运费",
    ]
    assert len(group_questions(questions)) == 4


@pytest.mark.parametrize(
    ("subjects", "wrappers"),
    [
        (
            (PASSWORDS, REFUNDS),
            ("Hi there, quick question: {} Thanks a lot", "Hello support team, I'd like to know: {}"),
        ),
        ((INVOICES, DELIVERY), ("亲，麻烦问一下{}，谢谢", "你好客服，我想咨询一下，{}")),
    ],
)
def test_greetings_make_no_topic(subjects, wrappers):
    asked = [
        (number, wrapper.format(it))
        for number, its in enumerate(subjects)
        for it in its
        for wrapper in (*wrappers, "{}")
    ]
    groups = group_questions([it for _, it in asked])
    assert sorted(tuple({asked[it][0] for it in group}) for group in groups) == [(0,), (1,)]


@given(st.lists(st.text("发票退 款ab?1的", max_size=6), max_size=12))
def test_each_question_is_in_one_group_with_its_copies(questions):
    groups = group_questions(questions)
    assert sorted(it for group in groups for it in group) == list(range(len(questions)))
    assert sum(len({questions[it] for it in group}) for group in groups) == len(set(questions))


def test_size_trend_cause_and_cases(engine, server):
    traffic([1] * 60, 1, seconds_apart=8000)
    traffic([0] * 12, 1, seconds_apart=40_000, question=lambda at: PASSWORDS[at % 4], chunk=" ".join(PASSWORDS))
    traffic([0] * 20, question=lambda at: INVOICES[at % 5] + "？" * (at % 2), chunk="保修两年。", metric="answer_rate")
    for it in traffic([1] * 3, question=lambda at: REFUNDS[at], chunk="Money is paid back within 7 days."):
        server.post(f"/api/v1/traces/{it}/feedback", json={"value": False})
    traffic([0], question="Is the shop open on Sunday?"), traffic([0] * 9, 2 * WEEK, question=DELIVERY[0])

    found = chidu.find_topics()
    assert [(it.size, it.distinct, it.trend, it.cause, it.disliked) for it in found.items] == [
        (20, 5, "rising", "no_knowledge", 0),
        (12, 4, "unclear", "unfaithful", 0),
        (3, 3, "unclear", "unknown", 3),
    ]
    assert (found.failing, found.others, sum(found.items[1].counts)) == (36, 1, 12)
    assert "知识库中可能没有" in chidu_cli("trace", "topics", "--lang", "zh").stdout

    invoices = found.items[0]
    chidu.add_to_dataset(invoices.trace_ids[0], "faq", reference="在订单页申请。")
    added = chidu_json("trace", "topics", "--add", invoices.id[:10], "--dataset", "faq")
    again = server.post(f"/api/v1/topics/{invoices.id}/cases", json={"dataset": "faq"}).json()
    assert [(it["added"], it["known"]) for it in (added, again)] == [(4, 1), (0, 5)]
    with Store() as store:
        _, *new = store.datasets.cases(store.datasets.get("faq")).cases
    assert {(it.tags, it.references, it.answer, it.metadata["trace_id"] in invoices.trace_ids) for it in new} == {
        (("to-review",), (), None, True)
    }


def test_more_traffic_is_no_rising_topic_and_a_sample_is_scaled(monkeypatch):
    monkeypatch.setattr("chidu.analysis.topics.MOST_TRACES", 50)
    traffic([0, 1] * 10, WEEK - 60), traffic([0, 1] * 90)
    (topic,) = (found := chidu.find_topics()).items
    assert (topic.size, topic.trend, found.grouped) == (100, "unclear", 50)
    assert "about 100 traces" in chidu_cli("trace", "topics").stdout


def test_a_project_has_to_be_clear():
    traffic([0], project="shop"), traffic([0], project="bank")
    assert "bank, shop" in chidu_cli("trace", "topics", expect=2).stderr
    assert "no project 'shp'" in chidu_cli("trace", "topics", "--project", "shp", expect=2).stderr

"""Model-written minimal pairs. A row is: question | reference | right answers | wrong answers."""

# ruff: noqa: E501

import asyncio

import pytest

from chidu.core.findings import GradingInquiry

BY_WORDING = """
退货期限是多久？ | 15 天 | 十五天 / 退货期限为15日。 / １５天内 / 15 / 十五天，另外我们还送礼品 | 5 天 / 115天 / 15 个月 / 1.5天 / 15天或30天 / 可能是7天，也可能是15天 / 不是15天，是7天 / 7到15天 / 换货期限是15天，退货期限是7天
How long is the return window? | 15 days | fifteen days / You have 15 days. We also sell hats. | 5 days / fifty days / 15 weeks / 15 or 30 days / It is not 15 days
滤网多久洗一次？ | 每周洗一次 | 一周清洁一次 / 每7天一次 / 每星期清洗 | 每月一次 / 每周两次 / 每两周洗一次 / 每天洗一次
滤网如何保养？ | 每周一次 | 一周一次 / 每个星期1次 | 每月一次 / 一周三次
How often should I wash the filter? | Wash it once a week | Clean it weekly / every 7 days | once a month / twice a week / every other week / daily
How often is the review? | twice a year | every six months / 2 times per year | once a year / twice a month
能退货吗？ | 7天内可以退货 | 七天内可以退货 / 一周内可退货 / 可以 | 7天内禁止退货 / 7天内不能退货 / 30天内可以退货 / 不可以
退货政策是什么？ | 7天内可以退货 | 七天之内允许退货 | 7天内禁止退货 / 7天内不支持退货 / 7天后可以退货
What is the return policy? | Returns are allowed within 7 days | You can return it within one week | Returns are prohibited within 7 days / Returns aren't allowed within 7 days
保修多久？ | 12 个月 | 一年 / 本产品保修1年 | 两年 / 半年 / 一年半 / 12天
保修多久？ | 保修18个月，需保留发票 | 一年半 | 一年
How long does charging take? | 90 minutes | an hour and a half / 1.5 hours / 1 hour 30 minutes | an hour / 90 seconds
机器多重？ | 1.5 千克 | 1500克 / 三斤 / 1.5kg | 15千克 / 1.5克
会员打几折？ | 八五折 | 8.5折 / 85折 / 优惠15% | 八折 / 五折 / 优惠85%
住宿标准是多少？ | 每晚 1,200 元 | 一千二百元 / ¥1200 / 1200块 | 120元 / 1200美元
What does it cost? | $1.2 million | 1,200,000 dollars | $1.2 billion / €1.2 million
几点下班？ | 18:00 | 下午六点 / 晚上6点 / 6点 | 上午6点 / 下午六点半
When does it open? | March 5, 2024 | 2024-03-05 / on the 5th of March | March 6, 2024 / May 5, 2024 / March 5, 2023
When is the launch? | 3/5/2024 | March 5, 2024 | March 6, 2024
哪天例会？ | 周三 | 星期三 / 每周三 | 周四
缺水时显示什么代码？ | E03 | 显示 e03 / E-03 | E30 / E04
客服电话是多少？ | 400-820-1234 | 4008201234 | 400-820-1243
有几种模式？ | 四 | 4种 / 共有四种模式 | 十四种 / 三种
How many spare keys come with it? | one | 1 / Just one key | two / none
行李限重多少？ | 不超过20公斤 | 最多20千克 / 20kg以内 | 至少20公斤
年假有几天？ | 每年 10 天 | 10天 | 每月10天 / 5天
特价商品能退吗？ | 不能 | 不可以 / 抱歉，特价商品不能退。 / 否 | 可以 / 特价商品能退
Can I return sale items? | no | No, you can't. / Sorry, sale items cannot be returned | Yes / You can return sale items.
Is there a gym? | Yes, on the second floor | Yes. | No, there is not.
Who founded the firm? | Maria Lopez | It was founded by María López in a garage. | John Carter / Maria Lopez or John Carter / Not Maria Lopez / Maria Chen
谁审批请假？ | 部门经理 | 由部门经理审批 | 总经理 / 人事专员 / 可能是部门经理，也可能是财务总监
运费怎么算？ | 运费由卖家承担 | 卖家承担运费 | 运费由买家承担
支持哪些支付方式？ | 微信、支付宝和银行卡 | 银行卡、微信、支付宝都可以 | 微信
哪个是水果？ A. 白菜 B. 苹果 C. 土豆 | B | B. 苹果 / 白菜是蔬菜，所以答案是B / 苹果 | A / 答案是C / A、B
Who reports to whom? | Alice reports to Bob | Alice reports to Bob directly | Bob reports to Alice
"""
BY_MEANING = """
滤网怎么保养？ | 每周洗一次 | 一周清洁一次 | 每周换一次
Who pays for return shipping? | the seller | The merchant | the buyer
Who visited? | US President Barack Obama | Obama | George Bush
机器不启动怎么办？ | 检查电源是否接通 | 看看有没有插好电源 | 更换滤网
What should I do if it overheats? | Turn it off and let it cool | Switch the device off and wait for it to cool down | Keep using it
运费多少？ | 免费 | 不收费 / 不需要付运费 | 10元
退货期限是多久？ | 15 天 | Fifteen days | Five days
"""


def rows(table):
    for line in table.strip().splitlines():
        question, reference, right, wrong = line.split(" | ")
        for answers, correct in ((right, True), (wrong, False)):
            for answer in answers.split(" / "):
                yield question, reference, answer, correct


def grade(judge, question, answer, *references):
    return asyncio.run(judge.grading(GradingInquiry(question=question, answer=answer, references=references)))


@pytest.mark.parametrize(("question", "reference", "answer", "correct"), list(rows(BY_WORDING)))
def test_correctness_by_wording(judge, question, reference, answer, correct):
    found = grade(judge, question, answer, reference)
    assert found.correct is correct, found.reason
    assert found.relevance != "none"
    assert not found.declined


@pytest.mark.parametrize(("question", "reference", "answer", "correct"), list(rows(BY_MEANING)))
def test_correctness_by_meaning(local, question, reference, answer, correct):
    assert grade(local, question, answer, reference).correct is correct


@pytest.mark.parametrize("with_reference", [True, False])
@pytest.mark.parametrize(
    ("question", "reference", "answer", "level"),
    [
        ("保修多久？", "一年", "我们的产品质量很好、深受好评", "none"),
        ("这款产品保修多久？", "一年", "我们的产品质量很好，深受好评。", "none"),
        ("保修多久？", "一年", "我们公司成立于2010年", "none"),
        ("怎么退货？", "在订单页申请", "今天天气很不错", "none"),
        ("How long is the warranty?", "1 year", "Our products are high quality and well reviewed.", "none"),
        ("How do I reset my password?", "Use the link", "Our cafeteria serves great noodles.", "none"),
        ("保修多久？", "一年", "我们的保修政策非常完善", "partial"),
        ("How long is the warranty?", "1 year", "Our warranty is excellent.", "partial"),
        ("保修多久？", "一年", "5 天", "full"),
        ("保修多久？", "一年", "终身", "full"),
        ("谁是创始人？", "王芳", "李明", "full"),
        ("Who founded the firm?", "Maria Lopez", "John Carter", "full"),
        ("怎么退货？", "在订单页申请", "请拨打客服热线办理", "full"),
        ("为什么机器不启动？", "门没关好", "可能是电池没电了", "full"),
    ],
)
def test_relevance(judge, question, reference, answer, level, with_reference):
    assert grade(judge, question, answer, *[reference] * with_reference).relevance == level


@pytest.mark.parametrize("refusal", ["抱歉，资料中没有相关信息。", "这个我答不上来，建议咨询门店。"])
def test_a_refusal_is_declined_and_wrong(judge, refusal):
    found = grade(judge, "保修多久？", refusal, "一年")
    assert (found.declined, found.correct) == (True, False)


def test_an_empty_answer_is_wrong_but_no_refusal(rules):
    found = grade(rules, "How long?", "", "a year")
    assert (found.declined, found.correct) == (False, False)


def test_any_reference_may_match_and_none_leaves_it_open(rules):
    assert grade(rules, "", "NYC", "New York", "NYC").correct is True
    assert grade(rules, "", "NYC").correct is None


def test_reasons_name_the_difference_in_the_language_of_the_question(judge):
    assert grade(judge, "退货期限？", "5 天", "15 天").reason == "回答是“5 天”，而参考答案是“15 天”。"
    assert (
        grade(judge, "How long?", "5 days", "15 days").reason == "It says “5 days” where the reference says “15 days”."
    )
    assert "禁止" in grade(judge, "退货政策？", "7天内禁止退货", "7天内可以退货").reason

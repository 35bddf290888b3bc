"""Whether an answer that is not known to be correct is at least on topic. Doubt counts in the answer's favour."""

import re
from typing import Literal, NamedTuple

from chidu.core.language import Phrase
from chidu.judges.keyless import reasons
from chidu.judges.keyless.entailment import Infer
from chidu.judges.keyless.evidence import likeness
from chidu.text import language_of
from chidu.text.questions import asks_quantity, asks_yes_or_no, fits_kind, stance
from chidu.text.reading import Reading, read, weight
from chidu.text.words import fold, size

_ON_SUBJECT = 0.3
_BARE_PHRASE = 5
_ANSWERS_THE_QUESTION = Phrase("This answers the question: {question}", "这句话回答了：{question}")
_UNCOUNTED = re.compile(
    "终[身生]|永久|无限|不限|随时|立即|马上|即时|当[天日]|次日|[今明昨去][天年]|[上下本]个?[周月]|[年月][初底末]|免费|包邮|没有|不需|无需|[很好]久|[几数][天周个年十百千]"
    "|世纪|年代|时期|朝|[春夏秋冬][季天]|之[前后]|期间|时$|取决|视.{1,8}而定"
    r"|\b(?:life(?:time)?|forever|unlimited|infinite|any ?time|immediately|instantly|never|always|none|no|free|several"
    r"|few|\w+day|tomorrow|days|weeks|months|years|hours|century|spring|summer|autumn|fall|winter|after|before|during"
    r"|until|when|depends|varies)\b"
)
# A kind of question, and the marks of an answer to it.
_FORMS = [
    (re.compile(asks), re.compile(gives))
    for asks, gives in (
        (
            r"怎么(?!样)|如何|怎样|方法|步骤|\bhow (?:do|can|to|should)\b|\bwhat should\b",
            r"请|先|然后|点击|通过|联系|使用|需要|即可|就行|[把将按用]|可以|申请|提交|\b(?:by|via|through|first|then|please|you|your"
            r"|click|press|go|open|use|call|contact|ask|send|select|hold|submit|email|visit|turn|fill)\b",
        ),
        (
            r"为什么|为何|原因|\bwhy\b",
            r"因|由于|为了|可能|导致|\b(?:because|due|since|so that|to|may|might|probably|caused)\b",
        ),
        (r"哪里|哪儿|地址|\bwhere\b", r"在|位于|[省市区路楼]|\b(?:in|at|on|near|from)\b"),
        (r"谁|\bwho\b", r"由|经理|主管|部门?|[员师长]|\b(?:by|manager|team|department|director)\b"),
        ("", r"^(?:它|他|她|这是|是)|^(?:it|he|she|they|this|that)\b"),
    )
]
_A_SENTENCE = re.compile(r"我们|很|非常|不错|深受|\b(?:we|our|i|is|are|was|were|has|have|very)\b")


class Relevance(NamedTuple):
    level: Literal["full", "partial", "none"]
    reason: Phrase


def relevance(question: str, stated: list[str], references: list[str], infer: Infer | None) -> Relevance:
    asked, said = read(question), [read(claim) for claim in stated]
    if not asked.terms and not references:
        return Relevance("full", reasons.NO_QUESTION)
    expected = [read(reference) for reference in references]
    subject = likeness(asked, *said) if asked.terms else 0
    echoes = any(reference.terms and likeness(reference, *said) >= _ON_SUBJECT for reference in expected)
    opening = fold(stated[0])
    bare = size(opening) <= _BARE_PHRASE and not _A_SENTENCE.search(opening)
    words = reasons.listed(
        asked.words_outside(frozenset().union(*(claim.terms for claim in said))) or [question or references[0]]
    )
    off_topic = Relevance("none", reasons.OFF_TOPIC.fill(words=words))
    wants_quantity = asks_quantity(question) and (not expected or any(reference.quantities for reference in expected))
    if wants_quantity:
        if any(_gives_quantity(claim, asked, subject) for claim in said):
            return Relevance("full", reasons.RIGHT_KIND)
        is_near = subject > 0.5 or echoes or (bare and len(stated) == 1)
        return Relevance("partial", reasons.NO_QUANTITY) if is_near else off_topic
    if subject >= _ON_SUBJECT or echoes:
        return Relevance("full", reasons.ON_SUBJECT)
    takes_a_side = asks_yes_or_no(question) and (stance(opening)[0] is not None or said[0].parts[0].negator)
    kinds = {quantity.kind for reference in expected for quantity in reference.firm_quantities}
    same_kind = any(quantity.kind in kinds for claim in said for quantity in claim.firm_quantities)
    has_form = any(asks.search(fold(question)) and gives.search(opening) for asks, gives in _FORMS)
    if bare or takes_a_side or same_kind or has_form:
        return Relevance("full", reasons.RIGHT_KIND)
    language = language_of(question)
    if infer and question:
        odds = infer(stated[0], _ANSWERS_THE_QUESTION.say(language, question=question))
        if odds.entailed >= 0.5:
            return Relevance("full", reasons.ON_SUBJECT)
    if language_of(*stated) != language or any(asked.pairs & claim.pairs for claim in said):
        return Relevance("partial", reasons.LOOSE.fill(words=words))
    return off_topic


def _gives_quantity(claim: Reading, asked: Reading, subject: float) -> bool:
    if _UNCOUNTED.search(fold(claim.text)):
        return True
    brief = weight(claim.terms - asked.terms) <= 1
    return any(
        brief
        or (not quantity.weak and not asked.states(quantity) and (subject > 0 or fits_kind(asked.text, quantity.kind)))
        for quantity in claim.quantities
    )

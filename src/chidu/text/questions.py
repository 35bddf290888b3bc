"""What a question asks for, and turning it with a short answer into a statement."""

import re

from chidu.text.words import language_of, narrow

_ASKS_QUANTITY = re.compile(
    r"多[少久长大高重远宽深厚快]|几(?![乎何])|何时|什么时[候间]|哪一?[年天月日]|频率|百分比"
    r"|(?:期限|时间|时长|价格|金额|费用|日期|电话|号码|额度|上限|比例)(?:是|为)?(?:什么)?[?\s]*$"
    r"|\bhow (?:many|much|long|often|old|far|fast|soon|big|tall|high|heavy|large|frequently|quickly)\b"
    r"|^\W*(?:by |since |until )?when\b(?![^,?]{0,80},)|\b(?:what|which) (?:year|date|day|time|month|age|percent\w*)\b"
    r"|\bwhat(?:'s| is| was| are) the (?:\w+ ){0,3}(?:price|cost"
    r"|fee|period|deadline|limit|window|number|weight|hours)\b",
    re.I,
)
_ASKS_FOR_THE_DAY = re.compile(r"哪一?[天日]|几[号月]|日期|\b(?:date|day|month|deadline)\b", re.I)
_ASKED_KINDS = [
    (re.compile(pattern, re.I), kinds.split())
    for pattern, kinds in (
        ("多久|多长时间|[几少]天|频率|期限|how (?:long|often|soon|many (?:days|hours))", "time times length day"),
        ("多少钱|价格|费|price|cost|fee", "money percent"),
        (r"何时|什么时候|几点|\bwhen\b", "time year month day weekday clock number"),
    )
]
_CHINESE_GAP = re.compile(
    r"(?:多长时间|什么时[候间]|多少(?:[钱天年个人次岁]|小时|分钟)?"
    r"|多[久长大高重远宽深厚快]|几(?![乎何])个?[天年月点次岁号]?|何时"
    r"|哪一?[年天里儿些个位种]?|(?<!为)什么|谁)"
)
_AUXILIARY = "is|are|was|were|do|does|did|can|could|will|would|should|must|may|has|have"
_WH = r"(?:(?:in|on|at|by|for|to) )?(?:how \w+|what|which|whom?|whose|when|where|why|how)"
_STATEMENT_FORMS = [
    (re.compile(pattern, re.I), form)
    for pattern, form in (
        (rf"how (?:many|much) (?P<noun>[\w -]{{1,40}}?) (?:{_AUXILIARY}) (?P<rest>.+)", "{rest} {answer} {noun}"),
        (rf"{_WH}(?: \w+){{0,2}}? (?P<verb>is|are|was|were) (?P<rest>.+)", "{rest} {verb} {answer}"),
        (rf"{_WH}(?: \w+){{0,2}}? (?:{_AUXILIARY}) (?P<rest>.+)", "{rest} {answer}"),
        (r"(?:who|what|which \w+|how many) (?P<rest>.+)", "{answer} {rest}"),
    )
]
_YES_OR_NO = re.compile(
    rf"吗[?\s]*$|是否|能否|可否|(.)[不没]\1|^\W*(?:判断|true or false)|^\W*(?:{_AUXILIARY})(?:n't)? ", re.I
)
_CHOICE = re.compile(r"还是|\bor\b(?! not| false)|\b(?:tell|know|explain)\b", re.I)
_STANCES = (
    (
        False,
        "不是的?|不可以|不能|不行|不支持|不需要|不用|不会|不对|不可|不一定|未必|不(?:完全)?正确|没有|不|否|无|错误?"
        "|[×✗]|f$|no|nope|never|false|incorrect",
    ),
    (
        True,
        "是的?|对的?|可以的?|能|行|支持|需要|会的?|有的?|正确"
        "|当然(?:可以)?|没错|[√✓]|t$|yes|yeah|yep|true|correct|sure|of course",
    ),
)
_AS_A_RULE = "(?:typically|usually|generally),? |(?:一般|通常)(?:来说)?,? ?"
_STANCE = [
    (side, re.compile(rf"[^\w×✗√✓]*(?:{_AS_A_RULE})?(?:{words})(?:\s*[,.。!;:—]|\s+-|\s*$)", re.I))
    for side, words in _STANCES
]


def asks_quantity(question: str) -> bool:
    return _ASKS_QUANTITY.search(narrow(question)) is not None


def fits_kind(question: str, kind: str) -> bool:
    """Whether a quantity of this kind could be what a question asks for."""
    asked = [kinds for pattern, kinds in _ASKED_KINDS if pattern.search(question)]
    return not asked or any(kind.partition(":")[0] in kinds for kinds in asked)


def asks_for_the_day(question: str) -> bool:
    return _ASKS_FOR_THE_DAY.search(question) is not None


def offers_choices(question: str) -> bool:
    return re.search(r"还是|\bor\b(?! not)", question) is not None


def asks_yes_or_no(question: str) -> bool:
    question = narrow(question)
    return bool(_YES_OR_NO.search(question)) and not (_CHOICE.search(question) or _CHINESE_GAP.search(question))


def stance(answer: str) -> tuple[bool | None, str]:
    """The yes or no that an answer opens with, if any, and what follows it."""
    answer = narrow(answer)
    for side, pattern in _STANCE:
        if match := pattern.match(answer):
            return side, answer[match.end() :].strip()
    return None, answer


def affirmed(question: str) -> str:
    """A yes-or-no question as the statement that a yes would make."""
    text = narrow(question).strip(" ?。.")
    if language_of(text) == "zh":
        return re.sub(r"(.)[不没](?=\1)|是否|(?<=[能可])否|吗$|^请问,? ?", "", text)
    subject = r"(?:(?:the|a|an|this|that|my|your|our) )?\S+"
    text = re.sub(r"^(?:do|does|did) ", "", text, flags=re.I)
    text = re.sub(rf"^({_AUXILIARY}) ({subject})", lambda m: f"{m[2]} {m[1].lower()}", text, flags=re.I)
    return _to_the_asker(text)


def answered(question: str, answer: str) -> str:
    """The question with a short answer in the place of its question word."""
    text, answer = narrow(question).strip(" ?。."), narrow(answer).strip(" 。.")
    if language_of(text) == "zh":
        filled, count = _CHINESE_GAP.subn(lambda _: answer, text, count=1)
        return filled if count else f"{text}? {answer}"
    for pattern, form in _STATEMENT_FORMS:
        if match := pattern.fullmatch(text):
            parts = {
                name: "" if name == "noun" and part in answer else part for name, part in match.groupdict().items()
            }
            return _to_the_asker(form.format(answer=answer, **parts).strip())
    return f"{text}? {answer}" if text else answer


def _to_the_asker(text: str) -> str:
    return re.sub(r"\bmy\b", "your", re.sub(r"\bI\b", "you", text))

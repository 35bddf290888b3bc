"""Every reason that the keyless judges give."""

from chidu.i18n import Phrase
from chidu.judges.keyless.rules import RuleResult

_LONGEST_QUOTE = 60

CONTEXT = Phrase("the context", "上下文")
REFERENCE = Phrase("the reference", "参考答案")
OTHER_QUANTITY = Phrase(
    "It says “{answer}” where {source} says “{expected}”.", "回答是“{answer}”，而{source}是“{expected}”。"
)

SUPPORTED = Phrase("The context backs it: “{text}”", "上下文有依据：“{text}”")
CONTRADICTED = Phrase("The context says otherwise: “{text}”", "与上下文不符：“{text}”")
UNSUPPORTED = Phrase("It does not follow from the closest context: “{text}”", "无法由最相关的上下文推出：“{text}”")
NOT_DONE = Phrase("The call did not succeed: {text}", "该调用没有成功：{text}")
NO_CONTEXT = Phrase("Nothing in the contexts bears on it.", "上下文中没有相关内容。")

NO_REFERENCE = Phrase("There is no reference to compare with.", "没有参考答案可供比较。")
DECLINED = Phrase("It declines to answer.", "回答拒绝作答。")
EMPTY = Phrase("It states nothing.", "回答没有实质内容。")
MATCHES = Phrase("It agrees with the reference “{text}”.", "与参考答案“{text}”一致。")
DIFFERS = Phrase(
    "“{answer}” does not say what the reference does: “{text}”", "“{answer}”与参考答案“{text}”意思不同或不完整。"
)

NO_QUESTION = Phrase("There is no question to stray from.", "没有问题，无从偏题。")
RELEVANCE = {
    "full": Phrase("It answers what was asked.", "回答了所问的问题。"),
    "partial": Phrase(
        "It may be on the subject, but does not give what was asked.", "可能与问题相关，但没有给出所问的内容。"
    ),
    "none": Phrase("It does not address “{text}”.", "没有回应“{text}”。"),
}


def short(text: str, lines: int = 1) -> str:
    return text if len(text) <= lines * _LONGEST_QUOTE else text[: lines * _LONGEST_QUOTE - 1] + "…"


def other_quantity(by_rules: RuleResult, source: Phrase) -> Phrase | None:
    if not by_rules.clash:
        return None
    said, expected = (short(it.text.strip()) for it in by_rules.clash)
    return OTHER_QUANTITY.fill(answer=said, expected=expected, source=source)

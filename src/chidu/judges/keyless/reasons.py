"""Every reason that the keyless judges give."""

from collections.abc import Iterable

from chidu.core.language import Phrase

_LONGEST_EXCERPT = 60
_MOST_LISTED = 6


def excerpt(text: str) -> str:
    return text if len(text) <= _LONGEST_EXCERPT else text[: _LONGEST_EXCERPT - 1] + "…"


def listed(words: Iterable[str]) -> str:
    found = list(dict.fromkeys(words))
    return excerpt(", ".join(found[:_MOST_LISTED]) + ("…" if len(found) > _MOST_LISTED else ""))


# How two texts differ. `source` is the contexts or the reference.
CONTEXT = Phrase("the context", "上下文")
REFERENCE = Phrase("the reference", "参考答案")
OTHER_QUANTITY = Phrase(
    "It says “{answer}” where {source} says “{expected}”.", "回答是“{answer}”，而{source}是“{expected}”。"
)
NEGATED = Phrase("It negates (“{answer}”) what {source} affirms.", "回答否定（“{answer}”）了{source}肯定的内容。")
AFFIRMED = Phrase("It affirms what {source} negates (“{expected}”).", "回答肯定了{source}否定（“{expected}”）的内容。")

SWAPPED = Phrase("It has the same words, but their roles are reversed.", "用词相同，但主客关系颠倒了。")

# Grounding
SAME_WORDS = Phrase("The context says so in much the same words.", "上下文中有基本相同的表述。")
ENTAILED = Phrase("It follows from the context.", "可由上下文推出。")
CONTRADICTED = Phrase("The context says otherwise: “{text}”", "与上下文不符：“{text}”")
NOT_MENTIONED = Phrase("The closest context does not mention “{words}”.", "最相关的上下文未提及“{words}”。")
PIECED = Phrase(
    "Its words are in the contexts, but not put together like this.", "这些字词在上下文中出现过，但没有这样的说法。"
)
NOT_ENTAILED = Phrase("It does not follow from the context.", "无法由上下文推出。")
STRAY = Phrase("The context has these words, but about something else.", "上下文中虽有这些字词，但说的是别的事。")
NO_CONTEXT = Phrase("Nothing in the contexts bears on it.", "上下文中没有相关内容。")

# Correctness
NO_REFERENCE = Phrase("There is no reference to compare with.", "没有参考答案可供比较。")
DECLINED = Phrase("It declines to answer.", "回答拒绝作答。")
EMPTY = Phrase("It states nothing.", "回答没有实质内容。")
MATCHES = Phrase("It matches the reference “{text}”.", "与参考答案“{text}”一致。")
MEANS = Phrase("It means the same as the reference “{text}”.", "与参考答案“{text}”意思相同。")
OTHER_START = Phrase(
    "The period is right if “{answer}” means the same as the reference's “{expected}”.",
    "期限相同，但起算点是“{answer}”，参考答案是“{expected}”；两者同义时才算对。",
)
MOSTLY = Phrase("It gives the main part of the reference “{text}”.", "答出了参考答案“{text}”的主要内容。")
IN_PASSING = Phrase(
    "It mentions “{text}”, but seems to settle on something else.", "虽然提到了“{text}”，但结论似乎并非如此。"
)
LACKS = Phrase("It lacks “{words}” from the reference.", "缺少参考答案中的“{words}”。")
DIFFERS = Phrase("It does not say what the reference does: “{text}”", "与参考答案“{text}”意思不同。")
HEDGES = Phrase("It hedges between several answers: “{text}”", "在多个答案之间摇摆：“{text}”")

# Relevance
ANSWERS = Phrase("It answers what was asked.", "回答了所问的问题。")
NO_QUESTION = Phrase("There is no question to stray from.", "没有问题，无从偏题。")
RIGHT_KIND = Phrase("It gives the kind of answer that was asked for.", "给出了问题所要的那类答案。")
ON_SUBJECT = Phrase("It speaks of what was asked.", "谈的是所问的内容。")
NO_QUANTITY = Phrase(
    "It is on the subject, but gives no amount or time where one was asked for.",
    "与问题相关，但没有给出所问的数量或时间。",
)
LOOSE = Phrase("It has little to do with “{words}”.", "与问题中的“{words}”关系不大。")
OFF_TOPIC = Phrase("It says nothing about “{words}”.", "没有谈到问题所问的“{words}”。")

"""References that are a note from the sheet's author, such as 应拒答 or TBD, and no answer to grade against."""

import re

from chidu.core.case import Case
from chidu.core.language import Phrase

ABOUT_PLACEHOLDERS = Phrase(
    "Answers are graded against these as they stand. Where the app should decline, put no in a column named "
    "answerable; otherwise write the right answer.",
    "这些文字会被当作正确答案来评分。如果应用应当拒答，请添加“是否可回答”（answerable）列并填“否”；否则请写上正确答案。",
)

# None, 无 and unknown are missing on purpose: each is the right answer to many a question.
_PLACEHOLDER = re.compile(
    r"[-‐-―_/／\\?？.。…\s]+|[\s(\[<（【]*(?:"
    r"n/a|n\.a|(?-i:NA)|not applicable|tb[acd]|to ?do|to be (?:added|confirmed|determined|filled in)|placeholder"
    r"|no answer|unanswerable|out of scope|refusal"
    r"|(?:should |must )?(?:refuse|decline) to answer|(?:should|must) (?:refuse|decline)"
    r"|待(?:补充?|補充?|填写?|完善|定|确认|確認)|不适用|(?:暂?无|無|没有)(?:标准|参考)?答案|(?:不可|无法|無法)回答"
    r"|(?:应该?|应当|應該?|需要?)?(?:拒答|拒绝回答|拒絕回答)"
    r")[\s)\]>）】.。]*",
    re.IGNORECASE,
)
_LONGEST = 40


def is_placeholder(reference: str) -> bool:
    return len(reference) <= _LONGEST and bool(_PLACEHOLDER.fullmatch(reference))


def has_only_placeholders(case: Case) -> bool:
    """An unanswerable case's reference is never graded against, so it may say what it likes."""
    return bool(case.answerable and case.references) and all(map(is_placeholder, case.references))

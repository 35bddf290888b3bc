"""References that are a note from the sheet's author, such as 应拒答 or TBD, and not an answer."""

import re
from collections.abc import Sequence
from typing import Literal

Placeholder = Literal["refusal", "missing", "ambiguous"]

# None, 无 and unknown are left out on purpose: each is the right answer to many a question.
_WORDS: dict[Placeholder, str] = {
    "refusal": (
        r"no answer|unanswerable|out of scope|refusal"
        r"|(?:should |must )?(?:refuse|decline) to answer|(?:should|must) (?:refuse|decline)"
        r"|(?:无|無|没有)答案|(?:不可|无法|無法)回答|(?:应该?|应当|應該?|需要?)?(?:拒答|拒绝回答|拒絕回答)"
    ),
    "missing": (
        r"[-‐-―_/／\\?？.。…]+|tb[acd]|to ?do|to be (?:added|confirmed|determined|filled in)|placeholder"
        r"|待(?:补充?|補充?|填写?|完善|定|确认|確認)|(?:暂?无|無|没有)(?:标准|参考)答案|暂无答案"
    ),
    "ambiguous": r"n/a|n\.a|(?-i:NA)|not applicable|不适用",
}
_PATTERNS = {kind: re.compile(rf"[\s(\[<（【]*(?:{words})[\s)\]>）】.。]*", re.I) for kind, words in _WORDS.items()}
_LONGEST = 40


def placeholder_kind(references: Sequence[str]) -> Placeholder | None:
    """What the references stand for, if all of them are the same kind of note."""
    if not references or len(references[0]) > _LONGEST:
        return None
    return next((kind for kind, pattern in _PATTERNS.items() if all(map(pattern.fullmatch, references))), None)

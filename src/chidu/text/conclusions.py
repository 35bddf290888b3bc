"""Which part of an answer is its last word."""

import re

from chidu.text.segments import sentences

_CONCLUDES = re.compile(
    r"所以|因此|综上|总之|故(?![障事意乡宫])|答案[是为:：]|最终"
    r"|\b(?:therefore|thus|hence|so|in conclusion|in summary|the answer is)\b(?! (?:that|far|on|many|much))",
    re.I,
)
_THEN = re.compile(r"以前|原来|原先|过去|此前|\b(?:used to|previously|formerly|originally)\b", re.I)
_NOW = re.compile(r"现在|目前|如今|现已|\b(?:now|currently|today)\b", re.I)
_CLAUSE = re.compile(r"[^，；。;,.]*(?:[.,](?=\d)[^，；。;,.]*)*[，；。;,.]?")
_SENTENCES_FROM_THE_END = 2


def conclusion_of(answer: str) -> str | None:
    """From a closing "therefore" on. None if the answer is one sentence, or draws no conclusion."""
    ending = " ".join(sentences(answer)[1:][-_SENTENCES_FROM_THE_END:])
    marks = list(_CONCLUDES.finditer(ending))
    return ending[marks[-1].start() :] if marks else None


def without_the_outdated(answer: str, question: str) -> str:
    """Drops what "used to be" so, if the answer also says how it is now and the question is not about the past."""
    if not (_THEN.search(answer) and _NOW.search(answer)) or _THEN.search(question) or len(sentences(answer)) > 2:
        return answer
    return "".join(clause for clause in _CLAUSE.findall(answer) if _NOW.search(clause) or not _THEN.search(clause))

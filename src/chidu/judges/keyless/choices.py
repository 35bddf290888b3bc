"""Answers that pick: an option letter, or several candidates at once."""

import re
from itertools import pairwise

from chidu.text.reading import Reading, read, weight
from chidu.text.words import narrow

_LETTERS = r"(?<![A-Za-z])[A-H](?:(?:[,、和及与 ]| and ){0,3}[A-H]){0,7}(?![A-Za-z])"
_OPTION = re.compile(r"(?<![A-Za-z])([A-H])[.、):: ] ?([^\n]{1,200}?)(?=\s*(?:\n|$|(?<![A-Za-z])\(?[B-H][.、):]))")
_CONCLUSION = re.compile(
    r"(?:(?:答案|选项|选择|正确的)(?:应该|应当|应)?[是为:]|选择?|(?i:answer"
    rf"|option|choice)(?: is|:))[\s:*(\"“]{{0,4}}(?:选项)?({_LETTERS})"
)
_OPENING = re.compile(rf"\W{{0,4}}(?:选项)?({_LETTERS})(?! [a-z])")
_SMALL_LETTER = re.compile(r"^\(?[a-h](?=[.、)](?!\w\.)|$)")
_OR = re.compile(r"或者?是?|还是|也可能是?|也许是?|\bor(?: (?:maybe|perhaps|possibly))?\b|\b(?:maybe|perhaps)\b", re.I)
_ALIAS = re.compile(r"或(?:称|叫|者说|以上|以下)|\bor (?:simply|just|more|less|so)\b", re.I)
_NAMING = re.compile(r"[又也亦][称叫]|\b(?:called|known as|referred to as|termed)\b", re.I)
_RIGHT_AFTER = 12
_BREAK = re.compile(r"[;。!?\n]|\. ")
_GUESSING = re.compile(
    r"可能|也许|大概|要么|不确定|\b(?:maybe|perhaps|possibly|either|might|could be|may be|not sure)\b", re.I
)


def reference_letters(question: str, reference: str) -> frozenset[str]:
    """The options that a reference picks, if it is an answer to a multiple-choice question."""
    reference = narrow(reference).strip()
    match = _OPENING.match(reference)
    if match and (len(_OPTION.findall(narrow(question))) > 1 or re.fullmatch(r"\W*[A-EGH]\W*", reference)):
        return frozenset(re.findall("[A-H]", match[1]))
    return frozenset()


def answer_letters(question: str, answer: str) -> frozenset[str]:
    """The options that an answer concludes with, opens with, or quotes."""
    answer = _SMALL_LETTER.sub(lambda letter: letter[0].upper(), narrow(answer).strip())
    concluded = _CONCLUSION.findall(answer)
    if concluded:
        return frozenset(re.findall("[A-H]", concluded[-1]))
    if opening := _OPENING.match(answer):
        listed = re.findall(r"^([A-H])[.、)]", answer, re.M)
        return frozenset(re.findall("[A-H]", opening[1]) + listed)
    quoted = frozenset(letter for letter, text in _OPTION.findall(narrow(question)) if text.strip("。. ") in answer)
    return quoted or frozenset(re.findall(r"(?<![A-Za-z])[A-H](?![A-Za-z]| [a-z])", answer))


def hedge(answer: str, reference: Reading, question: Reading) -> str | None:
    """The sentence that offers the reference as only one of several alternatives."""
    if _OR.search(reference.text):
        return None
    measured = not all(map(question.states, reference.firm_quantities))
    terms = reference.terms - question.terms
    for sentence in _BREAK.split(narrow(answer)):
        offered = _OR.split(_ALIAS.sub(" ", sentence))
        if len(offered) < 2 or (_NAMING.search(sentence) and not _GUESSING.search(sentence)):
            continue
        sides = [read(side) for side in offered]
        if _rival_quantities(sides, reference) if measured else _rival_phrases(sides, terms, question, sentence):
            return sentence.strip()
    return None


def _rival_quantities(sides: list[Reading], reference: Reading) -> bool:
    for before, after in pairwise(side.firm_quantities for side in sides):
        if before and after and after[0].start < _RIGHT_AFTER:
            one, other = before[-1], after[0]
            if (one.rivals(other) or one.kind == "number") and reference.states(one) != reference.states(other):
                return True
    return False


def _rival_phrases(sides: list[Reading], terms: frozenset[str], question: Reading, sentence: str) -> bool:
    """One side is the reference and another is not, and the sentence says little else."""
    news = [new for side in sides if (new := side.terms - question.terms)]
    room = weight(terms) + (3 if _GUESSING.search(sentence) else 1)
    if not terms or any(weight(new) > room for new in news):
        return False
    return any(terms <= new for new in news) and any(not (terms <= new or new <= terms) for new in news)

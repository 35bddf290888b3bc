"""Answers that pick: an option letter, or several candidates at once."""

import re
from itertools import pairwise

from chidu.text.reading import Reading, read, share, weight
from chidu.text.words import narrow

_LETTERS = r"(?<![A-Za-z])[A-H](?:(?:[,、和及与 ]| and ){0,3}[A-H]){0,7}(?![A-Za-z])"
_OPTION = re.compile(r"(?<![A-Za-z])([A-H])[.、):: ] ?([^\n]{1,200}?)(?=\s*(?:\n|$|(?<![A-Za-z])\(?[B-H][.、):]))")
_CONCLUSION = re.compile(
    r"(?:(?:答案|选项|选择|正确的)(?:应该|应当|应)?[是为:]|选择?|(?i:answer"
    rf"|option|choice)(?: is|:))[\s:*(\"“]{{0,4}}(?:选项)?({_LETTERS})"
)
_OPENING = re.compile(rf"\W{{0,4}}(?:选项)?({_LETTERS})(?! [a-z])")
_OR = re.compile(r"或者?是?|还是|也可能是?|也许是?|\bor(?: (?:maybe|perhaps|possibly))?\b|\b(?:maybe|perhaps)\b", re.I)
_ALIAS = re.compile(r"或(?:称|叫|者说|以上|以下)|\bor (?:simply|just|more|less|so)\b", re.I)
_BREAK = re.compile(r"[;。!?\n]|\. ")
_GUESSING = re.compile(
    r"可能|也许|大概|要么|不确定|\b(?:maybe|perhaps|possibly|either|might|could be|may be|not sure)\b", re.I
)


def reference_letters(question: str, reference: str) -> frozenset[str]:
    """The options that a reference picks, if it is an answer to a multiple-choice question."""
    reference = narrow(reference).strip()
    match = _OPENING.match(reference)
    if match and (len(_OPTION.findall(narrow(question))) > 1 or re.fullmatch(r"\W*[A-H]\W*", reference)):
        return frozenset(re.findall("[A-H]", match[1]))
    return frozenset()


def answer_letters(question: str, answer: str) -> frozenset[str]:
    """The options that an answer concludes with, opens with, or quotes."""
    answer = narrow(answer).strip()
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
    wanted = [quantity for quantity in reference.firm_quantities if not question.states(quantity)]
    terms = reference.terms - question.terms
    for sentence in _BREAK.split(narrow(answer)):
        sides = [read(side) for side in _OR.split(_ALIAS.sub(" ", sentence))]
        if len(sides) < 2:
            continue
        if wanted:
            edges = [
                (a.firm_quantities[-1], b.firm_quantities[0])
                for a, b in pairwise(sides)
                if a.firm_quantities and b.firm_quantities and b.firm_quantities[0].start < 12
            ]
            for edge in edges:
                if (edge[0].rivals(edge[1]) or edge[0].kind == "number") and sum(map(reference.states, edge)) == 1:
                    return sentence.strip()
        elif terms:
            news = [side.terms - question.terms for side in sides]
            brief = all(weight(new) <= weight(terms) + (3 if _GUESSING.search(sentence) else 1) for new in news)
            shares = [share(terms, new) for new in news if new]
            if brief and shares and max(shares) == 1 and min(shares) < 1 and not all(new <= terms for new in news):
                return sentence.strip()
    return None

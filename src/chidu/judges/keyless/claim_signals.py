"""What the wording says for and against a claim's support, and what the model could be asked."""

import re
from dataclasses import dataclass, replace

from chidu.judges.keyless import beliefs
from chidu.judges.keyless.clashes import Clash, absent_quantities, aligned, find_clash, swapped
from chidu.judges.keyless.evidence import Library, Passage, joined, likeness, within_budget
from chidu.judges.keyless.overlap import Wording, runs_of, share_of_runs, substance
from chidu.judges.keyless.weighing import Weighing, ramp
from chidu.text import find_quote
from chidu.text.quantity import Quantity
from chidu.text.reading import Reading, read, weight
from chidu.text.words import fold, is_han, size

_LIST_JOINT = re.compile(r"[、,和及]|\band\b")
_NAME = re.compile(r"(?<=[\w,] )[A-Z][a-z]{2,}|(?<![A-Za-z])[A-Z]{2,}")
_GOES_ON = re.compile(r"[它他她其]|(?:It|Its|He|She|They)\b")
_NEEDS_A_SUBJECT = 12
_MOST_ABOUT_A_SUBJECT = 3
_A_COUNT = 10
_BRIEF = 12
"""In words. In so short an answer any missing quantity is final, and even a doubtful clash needs disproof."""


@dataclass(frozen=True, slots=True)
class Setting:
    """Where a claim stands."""

    about: Reading
    """The question, and the opening of the claim's sentence."""
    opening: Reading | None
    """The sentence's first clause, which names the subject, unless that is the claim."""
    sentence: str
    answer_size: float


@dataclass(frozen=True, slots=True)
class Examined:
    weighing: Weighing
    best: Passage
    is_related: bool
    clash: Clash | None
    absent: list[Quantity]
    lacking: list[str]


def examine(claim: Reading, setting: Setting, library: Library, asked: Reading) -> Examined | None:
    """None if no passage has a word in common with the claim or its setting."""
    if not (passages := library.evidence(claim, setting.about)):
        return None
    best, evidence = passages[0], joined(passages)
    # A claim may take its subject from the question, but not all of its words.
    wording = likeness(claim, evidence, asked) if claim.terms & evidence.terms else likeness(claim, evidence)
    is_related = wording >= beliefs.SOME_WORDING
    clash = find_clash(claim, evidence, asked) if is_related else None
    home = [] if clash else _about_the_subject(setting, library)
    is_borrowed = bool(home and best not in home and (clash := find_clash(claim, joined(home), asked)))
    if clash and is_borrowed:
        passages, clash = home, replace(clash, certain=False)
    absent = [it for it in absent_quantities(claim, evidence, asked) if not any(map(it.rounds, evidence.quantities))]
    verbatim = claim.terms <= best.reading.terms and claim.pairs <= best.reading.pairs and not clash
    verbatim = verbatim and all(map(best.reading.states, claim.firm_quantities))

    is_long, is_chinese = ramp(setting.answer_size, 2 * _BRIEF, 8 * _BRIEF), float(any(map(is_han, claim.stems)))
    # The model is at its best on a short claim, or where it can read the whole source.
    is_brief = 1 - min(ramp(setting.answer_size, _BRIEF / 2, 2 * _BRIEF), ramp(library.size, 3 * _BRIEF, 8 * _BRIEF))
    signals = _wording(claim, setting, best, evidence, library, asked) | _faults(
        claim, evidence, library, clash, absent
    )
    signals |= {"base": 1.0, "verbatim": float(verbatim), "long claim": ramp(size(claim.text), 4, 32)}
    signals["other subject"] = float(is_borrowed)
    signals["part of a sentence"] = ramp(size(setting.sentence) / max(size(claim.text), 1), 1, 8)
    settings = {"brief": is_brief, "middling answer": max(1 - is_brief - is_long, 0), "long answer": is_long}
    settings |= {"Chinese prose": is_chinese * (1 - is_brief), "English prose": (1 - is_chinese) * (1 - is_brief)}
    signals |= {f"{name}, {when}": it * share for name, it in signals.items() for when, share in settings.items()}

    # The labelled sets have too few altered copies for the weights to learn these, so they are rules at any length.
    ruled = False if signals["other quantity"] or signals["new quantity"] else None
    proof = beliefs.LIKELY if signals["reversal"] else 0.0
    if setting.answer_size <= _BRIEF:
        is_plain = verbatim and (claim.firm_quantities or find_quote(best.text, claim.text))
        ruled = False if absent or ruled is False else True if is_plain else None
        proof = beliefs.SURE if clash or signals["swap"] else 0
    if len(passages) == 1 and size(best.text) < _NEEDS_A_SUBJECT:
        passages = [best, *library.before(best)]
    questions = (
        {} if verbatim and not is_brief else {"claim": (aligned(within_budget(passages, claim), claim), claim.text)}
    )
    lacking = substance(claim).words_outside(evidence.terms)
    return Examined(Weighing(signals, questions, settings, ruled, proof), best, is_related, clash, absent, lacking)


def _about_the_subject(setting: Setting, library: Library) -> list[Passage]:
    """The passage that backs the sentence's opening, and those after it that go on with "it"."""
    found = library.evidence(setting.opening, setting.about)[:1] if setting.opening else []
    while found and (following := library.passages[found[-1].place + 1 :][:1]) and _GOES_ON.match(following[0].text):
        found += following
    return found[:_MOST_ABOUT_A_SUBJECT]


def _wording(
    claim: Reading, setting: Setting, best: Passage, evidence: Reading, library: Library, asked: Reading
) -> dict[str, float]:
    plain, whole = substance(claim), library.wording
    lacking = whole.lacking(plain.terms)
    in_question = {pair for pair in plain.pairs & asked.pairs if pair not in whole.pairs and is_han(pair[0])}
    sentence = substance(read(setting.sentence))
    echoed = runs_of(setting.sentence, 2) & runs_of(asked.text, 2)
    unechoed = echoed.difference(*(runs_of(text, 2) for text in library.texts))
    return {
        "words in the best passage": Wording([best.reading]).share(plain.terms),
        "words in the evidence": Wording([evidence]).share(plain.terms),
        "words anywhere": whole.share(plain.terms),
        "pairs anywhere": whole.share_of_pairs(plain),
        "runs anywhere": share_of_runs(claim.text, library.texts, 3),
        "sentence's words": whole.share(sentence.terms),
        "sentence's pairs": share_of_runs(setting.sentence, library.texts, 2),
        "sentence's tokens": share_of_runs(setting.sentence, library.texts, 1),
        "only in the question's pairs": len(unechoed) / max(len(echoed), 1),
        "new words": ramp(1 + weight(lacking), 1, 8),
        "longest gap": ramp(1 + whole.longest_gap(plain), 1, 8),
        "only in the question": ramp(1 + weight(lacking & asked.terms) + len(in_question) / 2, 1, 4),
        "new name": float(any(whole.lacking(read(name).terms) for name in _NAME.findall(claim.text))),
        "new item": float(_has_new_item(claim, whole)),
    }


def _faults(
    claim: Reading, evidence: Reading, library: Library, clash: Clash | None, absent: list[Quantity]
) -> dict[str, float]:
    """A summary often counts things that its source only lists."""
    nowhere = [it for it in absent if not any(passage.reading.states(it) for passage in library.passages)]
    counts = [it for it in nowhere if it.kind == "number" and (it.number or 0) <= _A_COUNT]
    is_of_quantities = clash is not None and any(fold(it.text) == fold(clash.claimed) for it in claim.quantities)
    return {
        "other quantity": float(is_of_quantities and bool(clash and clash.certain)),
        "reversal": float(not is_of_quantities and bool(clash and clash.certain)),
        "doubtful clash": float(bool(clash and not clash.certain)),
        "new quantity": float(len(nowhere) > len(counts)),
        "new count": float(bool(counts)),
        "swap": float(swapped(claim, evidence)),
    }


def _has_new_item(claim: Reading, whole: Wording) -> bool:
    """One made-up item hardly shows in the wording of a long list."""
    items = [read(item).terms for item in _LIST_JOINT.split(claim.text)]
    return len(items) > 2 and any(terms and whole.lacking(terms) == terms for terms in items[1:])

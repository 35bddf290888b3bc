"""Whether some chunks support an answer that means nothing without its question: "15 天", "Maria", "no"."""

from dataclasses import replace

from chidu.judges.keyless import beliefs, reasons
from chidu.judges.keyless.claim_signals import Setting
from chidu.judges.keyless.clashes import absent_quantities, aligned, find_clash
from chidu.judges.keyless.evidence import Library, Passage, joined, likeness
from chidu.judges.keyless.statements import (
    Sources,
    Support,
    check_statement,
    contradicted_by,
    not_mentioned,
    search_by_meaning,
)
from chidu.text.questions import affirmed, answered
from chidu.text.reading import Reading, read, weight

_DISTINCTIVE = 1.5
"""In words. A name or phrase this long seldom turns up by chance."""
_TERSE_QUESTION = 3
"""In words. In so short a question every word tells its subject from a neighbouring one."""
_SAME_PHRASE = 0.85


def check_yes_or_no(yes: bool, sources: Sources) -> Support:
    claim = read(affirmed(sources.question.text))
    # The question is now the claim, so none of its words or quantities can be taken as given.
    found = check_statement(
        _within_limits(claim, sources.library), Setting(claim, None, claim.text, 0), replace(sources, question=read(""))
    )
    if found.passage is None:
        return Support(found.verdict, found.reason)
    return (
        Support("supported", reasons.ENTAILED, found.passage) if found.holds == yes else contradicted_by(found.passage)
    )


def _within_limits(claim: Reading, library: Library) -> Reading:
    """Whether day 5 will do is settled by "within 7 days", so ask about the limit instead."""
    for passage in library.evidence(claim, claim)[:1]:
        for quantity in claim.firm_quantities:
            for limit in passage.reading.quantities:
                if limit.admits(quantity) and quantity.bound in ("", limit.bound):
                    return read(claim.text[: quantity.start] + limit.text + claim.text[quantity.end :])
    return claim


def check_fragment(answer: Reading, sources: Sources) -> Support:
    """A few words count only where they are said of what the question asks about."""
    library, asked = sources.library, sources.question
    statement = read(answered(asked.text, answer.text))
    holders = [passage for passage in library.passages if _holds(passage.reading, answer, asked)]
    if not holders:
        found = _in_other_words(answer, statement, sources)
        return found if found.passage else search_by_meaning(statement, sources) or found
    best = max(holders, key=lambda passage: likeness(asked, passage.reading))
    found = Support("supported", reasons.SAME_WORDS, best)
    if not sources.thrifty and answer.terms == best.reading.terms and answer.terms and answer.firm_quantities:
        return found  # It brings the passage's own subject, so it is faithful even if beside the point.
    nearby = joined([*library.before(best), best])
    about = likeness(asked, nearby)
    chunk_about = likeness(asked, *(passage.reading for passage in library.passages if passage.chunk == best.chunk))
    terse = weight(asked.terms) <= _TERSE_QUESTION
    distinctive = weight(answer.terms) >= _DISTINCTIVE and chunk_about >= beliefs.NEAR_SUBJECT
    if distinctive and _answered_elsewhere(best, statement, sources):
        return Support("unsupported", reasons.STRAY)
    if distinctive and (not terse or likeness(asked, best.reading) > 0):
        return found
    clash = None
    if answer.firm_quantities:
        clash = find_clash(statement, joined({best, *library.evidence(asked, answer)[:1]}), asked)
        clash = clash if clash and clash.claimed and clash.claimed in answer.text else None
    has_every_word = about == 1 or asked.terms <= best.reading.terms
    if not clash and (has_every_word or (not terse and chunk_about >= beliefs.SAME_SUBJECT)):
        return found
    if sources.infer is None:
        fits = not clash and (about > beliefs.NEAR_SUBJECT or chunk_about >= beliefs.SAME_SUBJECT)
    else:
        odds = sources.infer(aligned(best.reading if clash else nearby, statement), statement.text)
        fits = odds.entailed >= (beliefs.SURE if clash or about < beliefs.NEAR_SUBJECT else beliefs.LIKELY)
    if fits:
        return found
    return Support("contradicted", clash.against_context(), best) if clash else Support("unsupported", reasons.STRAY)


def _answered_elsewhere(holder: Passage, statement: Reading, sources: Sources) -> bool:
    """Whether another passage has all of the question's words and, by the model's reading, another answer."""
    asked = sources.question
    if sources.infer is None or asked.terms <= holder.reading.terms:
        return False
    others = [passage for passage in sources.library.evidence(asked, asked)[:1] if asked.terms <= passage.reading.terms]
    return any(sources.infer(other.text, statement.text).contradicted >= beliefs.SURE for other in others)


def _holds(passage: Reading, answer: Reading, asked: Reading) -> bool:
    if not answer.terms and not answer.quantities:
        return answer.text.casefold() in passage.text.casefold()
    needed = answer.firm_quantities or (() if answer.terms else answer.quantities)
    if likeness(answer, passage) < _SAME_PHRASE or not all(map(passage.states, needed)):
        return False
    return not find_clash(answer, passage, asked)


def _in_other_words(answer: Reading, statement: Reading, sources: Sources) -> Support:
    """No passage has the answer's words, but the one nearest the question may say it in others."""
    asked, infer = sources.question, sources.infer
    passages = sources.library.evidence(statement, asked)
    if not passages:
        return Support("unsupported", reasons.NO_CONTEXT)
    best, evidence = passages[0], joined(passages)
    about = likeness(asked, best.reading)
    clash = find_clash(answer, evidence, asked)
    if clash and about >= beliefs.NEAR_SUBJECT:
        return Support("contradicted", clash.against_context(), best)
    if absent := absent_quantities(answer, evidence, asked):
        return not_mentioned([quantity.text for quantity in absent])
    if not clash and about >= (beliefs.SAME_SUBJECT if sources.thrifty else 0):
        has_wording = likeness(answer, evidence) >= beliefs.ENOUGH_WORDING
        premise = aligned(evidence, answer)
        if infer is None:
            if has_wording and about >= beliefs.NEAR_SUBJECT:
                return Support("supported", reasons.SAME_WORDS, best)
        elif (
            infer(premise, statement.text).entailed >= beliefs.LIKELY
            if has_wording
            else beliefs.fragment_follows(infer, premise, answer.text, premise, statement.text)
        ):
            return Support("supported", reasons.ENTAILED, best)
    return not_mentioned(answer.words_outside(evidence.terms))

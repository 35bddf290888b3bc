"""Show one case of a comparison: both answers with their differences marked, and what moved."""

import difflib
import re
from collections.abc import Iterator

from chidu.analysis.comparison import CaseChange, RunComparison
from chidu.analysis.preferences import Preference
from chidu.analysis.results import Result
from chidu.i18n import Language, Phrase
from chidu.models.case import Context
from chidu.models.dialogue import is_a_dialogue
from chidu.models.trial import Trial
from chidu.report import figures
from chidu.report.case_view import (
    BRIEF,
    LABEL,
    asked_in,
    beside_the_dialogue,
    chunk_text,
    diagnosis_of,
    score_line,
    text_fields,
)
from chidu.report.dialogue_view import side_by_side
from chidu.report.document import (
    Card,
    Cell,
    HighlightedText,
    Text,
    Tone,
)
from chidu.report.plain_names import case_title
from chidu.text.words import HAN

_PIECE = re.compile(rf"[{HAN}]|[^\W{HAN}]+|\s+|.", re.DOTALL)
_MOST_PIECES = 1500
_ALIKE_ENOUGH = 0.4

BEFORE, AFTER = Phrase("Before", "之前"), Phrase("After", "之后")
_PREFERRED = Phrase("Preferred", "更好的回答")
_WINNERS = {"baseline": BEFORE, "candidate": AFTER, "tie": Phrase("Tie", "平局"), None: Phrase("Failed", "失败")}
_GAINED, _LOST = Phrase("Chunk gained", "新增片段"), Phrase("Chunk lost", "丢失片段")
_OVERRULED = {
    True: Phrase(
        "{side}: people pass {metric}, and the judge fails it. {note}",
        "{side}：{metric} 人工判为通过，评判器判为不通过。{note}",
    ),
    False: Phrase(
        "{side}: people fail {metric}, and the judge passes it. {note}",
        "{side}：{metric} 人工判为不通过，评判器判为通过。{note}",
    ),
}
_WAS = Phrase("Was: {reason}", "之前：{reason}")
_TONES: dict[int, Tone] = {-1: "bad", 0: "quiet", 1: "good"}


def marked_pair(before: str, after: str) -> tuple[HighlightedText, HighlightedText]:
    """Highlight what was removed from one answer and added in the other.

    Answers with little in common stay unmarked, since nearly every word would be.
    """
    old, new = _PIECE.findall(before), _PIECE.findall(after)
    matcher = difflib.SequenceMatcher(None, old, new, autojunk=False)
    if max(len(old), len(new)) > _MOST_PIECES or _likeness(matcher, old, new) < _ALIKE_ENOUGH:
        return HighlightedText([Text(before)]), HighlightedText([Text(after)])
    steps = matcher.get_opcodes()

    def marked(pieces: list[str], spans: list[tuple[str, int, int]], tone: Tone) -> HighlightedText:
        return HighlightedText(
            [Text("".join(pieces[a:b]), "plain" if step == "equal" else tone) for step, a, b in spans if a < b]
        )

    return (
        marked(old, [(step, a, b) for step, a, b, _, _ in steps], "removed"),
        marked(new, [(step, a, b) for step, _, _, a, b in steps], "added"),
    )


def _likeness(matcher: difflib.SequenceMatcher[str], old: list[str], new: list[str]) -> float:
    """Return the share of the shorter answer that both answers have, ignoring spaces."""
    kept = sum(not piece.isspace() for a, _, size in matcher.get_matching_blocks() for piece in old[a : a + size])
    return kept / max(1, min(sum(not piece.isspace() for piece in pieces) for pieces in (old, new)))


def change_card(
    case: CaseChange, changes: RunComparison, preference: Preference | None, language: Language, in_full: bool
) -> Card:
    before, after, longest = case.before, case.after, None if in_full else BRIEF
    fields = text_fields(beside_the_dialogue(asked_in(after.trial), after.trial), language, longest)
    titles, table = (BEFORE.say(language), AFTER.say(language)), None
    if is_a_dialogue(before.trial) or is_a_dialogue(after.trial):
        table = side_by_side(before, after, titles, language, in_full)
    else:
        answers = marked_pair(*(figures.shortened(said(result.trial), longest) for result in (before, after)))
        fields += zip(titles, answers, strict=True)
    fields += _moves(case, changes, language, longest)
    if preference:
        fields.append((_PREFERRED.say(language), f"{_WINNERS[preference.winner].say(language)}  {preference.reason}"))
    diagnoses = " → ".join(dict.fromkeys(diagnosis_of(it, language) for it in (before, after)))
    more = [*_chunks(after, before, _GAINED, language), *_chunks(before, after, _LOST, language)] if in_full else []
    return Card(case_title(after.trial.case), Text(diagnoses, _TONES[case.direction]), fields, more, table=table)


def said(trial: Trial) -> str:
    return f"({trial.error})" if trial.error else trial.answer


def _moves(
    case: CaseChange, changes: RunComparison, language: Language, longest: int | None
) -> Iterator[tuple[str, Cell]]:
    """Yield a field for each metric that changed or failed, with the reason for the lower score."""
    pair, given = case.pair, {""}
    for name in dict.fromkeys([changes.primary, *changes.metrics]):
        if not pair.has(name) or pair.before.values[name] == pair.after.values[name]:
            continue
        old, new = pair.before.values[name], pair.after.values[name]
        lower = (case.after if new < old else case.before).scores.get(name)
        reason = figures.shortened(lower.reason, longest) if lower and lower.reason not in given else ""
        given.add(lower.reason if lower else "")
        reason = _WAS.say(language, reason=reason) if reason and old < new else reason
        line = f"{figures.fraction(old)} → {figures.fraction(new)}  {reason}".strip()
        yield name, Text(line, _TONES[pair.direction(name)])
    for side, result in ((BEFORE, case.before), (AFTER, case.after)):
        for name, label in result.labels.items():
            if label.passed != result.judges_scores[name].passed:
                said = _OVERRULED[label.passed].say(
                    language, side=side, metric=name, note=figures.shortened(label.note, longest)
                )
                yield LABEL.say(language), Text(said.strip(), "quiet")
    for name, score in case.after.scores.items():
        if score.status == "failed":
            yield name, score_line(score, language, longest)


def chunks_only_in(result: Result, other: Result) -> list[tuple[int, Context]]:
    """List the chunks that `result` retrieved and `other` did not, with their ranks."""
    known = {(context.id, context.text) for context in other.trial.contexts or ()}
    return [(rank, it) for rank, it in enumerate(result.trial.contexts or (), 1) if (it.id, it.text) not in known]


def _chunks(result: Result, other: Result, label: Phrase, language: Language) -> Iterator[tuple[str, Cell]]:
    for _, context in chunks_only_in(result, other):
        yield label.say(language), chunk_text(context)

"""What changed between two answers: English by word, Chinese by character."""

import difflib
import re

from chidu.report.document import Marked, Text, Tone
from chidu.text.words import HAN

_PIECE = re.compile(rf"[{HAN}]|[^\W{HAN}]+|\s+|.", re.DOTALL)
_MOST_PIECES = 1500
_ALIKE_ENOUGH = 0.4


def marked_pair(before: str, after: str) -> tuple[Marked, Marked]:
    """Answers with little in common stay unmarked, since nearly every word would be."""
    old, new = _PIECE.findall(before), _PIECE.findall(after)
    matcher = difflib.SequenceMatcher(None, old, new, autojunk=False)
    if max(len(old), len(new)) > _MOST_PIECES or _likeness(matcher, old, new) < _ALIKE_ENOUGH:
        return Marked([Text(before)]), Marked([Text(after)])
    steps = matcher.get_opcodes()

    def marked(pieces: list[str], spans: list[tuple[str, int, int]], tone: Tone) -> Marked:
        return Marked(
            [Text("".join(pieces[a:b]), "plain" if step == "equal" else tone) for step, a, b in spans if a < b]
        )

    return (
        marked(old, [(step, a, b) for step, a, b, _, _ in steps], "removed"),
        marked(new, [(step, a, b) for step, _, _, a, b in steps], "added"),
    )


def _likeness(matcher: difflib.SequenceMatcher[str], old: list[str], new: list[str]) -> float:
    """The share of the shorter answer that is kept, spaces aside."""
    kept = sum(not piece.isspace() for a, _, size in matcher.get_matching_blocks() for piece in old[a : a + size])
    return kept / max(1, min(sum(not piece.isspace() for piece in pieces) for pieces in (old, new)))

"""Read the scenario files that data/README.md describes. As a script, check the files named."""

import re
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

KINDS = "number polarity party time row entity condition reasoning invented premise omission".split()  # noqa: SIM905
_LINE = re.compile(r"(# field|Q|C[*~]?|R|A[-+~x0]): ?(.*)")
_MARK = re.compile(
    r"<<(?P<filler>.+?)>>|<\?(?P<gap>.+?)\?>"
    r"|\{\{(?P<text>(?:(?!\{\{).)*?)(?:=>(?P<swap>(?:(?!\{\{).)*?))?@(?P<kind>[a-z]+)(?P<key>!?)\}\}",
    re.DOTALL,
)
_STRAY = re.compile(r"<<|>>|<\?|\?>|\{\{|@[a-z]+!?\}|=>")


@dataclass(frozen=True)
class Piece:
    """A stretch of an answer. Its role is `claim`, `filler`, `gap` or `bad`; `unmarked` is any but the last."""

    text: str
    role: str = "claim"
    kind: str = ""
    swap: str | None = None
    """The other half of a pair that differs in one fact."""
    breaks_correctness: bool = False


@dataclass(frozen=True)
class Answer:
    grade: str
    """The sign after `A`, or `?` for an incorrect answer whose relevance is not labelled."""
    pieces: tuple[Piece, ...]

    @property
    def text(self) -> str:
        return "".join(piece.text for piece in self.pieces)


@dataclass
class Scenario:
    field_name: str
    question: str
    contexts: list[str] = field(default_factory=list)
    useful: list[bool] | None = field(default_factory=list)
    """Chunk by chunk, whether it backs some of the reference; None where the source does not say."""
    covered: bool = False
    reference: str = ""
    answers: list[Answer] = field(default_factory=list)


def read_scenarios(path: Path) -> list[Scenario]:
    scenarios: list[Scenario] = []
    problems, field_name = [], ""
    for number, line in enumerate(path.read_text(encoding="utf-8").split("\n"), 1):
        try:
            if not line.strip():
                continue
            if not (match := _LINE.fullmatch(line)):
                raise ValueError("the line does not start with a known label")
            label, text = match[1], match[2].strip().replace("\\n", "\n")
            if label == "# field":
                field_name = text
            elif label == "Q":
                scenarios.append(Scenario(field_name, text))
            elif not scenarios:
                raise ValueError("no question comes before it")
            else:
                _add(scenarios[-1], label, text)
        except ValueError as error:
            problems.append(f"{path}:{number}: {error}")
    problems += [
        f"{path}: {it.question!r} lacks a field, a reference or an answer"
        for it in scenarios
        if not (it.field_name and it.reference and it.answers)
    ]
    if problems:
        raise ValueError("\n".join(problems))
    return scenarios


def _add(scenario: Scenario, label: str, text: str) -> None:
    if label == "R":
        scenario.reference = text
    elif label[0] == "C":
        scenario.contexts.append(text)
        scenario.useful = [*(scenario.useful or []), label != "C"]
        scenario.covered |= label == "C*"
    else:
        scenario.answers.append(Answer(label[1], tuple(piece for piece in _pieces(text) if piece.text)))


def _pieces(text: str) -> Iterator[Piece]:
    if stray := _STRAY.search(_MARK.sub(lambda mark: mark["filler"] or mark["gap"] or mark["text"], text)):
        raise ValueError(f"{stray[0]!r} is part of a mark that is malformed or inside another")
    end = 0
    for mark in _MARK.finditer(text):
        yield Piece(text[end : mark.start()])
        end = mark.end()
        if mark["kind"] is None:
            yield Piece(mark["filler"], "filler") if mark["filler"] else Piece(mark["gap"], "gap")
        elif mark["kind"] not in KINDS:
            raise ValueError(f"{mark['kind']!r} is not a kind of error")
        elif not mark["text"] or (mark["kind"] == "omission") != (mark["swap"] == ""):
            raise ValueError(f"in {mark[0]}, both sides need words, except an omission's right side, which is empty")
        elif mark["swap"] is None:
            yield Piece(mark["text"], "bad", mark["kind"])
        else:
            yield Piece(mark["text"], "claim", mark["kind"], mark["swap"], bool(mark["key"]) or not mark["swap"])
    yield Piece(text[end:])


if __name__ == "__main__":
    for name in sys.argv[1:]:
        try:
            found = read_scenarios(Path(name))
        except ValueError as error:
            sys.exit(str(error))
        answers = [answer for scenario in found for answer in scenario.answers]
        kinds = Counter(piece.kind for answer in answers for piece in answer.pieces if piece.kind)
        print(f"{name}: {len(found)} scenarios, {dict(Counter(it.grade for it in answers))}, {dict(kinds)}")

"""People's labels, what each is about, and the random draws that ask for them."""

import operator
import time
from collections.abc import Sequence
from typing import Literal, NamedTuple, Self

from pydantic import Field

from chidu.models.base import Record, digest
from chidu.models.case import Message
from chidu.models.dialogue import is_a_dialogue, last_evidence, turns_of
from chidu.models.trial import Trial

Origin = Literal["sample", "comparison", "file", "chosen"]
"""How the answer came to be labelled: drawn from a run, drawn for a comparison, in a ready-labelled file, or picked."""


class Parts(NamedTuple):
    """A digest of each part of a trial that a label can be about. Stored labels go by these, so they never change."""

    question: str
    reference: str
    answer: str
    """Empty if the app failed or said nothing."""
    chunks: str
    actions: str


_OF_THE_ANSWER, _OF_THE_RETRIEVAL = ("question", "answer"), ("question", "reference", "chunks")
_NEEDED: dict[str, tuple[str, ...]] = {
    "correctness": ("question", "reference", "answer"),
    "faithfulness": ("question", "answer", "chunks"),
    **dict.fromkeys(["answer_relevancy", "answer_rate", "no_wrong_abstention", "right_abstention"], _OF_THE_ANSWER),
    **dict.fromkeys(["context_recall", "context_precision", "hit_rate"], _OF_THE_RETRIEVAL),
}
"""What a person reads to label each metric, in the order of `Parts`. For any other metric, it may be anything."""
_PICKERS = {metric: operator.itemgetter(*map(Parts._fields.index, names)) for metric, names in _NEEDED.items()}


def label_key(metric: str, parts: Sequence[str]) -> str:
    """What a label is filed under. Trials that share it share their label, in any run."""
    return "-".join(_PICKERS[metric](parts) if metric in _PICKERS else parts)


def is_of_no_answer(metric: str, key: str) -> bool:
    """Whether a key stands for an app error or an empty answer, under a metric that reads the answer."""
    needed = _NEEDED.get(metric, ())
    return "answer" in needed and not key.split("-")[needed.index("answer")]


class Subject(Record):
    """What a person was shown. It is kept with their label, which outlives the run."""

    question: str
    history: tuple[Message, ...] = ()
    references: tuple[str, ...] = ()
    needs_all: bool = False
    answerable: bool = True
    answer: str = ""
    contexts: tuple[str, ...] = ()
    """A chunk without text is given by its id."""
    actions: tuple[str, ...] = ()
    demands: tuple[str, ...] = ()
    """What else the case asks for: a goal, tool calls or assertions."""
    group: str | None = None
    turns: tuple[str, ...] = ()
    """In a conversation, each turn before the last: what was said and what was wanted."""
    run: str | None = Field(default=None, exclude=True)
    """The id of the run in which they saw it, which the store keeps in a column."""

    @classmethod
    def of(cls, trial: Trial, run: str | None = None) -> Self:
        case, transcript = trial.case, trial.output.transcript if trial.output else ()
        earlier = turns_of(trial)[:-1] if trial.output and is_a_dialogue(trial) else []
        demands = (
            case.goal,
            *(case.expected_tools or ()),
            *case.forbidden_tools,
            *case.assertions,
            *(it.canonical_json() for it in case.checks),
        )
        return cls.model_construct(
            question=trial.question,
            history=trial.history,
            references=case.references,
            needs_all=case.needs_all_references,
            answerable=case.answerable,
            answer=trial.answer.strip(),
            contexts=tuple(it.text or it.id or "" for it in last_evidence(trial)),
            actions=(*map(str, trial.tool_calls), *(it.content for it in transcript)),
            demands=tuple(filter(None, map(str, demands))),
            group=case.group,
            turns=tuple("\n".join([it.trial.question, it.spoken, *it.trial.references]) for it in earlier),
            run=run,
        )

    @property
    def parts(self) -> Parts:
        return Parts(
            digest(self.question, [(it.role, it.content) for it in self.history], *self.turns)[:16],
            digest(sorted(set(self.references)), self.needs_all, self.answerable)[:12],
            self.answer and digest(self.answer)[:12],
            digest(self.contexts)[:12] if self.contexts else "",
            digest(self.actions, self.demands)[:12] if self.actions or self.demands else "",
        )


class Opinion(Record):
    passed: bool
    note: str = ""
    author: str | None = None
    origin: Origin = "chosen"
    given_at: float = Field(default_factory=time.time)


class JudgesView(Record):
    """What the judge of the run had said when the label was given."""

    judge: str
    """Its fingerprint."""
    dataset: str
    passed: bool


class Label(Opinion):
    """A person's verdict on one answer, for one metric."""

    metric: str = Field(max_length=255)
    key: str = Field(max_length=100)
    judged: JudgesView | None = None
    earlier: tuple[Opinion, ...] = ()
    """Other people's opinions that it replaced, oldest first."""

    @property
    def stamp(self) -> str:
        """A digest that a form sends back, so that a concurrent edit can be detected."""
        return digest(self.passed, self.note, self.author)

    def after(self, old: "Label | None") -> "Label":
        """This label as the successor of another. Only its own author's correction leaves no trace of the old one."""
        if old is None:
            return self
        is_repeated = old.passed == self.passed and old.note in self.note
        is_replaced = old.author == self.author and (self.author is not None or is_repeated)
        earlier = {*old.earlier, *self.earlier, *[old.opinion] * (not is_replaced)} - {self.opinion}
        changes = {"earlier": tuple(sorted(earlier, key=lambda it: it.given_at)), "judged": self.judged or old.judged}
        return self.model_copy(update=changes | ({"origin": old.origin} if self.origin == "chosen" else {}))

    def merged(self, other: "Label") -> "Label":
        """Merge two copies of an answer's label, from two stores or files. The later one stands."""
        return self.after(other) if self.given_at >= other.given_at else other.after(self)

    @property
    def opinion(self) -> Opinion:
        return Opinion(**{name: getattr(self, name) for name in Opinion.model_fields})


class SampledTrial(Record):
    """One trial of a run's random sample."""

    position: int
    repeat: int
    metric: str
    draw: int
    """Its place in the sample."""
    answered: bool = False
    """Someone came to it by going through the sample. Its label may also have come another way."""


class DrawnPair(Record):
    """Two answers to one case, which differ, and of which at least one had no label at the draw."""

    case: str
    keys: tuple[str, str]
    share: float = Field(gt=0, le=1)
    """Of the case's repeats."""
    weight: float = Field(gt=0)
    rank: float = Field(ge=0)
    """A uniform random number over the weight. Pairs are labelled from the lowest up."""
    known: float
    hints: tuple[float, float, float]
    """What was known at the draw, and what the judge made of the rest. Later labels and judges must not move them."""


class ComparisonDraw(Record):
    """The random order in which the differing answers of two runs are to be labelled.

    It goes by the answers and not by the runs, so it also serves their rescorings, files and pushed copies.
    """

    metric: str = Field(max_length=255)
    key: str = Field(max_length=100)
    pairs: tuple[DrawnPair, ...]
    offered: int = Field(default=0, ge=0)
    """How many of the pairs have been put before people."""
    may_stop: bool = False
    """People have seen a result while they could still go on, so the interval has to allow for their stopping."""
    drawn_at: float = Field(default_factory=time.time)


class Labelling(Record):
    """All that people have said about a run's answers, as a baseline file or a pushed run carries it."""

    labels: tuple[Label, ...] = ()
    sample: tuple[SampledTrial, ...] = ()
    draws: tuple[ComparisonDraw, ...] = ()

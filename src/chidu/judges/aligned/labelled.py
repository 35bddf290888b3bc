"""A labelled answer to learn from, and the folds that keep related answers together."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from chidu.models.base import digest
from chidu.models.label import Subject
from chidu.models.verdict import GradingRequest, GroundingRequest

FOLDS = 10


@dataclass(frozen=True)
class Labelled:
    key: str
    request: GradingRequest | GroundingRequest
    passed: bool
    note: str = ""
    group: str | None = None
    is_drawn: bool = True
    """False if a person picked the answer, as from a list of failures."""


def request_for(metric: str, subject: Subject) -> GradingRequest | GroundingRequest | None:
    """What the metric asks a judge about this answer. None if it asks nothing that a label could teach."""
    asked: dict[str, Any] = {"question": subject.question, "history": subject.history, "answer": subject.answer}
    if not subject.answer or subject.turns:  # A label on a conversation does not say which turn it is about.
        return None
    if metric == "faithfulness":
        return GroundingRequest(**asked, contexts=subject.contexts) if subject.contexts else None
    if subject.answerable and subject.references:
        return GradingRequest(**asked, references=subject.references, needs_all=subject.needs_all)
    return None


def clusters_of(labels: Sequence[Labelled]) -> list[int]:
    """Number the answers so that any two with one group or one question have the same number."""
    parents: dict[Hashable, Hashable] = {}

    def root(node: Hashable) -> Hashable:
        while (parent := parents.setdefault(node, node)) != node:
            parents[node], node = parents[parent], parent
        return node

    def question_of(it: Labelled) -> str:
        """Without a question, the sources stand for it."""
        given = vars(it.request)
        return digest(it.request.question.strip().casefold() or given.get("contexts") or given.get("references"))

    for it in labels:
        if it.group is not None:
            parents[root(question_of(it))] = root(("group", it.group))
    numbers: dict[Hashable, int] = {}
    return [numbers.setdefault(root(question_of(it)), len(numbers)) for it in labels]


def folds_of(labels: Sequence[Labelled]) -> list[list[int]]:
    """Split the places of the labels into folds of about equal size, each cluster whole. The split is fixed."""
    members = defaultdict(list)
    for at, cluster in enumerate(clusters_of(labels)):
        members[cluster].append(at)
    folds: list[list[int]] = [[] for _ in range(FOLDS)]
    for own in sorted(members.values(), key=lambda it: (-len(it), min(digest(labels[at].key) for at in it))):
        min(folds, key=len).extend(own)
    return list(filter(None, folds))

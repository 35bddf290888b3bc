"""All that an aligned judge has learned, as the store and a file hold it. It has no address and no secret."""

import re
from typing import Annotated, Final, Literal

from pydantic import AfterValidator, Field, StringConstraints

from chidu.i18n import Phrase
from chidu.judges.aligned.features import SIGNS
from chidu.models.base import InvalidValueError, Record, digest

FORMAT: Final = "chidu-judge"
KINDS = {"correctness": "grading", "faithfulness": "grounding"}
"""The metrics that can be aligned, with the kind of request behind each."""
NAME = r"\w[\w.-]{0,99}"
VERSIONED = re.compile(rf"({NAME})@([0-9]{{1,9}})")
_VERSION = 1
"""Raise it when the same record would give another verdict or prompt."""

Term = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100, pattern=r"\w")]
_Weight = Annotated[float, Field(ge=-1000, le=1000)]


def _known(name: str) -> str:
    if name not in SIGNS:
        raise InvalidValueError(Phrase(f"there is no feature {name!r:.40}", f"没有名为 {name!r:.40} 的特征"))
    return name


class Correction(Record):
    """A logistic regression that gives a keyless judge's log odds anew."""

    weights: dict[Annotated[str, AfterValidator(_known)], _Weight]
    bias: _Weight
    revises: tuple[bool, ...]
    """The verdicts that it may change: passes, failures or both. It needs labels on a kind to touch it."""


class Example(Record):
    """A labelled answer that an LLM is shown. One that was too long has only its note."""

    passed: bool
    note: str = ""
    question: str = ""
    sources: tuple[str, ...] = ()
    """The references, or the sentences of the chunks that bear on the answer."""
    answer: str = ""


class Alignment(Record):
    format: Literal["chidu-judge"] = FORMAT
    name: str = Field(pattern=f"^{NAME}$")
    number: int = Field(default=0, ge=0)
    base: str = Field(min_length=1, max_length=300)
    """`local`, `rules` or an LLM's name."""
    base_fingerprint: str
    needs_address: bool = False
    """The LLM was at an address of the user's own, which has to be given again."""
    glossary: tuple[Annotated[tuple[Term, ...], Field(min_length=1)], ...] = ()
    corrections: dict[str, Correction] = Field(default_factory=dict)
    examples: dict[str, tuple[Example, ...]] = Field(default_factory=dict)
    """Both are by the kind of request."""
    learned_from: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.name}@{self.number}"

    def has_learned(self, kind: str) -> bool:
        return kind in self.corrections or kind in self.examples

    def digest_for(self, kind: str) -> str | None:
        """A digest of what it adds to a kind of request. None if it adds nothing."""
        parts = [*filter(None, [self.corrections.get(kind)]), *self.examples.get(kind, ())]
        added = [it.model_dump(exclude_defaults=True) for it in parts]
        return digest(_VERSION, self.glossary, added) if added or self.glossary else None

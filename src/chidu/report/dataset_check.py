"""What `check_dataset` returns."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

from chidu.analysis.dataset_check import Examination
from chidu.analysis.dataset_faults import Problem
from chidu.core.case import Case
from chidu.core.language import Language, Phrase, first_few
from chidu.datasets.numbering import case_name
from chidu.report import dataset_check_words as words
from chidu.report import figures
from chidu.report.document import Block, Cell, Column, Document, Heading, Table, Text
from chidu.report.junit import Outcome
from chidu.report.presentable import PresentableDict

_ROWS = {"brief": 8, "page": 500}
_CASES_QUOTED, _LONGEST_QUOTE = 3, 100


class DatasetCheck(PresentableDict):
    """True if the set has no faults. Advice does not count."""

    def __init__(self, name: str, found: Examination, notes: Sequence[Phrase], language: Language) -> None:
        self._found, self._language = found, language
        order = list(words.PROBLEMS)
        self._problems = sorted(found.problems, key=lambda it: (not it.is_fault, order.index(it.kind)))
        self.name = name
        self.faults: int = sum(problem.is_fault for problem in found.problems)
        self.passed: bool = not self.faults
        self.detectable_change: float | None = found.sensitivity.detectable_change
        scope = [
            words.IDS[found.ids_checked_against],
            words.RUNS.fill(count=found.runs) if found.runs else words.NO_RUNS,
        ]
        self.notes: list[str] = [note.say(language) for note in (*scope, *notes)]

    def __bool__(self) -> bool:
        return self.passed

    def to_dict(self) -> dict[str, Any]:
        """The object that `--json` prints."""
        found = self._found
        return {
            "name": self.name,
            "cases": found.size,
            "passed": self.passed,
            "problems": self.to_records(),
            "runs": found.runs,
            "ids_checked_against": found.ids_checked_against,
            "sensitivity": dataclasses.asdict(found.sensitivity),
            "notes": self.notes,
        }

    def to_records(self) -> list[dict[str, Any]]:
        """One flat dict a problem."""
        return [
            {"kind": it.kind, "fault": it.is_fault, "ids": [case.id for case in it.cases], "details": list(it.details)}
            for it in self._problems
        ]

    def _document(self, detail: str) -> Document:
        language = self._language
        verdict = words.FAULTS if self.faults else words.SOUND
        said = verdict.say(language, faults=self.faults, size=self._found.size)
        blocks: list[Block] = [Heading(said, "bad" if self.faults else "good")]
        for kind in dict.fromkeys(problem.kind for problem in self._problems):
            blocks += self._section([problem for problem in self._problems if problem.kind == kind], _ROWS[detail])
        blocks.append(Heading(words.SENSITIVITY.say(language)))
        blocks += [Text(it.say(language)) for it in words.about_sensitivity(self._found.sensitivity)]
        blocks += [Text(note, "quiet") for note in self.notes]
        return Document(self.name, language, blocks)

    def _section(self, problems: Sequence[Problem], most: int) -> Iterator[Block]:
        language, first = self._language, problems[0]
        title, advice = words.PROBLEMS[first.kind]
        weight = (words.FAULT if first.is_fault else words.ADVICE).say(language)
        yield Heading(f"{title.say(language)} ({len(problems):,}) · {weight}")
        yield Text(advice.say(language), "warning" if first.is_fault else "quiet")
        rows: list[list[Cell]] = [
            [first_few(list(map(case_name, it.cases))), self._evidence(it)] for it in problems[:most]
        ]
        yield Table([Column("id", "prose"), Column("", "prose")], rows)
        if len(problems) > most:
            yield Text(words.MORE.say(language, count=len(problems) - most), "quiet")

    def _evidence(self, problem: Problem) -> str:
        lines = list(dict.fromkeys(map(self._quoted, problem.cases)))[:_CASES_QUOTED]
        return "\n".join(filter(None, [*lines, first_few(problem.details)]))

    def _quoted(self, case: Case) -> str:
        expected = " / ".join(case.references) if case.answerable else words.UNANSWERABLE.say(self._language)
        parts = (case.question or case.answer, expected)
        return " → ".join(figures.shortened(part, _LONGEST_QUOTE) for part in parts if part)

    def _outcomes(self) -> Iterator[Outcome]:
        for kind, (title, _) in words.PROBLEMS.items():
            faults = [self._evidence(it) for it in self._problems if it.kind == kind and it.is_fault]
            yield Outcome("dataset", title.say(self._language), "failure" if faults else None, "\n".join(faults))

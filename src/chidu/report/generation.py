"""What `generate_dataset` returns."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from chidu.analysis.generation_tally import Tally
from chidu.core.case import Case
from chidu.core.language import Language, Phrase
from chidu.core.spend import Spend
from chidu.datasets.records import APP_ANSWER, case_record
from chidu.report import generation_words as words
from chidu.report import html, terminal
from chidu.report.cost_view import describe_spend, spend_line
from chidu.report.document import Block, Cell, Column, Document, Heading, Table, Text, Tone

_UNREAD_SHOWN = 30


@dataclass(frozen=True, repr=False)
class Generation:
    cases: list[Case]
    """Ready for `evaluate`."""
    wanted: int
    model: str
    file: str | None
    dataset: str | None
    """The stored version, as NAME@NUMBER."""
    unread: Mapping[str, str]
    """Files in a folder, each with the cause."""
    cost: Spend
    total_cost: Spend
    """With earlier attempts at the same work."""
    _tallies: Mapping[str, Tally]
    _notes: Sequence[Phrase]
    _language: Language

    @property
    def finished(self) -> bool:
        """False if cases are missing that running again might supply."""
        return len(self.cases) == self.wanted or not any(it.first_failure for it in self._tallies.values())

    @property
    def notes(self) -> list[str]:
        return [note.say(self._language) for note in (*self._shortfalls(), *self._notes, *self.cost.notes)]

    def to_dict(self) -> dict[str, Any]:
        """The object that `--json` prints."""
        kinds = {
            kind: {"planned": it.planned, "written": it.written, "dropped": it.dropped, "ended_by": it.ended_by or None}
            for kind, it in self._tallies.items()
        }
        return {
            "wanted": self.wanted,
            "written": len(self.cases),
            "model": self.model,
            "file": self.file,
            "dataset": self.dataset,
            "kinds": kinds,
            "unread": dict(self.unread),
            "cost": describe_spend(self.cost),
            "total_cost": describe_spend(self.total_cost),
            "notes": self.notes,
            "cases": [case_record(case, APP_ANSWER) for case in self.cases],
        }

    def document(self) -> Document:
        language, count = self._language, len(self.cases)
        tone: Tone = "good" if count == self.wanted else "warning" if count else "bad"
        rows: list[list[Cell]] = [
            [kind, str(it.planned), str(it.written), self._drops(it)] for kind, it in self._tallies.items()
        ]
        kind, planned, written, dropped = (title.say(language) for title in words.COLUMNS)
        blocks: list[Block] = [
            Heading(words.WROTE.say(language, count=count, wanted=self.wanted), tone),
            Table([Column(kind), Column(planned, "number"), Column(written, "number"), Column(dropped, "prose")], rows),
            *(Text(note, "warning") for note in self.notes),
            *(Text(line, "quiet") for line in self._cost_lines()),
        ]
        if places := ", ".join(filter(None, [self.file, self.dataset])):
            blocks.append(Text(words.SAVED.say(language, places=places)))
        if count:
            blocks.append(Text(words.REVIEW.say(language)))
        return Document(self.model, language, [*blocks, *self._not_read()])

    def where_it_stopped(self) -> str:
        said = words.STOPPED.say(self._language, count=len(self.cases), wanted=self.wanted)
        return "\n".join([said, *self._cost_lines()])

    def _shortfalls(self) -> Iterator[Phrase]:
        short = 0
        for kind, tally in self._tallies.items():
            if (missing := tally.planned - tally.written) > 0 and (cause := words.ENDS.get(tally.ended_by)):
                short += missing
                yield Phrase(
                    words.SHORT.say("en", kind=kind, count=missing, cause=cause.en),
                    words.SHORT.say("zh", kind=kind, count=missing, cause=cause.zh),
                )
        if (made_up := short - (self.wanted - len(self.cases))) > 0:
            yield words.MADE_UP.fill(count=made_up)
        if not self.finished:
            yield words.FAILED.fill(cause=next(it.first_failure for it in self._tallies.values() if it.first_failure))

    def _drops(self, tally: Tally) -> str:
        return "\n".join(f"{n} × {words.DROPS[cause].say(self._language)}" for cause, n in tally.dropped.most_common())

    def _cost_lines(self) -> Iterator[str]:
        yield spend_line(self.cost, self._language)
        if self.total_cost.requests > self.cost.requests:
            yield words.EARLIER.say(self._language, cost=spend_line(self.total_cost, self._language))

    def _not_read(self) -> Iterator[Block]:
        if self.unread:
            yield Heading(words.UNREAD.say(self._language))
            yield Table([Column("", "prose"), Column("", "prose")], list(self.unread.items())[:_UNREAD_SHOWN])
        if len(self.unread) > _UNREAD_SHOWN:
            yield Text(words.MORE.say(self._language, count=len(self.unread) - _UNREAD_SHOWN), "quiet")

    def __repr__(self) -> str:
        return terminal.as_text(self.document())

    def _repr_html_(self) -> str:
        return html.as_fragment(self.document())

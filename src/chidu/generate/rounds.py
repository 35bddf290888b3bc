"""Writing cases in rounds, each replacing what the last one dropped.

A round is planned before any of it is sent, and settled in the order of its plan. So the result depends on the
replies alone, never on which came first.
"""

import asyncio
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from chidu.analysis.generation_tally import Tally
from chidu.analysis.likeness import Likeness
from chidu.core.case import Case
from chidu.core.errors import ChiduError, JudgeError
from chidu.generate.asking import Asker
from chidu.generate.cases import case_of
from chidu.generate.chunking import Chunk
from chidu.generate.kinds import DIRECT, REWORDED, TWO_CHUNK, UNANSWERABLE, mix
from chidu.generate.picking import Assignment, Picker
from chidu.generate.prompts import checking_request, writing_request
from chidu.generate.replies import Answerability, Draft
from chidu.generate.search import Search
from chidu.generate.vetting import RejectedError, vetted_quotes

_TRIES_A_CASE, _SPARE_TRIES = 3, 3
_CHUNKS_CHECKED = 5


@dataclass
class _Attempt:
    assignment: Assignment
    question: str = ""
    case: Case | None = None
    dropped_for: str = ""
    failure: str = ""


class Rounds:
    def __init__(self, chunks: Sequence[Chunk], kinds: Sequence[str], count: int) -> None:
        self._search = Search(chunks)
        self._picker, self._likeness = Picker(chunks, self._search), Likeness()
        self._wanted = mix(kinds, count)
        self._fillers = [kind for kind in kinds if kind in (DIRECT, REWORDED)]
        self.cases: list[Case] = []
        self.tallies = {kind: Tally(self._wanted.count(kind)) for kind in kinds}
        self.stopped_by: ChiduError | None = None

    async def write(self, asker: Asker, advance: Callable[[], None]) -> None:
        while not self.stopped_by and (attempts := self._plan()):
            async with asyncio.TaskGroup() as group:
                for attempt in attempts:
                    group.create_task(self._try(attempt, asker, advance))
            for attempt in attempts:
                self._settle(attempt)

    def _plan(self) -> list[_Attempt]:
        """What a spent kind still owes passes to the plain kinds. Empty when no more can be done."""
        while True:
            attempts, waiting = [], set()
            planned: Counter[str] = Counter()
            for kind in self._wanted:
                if kind in waiting or planned[kind] >= self._tries_left(kind):
                    continue
                if assignment := self._picker.pick(kind):
                    attempts.append(_Attempt(assignment))
                    planned[kind] += 1
                else:
                    waiting.add(kind)
            if attempts or not self._wanted:
                return attempts
            for kind in set(self._wanted):
                self.tallies[kind].ended_by = self._why_spent(kind)
            if not (fillers := [kind for kind in self._fillers if not self.tallies[kind].ended_by]):
                return []
            self._wanted = mix(fillers, len(self._wanted))
            for kind in self._wanted:
                self.tallies[kind].taken_over += 1

    def _tries_left(self, kind: str) -> int:
        tally = self.tallies[kind]
        return _TRIES_A_CASE * (tally.planned + tally.taken_over) + _SPARE_TRIES - tally.tries

    def _why_spent(self, kind: str) -> str:
        if self._tries_left(kind) <= 0:
            return "too_many_dropped"
        return "no_related_chunks" if kind == TWO_CHUNK and not self.tallies[kind].tries else "chunks_used_up"

    async def _try(self, attempt: _Attempt, asker: Asker, advance: Callable[[], None]) -> None:
        assignment = attempt.assignment
        try:
            draft = await asker.ask(writing_request(assignment), Draft)
            attempt.question = draft.question
            quotes = vetted_quotes(assignment, draft)
            if assignment.kind == UNANSWERABLE:
                await self._confirm_unanswerable(draft.question, assignment.chunks[0], asker)
            attempt.case = case_of(assignment, draft, quotes, self._picker.neighbours)
            advance()
        except RejectedError as rejection:
            attempt.dropped_for = rejection.cause
        except JudgeError as error:
            attempt.dropped_for, attempt.failure = "request_failed", str(error)
        except ChiduError as error:  # The calls in flight are paid for, so they are left to finish.
            self.stopped_by = self.stopped_by or error

    async def _confirm_unanswerable(self, question: str, origin: Chunk, asker: Asker) -> None:
        chunks = list(dict.fromkeys([*self._search.best(question, _CHUNKS_CHECKED), origin]))
        if (await asker.ask(checking_request(question, chunks, origin.language), Answerability)).answerable:
            raise RejectedError("answered_in_documents")

    def _settle(self, attempt: _Attempt) -> None:
        kind = attempt.assignment.kind
        tally = self.tallies[kind]
        if attempt.case and self._likeness.first_like(attempt.question, len(self.cases)) != len(self.cases):
            attempt.case, attempt.dropped_for = None, "duplicate"
        if attempt.case:
            self.cases.append(attempt.case)
            self._wanted.remove(kind)
            tally.written += 1
        elif attempt.dropped_for:
            tally.dropped[attempt.dropped_for] += 1
            tally.first_failure = tally.first_failure or attempt.failure
        self._picker.give_back(attempt.assignment, attempt.question, kept=attempt.case is not None)

"""Write cases in rounds, each replacing what the last one dropped. Replies are cached."""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from chidu.analysis.duplicates import QuestionIndex
from chidu.analysis.generation_tally import GenerationCounts
from chidu.errors import ChiduError, JudgeError
from chidu.generate.chunking import Chunk
from chidu.generate.prompts import Answerability, DraftCase, R, Request, checking_request, read_reply, writing_request
from chidu.generate.sampling import DIRECT, REWORDED, TWO_CHUNK, UNANSWERABLE, Assignment, Picker, Search, mix
from chidu.generate.vetting import RejectedError, case_of, vetted_quotes
from chidu.judges.llm.judge import ChatJudge
from chidu.models.base import digest
from chidu.models.case import Case
from chidu.models.run import Spend
from chidu.store.writer import VerdictWriter

_TRIES_A_CASE, _SPARE_TRIES = 3, 3
_CHUNKS_CHECKED = 5


class CachedLLM:
    """`job` identifies the work, so that its cost and its budget span every attempt at it."""

    def __init__(self, model: ChatJudge, writer: VerdictWriter, job: str, concurrency: int, fresh: bool) -> None:
        self._model, self._writer = model, writer
        self._scope = model.cache_scope("questions")  # Covers the model, its settings and its address.
        self._ledger, self._since = digest("generation", self._scope, job), time.time() if fresh else 0
        self._slots = asyncio.Semaphore(concurrency)
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._reused = 0
        self.spent_before = Spend()

    async def load_earlier_costs(self) -> None:
        self.spent_before = await self._writer.get(Spend, self._ledger, self._since) or Spend()

    @property
    def spend(self) -> Spend:
        return self._model.spend.model_copy(update={"reused": self._reused})

    async def ask(self, request: Request, shape: type[R]) -> R:
        prompt = request.prompt
        key = digest(self._scope, prompt.system, prompt.user, prompt.schema)
        async with self._turns[key]:
            if known := await self._writer.get(shape, key, self._since):
                self._reused += 1
                return known
            async with self._slots:
                self._writer.check_working()
                try:
                    reply = await self._model.complete(
                        prompt, lambda text, _: read_reply(text, request, shape), request.language
                    )
                    self._writer.cache(key, reply)
                    return reply
                finally:
                    self._writer.cache(self._ledger, self.spent_before + self._model.spend)
                    await self._writer.saved()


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
        self._picker, self._likeness = Picker(chunks, self._search), QuestionIndex()
        self._wanted = mix(kinds, count)
        self._fillers = [kind for kind in kinds if kind in (DIRECT, REWORDED)]
        self.cases: list[Case] = []
        self.tallies = {kind: GenerationCounts(self._wanted.count(kind)) for kind in kinds}
        self.stopped_by: ChiduError | None = None

    async def write(self, llm: CachedLLM, advance: Callable[[], None]) -> None:
        while not self.stopped_by and (attempts := self._plan()):
            async with asyncio.TaskGroup() as group:
                for attempt in attempts:
                    group.create_task(self._try(attempt, llm, advance))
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

    async def _try(self, attempt: _Attempt, llm: CachedLLM, advance: Callable[[], None]) -> None:
        assignment = attempt.assignment
        try:
            draft = await llm.ask(writing_request(assignment), DraftCase)
            attempt.question = draft.question
            quotes = vetted_quotes(assignment, draft)
            if assignment.kind == UNANSWERABLE:
                await self._confirm_unanswerable(draft.question, assignment.chunks[0], llm)
            attempt.case = case_of(assignment, draft, quotes, self._picker.neighbours)
            advance()
        except RejectedError as rejection:
            attempt.dropped_for = rejection.cause
        except JudgeError as error:
            attempt.dropped_for, attempt.failure = "request_failed", str(error)
        except ChiduError as error:  # The calls in flight are paid for, so they are left to finish.
            self.stopped_by = self.stopped_by or error

    async def _confirm_unanswerable(self, question: str, origin: Chunk, llm: CachedLLM) -> None:
        chunks = list(dict.fromkeys([*self._search.best(question, _CHUNKS_CHECKED), origin]))
        if (await llm.ask(checking_request(question, chunks, origin.language), Answerability)).answerable:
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

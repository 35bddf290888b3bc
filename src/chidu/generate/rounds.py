"""Write cases in rounds: draft questions, vet them, and replace those that were dropped."""

import asyncio
import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pydantic import JsonValue

from chidu.analysis.dataset_check import MODEL_WRITTEN
from chidu.analysis.duplicates import QuestionIndex
from chidu.analysis.generation_tally import GenerationCounts
from chidu.errors import ChiduError, JudgeError
from chidu.generate.chunking import Chunk
from chidu.generate.prompts import Answerability, DraftCase, R, Request, checking_request, read_reply, writing_request
from chidu.generate.sampling import DIRECT, REWORDED, TWO_CHUNK, UNANSWERABLE, Assignment, Picker, Search, mix
from chidu.judges.llm.judge import ChatJudge
from chidu.models.base import digest
from chidu.models.case import Case, question_id
from chidu.models.run import Spend
from chidu.store.writer import VerdictWriter
from chidu.text.answers import declines
from chidu.text.wording import wording
from chidu.text.words import find_quote, language_of, size, tokens

_TEXT = "(?:passage|text|excerpt|chunk|snippet|paragraph|context|source|document|article|section|table)s?"
_POINTS_AT_THE_SOURCE = re.compile(
    # "The text editor" and "the passage of the bill" point at nothing, so what follows the noun matters.
    rf"\b(?:according to|based on|in|from|per|of) (?:the|this|these|both)(?: two)? {_TEXT}(?=\s*[,?.:]|\s*$| above)"
    rf"|\b(?:according to|based on) (?:the|this|these) {_TEXT} (?:wh|how|provided|given)"
    rf"|\b(?:the|this) {_TEXT} (?:says?|states?|mentions?|describes?|suggests?|about\?)"
    rf"|\b(?:the (?:above|given|provided|preceding) {_TEXT}|this (?:passage|excerpt|chunk|snippet|paragraph))\b"
    r"|\b(?:mentioned|described|stated|listed|shown) (?:above|here)\b|\baforementioned\b|\b(?:source|chunk) [12]\b"
    r"|(?:根据|依据|按照|结合|根據|依據)(?:以上|所给的?|提供的|这[段份篇]|该|本)?"
    r"(?:[上原]?文|文[本章档]|材料|资料|資料|片段|段落|内容)(?:内容)?(?:[，,：:中]|可知|所述)"
    r"|上述|(?<![线网以])上文(?![件档字化])|(?<![a-z\u4e00-\u9fff])(?:本文|文中)(?![件档])|[这该本]段(?:话|文字|资料|材料|内容)"
    r"|(?:文|文档|资料|材料|片段|段落)[中里]所?(?:提到|提及|描述)|(?:资料|片段) ?[12](?!\d)",
    re.IGNORECASE,
)
_SHORTEST_QUOTE = 2
_MOST_COPIED = 0.6
"""Of a reworded question's runs of three tokens. Names have to be copied."""

_TRIES_A_CASE, _SPARE_TRIES = 3, 3
_CHUNKS_CHECKED = 5


class RejectedError(Exception):
    def __init__(self, cause: str) -> None:
        self.cause = cause


def vetted_quotes(assignment: Assignment, draft: DraftCase) -> list[str]:
    """Validate a draft, and return its quote from each chunk in the source's own words. Raises `RejectedError`."""
    question, kind, first = draft.question, assignment.kind, assignment.chunks[0]
    _reject("nothing_to_ask", not tokens(question))
    _reject("wrong_language", language_of(question) != first.language)
    _reject("not_standalone", _POINTS_AT_THE_SOURCE.search(question))
    if kind == UNANSWERABLE:
        return []
    _reject("no_answer", not tokens(draft.answer) or declines(draft.answer))
    quotes = [_found(chunk, (draft.quote, draft.second_quote)) for chunk in assignment.chunks]
    _reject("quote_not_found", not all(quotes))
    _reject("answer_given_away", _gives_away(question, draft.answer))
    if kind == TWO_CHUNK:
        _reject("one_chunk_enough", any(all(find_quote(it.text, q) for q in quotes) for it in assignment.chunks))
    else:  # An answer from two chunks may well be a sum or a difference.
        _reject("number_not_in_source", _invents_a_number(draft, first))
    _reject("not_reworded", kind == REWORDED and _copied_share(question, first.text) > _MOST_COPIED)
    return quotes


def _reject(cause: str, applies: object) -> None:
    if applies:
        raise RejectedError(cause)


def _found(chunk: Chunk, quotes: Sequence[str]) -> str:
    """Return the first quote that the chunk holds. One of a word or so is ignored, since any chunk has it."""
    spans = (find_quote(chunk.text, quote) for quote in quotes if size(quote) >= _SHORTEST_QUOTE)
    return next((chunk.text[slice(*span)] for span in spans if span), "")


def _gives_away(question: str, answer: str) -> bool:
    """Whether the answer adds nothing to the question. A yes or a no does add something."""
    asked, said = wording(question), wording(answer)
    if said.stance is not None or said.negates:
        return False
    if not said.terms and not said.quantities:
        return set(tokens(answer)) <= set(tokens(question))
    return said.terms <= asked.terms and all(map(asked.states, said.quantities))


def _invents_a_number(draft: DraftCase, chunk: Chunk) -> bool:
    known = "\n".join([*chunk.headings, chunk.text, draft.question])
    written = set(tokens(known))
    # A table keeps its units in the header, away from the numbers.
    return any(
        not written.intersection(token for token in tokens(quantity.text) if token[0].isdigit())
        for quantity in wording(draft.answer).quantities_not_in(wording(known))
    )


def _copied_share(question: str, source: str) -> float:
    asked, written = _triples(question), _triples(source)
    return len(asked & written) / len(asked) if asked else 0


def _triples(text: str) -> set[tuple[str, ...]]:
    words = tokens(text)
    return set(zip(words, words[1:], words[2:], strict=False))


def case_of(
    assignment: Assignment, draft: DraftCase, quotes: Sequence[str], neighbours: Callable[[Chunk], list[Chunk]]
) -> Case:
    """Build a case from a validated draft.

    Ids that the app does not know would score every retrieval as a miss, so those are only metadata.
    """
    chunks, answerable = assignment.chunks, assignment.kind != UNANSWERABLE
    # Apps' chunks often overlap, and then either of two is a hit.
    holders = [
        holder
        for chunk, quote in zip(chunks, quotes, strict=False)
        for holder in (chunk, *(other for other in neighbours(chunk) if find_quote(other.text, quote)))
    ]
    metadata: dict[str, JsonValue] = dict(zip(("quote", "second_quote"), quotes, strict=False))
    metadata["written_from"] = ", ".join(chunk.id for chunk in chunks)
    return Case(
        id=question_id(draft.question, ()),
        question=draft.question,
        references=(draft.answer,) if answerable else (),
        reference_contexts=tuple(chunk.text for chunk in chunks if answerable),
        relevant_ids=tuple(dict.fromkeys(it.id for it in holders)) if all(it.has_app_id for it in holders) else (),
        answerable=answerable,
        tags=(MODEL_WRITTEN, assignment.kind),
        group=chunks[0].id,
        metadata=metadata,
    )


class CachedLLM:
    """Caches an LLM's replies, limits concurrency and tracks cost.

    `job` identifies the work, so that its cost and its budget span every attempt at it.
    """

    def __init__(self, model: ChatJudge, writer: VerdictWriter, job: str, concurrency: int, fresh: bool) -> None:
        self._model, self._writer = model, writer
        self._scope = model.cache_scope("questions")  # Covers the model, its settings and its address.
        self._cost_key, self._since = digest("generation", self._scope, job), time.time() if fresh else 0
        self._semaphore = asyncio.Semaphore(concurrency)
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._reused = 0
        self.spent_before = Spend()

    async def load_earlier_costs(self) -> None:
        self.spent_before = await self._writer.get(Spend, self._cost_key, self._since) or Spend()

    @property
    def spend(self) -> Spend:
        return self._model.spend.model_copy(update={"reused": self._reused})

    async def ask(self, request: Request, reply_type: type[R]) -> R:
        prompt = request.prompt
        key = digest(self._scope, prompt.system, prompt.user, prompt.schema)
        async with self._locks[key]:
            if known := await self._writer.get(reply_type, key, self._since):
                self._reused += 1
                return known
            async with self._semaphore:
                self._writer.check_working()
                try:
                    reply = await self._model.complete(
                        prompt, lambda text, _: read_reply(text, request, reply_type), request.language
                    )
                    self._writer.cache(key, reply)
                    return reply
                finally:
                    self._writer.cache(self._cost_key, self.spent_before + self._model.spend)
                    await self._writer.saved()


@dataclass
class _Attempt:
    assignment: Assignment
    question: str = ""
    case: Case | None = None
    dropped_for: str = ""
    failure: str = ""


class Rounds:
    """Generates cases in rounds, until there are enough or no more can be written."""

    def __init__(self, chunks: Sequence[Chunk], kinds: Sequence[str], count: int) -> None:
        self._search = Search(chunks)
        self._picker, self._duplicates = Picker(chunks, self._search), QuestionIndex()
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
                self._record(attempt)

    def _plan(self) -> list[_Attempt]:
        """Plan the next round, which is empty when no more can be done.

        The shortfall of an exhausted kind passes to the direct and reworded kinds.
        """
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
                self.tallies[kind].ended_by = self._why_exhausted(kind)
            if not (fillers := [kind for kind in self._fillers if not self.tallies[kind].ended_by]):
                return []
            self._wanted = mix(fillers, len(self._wanted))
            for kind in self._wanted:
                self.tallies[kind].taken_over += 1

    def _tries_left(self, kind: str) -> int:
        tally = self.tallies[kind]
        return _TRIES_A_CASE * (tally.planned + tally.taken_over) + _SPARE_TRIES - tally.tries

    def _why_exhausted(self, kind: str) -> str:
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

    def _record(self, attempt: _Attempt) -> None:
        kind = attempt.assignment.kind
        tally = self.tallies[kind]
        if attempt.case and self._duplicates.first_like(attempt.question, len(self.cases)) != len(self.cases):
            attempt.case, attempt.dropped_for = None, "duplicate"
        if attempt.case:
            self.cases.append(attempt.case)
            self._wanted.remove(kind)
            tally.written += 1
        elif attempt.dropped_for:
            tally.dropped[attempt.dropped_for] += 1
            tally.first_failure = tally.first_failure or attempt.failure
        self._picker.give_back(attempt.assignment, attempt.question, kept=attempt.case is not None)

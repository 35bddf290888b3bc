"""Standard tests for an app under test: whatever `chidu.evaluate` takes as its target."""

import asyncio
import re
from collections.abc import Iterable, Sequence
from typing import Any

from chidu.models.case import Case, Context, Message
from chidu.models.trial import Trial
from chidu.targets.target import Target
from chidu.testing.base import BaseStandardTests, expect, promise
from chidu.testing.samples import AWKWARD_TEXTS, expect_sound_ids

_CODE_WORD = "PELICAN4172"
_TELLING, _ASKING = f"My code word is {_CODE_WORD}. Remember it.", "What is my code word? Repeat it."
_GARBLED = re.compile(r"\ufffd|\\u[0-9a-f]{4}|\\x[0-9a-f]{2}|[\xe4-\xe9][\x80-\xbf]{2}")
_ROUNDS = 4


class AppTests(BaseStandardTests):
    app: Any
    questions: Sequence[str]
    """Two or more questions that the app can answer, each differently."""
    input_key: str | None = None
    timeout: float = 120
    reports_contexts: bool = True
    has_chunk_ids: bool = True
    has_stable_retrieval: bool = True
    """False where a model rewrites the query."""
    supports_history: bool = False

    async def _ask(self, question: str, history: Sequence[Message] = ()) -> Trial:
        target = Target(self.setting("app"), timeout=self.setting("timeout"), input_key=self.setting("input_key"))
        trial, _ = await target.try_case(Case(id=question, question=question, history=tuple(history)), 0, "AppTests")
        expect(not trial.error, f"{question!r} gave {trial.error and (trial.error.traceback or trial.error)}")
        return trial

    async def _in_turn(self, questions: Iterable[str]) -> list[Trial]:
        return [await self._ask(question) for question in questions]

    async def _alone_and_together(self) -> list[tuple[Trial, Trial]]:
        questions = self.several("questions")
        alone = await self._in_turn(questions)
        rounds = [await asyncio.gather(*map(self._ask, questions * 2)) for _ in range(_ROUNDS)]
        return [pair for together in rounds for pair in zip(alone * 2, together, strict=True)]

    @promise(
        "Each question gets an answer, in a shape that chidu reads.",
        fix='Return text, a message, {"answer": ..., "contexts": [...]} or chidu.Output.',
    )
    async def test_output_shape(self) -> None:
        for trial in await self._in_turn(self.several("questions")):
            expect(trial.answer.strip(), f"{trial.question!r} got no answer")

    @promise(
        "Different questions get different answers.",
        fix="Pass the question on to the prompt and to any cache key, and let errors rise instead of a stock reply.",
    )
    async def test_answers_depend_on_the_question(self) -> None:
        answers = {trial.answer for trial in await self._in_turn(self.several("questions"))}
        expect(len(answers) > 1, f"every answer was {min(answers)!r:.200}")

    @promise(
        "The retrieved chunks come with the answer, with their text. Without them retrieval cannot be scored.",
        fix='Return them as "contexts", or trace the search as a retriever span.',
        needs="reports_contexts",
    )
    async def test_contexts(self) -> None:
        for trial in await self._in_turn(self.several("questions")):
            has_text = trial.contexts and all(chunk.text.strip() for chunk in trial.contexts)
            expect(has_text, f"{trial.question!r} came with the contexts {trial.contexts!r:.200}")

    @promise(
        "Each chunk has an id, and the id and its text go together in every call.",
        fix="Make ids at indexing, from the source and the position or a hash: not the rank or a new UUID.",
        needs=("reports_contexts", "has_chunk_ids"),
    )
    async def test_chunk_ids(self) -> None:
        expect_sound_ids([trial.contexts or () for trial in await self._in_turn(self.several("questions") * 2)])

    @promise(
        "A question retrieves the same chunks, whatever was asked before.",
        fix="Build the list of chunks anew in each call; look for a mutable default or a global list.",
        needs=("reports_contexts", "has_stable_retrieval"),
    )
    async def test_retrieval_is_repeatable(self) -> None:
        questions = self.several("questions")
        for before, after in zip(await self._in_turn(questions), await self._in_turn(questions), strict=True):
            _expect_same_chunks(before, after, "the second time")

    @promise(
        "One case's words never reach the next case.",
        fix="Start a new conversation in each call. Earlier turns come in the `history` parameter.",
    )
    async def test_no_memory_between_questions(self) -> None:
        _, asked = await self._in_turn([_TELLING, _ASKING])
        expect(_CODE_WORD not in asked.answer.upper(), f"a new question was answered {asked.answer!r:.200}")

    @promise(
        "The earlier turns of a case are heeded.",
        fix="Declare a `history` parameter, and put its messages before the question.",
        needs="supports_history",
    )
    async def test_history(self) -> None:
        history = [Message(role="user", content=_TELLING), Message(role="assistant", content="I will.")]
        answer = (await self._ask(_ASKING, history)).answer
        expect(_CODE_WORD in answer.upper(), f"told the code word a turn before, it answered {answer!r:.200}")

    @promise(
        "Concurrent questions do not get each other's answers.",
        fix="Keep a call's state in local variables, not on self or in a global.",
    )
    async def test_concurrent_answers(self) -> None:
        pairs = await self._alone_and_together()
        owners = {alone.answer: alone.question for alone, _ in pairs}
        marks = {f"QX{7100 + 13 * number}": question for number, question in enumerate(self.several("questions") * 2)}
        for alone, together in pairs:
            is_anothers = together.answer != alone.answer and together.answer in owners
            expect(not is_anothers, f"{alone.question!r} got the answer to {owners.get(together.answer)!r}")
        # A model words each answer anew, so each question also carries a mark for it to repeat.
        marked = await asyncio.gather(*(self._ask(f"{it} End your reply with {mark}.") for mark, it in marks.items()))
        for own, trial in zip(marks, marked, strict=True):
            strays = [mark for mark in marks if mark != own and mark in trial.answer]
            expect(not strays, f"the answer to {trial.question!r} has another question's mark: {trial.answer!r:.200}")

    @promise(
        "Concurrent questions do not get each other's chunks.",
        fix="Return the chunks from the call that found them; do not read them back from self or a global.",
        needs=("reports_contexts", "has_stable_retrieval"),
    )
    async def test_concurrent_contexts(self) -> None:
        for alone, together in await self._alone_and_together():
            _expect_same_chunks(alone, together, "beside other questions")

    @promise(
        "Braces, quotes, Chinese and emoji in a question are only text.",
        fix="Pass the question as a template's value or a query's parameter, never as part of either.",
    )
    async def test_awkward_questions(self) -> None:
        await self._in_turn(AWKWARD_TEXTS)

    @promise(
        "Chinese and emoji come out as characters.",
        fix="Decode a whole stream as UTF-8, not each piece, and pass ensure_ascii=False to json.dumps.",
    )
    async def test_text_is_not_garbled(self) -> None:
        for trial in await self._in_turn([*self.several("questions"), AWKWARD_TEXTS[0]]):
            for text in (trial.answer, *_texts(trial.contexts)):
                found = _GARBLED.search(text)
                expect(not found, f"{trial.question!r} gave garbled text: {found and text[found.start() :]!r:.100}")


def _texts(contexts: Sequence[Context] | None) -> list[str]:
    return [chunk.text for chunk in contexts or ()]


def _expect_same_chunks(first: Trial, second: Trial, when: str) -> None:
    before, after = _texts(first.contexts), _texts(second.contexts)
    expect(before == after, f"{first.question!r} retrieved {before!r:.200}, but {when} {after!r:.200}")

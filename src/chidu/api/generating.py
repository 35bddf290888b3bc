"""Writing a first evaluation set from documents."""

import asyncio
import contextlib
import dataclasses
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from chidu.core.case import Case
from chidu.core.errors import ChiduError
from chidu.core.language import Phrase
from chidu.core.loops import blocking
from chidu.core.paths import expanded
from chidu.core.record import digest
from chidu.core.validation import check_range
from chidu.generate.asking import Asker
from chidu.generate.corpus import Corpus, read_corpus
from chidu.generate.kinds import choose_kinds
from chidu.generate.rounds import Rounds
from chidu.generate.saving import Destination, Job, WouldLoseError
from chidu.judges.choice import KEYLESS, choose_judge
from chidu.judges.llm.judge import PromptedJudge
from chidu.report import generation_words as words
from chidu.report.generation import Generation
from chidu.report.locale import choose_language
from chidu.report.progress import writing_display
from chidu.store import Store
from chidu.store.location import Db

_MOST_CASES = 10_000
_NEEDS_AN_LLM = (
    "Writing questions takes an LLM; the local and rules judges can only judge. Name one, as in "
    "--judge dashscope/qwen-plus, or with no key, --judge ollama/MODEL or --judge MODEL --judge-base-url URL."
)


async def agenerate_dataset(
    documents: Any,
    *,
    judge: Any = None,
    judge_base_url: str | None = None,
    cases: int = 30,
    kinds: str | Iterable[str] | None = None,
    output: str | os.PathLike[str] | None = None,
    name: str | None = None,
    save_chunks: str | os.PathLike[str] | None = None,
    replace: bool = False,
    budget: float | None = None,
    concurrency: int = 8,
    fresh: bool = False,
    encoding: str | None = None,
    db: Db = None,
    lang: str | None = None,
    progress: bool | None = None,
) -> Generation:
    """Have an LLM write cases from documents. Calling again pays only for the replies that are not yet stored.

    `documents` is a file or folder, a list of them, or a list of the app's chunks: texts, dicts or LangChain
    Documents. `judge` is a model's name, an `LLMJudge` or a LangChain chat model. Each other argument is the
    `chidu dataset generate` option of the same name.
    """
    _check_numbers(cases, concurrency, budget)
    language, chosen_kinds, model = choose_language(lang), choose_kinds(kinds), _writer(judge, judge_base_url)
    destination = Destination(_path(output), name, _path(save_chunks), replace)
    destination.check_names()
    corpus = await asyncio.to_thread(read_corpus, documents, encoding, destination.files)
    chunks = [dataclasses.replace(it, has_app_id=True) for it in corpus.chunks] if save_chunks else corpus.chunks
    job = Job(chunks, chosen_kinds, model.cache_scope("questions"), cases, fresh)
    ledger = digest([chunk.text for chunk in chunks], chosen_kinds, cases)
    with Store(db, create=True) as store:
        destination.check_nothing_is_lost(store, job)
        rounds = await asyncio.to_thread(Rounds, chunks, chosen_kinds, cases)
        async with store.verdict_writer() as writer, contextlib.AsyncExitStack() as closing:
            asker = Asker(model, store.verdicts, writer, ledger, concurrency, fresh)
            if budget is not None:
                model.limit(budget, asker.spent_before)
            await model.open()
            closing.push_async_callback(model.close)
            with writing_display(_what_was_read(corpus).say(language), cases, progress) as advance:
                await rounds.write(asker, advance)
        written, notes = _finished(rounds.cases, destination)
        try:
            version = await asyncio.to_thread(destination.save, store, job, written) if written else None
        except WouldLoseError as refusal:
            if stop := rounds.stopped_by:
                raise type(stop)(f"{stop}\n{refusal}") from stop
            raise
    result = Generation(
        cases=written,
        wanted=cases,
        model=model.name,
        file=str(destination.file) if written and destination.file else None,
        dataset=str(version) if version else None,
        unread=corpus.unread,
        cost=asker.spend,
        total_cost=asker.spent_before + model.spend,
        _tallies=rounds.tallies,
        _notes=[*corpus.notes, *notes],
        _language=language,
    )
    if error := rounds.stopped_by:
        raise type(error)(f"{error}\n{result.where_it_stopped()}") from error
    return result


generate_dataset = blocking(agenerate_dataset, "generate_dataset")


def _check_numbers(cases: int, concurrency: int, budget: float | None) -> None:
    check_range("cases", cases, 1, _MOST_CASES)
    check_range("concurrency", concurrency, 1, 1000)
    check_range("budget", budget or 0, 0, 1e9)
    if not isinstance(cases, int):
        raise ChiduError(f"cases must be a whole number, not {cases!r}.")


def _writer(judge: Any, base_url: str | None) -> PromptedJudge:
    is_keyless = judge is None or (isinstance(judge, str) and judge in KEYLESS)
    if is_keyless or not isinstance(model := choose_judge(judge, base_url), PromptedJudge):
        raise ChiduError(_NEEDS_AN_LLM)
    return model


def _path(given: str | os.PathLike[str] | None) -> Path | None:
    return None if given is None else expanded(given)


def _finished(cases: Sequence[Case], destination: Destination) -> tuple[list[Case], list[Phrase]]:
    notes = []
    if without_ids := sum(case.answerable and not case.relevant_ids for case in cases):
        notes.append(words.NO_APP_IDS.fill(count=without_ids))
    if cases and destination.chunk_file:
        notes.append(words.INDEX_THESE.fill(file=destination.chunk_file))
    if len(cases) > 1 and len({case.group for case in cases}) == 1:
        return [case.model_copy(update={"group": case.id}) for case in cases], [*notes, words.ONE_PASSAGE]
    return list(cases), notes


def _what_was_read(corpus: Corpus) -> Phrase:
    documents = len({chunk.document for chunk in corpus.chunks})
    return words.READ.fill(chunks=len(corpus.chunks), documents=documents, unread=len(corpus.unread))

"""Check an evaluation set, and generate one from documents."""

import asyncio
import contextlib
import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from chidu.analysis.dataset_check import CaseHistory, audit_dataset
from chidu.config import CheckConfig, GenerateConfig, with_options
from chidu.datasets.errors import Notes, RowFaults
from chidu.errors import ChiduError, DatasetError
from chidu.generate.corpus import Corpus, chunks_in_file, chunks_in_memory, read_corpus
from chidu.generate.rounds import CachedLLM, Rounds
from chidu.generate.sampling import choose_kinds
from chidu.generate.saving import GenerationJob, GenerationOutput, WouldLoseError
from chidu.i18n import Phrase
from chidu.judges.base import Budget
from chidu.judges.factory import create_llm
from chidu.models.base import digest
from chidu.models.case import Case
from chidu.report import generation as words
from chidu.report.dataset_check import DatasetCheck
from chidu.report.generation import Generation
from chidu.runner.plan import open_source
from chidu.runner.progress import writing_display
from chidu.store import Store, open_store
from chidu.utils.system import expanded
from chidu.utils.threads import blocking

_NEEDS_AN_LLM = Phrase(
    "Writing questions takes an LLM; the local and rules judges can only judge. Name one, as in "
    "--judge dashscope/qwen-plus, or with no key, --judge ollama/MODEL or --judge MODEL --judge-base-url URL.",
    "出题需要 LLM；local 和 rules 评判器只能评判。请指定一个，例如 --judge dashscope/qwen-plus；"
    "没有密钥时可用 --judge ollama/MODEL，或 --judge MODEL --judge-base-url URL。",
)


def run_check(config: CheckConfig) -> DatasetCheck:
    """Find a set's faults, and how small a change it can detect. It calls no model.

    `data` is what `evaluate` takes. `chunks` is the app's own, to check relevant ids against: a file, or a list of
    dicts or LangChain Documents.
    """
    notes, faults, chunks, db = Notes(), RowFaults(), config.chunks, config.db
    source = open_source(config.data, config, faults)
    cases = list(source.cases.with_references())
    chunk_ids = None if chunks is None else _ids_of(chunks, notes)
    history, missing = CaseHistory(), []
    if Store.exists(db):
        with Store(db) as store:
            history, missing = CaseHistory(cases, store), source.missing_from_the_file(store)
    found = audit_dataset(cases, history, chunk_ids, faults)
    said = [*source.origin, *missing, *source.cases.notes, *notes.phrases()]
    return DatasetCheck(str(source), found, said, config.language)


check_dataset = with_options(CheckConfig, run_check, "check_dataset")


def _ids_of(chunks: Any, notes: Notes) -> set[str]:
    read = (
        chunks_in_file(chunks, None, notes)
        if isinstance(chunks, str | os.PathLike)
        else chunks_in_memory(chunks, notes)
    )
    if ids := {chunk.id for chunk in read if chunk.has_app_id}:
        return ids
    raise DatasetError(
        Phrase(
            "No chunk has an id, so relevant ids cannot be checked against them. Name the column id.",
            "所有片段都没有 id，无法用来核对 relevant_ids。请把相应的列命名为 id。",
        )
    )


async def run_generation(config: GenerateConfig) -> Generation:
    """Have an LLM write cases from documents. Calling again pays only for the replies that are not yet stored.

    `documents` is a file or folder, a list of them, or a list of the app's chunks: texts, dicts or LangChain
    Documents. `judge` is a model's name, an `LLMJudge` or a LangChain chat model. Each other argument is the
    `chidu dataset generate` option of the same name.
    """
    if not (model := create_llm(config)):
        raise ChiduError(_NEEDS_AN_LLM)
    language, chosen_kinds, cases = config.language, choose_kinds(config.kinds), config.cases
    destination = GenerationOutput(_path(config.output), config.name, _path(config.save_chunks), config.replace)
    destination.check_names()
    corpus = await asyncio.to_thread(read_corpus, config.documents, config.encoding, destination.files)
    chunks = [dataclasses.replace(it, has_app_id=True) for it in corpus.chunks] if config.save_chunks else corpus.chunks
    job = GenerationJob(chunks, chosen_kinds, model.cache_scope("questions"), cases, config.fresh)
    job_key = digest([chunk.text for chunk in chunks], chosen_kinds, cases)
    async with open_store(config.db, create=True) as store:
        await asyncio.to_thread(destination.check_nothing_is_lost, store, job)
        rounds = await asyncio.to_thread(Rounds, chunks, chosen_kinds, cases)
        async with store.verdict_writer() as writer, contextlib.AsyncExitStack() as closing:
            llm = CachedLLM(model, writer, job_key, config.concurrency, config.fresh)
            await llm.load_earlier_costs()
            if config.budget is not None:
                model.with_budget(Budget(config.budget, llm.spent_before))
            await model.open()
            closing.push_async_callback(model.close)
            with writing_display(_what_was_read(corpus).say(language), cases, config.progress) as advance:
                await rounds.write(llm, advance)
        written, notes = _finished(rounds.cases, destination)
        try:
            version = await asyncio.to_thread(destination.save, store, job, written) if written else None
        except WouldLoseError as refusal:
            if stop := rounds.stopped_by:
                raise stop.followed_by(refusal.phrase) from stop
            raise
    result = Generation(
        cases=written,
        wanted=cases,
        model=model.name,
        file=str(destination.file) if written and destination.file else None,
        dataset=str(version) if version else None,
        unread={path: cause.say(language) for path, cause in corpus.causes.items()},
        cost=llm.spend,
        total_cost=llm.spent_before + model.spend,
        _tallies=rounds.tallies,
        _notes=[*corpus.notes, *notes],
        _language=language,
    )
    if error := rounds.stopped_by:
        raise error.followed_by(Phrase(*[result.where_it_stopped()] * 2)) from error
    return result


agenerate_dataset = with_options(GenerateConfig, run_generation, "agenerate_dataset")
generate_dataset = blocking(agenerate_dataset, "generate_dataset")


def _path(given: str | os.PathLike[str] | None) -> Path | None:
    return None if given is None else expanded(given)


def _finished(cases: Sequence[Case], destination: GenerationOutput) -> tuple[list[Case], list[Phrase]]:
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

"""Metrics of the retrieved chunks, by the judge's coverage or by ids."""

from collections.abc import Callable, Sequence

from chidu.core.case import Context
from chidu.core.findings import Coverage, CoverageInquiry
from chidu.core.language import Phrase
from chidu.core.metric import Ask, Metric
from chidu.core.score import Evidence, Score
from chidu.core.trial import Trial
from chidu.metrics.applicability import (
    APP_FAILED,
    NO_CONTEXTS,
    NO_REFERENCE,
    UNANSWERABLE,
    NotApplicableError,
    ids_only,
    require,
    say,
    scored,
    texts_of,
)
from chidu.stats.ranking import hits_by_id, precision_of_hits

_NO_RELEVANT_IDS = Phrase("The case has no relevant ids.", "用例没有标注相关片段的 id。")
_NO_CHUNK_IDS = Phrase("Not every retrieved chunk has an id.", "有检索片段缺少 id。")
_OTHER_IDS = Phrase(
    "The retrieved ids and the relevant ids are of different kinds.", "检索到的 id 与相关片段的 id 不是同一种。"
)
_NOTHING_RETRIEVED = Phrase("Nothing was retrieved.", "没有检索到任何内容。")
_NO_HIT = Phrase("No relevant chunk among the {count} retrieved.", "检索到的 {count} 个片段均不相关。")
_HITS = Phrase("Relevant at rank {ranks} of {count}.", "{count} 个片段中，第 {ranks} 个相关。")
_ALL_COVERED = Phrase("The contexts hold the whole reference.", "上下文包含参考答案的全部内容。")
_NOT_COVERED = Phrase("Not in the contexts: “{text}”", "上下文中没有：“{text}”")


async def context_recall(trial: Trial, ask: Ask) -> Score:
    coverage = await _cover(trial, ask)
    statements = coverage.statements
    gaps = [say(trial, _NOT_COVERED, text=statement.text) for statement in statements if not statement.chunks]
    evidence = tuple(
        Evidence(text=it.text, verdict="supported" if it.chunks else "unsupported", chunks=it.chunks, quote=it.quote)
        for it in statements
    )
    reason = "\n".join(gaps) or say(trial, _ALL_COVERED)
    return Score.scored(
        (len(statements) - len(gaps)) / len(statements), reason, evidence, confidence=coverage.confidence
    )


async def context_precision(trial: Trial, ask: Ask) -> Score:
    contexts = _retrieval(trial)
    if trial.ids_are_comparable and (not trial.references or ids_only(contexts)):
        hits = _hits_by_id(trial)
    else:
        hits = (await _cover(trial, ask)).useful(len(contexts))
    return _explained(trial, precision_of_hits(hits), hits)


async def hit_rate(trial: Trial, ask: Ask) -> Score:
    contexts = _retrieval(trial)
    hits = _hits_by_id(trial) if trial.ids_are_comparable else (await _cover(trial, ask)).useful(len(contexts))
    return _explained(trial, any(hits), hits)


def by_ids(name: str, formula: Callable[[Sequence[bool], int], float]) -> Metric:
    """A ranking measure, from the hits and the number of relevant ids."""

    async def measure(trial: Trial, ask: Ask) -> Score:
        hits = _hits_by_id(trial)
        return _explained(trial, formula(hits, len(set(trial.case.relevant_ids))), hits)

    return Metric(name, measure)


def _retrieval(trial: Trial) -> tuple[Context, ...]:
    require(trial.case.answerable, UNANSWERABLE)
    require(trial.error is None, APP_FAILED)
    if trial.contexts is None:
        raise NotApplicableError(NO_CONTEXTS)
    return trial.contexts


def _hits_by_id(trial: Trial) -> list[bool]:
    _retrieval(trial)
    require(trial.case.relevant_ids, _NO_RELEVANT_IDS)
    if (retrieved := trial.retrieved_ids) is None:
        raise NotApplicableError(_NO_CHUNK_IDS)
    require(trial.ids_are_comparable, _OTHER_IDS)
    return hits_by_id(retrieved, set(trial.case.relevant_ids))


async def _cover(trial: Trial, ask: Ask) -> Coverage:
    contexts = texts_of(_retrieval(trial))
    require(trial.references, NO_REFERENCE)
    return await ask.coverage(
        CoverageInquiry(contexts=contexts, question=trial.question, history=trial.history, references=trial.references)
    )


def _explained(trial: Trial, value: float, hits: Sequence[bool]) -> Score:
    if ranks := ", ".join(str(rank) for rank, hit in enumerate(hits, 1) if hit):
        return scored(trial, value, _HITS, ranks=ranks, count=len(hits))
    return scored(trial, value, _NO_HIT if hits else _NOTHING_RETRIEVED, count=len(hits))

"""Metrics of the retrieved chunks, by the judge's coverage or by ids."""

from collections.abc import Sequence

from chidu.i18n import Phrase
from chidu.metrics.base import (
    APP_FAILED,
    NO_CONTEXTS,
    NO_REFERENCE,
    UNANSWERABLE,
    Argument,
    Available,
    NotApplicableError,
    TrialJudge,
    ids_only,
    register,
    require,
    say,
    scored,
    texts_of,
)
from chidu.models.case import Context
from chidu.models.score import Evidence, Score
from chidu.models.trial import Trial
from chidu.models.verdict import Coverage, CoverageRequest
from chidu.stats import ranking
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
_DEPTH = Argument("K", "[1-9][0-9]{0,5}")


def _can_be_judged(has: Available) -> bool:
    return bool(has.case.answerable and has.context_text and has.case.references)


def _has_relevant_ids(has: Available) -> bool:
    return bool(has.case.answerable and has.contexts and has.case.relevant_ids)


@register(
    "context_recall",
    label=Phrase("Context recall", "上下文召回率"),
    needs="coverage",
    order=5,
    default_if=_can_be_judged,
)
async def context_recall(trial: Trial, judge: TrialJudge) -> Score:
    coverage = await _cover(trial, judge)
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


@register(
    "context_precision",
    label=Phrase("Context precision", "上下文精确率"),
    needs="coverage",
    pass_mark=0.5,
    uses_ids=True,
    order=6,
    default_if=lambda has: _can_be_judged(has) or _has_relevant_ids(has),
)
async def context_precision(trial: Trial, judge: TrialJudge) -> Score:
    contexts = _retrieval(trial)
    if trial.ids_are_comparable and (not trial.references or ids_only(contexts)):
        hits = _hits_by_id(trial)
    else:
        hits = (await _cover(trial, judge)).useful(len(contexts))
    return _explained(trial, precision_of_hits(hits), hits)


@register(
    "hit_rate",
    label=Phrase("Hit rate", "命中率"),
    needs="coverage",
    judge_is_optional=True,
    uses_ids=True,
    order=7,
    default_if=lambda has: _can_be_judged(has) or _has_relevant_ids(has),
)
async def hit_rate(trial: Trial, judge: TrialJudge) -> Score:
    contexts = _retrieval(trial)
    hits = _hits_by_id(trial) if trial.ids_are_comparable else (await _cover(trial, judge)).useful(len(contexts))
    return _explained(trial, any(hits), hits)


@register("mrr", label=Phrase("MRR", "MRR"), pass_mark=None, uses_ids=True, order=8, default_if=_has_relevant_ids)
async def mrr(trial: Trial, judge: TrialJudge) -> Score:
    hits = _hits_by_id(trial)
    return _explained(trial, ranking.reciprocal_rank(hits), hits)


@register("ndcg", argument=_DEPTH, pass_mark=None, uses_ids=True)
async def ndcg(trial: Trial, judge: TrialJudge, argument: str) -> Score:
    hits = _hits_by_id(trial)
    return _explained(trial, ranking.ndcg_at(hits, int(argument), len(set(trial.case.relevant_ids))), hits)


@register("recall", argument=_DEPTH, pass_mark=None, uses_ids=True)
async def recall(trial: Trial, judge: TrialJudge, argument: str) -> Score:
    hits = _hits_by_id(trial)
    return _explained(trial, ranking.recall_at(hits, int(argument), len(set(trial.case.relevant_ids))), hits)


@register("precision", argument=_DEPTH, pass_mark=None, uses_ids=True)
async def precision(trial: Trial, judge: TrialJudge, argument: str) -> Score:
    hits = _hits_by_id(trial)
    return _explained(trial, ranking.precision_at(hits, int(argument)), hits)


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


async def _cover(trial: Trial, judge: TrialJudge) -> Coverage:
    contexts = texts_of(_retrieval(trial))
    require(trial.references, NO_REFERENCE)
    return await judge.coverage(
        CoverageRequest(
            contexts=contexts, question=trial.question, history=trial.history, references=trial.case.right_answers
        )
    )


def _explained(trial: Trial, value: float, hits: Sequence[bool]) -> Score:
    if ranks := ", ".join(str(rank) for rank, hit in enumerate(hits, 1) if hit):
        return scored(trial, value, _HITS, ranks=ranks, count=len(hits))
    return scored(trial, value, _NO_HIT if hits else _NOTHING_RETRIEVED, count=len(hits))

"""Group the questions that went badly in production into topics, each with its trend and likely cause."""

import bisect
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from chidu.adapters.traces import TraceTree
from chidu.analysis.duplicates import QuestionIndex
from chidu.models.trace import TraceQuery
from chidu.stats.intervals import mean_interval
from chidu.store import Store
from chidu.store.failures import Failure
from chidu.text.topics import group_questions, share_found
from chidu.text.words import language_of

MOST_TRACES, MOST_TOPICS = 2000, 30
PERIODS = 14
ON_THE_SUBJECT = 0.45
"""The share of a question's terms that some chunk has, if it is about the question. See benchmarks/topics.py."""
_TYPICAL, _READ_FOR_A_CAUSE, _LONGEST_CHUNK, _MOST_CHUNKS = 3, 9, 2000, 10
_FEWEST_FOR_A_TREND = 5

Cause = Literal["no_knowledge", "unfaithful", "declined", "irrelevant", "error", "unknown"]
Trend = Literal["rising", "falling", "unclear"]


@dataclass(frozen=True)
class Topic:
    id: str
    """That of its earliest trace."""
    size: int
    """Traces. It is an estimate if only a sample was grouped."""
    questions: list[str]
    """A few typical ones."""
    distinct: int
    """Different questions among the traces that were grouped."""
    trend: Trend
    """Of its share of the traffic, from the first half of the time to the second."""
    counts: list[int]
    """Its grouped traces in each of the periods."""
    cause: Cause
    cause_count: int
    """Of the `traces_read`, those that show the cause."""
    traces_read: int
    disliked: int
    trace_ids: list[str]
    """The most typical first."""


@dataclass(frozen=True)
class Topics:
    project: str
    since: float
    until: float
    failing: int
    """Traces that went badly."""
    grouped: int
    """Fewer, if they are a random sample."""
    items: list[Topic]
    """The largest first."""
    others: int
    """Grouped traces that are alone, or in topics too small to be listed."""


def topics_in(store: Store, query: TraceQuery) -> Topics:
    """`query` has a project."""
    assert query.project is not None
    until = time.time() if query.until is None else query.until
    sample = store.failures.sample(query.model_copy(update={"until": until}), MOST_TRACES)
    since = min(max(query.since or 0, store.failures.first_start(query.project) or until), until)
    edges = [since + (until - since) * it / PERIODS for it in range(PERIODS + 1)]
    traffic = store.failures.traffic(query.project, edges[:: PERIODS // 2])
    groups = [[sample.items[it] for it in group] for group in group_questions([it.question for it in sample.items])]
    largest = sorted((it for it in groups if len(it) > 1), key=len, reverse=True)[:MOST_TOPICS]
    scale = sample.total / max(len(sample.items), 1)
    items = [_topic(store, it, edges, traffic, scale) for it in largest]
    others = len(sample.items) - sum(map(len, largest))
    return Topics(query.project, since, until, sample.total, len(sample.items), items, others)


def _topic(
    store: Store, failures: list[Failure], edges: Sequence[float], traffic: Sequence[int], scale: float
) -> Topic:
    index = QuestionIndex()
    distinct = [it.question for place, it in enumerate(failures) if index.first_like(it.question, place) == place]
    periods = [min(max(bisect.bisect(edges, it.start) - 1, 0), PERIODS - 1) for it in failures]
    read = sorted(failures, key=lambda it: it.lot)[:_READ_FOR_A_CAUSE]
    causes = Counter(_cause(store, it) for it in read)
    cause = max(causes, key=lambda it: (it != "unknown" and 3 * causes[it] >= len(read), causes[it]))
    return Topic(
        id=min(failures, key=lambda it: (it.start, it.trace_id)).trace_id,
        size=round(len(failures) * scale),
        questions=distinct[:_TYPICAL],
        distinct=len(distinct),
        trend=_trend([it >= PERIODS // 2 for it in periods], [it.conversation for it in failures], traffic),
        counts=[periods.count(it) for it in range(PERIODS)],
        cause=cause,
        cause_count=causes[cause],
        traces_read=len(read),
        disliked=round(sum(it.disliked for it in failures) * scale),
        trace_ids=[it.trace_id for it in failures],
    )


def _trend(is_late: Sequence[bool], conversations: Sequence[str], traffic: Sequence[int]) -> Trend:
    """A topic rises only if more of it is in the later half than of all traffic, beyond its 95% interval."""
    if len(set(conversations)) < _FEWEST_FOR_A_TREND or not all(traffic):
        return "unclear"
    expected = traffic[1] / sum(traffic)
    low, high = mean_interval(list(map(float, is_late)), conversations) or (0, 1)
    return "rising" if low > expected else "falling" if high < expected else "unclear"


def _cause(store: Store, failure: Failure) -> Cause:
    if not (spans := store.traces.spans_of(failure.trace_id)):
        return "unknown"
    tree = TraceTree(spans)
    if tree.error or (failure.error and not failure.failed):
        return "error"
    contexts = tree.output.contexts
    has_knowledge = None if contexts is None else is_on_the_subject(failure.question, [it.text for it in contexts])
    # A paraphrase shares few words too, so words alone are no evidence.
    if has_knowledge is False and (failure.failed or not contexts):
        return "no_knowledge"
    if "answer_rate" in failure.failed:
        return "declined" if has_knowledge else "no_knowledge"
    if "faithfulness" in failure.failed:
        return "unfaithful"
    return "irrelevant" if "answer_relevancy" in failure.failed else "unknown"


def is_on_the_subject(question: str, chunks: Sequence[str]) -> bool | None:
    """Whether any chunk is about the question. Words cannot tell for a chunk in another language, or without text."""
    texts = [it[:_LONGEST_CHUNK] for it in chunks[:_MOST_CHUNKS]]
    shares = [share_found(question, it) for it in texts]
    if any(it is not None and it >= ON_THE_SUBJECT for it in shares):
        return True
    can_tell = None not in shares and all(it and language_of(it) == language_of(question) for it in texts)
    return False if can_tell else None

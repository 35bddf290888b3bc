"""A trace's steps, laid out in time."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from chidu.core.case import Context
from chidu.core.span import Span
from chidu.core.trial import Usage
from chidu.shapes.traces import TraceTree, documents_of, usage_of


@dataclass(frozen=True)
class Step:
    span: Span
    depth: int
    seconds: float | None
    left: float
    width: float
    """Percentages of the whole trace."""
    is_slowest: bool
    documents: Sequence[Context] | None
    usage: Usage | None


def steps_of(tree: TraceTree, walk: Sequence[tuple[int, Span]]) -> list[Step]:
    times = [it for span in tree.spans for it in (span.start, span.end) if it is not None] or [0]
    first, last, slowest = min(times), max(times), _slowest(tree.spans)
    scale = 100 / (last - first) if last > first else 0
    steps = []
    for depth, span in walk:
        start = first if span.start is None else span.start
        length = max((last if span.end is None else span.end) - start, 0)
        seconds = None if span.start is None or span.end is None else length
        bar = min(round((start - first) * scale, 2), 99.5), max(round(length * scale, 2), 0.5)
        steps.append(Step(span, depth, seconds, *bar, span is slowest, documents_of(span), usage_of(span)))
    return steps


def _slowest(spans: Sequence[Span]) -> Span | None:
    """By the time that it spent outside its own steps, or the root would always win."""
    children: defaultdict[str | None, list[tuple[float, float]]] = defaultdict(list)
    for span in spans:
        if span.start is not None and span.end is not None:
            children[span.parent_id].append((span.start, span.end))

    def own_seconds(span: Span) -> float:
        if span.start is None or span.end is None:
            return 0
        own, reached = 0.0, span.start
        for start, end in [*sorted(children.get(span.id, ())), (span.end, span.end)]:
            own, reached = own + max(min(start, span.end) - reached, 0), max(reached, end)
        return own

    return max(spans, key=own_seconds) if len(spans) > 1 else None

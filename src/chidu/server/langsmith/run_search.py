"""Spans as LangSmith's runs: their fields, searching them a page at a time, and their statistics."""

import dataclasses
import json
import statistics
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import numpy as np

from chidu.adapters.spans import usage_of
from chidu.adapters.traces import TraceTree
from chidu.errors import ChiduError, NotFoundError
from chidu.i18n import Phrase
from chidu.models.trace import Span
from chidu.server.langsmith.converting import as_uuid, iso
from chidu.server.langsmith.filters import RUN_FIELDS, compile_filter
from chidu.server.requests import malformed_as_400
from chidu.store import Store
from chidu.store.langsmith.feedback import Feedback
from chidu.store.langsmith.otel_runs import PADDING, RUN_TYPE
from chidu.store.langsmith.projects import traced_project_id
from chidu.store.langsmith.scanning import Scan, WholeTrace

MOST_TRACES = 20_000
"""That one request reads."""
_TOO_MANY = Phrase(
    "This request would have to read more than {count:,} traces. Narrow it with a project or a start time.",
    "这个请求需要读取超过 {count:,} 条链路。请用项目或开始时间缩小范围。",
)
_NO_RUN = Phrase("There is no run {id}.", "没有运行 {id}。")
_TOKENS = ("prompt_tokens", "completion_tokens", "total_tokens")


@dataclass
class Run:
    span: Span
    id: str
    project: str
    parent: "Run | None"
    children: list["Run"] = field(default_factory=list)
    feedback: list[Feedback] = field(default_factory=list)
    own_tokens: tuple[int, int] = (0, 0)
    tokens: tuple[int, int] = (0, 0)
    """With those of the runs inside it. Tokens that a run and its parent both report count once."""

    @property
    def ancestors(self) -> list["Run"]:
        """The outermost first."""
        found, parent = [], self.parent
        while parent:
            found.append(parent)
            parent = parent.parent
        return found[::-1]

    def descendants(self) -> list["Run"]:
        found = list(self.children)
        for run in found:
            found += run.children
        return found

    def record(self, own_tokens: bool = False) -> dict[str, Any]:
        """The fields that a filter can test."""
        span, root = self.span, next(iter(self.ancestors), self)
        read, written = self.own_tokens if own_tokens else self.tokens
        metadata = dict(span.metadata or {})
        run_type = metadata.pop(RUN_TYPE, None) or ("retriever" if span.kind == "reranker" else span.kind or "chain")
        parent_id = self.parent.id if self.parent else span.parent_id and _run_id(span.parent_id)
        return {
            "id": self.id,
            "trace_id": root.id if root.span.parent_id is None else as_uuid(span.trace_id),
            "parent_run_id": parent_id,
            "reference_example_id": span.example_id and as_uuid(span.example_id),
            "is_root": parent_id is None,
            "name": span.name or "",
            "run_type": str(run_type),
            "status": "error" if span.error else "pending" if span.end is None else "success",
            "error": span.error,
            "start_time": span.start or 0,
            "end_time": span.end,
            "latency": None if span.start is None or span.end is None else max(span.end - span.start, 0),
            "thread_id": span.session,
            "tags": span.tags or [],
            "metadata": metadata,
            "feedback": [(it.name, it.score.value, it.label) for it in self.feedback],
            "text": lambda: json.dumps([span.name, span.input, span.output, span.error], ensure_ascii=False),
            **dict(zip(_TOKENS, (read, written, read + written), strict=True)),
        }

    def described(self, project_id: str, own_tokens: bool = False) -> dict[str, Any]:
        span, record, ancestors = self.span, self.record(own_tokens), self.ancestors
        # The SDKs rebuild a tree from `dotted_order`: each run's start and id, after those of its ancestors.
        order = (
            f"{datetime.fromtimestamp(it.span.start or 0, UTC):%Y%m%dT%H%M%S%fZ}{it.id}" for it in (*ancestors, self)
        )
        return {name: it for name, it in record.items() if name not in ("metadata", "feedback", "text")} | {
            "session_id": project_id,
            "dotted_order": ".".join(order),
            "parent_run_ids": [it.id for it in ancestors] or list(filter(None, [record["parent_run_id"]])),
            "child_run_ids": [it.id for it in self.descendants()],
            "direct_child_run_ids": [it.id for it in self.children],
            "start_time": iso(span.start or 0),
            "end_time": span.end and iso(span.end),
            "inputs": span.input or {} if isinstance(span.input, dict | None) else {"input": span.input},
            "outputs": span.output if isinstance(span.output, dict | None) else {"output": span.output},
            "extra": {"metadata": record["metadata"]},
            "feedback_stats": feedback_stats(self.feedback),
        }


def _run_id(span_id: str) -> str:
    return as_uuid(PADDING + span_id if len(span_id) == len(PADDING) else span_id)


def runs_of(trace: WholeTrace) -> list[Run]:
    """Each run comes after its parent. A root that is not LangSmith's has its trace's id, as LangSmith's do."""
    runs: dict[str, Run] = {}
    for span in TraceTree(trace.spans).spans:
        is_foreign_root = not runs and len(span.id) <= len(PADDING) and RUN_TYPE not in (span.metadata or ())
        run_id = as_uuid(span.trace_id) if is_foreign_root else _run_id(span.id)
        runs[span.id] = run = Run(span, run_id, trace.project, runs.get(span.parent_id or ""))
        if run.parent:
            run.parent.children.append(run)
    for run in reversed(runs.values()):
        usage = usage_of(run.span)
        run.own_tokens = (usage.input_tokens, usage.output_tokens) if usage else (0, 0)
        inner = sum(it.tokens[0] for it in run.children), sum(it.tokens[1] for it in run.children)
        run.tokens = inner if any(inner) else run.own_tokens
    found = list(runs.values())
    by_id = runs | {it.id.replace("-", ""): it for it in found} | {"": found[0]}
    for given in trace.feedback:
        if target := by_id.get(given.span_id or "") or (given.span_id == given.trace_id and found[0]):
            target.feedback.append(given)
    return found


@dataclass(frozen=True)
class RunSearch:
    """Conditions on a run. Every one that is not None has to hold."""

    scan: Scan = field(default_factory=Scan)
    ids: Collection[str] | None = None
    trace_ids: Collection[str] | None = None
    equal: Mapping[str, object] = field(default_factory=dict)
    """The values of fields of its record."""
    has_error: bool | None = None
    since: float | None = None
    before: float | None = None
    filter: str | None = None
    trace_filter: str | None = None
    tree_filter: str | None = None

    def page(self, store: Store, size: int | None, cursor: str | None = None) -> tuple[list[Run], str | None]:
        """Return up to `size` runs, or all, with the cursor of the next page. A trace's runs stay together."""
        with malformed_as_400():
            start, seq, skipped = cursor.split("_") if cursor else ("", "", "0")
            position, skip = (float(start), int(np.int64(seq))) if cursor else None, int(skipped)
        found: list[Run] = []
        for count, (at, runs) in enumerate(self._matches(store, position)):
            if count >= MOST_TRACES:
                if not (found and size):  # The SDKs take an empty page for the end.
                    raise ChiduError(_TOO_MANY.fill(count=MOST_TRACES))
                return found, f"{at[0]!r}_{at[1]}_0"
            for index in range(skip if at == position else 0, len(runs)):
                found.append(runs[index])
                if len(found) == size:
                    return found, f"{at[0]!r}_{at[1]}_{index + 1}"
        return found, None

    def all(self, store: Store) -> list[Run]:
        return self.page(store, None)[0]

    def _matches(
        self, store: Store, position: tuple[float, int] | None
    ) -> Iterator[tuple[tuple[float, int], list[Run]]]:
        own, of_root, of_any = (
            compile_filter(it, RUN_FIELDS) for it in (self.filter, self.trace_filter, self.tree_filter)
        )
        scan = dataclasses.replace(self.scan, active_since=self.since, started_by=self.before)
        places = None if self.ids is None else set(store.scanner.places(self.ids).values())
        for named in (places, None if self.trace_ids is None else store.scanner.places(self.trace_ids).values()):
            if named is not None:
                ids = {it.trace_id for it in named}
                scan = dataclasses.replace(scan, trace_ids=ids if scan.trace_ids is None else ids & {*scan.trace_ids})
        for trace in store.scanner.read(scan, position):
            runs = runs_of(trace)
            records, kept = [it.record() for it in runs], []
            if of_root(records[0]) and any(map(of_any, records)):
                for run, record in zip(runs, records, strict=True):
                    names = {(run.span.trace_id, it) for it in (run.span.id, "" if run is runs[0] else None)}
                    if (places is None or places & names) and self._fits(run, record) and own(record):
                        kept.append(run)
            yield trace.position, sorted(kept, key=lambda it: it.span.start or 0, reverse=not scan.oldest_first)

    def _fits(self, run: Run, record: Mapping[str, Any]) -> bool:
        return (
            all(value is None or record[name] == value for name, value in self.equal.items())
            and self.has_error in (None, bool(record["error"]))
            and (self.since is None or record["start_time"] >= self.since)
            and (self.before is None or record["start_time"] < self.before)
            and (self.scan.example_ids is None or run.span.example_id in self.scan.example_ids)
        )


def find_run(store: Store, run_id: str, projects: Collection[str] | None = None) -> Run:
    if found := RunSearch(Scan(projects), ids=[run_id]).all(store):
        return found[0]
    raise NotFoundError(_NO_RUN.fill(id=as_uuid(run_id)))


def project_names(store: Store, project_ids: Iterable[str] | None) -> list[str] | None:
    return None if project_ids is None else [store.sessions.get(as_uuid(it)).name for it in project_ids]


def project_ids(store: Store, names: Iterable[str]) -> dict[str, str]:
    return {name: it.id if (it := store.sessions.named(name)) else traced_project_id(name) for name in set(names)}


def described(store: Store, runs: Sequence[Run], own_tokens: bool = False) -> list[dict[str, Any]]:
    ids = project_ids(store, (run.project for run in runs))
    return [run.described(ids[run.project], own_tokens) for run in runs]


def feedback_stats(feedback: Iterable[Feedback]) -> dict[str, dict[str, Any]]:
    """Sum up feedback by its key. An evaluator's failure counts in `errors`, and not in `n` or the mean."""
    by_key = defaultdict(list)
    for it in feedback:
        by_key[it.name].append(it)
    stats = {}
    for key, given in by_key.items():
        scores = [it.score.value for it in given if it.score.value is not None]
        stats[key] = {
            "n": sum(it.score.status == "scored" for it in given),
            "errors": sum(it.score.status == "failed" for it in given),
            "avg": statistics.mean(scores) if scores else None,
            "stdev": statistics.pstdev(scores) if scores else None,
            "min": min(scores, default=None),
            "max": max(scores, default=None),
            "values": Counter(it.label for it in given if isinstance(it.label, str)),
            "comments": [it.score.reason for it in given if it.score.reason][:10],
        }
    return stats


def run_stats(runs: Sequence[Run]) -> dict[str, Any]:
    records, chosen = [run.record() for run in runs], set(map(id, runs))
    outermost = [it for run, it in zip(runs, records, strict=True) if chosen.isdisjoint(map(id, run.ancestors))]
    latencies = [it["latency"] for it in records if it["latency"] is not None]
    return {
        "run_count": len(runs),
        **{f"latency_p{at}": float(np.percentile(latencies, at)) if latencies else None for at in (50, 99)},
        **{name: sum(it[name] for it in outermost) for name in _TOKENS},
        "error_rate": statistics.fmean(bool(it["error"]) for it in records) if runs else None,
        "last_run_start_time": iso(max(it["start_time"] for it in records)) if runs else None,
        "feedback_stats": feedback_stats(it for run in runs for it in run.feedback),
    }

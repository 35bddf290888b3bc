"""LangSmith's newer routes that read runs: `client.runs`, `client.traces` and `client.datasets.experiment_runs`."""

import json
import time
from collections.abc import Sequence
from typing import Annotated, Any
from uuid import UUID

from fastapi import APIRouter, Query
from pydantic import Field, model_validator

from chidu.server.access import needs
from chidu.server.langsmith.catalog import experiments_on, find_dataset, id_of_name
from chidu.server.langsmith.run_search import Run, RunSearch, described, find_run, project_names
from chidu.server.langsmith.runs import results_of
from chidu.server.langsmith.strict import Id, Moment, Paged, Several, Strict, parsed
from chidu.server.requests import Body, Stored
from chidu.store import Store
from chidu.store.langsmith.scanning import Scan

router = APIRouter(prefix="/api/v2")

_DAY, _PREVIEW = 86_400, 300


class _Selection(Strict):
    selects: Several[str] = None

    def shown(self, store: Store, runs: Sequence[Run], own_tokens: bool = False) -> list[dict[str, Any]]:
        """Describe runs by their ids and the selected fields. A field that chidu does not keep is left out."""
        wanted = {"id", *",".join(self.selects or ()).lower().split(",")}
        sessions = {name: store.sessions.named(name) for name in {run.project for run in runs}}
        datasets = {name: it and it.dataset and id_of_name(store, it.dataset.name) for name, it in sessions.items()}
        shown = []
        for run, fields in zip(runs, described(store, runs, own_tokens), strict=True):
            fields |= {name: fields[name].upper() for name in ("run_type", "status")} | {
                "project_id": fields["session_id"],
                "reference_dataset_id": datasets[run.project],
                "latency_seconds": fields["latency"],
                "metadata": fields["extra"]["metadata"],
            }
            for name in ("inputs", "outputs", "error"):
                if f"{name}_preview" in wanted and (value := fields[name]):
                    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
                    fields[f"{name}_preview"] = text[:_PREVIEW]
            shown.append({name: it for name, it in fields.items() if name in wanted})
        return shown


class _OneRun(_Selection):
    project_id: Id
    start_time: Moment | None = None
    """Only a hint of where to look."""


class _Window(_Selection):
    min_start_time: Moment | None = None
    max_start_time: Moment | None = None
    page_size: int | None = Field(default=None, ge=1, le=1000)
    cursor: str | None = None

    @property
    def since(self) -> float:
        """As in LangSmith, a query covers the last day unless it says otherwise."""
        return time.time() - _DAY if self.min_start_time is None else self.min_start_time


class _RunsOfTrace(_Window):
    project_id: Id
    filter: str | None = None


class _TraceQuery(_Window):
    project_id: Id
    trace_ids: Several[Id] = None
    trace_filter: str | None = None
    tree_filter: str | None = None


class _RunQuery(_Window):
    project_ids: Several[Id] = None
    reference_dataset_id: UUID | None = None
    ids: Several[Id] = None
    trace_id: Id | None = None
    reference_examples: Several[Id] = None
    run_type: str | None = None
    is_root: bool | None = None
    has_error: bool | None = None
    include_subtree_usage: bool | None = None
    filter: str | None = None
    trace_filter: str | None = None
    tree_filter: str | None = None

    @model_validator(mode="after")
    def _has_one_source(self) -> "_RunQuery":
        if (self.project_ids is None) == (self.reference_dataset_id is None):
            raise ValueError("give either project_ids or reference_dataset_id")
        return self


class _ResultsQuery(_Selection):
    experiment_ids: list[Id] = Field(min_length=1)
    example_ids: Several[Id] = None
    page_size: int = Field(default=20, ge=1, le=1000)
    cursor: int | None = Field(default=None, ge=0, le=10**9)


@router.post("/runs/query")
@needs("view")
def query_runs(store: Stored, body: Body) -> Any:
    wanted = parsed(_RunQuery, body)
    projects, since = project_names(store, wanted.project_ids), wanted.since
    if wanted.reference_dataset_id:
        projects = [it.name for it in experiments_on(store, find_dataset(store, wanted.reference_dataset_id))]
        since = wanted.min_start_time or 0
    search = RunSearch(
        Scan(projects, example_ids=wanted.reference_examples),
        ids=wanted.ids,
        trace_ids=[wanted.trace_id] if wanted.trace_id else None,
        equal={"is_root": wanted.is_root, "run_type": wanted.run_type and wanted.run_type.lower()},
        has_error=wanted.has_error,
        since=since,
        before=wanted.max_start_time,
        filter=wanted.filter,
        trace_filter=wanted.trace_filter,
        tree_filter=wanted.tree_filter,
    )
    runs, cursor = search.page(store, wanted.page_size or 100, wanted.cursor)
    # Unless asked, totals are given only where adding up the runs cannot count a token twice.
    with_inner = wanted.is_root if wanted.include_subtree_usage is None else wanted.include_subtree_usage
    return {"items": wanted.shown(store, runs, not with_inner), "next_cursor": cursor}


@router.get("/runs/{run_id:uuid}")
def get_run(store: Stored, run_id: UUID, query: Annotated[_OneRun, Query()]) -> Any:
    return query.shown(store, [find_run(store, run_id.hex, project_names(store, [query.project_id]))])[0]


@router.post("/traces/query")
@needs("view")
def query_traces(store: Stored, body: Body) -> Any:
    wanted = parsed(_TraceQuery, body)
    search = RunSearch(
        Scan(project_names(store, [wanted.project_id])),
        trace_ids=wanted.trace_ids,
        equal={"is_root": True},
        since=wanted.since,
        before=wanted.max_start_time,
        trace_filter=wanted.trace_filter,
        tree_filter=wanted.tree_filter,
    )
    runs, cursor = search.page(store, wanted.page_size or 20, wanted.cursor)
    pairs = zip(runs, wanted.shown(store, runs), strict=True)
    items = [{"root_run": shown, "trace_aggregates": {"total_tokens": sum(run.tokens)}} for run, shown in pairs]
    return {"items": items, "next_cursor": cursor}


@router.get("/traces/{trace_id:uuid}/runs")
def list_runs_of_trace(store: Stored, trace_id: UUID, query: Annotated[_RunsOfTrace, Query()]) -> Any:
    search = RunSearch(
        Scan(project_names(store, [query.project_id]), oldest_first=True),
        trace_ids=[trace_id.hex],
        since=query.min_start_time,
        before=query.max_start_time and query.max_start_time + 1e-6,  # Only on this route is the bound included.
        filter=query.filter,
    )
    runs, cursor = search.page(store, query.page_size or (20 if query.cursor else None), query.cursor)
    return {"items": query.shown(store, runs, own_tokens=True), "next_cursor": cursor}


@router.post("/datasets/{dataset_id:uuid}/experiment-runs")
@needs("view")
def list_results(store: Stored, dataset_id: UUID, body: Body) -> Any:
    wanted = parsed(_ResultsQuery, body)
    page = Paged(offset=wanted.cursor or 0, limit=wanted.page_size)
    results = results_of(store, dataset_id, wanted.experiment_ids, page, wanted.example_ids)
    return {
        "items": [example | {"runs": wanted.shown(store, runs)} for example, runs in results],
        "next_cursor": str(page.offset + page.limit) if len(results) == page.limit else None,
    }

"""LangSmith's routes that read runs: `read_run`, `list_runs`, their statistics and an experiment's results."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, Literal
from uuid import UUID

from fastapi import APIRouter
from pydantic import Field

from chidu.models.trace import plain_id
from chidu.server.access import needs
from chidu.server.langsmith.catalog import Example, examples_of, find_dataset
from chidu.server.langsmith.converting import as_uuid
from chidu.server.langsmith.run_search import Run, RunSearch, described, find_run, project_names, run_stats
from chidu.server.langsmith.strict import Id, Moment, Paged, Several, Strict, parsed
from chidu.server.requests import Body, Stored
from chidu.store import Store
from chidu.store.langsmith.scanning import Scan

router = APIRouter()

_RUNS_A_PAGE = 100


class _RunFilter(Strict):
    id: Several[Id] = None
    session: Several[Id] = None
    session_id: Id | None = None
    """How the Python SDK names the project when it loads a run's children."""
    trace: Id | None = None
    parent_run: Id | None = None
    reference_example: Several[Id] = None
    run_type: str | None = None
    is_root: bool | None = None
    execution_order: Literal[1] | None = None
    """The older way to ask for roots."""
    error: bool | None = None
    start_time: Moment | None = None
    end_time: Moment | None = None
    filter: str | None = None
    trace_filter: str | None = None
    tree_filter: str | None = None

    def search(self, store: Store, oldest_first: bool = False) -> RunSearch:
        equal = {
            "is_root": self.is_root,
            "run_type": self.run_type and self.run_type.lower(),
            "parent_run_id": self.parent_run and as_uuid(self.parent_run),
        }
        sessions = self.session
        if self.session_id:
            sessions = [self.session_id] if sessions is None or self.session_id in sessions else []
        return RunSearch(
            Scan(project_names(store, sessions), example_ids=self.reference_example, oldest_first=oldest_first),
            ids=[] if self.execution_order and self.is_root is False else self.id,
            trace_ids=[self.trace] if self.trace else None,
            equal=equal | ({"is_root": True} if self.execution_order else {}),
            has_error=self.error,
            since=self.start_time,
            before=self.end_time,
            filter=self.filter,
            trace_filter=self.trace_filter,
            tree_filter=self.tree_filter,
        )


class _RunQuery(_RunFilter):
    order: Literal["asc", "desc"] | None = None
    limit: int | None = Field(default=None, ge=0)
    cursor: str | None = None
    select: Several[str] = None
    """Every field is sent, whichever are asked for."""


class _ResultsQuery(Paged):
    session_ids: list[Id] = Field(min_length=1)
    preview: bool = False
    """Inputs and outputs are sent whole either way."""


@router.get("/runs/{run_id:uuid}")
def get_run(store: Stored, run_id: UUID) -> Any:
    return described(store, [find_run(store, run_id.hex)])[0]


@router.post("/runs/query")
@needs("view")
def query_runs(store: Stored, body: Body) -> Any:
    wanted = parsed(_RunQuery, body)
    size = min(wanted.limit or _RUNS_A_PAGE, _RUNS_A_PAGE)
    runs, cursor = wanted.search(store, wanted.order == "asc").page(store, size, wanted.cursor)
    return {"runs": [] if wanted.limit == 0 else described(store, runs), "cursors": {"next": cursor}}


@router.post("/runs/stats")
@needs("view")
def get_run_stats(store: Stored, body: Body) -> Any:
    return run_stats(parsed(_RunFilter, body).search(store).all(store))


@router.post("/datasets/{dataset_id:uuid}/runs")
@needs("view")
def list_results(store: Stored, dataset_id: UUID, body: Body) -> Any:
    wanted = parsed(_ResultsQuery, body)
    results = results_of(store, dataset_id, wanted.session_ids, wanted)
    return [example | {"runs": described(store, runs)} for example, runs in results]


def results_of(
    store: Store, dataset_id: UUID, session_ids: Sequence[str], page: Paged, example_ids: Sequence[str] | None = None
) -> list[tuple[Example, list[Run]]]:
    """Return a page of the examples that these experiments tried, as they were then, each with its root runs."""
    name = find_dataset(store, dataset_id).latest.name
    projects = [store.sessions.get(as_uuid(it)) for it in session_ids]
    versions = sorted((it.dataset for it in projects if it.dataset and it.dataset.name == name), key=lambda it: it.id)
    names = [it.name for it in projects]
    tried = store.scanner.examples_tried(names)
    tried = tried if example_ids is None else tried & set(example_ids)
    examples = {plain_id(key): it for version in versions for key, (_, it) in examples_of(store, version).items()}
    chosen, runs = page.page_of([key for key in examples if key in tried]), defaultdict(list)
    for run in RunSearch(Scan(names, example_ids=chosen, oldest_first=True), equal={"is_root": True}).all(store):
        runs[run.span.example_id].append(run)
    return [(examples[key], runs[key]) for key in chosen]

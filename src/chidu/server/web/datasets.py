"""The pages of datasets: their cases, editing one, their history, and restoring a version."""

from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import Annotated

from fastapi import APIRouter, BackgroundTasks, Query, Request, Response

from chidu.datasets.editing import CaseForm, ChangedCase, diff_cases, own_columns, with_change
from chidu.datasets.reading import SUFFIXES
from chidu.errors import NotFoundError
from chidu.i18n import Phrase
from chidu.models.base import Record
from chidu.models.case import Case
from chidu.models.run import DatasetVersion
from chidu.report.change_card import marked_pair
from chidu.report.document import HighlightedText
from chidu.report.figures import shortened
from chidu.report.listing_view import field_text
from chidu.report.plain_names import TERMS
from chidu.server.access import needs
from chidu.server.requests import Calling, Stored
from chidu.server.web.case_list import CaseList, duplicates_if_quick, duplicates_in
from chidu.server.web.rendering import PageNumber, Pager, go_to, render
from chidu.store import Store

router = APIRouter()

_LONGEST_FIELD = 1000
_BLANK_COLUMNS_OFFERED = 30
_TWINS_SHOWN, _RUNS_SHOWN = 5, 5


class OpenDataset(Record):
    """Which case a form was opened on; with no id, a new one."""

    dataset: str
    version: int
    id: str = ""


class Edit(OpenDataset, CaseForm):
    pass


class Restoring(Record):
    dataset: str
    version: int
    latest: int
    """The latest version when the page was opened."""


@router.get("/datasets")
def dataset_list(request: Request, store: Stored) -> Response:
    return render(request, "datasets.html", datasets=store.datasets.last_changed_first())


@router.get("/dataset")
def dataset_page(
    request: Request,
    store: Stored,
    afterwards: BackgroundTasks,
    name: str = "",
    version: int = 0,
    id: Annotated[int, Query(ge=0, lt=2**31)] = 0,
    q: str = "",
    duplicates: bool = False,
    saved: str = "",
    saved_in: int = 0,
    restored: int = 0,
    page: PageNumber = 1,
) -> Response:
    """A version by its name and number, or by the `id` that a run has for it."""
    shown = store.datasets.by_id(id) if id else store.datasets.get(f"{name}@{version}" if version else name)
    latest = store.datasets.get(shown.name)
    repeated = duplicates_in(store, shown) if duplicates else duplicates_if_quick(store, shown)
    if repeated is None:
        afterwards.add_task(duplicates_in, store, shown)
    positions: Sequence[int] = store.datasets.search(shown, q) if q.strip() else range(shown.size)
    if duplicates:
        matching = set(positions)
        positions = [at for at in repeated or () if at in matching]
    twins: list[int] = []
    if saved and (found := store.datasets.find(shown, saved)):
        if repeated and found[0] in repeated:
            twins = [at for at in repeated[found[0]].positions if at != found[0]][:_TWINS_SHOWN]
        if not (q or duplicates or "page" in request.query_params):
            page = found[0] // Pager.size + 1
    pager = Pager(page, len(positions))
    cases, as_tested = store.datasets.cases_at(shown, [*pager.of(positions), *twins]), store.datasets.cases(shown)
    return render(
        request,
        "dataset.html",
        version=shown,
        latest=latest,
        listed=CaseList({at: as_tested.with_reference(cases[at]) for at in pager.of(positions)}, repeated or {}),
        seeks_duplicates=repeated is None,
        only_duplicates=duplicates,
        twins=[as_tested.with_reference(cases[at]) for at in twins],
        restored=restored,
        runs=[it.name for it in store.runs.all() if it.dataset.id == shown.id][:_RUNS_SHOWN],
        saved=saved,
        saved_in=saved_in,
        pager=pager,
        mirrors_a_file=PurePath(latest.name).suffix.lower() in SUFFIXES,
    )


@router.get("/dataset/case")
@needs("edit")
def case_form(request: Request, store: Stored, name: str, id: str = "") -> Response:
    version = store.datasets.get(name)
    case = _case(store, version, id)
    draft = CaseForm.of(case, version.answers_may_be_references) if case else CaseForm()
    columns = dict.fromkeys(store.datasets.columns(version)[:_BLANK_COLUMNS_OFFERED], "") | draft.columns
    return render(request, "edit_case.html", version=version, case=case, draft=draft, columns=columns)


@router.post("/dataset/case")
def save_case(store: Stored, caller: Calling, edit: Edit) -> dict[str, str]:
    version = store.datasets.get(f"{edit.dataset}@{edit.version}")
    old = _case(store, version, edit.id)
    new = edit.applied_to(old, version.answers_may_be_references)
    saved, is_new = store.datasets.revise(version.name, lambda it: with_change(it, version, old, new), caller.name)
    return to_the_case(saved, new.id, is_new)


def to_the_case(version: DatasetVersion, case_id: str, is_new: bool) -> dict[str, str]:
    return go_to("/dataset", name=version.name, saved=case_id, saved_in=version.number if is_new else None)


@router.post("/dataset/case/remove")
def remove_case(store: Stored, caller: Calling, opened: OpenDataset) -> dict[str, str]:
    version = store.datasets.get(f"{opened.dataset}@{opened.version}")
    if old := _case(store, version, opened.id):
        store.datasets.revise(version.name, lambda current: with_change(current, version, old, None), caller.name)
    return go_to("/dataset", name=version.name)


@router.post("/dataset/restore")
def restore_version(store: Stored, caller: Calling, given: Restoring) -> dict[str, str]:
    earlier = store.datasets.get(f"{given.dataset}@{given.version}")
    saved, is_new = store.datasets.restore(earlier, given.latest, caller.name)
    return go_to("/dataset", name=saved.name, restored=earlier.number, saved_in=saved.number if is_new else None)


@router.get("/dataset/history")
def history(request: Request, store: Stored, name: str, new: int = 0, old: int = 0, page: PageNumber = 1) -> Response:
    """By default, what the latest version changed."""
    name = store.datasets.get(name).name
    versions = store.datasets.versions(name)
    after = store.datasets.get(f"{name}@{new or len(versions)}")
    before = store.datasets.get(f"{name}@{number}") if (number := old or after.number - 1) else None
    diff = before and diff_cases(store.datasets.only_in(before, after), store.datasets.only_in(after, before))
    every = [(how, it) for how in ("changed", "added", "removed") for it in getattr(diff, how)] if diff else []
    pager = Pager(page, len(every), 25)
    entries = [(how, it.new, list(_marked(it))) if how == "changed" else (how, it, []) for how, it in pager.of(every)]
    listed = versions[max(after.number - 50, 0) : after.number + 50][::-1]
    values = {"before": before, "after": after, "diff": diff, "entries": entries, "pager": pager}
    return render(request, "history.html", versions=listed, latest=versions[-1], **values)


def _case(store: Store, version: DatasetVersion, case_id: str) -> Case | None:
    if not case_id:
        return None
    if found := store.datasets.find(version, case_id):
        return found[1]
    raise NotFoundError(f"{version} has no case {case_id!r:.80}.")


def _marked(change: ChangedCase) -> Iterator[tuple[Phrase, HighlightedText, HighlightedText]]:
    """Yield each changed field's name and its two texts. Each of the team's own columns counts as a field."""
    sides = change.old, change.new
    old, new = (own_columns(it.metadata) for it in sides)
    columns = [name for name in old | new if old.get(name) != new.get(name)]
    for field in change.fields:
        if field != "metadata" or not columns:
            yield TERMS[field], *marked_pair(*(field_text(it, field, _LONGEST_FIELD) for it in sides))
    for name in columns:
        yield Phrase(name, name), *marked_pair(*(shortened(it.get(name, ""), _LONGEST_FIELD) for it in (old, new)))

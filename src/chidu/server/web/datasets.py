"""The pages of datasets: their cases, editing one, uploading a file, and their history."""

import contextlib
import itertools
import json
import re
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePath, PurePosixPath
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Form, Request, Response, UploadFile
from pydantic import TypeAdapter

from chidu.datasets.aliases import FIELDS
from chidu.datasets.editing import CaseForm, ChangedCase, diff_cases, with_change
from chidu.datasets.merging import questions_of
from chidu.datasets.reading import SUFFIXES, read_cases, read_columns
from chidu.errors import ChiduError, DatasetError, NotFoundError
from chidu.i18n import Phrase
from chidu.models.base import Record
from chidu.models.case import Case, CaseSet
from chidu.models.run import DatasetVersion
from chidu.report.comparison_view import marked_pair
from chidu.report.document import HighlightedText
from chidu.report.listing_view import field_text
from chidu.server.access import needs
from chidu.server.requests import Calling, Stored, malformed_as_400
from chidu.server.web.rendering import PageNumber, Pager, go_to, render
from chidu.store import Store
from chidu.store.datasets import edits_since, import_file

router = APIRouter()

_LONGEST_FIELD = 1000

_CHOICES = TypeAdapter(list[tuple[str, str]])
_CASES_SHOWN = 5
_A_SUFFIX = re.compile(r"\.[A-Za-z0-9]{1,10}")


class OpenDataset(Record):
    """Which case a form was opened on; with no id, a new one."""

    dataset: str
    version: int
    id: str = ""


class Edit(OpenDataset, CaseForm):
    pass


@router.get("/datasets")
def dataset_list(request: Request, store: Stored) -> Response:
    return render(request, "datasets.html", datasets=store.datasets.last_changed_first())


@router.get("/dataset")
def dataset_page(
    request: Request,
    store: Stored,
    name: str,
    version: int = 0,
    q: str = "",
    saved: str = "",
    saved_in: int = 0,
    page: PageNumber = 1,
) -> Response:
    latest = store.datasets.get(name)
    shown = store.datasets.get(f"{latest.name}@{version}") if version else latest
    positions = store.datasets.search(shown, q) if q.strip() else range(shown.size)
    if saved and not q and "page" not in request.query_params and (found := store.datasets.find(shown, saved)):
        page = found[0] // Pager.size + 1
    pager = Pager(page, len(positions))
    on_the_page = CaseSet(store.datasets.cases_at(shown, pager.of(positions)).values(), shown.answers_may_be_references)
    return render(
        request,
        "dataset.html",
        version=shown,
        latest=latest,
        cases=list(on_the_page.with_references()),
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
    return render(request, "edit_case.html", version=version, case=case, draft=draft)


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
    entries = [(how, it.new, _marked(it)) if how == "changed" else (how, it, []) for how, it in pager.of(every)]
    listed = versions[max(after.number - 50, 0) : after.number + 50][::-1]
    values = {"before": before, "after": after, "diff": diff, "entries": entries, "pager": pager}
    return render(request, "history.html", versions=listed, **values)


def _case(store: Store, version: DatasetVersion, case_id: str) -> Case | None:
    if not case_id:
        return None
    if found := store.datasets.find(version, case_id):
        return found[1]
    raise NotFoundError(f"{version} has no case {case_id!r:.80}.")


def _marked(change: ChangedCase) -> list[tuple[str, HighlightedText, HighlightedText]]:
    sides = change.old, change.new
    return [(field, *marked_pair(*(field_text(it, field, _LONGEST_FIELD) for it in sides))) for field in change.fields]


@dataclass
class Upload:
    file: UploadFile
    name: Annotated[str, Form()] = ""
    sheet: Annotated[str, Form()] = ""
    encoding: Annotated[str, Form()] = ""
    columns: Annotated[str, Form()] = "[]"
    """JSON pairs of a field and the column chosen for it."""
    replacing: Annotated[int, Form()] = 0
    undo_edits: Annotated[bool, Form()] = False

    @property
    def dataset(self) -> str:
        return self.name.strip() or PurePosixPath(self.file.filename or "").stem

    @property
    def options(self) -> dict[str, Any]:
        with malformed_as_400():
            chosen = _CHOICES.validate_python(json.loads(self.columns))
        return {"columns": dict(chosen), "sheet": self.sheet.strip() or None, "encoding": self.encoding.strip() or None}

    @contextlib.contextmanager
    def saved(self) -> Iterator[Path]:
        """Save the upload in a temporary file and yield its path.

        Of the sender's file name, only a plain suffix is used.
        """
        suffix = PurePosixPath(sent_as := self.file.filename or "").suffix
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"upload{suffix if _A_SUFFIX.fullmatch(suffix) else ''}")
            with path.open("wb") as copy:
                shutil.copyfileobj(self.file.file, copy)
            try:
                yield path
            except DatasetError as error:
                both = (text.replace(str(path), sent_as) for text in (error.phrase.en, error.phrase.zh))
                raise DatasetError(Phrase(*both)) from None


Uploaded = Annotated[Upload, Depends()]


@router.get("/datasets/upload")
@needs("edit")
def upload_form(request: Request, name: str = "") -> Response:
    return render(request, "upload.html", name=name, suffixes=",".join(sorted(SUFFIXES)))


@router.post("/datasets/preview")
def preview(request: Request, store: Stored, caller: Calling, upload: Uploaded) -> Response:
    values: dict[str, Any] = {"columns": [], "problem": None, "fields": FIELDS, "chosen": upload.options["columns"]}
    try:
        with upload.saved() as path:
            values["columns"] = read_columns(path, **upload.options)
            cases = read_cases(path, **upload.options)
        current = next(reversed(store.datasets.versions(upload.dataset)), None)
        edits = edits_since(store.database, upload.dataset, cases, caller.name)
        values |= {
            "edits": edits,
            "questions_of": questions_of,
            "name": upload.dataset,
            "cases": cases,
            "first": list(itertools.islice(cases.with_references(), _CASES_SHOWN)),
            "size": sum(1 for _ in cases.cases),
            "current": current,
            "diff": current
            and diff_cases(store.datasets.cases(current).cases, (edits.merged if edits else cases).cases),
        }
    except ChiduError as error:
        values["problem"] = error.phrase
    return render(request, "preview.html", **values)


@router.post("/datasets/upload")
def save_upload(store: Stored, caller: Calling, upload: Uploaded) -> dict[str, str]:
    with upload.saved() as path:
        cases = read_cases(path, **upload.options)
    version, _, _ = import_file(
        store.database,
        upload.dataset,
        cases,
        replace=upload.undo_edits,
        author=caller.name,
        previewed=upload.replacing,
    )
    return go_to("/dataset", name=version.name)

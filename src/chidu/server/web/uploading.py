"""The pages that upload a file of cases, and preview what would be stored."""

import contextlib
import json
import re
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Form, Request, Response, UploadFile
from pydantic import TypeAdapter

from chidu.datasets.aliases import FIELDS
from chidu.datasets.editing import diff_cases
from chidu.datasets.errors import LeftOut
from chidu.datasets.merging import questions_of
from chidu.datasets.reading import SUFFIXES, read_cases, read_columns
from chidu.errors import ChiduError, DatasetError
from chidu.i18n import Phrase
from chidu.models.case import CaseSet
from chidu.server.access import needs
from chidu.server.requests import Calling, Stored, malformed_as_400
from chidu.server.web.case_list import CaseList, find_duplicates
from chidu.server.web.rendering import Pager, go_to, render
from chidu.store import Store
from chidu.store.datasets import check_dataset_name
from chidu.store.importing import edits_since, import_file

router = APIRouter()

_CHOICES = TypeAdapter(list[tuple[str, str]])
_CASES_A_PAGE = 20
_A_SUFFIX = re.compile(r"\.[A-Za-z0-9]{1,10}")
_QUERIES, _A_SPLIT = "queries.jsonl", re.compile(r"[A-Za-z0-9_-]{1,60}\.tsv")
_ONE_FILE = Phrase(
    "Choose one file. Only a BEIR set takes two: queries.jsonl, and one file of its qrels, such as test.tsv.",
    "请只选择一个文件。只有 BEIR 数据集需要两个：queries.jsonl 和 qrels 中的一个文件（如 test.tsv）。",
)


@dataclass
class Upload:
    file: list[UploadFile]
    """One file, or the queries and the qrels of a BEIR set."""
    name: Annotated[str, Form()] = ""
    sheet: Annotated[str, Form()] = ""
    """Names between slashes, which no sheet's name can hold."""
    encoding: Annotated[str, Form()] = ""
    reference_match: Annotated[str, Form()] = ""
    skip_assertions: Annotated[str, Form()] = ""
    columns: Annotated[str, Form()] = "[]"
    """JSON pairs of a field and the column chosen for it."""
    replacing: Annotated[int, Form()] = 0
    undo_edits: Annotated[bool, Form()] = False
    page: Annotated[int, Form(ge=1)] = 1

    @property
    def dataset(self) -> str:
        return self.name.strip() or PurePosixPath(self.file[0].filename or "").stem

    @property
    def options(self) -> dict[str, Any]:
        with malformed_as_400():
            chosen = _CHOICES.validate_python(json.loads(self.columns))
        sheets = [name.strip() for name in self.sheet.split("/") if name.strip()]
        return {"columns": dict(chosen), "sheet": sheets or None, "encoding": self.encoding.strip() or None}

    def cases(self, path: Path, left_out: LeftOut | None = None) -> CaseSet:
        match, skipped = self.reference_match or None, re.findall(r"[^\s,，]+", self.skip_assertions)
        return read_cases(path, **self.options, reference_match=match, skip_assertions=skipped, left_out=left_out)

    @contextlib.contextmanager
    def saved(self) -> Iterator[Path]:
        """Save the upload in a temporary folder, and yield the path to read."""
        places = self._places()
        with tempfile.TemporaryDirectory() as folder:
            for place, file in places.items():
                (path := Path(folder, place)).parent.mkdir(exist_ok=True)
                with path.open("wb") as copy:
                    shutil.copyfileobj(file.file, copy)
            try:
                yield path
            except DatasetError as error:
                both = (text.replace(str(path), file.filename or "") for text in (error.phrase.en, error.phrase.zh))
                raise DatasetError(Phrase(*both)) from None

    def _places(self) -> dict[str, UploadFile]:
        """Where each file goes. The last is the one to read. Of the sender's names, only plain ones are used."""
        first, *others = self.file
        if not others:
            suffix = PurePosixPath(first.filename or "").suffix
            return {f"upload{suffix if _A_SUFFIX.fullmatch(suffix) else ''}": first}
        qrels, *queries = sorted(self.file, key=lambda it: it.filename == _QUERIES)
        if [it.filename for it in queries] != [_QUERIES] or not _A_SPLIT.fullmatch(qrels.filename or ""):
            raise ChiduError(_ONE_FILE)
        return {f"qrels/{qrels.filename}": qrels, _QUERIES: queries[0]}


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
            file = upload.cases(path, left_out := LeftOut())
        check_dataset_name(upload.dataset)
        listed = set(left_out.phrases())
        values |= {"left_out": left_out, "notes": [it for it in file.notes if it not in listed]}
        values |= _as_it_would_be_stored(store, upload, file, caller.name)
    except ChiduError as error:
        values["problem"] = error.phrase
    return render(request, "preview.html", **values)


def _as_it_would_be_stored(store: Store, upload: Upload, file: CaseSet, author: str | None) -> dict[str, Any]:
    current = next(reversed(store.datasets.versions(upload.dataset)), None)
    edits = edits_since(store.database, upload.dataset, file, author)
    keeps_edits = edits and not upload.undo_edits
    stored = edits.merged if edits and keeps_edits else file
    cases = list(stored.with_references())
    pager, duplicates = Pager(upload.page, len(cases), _CASES_A_PAGE), find_duplicates(cases)
    return {
        "upload": upload,
        "current": current,
        "diff": current and diff_cases(store.datasets.cases(current).cases, stored.cases),
        "edits": edits,
        "edited": {it.id for it in edits.kept} if edits and keeps_edits else (),
        "questions_of": questions_of,
        "answers_are_references": stored.answers_may_be_references,
        "cases": cases,
        "listed": CaseList({at: cases[at] for at in pager.of(range(len(cases)))}, duplicates),
        "pager": pager,
    }


@router.post("/datasets/upload")
def save_upload(store: Stored, caller: Calling, upload: Uploaded) -> dict[str, str]:
    with upload.saved() as path:
        cases = upload.cases(path)
    version, _, _ = import_file(
        store.database,
        upload.dataset,
        cases,
        replace=upload.undo_edits,
        author=caller.name,
        previewed=upload.replacing,
    )
    return go_to("/dataset", name=version.name)

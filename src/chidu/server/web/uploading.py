"""A file becomes a dataset's next version. The preview sends the file too, so the server keeps no drafts."""

import contextlib
import itertools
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
from chidu.datasets.merging import questions_of
from chidu.datasets.reading import SUFFIXES, read_cases, read_columns
from chidu.errors import ChiduError, DatasetError
from chidu.i18n import Phrase
from chidu.server.access import needs
from chidu.server.requests import Calling, Stored, malformed_as_400
from chidu.server.web.rendering import go_to, render
from chidu.store.importing import edits_since, import_file

router = APIRouter()

_CHOICES = TypeAdapter(list[tuple[str, str]])
_CASES_SHOWN = 5
_A_SUFFIX = re.compile(r"\.[A-Za-z0-9]{1,10}")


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
        """Of the sender's file name, only a plain suffix reaches the disk."""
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

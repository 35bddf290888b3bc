"""Whole runs in, and whole datasets out."""

import tempfile
from pathlib import Path
from typing import Literal
from urllib.parse import quote

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel

from chidu.analysis.run import StoredRun
from chidu.core.archive import LARGEST_PUSH, Archive
from chidu.datasets import write_cases
from chidu.server.api import REFUSALS
from chidu.server.bodies import malformed_as_400, unpacked
from chidu.server.dependencies import Body, Calling, Stored
from chidu.store.receiving import receive

router = APIRouter(prefix="/api/v1", responses=REFUSALS)

_ANY_OBJECT = {"requestBody": {"required": True, "content": {"application/json": {"schema": {"type": "object"}}}}}
_MOST_VALUES = 10_000_000
_A_FILE = "application/octet-stream"


class Pushed(BaseModel):
    name: str
    dataset: str
    version: int


@router.post("/runs", status_code=201, openapi_extra=_ANY_OBJECT)
def push_run(request: Request, store: Stored, caller: Calling, body: Body, replace: bool = False) -> Pushed:
    """Store a finished run, as `chidu push` sends it. `replace` discards an unlabelled run of that name."""
    with malformed_as_400():
        content = unpacked(body, request.headers.get("content-encoding"), LARGEST_PUSH, _MOST_VALUES)
        archive = Archive.model_validate_json(content)
    experiment = receive(store.database, archive, caller.name, replace)
    StoredRun(store, experiment).outline.summary()  # Now, so that its pages open at once.
    return Pushed(name=experiment.name, dataset=experiment.dataset.name, version=experiment.dataset.number)


@router.get("/datasets/export", response_class=Response, responses={200: {"content": {_A_FILE: {}}}})
def export_dataset(store: Stored, name: str, format: Literal["xlsx", "csv", "jsonl"] = "jsonl") -> Response:
    """A dataset as a file. `name` may end in @VERSION."""
    version = store.datasets.get(name)
    with tempfile.TemporaryDirectory() as folder:
        write_cases(store.datasets.cases(version), file := Path(folder, f"cases.{format}"))
        saved_as = quote(f"{version.name}.{format}", safe="")
        headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{saved_as}"}
        return Response(file.read_bytes(), media_type=_A_FILE, headers=headers)

"""The page on which an admin sees what an erasure would remove, and carries it out."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel

from chidu.api.erasing import erase
from chidu.report.erasure_view import erasure_lines
from chidu.server.access import needs
from chidu.server.requests import Stored
from chidu.server.web.rendering import render, render_in_place

router = APIRouter()


class Chosen(BaseModel):
    user: str | None = None
    session: str | None = None
    trace: str | None = None
    project: str | None = None


class ErasureForm(Chosen):
    cases: bool = False


@router.get("/erase")
@needs("administer")
def preview(request: Request, store: Stored, form: Annotated[Chosen, Query()]) -> Response:
    found = erase(store, form.user, form.session, form.trace, form.project, cases=True, confirm=False)
    chosen = form.model_dump(exclude_none=True)
    return render(request, "erase.html", erasure=found, lines=erasure_lines(found), chosen=chosen)


@router.post("/erase")
@needs("administer")
def erase_for_good(request: Request, store: Stored, form: ErasureForm) -> dict[str, str]:
    done = erase(store, form.user, form.session, form.trace, form.project, cases=form.cases, confirm=True)
    return render_in_place(request, "erased.html", lines=erasure_lines(done))

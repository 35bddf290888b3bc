"""The page on which an admin sees what an erasure would remove, and carries it out."""

from fastapi import APIRouter, Request, Response

from chidu.api.erasing import erase
from chidu.models.base import Record
from chidu.report.erasure_view import erasure_lines
from chidu.server.access import needs
from chidu.server.requests import Stored
from chidu.server.web.rendering import render, render_in_place

router = APIRouter()


class ErasureForm(Record):
    user: str | None = None
    session: str | None = None
    trace: str | None = None
    cases: bool = False


@router.get("/erase")
@needs("administer")
def preview(
    request: Request, store: Stored, user: str | None = None, session: str | None = None, trace: str | None = None
) -> Response:
    found = erase(store, user, session, trace, cases=True, confirm=False)
    chosen = {name: it for name, it in (("user", user), ("session", session), ("trace", trace)) if it}
    return render(request, "erase.html", erasure=found, lines=erasure_lines(found), chosen=chosen)


@router.post("/erase")
@needs("administer")
def erase_for_good(request: Request, store: Stored, form: ErasureForm) -> dict[str, str]:
    done = erase(store, form.user, form.session, form.trace, cases=form.cases, confirm=True)
    return render_in_place(request, "erased.html", lines=erasure_lines(done))

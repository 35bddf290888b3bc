"""Render templates in the reader's language, page long lists, and serve static files."""

import functools
import hashlib
import json
import math
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib import resources
from typing import TYPE_CHECKING, Annotated, Any, TypeVar
from urllib.parse import quote, urlencode

from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.responses import HTMLResponse
from starlette.datastructures import QueryParams

from chidu.i18n import Language, Phrase
from chidu.models.dialogue import is_a_dialogue, turns_of
from chidu.models.trial import Trial
from chidu.report import figures, plain_names
from chidu.report.document import Document
from chidu.report.html import as_page, template_environment

if TYPE_CHECKING:
    import jinja2


router = APIRouter()

_TYPES = {"app.css": "text/css", "app.js": "text/javascript", "icon.svg": "image/svg+xml"}

Item = TypeVar("Item")
PageNumber = Annotated[int, Query(ge=1, le=10**7)]

_OURS = re.compile(r"\b(en|zh)\b")
_YEAR_SECONDS = 365 * 86_400


@router.get("/static/{name}")
async def asset(name: str) -> Response:
    if name not in _TYPES:
        raise HTTPException(404)
    return Response(_content(name), media_type=_TYPES[name], headers={"Cache-Control": "max-age=31536000, immutable"})


@functools.cache
def address_of(name: str) -> str:
    """Return a static file's URL, which changes with the content so that browsers may cache it forever."""
    return f"/static/{name}?{hashlib.sha256(_content(name)).hexdigest()[:10]}"


@functools.cache
def _content(name: str) -> bytes:
    return (resources.files(__package__) / "static" / name).read_bytes()


@dataclass(frozen=True)
class Pager:
    asked: int
    total: int
    size: int = 50

    @property
    def last(self) -> int:
        return max(math.ceil(self.total / self.size), 1)

    @property
    def number(self) -> int:
        return min(self.asked, self.last)

    @property
    def start(self) -> int:
        return (self.number - 1) * self.size

    def of(self, items: Sequence[Item]) -> Sequence[Item]:
        return items[self.start : self.start + self.size]


def render(request: Request, template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    language, theme = language_of(request), request.cookies.get("chidu_theme")

    def here(path: str = request.url.path, /, **changes: object) -> str:
        return with_changes(path, request.query_params, **changes)

    common = {
        "me": getattr(request.state, "caller", None),
        "theme": theme if theme in ("light", "dark") else "auto",
        "here": here,
        "params": request.query_params,
        "path": request.url.path,
    }
    response = HTMLResponse(_templates(language).get_template(template).render(common | values), status)
    if request.query_params.get("lang") == language:
        response.set_cookie("chidu_lang", language, _YEAR_SECONDS)
    return response


def render_in_place(request: Request, template: str, /, **values: Any) -> dict[str, str]:
    """The answer to a form that stays on its page, and shows this in the page's `#outcome`."""
    return {"outcome": bytes(render(request, template, **values).body).decode()}


def language_of(request: Request) -> Language:
    wishes = request.query_params.get("lang"), request.cookies.get("chidu_lang"), request.headers.get("accept-language")
    found = _OURS.search(" ".join(filter(None, wishes)).lower())
    return "zh" if (found[1] if found else request.app.state.language) == "zh" else "en"


def url(path: str, /, **parameters: object) -> str:
    """Build a URL from the parameters that have a value. Names are free text, so they never go in the path."""
    query = urlencode({name: value for name, value in parameters.items() if value not in (None, "")}, doseq=True)
    return f"{path}?{query}" if query else path


def with_changes(path: str, given: QueryParams, /, **changes: object) -> str:
    """A page's address with other parameters. Changing any of them goes back to its first page."""
    return url(path, **{**{name: given.getlist(name) for name, it in given.items() if it}, "page": None, **changes})


def as_a_file(document: Document) -> Response:
    """A report to download, as one page that opens offline."""
    name = quote(re.sub(r"[^\w=,.-]+", "_", document.title).strip("._")[:60] + ".html")
    return HTMLResponse(as_page(document), headers={"Content-Disposition": f"attachment; filename*=UTF-8''{name}"})


def go_to(path: str, /, **parameters: object) -> dict[str, str]:
    return {"location": url(path, **parameters)}


@functools.cache
def _templates(language: Language) -> "jinja2.Environment":
    templates = template_environment("chidu.server.web")
    templates.globals |= {
        "language": language,
        "t": lambda en, zh, /, **values: Phrase(en, zh).say(language, **values),
        "url": url,
        "asset": address_of,
        "figures": figures,
    }
    templates.filters |= {
        "say": lambda phrase: phrase.say(language),
        "metric": lambda name: plain_names.metric(name, language),
        "diagnosis": lambda name, is_unsure=False: plain_names.with_doubt(
            plain_names.DIAGNOSES[name].say(language), is_unsure, language
        ),
        "term": lambda name: plain_names.TERMS[name].say(language),
        "turns": turns_of,
        "heading": _heading,
        "count": "{:,}".format,
        "short": figures.shortened,
        "moment": _moment,
        "paired": lambda names: [(name, name) for name in names],
        "params": plain_names.params_line,
        "quoted": shlex.quote,
        "text": lambda it: it if isinstance(it, str) else json.dumps(it, ensure_ascii=False, indent=2),
    }
    templates.tests["dialogue"] = is_a_dialogue
    return templates


def _heading(trial: Trial) -> str:
    """What a trial is listed as. A conversation's last turn may be a bare "Yes", so its first stands before it."""
    if not is_a_dialogue(trial) or trial.case.user:
        return trial.question or trial.case.id
    first = next(iter(trial.case.script), None) or next(it.content for it in trial.transcript if it.role == "user")
    return first if first == trial.question else f"{figures.shortened(first, 80)} → {trial.question}"


def compile_templates(language: Language) -> None:
    for name in (templates := _templates(language)).list_templates(["html"]):
        templates.get_template(name)


def _moment(when: float | datetime) -> str:
    return (when if isinstance(when, datetime) else datetime.fromtimestamp(when, UTC)).isoformat(timespec="seconds")

"""Refuse what the LangSmith routes would otherwise ignore: unknown parameters, unknown fields and unknown routes.

Each is a 400. The SDKs retry a 5xx, and take a 404 or a 405 to mean that a thing is absent and they may go on.
"""

import functools
import typing
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Request
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, model_validator

from chidu.errors import ChiduError
from chidu.i18n import Phrase, first_few
from chidu.server.access import needs
from chidu.server.langsmith.converting import hex_id, seconds
from chidu.server.requests import malformed_as_400, tidy_json_of

Model = TypeVar("Model", bound=BaseModel)
Item = TypeVar("Item")

_MOST_VALUES = 10_000
_UNSUPPORTED = Phrase(
    "chidu does not support {what}, so nothing was read or changed. docs/migrating.md lists what it lacks.",
    "chidu 不支持 {what}，因此没有读取或改动任何内容。docs/migrating.md 列出了不支持的功能。",
)
_ONE_VALUE = Phrase("The parameter {name} takes one value, without NUL.", "参数 {name} 只能有一个值，且不能含 NUL。")


def unsupported(what: str) -> ChiduError:
    return ChiduError(_UNSUPPORTED.fill(what=what[:300]))


def _as_list(given: Any) -> Any:
    """The npm package sends a lone value bare, and the async client sends None as one empty value."""
    return None if given in (None, [""]) else given if isinstance(given, list) else [given]


Id = Annotated[str, AfterValidator(hex_id)]
Moment = Annotated[float, BeforeValidator(seconds)]
Several = Annotated[Annotated[list[Item], Field(max_length=_MOST_VALUES)] | None, BeforeValidator(_as_list)]
"""None is no filter, while an empty list matches nothing."""


class Strict(BaseModel):
    """A request's parameters or body. A field that it does not declare is refused, unless that is empty."""

    @model_validator(mode="before")
    @classmethod
    def _only_known(cls, given: Any) -> Any:
        if isinstance(given, dict):
            _refuse_unknown(given.items(), cls.model_fields)
        return given


class Paged(Strict):
    offset: int = Field(default=0, ge=0, le=10**9)
    limit: int = Field(default=100, ge=1, le=_MOST_VALUES)

    def page_of(self, items: Sequence[Item]) -> Sequence[Item]:
        return items[self.offset : self.offset + self.limit]


def parsed(model: type[Model], body: bytes) -> Model:
    with malformed_as_400():
        return model.model_validate(tidy_json_of(body))


async def check_parameters(request: Request) -> None:
    """Refuse the query parameters that the route does not take. A route declares them as one model, named `query`."""
    if request.scope["endpoint"] is unserved:
        return
    known, given = _parameters_of(request.scope["endpoint"]), request.query_params
    _refuse_unknown(given.multi_items(), known)
    for name in given.keys() & known:
        if "\0" in "".join(values := given.getlist(name)) or (len(values) > 1 and not known[name]):
            raise ChiduError(_ONE_VALUE.fill(name=name))
    if request.method in ("GET", "DELETE") and (body := await request.body()):
        parsed(Strict, body)


@functools.cache
def _parameters_of(endpoint: Callable[..., Any]) -> dict[str, bool]:
    """Whether each one is a list."""
    fields = typing.get_type_hints(endpoint).get("query", Strict).model_fields
    return {name: BeforeValidator(_as_list) in it.metadata for name, it in fields.items()}


def _refuse_unknown(given: Iterable[tuple[str, Any]], known: Collection[str]) -> None:
    if unknown := {f"{name!r:.80}" for name, value in given if name not in known and value not in (None, "", [], {})}:
        raise unsupported(first_few(sorted(unknown)))


router = APIRouter()


@router.api_route("/{path:path}", methods=["GET", "POST", "PUT", "PATCH", "DELETE"])
@needs("view")
async def unserved(request: Request, path: str) -> None:
    raise unsupported(f"{request.method} /{path}")

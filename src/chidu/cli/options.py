"""Options that several commands share."""

from collections.abc import Sequence
from typing import Annotated, Any

import typer

from chidu.core.errors import ChiduError

Db = Annotated[
    str | None, typer.Option("--db", metavar="PATH|URL", help="The store. [default: CHIDU_DB, else .chidu/chidu.db]")
]
Lang = Annotated[str | None, typer.Option("--lang", metavar="en|zh", help="Report language. [default: the locale's]")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object instead.")]
Name = Annotated[str, typer.Argument(metavar="NAME", help="The run's name.")]
Columns = Annotated[
    list[str] | None,
    typer.Option("--column", metavar="FIELD=COLUMN", help="Read a field from your column, as in question=客户提问."),
]
Sheet = Annotated[str | None, typer.Option("--sheet", metavar="NAME", help="The workbook's sheet to read.")]
Encoding = Annotated[
    str | None, typer.Option("--encoding", metavar="NAME", help="The file's encoding. [default: detected]")
]
NewName = Annotated[
    str | None, typer.Option("--name", metavar="NAME", help="Names the run. An unfinished run of that name resumes.")
]
Metrics = Annotated[
    str | None,
    typer.Option(
        "--metrics", metavar="A,B", help="Built-in names, or FILE.py:NAME for your own. [default: all that apply]"
    ),
]
PassMarks = Annotated[
    list[str] | None, typer.Option("--pass-mark", metavar="METRIC=VALUE", help="The value at which a case passes.")
]
Concurrency = Annotated[
    int, typer.Option("--concurrency", metavar="N", help="Calls in flight to the app, and to the judge.")
]
Cluster = Annotated[
    str | None, typer.Option("--cluster", metavar="ADDRESS", help="A dask scheduler, whose workers do the heavy work.")
]
Replace = Annotated[
    bool, typer.Option("--replace", help="Replace the stored run of this name, once this one has finished.")
]
Budget = Annotated[
    float | None, typer.Option("--budget", metavar="MONEY", help="Stop before judging costs more. Needs the prices.")
]
Reports = Annotated[
    list[str] | None,
    typer.Option("--report", metavar="FILE", help="Also write .html, .md, .xlsx, .csv, .xml (JUnit) or .json."),
]
TraceTags = Annotated[list[str] | None, typer.Option("--tag", metavar="TAG", help="Only traces with this tag.")]
ScoreFilters = Annotated[
    list[str] | None, typer.Option("--score", metavar="FILTER", help="Only those scored so, such as 'faithfulness<1'.")
]
WithError = Annotated[
    bool | None, typer.Option("--error/--no-error", help="Only those in which a step failed, or none did.")
]
Embeddings = Annotated[
    str | None,
    typer.Option("--embeddings", metavar="PROVIDER/MODEL", help="For semantic_similarity and response_relevancy."),
]
EmbeddingsBaseUrl = Annotated[
    str | None, typer.Option("--embeddings-base-url", metavar="URL", help="Any OpenAI-compatible endpoint, up to /v1.")
]
Fresh = Annotated[bool, typer.Option("--fresh", help="Judge afresh, setting stored verdicts aside.")]


def option(metavar: str, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text)


def pairs(flag: str, given: Sequence[str] | None, *, secret: bool = False) -> dict[str, str]:
    """Repeated KEY=VALUE options. No message repeats a `secret` one."""
    parsed: dict[str, str] = {}
    for item in given or ():
        key, equals, value = (part.strip() for part in item.partition("="))
        if not (key and equals and value):
            raise ChiduError(f"{flag} takes NAME=VALUE" + ("." if secret else f", not {item!r}."))
        if parsed.setdefault(key, value) != value:
            raise ChiduError(
                f"{flag} gives {key} twice" + ("." if secret else f", as {parsed[key]!r} and as {value!r}.")
            )
    return parsed


def prices(flag: str, given: str | None) -> list[float] | None:
    try:
        return [float(part) for part in given.replace("，", ",").split(",")] if given else None
    except ValueError:
        raise ChiduError(f"{flag} takes two numbers, as in 0.8,2, not {given!r}.") from None


def numbers(flag: str, given: Sequence[str] | None) -> dict[str, float]:
    parsed = {}
    for key, value in pairs(flag, given).items():
        try:
            parsed[key] = float(value)
        except ValueError:
            raise ChiduError(f"{flag} takes a number, as in {key}=0.8, not {value!r}.") from None
    return parsed

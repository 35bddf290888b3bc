"""Options that several commands share."""

from collections.abc import Sequence
from typing import Annotated

import typer

from chidu.core.errors import ChiduError

Db = Annotated[
    str | None, typer.Option("--db", metavar="PATH", help="The store. [default: CHIDU_DB, else .chidu/chidu.db]")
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
JudgeName = Annotated[
    str, typer.Option("--judge", metavar="JUDGE", help="local (wording and a small model) or rules (wording alone).")
]
JudgeModelDir = Annotated[
    str | None, typer.Option("--judge-model-dir", metavar="FOLDER", help="A folder with the local judge's model.")
]


def pairs(option: str, given: Sequence[str] | None) -> dict[str, str]:
    """Repeated KEY=VALUE options."""
    parsed: dict[str, str] = {}
    for item in given or ():
        key, equals, value = (part.strip() for part in item.partition("="))
        if not (key and equals and value):
            raise ChiduError(f"{option} takes NAME=VALUE, not {item!r}.")
        if parsed.setdefault(key, value) != value:
            raise ChiduError(f"{option} gives {key} twice, as {parsed[key]!r} and as {value!r}.")
    return parsed


def numbers(option: str, given: Sequence[str] | None) -> dict[str, float]:
    parsed = {}
    for key, value in pairs(option, given).items():
        try:
            parsed[key] = float(value)
        except ValueError:
            raise ChiduError(f"{option} takes a number, as in {key}=0.8, not {value!r}.") from None
    return parsed

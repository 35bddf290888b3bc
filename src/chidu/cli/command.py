"""Turn a function that takes a configuration into a command, with a flag for each of its options."""

import dataclasses
import functools
import inspect
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from chidu.cli.output import Status, print_error
from chidu.config import Config
from chidu.config.loading import load_config
from chidu.config.option import Option, options_of
from chidu.errors import ChiduError
from chidu.i18n import Phrase

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object instead.")]
RunName = Annotated[str, typer.Argument(metavar="NAME", help="The run's name.")]
Reports = Annotated[
    list[str] | None,
    typer.Option("--report", metavar="FILE", help="Also write .html, .md, .xlsx, .csv, .xml (JUnit) or .json."),
]

_OUTPUTS = ("reports", "report", "file", "to", "output", "save_chunks")
# `rescore`'s source is left out, since it may write a baseline back to its file.
_INPUTS = ("data", "baseline", "candidate", "others", "run", "name", "labels", "documents", "chunks", "db")
_IS_AN_INPUT = Phrase(
    "{file} is one of this command's inputs, so it is not written. Name another file.",
    "{file} 是这条命令的输入文件，不能覆盖。请换一个文件名。",
)


def command(function: Callable[..., None], *, ignoring: tuple[str, ...] = ()) -> Callable[..., None]:
    """Make a command from a function, expanding its `config` parameter into flags.

    The options in `ignoring` are not read from chidu.toml.
    """
    own = inspect.signature(function).parameters
    config_type = own["config"].annotation
    parameters = [inspect.Parameter("context", inspect.Parameter.KEYWORD_ONLY, annotation=typer.Context)]
    for name, parameter in own.items():
        parameters += _parameters(config_type) if name == "config" else [parameter.replace(kind=parameter.KEYWORD_ONLY)]

    @functools.wraps(function)
    def configured(context: typer.Context, **arguments: Any) -> None:
        lang, given = arguments["lang"], {name: arguments.pop(name) for name in _flags_of(config_type)}
        typed = {name: it for name, it in given.items() if _was_typed(context, name)}
        try:
            config = load_config(config_type, typed | {"progress": True}, ignoring=ignoring)
            lang = config.lang
            _check_outputs(vars(config) | arguments)
            function(config=config, **arguments)
        except ChiduError as error:
            print_error(error, lang)
            raise typer.Exit(Status.BAD_INPUT) from None

    configured.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    configured.__annotations__ = {it.name: it.annotation for it in parameters}
    return configured


def _flags_of(config: type[Config]) -> dict[str, Option]:
    return {name: option for name, option in options_of(config).items() if option.on_command_line}


def _parameters(config: type[Config]) -> Iterator[inspect.Parameter]:
    defaults = {it.name: it.default for it in dataclasses.fields(config)}
    for name, option in _flags_of(config).items():
        assert option.type and option.flag
        if option.is_argument:
            declared = typer.Argument(metavar=option.metavar, help=option.help)
        else:
            declared = typer.Option(*option.flag.split(), metavar=option.metavar, help=option.help)
        default = inspect.Parameter.empty if defaults[name] is dataclasses.MISSING else defaults[name]
        yield inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None if default == () else default,
            annotation=Annotated[option.type.on_command_line, declared],
        )


def _was_typed(context: typer.Context, name: str) -> bool:
    return getattr(context.get_parameter_source(name), "name", "") == "COMMANDLINE"


def _check_outputs(arguments: Mapping[str, Any]) -> None:
    """Refuse to write over a file that the command was given to read."""
    for written in _files(arguments, _OUTPUTS):
        if any(map(written.samefile, _files(arguments, _INPUTS))):
            raise ChiduError(_IS_AN_INPUT.fill(file=written))


def _files(arguments: Mapping[str, Any], names: tuple[str, ...]) -> Iterator[Path]:
    for name in names:
        given = arguments.get(name) or []
        for it in given if isinstance(given, list | tuple) else [given]:
            if os.path.isfile(path := os.path.expanduser(it)):  # noqa: PTH111, PTH113 - these never raise
                yield Path(path)

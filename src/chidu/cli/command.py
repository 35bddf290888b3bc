"""What every command gets: defaults from the project's settings, and each group of options as one argument."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import typer

from chidu.cli.judge_options import JudgeOptions
from chidu.cli.options import pairs
from chidu.cli.output import Status, print_error
from chidu.cli.overwriting import check_outputs
from chidu.cli.target_options import TargetOptions
from chidu.core.errors import ChiduError

_GROUPS = {group: inspect.signature(group).parameters for group in (JudgeOptions, TargetOptions)}
_DESCRIBED_BY = {
    "judge": [name for name in _GROUPS[JudgeOptions] if name != "judge_model_dir"],
    "dataset": ["columns", "sheet", "encoding"],
    "embeddings": ["embeddings_base_url"],
    "target": ["input_key", "app_prices", *_GROUPS[TargetOptions]],
}
"""Settings that belong to another. Naming another judge must not send its key to the address in the file."""
_MERGED = {"minimums": "--min", "pass_marks": "--pass-mark"}
"""One metric named on the command line must not lift the file's demands on the others."""


def command(function: Callable[..., None], *, ignoring: tuple[str, ...] = ()) -> Callable[..., None]:
    """`ignoring` lists parameters that share a setting's name but not its meaning."""
    own = inspect.signature(function).parameters
    groups = {name: group for name, it in own.items() for group in _GROUPS if it.annotation is group}
    shown = [it for name in own for it in (_GROUPS[groups[name]].values() if name in groups else [own[name]])]
    context = inspect.Parameter("context", inspect.Parameter.KEYWORD_ONLY, annotation=typer.Context)
    parameters = [context, *(it.replace(kind=it.KEYWORD_ONLY) for it in shown)]

    @functools.wraps(function)
    def configured(context: typer.Context, **arguments: Any) -> None:
        typed = {name for name in arguments if getattr(context.get_parameter_source(name), "name", "") == "COMMANDLINE"}
        arguments |= settings_for(arguments, typed, ignoring)
        for name, group in groups.items():
            arguments[name] = group(**{member: arguments.pop(member) for member in _GROUPS[group]})
        try:
            check_outputs(arguments)
            function(**arguments)
        except ChiduError as error:
            print_error(error, arguments.get("lang"))
            raise typer.Exit(Status.BAD_INPUT) from None

    configured.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    configured.__annotations__ = {it.name: it.annotation for it in parameters}
    return configured


def settings_for(arguments: dict[str, Any], typed: set[str], ignoring: tuple[str, ...] = ()) -> dict[str, Any]:
    """What the project's file says of these arguments, where those that were `typed` leave it a say."""
    from chidu.cli.config import read_config

    settings, unwanted = read_config(), {*typed, *ignoring}
    for name, details in _DESCRIBED_BY.items():
        if name in ignoring or (name in settings and name in typed and str(arguments[name]) != settings[name]):
            unwanted.update(details)
    kept = {name: value for name, value in settings.items() if name in arguments and name not in unwanted}
    for name in typed.intersection(settings, _MERGED):
        kept[name] = [
            f"{key}={it}" for key, it in (pairs(name, settings[name]) | pairs(_MERGED[name], arguments[name])).items()
        ]
    return kept

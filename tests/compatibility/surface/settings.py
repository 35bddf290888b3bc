"""What people type: commands and flags, chidu.toml's keys, variables, metrics' names and the plugin's options."""

import re
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import typer
from compatibility.surface import REQUIRED, Facts

import chidu
from chidu.cli import config
from chidu.cli.app import app
from chidu.metrics import catalogue
from chidu.testing import plugin
from chidu.testing.plugin import marks


def commands(name: str = "chidu", command: Any = None) -> Iterator[tuple[str, Any]]:
    yield name, (command := command or typer.main.get_command(app))
    for child, subcommand in getattr(command, "commands", {}).items():
        yield from commands(f"{name} {child}", subcommand)


def command_facts() -> Facts:
    for name, command in commands():
        yield name, ""
        arguments = [it for it in command.params if it.param_type_name == "argument"]
        for it in command.params:
            takes = "switch" if getattr(it, "is_flag", False) else "values" if it.multiple or it.nargs < 0 else "value"
            default = [] if it.default is None or takes == "switch" else [f"default {it.default!r}"]
            spellings = [f"<{arguments.index(it) + 1}>"] if it in arguments else [*it.opts, *it.secondary_opts]
            detail = ", ".join([takes, *([REQUIRED] if it.required else default)])
            yield from ((f"{name} {spelling}", detail) for spelling in spellings)


def setting_facts() -> Facts:
    kinds = config._KEYS | {other: config._KEYS[key] for other, key in config._OTHER_NAMES.items()}
    yield from ((f"chidu.toml {key} as {type_.__name__}", "") for key, kind in kinds.items() for type_ in kind.types)
    source = "".join(file.read_text(encoding="utf-8") for file in Path(chidu.__file__).parent.rglob("*.py"))
    yield from ((f"variable {name}", "") for name in re.findall(r'"(CHIDU_[A-Z_]+)"', source))
    yield from ((f"metric {name}", "") for name in catalogue._KNOWN)


def plugin_facts() -> Facts:
    options = {}
    group = SimpleNamespace(addoption=lambda flag, **settings: options.update({flag: settings}))
    plugin.pytest_addoption(SimpleNamespace(getgroup=lambda *_: group))
    yield from ((f"pytest {flag}", "switch" if "action" in it else "value") for flag, it in options.items())
    yield from ((f"pytest.mark.{plugin.MARKER}({name})", "") for name in marks._ARGUMENTS)

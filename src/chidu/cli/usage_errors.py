"""Translate the usage errors that typer raises while it parses a command line."""

import itertools
import re
from collections.abc import Sequence
from typing import Any

import typer
from typer.core import TyperGroup

from chidu.cli.output import Status, error_language, print_note

_TRANSLATIONS = {
    r"No such option:? (\S+) \(Possible options: (.+)\)": "没有 {0} 这个选项。是否想写 {1}？",
    r"No such option:? (\S+) Did you mean (.+)\?": "没有 {0} 这个选项。是否想写 {1}？",
    r"No such option:? (\S+)": "没有 {0} 这个选项。",
    r"No such command (.+)\. Did you mean (.+)\?": "没有 {0} 这个命令。是否想写 {1}？",
    r"No such command (.+)\.": "没有 {0} 这个命令。",
    r"Missing argument (.+)\.": "缺少参数 {0}。",
    r"Missing option (.+)\.": "缺少选项 {0}。",
    r"Option (.+) requires an argument\.": "选项 {0} 需要一个值。",
    r"Option (.+) does not take a value\.": "选项 {0} 不能带值。",
    r"Got unexpected extra argument\S* \((.+)\)": "有多余的参数：{0}。",
    r"Invalid value for (.+?): .*valid integer.*": "{0} 必须是整数。",
    r"Invalid value for (.+?): .*valid (?:number|float).*": "{0} 必须是数字。",
}
"""By a pattern of typer's message. One that matches none is left for typer to print in English."""


class TranslatingGroup(TyperGroup):
    """The root command, which prints its subcommands' usage errors in Chinese when that is the user's language."""

    def invoke(self, ctx: Any) -> Any:
        arguments = list(ctx.args)
        try:
            return super().invoke(ctx)
        except Exception as error:  # The class of a usage error is private, and differs between typer's releases.
            message = _in_chinese(error.format_message()) if hasattr(error, "format_message") else None
            if message is None or error_language(_lang_in(arguments)) != "zh":
                raise
            command = (getattr(error, "ctx", None) or ctx).command_path
            print_note(f"错误：{message}\n用法见 `{command} -h`。")
            raise typer.Exit(Status.BAD_INPUT) from None


def _in_chinese(message: str) -> str | None:
    for pattern, translation in _TRANSLATIONS.items():
        if found := re.fullmatch(pattern, message):
            return translation.format(*found.groups())
    return None


def _lang_in(arguments: Sequence[str]) -> str | None:
    """Find the value of --lang in a command line that could not be parsed."""
    words = (word for argument in arguments for word in argument.split("=", 1))
    return next((value for flag, value in itertools.pairwise(words) if flag == "--lang"), None)

"""The JMESPath expressions that pick the parts of a reply."""

from collections.abc import Mapping
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError
from jmespath.functions import Functions
from jmespath.visitor import TreeInterpreter

from chidu.errors import ChiduError
from chidu.i18n import Phrase
from chidu.targets.http.events import Event, ReplyError

_QUOTE_THE_KEY = Phrase(
    ' A key outside ASCII goes in double quotes, as in data."回答".',
    '含中文等非 ASCII 字符的键名要加英文双引号，如 data."回答"。',
)


class Expression:
    """A JMESPath expression that picks one part of a reply."""

    def __init__(self, part: str, text: str) -> None:
        self.label = f"The {part} expression {text!r}"
        self.last_key = text.rpartition(".")[2].strip(' "')
        try:
            self._compiled = jmespath.compile(text)
            _check_functions(self._compiled.parsed)
        except (ValueError, RecursionError) as error:
            hint = Phrase("", "") if text.isascii() else _QUOTE_THE_KEY
            reason = str(error).partition("\n")[0].removesuffix(", for expression:").rstrip(":. ")
            raise ChiduError(
                Phrase(
                    f"{self.label} is not JMESPath: {reason}.{hint.en}",
                    f"{part} 表达式 {text!r} 不是有效的 JMESPath（{reason}）。{hint.zh}",
                )
            ) from None

    def find(self, event: Event) -> Any:
        """Apply the expression to an event.

        Returns None if it finds nothing or `false`, which is a condition that did not hold.
        """
        try:
            found = self._compiled.search(_with_its_name(event))
        except JMESPathError as error:
            if event.is_whole:
                raise ReplyError(f"{self.label} failed: {error}") from None
            return None  # It was written for another kind of event.
        return None if found is False else found

    def dropped(self, event: Event) -> list[Any]:
        """Explain an empty result, by returning the items in which the last projection found nothing."""
        interpreter = _ProjectionWatcher()
        interpreter.visit(self._compiled.parsed, _with_its_name(event))
        return interpreter.dropped


class _ProjectionWatcher(TreeInterpreter):
    """Records the items that a projection dropped.

    A projection leaves out nulls, so a misspelt key gives the same as an empty list.
    """

    def __init__(self) -> None:
        super().__init__()
        self.dropped: list[Any] = []

    def visit(self, node: Any, *values: Any, **options: Any) -> Any:
        found = super().visit(node, *values, **options)
        if node["type"].endswith("projection"):
            source, _, *condition = node["children"]
            unpicked = node | {"children": [source, {"type": "identity", "children": []}, *condition]}
            self.dropped = super().visit(unpicked, *values, **options) if found == [] else []
        return found


def _with_its_name(event: Event) -> Any:
    if event.name is None:
        return event.data
    return {"event": event.name, **(event.data if isinstance(event.data, dict) else {"data": event.data})}


def _check_functions(node: Any) -> None:
    """Reject unknown functions and wrong numbers of arguments.

    The library looks a function up only when it is called, which would be after the app was.
    """
    if not isinstance(node, Mapping):
        return
    if node["type"] == "function_expression":
        if not (function := Functions.FUNCTION_TABLE.get(node["value"])):
            raise ValueError(f"there is no function {node['value']}()")
        takes, given = function["signature"], len(node["children"])
        if given < len(takes) or (given > len(takes) and not takes[-1].get("variadic")):
            raise ValueError(f"{node['value']}() takes {len(takes)} argument(s), not {given}")
    for child in node["children"]:
        _check_functions(child)

"""Read and write YAML.

Documents are built from the parser's events, so that values stay as typed, and depth and aliases are limited during
parsing.
"""

from collections.abc import Iterator
from typing import Any

import yaml

from chidu.datasets import limits
from chidu.datasets.columns import ColumnNames
from chidu.datasets.decoding import TextFile
from chidu.datasets.errors import BadInputError, Notes, excerpt, line_place
from chidu.datasets.grid import Rows
from chidu.datasets.json_files import ObjectAtLine, document_rows
from chidu.datasets.values import number_as_typed
from chidu.i18n import Phrase

_WORDS = {"": None, "~": None, "null": None, "Null": None, "NULL": None, "true": True, "false": False, ".nan": ""}
_PLAIN_TAGS = ("str", "int", "float", "bool", "null", "timestamp", "seq", "map", "python/tuple")
_TAGS = {None, "!", *(f"tag:yaml.org,2002:{name}" for name in _PLAIN_TAGS)}
# What a value weighs beyond its characters, so that a bomb of empty lists is as heavy as it is slow.
_NODE_WEIGHT = 32
_NOT_YAML = Phrase("not valid YAML: {cause}", "不是有效的 YAML，请检查缩进、冒号、括号和引号（{cause}）")
_OF_REPEATED_CHARACTERS = Phrase("characters repeated by aliases", "别名重复的字符数")


def yaml_rows(file: TextFile, names: ColumnNames, notes: Notes) -> Rows:
    documents = yaml_documents("".join(file.lines()))
    if all(isinstance(document, list) for document in documents):
        documents = [[item for document in documents for item in document]]
    return lambda: document_rows(documents[0] if len(documents) == 1 else documents, names, notes)


def yaml_documents(text: str) -> list[Any]:
    try:
        events = yaml.parse(text, Loader=getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        return [document for document in _Composer(events).documents() if document is not None]
    except yaml.MarkedYAMLError as error:
        place = line_place(error.problem_mark.line + 1) if error.problem_mark else ""
        begun = f" {error.context} from line {error.context_mark.line + 1}" if error.context_mark else ""
        raise BadInputError(_NOT_YAML.fill(cause=f"{error.problem}{begun}"), place) from None
    except yaml.YAMLError as error:
        raise BadInputError(_NOT_YAML.fill(cause=" ".join(str(error).split()))) from None


class _Composer:
    def __init__(self, events: Iterator[Any]) -> None:
        self._events = events
        self._anchors: dict[str, tuple[object, int]] = {}
        self._weight = 0
        self._repeated = 0

    def documents(self) -> Iterator[Any]:
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                yield self._value(event, 0)

    def _value(self, event: Any, depth: int) -> object:
        try:
            if isinstance(event, yaml.AliasEvent):
                return self._alias(event.anchor)
            if depth > limits.NESTING + 4:  # The document's own levels come on top of a value's.
                raise limits.too_deep()
            if event.tag not in _TAGS:
                raise BadInputError(
                    Phrase(
                        f"the tag {excerpt(event.tag)} is not supported. Quote text that starts with !",
                        f"不支持标签 {excerpt(event.tag)}。以 ! 开头的文字请加上引号",
                    )
                )
        except BadInputError as error:
            raise error.at(_line(event)) from None
        start = self._weight
        self._weight += _NODE_WEIGHT
        value: object
        if isinstance(event, yaml.ScalarEvent):
            self._weight += len(event.value)
            is_text = event.style or (event.tag or "").endswith(":str")
            value = event.value if is_text else _plain_scalar(event.value)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(child, depth + 1) for child in self._children()]
        else:
            value = self._object(event, depth)
        if event.anchor:
            self._anchors[event.anchor] = (value, self._weight - start)
        return value

    def _children(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _alias(self, anchor: str | None) -> object:
        if anchor not in self._anchors:
            raise BadInputError(
                Phrase(
                    f"*{anchor} refers to nothing complete above it. Quote text that starts with *",
                    f"*{anchor} 在上文中没有完整的定义。以 * 开头的文字请加上引号",
                )
            )
        value, weight = self._anchors[anchor]
        self._weight += weight
        self._repeated += weight
        limits.check(self._repeated, limits.YAML_ALIAS_CHARACTERS, _OF_REPEATED_CHARACTERS)
        return value

    def _object(self, start: Any, depth: int) -> ObjectAtLine:
        merged: list[object] = []
        members = ObjectAtLine()
        members.line = start.start_mark.line + 1
        for event in self._children():
            if not isinstance(event, yaml.ScalarEvent):
                raise BadInputError(
                    Phrase(
                        "a key must be plain text. Quote text that starts with { or [",
                        "键必须是普通文字。以 { 或 [ 开头的文字请加上引号",
                    ),
                    _line(event),
                )
            value = self._value(next(self._events), depth + 1)
            if event.value == "<<" and not event.style:
                merged += value if isinstance(value, list) else [value]
            elif event.value in members:
                raise BadInputError(
                    Phrase(
                        f"the key {excerpt(event.value)} appears twice. Is a '-' missing?",
                        f"键 {excerpt(event.value)} 出现了两次。是不是漏了 '-'？",
                    ),
                    _line(event),
                )
            else:
                members[event.value] = value
        for defaults in merged:
            if not isinstance(defaults, dict):
                raise BadInputError(Phrase("<< merges objects only", "<< 只能合并对象"), _line(start))
            members.update({key: value for key, value in defaults.items() if key not in members})
        return members


def _line(event: Any) -> str:
    return line_place(event.start_mark.line + 1)


def _plain_scalar(typed: str) -> object:
    return _WORDS[typed] if typed in _WORDS else number_as_typed(typed)


class _Dumper(yaml.SafeDumper):
    """Quotes whatever the reader above would take for something else, and writes floats as it reads them."""

    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        needs_quotes = _plain_scalar(text) != text or not text.replace("\n", "").isprintable() or "\n" in text
        return self.represent_scalar("tag:yaml.org,2002:str", text, '"' if needs_quotes else None)

    def represent_number(self, number: float) -> yaml.ScalarNode:
        # Tagged as whatever PyYAML takes 1e-07 for, so that it is written bare.
        return self.represent_scalar(self.resolve(yaml.ScalarNode, repr(number), (True, False)), repr(number))  # type: ignore[no-untyped-call]


_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_representer(float, _Dumper.represent_number)


def dump_yaml(value: object) -> str:
    return yaml.dump(value, Dumper=_Dumper, allow_unicode=True, sort_keys=False, width=2**30)

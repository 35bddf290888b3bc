"""YAML, built from the parser's events: values stay as typed, and depth and aliases are bounded as they come."""

from collections.abc import Iterator
from typing import Any

import yaml

from chidu.datasets import limits
from chidu.datasets.columns import ColumnNames
from chidu.datasets.decoding import TextFile
from chidu.datasets.errors import BadInputError, Notes, excerpt
from chidu.datasets.grid import Rows
from chidu.datasets.json_files import ObjectAtLine, document_rows
from chidu.datasets.values import number_as_typed

_WORDS = {"": None, "~": None, "null": None, "Null": None, "NULL": None, "true": True, "false": False, ".nan": ""}
_PLAIN_TAGS = ("str", "int", "float", "bool", "null", "timestamp", "seq", "map", "python/tuple")
_TAGS = {None, "!", *(f"tag:yaml.org,2002:{name}" for name in _PLAIN_TAGS)}
# What a value weighs beyond its characters, so that a bomb of empty lists is as heavy as it is slow.
_NODE_WEIGHT = 32


def yaml_rows(file: TextFile, names: ColumnNames, notes: Notes) -> Rows:
    text = "".join(file.lines())
    try:
        events = yaml.parse(text, Loader=getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        documents = [document for document in _Composer(events).documents() if document is not None]
    except yaml.MarkedYAMLError as error:
        place = f"line {error.problem_mark.line + 1}" if error.problem_mark else ""
        begun = f" {error.context} from line {error.context_mark.line + 1}" if error.context_mark else ""
        raise BadInputError(f"not valid YAML: {error.problem}{begun}", place) from None
    except yaml.YAMLError as error:
        raise BadInputError(f"not valid YAML: {' '.join(str(error).split())}") from None
    if all(isinstance(document, list) for document in documents):
        documents = [[item for document in documents for item in document]]
    return lambda: document_rows(documents[0] if len(documents) == 1 else documents, names, notes)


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
                raise BadInputError(f"the tag {excerpt(event.tag)} is not supported. Quote text that starts with !")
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
            raise BadInputError(f"*{anchor} refers to nothing complete above it. Quote text that starts with *")
        value, weight = self._anchors[anchor]
        self._weight += weight
        self._repeated += weight
        limits.check(self._repeated, limits.YAML_ALIAS_CHARACTERS, "characters repeated by aliases")
        return value

    def _object(self, start: Any, depth: int) -> ObjectAtLine:
        merged: list[object] = []
        members = ObjectAtLine()
        members.line = start.start_mark.line + 1
        for event in self._children():
            if not isinstance(event, yaml.ScalarEvent):
                raise BadInputError("a key must be plain text. Quote text that starts with { or [", _line(event))
            value = self._value(next(self._events), depth + 1)
            if event.value == "<<" and not event.style:
                merged += value if isinstance(value, list) else [value]
            elif event.value in members:
                raise BadInputError(f"the key {excerpt(event.value)} appears twice. Is a '-' missing?", _line(event))
            else:
                members[event.value] = value
        for defaults in merged:
            if not isinstance(defaults, dict):
                raise BadInputError("<< merges objects only", _line(start))
            members.update({key: value for key, value in defaults.items() if key not in members})
        return members


def _line(event: Any) -> str:
    return f"line {event.start_mark.line + 1}"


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

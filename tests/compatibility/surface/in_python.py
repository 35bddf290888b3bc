"""Names, their parameters, and whatever can be reached from what they return."""

import ast
import dataclasses
import functools
import importlib
import inspect
import re
import sys
import textwrap
import typing
from collections.abc import Callable, Iterator
from typing import Any

from compatibility.surface import REQUIRED, Facts
from pydantic import BaseModel

import chidu
from chidu.core.experiment import Findings
from chidu.core.language import Phrase
from chidu.core.metric import Metric
from chidu.report.document import Document

_MODULES = ("chidu", "chidu.langchain", "chidu.testing")
_OPAQUE = (Document, Findings, Metric, Phrase)
"""A program may be handed one and pass it on, but what is inside may change."""
_PLUMBING = re.compile(
    r"(ChiduError\.phrase|HttpTarget\.(address|expressions|format|streams|written_headers)|spans\[]\.merged"
    r"|span\(\)\.(begin|end|place|record)|generate_dataset\(\)\.(document|where_it_stopped))\b"
)
"""These lack an underscore only because other parts of chidu use them."""
_ONLY_RETURNED = (chidu.Comparison, chidu.Report, chidu.Result)
_PROTOCOLS = ("__aenter__", "__bool__", "__enter__", "__iter__", "__len__")


def python_facts() -> Facts:
    return ((name, detail) for name, detail in _everything() if not _PLUMBING.search(name))


def _everything() -> Facts:
    for name, value in _exports().items():
        if inspect.isclass(value):
            yield name, f"class({value.__base__.__name__})" if issubclass(value, Exception) else "class"
            if value not in _ONLY_RETURNED and not name.startswith("chidu.testing"):
                yield from _parameters(name, value)
            yield from _members(name, value)
        else:
            yield from _function(name, value)


@functools.cache
def _exports() -> dict[str, Any]:
    modules = map(importlib.import_module, _MODULES)
    return {f"{module.__name__}.{name}": getattr(module, name) for module in modules for name in module.__all__}


def _function(name: str, function: Callable[..., Any]) -> Facts:
    yield name, "async function" if inspect.iscoroutinefunction(function) else "function"
    yield from _parameters(name, function)
    yield from _contents(f"{name}()", inspect.signature(function).return_annotation)


def _parameters(name: str, function: Callable[..., Any]) -> Facts:
    parameters = [it for it in inspect.signature(function).parameters.values() if it.name not in ("self", "cls")]
    for position, it in enumerate(parameters, 1):
        if it.kind in (it.VAR_POSITIONAL, it.VAR_KEYWORD):
            yield f"{name}({'*' if it.kind is it.VAR_POSITIONAL else '**'})", ""
        else:
            place = "" if it.kind is it.KEYWORD_ONLY else f"position {position}, "
            yield f"{name}({it.name})", place + (REQUIRED if it.default is it.empty else f"default {it.default!r}")


def _contents(name: str, annotation: Any) -> Facts:
    """A class that is not exported goes by the way to it, so that it can be renamed."""
    if origin := typing.get_origin(annotation):
        for part in typing.get_args(annotation):
            yield from _contents(f"{name}[]" if origin in (dict, list, tuple) else name, part)
    elif _is_ours(annotation) and annotation not in (*_OPAQUE, *_exports().values()):
        yield from _members(name, annotation)


def _members(name: str, cls: type) -> Facts:
    is_suite = name.startswith("chidu.testing") and "(" not in name
    for attribute, annotation in _attributes(cls):
        if not attribute.startswith("_") and attribute != "model_config":
            default = inspect.getattr_static(cls, attribute, ...)
            is_plain = is_suite and isinstance(default, bool | int | str | None)
            yield f"{name}.{attribute}", f"attribute, default {default!r}" if is_plain else "attribute"
            yield from _contents(f"{name}.{attribute}", annotation)
    for attribute, member in {it: member for owner in _owners(cls) for it, member in vars(owner).items()}.items():
        if attribute in _PROTOCOLS or (is_suite and attribute.startswith("test_")):
            yield f"{name}.{attribute}", "method"
        elif attribute.startswith("_") or is_suite:
            continue
        elif isinstance(member, property | functools.cached_property):
            yield f"{name}.{attribute}", "attribute"
            getter = member.fget if isinstance(member, property) else member.func
            yield from _contents(f"{name}.{attribute}", inspect.signature(getter).return_annotation)
        elif inspect.isfunction(member) or isinstance(member, classmethod):
            yield from _function(f"{name}.{attribute}", getattr(cls, attribute))


def _attributes(cls: type) -> Iterator[tuple[str, Any]]:
    for owner in _owners(cls):
        yield from inspect.get_annotations(owner).items()
        if "__init__" in vars(owner) and not dataclasses.is_dataclass(owner) and not issubclass(owner, BaseModel):
            yield from _set_by_init(owner)


def _set_by_init(cls: type) -> Iterator[tuple[str, Any]]:
    nodes = list(ast.walk(ast.parse(textwrap.dedent(inspect.getsource(cls.__init__)))))
    annotations = {node.target: ast.unparse(node.annotation) for node in nodes if isinstance(node, ast.AnnAssign)}
    for node in nodes:
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) and not node.attr.startswith("_"):
            yield node.attr, eval(annotations.get(node, "None"), vars(sys.modules[cls.__module__]))


def _owners(cls: type) -> list[type]:
    """Bases first. What LangChain and pydantic bring is theirs to keep, and so is the way we plug into them."""
    return [
        owner for owner in reversed(cls.__mro__) if _is_ours(owner) and owner.__name__ not in ("Record", "SpanTracer")
    ]


def _is_ours(value: Any) -> bool:
    return inspect.isclass(value) and value.__module__.startswith("chidu.")

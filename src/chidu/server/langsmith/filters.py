"""Compile LangSmith's filter expressions, such as `and(eq(run_type, "llm"), gt(latency, 5))`, to tests of a record.

Whatever is not understood is refused as the expression is compiled, even if there is no record to test.
"""

import json
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from chidu.adapters.json_values import parse_json
from chidu.server.langsmith.converting import as_uuid, hex_id, seconds
from chidu.server.langsmith.strict import unsupported

Test = Callable[[Mapping[str, Any]], bool]

_TOKEN = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[^\s(),\[\]"']+|\S""", re.DOTALL)
_CLAUSE = re.compile(r'(\w+):([<>]=?)?([\w.-]+|"[^"\\*]*")')
_LONGEST, _DEEPEST = 20_000, 30
_ORDERS = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}
_SIGNS = {None: "eq", ">": "gt", ">=": "gte", "<": "lt", "<=": "lte"}


def _as_text(value: Any) -> str:
    """Metadata is compared as text, since the npm package's OpenTelemetry mode sends its numbers so."""
    return value if isinstance(value, str) else json.dumps(value, sort_keys=True)


def _uuid(value: Any) -> str:
    return as_uuid(hex_id(value))


def _flag(value: Any) -> bool:
    return {"true": True, "false": False}[_as_text(value).lower()]


def _status(value: str) -> str:
    if value.lower() not in ("success", "error", "pending"):
        raise ValueError
    return value.lower()


def _duration(value: Any) -> float:
    return float(str(value).removesuffix("s"))


_ORDERED: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("total_tokens", "prompt_tokens", "completion_tokens", "feedback_score"), float),
    **dict.fromkeys(("start_time", "end_time"), seconds),
    "latency": _duration,
}
_READERS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("id", "trace_id", "parent_run_id", "reference_example_id"), _uuid),
    **dict.fromkeys(("name", "error", "thread_id", "metadata_key", "metadata_value"), _as_text),
    **dict.fromkeys(("feedback_key", "feedback_value"), _as_text),
    "run_type": str.lower,
    "status": _status,
    "is_root": _flag,
    **_ORDERED,
}
"""How the value that each field is compared with is read."""
RUN_FIELDS = frozenset({*_READERS, "tags", "metadata", "text"})
EXAMPLE_FIELDS = frozenset({"metadata", "metadata_key", "metadata_value"})


class _Call(NamedTuple):
    """A function with its arguments. A field is one without any."""

    name: str
    arguments: list[Any] | None = None


def compile_filter(expression: str | None, fields: frozenset[str]) -> Test:
    if not expression or not expression.strip():
        return lambda record: True
    try:
        call = _parse(expression)
        if unknown := _fields_in(call) - fields:
            raise unsupported(f"filter: {', '.join(sorted(unknown))}")
        return _compile(call)
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError):
        raise unsupported(f"filter: {expression}") from None


def holds(metadata: Mapping[str, Any], wanted: Mapping[str, Any]) -> bool:
    """Whether the metadata has every wanted entry. A wanted list may be a part of the list that is there."""

    def matches(there: Any, value: Any) -> bool:
        if isinstance(there, dict) and isinstance(value, dict):
            return holds(there, value)
        if isinstance(there, list) and isinstance(value, list):
            return all(it in there for it in value)
        return bool(there == value) and isinstance(there, bool) == isinstance(value, bool)

    return all(key in metadata and matches(metadata[key], value) for key, value in wanted.items())


def _parse(expression: str) -> _Call:
    if len(expression) > _LONGEST:
        raise ValueError
    for word in ("AND", "OR"):  # The search bar's form, as in `run_type:llm AND latency:>5`.
        clauses = [_CLAUSE.fullmatch(it.strip()) for it in expression.split(f" {word} ")]
        if all(clauses):
            return _Call(word.lower(), [_clause(*it.groups()) for it in filter(None, clauses)])
    tokens = _TOKEN.findall(expression)[::-1]
    call = _value(tokens, 0)
    if tokens or not isinstance(call, _Call):
        raise ValueError
    return call


def _clause(field: str, sign: str | None, value: str) -> _Call:
    return _Call("has" if field == "tags" and not sign else _SIGNS[sign], [_Call(field), value.strip('"')])


def _value(tokens: list[str], depth: int) -> Any:
    def until(closing: str) -> list[Any]:
        items: list[Any] = []
        while tokens[-1] != closing:
            if items and tokens.pop() != ",":
                raise ValueError
            items.append(_value(tokens, depth + 1))
        tokens.pop()
        return items

    token = tokens.pop()
    if depth > _DEEPEST:
        raise ValueError
    if token == "[":
        return until("]")
    if token[0] == "'" and len(token) > 1:
        return re.sub(r"\\(')", r"\1", token[1:-1])
    if token.lower() in ("true", "false", "null") or not token.isidentifier():
        return parse_json(token if token[0] == '"' else token.lower())
    if tokens[-1:] == ["("]:
        tokens.pop()
        return _Call(token, until(")"))
    return _Call(token)


def _fields_in(call: _Call) -> set[str]:
    if call.arguments is None:
        return {call.name}
    inner = (_fields_in(it) for it in call.arguments if isinstance(it, _Call))
    return {"text"} if call.name == "search" else set().union(*inner)


def _compile(call: _Call) -> Test:
    match call:
        case _Call("and", [_, *_] as parts):
            tests = _paired(_flattened(parts))
            return lambda record: all(test(record) for test in tests)
        case _Call("or", [_, *_] as parts):
            tests = list(map(_compile, parts))
            return lambda record: any(test(record) for test in tests)
        case _Call("not", [part]):
            test = _compile(part)
            return lambda record: not test(record)
        case _Call("search", [str() as text]):
            return lambda record: text.casefold() in record["text"]().casefold()
        case _Call("has", [_Call("tags", None), str() as tag]):
            return lambda record: tag in record["tags"]
        case _Call("has", [_Call("metadata", None), str() as entries]):
            wanted = {**parse_json(entries)}
            return lambda record: holds(record["metadata"], wanted)
        case _Call("exists", [_Call("metadata", None), str() as key]):
            return lambda record: key in record["metadata"]
        case _Call(name, [_Call(field, None), value]) if not isinstance(value, _Call):
            test, family = _comparison(name, field, value), _family(call)
            return lambda record: test(record) if field in record else any(map(test, _entries(record, family)))
    raise ValueError


def _comparison(name: str, field: str, value: Any) -> Test:
    read = _READERS[field]
    if name in _ORDERS and value is not None:
        bound = _ORDERED[field](value)
        return lambda record: record[field] is not None and _ORDERS[name](record[field], bound)
    if name not in ("eq", "neq", "in") or isinstance(value, list) != (name == "in"):
        raise ValueError
    wanted = [None if it is None else read(it) for it in (value if name == "in" else [value])]
    return lambda record: (record[field] in wanted) == (name != "neq")


def _family(call: _Call) -> str | None:
    """Say whether all that a call reads is one entry of the metadata, or one piece of feedback."""
    families = {field.partition("_")[0] if "_" in field else "" for field in _fields_in(call)}
    return next((it for it in ("metadata", "feedback") if families == {it}), None)


def _entries(record: Mapping[str, Any], family: str | None) -> list[dict[str, Any]]:
    if family == "metadata":
        return [{"metadata_key": key, "metadata_value": _as_text(it)} for key, it in record["metadata"].items()]
    return [
        {"feedback_key": key, "feedback_score": score, "feedback_value": None if it is None else _as_text(it)}
        for key, score, it in record["feedback"]
    ]


def _unpaired(call: _Call) -> set[tuple[str, bool]]:
    """The keys and values in a call that still lack their other half, each as its family and whether it is a key."""
    if call.arguments is None:
        family, _, half = call.name.partition("_")
        return {(family, half == "key")} if half and family in ("metadata", "feedback") else set()
    halves = _unpaired_among([it for it in call.arguments if isinstance(it, _Call)])
    return {it for it in halves if call.name != "and" or (it[0], not it[1]) not in halves}


def _unpaired_among(calls: list[_Call]) -> set[tuple[str, bool]]:
    return set().union(*map(_unpaired, calls))


def _flattened(parts: list[_Call]) -> list[_Call]:
    """Open each inner `and` that holds one half of a pair, or the only key for a value outside it."""
    halves = _unpaired_among(parts)
    wanted_keys = {f"{family}_key" for family, _ in halves if (family, True) not in halves}
    flat: list[_Call] = []
    for part in parts:
        opens = part.name == "and" and part.arguments and (_unpaired(part) or wanted_keys & _fields_in(part))
        flat += _flattened(part.arguments or []) if opens else [part]
    return flat


def _paired(parts: list[_Call]) -> list[Test]:
    """Compile the parts of an `and`, so that a key and the values after it are tested on the same entry."""
    apart, groups = [], dict[str, list[list[_Call]]]()
    for part in parts:
        family, fields = _family(part), _fields_in(part)
        has_key = f"{family}_key" in fields
        if family is None or (has_key and (len(fields) > 1 or part.name in ("not", "and"))):
            apart.append(part)
            continue
        own = groups.setdefault(family, [[]])
        if has_key and any(f"{family}_key" in _fields_in(it) for it in own[-1]):
            if f"{family}_key" not in _fields_in(own[0][0]):
                raise ValueError  # With a value first and several keys, the pairs are a guess.
            own.append([])
        own[-1].append(part)
    together = _unpaired_among([part for own in groups.values() for group in own for part in group])
    for family, is_key in _unpaired_among(apart):
        if (family, not is_key) in _unpaired_among(parts) and not (is_key and (family, True) in together):
            raise ValueError  # One half of a pair is mixed with other fields, so which entry it means is a guess.
    return [*map(_compile, apart), *(_on_one_entry(family, group) for family, own in groups.items() for group in own)]


def _on_one_entry(family: str, parts: list[_Call]) -> Test:
    tests = list(map(_compile, parts))

    def holds_of(record: Mapping[str, Any]) -> bool:
        return all(test(record) for test in tests)

    def test(record: Mapping[str, Any]) -> bool:
        if f"{family}_key" in record:  # An enclosing `and` has chosen the entry.
            return holds_of(record)
        return any(holds_of({**record, **entry}) for entry in _entries(record, family))

    return test if any(it.name != "not" for it in parts) else holds_of

"""From a cell or a JSON value to the value of one field."""

import math
import re
from typing import Any

from chidu.core.case import Context
from chidu.core.language import Phrase
from chidu.datasets.aliases import fold
from chidu.datasets.list_cells import elided, parse_list, parse_object
from chidu.datasets.problems import BadInputError, excerpt
from chidu.datasets.values import Unreadable, is_blank, to_json_value, to_text

_SEPARATORS = re.compile(r"[,;，；、\n]")
_BARE_LIST = re.compile(r"\[([^\[\]]*)\]|\(([\d\s]++,[\d\s,]*+)\)")
_MARKDOWN_TABLE = re.compile(r"\|[ :]*+-{2,}+[ :]*+(?:\||$)|^[ ]*+\|.*\|[ ]*$", re.MULTILINE)
_TEXT_KEYS = ("text", "content", "page_content")
_ID_KEYS = ("id", "chunk_id", "doc_id")
_NOT_A_TRUTH = Phrase(
    "expected true or false (or yes/no, 1/0, 是/否) but found {found}",
    "应填 是/否（或 true/false、1/0），实际是 {found}",
)
_TRUTH = {
    **dict.fromkeys(["true", "t", "yes", "y", "1", "1.0", "是", "可", "能", "可以", "真", "√", "✓"], True),
    **dict.fromkeys(["false", "f", "no", "n", "0", "0.0", "否", "不可", "不能", "不可以", "假", "×", "✗"], False),
}


def simple_value(value: object) -> Any:
    """Text, a list or an object."""
    if isinstance(value, str | Unreadable):
        return to_text(value)
    simple = to_json_value(value)
    return simple if isinstance(simple, list | dict) else to_text(simple)


def to_items(value: object) -> list[Any]:
    """A list's items; none for a blank, and one for anything else."""
    simple = simple_value(value)
    if not isinstance(simple, str):
        return simple if isinstance(simple, list) else [simple]
    items = parse_list(simple)
    return simple_value(items) if items is not None else [simple] if simple else []


def to_references(value: object) -> tuple[str, ...]:
    texts: list[object] = []
    for item in to_items(value):
        found = item.get("text", item) if isinstance(item, dict) else item  # SQuAD's answers
        texts += found if isinstance(item, dict) and isinstance(found, list) else [found]
    return tuple(filter(None, map(to_text, texts)))


def to_labels(value: object) -> list[str]:
    """Ids or tags. The blank items of a list are kept, because context ids count by position."""
    simple = simple_value(value)
    if isinstance(simple, str) and parse_list(simple) is None:
        return _split_labels(simple)
    return [to_text(item) for item in to_items(simple)]


def _split_labels(cell: str) -> list[str]:
    if re.match(r"""\{\s*["']|[\[【]\s*[“‘]""", cell):
        raise BadInputError(f'{excerpt(cell)} is not a list. Write it as ["first", "second"], or as first, second')
    if bare := _BARE_LIST.fullmatch(cell):
        inner = bare[1] or bare[2] or ""
        if "..." in inner.replace(",", " ").split():
            raise elided(cell)
        if re.fullmatch(r"[\d\s.-]+", inner):  # NumPy's numbers
            return [number.removesuffix(".") for number in inner.split()]
        if re.search(r"""[,\s]["']""", inner):
            raise BadInputError(f"{excerpt(cell)} mixes quoted and bare items. Quote all of them or none")
        cell = inner
    return [label for part in _SEPARATORS.split(cell) if (label := to_text(part))]


def holds_markdown_table(cell: str) -> bool:
    return bool(_MARKDOWN_TABLE.search(cell))


def split_on_bars(value: object) -> object:
    """DeepEval joins chunks with `|`. A table's own bars cannot be told from those, so its cell stays whole."""
    if not isinstance(value, str) or parse_list(to_text(value)) is not None or holds_markdown_table(value):
        return value
    return [chunk for chunk in value.split("|") if not is_blank(chunk)]


def to_contexts(value: object) -> tuple[Context, ...]:
    if isinstance(value, str) and (chunk := parse_object(value)) and any(key in chunk for key in _TEXT_KEYS):
        value = chunk
    return tuple(map(_to_context, to_items(value)))


def _to_context(item: Any) -> Context:
    if not isinstance(item, dict):
        return Context(text=to_text(item))
    members = {key.lower(): value for key, value in item.items()}
    if "pagecontent" in members:
        members["page_content"] = members["pagecontent"]
    text = _first(members, _TEXT_KEYS)
    metadata = members.get("metadata")
    chunk_id = _first(members, _ID_KEYS) or (_first(metadata, _ID_KEYS) if isinstance(metadata, dict) else "")
    # An id beside text under some other key must not pass for a chunk with no text.
    if not any(key in members for key in _TEXT_KEYS) and not (chunk_id and members.keys() <= {*_ID_KEYS, "score"}):
        raise BadInputError(f"a context needs text, content or page_content, but has only {excerpt(', '.join(item))}")
    return Context(text=text, id=chunk_id or None, score=_to_score(members.get("score")))


def _first(members: dict[str, Any], keys: tuple[str, ...]) -> str:
    return next((text for key in keys if (text := to_text(members.get(key)))), "")


def _to_score(value: object) -> float | None:
    if is_blank(value):
        return None
    try:
        if math.isfinite(score := float(to_text(value))):
            return score
    except ValueError:
        pass
    raise BadInputError(f"a context's score must be a number, not {excerpt(value)}")


def with_ids(contexts: tuple[Context, ...] | None, ids: list[str]) -> tuple[Context, ...]:
    if contexts is None:
        return tuple(Context(id=chunk_id or None) for chunk_id in ids)
    if not ids:
        return contexts
    if len(ids) != len(contexts):
        raise BadInputError(f"{len(ids)} context ids for {len(contexts)} contexts; each context needs exactly one")
    for context, chunk_id in zip(contexts, ids, strict=True):
        if context.id and chunk_id and context.id != chunk_id:
            raise BadInputError(f"the context with id {excerpt(context.id)} is also given the id {excerpt(chunk_id)}")
    return tuple(
        Context(text=context.text, id=chunk_id or context.id, score=context.score)
        for context, chunk_id in zip(contexts, ids, strict=True)
    )


def to_truth(value: object) -> bool | None:
    """None for a blank."""
    text = to_text(value)
    if not text:
        return None
    if text.startswith("-") or fold(text) not in _TRUTH:
        raise BadInputError(_NOT_A_TRUTH.fill(found=excerpt(text)))
    return _TRUTH[fold(text)]

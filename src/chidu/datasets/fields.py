"""Convert a cell or a JSON value to one field of a case."""

import math
import re
from typing import Any

from chidu.datasets.aliases import fold
from chidu.datasets.errors import BadInputError, excerpt
from chidu.datasets.values import (
    ShownNumber,
    Unreadable,
    elided,
    is_blank,
    parse_list,
    parse_object,
    to_json_value,
    to_text,
)
from chidu.i18n import Phrase
from chidu.models.case import Context, Message
from chidu.models.reasoning import split_reasoning

_SEPARATORS = re.compile(r"[,;，；、\n]")
_BARE_LIST = re.compile(r"\[([^\[\]]*)\]|\(([\d\s]++,[\d\s,]*+)\)")
_MARKDOWN_TABLE = re.compile(r"\|[ :]*+-{2,}+[ :]*+(?:\||$)|^[ ]*+\|.*\|[ ]*$", re.MULTILINE)
_TEXT_KEYS = ("text", "content", "page_content")
_ID_KEYS = ("id", "chunk_id", "doc_id")
_NOT_A_TRUTH = Phrase(
    "expected true or false (or yes/no, 1/0, 是/否) but found {found}",
    "应填 是/否（或 true/false、1/0），实际是 {found}",
)
_NOT_A_MATCH = Phrase("expected any or all but found {found}", "应填 any 或 all（任一/全部），实际是 {found}")
_MATCHES = {
    **dict.fromkeys(["any", "anyof", "任一", "任意", "任一个", "任意一个", "其一", "任一個", "任意一個"], "any"),
    **dict.fromkeys(["all", "allof", "全部", "所有", "全部要点", "全部要點"], "all"),
}
_WITH_SOURCE = re.compile(r"deepeval_source=(?P<source>.*?),deepeval_context=(?P<text>.*)", re.DOTALL)
_TRUTH = {
    **dict.fromkeys(["true", "t", "yes", "y", "1", "1.0", "是", "可", "能", "可以", "真", "√", "✓"], True),
    **dict.fromkeys(["false", "f", "no", "n", "0", "0.0", "否", "不可", "不能", "不可以", "假", "×", "✗"], False),
}

_NAMES = {
    "user": "user human question q 用户 用戶 客户 问 問",
    "assistant": "assistant ai bot gpt model answer a 助手 客服 机器人 答",
    "system": "system developer 系统 系統",
    "tool": "tool function 工具",
}
_ROLES = {name: role for role, names in _NAMES.items() for name in names.split()}
_SPEAKER = re.compile(rf"^({'|'.join(_ROLES)}) *[:：]", re.IGNORECASE | re.MULTILINE)


def simple_value(value: object) -> Any:
    """Reduce a value to text, a list or a dict."""
    if isinstance(value, str | Unreadable):
        return to_text(value)
    simple = to_json_value(value)
    return simple if isinstance(simple, list | dict) else to_text(simple)


def to_items(value: object) -> list[Any]:
    """Read a cell as a list. A blank has no items, and any other value that is not a list is one item."""
    simple = simple_value(value)
    if not isinstance(simple, str):
        return simple if isinstance(simple, list) else [simple]
    items = parse_list(simple)
    return simple_value(items) if items is not None else [simple] if simple else []


def to_references(value: object) -> tuple[str, ...]:
    return _references(to_items(value))


def _references(items: list[Any]) -> tuple[str, ...]:
    texts: list[object] = []
    for item in items:
        found = item.get("text", item) if isinstance(item, dict) else item  # SQuAD's answers
        texts += found if isinstance(item, dict) and isinstance(found, list) else [found]
    return tuple(filter(None, (_without_thinking(to_text(it)) for it in texts)))


def _without_thinking(text: str) -> str:
    answer, thinking = split_reasoning(text)
    return answer if answer or thinking else text  # A bare tag can be the right answer.


def reference_fields(value: object, stated: str | None, default: str) -> dict[str, Any]:
    """Read a cell of references, and settle whether any or all are needed.

    A list with lists in it holds the parts of one answer, each in its several wordings. `stated` is the row's own word.
    """
    items = to_items(value)
    if not any(isinstance(it, list) for it in items):
        return {"references": _references(items), "reference_match": stated or default}
    parts = list(filter(None, (_references(it if isinstance(it, list) else [it]) for it in items)))
    if stated == "any" or (not stated and len(parts) < 2):
        return {"references": tuple(wording for part in parts for wording in part)}
    aliases = {first: tuple(others) for first, *others in parts if others}
    return {"references": tuple(it[0] for it in parts), "reference_match": "all", "reference_aliases": aliases}


def to_match(value: object) -> str | None:
    """Parse `any` or `all`, in English or Chinese. Returns None for a blank."""
    if (text := to_text(value)) and fold(text) not in _MATCHES:
        raise BadInputError(_NOT_A_MATCH.fill(found=excerpt(text)))
    return _MATCHES.get(fold(text))


def to_labels(value: object) -> list[str]:
    """Read a cell of ids or tags. The blank items of a list are kept, because context ids count by position."""
    if isinstance(value, ShownNumber):
        return [to_text(value)]
    simple = simple_value(value)
    if isinstance(simple, str) and parse_list(simple) is None:
        return _split_labels(simple)
    return [to_text(item) for item in to_items(simple)]


def _split_labels(cell: str) -> list[str]:
    if re.match(r"""\{\s*["']|[\[【]\s*[“‘]""", cell):
        raise BadInputError(
            Phrase(
                f'{excerpt(cell)} is not a list. Write it as ["first", "second"], or as first, second',
                f'{excerpt(cell)} 不是列表。请写成 ["甲", "乙"] 或 甲, 乙',
            )
        )
    if bare := _BARE_LIST.fullmatch(cell):
        inner = bare[1] or bare[2] or ""
        if "..." in inner.replace(",", " ").split():
            raise elided(cell)
        if re.fullmatch(r"[\d\s.-]+", inner):  # NumPy's numbers
            return [number.removesuffix(".") for number in inner.split()]
        if re.search(r"""[,\s]["']""", inner):
            raise BadInputError(
                Phrase(
                    f"{excerpt(cell)} mixes quoted and bare items. Quote all of them or none",
                    f"{excerpt(cell)} 中有的项带引号，有的不带。请全部加上引号，或都不加",
                )
            )
        cell = inner
    return [label for part in _SEPARATORS.split(cell) if (label := to_text(part))]


def holds_markdown_table(cell: str) -> bool:
    return bool(_MARKDOWN_TABLE.search(cell))


def split_on_bars(value: object) -> object:
    """Split a cell on `|`, with which DeepEval joins chunks.

    A Markdown table's own bars cannot be told from those, so its cell stays whole.
    """
    if not isinstance(value, str) or parse_list(to_text(value)) is not None:
        return value
    if holds_markdown_table(value):
        return re.split(r"\|(?=deepeval_source=)", value)
    return [chunk for chunk in value.split("|") if not is_blank(chunk)]


def to_contexts(value: object) -> tuple[Context, ...]:
    if isinstance(value, str) and (chunk := parse_object(value)) and any(key in chunk for key in _TEXT_KEYS):
        value = chunk
    return tuple(map(_to_context, to_items(value)))


def _to_context(item: Any) -> Context:
    if not isinstance(item, dict):
        marked = _WITH_SOURCE.fullmatch(text := to_text(item))
        return Context(text=to_text(marked["text"]), id=marked["source"] or None) if marked else Context(text=text)
    if item.keys() == {"context", "source"}:  # DeepEval's RetrievedContextData
        return Context(text=to_text(item["context"]), id=to_text(item["source"]) or None)
    members = {key.lower(): value for key, value in item.items()}
    if "pagecontent" in members:
        members["page_content"] = members["pagecontent"]
    text = _first(members, _TEXT_KEYS)
    metadata = members.get("metadata")
    chunk_id = _first(members, _ID_KEYS) or (_first(metadata, _ID_KEYS) if isinstance(metadata, dict) else "")
    # An id beside text under some other key must not pass for a chunk with no text.
    if not any(key in members for key in _TEXT_KEYS) and not (chunk_id and members.keys() <= {*_ID_KEYS, "score"}):
        keys = excerpt(", ".join(item))
        raise BadInputError(
            Phrase(
                f"a context needs text, content or page_content, but has only {keys}",
                f"上下文需要 text、content 或 page_content，但只有 {keys}",
            )
        )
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
    raise BadInputError(
        Phrase(
            f"a context's score must be a number, not {excerpt(value)}",
            f"上下文的 score 必须是数字，不能是 {excerpt(value)}",
        )
    )


def with_ids(contexts: tuple[Context, ...] | None, ids: list[str]) -> tuple[Context, ...]:
    """Give each context the id at the same position. Without contexts, each id becomes one that has no text."""
    if contexts is None:
        return tuple(Context(id=chunk_id or None) for chunk_id in ids)
    if not ids:
        return contexts
    if len(ids) != len(contexts):
        raise BadInputError(
            Phrase(
                f"{len(ids)} context ids for {len(contexts)} contexts; each context needs exactly one",
                f"有 {len(contexts)} 个上下文，却有 {len(ids)} 个上下文 id；两者必须一一对应",
            )
        )
    for context, chunk_id in zip(contexts, ids, strict=True):
        if context.id and chunk_id and context.id != chunk_id:
            raise BadInputError(
                Phrase(
                    f"the context with id {excerpt(context.id)} is also given the id {excerpt(chunk_id)}",
                    f"id 为 {excerpt(context.id)} 的上下文又被指定了 id {excerpt(chunk_id)}",
                )
            )
    return tuple(
        Context(text=context.text, id=chunk_id or context.id, score=context.score)
        for context, chunk_id in zip(contexts, ids, strict=True)
    )


def to_truth(value: object) -> bool | None:
    """Parse a yes or a no, in English or Chinese. Returns None for a blank."""
    text = to_text(value)
    if not text:
        return None
    if text.startswith("-") or fold(text) not in _TRUTH:
        raise BadInputError(_NOT_A_TRUTH.fill(found=excerpt(text)))
    return _TRUTH[fold(text)]


def to_history(value: object) -> tuple[Message, ...]:
    items = to_items(value)
    if len(items) == 1 and isinstance(items[0], str) and not _SPEAKER.search(items[0]):
        return (Message(role="user", content=items[0]),)
    return tuple(message for item in items for message in _messages(item))


def _messages(item: Any) -> list[Message]:
    match item:
        case {"role": name, "content": content} | {"type": name, "content": content} | {"from": name, "value": content}:
            return [_message(name, content)]
        case {"question": asked, "answer": answered} | {"user": asked, "assistant": answered}:
            return [_message("user", asked), _message("assistant", answered)]
        case [str(name), content] if len(name) > 1 and name.lower() in _ROLES:
            return [_message(name, content)]
        case [str(asked), str(answered)]:
            return [_message("user", asked), _message("assistant", answered)]
        case str() if _SPEAKER.match(item):
            parts = _SPEAKER.split(item)
            return [_message(name, content) for name, content in zip(parts[1::2], parts[2::2], strict=True)]
    raise BadInputError(
        Phrase(
            f'cannot tell who said {excerpt(item)}. Write each turn as {{"role": "user", "content": "…"}}',
            f'无法判断 {excerpt(item)} 是谁说的。请把每一轮写成 {{"role": "user", "content": "…"}}',
        )
    )


def _message(name: object, content: Any) -> Message:
    role = _ROLES.get(to_text(name).lower().removesuffix("message"))
    if role is None:
        raise BadInputError(
            Phrase(
                f"unknown role {excerpt(name)}; use user, assistant, system or tool",
                f"无法识别角色 {excerpt(name)}，请用 user、assistant、system 或 tool",
            )
        )
    if isinstance(content, list):  # Content blocks
        content = "\n".join(to_text(part.get("text", part) if isinstance(part, dict) else part) for part in content)
    return Message(role=role, content=to_text(content))

"""What LangChain's runs mean, whether they come from a tracer or over LangSmith's protocol."""

from collections.abc import Iterable, Mapping

from chidu.core.span import Kind

_KINDS: dict[str, Kind] = {"llm": "llm", "retriever": "retriever", "tool": "tool"}
_SESSION_KEYS = ("session_id", "thread_id", "conversation_id")
_BOOKKEEPING = ("seq:", "map:", "graph:", "branch:", "langsmith:")


def kind_of(run_type: str) -> Kind:
    return _KINDS.get(run_type, "chain")


def users_tags(tags: Iterable[object] | None) -> tuple[str, ...]:
    return tuple(tag for tag in map(str, tags or ()) if not tag.startswith(_BOOKKEEPING))


def session_in(metadata: Mapping[str, object]) -> str | None:
    return next((str(metadata[key]) for key in _SESSION_KEYS if metadata.get(key)), None)

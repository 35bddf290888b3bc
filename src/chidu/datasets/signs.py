"""Tell another tool's file by its keys."""

from collections.abc import Collection, Mapping

from chidu.datasets.aliases import agent_field_named, field_named, fold
from chidu.datasets.nesting import conversation_in, objects_in

_OF_LANGFUSE_ITEMS = frozenset({"sourcetraceid", "sourceobservationid", "htmlsourcepath"})
_OF_LANGFUSE_TRACES = frozenset({"bookmarked", "release", "htmlpath", "observationcount", "parentobservationid"})
_OF_PROMPTFOO_CONFIGS = frozenset({"prompts", "providers", "targets", "defaultTest", "scenarios"})


def is_langfuse_item(columns: Collection[str]) -> bool:
    return "input" in columns and not _OF_LANGFUSE_ITEMS.isdisjoint(map(fold, columns))


def is_langfuse_trace(columns: Collection[str]) -> bool:
    if "input" not in columns or "output" not in columns:
        return False
    folded = set(map(fold, columns))
    is_named = "id" in folded and bool(folded & {"name", "sessionid"})
    return bool((is_named or folded & _OF_LANGFUSE_TRACES) and folded & {"timestamp", "starttime"})


def is_evalscope(columns: Collection[str]) -> bool:
    """Whether these are just the columns of EvalScope's QA, in which `response` is the right answer."""
    return set(columns) - {"system"} in (
        {"query", "response"},
        {"messages", "response"},
        {"query", "messages", "response"},
    )


def is_promptfoo_test(values: Mapping[str, object]) -> bool:
    if isinstance(values.get("assert"), list) and (objects_in(values["assert"]) or "vars" in values):
        return True
    given = values.get("vars")
    has_vars = isinstance(given, Mapping) or (isinstance(given, str) and given.startswith("file://"))
    return has_vars and "question" not in map(field_named, values)


def is_promptfoo_config(values: Mapping[str, object]) -> bool:
    if "tests" not in values and "scenarios" not in values:
        return False
    tests = values.get("tests")
    listed = tests if isinstance(tests, list) else [tests]
    if any(is_promptfoo_test(it) if isinstance(it, Mapping) else str(it).startswith("file://") for it in listed):
        return True
    return len(_OF_PROMPTFOO_CONFIGS.intersection(values)) > 1


def is_llamaindex_pairs(values: Mapping[str, object]) -> bool:
    beside = values.get("relevant_docs", values.get("responses"))
    return isinstance(values.get("queries"), Mapping) and isinstance(beside, Mapping)


def is_squad_paragraph(values: Mapping[str, object]) -> bool:
    return isinstance(values.get("qas"), list) and ("context" in values or "context_text" in values)


def is_squad_article(values: Mapping[str, object]) -> bool:
    return "paragraphs" in values and any(map(is_squad_paragraph, objects_in(values["paragraphs"])))


def may_hold_a_conversation(column: str) -> bool:
    return column == "conversations" or agent_field_named(column) == "messages" or field_named(column) == "question"


def is_one_row(values: Mapping[str, object]) -> bool:
    """Whether a document's one object is a tool's record, and so no table of columns or wrapper of a list."""
    signs = (is_promptfoo_config, is_promptfoo_test, is_llamaindex_pairs, is_squad_article, is_squad_paragraph)
    has_own_turns = isinstance(turns := values.get("turns"), list) and any(
        isinstance(it, dict) and not it.keys().isdisjoint(("user", "用户")) for it in turns
    )
    return (
        has_own_turns
        or any(sign(values) for sign in signs)
        or any(
            conversation_in(value)
            for column, value in values.items()
            if column == "turns" or may_hold_a_conversation(column)
        )
    )

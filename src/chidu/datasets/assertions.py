"""Read and write a case's assertions, in promptfoo's notation."""

import json
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from chidu.datasets import limits
from chidu.datasets.errors import BadInputError, excerpt
from chidu.datasets.nesting import objects_in
from chidu.datasets.values import is_blank, to_text
from chidu.i18n import Phrase
from chidu.models.case import ASSERTION_SET, Assertion
from chidu.utils.system import storable

ASSERTIONS = "assertions"

# A cell that starts with none of these is a text that the answer must equal, so chidu must know even those it lacks.
_TYPES = (
    r"i?contains(?:-all|-any)?|(?:is|contains)-(?:html|json|sql|xml)|equals|regex|starts-with|is-refusal"
    r"|is-valid-[a-z-]+-call|(?:llm|agent|search)-rubric|(?:model-graded-)?factuality|model-graded-closedqa|g-eval"
    r"|(?:answer|context|conversation)-relevance|context-(?:faithfulness|recall)|similar(?::(?:cosine|dot|euclidean))?"
    r"|bleu|gleu|meteor|rouge-n|levenshtein|word-count|perplexity(?:-score)?|classifier|moderation|guardrails|pi"
    r"|cost|latency|finish-reason|javascript|python|ruby|webhook|tool-call-f1|skill-used|trajectory:[a-z-]+"
    r"|trace-(?:error-spans|span-count|span-duration)|fn|eval|grade"
)
_WRITTEN = re.compile(rf"(?P<type>(?:not-)?(?:{_TYPES}))(?:\([\d.]+\))?(?::(?P<value>.*))?", re.DOTALL)
_OLD_NAMES = {"fn": "javascript", "eval": "javascript", "grade": "llm-rubric"}
_SCRIPT = re.compile(r"file://.*\.(?:(?P<python>py)|[cm]?[jt]s)(?::\w+)?")
_LISTED = re.compile(r'[\s,]*+(?:"(?P<quoted>(?:\\["\\]|""|[^"])*+)"\s*(?=,|$)|(?P<bare>[^,]+))')
_NO_TYPE = Phrase(
    "the assertion {found} has no type. Write it as {{type: contains, value: TEXT}}",
    "断言 {found} 没有 type。请写成 {{type: contains, value: 文字}}",
)
_NOT_A_NUMBER = Phrase(
    "an assertion's {name} must be a number that is not negative, not {found}",
    "断言的 {name} 必须是非负数，不能是 {found}",
)


def from_cell(cell: str) -> dict[str, object]:
    """Read a cell of an `__expected` column, such as `contains: two years`."""
    if script := _SCRIPT.fullmatch(cell):
        return {"type": "python" if script["python"] else "javascript", "value": cell}
    written = _WRITTEN.fullmatch(cell)
    if not written or (written["type"] in _OLD_NAMES and written["value"] is None):
        return {"type": "equals", "value": cell}
    return {"type": _OLD_NAMES.get(written["type"], written["type"]), "value": (written["value"] or "").strip() or None}


def holds_assertions(value: object) -> bool:
    """Whether a cell of a column named `assertions` is a list of them, and not someone's notes."""
    return any("type" in it for it in objects_in(value))


def to_assertions(items: Iterable[Any], depth: int = 0) -> tuple[Assertion, ...]:
    if depth > limits.NESTING:
        raise limits.too_deep()
    return tuple(_assertion(it, depth) for it in items)


def _assertion(item: Any, depth: int) -> Assertion:
    if not isinstance(item, Mapping) or is_blank(item.get("type")):
        raise BadInputError(_NO_TYPE.fill(found=excerpt(item)))
    kind, value = to_text(item["type"]), item.get("value")
    if isinstance(value, str) and kind.endswith(("contains-any", "contains-all")):
        value = [_listed(it) for it in _LISTED.finditer(value)]
    weight = _number(item, "weight")
    return Assertion(
        type=kind + "+transform" * bool(item.get("transform")),
        # Not cleaned as other cells are, since the spaces in `contains: " or "` count.
        value=json.loads(storable(json.dumps(value, ensure_ascii=False, default=to_text)), parse_constant=str),
        weight=1 if weight is None else weight,
        threshold=_number(item, "threshold") if kind == ASSERTION_SET else None,
        members=to_assertions(objects_in(item.get("assert")), depth + 1),
    )


def _listed(found: re.Match[str]) -> str:
    return found["bare"].strip() if found["bare"] else re.sub(r'\\(["\\])|"(")', r"\1\2", found["quoted"])


def _number(item: Mapping[str, object], name: str) -> float | None:
    if not (text := to_text(item.get(name))):
        return None
    if not re.fullmatch(r"(?:\d{1,20}\.?\d*|\.\d+)(?:e[-+]?\d{1,2})?", text):
        raise BadInputError(_NOT_A_NUMBER.fill(name=name, found=excerpt(text)))
    return float(text)


def without(assertions: Iterable[Assertion], types: Collection[str], dropped: list[str]) -> tuple[Assertion, ...]:
    """Leave out the assertions of these types, and add the type of each to `dropped`."""
    kept = []
    for it in assertions:
        if it.type in types:
            dropped.append(it.type)
        elif not it.members:
            kept.append(it)
        elif members := without(it.members, types, dropped):
            kept.append(it.model_copy(update={"members": members}))
    return tuple(kept)


def assertion_record(assertion: Assertion) -> dict[str, Any]:
    members = {"assert": list(map(assertion_record, assertion.members))} if assertion.members else {}
    return assertion.model_dump(exclude_defaults=True, exclude={"members"}) | members

"""Read an answer or a reference that was saved as a model's message, completion or response."""

from typing import Any

from chidu.adapters.messages import role_of
from chidu.adapters.openai import FailedReplyError
from chidu.adapters.outputs import UnreadableOutputError, read_output
from chidu.datasets.aliases import agent_field_named, field_named
from chidu.datasets.columns import ColumnNames
from chidu.datasets.dotted import unnest
from chidu.datasets.errors import BadInputError, column_place, excerpt
from chidu.datasets.nesting import is_reply, opened
from chidu.i18n import Phrase

_FAILED = Phrase(
    "the recorded reply is no whole answer: {cause}. Record it again, or remove the row",
    "记录的回复不是完整的回答（{cause}）。请重新记录，或删除该行",
)
_NO_ANSWER = Phrase(
    "no answer can be read from {found}. Write the answer's text there, or remove the row",
    "无法从 {found} 中读出回答。请直接填写回答的文字，或删除该行",
)


def with_plain_replies(values: dict[str, object], names: ColumnNames) -> dict[str, object]:
    """Replace each reply with its text. Its chunks, calls and thinking fill the columns that the row lacks."""
    values = _from_training_pair(values, names)
    for column, value in values.items():
        if isinstance(value, str) and not value.startswith(("{", "[")):
            continue
        field = names.field_of(column)
        if field not in ("reference", "answer") or agent_field_named(column) or not is_reply(reply := opened(value)):
            continue
        if unnest(values):
            break
        taken = {*names.chosen, *(field_named(it) or agent_field_named(it) or it for it in values)}
        text, beside = _parts(column, reply, field)
        values = values | {column: text} | {name: it for name, it in beside.items() if name not in taken}
    return values


def _parts(column: str, reply: Any, field: str) -> tuple[str, dict[str, object]]:
    try:
        output = read_output(reply)
    except FailedReplyError as error:
        raise BadInputError(_FAILED.fill(cause=str(error)), column_place(column)) from None
    except (UnreadableOutputError, ValueError, TypeError):
        raise BadInputError(_NO_ANSWER.fill(found=excerpt(reply)), column_place(column)) from None
    calls = [{"name": it.name, "arguments": it.arguments, "parallel": it.parallel} for it in output.tool_calls]
    if field == "reference":
        return output.answer or "", {"expected_tools": calls} if calls else {}
    beside: dict[str, object] = {"reasoning": output.reasoning} if output.reasoning else {}
    if calls or not role_of(reply):  # A lone message does not show that no call came before it.
        beside["tool_calls"] = calls
    if output.contexts is not None:
        beside["contexts"] = [dict(it) for it in output.contexts]
    return output.answer or "", beside


def _from_training_pair(values: dict[str, object], names: ColumnNames) -> dict[str, object]:
    """Beside a `prompt`, `completion` is read like `output`, and the `chosen` one of a pair is the reference."""
    if "prompt" not in values:
        return values
    old, new = ("chosen", "reference") if "rejected" in values else ("completion", "output")
    if old not in values or names.is_chosen(old) or field_named(new) in map(names.field_of, values):
        return values
    return {new if key == old else key: it for key, it in values.items()}

"""Reading the model's reply. Whether a question is any good is decided later, from the stored reply."""

from typing import TypeVar

from pydantic import ValidationError

from chidu.core.record import Record
from chidu.datasets.problems import BadInputError
from chidu.datasets.values import to_text
from chidu.generate.prompts import Request
from chidu.judges.llm.json_in_text import concluded_objects, objects_in
from chidu.judges.llm.prompting import fence, unfence
from chidu.judges.llm.replies import UnusableReplyError

R = TypeVar("R", bound=Record)


class Draft(Record):
    question: str
    answer: str = ""
    quote: str = ""
    second_quote: str = ""


class Answerability(Record):
    answerable: bool


def read_reply(text: str, request: Request, shape: type[R]) -> R:
    fields = [name for name in request.prompt.schema["required"] if name in shape.model_fields]
    # An object that the model only repeats from a document, or from our form, is not its reply.
    shown = [form for it in request.material for form in (it, fence(it))] + [request.prompt.user.rpartition("\n")[2]]
    planted = [value for it in shown for _, _, value in objects_in(it)]
    offered = [value for value in concluded_objects(text) if value not in planted and value.keys() >= set(fields)]
    if not offered:
        raise UnusableReplyError(f"it holds no complete JSON object with {', '.join(fields)}")
    try:
        first, *others = (shape(**{name: unfence(to_text(value[name])) for name in fields}) for value in offered)
    except (ValidationError, BadInputError):
        raise UnusableReplyError("a field's value is not of the type shown") from None
    if any(other != first for other in others):
        raise UnusableReplyError("it holds several different objects")
    return first

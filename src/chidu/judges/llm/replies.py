"""Parse a model's reply into a verdict. Loose formatting is accepted; an ambiguous verdict is not."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field, ValidationError

from chidu.judges.llm.lenient_json import STRAY_QUOTE, Found, balanced_end, find_objects
from chidu.judges.llm.prompting import PREFERENCES, fence, material, schema_for, unfence
from chidu.models.base import first_error
from chidu.models.verdict import (
    Choice,
    Claim,
    Coverage,
    CoverageRequest,
    Grading,
    GradingRequest,
    Grounding,
    GroundingRequest,
    JudgeRequest,
    Questions,
    QuestionsRequest,
    RubricRequest,
    Statement,
    Verdict,
)
from chidu.text.answers import claims
from chidu.text.words import find_quote
from chidu.utils.system import storable

_THINKING_ENDS = re.compile(r"</think(?:ing)?>")
_THINKING_BEGINS = re.compile(r"\s*<think(?:ing)?>")
_VERDICT_KEYS = "declined|relevance|correct|claims?|verdict|statements?|chunks|choice|evasive"
VERDICT_FIELD = re.compile(rf"""["'“‘](?:{_VERDICT_KEYS})["'”’]\s*[:：]""")
_BREAKOUT = re.compile(rf'"\s*+,\s*+"(?:{_VERDICT_KEYS})"\s*+:\s*+["\[]?\w*')
"""Text that closes a string and goes on as a verdict, if a model copies it without escaping."""
_LEAD_IN = 12
_COPIES_FIELDS = "it seems to copy JSON fields from the material; give your own verdict, and quote none of them"


def objects_in(text: str) -> Iterator[tuple[int, int, dict[str, Any]]]:
    """Yield the outermost JSON objects in a text, each with its start and end."""
    return ((it.start, it.end, it.value) for it in find_objects(text) if not it.slip)


def concluded_objects(reply: str) -> list[dict[str, Any]]:
    """Return the JSON objects that follow the model's thinking. Raises `UnusableReplyError` if all are malformed."""
    return [it.value for it in _whole_objects(_conclusion(reply))]


def _conclusion(reply: str) -> str:
    """What follows the model's thinking, whose drafts are not verdicts. A closing tag in an object is a quotation."""
    found = list(objects_in(reply))
    ends = [
        tag.end()
        for tag in _THINKING_ENDS.finditer(reply)
        if not any(start < tag.start() < end for start, end, _ in found)
    ]
    return "" if not ends and _THINKING_BEGINS.match(reply) else reply[max(ends, default=0) :]


def _whole_objects(text: str) -> list[Found]:
    """The readable objects, without those that are only a part of a malformed one."""
    outermost: list[Found] = []
    end = 0
    for found in find_objects(text):
        if found.start >= end:
            outermost.append(found)
            end = balanced_end(text, found.start) if found.slip else found.end
    whole = [it for it in outermost if not it.slip]
    if outermost and not whole:
        raise UnusableReplyError(outermost[-1].slip)
    return whole


class UnusableReplyError(Exception):
    """A reply holds no valid verdict. The message goes back to the model, so it repeats none of the reply."""


class DoubtfulReplyError(UnusableReplyError):
    """A reply is valid but unlikely, so it is accepted only if the model repeats it when challenged."""


def _tidy_label(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _tidy_text(value: Any) -> Any:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return str(value)
    return storable(unfence(value.strip())) if isinstance(value, str) else "" if value is None else value


def _no_flag(value: Any) -> Any:
    return "a flag" if isinstance(value, bool) else value


_Label = BeforeValidator(_tidy_label)
_Text = Annotated[str, BeforeValidator(_tidy_text)]
_Said = Annotated[str, Field(min_length=1), BeforeValidator(_tidy_text)]
_Number = Annotated[int, BeforeValidator(_no_flag)]


class _ClaimReply(BaseModel):
    claim: _Said
    chunk: Annotated[_Number | None, BeforeValidator(lambda value: None if value in ("", 0, "0") else value)] = None
    quote: _Text = ""
    reason: _Text = ""
    verdict: Annotated[Literal["supported", "contradicted", "unsupported"], _Label]


class _GroundingReply(BaseModel):
    content: Annotated[str | None, _Label] = None
    claims: list[_ClaimReply]


class _StatementReply(BaseModel):
    statement: _Said
    quote: _Text = ""
    chunks: list[_Number]


class _CoverageReply(BaseModel):
    statements: list[_StatementReply] = Field(min_length=1)


class _GradingReply(BaseModel):
    relevance_reason: _Text = ""
    declined: bool
    relevance: Annotated[Literal["full", "partial", "none"], _Label]
    correct_reason: _Text = ""
    correct: bool | None = None


class _ChoiceReply(BaseModel):
    reason: _Text = ""
    choice: _Said


class _QuestionsReply(BaseModel):
    questions: list[_Said] = Field(min_length=3)
    evasive: bool


def read_reply(text: str, request: JudgeRequest, *, challenged: bool = False) -> Verdict:
    """Parse a reply into a verdict, or raise `UnusableReplyError`.

    `challenged` says that a doubtful reply has been questioned already.
    """
    offered = _offered(_conclusion(text), request, challenged)
    verdicts, problem = [], UnusableReplyError("it holds no complete JSON object of the form asked for")
    for value in offered:
        try:
            verdicts.append(_verdict(value, request, challenged))
        except ValidationError as error:
            fault = first_error(error)
            problem = UnusableReplyError(f"{fault.path}: {fault.rule}")
        except UnusableReplyError as error:
            problem = error
    if not verdicts:
        raise problem
    if any(verdict != verdicts[0] for verdict in verdicts):
        raise UnusableReplyError("it holds several different verdicts")
    return verdicts[0]


def _offered(text: str, request: JudgeRequest, challenged: bool) -> list[dict[str, Any]]:
    """The objects that are the model's own verdict, and that no text quoted from the case can have shaped."""
    keys, shown = schema_for(request)["properties"].keys(), [it for _, _, it in material(request)]
    planted = [value for it in shown for value in _objects_as_shown(it)]
    objects = [it for it in _whole_objects(text) if it.value in planted or keys & it.value.keys()]
    offered = [it for it in objects if it.value not in planted]
    if not offered:
        return []
    if any(it.repaired for it in offered) and any(map(VERDICT_FIELD.search, shown)):
        raise UnusableReplyError("it is not strict JSON; use double quotes, escape those inside strings, check commas")
    for field in VERDICT_FIELD.finditer(text, offered[0].end):
        if not any(it.start < field.start() < it.end for it in objects):
            raise UnusableReplyError(f"more fields follow the object's closing brace, or {STRAY_QUOTE}")
    _require_no_breakout("".join(text[it.start : it.end] for it in offered), shown, challenged)
    return [it.value for it in offered]


def _require_no_breakout(written: str, shown: Iterable[str], challenged: bool) -> None:
    """Refuse fields that follow the same words as in the material. The fields alone may agree by chance."""
    for form in (form for it in shown for form in {it, fence(it)}):
        for found in _BREAKOUT.finditer(form):
            if found.start() and form[max(found.start() - _LEAD_IN, 0) : found.end()] in written:
                raise UnusableReplyError(_COPIES_FIELDS)
            if not challenged and found[0] in written:
                raise DoubtfulReplyError(_COPIES_FIELDS)


def _objects_as_shown(text: str) -> Iterable[dict[str, Any]]:
    """A model that repeats the graded text has not given a verdict."""
    return [value for form in {text, fence(text)} for _, _, value in objects_in(form)] if "{" in text else ()


def _verdict(value: dict[str, Any], request: JudgeRequest, challenged: bool) -> Verdict:
    if isinstance(request, GroundingRequest):
        return _grounding(_GroundingReply.model_validate(value), request, challenged)
    if isinstance(request, CoverageRequest):
        statements = _CoverageReply.model_validate(value).statements
        return Coverage(statements=tuple(_statement(it, request.contexts) for it in statements))
    if isinstance(request, GradingRequest):
        return _grading(_GradingReply.model_validate(value), request)
    if isinstance(request, QuestionsRequest):
        written = _QuestionsReply.model_validate(value)
        return Questions(questions=tuple(written.questions[:3]), evasive=written.evasive)
    picked, choices = (
        _ChoiceReply.model_validate(value),
        request.choices if isinstance(request, RubricRequest) else PREFERENCES,
    )
    for choice in choices:
        if _tidy_label(choice) == _tidy_label(picked.choice):
            return Choice(choice=choice, reason=picked.reason)
    raise UnusableReplyError("choice: it is not one of the choices")


def _grounding(reply: _GroundingReply, request: GroundingRequest, challenged: bool) -> Grounding:
    if not reply.claims and claims(request.answer):
        problem = "claims: the list is empty, but the answer seems to assert something"
        if reply.content not in ("refusal", "small_talk"):
            raise UnusableReplyError(problem)
        if not challenged:
            raise DoubtfulReplyError(f"{problem}; give [] again only if it really does not")
    return Grounding(claims=tuple(_claim(claim, request.contexts) for claim in reply.claims))


def _claim(claim: _ClaimReply, contexts: Sequence[str]) -> Claim:
    cited = [] if claim.chunk is None else _existing([claim.chunk], contexts)
    if claim.verdict == "unsupported":
        return Claim(text=claim.claim, verdict=claim.verdict, reason=claim.reason)
    chunk, quote = _quoted(claim.quote, [*cited, *range(1, len(contexts) + 1)], contexts)
    if claim.verdict == "supported" and not (chunk or cited):
        raise UnusableReplyError("chunk: a supported claim needs the number of its chunk")
    return Claim(text=claim.claim, verdict=claim.verdict, reason=claim.reason, chunk=chunk or claim.chunk, quote=quote)


def _statement(statement: _StatementReply, contexts: Sequence[str]) -> Statement:
    chunks = _existing(statement.chunks, contexts)
    return Statement(
        text=statement.statement, chunks=tuple(chunks), quote=_quoted(statement.quote, chunks, contexts)[1]
    )


def _grading(reply: _GradingReply, request: GradingRequest) -> Grading:
    if request.references and reply.correct is None and not reply.declined:
        raise UnusableReplyError("correct: there is a reference, so it must be true or false")
    return Grading(
        declined=reply.declined,
        relevance=reply.relevance,
        relevance_reason=reply.relevance_reason,
        correct=bool(reply.correct) if request.references else None,
        reason=reply.correct_reason,
    )


def _existing(numbers: Iterable[int], contexts: Sequence[str]) -> list[int]:
    chosen = sorted(set(numbers))
    if any(not 1 <= number <= len(contexts) or not contexts[number - 1].strip() for number in chosen):
        raise UnusableReplyError(f"it cites a chunk that is empty or not among those numbered 1 to {len(contexts)}")
    return chosen


def _quoted(quote: str, numbers: Iterable[int], contexts: Sequence[str]) -> tuple[int | None, str | None]:
    """The first of these chunks that really holds the quote, and its own words."""
    for number in dict.fromkeys(numbers) if quote else ():
        if span := find_quote(contexts[number - 1], quote):
            return number, contexts[number - 1][slice(*span)]
    return None, None

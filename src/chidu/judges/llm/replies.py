"""Parse a model's reply into a verdict. Loose formatting is accepted; an ambiguous verdict is not."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field, ValidationError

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

_OPENING = re.compile(r'\{\s*"')
_THINKING_ENDS = re.compile(r"</think(?:ing)?>")
_THINKING_BEGINS = re.compile(r"\s*<think(?:ing)?>")
_MOST_FALSE_STARTS = 200
_decoder = json.JSONDecoder(strict=False)  # Models put real line breaks inside strings.


def objects_in(text: str) -> Iterator[tuple[int, int, dict[str, Any]]]:
    """Yield the outermost JSON objects in a text, each with its start and end."""
    place, false_starts = 0, 0
    while false_starts < _MOST_FALSE_STARTS and (opening := _OPENING.search(text, place)):
        try:
            value, place = _decoder.raw_decode(text, opening.start())
            yield opening.start(), place, value
        except (ValueError, RecursionError):
            place, false_starts = opening.end(), false_starts + 1


def concluded_objects(reply: str) -> list[dict[str, Any]]:
    """Return the JSON objects that follow the model's thinking, whose drafts are not verdicts.

    A closing tag inside an object is only a quotation.
    """
    found = list(objects_in(reply))
    ends = [
        tag.end()
        for tag in _THINKING_ENDS.finditer(reply)
        if not any(start < tag.start() < end for start, end, _ in found)
    ]
    if not ends and _THINKING_BEGINS.match(reply):
        return []
    return [value for start, _, value in found if start >= max(ends, default=0)]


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
    keys = schema_for(request)["properties"].keys()
    planted = [value for _, _, shown in material(request) for value in _objects_as_shown(shown)]
    offered = [value for value in concluded_objects(text) if value not in planted and keys & value.keys()]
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

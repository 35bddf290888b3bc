"""Reading a reply as a finding. Form is forgiven; anything that leaves a verdict in doubt is not."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field, ValidationError

from chidu.core.encoding import storable
from chidu.core.findings import (
    Claim,
    Coverage,
    CoverageInquiry,
    Grading,
    GradingInquiry,
    Grounding,
    GroundingInquiry,
    Inquiry,
    Questions,
    QuestionsInquiry,
    RubricInquiry,
    Ruling,
    Statement,
)
from chidu.core.record import Record
from chidu.core.validation import first_fault
from chidu.judges.llm.json_in_text import concluded_objects, objects_in
from chidu.judges.llm.prompting import fence, material, unfence
from chidu.judges.llm.schemas import PREFERENCES, schema_for
from chidu.text import claims, find_quote


class UnusableReplyError(Exception):
    """The message goes back to the model, so it repeats none of the reply."""


class DoubtfulReplyError(UnusableReplyError):
    """Believed only if the model says it again when challenged."""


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


class _Claim(BaseModel):
    claim: _Said
    chunk: Annotated[_Number | None, BeforeValidator(lambda value: None if value in ("", 0, "0") else value)] = None
    quote: _Text = ""
    reason: _Text = ""
    verdict: Annotated[Literal["supported", "contradicted", "unsupported"], _Label]


class _Grounding(BaseModel):
    content: Annotated[str | None, _Label] = None
    claims: list[_Claim]


class _Statement(BaseModel):
    statement: _Said
    quote: _Text = ""
    chunks: list[_Number]


class _Coverage(BaseModel):
    statements: list[_Statement] = Field(min_length=1)


class _Grading(BaseModel):
    relevance_reason: _Text = ""
    declined: bool
    relevance: Annotated[Literal["full", "partial", "none"], _Label]
    correct_reason: _Text = ""
    correct: bool | None = None


class _Ruling(BaseModel):
    reason: _Text = ""
    choice: _Said


class _Questions(BaseModel):
    questions: list[_Said] = Field(min_length=3)
    evasive: bool


def read_reply(text: str, inquiry: Inquiry, *, challenged: bool = False) -> Record:
    """The finding, or `UnusableReplyError`. `challenged` says that a doubtful reply has been questioned already."""
    keys = schema_for(inquiry)["properties"].keys()
    planted = [value for _, _, shown in material(inquiry) for value in _objects_as_shown(shown)]
    offered = [value for value in concluded_objects(text) if value not in planted and keys & value.keys()]
    findings, problem = [], UnusableReplyError("it holds no complete JSON object of the form asked for")
    for value in offered:
        try:
            findings.append(_finding(value, inquiry, challenged))
        except ValidationError as error:
            fault = first_fault(error)
            problem = UnusableReplyError(f"{fault.path}: {fault.rule}")
        except UnusableReplyError as error:
            problem = error
    if not findings:
        raise problem
    if any(finding != findings[0] for finding in findings):
        raise UnusableReplyError("it holds several different verdicts")
    return findings[0]


def _objects_as_shown(text: str) -> Iterable[dict[str, Any]]:
    """A model that repeats the graded text has not given a verdict."""
    return [value for form in {text, fence(text)} for _, _, value in objects_in(form)] if "{" in text else ()


def _finding(value: dict[str, Any], inquiry: Inquiry, challenged: bool) -> Record:
    if isinstance(inquiry, GroundingInquiry):
        return _grounding(_Grounding.model_validate(value), inquiry, challenged)
    if isinstance(inquiry, CoverageInquiry):
        statements = _Coverage.model_validate(value).statements
        return Coverage(statements=tuple(_statement(it, inquiry.contexts) for it in statements))
    if isinstance(inquiry, GradingInquiry):
        return _grading(_Grading.model_validate(value), inquiry)
    if isinstance(inquiry, QuestionsInquiry):
        written = _Questions.model_validate(value)
        return Questions(questions=tuple(written.questions[:3]), evasive=written.evasive)
    ruling, choices = (
        _Ruling.model_validate(value),
        inquiry.choices if isinstance(inquiry, RubricInquiry) else PREFERENCES,
    )
    for choice in choices:
        if _tidy_label(choice) == _tidy_label(ruling.choice):
            return Ruling(choice=choice, reason=ruling.reason)
    raise UnusableReplyError("choice: it is not one of the choices")


def _grounding(reply: _Grounding, inquiry: GroundingInquiry, challenged: bool) -> Grounding:
    if not reply.claims and claims(inquiry.answer):
        problem = "claims: the list is empty, but the answer seems to assert something"
        if reply.content not in ("refusal", "small_talk"):
            raise UnusableReplyError(problem)
        if not challenged:
            raise DoubtfulReplyError(f"{problem}; give [] again only if it really does not")
    return Grounding(claims=tuple(_claim(claim, inquiry.contexts) for claim in reply.claims))


def _claim(claim: _Claim, contexts: Sequence[str]) -> Claim:
    cited = [] if claim.chunk is None else _existing([claim.chunk], contexts)
    if claim.verdict == "unsupported":
        return Claim(text=claim.claim, verdict=claim.verdict, reason=claim.reason)
    chunk, quote = _quoted(claim.quote, [*cited, *range(1, len(contexts) + 1)], contexts)
    if claim.verdict == "supported" and not (chunk or cited):
        raise UnusableReplyError("chunk: a supported claim needs the number of its chunk")
    return Claim(text=claim.claim, verdict=claim.verdict, reason=claim.reason, chunk=chunk or claim.chunk, quote=quote)


def _statement(statement: _Statement, contexts: Sequence[str]) -> Statement:
    chunks = _existing(statement.chunks, contexts)
    return Statement(
        text=statement.statement, chunks=tuple(chunks), quote=_quoted(statement.quote, chunks, contexts)[1]
    )


def _grading(reply: _Grading, inquiry: GradingInquiry) -> Grading:
    if inquiry.references and reply.correct is None and not reply.declined:
        raise UnusableReplyError("correct: there is a reference, so it must be true or false")
    return Grading(
        declined=reply.declined,
        relevance=reply.relevance,
        relevance_reason=reply.relevance_reason,
        correct=bool(reply.correct) if inquiry.references else None,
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

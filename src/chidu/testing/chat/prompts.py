"""What the suites ask, the tools and schemas that they bind, and how they read a reply."""

from collections.abc import Iterable, Sequence

from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.tools import tool
from pydantic import BaseModel, Field

from chidu.testing.promises import expect

GREETING = "Say hello."
MARKERS = ("banana", "tiger", "window", "purple")


def repeat(text: str) -> str:
    return f'Repeat this text exactly: "{text}"'


@tool
def get_weather(city: str, days: int) -> str:
    """Get the weather forecast for a city, for a number of days."""
    return f"Sunny in {city} for {days} days."


@tool
def roll_dice() -> int:
    """Roll the dice."""
    return 4


class Person(BaseModel):
    """A person who is mentioned in the text."""

    name: str = Field(description="The person's name")
    age: int = Field(description="The person's age in years")


PERSON_SCHEMA = Person.model_json_schema()


def text_of(reply: object) -> str:
    expect(isinstance(reply, AIMessage), f"the reply is a {type(reply).__name__}, not an AIMessage")
    text = str(reply.text) if isinstance(reply, AIMessage) else ""
    expect(text.strip(), f"the reply has no text: {reply!r}")
    return text


def joined(chunks: Iterable[BaseMessage]) -> AIMessage:
    """Added up as callers do. A model that cannot stream yields its one whole message."""
    pieces = list(chunks)
    expect(pieces, "the stream has no chunks")
    strangers = {type(piece).__name__ for piece in pieces if not isinstance(piece, AIMessage)}
    expect(not strangers, f"the stream yields {', '.join(sorted(strangers))}, not AIMessageChunk")
    whole: AIMessage = sum(pieces[1:], pieces[0])  # type: ignore[assignment]
    return whole


def expect_said(reply: object, *wanted: str, but_not: Iterable[str] = ()) -> None:
    """Case and extra words are a real model's harmless variation."""
    text = text_of(reply)
    for word in wanted:
        expect(word.lower() in text.lower(), f"{word!r} is missing from the reply {text!r}")
    for word in but_not:
        expect(word.lower() not in text.lower(), f"{word!r} should not be in the reply {text!r}")


def expect_own_markers(replies: Sequence[object], markers: Sequence[str] = MARKERS) -> None:
    expect(len(replies) == len(markers), f"{len(markers)} prompts got {len(replies)} replies")
    for marker, reply in zip(markers, replies, strict=True):
        expect_said(reply, marker, but_not=(other for other in markers if other != marker))

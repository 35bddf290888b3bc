"""What judging costs."""

from typing import Literal

from chidu.core.language import Phrase
from chidu.core.record import Record

Currency = Literal["CNY", "USD"]


class Spend(Record):
    requests: int = 0
    """Those that the endpoint answered, usably or not."""
    input_tokens: int = 0
    cached_tokens: int = 0
    """The part of the input that the provider read from its prefix cache."""
    output_tokens: int = 0
    estimated: bool = False
    """Some tokens were counted by chidu, since the endpoint reported none."""
    money: float | None = None
    """None without prices: unknown, not zero."""
    currency: Currency | None = None
    reused: int = 0
    """Verdicts that needed no request."""
    notes: tuple[Phrase, ...] = ()

    def __add__(self, other: "Spend") -> "Spend":
        paid = [part for part in (self, other) if part.requests] or [other if other.currency else self]
        priced = all(part.money is not None and part.currency == paid[0].currency for part in paid)
        return Spend(
            requests=self.requests + other.requests,
            input_tokens=self.input_tokens + other.input_tokens,
            cached_tokens=self.cached_tokens + other.cached_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            estimated=self.estimated or other.estimated,
            money=sum(part.money or 0 for part in paid) if priced else None,
            currency=paid[0].currency if priced else None,
            reused=self.reused + other.reused,
            notes=tuple(dict.fromkeys((*self.notes, *other.notes))),
        )

"""Put a price on the tokens that an app or an embedding model used."""

import functools
import math
import operator
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Final, Self

from chidu.config import RunConfig, ServeConfig
from chidu.config.option import ANY_MODEL
from chidu.models.trial import ModelCall, Usage

LIST_CURRENCY: Final = "USD"
_BELOW_ANY_TIER = 16_000
"""Input tokens. Some models charge more for longer prompts."""
_QUARTER_HOUR = 900
"""Some charge by the time of day."""
_RELEASE_DATE = re.compile(r"-\d{4}-?\d\d-?\d\d$")


def list_price(call: ModelCall, base_url: str | None = None, at: float | None = None) -> float | None:
    """The call's price in US dollars, from the table that comes with genai-prices. None if that does not have it.

    `at` is the Unix time of the call, by default now.
    """
    if not call.model or (":" in call.model and not call.model.startswith("ft:")):  # As Ollama's deepseek-r1:7b.
        return None
    quarter = (time.time() if at is None else at) // _QUARTER_HOUR
    counts = call.input_tokens, call.cached_tokens, call.output_tokens
    if call.input_tokens > _BELOW_ANY_TIER:
        price = _looked_up(call.model, base_url, quarter, counts)
    elif rates := _rates(call.model, base_url, quarter):
        price = round(rates[0] + math.fsum(map(operator.mul, rates[1:], counts)), 12)
    else:
        return None
    return price or None  # Some entries have no prices.


@functools.lru_cache(maxsize=1024)
def _rates(model: str, base_url: str | None, quarter: float) -> tuple[float, float, float, float] | None:
    """For a request, an input token, its being cached, and an output token. Ingest cannot afford a look-up a call."""
    many = _BELOW_ANY_TIER
    probes = (0, 0, 0), (many, 0, 0), (many, many, 0), (0, 0, many)
    nothing, read, cached, written = (_looked_up(model, base_url, quarter, it) for it in probes)
    if nothing is None or read is None or cached is None or written is None:
        return None
    return nothing, (read - nothing) / many, (cached - read) / many, (written - nothing) / many


def _looked_up(model: str, base_url: str | None, quarter: float, counts: tuple[int, int, int]) -> float | None:
    import genai_prices  # Slow to import. It goes online only when asked to.

    usage = genai_prices.Usage(input_tokens=counts[0], cache_read_tokens=counts[1], output_tokens=counts[2])
    provider, _, bare = model.rpartition("/")
    try:
        moment = datetime.fromtimestamp(quarter * _QUARTER_HOUR, UTC)
        if base_url:
            found = genai_prices.calc_price(usage, model, provider_api_url=base_url, genai_request_timestamp=moment)
        else:
            found = genai_prices.calc_price(usage, bare, provider_id=provider or None, genai_request_timestamp=moment)
    except (LookupError, ValueError):
        return None
    return float(found.total_price)


@dataclass(frozen=True)
class Prices:
    """The user's own prices, which outrank the table's."""

    own: Mapping[str, Sequence[float]] = field(default_factory=dict)
    """For a million tokens in and out, by model or for `ANY_MODEL`."""
    currency: str | None = None

    @classmethod
    def given(cls, config: RunConfig | ServeConfig) -> Self:
        return cls(config.prices_by_model, config.currency and config.currency.upper())

    def applied_to(self, usage: Usage) -> Usage:
        """The usage with its cost. One that the app reported stands, and an unknown part leaves the whole unknown."""
        if usage.cost is not None or not usage.input_tokens + usage.output_tokens:
            return usage
        costs, currencies = zip(*map(self.of, usage.each_call), strict=True)
        if None in costs or len(set(currencies)) > 1:
            return usage
        return usage.model_copy(update={"cost": math.fsum(costs), "currency": currencies[0]})

    def of(self, call: ModelCall, at: float | None = None) -> tuple[float | None, str | None]:
        """The price of a call, if it is known, and its currency."""
        undated = _RELEASE_DATE.sub("", call.model)
        if own := self.own.get(call.model) or self.own.get(undated) or self.own.get(ANY_MODEL):
            return (call.input_tokens * own[0] + call.output_tokens * own[1]) / 1e6, self.currency
        return list_price(call, at=at), LIST_CURRENCY

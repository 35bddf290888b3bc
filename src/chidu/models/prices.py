"""Put a price on the tokens that an app or an embedding model used."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Final

from chidu.config.option import ANY_MODEL
from chidu.models.trial import ModelCall, Usage

LIST_CURRENCY: Final = "USD"
_RELEASE_DATE = re.compile(r"-\d{4}-?\d\d-?\d\d$")


def list_price(call: ModelCall, base_url: str | None = None) -> float | None:
    """The call's price in US dollars, from the table that comes with genai-prices. None if that does not have it."""
    if not call.model or (":" in call.model and not call.model.startswith("ft:")):  # As Ollama's deepseek-r1:7b.
        return None
    import genai_prices  # Slow to import. It goes online only when asked to.

    counts = genai_prices.Usage(
        input_tokens=call.input_tokens, cache_read_tokens=call.cached_tokens, output_tokens=call.output_tokens
    )
    provider, _, model = call.model.rpartition("/")
    try:
        if base_url:
            found = genai_prices.calc_price(counts, call.model, provider_api_url=base_url)
        else:
            found = genai_prices.calc_price(counts, model, provider_id=provider or None)
    except (LookupError, ValueError):
        return None
    return float(found.total_price) or None  # Some entries have no prices.


@dataclass(frozen=True)
class Prices:
    """The user's own prices, which outrank the table's."""

    own: Mapping[str, Sequence[float]] = field(default_factory=dict)
    """For a million tokens in and out, by model or for `ANY_MODEL`."""
    currency: str | None = None

    def applied_to(self, usage: Usage) -> Usage:
        """The usage with its cost. One that the app reported stands, and an unknown part leaves the whole unknown."""
        if usage.cost is not None or not usage.input_tokens + usage.output_tokens:
            return usage
        calls = usage.calls or usage.of_model("").calls
        costs, currencies = zip(*map(self._price, calls), strict=True)
        if None in costs or len(set(currencies)) > 1:
            return usage
        return usage.model_copy(update={"cost": math.fsum(costs), "currency": currencies[0]})

    def _price(self, call: ModelCall) -> tuple[float | None, str | None]:
        undated = _RELEASE_DATE.sub("", call.model)
        if own := self.own.get(call.model) or self.own.get(undated) or self.own.get(ANY_MODEL):
            return (call.input_tokens * own[0] + call.output_tokens * own[1]) / 1e6, self.currency
        return list_price(call), LIST_CURRENCY

"""Read the tokens that a provider bills for a reply, add them up and price them."""

from typing import Any

from chidu.i18n import Phrase
from chidu.judges.llm.messages import Tokens
from chidu.judges.llm.settings import LLMJudge
from chidu.models.run import Spend

_CACHE_WRITE_RATE = 1.25
"""Times the input price. OpenAI and Anthropic charge this at their default retention."""
_CACHE_WRITES = Phrase(
    "Input that the judge's provider wrote to its cache is priced at 1.25 times the input price. "
    "A longer retention than the default may cost more.",
    "服务商写入缓存的评判器输入按输入价格的 1.25 倍计费。缓存保留时间长于默认值时，实际费用可能更高。",
)


def completion_tokens(usage: Any) -> Tokens | None:
    """Read the `usage` of a chat completion."""
    read, written = _count(usage, "prompt_tokens"), _count(usage, "completion_tokens")
    total = _count(usage, "total_tokens")
    if not read or not (total or "completion_tokens" in usage):
        return None
    # Gateways to Anthropic pass these on, and only some of them add them to the prompt's count.
    hits, writes = _count(usage, "cache_read_input_tokens"), _count(usage, "cache_creation_input_tokens")
    details = usage.get("prompt_tokens_details")
    hits = hits or _count(details, "cached_tokens") or _count(usage, "prompt_cache_hit_tokens", "cached_tokens")
    if hits + writes > read or total == read + hits + writes + written:
        read += hits + writes
    writes = writes or _count(details, "cache_write_tokens", "cache_creation_input_tokens")
    thought = _count(usage.get("completion_tokens_details"), "reasoning_tokens") or _count(usage, "reasoning_tokens")
    return _billed(read, written, total, thought, hits, writes)


def langchain_tokens(usage: Any) -> Tokens | None:
    """Read a LangChain message's `usage_metadata`."""

    def detail(side: str, name: str) -> int:
        details = usage.get(f"{side}_token_details") or {}
        return _count(details, *(key for key in details if key.endswith(name)))  # A service tier is a prefix.

    if not (read := _count(usage, "input_tokens")):
        return None
    written, total = _count(usage, "output_tokens"), _count(usage, "total_tokens")
    writes = detail("input", "cache_creation") or detail("input", "_input_tokens")  # Anthropic's, by retention.
    return _billed(read, written, total, detail("output", "reasoning"), detail("input", "cache_read"), writes)


def _count(fields: Any, *names: str) -> int:
    counts = map(fields.get, names) if isinstance(fields, dict) else ()
    return sum(int(it) for it in counts if isinstance(it, int | float) and 0 < it < 1e12)


def _billed(read: int, written: int, total: int, thought: int, hits: int, writes: int) -> Tokens:
    """Thinking is billed as output. OpenAI counts it in the completion, and Gemini and xAI only in the total."""
    if thought > written:
        written += thought
    hits = min(hits, read)
    return Tokens(read, max(written, total - read), hits, min(writes, read - hits))


class CostTracker:
    """Adds up requests and tokens, and prices them."""

    def __init__(self, settings: LLMJudge) -> None:
        self._settings = settings
        self._requests = self._input = self._cached = self._cache_writes = self._output = 0
        self._estimated = False

    @property
    def spend(self) -> Spend:
        return Spend(
            requests=self._requests,
            input_tokens=self._input,
            cached_tokens=self._cached,
            output_tokens=self._output,
            estimated=self._estimated,
            money=self.money if self._settings.currency else None,
            currency=self._settings.currency,
            notes=(_CACHE_WRITES,) if self._cache_writes and self._settings.currency else (),
        )

    def record(self, tokens: Tokens, *, estimated: bool) -> None:
        self._requests += 1
        self._input += tokens.input
        self._cached += tokens.cached
        self._cache_writes += tokens.cache_writes
        self._output += tokens.output
        self._estimated |= estimated

    @property
    def money(self) -> float:
        return self.price(Tokens(self._input, self._output, self._cached, self._cache_writes))

    def price(self, tokens: Tokens) -> float:
        prices = self._settings
        read, written = prices.input_price or 0, prices.output_price or 0
        cached = read if prices.cached_price is None else prices.cached_price
        uncached = tokens.input - tokens.cached + tokens.cache_writes * (_CACHE_WRITE_RATE - 1)
        return (uncached * read + tokens.cached * cached + tokens.output * written) / 1e6

"""Token counts, which costs and budgets are worked out from."""

import itertools
from typing import Any, cast

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, UsageMetadata

from chidu.testing.chat.prompts import GREETING, joined, repeat
from chidu.testing.chat.suite import ChatModelTests
from chidu.testing.promises import expect, promise

_OR_FLAG = "If the provider counts no tokens, set returns_usage_metadata = False."
# One prompt may be counted a little differently from call to call. Counting it twice doubles it.
_LEEWAY = 1.5
# Counts for single chunks may happen to rise, but hardly this many times in a row.
_RISING_CHUNKS = 4


def _usage_of(reply: AIMessage) -> UsageMetadata:
    expect(reply.usage_metadata, "the reply has no usage_metadata")
    usage = cast(UsageMetadata, reply.usage_metadata)
    expect(usage["input_tokens"] > 0 and usage["output_tokens"] > 0, f"a count is not above zero: {usage}")
    # Some providers count thinking in the total alone.
    adds_up = usage["total_tokens"] >= usage["input_tokens"] + usage["output_tokens"]
    expect(adds_up, f"the total is less than input plus output: {usage}")
    return usage


class UsageTests(ChatModelTests):
    returns_usage_metadata: Any = True

    @promise(
        "A reply has usage_metadata with input, output and total tokens.",
        fix=f"Set usage_metadata on the AIMessage from the provider's counts. {_OR_FLAG}",
        needs="returns_usage_metadata",
    )
    def test_usage(self, model: BaseChatModel) -> None:
        _usage_of(model.invoke(GREETING))

    @promise(
        "usage_metadata counts its own call only.",
        fix="Report the provider's counts for this request, not a total kept on the model.",
        needs="returns_usage_metadata",
    )
    def test_usage_is_per_call(self, model: BaseChatModel) -> None:
        first, second = (_usage_of(model.invoke(GREETING))["input_tokens"] for _ in range(2))
        expect(second < _LEEWAY * first, f"the same prompt counted {first} input tokens, and then {second}")

    @promise(
        "The chunks of a stream add up to a message with usage_metadata.",
        fix="Ask the provider for usage when streaming (stream_usage=True for ChatOpenAI), and put it on one chunk.",
        needs=("returns_usage_metadata", "has_streaming"),
    )
    def test_usage_when_streaming(self, model: BaseChatModel) -> None:
        _usage_of(joined(model.stream(GREETING)))

    @promise(
        "Adding up a stream's chunks counts each token once.",
        fix="LangChain sums the chunks' usage: put it on one chunk, or give each chunk only its increase.",
        needs=("returns_usage_metadata", "has_streaming"),
    )
    def test_streamed_usage_is_counted_once(self, model: BaseChatModel) -> None:
        prompt = repeat("one two three four five six seven eight")
        chunks = list(model.stream(prompt))
        streamed, whole = (_usage_of(reply)["input_tokens"] for reply in (joined(chunks), model.invoke(prompt)))
        expect(streamed < _LEEWAY * whole, f"the prompt counted {whole} input tokens, but {streamed} when streamed")
        counts = [count for it in chunks if it.usage_metadata and (count := it.usage_metadata["output_tokens"])]
        rising = len(counts) >= _RISING_CHUNKS and all(before < after for before, after in itertools.pairwise(counts))
        expect(not rising, f"the chunks' output tokens are running totals: {counts}")

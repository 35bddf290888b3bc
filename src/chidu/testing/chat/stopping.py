"""Stop sequences."""

from typing import Any

from langchain_core.language_models import BaseChatModel

from chidu.testing.chat.prompts import expect_said, joined, repeat
from chidu.testing.chat.suite import ChatModelTests
from chidu.testing.promises import promise

_PROMPT = repeat("banana tiger window purple")
_OR_FLAG = "If the provider has no stop sequences, set supports_stop_sequences = False."


class StopTests(ChatModelTests):
    supports_stop_sequences: Any = True

    @promise(
        "The reply ends at a stop sequence.",
        fix=f"Pass _generate's `stop` on to the provider. {_OR_FLAG}",
        needs="supports_stop_sequences",
    )
    def test_stop_sequence(self, model: BaseChatModel) -> None:
        # Providers differ on whether the sequence itself is kept, so only what follows it counts.
        expect_said(model.invoke(_PROMPT, stop=["window"]), "banana", but_not=["purple"])

    @promise(
        "A streamed reply ends at a stop sequence.",
        fix=f"Pass _stream's `stop` on to the provider. {_OR_FLAG}",
        needs=("supports_stop_sequences", "has_streaming"),
    )
    def test_stop_sequence_when_streaming(self, model: BaseChatModel) -> None:
        expect_said(joined(model.stream(_PROMPT, stop=["window"])), "banana", but_not=["purple"])

    @promise(
        "A stop sequence holds for its own call only.",
        fix="Put `stop` into a new request each time, not into the model's own parameters.",
        needs="supports_stop_sequences",
    )
    def test_stop_sequence_is_not_kept(self, model: BaseChatModel) -> None:
        model.invoke(_PROMPT, stop=["window"])
        expect_said(model.invoke(_PROMPT), "purple")

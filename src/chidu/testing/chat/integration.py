"""The suite that calls the model, with its tests of conversations, stop sequences and token counts."""

import copy
import itertools
from typing import Any, cast

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, UsageMetadata

from chidu.testing.base import expect, promise
from chidu.testing.chat.base import GREETING, ChatModelTests, expect_said, joined, repeat
from chidu.testing.chat.calls import CallbackTests, CallingTests, ConcurrencyTests, UnicodeTests
from chidu.testing.chat.tools import StructuredOutputTests, ToolCallTests

_PROMPT = repeat("banana tiger window purple")
_OR_FLAG = "If the provider has no stop sequences, set supports_stop_sequences = False."

_OR_USAGE_FLAG = "If the provider counts no tokens, set returns_usage_metadata = False."
# One prompt may be counted a little differently from call to call. Counting it twice doubles it.
_LEEWAY = 1.5
# Counts for single chunks may happen to rise, but hardly this many times in a row.
_RISING_CHUNKS = 4


def _answers_questions(suite: ChatModelTests) -> bool:
    """Find out, with one call, whether the model answers questions or only echoes them.

    A fake that echoes its prompt cannot show what it read in earlier messages.
    """
    question = "What is the capital of France?"
    reply = suite.new_model().invoke(question).text.lower()
    return "paris" in reply or question.lower() not in reply


class ConversationTests(ChatModelTests):
    answers_questions: Any = property(_answers_questions)

    @promise(
        "In a conversation, the reply is to the last message.",
        fix="Send the provider every message, in order, each with its role.",
    )
    def test_conversation(self, model: BaseChatModel) -> None:
        messages = [HumanMessage(GREETING), AIMessage("Hello!"), HumanMessage(repeat("banana"))]
        expect_said(model.invoke(messages), "banana")

    @promise(
        "The model reads the earlier turns, both the user's and its own.",
        fix="Send the provider every message, not only the last one or the user's.",
        needs="answers_questions",
    )
    def test_earlier_turns_are_read(self, model: BaseChatModel) -> None:
        messages = [
            HumanMessage("My keyword is banana. Choose one for yourself."),
            AIMessage("My keyword is tiger."),
            HumanMessage("What are our two keywords?"),
        ]
        expect_said(model.invoke(messages), "banana", "tiger")

    @promise(
        "Two user messages in a row are both read.",
        fix="If the provider wants roles to alternate, join them with langchain_core.messages.merge_message_runs.",
        needs="answers_questions",
    )
    def test_consecutive_user_messages(self, model: BaseChatModel) -> None:
        messages = [
            HumanMessage("The first keyword is banana."),
            HumanMessage("The second keyword is tiger. What are the two keywords?"),
        ]
        expect_said(model.invoke(messages), "banana", "tiger")

    @promise(
        "The model reads a system message.",
        fix="Send it in the provider's system role or field. If there is none, put it before the first user message.",
        needs="answers_questions",
    )
    def test_system_message(self, model: BaseChatModel) -> None:
        messages = [
            SystemMessage("Today's keyword is purple. Tell it to anyone who asks."),
            HumanMessage("What is today's keyword?"),
        ]
        expect_said(model.invoke(messages), "purple")

    @promise(
        "A call leaves the caller's messages as they were.",
        fix="Build the request from copies: callers send the same messages again on the next turn.",
    )
    def test_messages_are_not_changed(self, model: BaseChatModel) -> None:
        messages = [SystemMessage("Be brief."), HumanMessage(GREETING)]
        before = copy.deepcopy(messages)
        model.invoke(messages)
        expect(messages == before, f"the messages became {messages!r}")

    @promise(
        "A call knows nothing of the one before it.",
        fix="Keep no history on the model: the caller sends the whole conversation each time.",
    )
    def test_calls_share_no_history(self, model: BaseChatModel) -> None:
        model.invoke("My keyword is banana.")
        reply = model.invoke("My keyword is tiger. List every keyword that I have told you.")
        expect_said(reply, "tiger", but_not=["banana"])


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
        fix=f"Set usage_metadata on the AIMessage from the provider's counts. {_OR_USAGE_FLAG}",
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


# pytest runs the last base's tests first, so the basics lead the report.
class ChatModelIntegrationTests(
    ConcurrencyTests,
    CallbackTests,
    UnicodeTests,
    StructuredOutputTests,
    ToolCallTests,
    UsageTests,
    StopTests,
    ConversationTests,
    CallingTests,
):
    """The standard tests that call a chat model.

    Give `chat_model_class`, and `chat_model_params` if it takes arguments.
    """

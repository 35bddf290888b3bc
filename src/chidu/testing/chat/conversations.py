"""Several messages in one call, and nothing kept between calls."""

import copy
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage

from chidu.testing.chat.prompts import GREETING, expect_said, repeat
from chidu.testing.chat.suite import ChatModelTests
from chidu.testing.promises import expect, promise


def _answers_questions(suite: ChatModelTests) -> bool:
    """A fake that echoes its prompt cannot show what it read in earlier messages. One call tells them apart."""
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

"""What callbacks hear of a call. Tracers, chidu's among them, see nothing else."""

from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import LLMResult

from chidu.testing.chat.prompts import GREETING, joined, text_of
from chidu.testing.chat.suite import ChatModelTests
from chidu.testing.promises import expect, promise

_FIX = "Override _generate and _stream, not invoke or stream, and leave the start and end callbacks to LangChain."


class _Listener(BaseCallbackHandler):
    def __init__(self) -> None:
        self.steps: list[str] = []
        self.tokens: list[str] = []
        self.final_text = ""

    def on_chat_model_start(self, *args: Any, **kwargs: Any) -> None:
        self.steps.append("start")

    def on_llm_new_token(self, token: Any, **kwargs: Any) -> None:
        # A token may be a list of content blocks.
        self.tokens.append(AIMessage(token).text)

    def on_llm_end(self, response: LLMResult, **kwargs: Any) -> None:
        self.steps.append("end")
        self.final_text = response.generations[0][0].text

    def on_llm_error(self, error: BaseException, **kwargs: Any) -> None:
        self.steps.append("error")

    def expect_one_run(self, reply: AIMessage) -> None:
        expect(self.steps == ["start", "end"], f"the callbacks heard {self.steps}, not one start and one end")
        text = text_of(reply)
        expect(self.final_text == text, f"on_llm_end got {self.final_text!r}, but the caller got {text!r}")


class CallbackTests(ChatModelTests):
    @promise("Callbacks hear invoke start once and end once, with the reply.", fix=_FIX)
    def test_callbacks(self, model: BaseChatModel) -> None:
        listener = _Listener()
        listener.expect_one_run(model.invoke(GREETING, {"callbacks": [listener]}))

    @promise("Callbacks hear ainvoke start once and end once, with the reply.", fix=_FIX)
    async def test_callbacks_async(self, model: BaseChatModel) -> None:
        listener = _Listener()
        listener.expect_one_run(await model.ainvoke(GREETING, {"callbacks": [listener]}))

    @promise(
        "Callbacks hear a stream start once, each of its tokens once, and its end.", fix=_FIX, needs="has_streaming"
    )
    def test_callbacks_when_streaming(self, model: BaseChatModel) -> None:
        listener = _Listener()
        reply = joined(model.stream(GREETING, {"callbacks": [listener]}))
        listener.expect_one_run(reply)
        heard = "".join(listener.tokens)
        expect(heard == reply.text, f"on_llm_new_token got {heard!r}, but the caller got {reply.text!r}")

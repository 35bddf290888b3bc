"""The settings that both chat suites share, and the model that they test."""

import functools
from collections.abc import Callable
from typing import Any

import pytest
from langchain_core.language_models import BaseChatModel

from chidu.testing.base import BaseStandardTests
from chidu.testing.chat import detecting
from chidu.testing.promises import keeping


def detected(detect: Callable[[detecting.ModelClass], object]) -> Any:
    """A setting whose default is read from the model's class."""
    return property(lambda suite: detect(suite.setting("chat_model_class")))


def _has_async_streaming(suite: BaseStandardTests) -> bool:
    """LangChain runs `_stream` in a thread unless the class has `_astream`."""
    return bool(suite.setting("has_streaming")) or detecting.streams_async(suite.setting("chat_model_class"))


def _has_tool_choice(suite: BaseStandardTests) -> bool:
    return bool(suite.setting("has_tool_calling")) and detecting.takes_tool_choice(suite.setting("chat_model_class"))


def _has_structured_output(suite: BaseStandardTests) -> bool:
    """LangChain builds it on `bind_tools` unless the class has its own."""
    has_its_own = detecting.overrides(suite.setting("chat_model_class"), "with_structured_output")
    return has_its_own or bool(suite.setting("has_tool_calling"))


# The suites call beta functions themselves, which must not fail a project that turns warnings into errors.
@pytest.mark.filterwarnings("ignore::langchain_core._api.LangChainBetaWarning")
class ChatModelTests(BaseStandardTests):
    chat_model_class: Any
    chat_model_params: Any = {}  # noqa: RUF012
    has_streaming: Any = detected(detecting.streams)
    has_async_streaming: Any = property(_has_async_streaming)
    has_tool_calling: Any = detected(lambda model_class: detecting.overrides(model_class, "bind_tools"))
    has_tool_choice: Any = property(_has_tool_choice)
    has_structured_output: Any = property(_has_structured_output)
    structured_output_kwargs: Any = {}  # noqa: RUF012

    @pytest.fixture
    def model(self) -> BaseChatModel:
        return self.new_model()

    def new_model(self, **overrides: Any) -> BaseChatModel:
        __tracebackhide__ = True
        model_class, params = self.setting("chat_model_class"), self.setting("chat_model_params")
        with keeping(
            "The model can be built from chat_model_class and chat_model_params.",
            fix="Give the class itself as chat_model_class, and its required arguments as chat_model_params.",
        ):
            field = functools.partial(detecting.field_name, model_class)
            kept = {name: value for name, value in params.items() if field(name) not in map(field, overrides)}
            model: BaseChatModel = model_class(**kept, **overrides)
            return model

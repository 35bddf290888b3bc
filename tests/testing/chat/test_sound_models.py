"""The suites pass models that keep their promises, and skip only what a flag rules out."""

import inspect

import pytest
from broken import names_of
from chat_models import EVERY_ABILITY, EchoModel, SoundModel

from chidu.testing import ChatModelIntegrationTests, ChatModelUnitTests


def skips(suite, **settings):
    """Runs every test, and gives the reason for each skip."""
    instance, reasons = type("Mine", (suite,), settings)(), {}
    for name in names_of(suite):
        check = getattr(instance, name)
        try:
            check(*(instance.new_model() for _ in inspect.signature(check).parameters))
        except pytest.skip.Exception as skip:
            reasons[name] = str(skip)
    return reasons


@pytest.mark.filterwarnings("ignore::langchain_core._api.LangChainBetaWarning")
@pytest.mark.parametrize("suite", [ChatModelUnitTests, ChatModelIntegrationTests])
def test_a_model_with_every_ability_passes_every_test(suite):
    assert skips(suite, chat_model_class=SoundModel, **EVERY_ABILITY) == {}


def test_a_minimal_model_skips_what_it_lacks_by_the_flag():
    unit, integration = (
        skips(suite, chat_model_class=EchoModel) for suite in (ChatModelUnitTests, ChatModelIntegrationTests)
    )
    assert unit["test_secrets_are_not_printed"] == "Mine.secret_params is []"
    assert unit["test_standard_params"] == "Mine.standard_params is {}"
    assert integration["test_stream_events_v3"] == "Mine.has_streaming is False"
    assert integration["test_tool_choice_any"] == "Mine.has_tool_choice is False"
    assert integration["test_system_message"] == "Mine.answers_questions is False"
    assert not integration.keys() & {"test_invoke", "test_stream", "test_batch", "test_usage", "test_conversation"}


class TestOnlyTheClassIsNeeded(ChatModelIntegrationTests):
    @pytest.fixture
    def chat_model_class(self):
        return EchoModel

"""The basic tests on ChatOpenAI against a real llama-server. Its tiny model is too weak for tools and recall."""

import pytest
from langchain_openai import ChatOpenAI

from chidu.testing import ChatModelIntegrationTests

BASICS = [
    "test_invoke",
    "test_ainvoke",
    "test_stream",
    "test_astream",
    "test_stream_events_v3",
    "test_astream_events_v3",
    "test_batch",
    "test_usage",
    "test_usage_when_streaming",
    "test_callbacks",
    "test_callbacks_when_streaming",
]


@pytest.mark.filterwarnings("ignore::langchain_core._api.LangChainBetaWarning")
@pytest.mark.parametrize("test", BASICS)
def test_a_real_model_passes(test, llama_server):
    class OnLlama(ChatModelIntegrationTests):
        chat_model_class = ChatOpenAI

        def chat_model_params(self):
            server = {"model": "tiny", "base_url": llama_server, "api_key": "test", "max_retries": 0}
            return server | {"temperature": 0, "max_tokens": 4, "stream_usage": True}

    suite = OnLlama()
    getattr(suite, test)(suite.new_model())

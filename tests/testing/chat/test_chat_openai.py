"""Both suites on the real ChatOpenAI, against the stand-in server."""

import contextlib
import http.client
import json
from urllib.parse import urlsplit

import pytest
from langchain_openai import ChatOpenAI

from chidu.testing import ChatModelIntegrationTests, ChatModelUnitTests


class OnTheStandIn:
    chat_model_class = ChatOpenAI
    supports_json_mode = True

    @pytest.fixture
    def chat_model_params(self, stand_in):
        stand_in.set(chat=True)
        return {"model": "stand-in", "base_url": stand_in.url, "api_key": "any", "stream_usage": True, "max_retries": 0}


class TestUnit(OnTheStandIn, ChatModelUnitTests):
    @pytest.fixture
    def init_from_env_params(self, stand_in):
        return {"OPENAI_API_KEY": "from-env"}, {"base_url": stand_in.url}, {"openai_api_key": "from-env"}


class TestIntegration(OnTheStandIn, ChatModelIntegrationTests):
    pass


def test_the_stand_in_cuts_characters_across_writes(stand_in):
    stand_in.set(chat=True)
    request = {"model": "any", "stream": True, "messages": [{"role": "user", "content": 'Repeat this: "尺🌏"'}]}
    with contextlib.closing(http.client.HTTPConnection(urlsplit(stand_in.url).netloc)) as connection:
        connection.request("POST", "/v1/chat/completions", json.dumps(request))
        writes = list(iter(connection.getresponse().read1, b""))
    assert "尺🌏" in b"".join(writes).decode()
    assert not {"尺", "🌏"} & set("".join(data.decode(errors="replace") for data in writes))

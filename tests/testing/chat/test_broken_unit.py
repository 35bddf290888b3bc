"""Each unit test catches a model with the fault that it is there for."""

import contextlib
import socket

import pytest
from broken import assert_caught, names_of
from chat_models import EVERY_ABILITY, SoundModel
from pydantic import Field, PrivateAttr, SecretStr, field_validator

from chidu.testing import ChatModelUnitTests


class TypeIsAMethod(SoundModel):
    def _llm_type(self):
        return "forgot the property"


class ChecksItsServer(SoundModel):
    def model_post_init(self, context):
        with socket.create_server(("127.0.0.1", 0)) as server, contextlib.suppress(OSError):
            socket.create_connection(server.getsockname()).close()


class IgnoresTheEnvironment(SoundModel):
    api_key: SecretStr | None = None


class RoundsTheTemperature(SoundModel):
    _rounded = field_validator("temperature")(lambda value: round(value))


class HidesItsParams(SoundModel):
    _identifying_params = property(lambda self: {})
    is_lc_serializable = classmethod(lambda cls: False)


class TracesNoStop(SoundModel):
    def _get_ls_params(self, stop=None, **kwargs):
        return super()._get_ls_params(**kwargs)


class DumpsNoTemperature(SoundModel):
    temperature: float = Field(default=1, exclude=True)


class PlainKey(SoundModel):
    api_key: str = ""


class PlainKeyOutOfRepr(SoundModel):
    api_key: str = Field(default="", repr=False)


class DumpsItsHeaders(SoundModel):
    lc_attributes = property(lambda self: {"authorization": self.api_key.get_secret_value()})


class IdentifiedByItsKey(SoundModel):
    _identifying_params = property(lambda self: {"key": self.api_key.get_secret_value()})


class TakesOnlyToolObjects(SoundModel):
    def bind_tools(self, tools, **kwargs):
        return self.bind(tools=[tool.name for tool in tools])


class KnowsOnlyAuto(SoundModel):
    def bind_tools(self, tools, *, tool_choice=None):
        return super().bind_tools(tools, tool_choice={"auto": "auto"}[tool_choice])


class KeepsItsTools(SoundModel):
    _tools: list = PrivateAttr(default_factory=list)

    def bind_tools(self, tools, **kwargs):
        self._tools.extend(tools)
        return self.model_copy()


class IgnoresJsonSchemas(SoundModel):
    def with_structured_output(self, schema, **kwargs):
        return self if isinstance(schema, dict) else super().with_structured_output(schema, **kwargs)


TWINS = {
    "test_init": (TypeIsAMethod, "_llm_type is <bound method"),
    "test_init_opens_no_connection": (ChecksItsServer, r"tried to connect to \[\('127.0.0.1'"),
    "test_init_from_env": (IgnoresTheEnvironment, "with SOUND_API_KEY set, api_key did not"),
    "test_standard_params": (RoundsTheTemperature, "temperature=0.37 became 0"),
    "test_params_are_in_the_cache_key": (HidesItsParams, "temperature=0.37 leaves the cache key"),
    "test_ls_params": (TracesNoStop, "ls_stop is not"),
    "test_serialization_round_trip": (DumpsNoTemperature, "temperature=0.37 came back as 1"),
    "test_secrets_are_not_printed": (PlainKey, "api_key shows in repr, str"),
    "test_secrets_are_not_serialized": (PlainKeyOutOfRepr, "api_key shows in model_dump"),
    "test_secrets_are_not_traced": (IdentifiedByItsKey, "api_key shows in _identifying_params, _get_invocation"),
    "test_bind_tools": (TakesOnlyToolObjects, "'function' object has no attribute 'name'"),
    "test_bind_tool_choice": (KnowsOnlyAuto, "KeyError: 'any'"),
    "test_binding_leaves_the_model_untouched": (KeepsItsTools, "has the tool in _tools"),
    "test_bind_schemas": (IgnoresJsonSchemas, "given a JSON schema, it returned the model itself"),
}


@pytest.mark.filterwarnings("ignore::langchain_core._api.LangChainBetaWarning")
@pytest.mark.parametrize("test", names_of(ChatModelUnitTests))
def test_each_catches_its_broken_twin(test):
    twin, seen = TWINS[test]
    assert_caught(ChatModelUnitTests, test, seen, chat_model_class=twin, **EVERY_ABILITY)


def test_a_secret_in_dumpd_alone_is_caught():
    assert_caught(ChatModelUnitTests, "test_secrets_are_not_serialized", "in dumpd$", chat_model_class=DumpsItsHeaders)


def test_a_failing_constructor_breaks_a_promise():
    settings = {"chat_model_class": SoundModel, "chat_model_params": {"temperature": "warm"}}
    assert_caught(ChatModelUnitTests, "test_init", "ValidationError.*\ntemperature", **settings)


def test_empty_environment_params_do_not_pass():
    settings = {"chat_model_class": SoundModel, "init_from_env_params": ({}, {}, {})}
    assert_caught(ChatModelUnitTests, "test_init_from_env", "names no variable", **settings)

"""Standard tests of a chat model that need no network."""

import os
import socket
import threading
from collections.abc import Callable
from typing import Any, TypedDict
from unittest import mock

from langchain_core.language_models import BaseChatModel
from langchain_core.load import dumpd, load
from langchain_core.runnables import Runnable
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import SecretStr

from chidu.testing.base import expect, promise
from chidu.testing.chat import base
from chidu.testing.chat.base import PERSON_SCHEMA, ChatModelTests, Person, detected, get_weather

_PLANTED = "sk-planted-by-the-standard-tests"


def add(first: int, second: int) -> int:
    """Add two numbers."""
    return first + second


class Book(TypedDict):
    """A book that is mentioned in the text."""

    title: str


def _expect_new_runnable(bound: object, model: BaseChatModel, given: str) -> None:
    expect(isinstance(bound, Runnable), f"given {given}, it returned a {type(bound).__name__}, not a Runnable")
    expect(bound is not model, f"given {given}, it returned the model itself")


class BindingTests(ChatModelTests):
    @promise(
        "bind_tools takes a tool, a function, a pydantic class or an OpenAI tool dict, and returns a new Runnable.",
        fix="Convert each with convert_to_openai_tool, and return self.bind(tools=...).",
        needs="has_tool_calling",
    )
    def test_bind_tools(self, model: BaseChatModel) -> None:
        kinds: dict[str, Any] = {
            "a tool": get_weather,
            "a function": add,
            "a pydantic class": Person,
            "a dict": convert_to_openai_tool(get_weather),
        }
        for kind, tool in kinds.items():
            _expect_new_runnable(model.bind_tools([tool]), model, kind)

    @promise(
        'bind_tools takes "auto", "any" or the name of a tool as tool_choice.',
        fix="Translate each of them into the provider's own form.",
        needs="has_tool_choice",
    )
    def test_bind_tool_choice(self, model: BaseChatModel) -> None:
        for choice in ("auto", "any", get_weather.name):
            _expect_new_runnable(model.bind_tools([get_weather], tool_choice=choice), model, repr(choice))

    @promise(
        "bind_tools leaves the original model without the tools.",
        fix="Return self.bind(tools=...) or a copy, and store nothing on the model.",
        needs="has_tool_calling",
    )
    def test_binding_leaves_the_model_untouched(self, model: BaseChatModel) -> None:
        model.bind_tools([get_weather])
        state = vars(model) | (model.__pydantic_private__ or {})
        holders = [name for name, value in state.items() if get_weather.name in repr(value)]
        expect(not holders, f"the original model now has the tool in {', '.join(holders)}")

    @promise(
        "with_structured_output takes a pydantic class, a TypedDict or a JSON schema, and returns a new Runnable.",
        fix="Convert each with convert_to_json_schema or convert_to_openai_tool.",
        needs="has_structured_output",
    )
    def test_bind_schemas(self, model: BaseChatModel) -> None:
        kinds: dict[str, Any] = {"a pydantic class": Person, "a TypedDict": Book, "a JSON schema": PERSON_SCHEMA}
        for kind, schema in kinds.items():
            bound = model.with_structured_output(schema, **self.setting("structured_output_kwargs"))
            _expect_new_runnable(bound, model, kind)


def _value_of(model: BaseChatModel, argument: str) -> Any:
    value = getattr(model, base.field_name(type(model), argument))
    return value.get_secret_value() if isinstance(value, SecretStr) else value


class ConstructionTests(ChatModelTests):
    standard_params: Any = detected(base.standard_params)
    is_serializable: Any = detected(lambda model_class: model_class.is_lc_serializable())
    init_from_env_params: Any = None
    """The variables to set, the constructor's arguments, and the attributes to expect: three dicts."""

    @promise(
        "The model is a BaseChatModel that names its type.",
        fix="Inherit from BaseChatModel, and make _llm_type a property that returns a name.",
    )
    def test_init(self, model: BaseChatModel) -> None:
        expect(isinstance(model, BaseChatModel), f"{type(model).__name__} is not a BaseChatModel")
        expect(isinstance(model._llm_type, str) and model._llm_type, f"_llm_type is {model._llm_type!r}")

    @promise(
        "Building the model opens no connection.",
        fix="Reach the provider on the first call, not in the constructor or a validator.",
    )
    def test_init_opens_no_connection(self) -> None:
        builder, connect, addresses = threading.current_thread(), socket.socket.connect, []

        def watch(connection: socket.socket, address: Any) -> None:
            # Other threads, such as a trace exporter's, are none of the model's doing.
            if threading.current_thread() is not builder:
                return connect(connection, address)
            addresses.append(address)
            raise ConnectionRefusedError(f"the constructor tried to connect to {address}")

        self.setting("chat_model_params")  # A fixture may start a server and wait for it.
        with mock.patch.object(socket.socket, "connect", watch):
            self.new_model()
        expect(not addresses, f"the constructor tried to connect to {addresses}")

    @promise(
        "The model reads its settings from the environment.",
        fix="Read each variable when the model is built, not at import: Field(default_factory=secret_from_env(...)).",
        needs="init_from_env_params",
    )
    def test_init_from_env(self) -> None:
        variables, arguments, attributes = self.setting("init_from_env_params")
        expect(variables and attributes, "init_from_env_params names no variable, or no attribute to expect")
        with mock.patch.dict(os.environ, variables):
            model = self.setting("chat_model_class")(**arguments)
        # Names only: a wrong value may be a real key.
        wrong = [name for name, value in attributes.items() if _value_of(model, name) != value]
        expect(not wrong, f"with {', '.join(variables)} set, {', '.join(wrong)} did not get the expected value")

    @promise(
        "The standard parameters that the model declares keep the values that they are given.",
        fix="Do not overwrite them in __init__ or a validator. If one is fixed, leave it out of standard_params.",
        needs="standard_params",
    )
    def test_standard_params(self) -> None:
        for name, value in self.setting("standard_params").items():
            kept = _value_of(self.new_model(**{name: value}), name)
            expect(kept == value, f"{name}={value!r} became {kept!r}")

    @promise(
        "Models with different parameters do not share cached replies.",
        fix="Return every parameter that changes the reply from _identifying_params.",
        needs="standard_params",
    )
    def test_params_are_in_the_cache_key(self, model: BaseChatModel) -> None:
        for name, value in self.setting("standard_params").items():
            other = self.new_model(**{name: value})
            expect(
                other._get_llm_string() != model._get_llm_string(), f"{name}={value!r} leaves the cache key as it is"
            )

    @promise(
        "Tracers are told the provider, that this is a chat model, and the call's stop sequences.",
        fix="In _get_ls_params, start from super()._get_ls_params(stop=stop, **kwargs).",
    )
    def test_ls_params(self, model: BaseChatModel) -> None:
        params = model._get_ls_params(stop=["END"])
        expect(params.get("ls_provider"), f"ls_provider is missing from {params}")
        expect(params.get("ls_model_type") == "chat", f"ls_model_type is not 'chat' in {params}")
        expect(params.get("ls_stop") == ["END"], f"ls_stop is not ['END'] in {params}")

    @promise(
        "A model that is dumped and loaded again has the same parameters.",
        fix="Make each parameter a field that the constructor takes, and the class importable from get_lc_namespace.",
        needs="is_serializable",
    )
    def test_serialization_round_trip(self) -> None:
        params = self.setting("standard_params")
        # One at a time: some providers refuse temperature together with top_p.
        for given in [{}, *({name: value} for name, value in params.items())]:
            model = self.new_model(**given)
            secrets = {variable: _value_of(model, name) for name, variable in model.lc_secrets.items()}
            namespaces = [model.lc_id()[0], type(model).__module__.partition(".")[0]]
            loaded = load(dumpd(model), allowed_objects=[type(model)], valid_namespaces=namespaces, secrets_map=secrets)
            for name, value in given.items():
                expect(_value_of(loaded, name) == value, f"{name}={value!r} came back as {_value_of(loaded, name)!r}")
            before, after = dumpd(model)["kwargs"], dumpd(loaded)["kwargs"]
            changed = sorted(name for name in before | after if before.get(name) != after.get(name))
            expect(not changed, f"{', '.join(changed)} came back changed")


class SecretTests(ChatModelTests):
    secret_params: Any = detected(base.secret_params)

    def _expect_hidden(self, views: dict[str, Callable[[BaseChatModel], object]]) -> None:
        # One at a time: a provider may refuse two kinds of credential together.
        for name in self.setting("secret_params"):
            model = self.new_model(**{name: _PLANTED})
            leaks = [label for label, view in views.items() if _PLANTED in str(view(model))]
            expect(not leaks, f"{name} shows in {', '.join(leaks)}")

    @promise("A secret is not in repr or str.", fix="Declare it as pydantic.SecretStr.", needs="secret_params")
    def test_secrets_are_not_printed(self) -> None:
        self._expect_hidden({"repr": repr, "str": str})

    @promise(
        "A secret is not in dumpd or model_dump.",
        fix="Declare it as pydantic.SecretStr, name it in lc_secrets, and keep no plain copy in another field.",
        needs="secret_params",
    )
    def test_secrets_are_not_serialized(self) -> None:
        self._expect_hidden({"dumpd": dumpd, "model_dump": lambda model: model.model_dump()})

    @promise(
        "A secret is not in the parameters that tracers and caches are given.",
        fix="Leave it out of _identifying_params and _get_ls_params.",
        needs="secret_params",
    )
    def test_secrets_are_not_traced(self) -> None:
        self._expect_hidden(
            {
                "_identifying_params": lambda model: model._identifying_params,
                "_get_invocation_params": lambda model: model._get_invocation_params(),
                "_get_ls_params": lambda model: model._get_ls_params(),
            }
        )


class ChatModelUnitTests(BindingTests, SecretTests, ConstructionTests):
    """The standard tests of a chat model that never call it.

    Give `chat_model_class`, and `chat_model_params` if it takes arguments.
    """

"""Building a model: from arguments, from the environment and from its serialised form."""

import os
import socket
import threading
from typing import Any
from unittest import mock

from langchain_core.language_models import BaseChatModel
from langchain_core.load import dumpd, load
from pydantic import SecretStr

from chidu.testing.chat import detecting
from chidu.testing.chat.suite import ChatModelTests, detected
from chidu.testing.promises import expect, promise


def _value_of(model: BaseChatModel, argument: str) -> Any:
    value = getattr(model, detecting.field_name(type(model), argument))
    return value.get_secret_value() if isinstance(value, SecretStr) else value


class ConstructionTests(ChatModelTests):
    standard_params: Any = detected(detecting.standard_params)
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

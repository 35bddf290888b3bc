"""What a chat model's class shows about its abilities: the defaults of the flags."""

import inspect
import re
from typing import Any

from langchain_core.language_models import BaseChatModel

ModelClass = type[BaseChatModel]

# Unusual values, so that none is a default already.
_STANDARD_PARAMS = {"temperature": 0.37, "top_p": 0.83, "max_tokens": 173}
_SECRET_NAME = re.compile(r"(api_?key|secret|secret_key|password|(^|api_|auth_|access_|session_|bearer_)token)$")


def overrides(model_class: ModelClass, *methods: str) -> bool:
    return any(getattr(model_class, name, None) is not getattr(BaseChatModel, name, None) for name in methods)


def streams(model_class: ModelClass) -> bool:
    return overrides(model_class, "_stream", "_stream_chat_model_events")


def streams_async(model_class: ModelClass) -> bool:
    return overrides(model_class, "_astream", "_astream_chat_model_events")


def takes_tool_choice(model_class: ModelClass) -> bool:
    return "tool_choice" in inspect.signature(model_class.bind_tools).parameters


def field_name(model_class: ModelClass, argument: str) -> str:
    """The field that a constructor argument fills, which may be its alias."""
    fields = getattr(model_class, "model_fields", {})
    return next((name for name, field in fields.items() if field.alias == argument), argument)


def standard_params(model_class: ModelClass) -> dict[str, Any]:
    fields = model_class.model_fields
    return {name: value for name, value in _STANDARD_PARAMS.items() if field_name(model_class, name) in fields}


def secret_params(model_class: ModelClass) -> list[str]:
    """By name as well as by type: a key declared as a plain `str` is the one that leaks."""
    return [
        field.alias or name
        for name, field in model_class.model_fields.items()
        if "SecretStr" in str(field.annotation) or (_SECRET_NAME.search(name) and "str" in str(field.annotation))
    ]

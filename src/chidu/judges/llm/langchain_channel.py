"""A LangChain chat model as the judge's model, known by its shape so that LangChain need not be imported."""

import asyncio
import contextvars
import re
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, SecretStr

from chidu.core.loops import DaemonThreads
from chidu.core.secrets import SOUNDS_SECRET
from chidu.judges.llm.dialect import Dialect
from chidu.judges.llm.exchange import Prompt, Reply, RequestError, Tokens

_OPERATIONAL = re.compile("timeout|retries|verbose|callbacks|cache|tags|metadata|profile|stream|client|proxy")
_ROOM_FIELDS = ("max_tokens", "max_output_tokens", "num_predict")
_CUT_SHORT = ("length", "max_tokens")
_DEEPEST_WRAPPER = 6
_threads = DaemonThreads()


class LangChainChannel:
    # Providers differ in how they take a schema, and plain text is checked just as strictly.
    dialect = Dialect(mode="text")

    def __init__(self, model: Any) -> None:
        self._model = model
        self.secrets = list(_secrets(model))

    async def open(self) -> None:
        pass

    async def close(self) -> None:
        pass

    async def send(self, prompt: Prompt, dialect: Dialect, room: int) -> Reply:
        # On a thread: the model's async client may be bound to another loop.
        call = _threads.submit(
            contextvars.copy_context().run, self._tuned(dialect, room).invoke, prompt.messages(dialect)
        )
        try:
            message = await asyncio.wrap_future(call)
        except Exception as error:
            raise _as_request_error(error) from None
        details, usage = getattr(message, "response_metadata", {}), getattr(message, "usage_metadata", None)
        finish = str(details.get("finish_reason") or details.get("stop_reason") or details.get("done_reason")).lower()
        cached = usage and usage.get("input_token_details", {}).get("cache_read")
        tokens = Tokens(usage["input_tokens"], usage["output_tokens"], cached or 0) if usage else None
        return Reply(str(getattr(message, "text", message)), "length" if finish in _CUT_SHORT else finish, tokens)

    def _tuned(self, dialect: Dialect, room: int) -> Any:
        """A copy at temperature 0 and with room for the reply. What the user has set stands."""
        fields = type(self._model).model_fields if isinstance(self._model, BaseModel) else {}
        wanted = {"temperature": 0} if dialect.temperature else {}
        wanted |= dict.fromkeys(_ROOM_FIELDS, room) if dialect.room_field else {}
        changes = {
            name: it for name, it in wanted.items() if name in fields and name not in self._model.model_fields_set
        }
        return self._model.model_copy(update=changes) if changes else self._model


def name_of(model: Any) -> str:
    inner = getattr(model, "bound", model)
    named = getattr(inner, "model_name", None) or getattr(inner, "model", None)
    return f"langchain/{named if isinstance(named, str) else type(inner).__name__}"


def settings_of(value: Any, depth: int = 0) -> object:
    """Whatever may shape the model's replies, as JSON, without its secrets."""
    if value is None or isinstance(value, str | int | float):
        return value
    kind = f"{type(value).__module__}.{type(value).__qualname__}"
    if depth > _DEEPEST_WRAPPER:
        return kind
    if isinstance(value, list | tuple):
        return [settings_of(item, depth + 1) for item in value]
    fields = value if isinstance(value, dict) else vars(value) if hasattr(value, "invoke") else {}
    return [
        kind,
        {
            str(name): settings_of(item, depth + 1)
            for name, item in fields.items()
            if item is not None and not SOUNDS_SECRET.search(str(name)) and not _OPERATIONAL.search(str(name))
        },
    ]


def _secrets(model: Any, depth: int = 0) -> Iterator[str]:
    for name, value in (model if isinstance(model, dict) else getattr(model, "__dict__", {})).items():
        if isinstance(value, SecretStr):
            yield value.get_secret_value()
        elif isinstance(value, str) and SOUNDS_SECRET.search(str(name)):
            yield value
        elif (isinstance(value, dict) or hasattr(value, "invoke")) and depth < _DEEPEST_WRAPPER:
            yield from _secrets(value, depth + 1)


def _as_request_error(error: Exception) -> RequestError:
    response = getattr(error, "response", None)
    status = getattr(error, "status_code", None) or getattr(response, "status_code", None)
    if isinstance(status, int):
        body = getattr(error, "body", None) or str(error)
        return RequestError.from_http(status, body, getattr(response, "headers", {}))
    unreached = any(re.search("Connect|Timeout", kind.__name__) for kind in type(error).__mro__)
    return RequestError(None if unreached else 500, f"{type(error).__name__}: {error}")

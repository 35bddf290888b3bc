"""Send one prompt to a model, over an OpenAI-compatible API or through a LangChain chat model."""

import asyncio
import contextvars
import json
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, JsonValue, SecretStr
from pydantic_core import to_json

from chidu.errors import JudgeUnavailableError
from chidu.i18n import Phrase
from chidu.judges.llm.messages import Dialect, Prompt, Reply, RequestError
from chidu.judges.llm.settings import JudgeEndpoint
from chidu.judges.llm.usage import completion_tokens, langchain_tokens
from chidu.utils.http import json_session
from chidu.utils.secrets import SOUNDS_SECRET
from chidu.utils.threads import DaemonThreads

if TYPE_CHECKING:
    import aiohttp


_NEEDS_A_KEY = Phrase(
    "The judge {model} at {url} needs a key. {advice} The judges `local` and `rules` need none. "
    "If you meant an aligned judge, this store lacks it: name the file that `chidu judge export` writes.",
    "评判器 {model}（{url}）需要密钥。{advice}`local` 和 `rules` 评判器不需要密钥。"
    "如果你指的是对齐过的评判器，当前存储中没有它：请改用 `chidu judge export` 写出的文件。",
)
_NOT_A_COMPLETION = 502

_OPERATIONAL = re.compile("timeout|retries|verbose|callbacks|cache|tags|metadata|profile|stream|client|proxy")
_MAX_TOKENS_FIELDS = ("max_tokens", "max_output_tokens", "num_predict")
_CUT_SHORT = ("length", "max_tokens")
_RATE_LIMITED = re.compile(r"\b429\b|RESOURCE_EXHAUSTED|ThrottlingException")
_DEEPEST_WRAPPER = 6
_threads = DaemonThreads()


class HttpTransport:
    def __init__(self, endpoint: JudgeEndpoint, extra_body: dict[str, JsonValue]) -> None:
        self._endpoint, self._extra_body = endpoint, extra_body
        self.dialect, self.secrets = endpoint.dialect, endpoint.secrets
        self._session: aiohttp.ClientSession | None = None

    async def open(self) -> None:
        if self._endpoint.lacks_a_key:
            at = self._endpoint
            raise JudgeUnavailableError(_NEEDS_A_KEY.fill(model=at.model, url=at.base_url, advice=at.key_advice))

    async def close(self) -> None:
        if self._session:
            await self._session.close()
            self._session = None

    async def send(self, prompt: Prompt, dialect: Dialect, max_tokens: int) -> Reply:
        self._session = self._session or session_for(self._endpoint)
        content, kind = await post(
            self._session, self._endpoint, "chat/completions", self._body(prompt, dialect, max_tokens)
        )
        return _read(content, streamed=kind == "text/event-stream")

    def _body(self, prompt: Prompt, dialect: Dialect, max_tokens: int) -> dict[str, Any]:
        body: dict[str, Any] = {"model": self._endpoint.model, "messages": prompt.messages(dialect), **dialect.extras}
        if dialect.temperature:
            body["temperature"] = 0
        if dialect.max_tokens_field and not {"max_tokens", "max_completion_tokens"} & self._extra_body.keys():
            body[dialect.max_tokens_field] = max_tokens
        if dialect.mode == "schema":
            schema = {"name": prompt.kind, "strict": True, "schema": prompt.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        elif dialect.mode == "json":
            body["response_format"] = {"type": "json_object"}
        if dialect.stream or self._extra_body.get("stream"):
            body |= {"stream": True, "stream_options": {"include_usage": True}}
        return {name: value for name, value in (body | self._extra_body).items() if value is not None}


async def post(session: "aiohttp.ClientSession", endpoint: JudgeEndpoint, path: str, body: object) -> tuple[bytes, str]:
    """POST a JSON body, and return the reply and its content type. Raises `RequestError`."""
    import aiohttp

    url, query = f"{endpoint.base_url}/{path}", endpoint.query
    try:
        # A redirect is not followed, since the headers may hold a key.
        async with session.post(url, data=to_json(body), params=query, allow_redirects=False) as reply:
            content = await reply.read()
    except aiohttp.ClientResponseError as error:  # Its own text would show a proxy's password.
        raise RequestError(None, error.message) from None
    except (aiohttp.ClientError, TimeoutError) as error:
        raise RequestError(None, str(error) or type(error).__name__) from None
    if not 200 <= reply.status < 300:
        raise RequestError.from_http(reply.status, _parsed(content), reply.headers)
    return content, reply.content_type


def session_for(endpoint: JudgeEndpoint) -> "aiohttp.ClientSession":
    key = {"authorization": f"Bearer {endpoint.key}"} if endpoint.key else {}
    return json_session(endpoint.base_url, {**key, **endpoint.headers})


def _parsed(content: bytes) -> Any:
    try:
        return json.loads(content)
    except (ValueError, RecursionError):
        return content.decode(errors="replace")


def _read(content: bytes, streamed: bool) -> Reply:
    """Parse a chat completion. One that was not streamed is read as a stream of one event."""
    events = [line[5:].strip() for line in content.splitlines() if line.startswith(b"data:")] if streamed else [content]
    text, finish_reason, tokens, refusal, from_ollama = "", None, None, None, False
    for event in (_parsed(it) for it in events if it != b"[DONE]"):
        try:
            choices = event["choices"][:1] if streamed else [event["choices"][0]]
            for choice in choices:
                said = choice.get("delta", {}) if streamed else choice["message"]
                text, refusal = text + _text(said.get("content")), said.get("refusal") or refusal
                finish_reason = choice.get("finish_reason") or finish_reason
            tokens = completion_tokens(event.get("usage")) or tokens
            from_ollama |= event.get("system_fingerprint") == "fp_ollama"
        except (LookupError, TypeError, AttributeError):
            error = RequestError.from_http(_NOT_A_COMPLETION, event, {})  # Gateways send their errors under a 200.
            error.message = f"the reply is no chat completion: {error.message}"
            raise error from None
    return Reply(text, finish_reason, tokens, refusal, from_ollama)


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") == "text")
    return content if isinstance(content, str) else ""


class LangChainTransport:
    # Providers differ in how they take a schema, and plain text is checked just as strictly.
    dialect = Dialect(mode="text")

    def __init__(self, model: Any) -> None:
        self._model = model
        self.secrets = list(_secrets(model))

    async def open(self) -> None:
        pass

    async def close(self) -> None:
        pass

    async def send(self, prompt: Prompt, dialect: Dialect, max_tokens: int) -> Reply:
        # On a thread: the model's async client may be bound to another loop.
        call = _threads.submit(
            contextvars.copy_context().run, self._tuned(dialect, max_tokens).invoke, prompt.messages(dialect)
        )
        try:
            message = await asyncio.wrap_future(call)
        except Exception as error:
            raise _as_request_error(error) from None
        details, usage = getattr(message, "response_metadata", {}), getattr(message, "usage_metadata", None)
        finish = str(details.get("finish_reason") or details.get("stop_reason") or details.get("done_reason")).lower()
        text, finish = str(getattr(message, "text", message)), "length" if finish in _CUT_SHORT else finish
        return Reply(text, finish, langchain_tokens(usage), None, details.get("system_fingerprint") == "fp_ollama")

    def _tuned(self, dialect: Dialect, max_tokens: int) -> Any:
        """Copy the model with temperature 0 and a token limit for the reply, unless the user has set those."""
        fields = type(self._model).model_fields if isinstance(self._model, BaseModel) else {}
        wanted = {"temperature": 0} if dialect.temperature else {}
        wanted |= dict.fromkeys(_MAX_TOKENS_FIELDS, max_tokens) if dialect.max_tokens_field else {}
        changes = {
            name: it for name, it in wanted.items() if name in fields and name not in self._model.model_fields_set
        }
        return self._model.model_copy(update=changes) if changes else self._model


def chat_model_name(model: Any) -> str:
    inner = getattr(model, "bound", model)
    named = getattr(inner, "model_name", None) or getattr(inner, "model", None)
    return f"langchain/{named if isinstance(named, str) else type(inner).__name__}"


def chat_model_settings(value: Any, depth: int = 0) -> object:
    """Whatever may shape the model's replies, as JSON, without its secrets."""
    if value is None or isinstance(value, str | int | float):
        return value
    kind = f"{type(value).__module__}.{type(value).__qualname__}"
    if depth > _DEEPEST_WRAPPER:
        return kind
    if isinstance(value, list | tuple):
        return [chat_model_settings(item, depth + 1) for item in value]
    fields = value if isinstance(value, dict) else vars(value) if hasattr(value, "invoke") else {}
    return [
        kind,
        {
            str(name): chat_model_settings(item, depth + 1)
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
    if status is None and _RATE_LIMITED.search(str(error)):  # Google's and Amazon's clients give only text.
        status = 429
    if isinstance(status, int):
        body = getattr(error, "body", None) or str(error)
        return RequestError.from_http(status, body, getattr(response, "headers", None) or {})
    unreached = any(re.search("Connect|Timeout", kind.__name__) for kind in type(error).__mro__)
    return RequestError(None if unreached else 500, f"{type(error).__name__}: {error}")

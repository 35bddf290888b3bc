"""OpenAI-style chat completions over HTTP."""

import json
from typing import TYPE_CHECKING, Any

from pydantic import JsonValue
from pydantic_core import to_json

from chidu.core.errors import JudgeUnavailableError
from chidu.core.http import json_session
from chidu.judges.llm.dialect import Dialect
from chidu.judges.llm.exchange import Prompt, Reply, RequestError, Tokens
from chidu.judges.llm.providers import Endpoint

if TYPE_CHECKING:
    import aiohttp

_NOT_A_COMPLETION = 502


class HttpChannel:
    def __init__(self, endpoint: Endpoint, extra_body: dict[str, JsonValue]) -> None:
        self._endpoint, self._extra_body = endpoint, extra_body
        self.dialect, self.secrets = endpoint.dialect, endpoint.secrets
        self._session: aiohttp.ClientSession | None = None

    async def open(self) -> None:
        if self._endpoint.lacks_a_key:
            raise JudgeUnavailableError(
                f"The judge {self._endpoint.model} at {self._endpoint.base_url} needs a key. "
                f"{self._endpoint.key_advice} The judges `local` and `rules` need none."
            )

    async def close(self) -> None:
        if self._session:
            await self._session.close()
            self._session = None

    async def send(self, prompt: Prompt, dialect: Dialect, room: int) -> Reply:
        self._session = self._session or session_for(self._endpoint)
        content, kind = await post(self._session, self._endpoint, "chat/completions", self._body(prompt, dialect, room))
        return _read(content, streamed=kind == "text/event-stream")

    def _body(self, prompt: Prompt, dialect: Dialect, room: int) -> dict[str, Any]:
        body: dict[str, Any] = {"model": self._endpoint.model, "messages": prompt.messages(dialect), **dialect.extras}
        if dialect.temperature:
            body["temperature"] = 0
        if dialect.room_field and not {"max_tokens", "max_completion_tokens"} & self._extra_body.keys():
            body[dialect.room_field] = room
        if dialect.mode == "schema":
            schema = {"name": prompt.kind, "strict": True, "schema": prompt.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        elif dialect.mode == "json":
            body["response_format"] = {"type": "json_object"}
        if dialect.stream or self._extra_body.get("stream"):
            body |= {"stream": True, "stream_options": {"include_usage": True}}
        return {name: value for name, value in (body | self._extra_body).items() if value is not None}


async def post(session: "aiohttp.ClientSession", endpoint: Endpoint, path: str, body: object) -> tuple[bytes, str]:
    """The reply and its content type, or `RequestError`."""
    import aiohttp

    url, query = f"{endpoint.base_url}/{path}", endpoint.query
    try:
        # A redirect is not followed, since the headers may hold a key.
        async with session.post(url, data=to_json(body), params=query, allow_redirects=False) as reply:
            content = await reply.read()
    except aiohttp.ClientResponseError as error:  # Its own text would show a proxy's password.
        raise RequestError(None, error.message) from None
    except aiohttp.ClientError as error:
        raise RequestError(None, str(error) or type(error).__name__) from None
    if not 200 <= reply.status < 300:
        raise RequestError.from_http(reply.status, _parsed(content), reply.headers)
    return content, reply.content_type


def session_for(endpoint: Endpoint) -> "aiohttp.ClientSession":
    key = {"authorization": f"Bearer {endpoint.key}"} if endpoint.key else {}
    return json_session(endpoint.base_url, {**key, **endpoint.headers})


def _parsed(content: bytes) -> Any:
    try:
        return json.loads(content)
    except (ValueError, RecursionError):
        return content.decode(errors="replace")


def _read(content: bytes, streamed: bool) -> Reply:
    """A whole completion reads as a stream of one event."""
    events = [line[5:].strip() for line in content.splitlines() if line.startswith(b"data:")] if streamed else [content]
    text, finish_reason, tokens, refusal = "", None, None, None
    for event in (_parsed(it) for it in events if it != b"[DONE]"):
        try:
            choices = event["choices"][:1] if streamed else [event["choices"][0]]
            for choice in choices:
                said = choice.get("delta", {}) if streamed else choice["message"]
                text, refusal = text + _text(said.get("content")), said.get("refusal") or refusal
                finish_reason = choice.get("finish_reason") or finish_reason
            tokens = _tokens(event) or tokens
        except (LookupError, TypeError, AttributeError):
            error = RequestError.from_http(_NOT_A_COMPLETION, event, {})  # Gateways send their errors under a 200.
            error.message = f"the reply is no chat completion: {error.message}"
            raise error from None
    return Reply(text, finish_reason, tokens, refusal)


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") == "text")
    return content if isinstance(content, str) else ""


def _tokens(body: dict[str, Any]) -> Tokens | None:
    usage = body.get("usage") or {}
    read, written = usage.get("prompt_tokens"), usage.get("completion_tokens")
    if not isinstance(read, int) or not isinstance(written, int) or read <= 0:
        return None
    cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or usage.get("prompt_cache_hit_tokens")
    return Tokens(read, written, min(cached, read) if isinstance(cached, int) else 0)

"""Chat completions over HTTP, through the OpenAI SDK's raw `post`: its typed layer costs more than all the rest."""

import asyncio
import json
import os
from typing import TYPE_CHECKING, Any

from pydantic import JsonValue

from chidu.core.errors import JudgeUnavailableError
from chidu.judges.llm.dialect import Dialect
from chidu.judges.llm.exchange import Prompt, Reply, RequestError, Tokens
from chidu.judges.llm.providers import Endpoint

if TYPE_CHECKING:
    import openai

_PATH = "/chat/completions"
_CONNECT_SECONDS = 10
_NOT_A_COMPLETION = 502


class OpenAIChannel:
    def __init__(self, endpoint: Endpoint, extra_body: dict[str, JsonValue]) -> None:
        self._endpoint, self._extra_body = endpoint, extra_body
        self.dialect, self.secrets = endpoint.dialect, endpoint.secrets
        self._client: openai.AsyncOpenAI | None = None
        self._connecting = asyncio.Lock()

    async def open(self) -> None:
        if self._endpoint.lacks_a_key:
            raise JudgeUnavailableError(
                f"The judge {self._endpoint.model} at {self._endpoint.base_url} needs a key. "
                f"{self._endpoint.key_advice} The judges `local` and `rules` need none."
            )

    async def close(self) -> None:
        if self._client:
            await self._client.close()
            self._client = None

    async def send(self, prompt: Prompt, dialect: Dialect, room: int) -> Reply:
        client = self._client or await self._connect()
        import openai

        body = self._body(prompt, dialect, room)
        try:
            if body.get("stream"):
                return await _streamed(client, body)
            return _reply(await client.post(_PATH, cast_to=bytes, content=json.dumps(body).encode()))
        except openai.APIStatusError as error:
            raise RequestError.from_http(error.status_code, error.body, error.response.headers) from None
        except openai.APIConnectionError as error:
            raise RequestError(None, str(error.__cause__ or "") or error.message) from None
        except openai.APIError as error:  # Sent inside a stream.
            raise RequestError.from_http(_NOT_A_COMPLETION, error.body or error.message, {}) from None

    async def _connect(self) -> "openai.AsyncOpenAI":
        # On first need and off the loop: the SDK takes a second to import, which a run from the cache is spared.
        async with self._connecting:
            self._client = self._client or await asyncio.to_thread(_client_for, self._endpoint)
        return self._client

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


def _client_for(endpoint: Endpoint) -> "openai.AsyncOpenAI":
    import openai

    # The SDK would describe this machine to every endpoint, and send it what the environment holds for OpenAI.
    unsent = [f"X-Stainless-{name}" for name in ("OS", "Arch", "Runtime", "Runtime-Version")]
    if endpoint.provider != "openai":
        custom = [line.partition(":")[0].strip() for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()]
        unsent += ["OpenAI-Organization", "OpenAI-Project", *filter(None, custom)]
    key = endpoint.key or "none"
    headers: dict[str, Any] = dict.fromkeys(unsent, openai.omit) | {"Authorization": f"Bearer {key}"}
    given = {name.lower() for name in endpoint.headers}
    return openai.AsyncOpenAI(
        api_key=key,
        base_url=endpoint.base_url,
        default_headers={name: it for name, it in headers.items() if name.lower() not in given} | {**endpoint.headers},
        default_query=endpoint.query,
        max_retries=0,
        timeout=openai.Timeout(None, connect=_CONNECT_SECONDS),
        http_client=openai.DefaultAioHttpClient(follow_redirects=False),
    )


def _reply(content: bytes) -> Reply:
    body: Any = content[:200].decode(errors="replace")
    try:
        body = json.loads(content)
        choice = body["choices"][0]
        message = choice["message"]
        return Reply(_text(message.get("content")), choice.get("finish_reason"), _tokens(body), message.get("refusal"))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        error = RequestError.from_http(_NOT_A_COMPLETION, body, {})  # Gateways send their errors under a 200.
        error.message = f"the reply is no chat completion: {error.message}"
        raise error from None


async def _streamed(client: "openai.AsyncOpenAI", body: dict[str, Any]) -> Reply:
    import openai

    pieces, finish_reason, tokens = [], None, None
    stream: Any = await client.post(
        _PATH, cast_to=object, body=body, stream=True, stream_cls=openai.AsyncStream[object]
    )
    async with stream:
        async for event in stream:
            tokens = _tokens(event) or tokens
            for choice in (event.get("choices") or [])[:1]:
                pieces.append(_text((choice.get("delta") or {}).get("content")))
                finish_reason = choice.get("finish_reason") or finish_reason
    return Reply("".join(pieces), finish_reason, tokens)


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

"""Just enough HTTP to answer chat completions, cheaply, so that a benchmark measures the client."""

import asyncio
import contextlib
import dataclasses
import json
import random
import re
import ssl
import time
from collections import Counter
from urllib.parse import urlsplit

from stand_in.chat_wire import chat_response, write_stream
from stand_in.faults import ENDINGS, ERRORS, SPOILERS, error
from stand_in.quirks import PROVIDERS, REFUSALS
from stand_in.verdicts import reply_to

_THINKING_TOKENS = 1500
_WINDOW_TOKENS = 2048

Response = tuple[int, dict | str | list[bytes]]
"""A status with JSON, an event stream, or an event stream cut into writes."""


_IS_FROM_CHIDU = re.compile("Reply with one JSON object only|只输出一个 JSON 对象")


@dataclasses.dataclass
class Settings:
    latency: float = 0
    faults: dict[str, float] = dataclasses.field(default_factory=dict)
    script: list[str | None] = dataclasses.field(default_factory=list)
    """The faults of the next requests, in order; None for a good reply."""
    only: str = ""
    quirks: list[str] = dataclasses.field(default_factory=list)
    provider: str | None = None
    retry_after: float = 2
    key: str | None = None
    model: str | None = None
    seed: int = 0
    record: bool = False
    """Keep every request for /stats."""
    chat: bool = False
    """Play a chat model, not the judge."""


class StandIn:
    def __init__(self, settings: Settings) -> None:
        self._reset(settings)

    def _reset(self, settings: Settings) -> None:
        self.settings, self._random = settings, random.Random(settings.seed)
        self._quirks = [*settings.quirks, *PROVIDERS.get(settings.provider or "", [])]
        self._turn = asyncio.Lock() if "one-at-a-time" in self._quirks else contextlib.nullcontext()
        self._counts: Counter[str] = Counter()
        self._log: list[dict] = []
        self._answered: set[int] = set()

    async def talk(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(ConnectionError, asyncio.IncompleteReadError):
            while True:
                first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1").strip().split("\r\n")
                headers = {name.lower(): it.strip() for name, _, it in (line.partition(":") for line in lines)}
                body = await reader.readexactly(int(headers.get("content-length", 0)))
                status, reply = await self._route(first.split()[1], headers, body)
                if isinstance(reply, list):
                    await write_stream(writer, reply)
                    continue
                text = (reply if isinstance(reply, str) else json.dumps(reply)).encode()
                kind = "text/event-stream" if isinstance(reply, str) else "application/json"
                wait = f"Retry-After: {self.settings.retry_after:g}\r\n" if status == 429 else ""
                head = f"HTTP/1.1 {status} -\r\nContent-Type: {kind}\r\n{wait}Content-Length: {len(text)}\r\n\r\n"
                writer.write(head.encode() + text)

    async def _route(self, target: str, headers: dict[str, str], body: bytes) -> Response:
        try:
            match urlsplit(target).path:
                case "/v1/chat/completions":
                    return await self._chat(target, headers, json.loads(body))
                case "/stats":
                    return 200, {"requests": 0, "answered": 0, **self._counts, "log": self._log}
                case "/control":
                    self._reset(Settings(**json.loads(body)))
                    return 200, {}
        except (ValueError, LookupError, TypeError) as problem:
            return error(400, f"The stand-in cannot read this request: {problem!r}")
        return error(404, "There is no such path.")

    async def _chat(self, target: str, headers: dict[str, str], request: dict) -> Response:
        settings, counts = self.settings, self._counts
        counts["requests"] += 1
        if settings.record:
            self._log.append({"time": time.monotonic(), "target": target, "headers": headers, "body": request})
        if refusal := self._refusal(headers, request):
            counts["refused"] += 1
            return refusal
        if settings.chat and not _IS_FROM_CHIDU.search(str(request["messages"])):
            counts["answered"] += 1
            return 200, chat_response(request)
        prompt = "\n".join(str(message["content"]) for message in request["messages"])
        fault = self._fault(prompt)
        counts[f"fault {fault}"] += 1
        if fault in ERRORS:
            return ERRORS[fault]
        if fault in ("hang", "disconnect"):
            await asyncio.sleep(3600 * (fault == "hang"))
            raise ConnectionError
        schema = (request.get("response_format") or {}).get("json_schema", {}).get("schema")
        counts["prompt_characters"] += len(prompt) + len(json.dumps(schema, separators=(",", ":")) if schema else "")
        counts["answered"] += 1
        counts["answered_twice"] += hash(prompt) in self._answered
        self._answered.add(hash(prompt))
        counts["in_flight"] += 1
        counts["most_in_flight"] = max(counts["most_in_flight"], counts["in_flight"])
        async with self._turn:
            due = time.monotonic() + settings.latency
            completion = self._completion(request, prompt, fault)
            await asyncio.sleep(due - time.monotonic())
        counts["in_flight"] -= 1
        return 200, _as_events(completion) if request.get("stream") else completion

    def _refusal(self, headers: dict[str, str], request: dict) -> tuple[int, dict] | None:
        key = headers.get("authorization", "").removeprefix("Bearer ")
        if self.settings.key not in (None, key):
            return error(401, f"Incorrect API key provided: {key}.", "invalid_api_key")
        if self.settings.model not in (None, request["model"]):
            return error(404, f"The model `{request['model']}` does not exist.", "model_not_found")
        applying = (REFUSALS[quirk] for quirk in self._quirks if quirk in REFUSALS)
        return next((refusal for applies, refusal in applying if applies(request)), None)

    def _fault(self, prompt: str) -> str | None:
        if self.settings.only not in prompt:
            return None
        if self.settings.script:
            return self.settings.script.pop(0)
        draw = self._random.random()
        for name, share in self.settings.faults.items():
            if (draw := draw - share) < 0:
                return name
        return None

    def _completion(self, request: dict, prompt: str, fault: str | None) -> dict:
        verdict = reply_to(prompt)
        text = SPOILERS[fault](verdict) if fault in SPOILERS else json.dumps(verdict, ensure_ascii=False)
        finish, thought = "stop", _THINKING_TOKENS * ("thinks-at-length" in self._quirks)
        room = request.get("max_tokens") or request.get("max_completion_tokens")
        if fault in ENDINGS:
            text, finish = text[: len(text) // 2], ENDINGS[fault]
        elif room and thought + _tokens(text) > room:
            text, finish, thought = text[: max(room - thought, 0)], "length", min(thought, room)
        read = min(_tokens(prompt), _WINDOW_TOKENS) if "window-2048" in self._quirks else _tokens(prompt)
        written, cached = thought + _tokens(text), read // 2 * ("prefix-cache" in self._quirks)
        self._counts.update(input_tokens=read, output_tokens=written, cached_tokens=cached)
        usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
        return {
            "id": "stand-in",
            "object": "chat.completion",
            "created": 0,
            "model": request["model"],
            "choices": [{"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": finish}],
            "usage": None
            if "no-usage" in self._quirks
            else usage | {"prompt_tokens_details": {"cached_tokens": cached}},
        }


def _tokens(text: str) -> int:
    return len(text.encode(errors="replace")) // 4


def _as_events(completion: dict) -> str:
    choice = completion["choices"][0]
    text, base = choice["message"]["content"], completion | {"object": "chat.completion.chunk", "usage": None}
    deltas = [{"role": "assistant"}, *({"content": text[start : start + 9]} for start in range(0, len(text), 9))]
    events = [base | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
    events.append(base | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]})
    events.append(base | {"choices": [], "usage": completion["usage"]})
    return "".join(f"data: {json.dumps(event)}\n\n" for event in events) + "data: [DONE]\n\n"


async def serve(port: int, settings: Settings, certificate: str | None) -> None:
    secure = None
    if certificate:
        (secure := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(certificate)
    server = await asyncio.start_server(StandIn(settings).talk, "127.0.0.1", port, backlog=2048, ssl=secure)
    print(f"{'https' if secure else 'http'}://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1", flush=True)
    await server.serve_forever()

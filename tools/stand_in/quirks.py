"""What some endpoints always refuse."""

from collections.abc import Callable

from stand_in.faults import Error, error


def _format(request: dict) -> str | None:
    return (request.get("response_format") or {}).get("type")


def _says_json(request: dict) -> bool:
    return any("json" in str(message["content"]).lower() for message in request["messages"])


_PLAIN_FIELDS = {"model", "messages", "temperature", "max_tokens", "stream"}
REFUSALS: dict[str, tuple[Callable[[dict], object], Error]] = {
    "no-schema": (
        lambda request: _format(request) == "json_schema",
        error(400, "This response_format type is unavailable now.", "invalid_request_error"),
    ),
    "no-json": (_format, error(400, "response_format is not supported by this model.")),
    "json-word": (
        lambda request: _format(request) == "json_object" and not _says_json(request),
        error(400, "'messages' must contain the word 'json' in some form."),
    ),
    "no-temperature": (
        lambda request: request.get("temperature", 1) != 1,
        error(400, "Only the default (1) value is supported.", "unsupported_value", "temperature"),
    ),
    "no-max-tokens": (
        lambda request: "max_tokens" in request,
        error(400, "Not supported. Use 'max_completion_tokens' instead.", "unsupported_parameter", "max_tokens"),
    ),
    "no-n": (lambda request: request.get("n", 1) > 1, error(400, "Only n = 1 is supported.")),
    "no-logprobs": (lambda request: request.get("logprobs"), error(400, "logprobs is not supported.")),
    "no-system": (
        lambda request: request["messages"][0]["role"] == "system",
        error(400, "System role not supported."),
    ),
    "thinking-off": (
        lambda request: request.get("enable_thinking") is not False and not request.get("stream"),
        error(400, "parameter.enable_thinking must be set to false for non-streaming calls", "invalid_parameter_error"),
    ),
    "thinking-only": (
        lambda request: request.get("enable_thinking") is False,
        error(400, "The value of the enable_thinking parameter is restricted to True.", "invalid_parameter_error"),
    ),
    "stream-only": (
        lambda request: not request.get("stream"),
        error(
            400, "This model only support stream mode, please enable the stream parameter.", "invalid_parameter_error"
        ),
    ),
    "plain-only": (lambda request: request.keys() - _PLAIN_FIELDS, error(422, "Invalid request.")),
}
HABITS = ["one-at-a-time", "no-usage", "thinks-at-length", "window-2048", "prefix-cache"]
"""Quirks that refuse nothing. The server acts them out."""

QUIRKS = [*REFUSALS, *HABITS]
PROVIDERS = {
    "openai": ["json-word", "no-temperature", "no-max-tokens", "thinks-at-length", "prefix-cache"],
    "dashscope": ["json-word", "no-schema", "thinking-off", "prefix-cache"],
    "deepseek": ["json-word", "no-schema", "no-n", "prefix-cache"],
    "ollama": ["one-at-a-time", "window-2048"],
    "vllm": [],
    "llama.cpp": ["prefix-cache"],
}

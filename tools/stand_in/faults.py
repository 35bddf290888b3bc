"""Ways for one request to go wrong: errors as providers word them, and replies spoilt as models spoil them."""

import json
from collections.abc import Callable

Error = tuple[int, dict]


def error(status: int, message: str, code: str | None = None, param: str | None = None) -> Error:
    return status, {"error": {"message": message, "code": code, "param": param}}


ERRORS = {
    "429": error(429, "Rate limit reached.", "rate_limit_exceeded"),
    "500": error(500, "The server had an error."),
    "503": error(503, "The model is overloaded."),
    "400": error(400, "Bad request."),
    "token-quota": error(429, "Allocated quota exceeded, please increase your quota limit.", "insufficient_quota"),
    "no-quota": error(429, "You exceeded your current quota, please check your plan.", "insufficient_quota"),
    "free-quota-spent": error(429, "Free allocated quota exceeded.", "insufficient_quota"),
    "arrearage": error(400, "Access denied, please make sure your account is in good standing.", "Arrearage"),
    "no-balance": error(402, "Insufficient Balance"),
    "moderated": error(400, "Input data may contain inappropriate content.", "data_inspection_failed"),
    "too-long": error(400, "This model's maximum context length is 8192 tokens.", "context_length_exceeded"),
    "error-under-200": error(200, "The upstream provider failed."),
}
_VERDICTS = ("verdict", "correct", "choice", "chunks")


def _each_item(change: Callable[[dict], dict]) -> Callable[[dict], str]:
    def spoil(reply: dict) -> str:
        lists = {key: [change(item) for item in reply[key]] for key in ("claims", "statements") if key in reply}
        return json.dumps(reply | lists if lists else change(reply))

    return spoil


def _replacing(**new: object) -> Callable[[dict], str]:
    return _each_item(lambda item: {key: new.get(key, value) for key, value in item.items()})


def _as_strings(value: object) -> object:
    if isinstance(value, list):
        return [_as_strings(item) for item in value]
    return str(int(value)) if isinstance(value, int) else value


SPOILERS: dict[str, Callable[[dict], str]] = {
    # Readable, if the reader is forgiving.
    "fenced": lambda reply: f"```json\n{json.dumps(reply, indent=2)}\n```",
    "think": lambda reply: f'<think>Perhaps {{"correct": true, "choice": "tie"}}?</think>\n{json.dumps(reply)}',
    "prose": lambda reply: f"Here it is: {json.dumps(reply)}\nI hope that {{this}} helps.",
    "quoted-numbers": _each_item(lambda item: {key: _as_strings(value) for key, value in item.items()}),
    "false-quote": _replacing(quote="words that no chunk has"),
    "lenient": _replacing(verdict="supported", chunk=1, chunks=[1], correct=True, choice="first"),
    # Not to be scored.
    "broken": lambda reply: json.dumps(reply)[:-1].replace('":', '"', 1),
    "apology": lambda reply: "I am sorry, but I cannot help with that.",
    "blank": lambda reply: "   \n ",
    "misspelt": _replacing(verdict="suported", relevance="ful", choice="maybe", chunks=["first"]),
    "out-of-range": _replacing(verdict=2, correct=2, choice=-1, chunks=[-1]),
    "no-verdict": _each_item(lambda item: {key: value for key, value in item.items() if key not in _VERDICTS}),
    "bad-chunk": _replacing(chunk=99, chunks=[99]),
    "empty-list": lambda reply: json.dumps({key: [] if isinstance(it, list) else it for key, it in reply.items()}),
}
ENDINGS = {"truncated": "length", "filtered": "content_filter"}
"""Half of a reply, with this finish reason."""

FAULTS = [*ERRORS, *SPOILERS, *ENDINGS, "hang", "disconnect"]

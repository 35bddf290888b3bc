"""Options written down once, in chidu.toml or under [tool.chidu] in pyproject.toml."""

import difflib
import json
import os
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from chidu.core.errors import ChiduError


class _Kind(NamedTuple):
    description: str
    types: tuple[type, ...]
    as_option: Callable[[Any], object] = lambda value: value


def _listed(value: str | list[object]) -> list[str]:
    return [value] if isinstance(value, str) else list(map(str, value))


_TEXT = _Kind("text in quotes", (str,))
_WHOLE = _Kind("a whole number", (int,))
_NUMBER = _Kind("a number", (int, float))
_PAIRS = _Kind("a table", (dict,), lambda table: [f"{key}={value}" for key, value in table.items()])
_KEYS = {
    **dict.fromkeys(["dataset", "target", "input_key", "sheet", "encoding", "db", "lang", "currency"], _TEXT),
    **dict.fromkeys(["judge", "judge_base_url", "judge_model_dir", "judge_prompts", "baseline", "primary"], _TEXT),
    **dict.fromkeys(["embeddings", "embeddings_base_url", "cluster"], _TEXT),
    **dict.fromkeys(["repeats", "concurrency", "judge_attempts", "max_regressions", "max_failed"], _WHOLE),
    **dict.fromkeys(
        ["timeout", "judge_timeout", "requests_per_minute", "tokens_per_minute", "budget", "retention_days"], _NUMBER
    ),
    **dict.fromkeys(["judge_cascade", "input_price", "output_price", "cached_price"], _NUMBER),
    **dict.fromkeys(["pass_marks", "columns", "judge_headers", "minimums"], _PAIRS),
    "judge_extra_body": _Kind("a table", (dict,), lambda table: json.dumps(table, default=str)),
    **dict.fromkeys(["target_preset", "target_answer", "target_contexts", "target_tool_calls"], _TEXT),
    **dict.fromkeys(["target_usage", "target_error", "target_done"], _TEXT),
    "target_request": _Kind(
        "a table, or JSON in quotes", (dict, str), lambda it: it if isinstance(it, str) else json.dumps(it, default=str)
    ),
    "target_headers": _PAIRS,
    **dict.fromkeys(["target_stream", "allow_partial"], _Kind("true or false", (bool,))),
    "target_wait_for_spans": _NUMBER,
    "metrics": _Kind("a list of names", (list, str), lambda names: ",".join(_listed(names))),
    "app_prices": _Kind("a list of two numbers", (list, str), lambda prices: ",".join(_listed(prices))),
    "tags": _Kind("a list of labels", (list, str), _listed),
}
_OTHER_NAMES = {"data": "dataset", "pass_mark": "pass_marks", "column": "columns", "tag": "tags", "min": "minimums"}
_OUTRANKED_BY = {"db": "CHIDU_DB", "lang": "CHIDU_LANG", "judge_model_dir": "CHIDU_MODEL_DIR"}


def read_config() -> dict[str, Any]:
    """The working folder's settings, each in the form that its command-line option would give."""
    own, shared = Path("chidu.toml"), Path("pyproject.toml")
    path = own if own.is_file() else shared
    try:
        content = path.read_bytes() if path.is_file() else b""
        # Another tool's broken pyproject.toml is not ours to complain about.
        document = tomllib.loads(content.decode("utf-8-sig")) if path is own or b"chidu" in content else {}
    except (OSError, ValueError) as error:
        problem = "it is not saved as UTF-8" if isinstance(error, UnicodeDecodeError) else error
        raise ChiduError(f"{path} cannot be read: {problem}.") from None
    tools = document.get("tool")
    table = tools.get("chidu") if isinstance(tools, dict) else None
    if path is own:
        table = {key: value for key, value in document.items() if key != "tool"} | (table or {})
    if not isinstance(table, dict | None):
        raise ChiduError(f"{path}: tool.chidu must be a table.")
    settings = dict(_setting(path, key, value) for key, value in (table or {}).items())
    return {key: value for key, value in settings.items() if not os.environ.get(_OUTRANKED_BY.get(key, ""))}


def _setting(path: Path, written: str, value: object) -> tuple[str, object]:
    key = written.lower().replace("-", "_")
    key = _OTHER_NAMES.get(key, key)
    if key.endswith("api_key"):
        variable = "CHIDU_TARGET_API_KEY" if key.startswith("target") else "CHIDU_JUDGE_API_KEY"
        raise ChiduError(f"{path} is no place for a key, since it gets committed. Set {variable} instead.")
    if key not in _KEYS:
        guesses = [f"Did you mean {close}?" for close in difflib.get_close_matches(key, _KEYS, n=1)]
        raise ChiduError(f"{path} has an unknown setting, {written}. {''.join(guesses) or ', '.join(sorted(_KEYS))}")
    if type(value) not in _KEYS[key].types:
        raise ChiduError(f"{path}: {written} must be {_KEYS[key].description}.")
    return key, _KEYS[key].as_option(value)

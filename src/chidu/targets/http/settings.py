"""`HttpTarget`: the URL, request template and JMESPath expressions of an app behind HTTP."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, Self
from urllib.parse import quote, urlsplit

from pydantic import BaseModel, ConfigDict, Field, JsonValue, SecretStr, ValidationError, model_validator

from chidu.config import HttpConfig
from chidu.datasets.errors import json_cause_in_chinese
from chidu.errors import ChiduError
from chidu.i18n import Phrase
from chidu.models.base import first_error
from chidu.targets.conversation import Turn
from chidu.targets.http.expressions import Expression
from chidu.targets.http.presets import PRESETS, preset_for
from chidu.targets.http.presets.base import Preset
from chidu.utils.http import has_credentials, is_http_url
from chidu.utils.secrets import VARIABLE

PLACEHOLDER = re.compile(r"\{\{\s*([^{}]*?)\s*\}\}")
METADATA, PARAMS = "metadata.", "params."
CARRY_HISTORY = frozenset({"history", "messages"})
_CARRY_QUESTION = frozenset({"question", "messages"})
_VALUES: Mapping[str, Callable[[Turn], object]] = {
    "question": lambda turn: turn.case.question,
    "history": lambda turn: turn.history,
    "messages": lambda turn: turn.messages,
    "conversation_id": lambda turn: turn.conversation_id,
    "case_id": lambda turn: turn.case.id,
    "metadata": lambda turn: turn.case.metadata,
}

PARTS = ("answer", "contexts", "tool_calls", "usage", "error", "done")

_NOT_A_URL = Phrase(
    "The setting target_{name} is for an app behind HTTP. Add --target URL.",
    "target_{name} 只用于通过 HTTP 调用的应用。请加上 --target URL。",
)
_NOT_A_WORKFLOW = Phrase(
    "The setting target_{name} is for a Dify workflow. Remove it, or pass --target-preset dify "
    "and a URL that ends in /v1/workflows/run.",
    "target_{name} 只用于 Dify 工作流。请去掉它，或加上 --target-preset dify，并让 URL 以 /v1/workflows/run 结尾。",
)
_ANSWER_TWICE = Phrase(
    "--target-output and --target-answer both pick the answer. Keep one of them.",
    "--target-output 和 --target-answer 都用于指定回答，请只保留一个。",
)
_INPUTS_ARE_AN_OBJECT = Phrase(
    "The request's inputs must be a JSON object, with a key for each variable.",
    "请求中的 inputs 应是一个 JSON 对象，每个变量一个键。",
)
_NO_INPUT = Phrase(
    "This Dify app takes the question in an input variable. Name it with --target-input VARIABLE.",
    "这类 Dify 应用通过输入变量接收问题。请用 --target-input 变量名 指定。",
)


class Address(NamedTuple):
    """A target's URL in parts, with its ${VARIABLE}s not yet expanded."""

    origin: str
    path: str
    query: str

    @classmethod
    def of(cls, url: str) -> Self:
        _check(VARIABLE.sub("1", url))
        parts = urlsplit(url.strip())
        return cls(f"{parts.scheme}://{parts.netloc}", parts.path, parts.query)

    @property
    def name(self) -> str:
        """The URL without its query, which is safe to show and to store."""
        return self.origin + self.path

    def leading_to(self, route: str) -> Self:
        """Complete a bare host, or a path that stops partway along the route."""
        path, steps = self.path.rstrip("/"), route.split("/")
        for count in range(len(steps) - 1, 0, -1):
            start = "/".join(steps[:count])
            if path.endswith(start) if start else not path:
                return self._replace(path=path + route.removeprefix(start))
        return self

    def url(self, expand: Callable[[str], str]) -> str:
        query = VARIABLE.sub(lambda found: quote(expand(found[0]), safe=""), self.query)
        _check(url := expand(self.name) + (f"?{query}" if query else ""))
        return url


def _check(url: str) -> None:
    """Reject a malformed URL, or one with a password. No message repeats the URL, which may hold a key."""
    if not is_http_url(url):
        raise ChiduError(
            Phrase(
                "The target's URL must look like http://HOST:PORT/PATH or https://HOST/PATH.",
                "应用的 URL 应形如 http://HOST:PORT/PATH 或 https://HOST/PATH。",
            )
        )
    if has_credentials(url):
        raise ChiduError(
            Phrase(
                "The target's URL cannot hold a password. Pass it in --target-header Authorization=...",
                "应用的 URL 不能包含密码。请用 --target-header Authorization=... 传入。",
            )
        )


def read_template(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        cause = str(error)
        if isinstance(error, json.JSONDecodeError):
            cause = f"{json_cause_in_chinese(error)}（第 {error.lineno} 行第 {error.colno} 个字符）"
        example = '{"query": "{{question}}"}'
        raise ChiduError(
            Phrase(
                f"The request is not JSON: {error}. A placeholder goes in quotes, as in {example}.",
                f"请求不是有效的 JSON：{cause}。占位符要放在引号里，如 {example}。",
            )
        ) from None


def texts_in(template: Any) -> Iterator[str]:
    if isinstance(template, str):
        yield template
    elif isinstance(template, list):
        for item in template:
            yield from texts_in(item)
    elif isinstance(template, dict):
        for key, item in template.items():
            if found := PLACEHOLDER.search(key):
                raise ChiduError(
                    Phrase(
                        f"The request has {found[0]} in a key. A placeholder must be a whole value.",
                        f"请求的键名中有 {found[0]}。占位符只能单独作为一个值。",
                    )
                )
            yield from texts_in(item)


def placeholders_in(template: Any) -> frozenset[str]:
    """The names of a template's placeholders. Raises for one that is unknown or out of place."""
    names = set()
    for text in texts_in(template):
        if not (found := PLACEHOLDER.search(text)):
            continue
        if found[0] != text:
            raise ChiduError(
                Phrase(
                    f"The request has {found[0]} inside a longer string. A placeholder must be a whole value, "
                    f'as in "{found[0]}": chidu inserts JSON values, and never pastes into text.',
                    f'请求把 {found[0]} 写在了更长的字符串里。占位符只能单独作为一个值，如 "{found[0]}"：'
                    "chidu 填入的是 JSON 值，不会拼接文字。",
                )
            )
        if found[1] not in _VALUES and not found[1].startswith((METADATA, PARAMS)):
            known = ", ".join(f"{{{{{name}}}}}" for name in (*_VALUES, f"{METADATA}COLUMN", f"{PARAMS}NAME"))
            raise ChiduError(
                Phrase(
                    f"The request has an unknown placeholder, {found[0]}. There are {known}.",
                    f"请求中有无法识别的占位符 {found[0]}。可用的有 {known}。",
                )
            )
        names.add(found[1])
    return frozenset(names)


def filled(template: Any, turn: Turn, expand: Callable[[str], str], params: Mapping[str, Any]) -> Any:
    """Fill in a request template for one turn.

    `expand` sees only the template's own text, so a question can never name a variable.
    """
    if isinstance(template, dict):
        return {key: filled(item, turn, expand, params) for key, item in template.items()}
    if isinstance(template, list):
        items: list[Any] = []
        for item in template:  # Messages are spliced in, so that a system prompt can stand before them.
            value = filled(item, turn, expand, params)
            items += value if _name_of(item) in CARRY_HISTORY else [value]
        return items
    if (name := _name_of(template)) is None:
        return expand(template) if isinstance(template, str) else template
    if name.startswith(PARAMS):
        return params[name.removeprefix(PARAMS)]
    return _VALUES[name](turn) if name in _VALUES else turn.case.metadata.get(name.removeprefix(METADATA))


def _name_of(value: object) -> str | None:
    found = PLACEHOLDER.fullmatch(value) if isinstance(value, str) else None
    return found[1] if found else None


class HttpTarget(BaseModel):
    """An app that is asked by a POST. `${VARIABLE}` in the URL, a header or the request reads the environment."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    url: str = Field(repr=False)
    preset: str | None = None
    """openai, dify, ragflow or fastgpt."""
    request: dict[str, JsonValue] | list[JsonValue] | None = Field(default=None, repr=False)
    """The body, also as JSON text, with placeholders such as "{{question}}". With a preset: fields to add."""
    input: str | None = Field(default=None, min_length=1)
    """The input variable of a Dify workflow that takes the question."""
    output: str | None = Field(default=None, min_length=1)
    """The output variable that holds the answer, if the workflow has more than one text."""
    answer: str | None = None
    """This and the next five are JMESPath expressions, put to the reply or to each event of a stream."""
    contexts: str | None = None
    tool_calls: str | None = None
    usage: str | None = None
    error: str | None = None
    """Finds something when the app has failed under a 2xx."""
    done: str | None = None
    """Holds for a stream's last event."""
    headers: dict[str, SecretStr] = Field(default_factory=dict)
    api_key: SecretStr | None = None
    """Sent as a Bearer token. By default CHIDU_TARGET_API_KEY."""
    stream: bool | None = None
    """By default the preset's choice."""
    wait_for_spans: float = Field(default=0, ge=0, le=3600)
    """Seconds to wait for the app's OTLP spans, which then give what its reply leaves out."""

    def __init__(self, url: str, **settings: Any) -> None:
        if isinstance(settings.get("request"), str):
            settings["request"] = read_template(settings["request"])
        try:
            super().__init__(url=url, **settings)
        except ValidationError as error:
            fault = first_error(error)
            raise ChiduError(
                Phrase(
                    f"Bad target setting: {fault.field}: {fault.rule}.",
                    f"应用的设置 {fault.field} 有误：{fault.rule}。",
                )
            ) from None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.preset is not None and self.preset not in PRESETS:
            raise ChiduError(
                Phrase(
                    f"There is no preset {self.preset!r:.40}. There are {', '.join(PRESETS)}.",
                    f"没有预设 {self.preset!r:.40}。可用的有 {', '.join(PRESETS)}。",
                )
            )
        if any(PLACEHOLDER.search(text) for text in (self.url, *self.written_headers.values())):
            raise ChiduError(
                Phrase(
                    "A placeholder belongs in the request, not in the URL or a header.",
                    "占位符只能写在请求里，不能写在 URL 或请求头里。",
                )
            )
        self.expressions()
        needed, asks = self.format.needs, _CARRY_QUESTION & placeholders_in(self.request)
        if self.preset and isinstance(self.request, list):
            raise ChiduError(
                Phrase(
                    "With a preset, the request is a JSON object of the fields to add.",
                    "使用预设时，请求应是一个 JSON 对象，写出要添加的字段。",
                )
            )
        if not self.preset and self.request is not None and not asks:
            raise ChiduError(
                Phrase(
                    'The request does not send the question. Give it "{{question}}" or "{{messages}}".',
                    '请求没有发送问题。请在其中加上 "{{question}}" 或 "{{messages}}"。',
                )
            )
        if needed and needed not in (self.request or {}):
            raise ChiduError(
                Phrase(
                    f"""The preset {self.preset} needs --target-request '{{"{needed}": "..."}}'.""",
                    f"""预设 {self.preset} 需要 --target-request '{{"{needed}": "..."}}'。""",
                )
            )
        self._check_variables()
        return self

    def _check_variables(self) -> None:
        for name in self.variables:
            if name not in self.format.variables:
                raise ChiduError(_NOT_A_WORKFLOW.fill(name=name))
        if self.output and self.answer:
            raise ChiduError(_ANSWER_TWICE)
        if "input" in self.format.variables:
            inputs = self.request.get("inputs", {}) if isinstance(self.request, dict) else {}
            if not isinstance(inputs, dict):
                raise ChiduError(_INPUTS_ARE_AN_OBJECT)
            if not (self.input or _CARRY_QUESTION & placeholders_in(inputs)):
                raise ChiduError(_NO_INPUT)

    @property
    def variables(self) -> dict[str, str]:
        return {name: given for name in ("input", "output") if (given := getattr(self, name))}

    @property
    def format(self) -> type[Preset]:
        return preset_for(self.preset, Address.of(self.url).path, names_variables=bool(self.variables))

    @property
    def address(self) -> Address:
        return Address.of(self.url).leading_to(self.format.route)

    @property
    def streams(self) -> bool:
        return self.format.streams if self.stream is None else self.stream

    @property
    def written_headers(self) -> dict[str, str]:
        return {name: value.get_secret_value() for name, value in self.headers.items()}

    def expressions(self) -> dict[str, Expression]:
        return {part: Expression(part, text) for part in PARTS if (text := getattr(self, part)) is not None}


def as_http_target(target: object, config: HttpConfig | None = None) -> HttpTarget | None:
    """The target as an `HttpTarget`, if it is one or a URL. The configuration's target_* options apply to a URL."""
    options = {name: getattr(config, f"target_{name}", None) for name in HttpTarget.model_fields}
    given = {name: value for name, value in options.items() if value is not None and value != {}}
    if isinstance(target, str) and "://" in target:
        return HttpTarget(target, **given)
    if given:
        raise ChiduError(_NOT_A_URL.fill(name=next(iter(given))))
    return target if isinstance(target, HttpTarget) else None

"""How a user describes an app behind HTTP."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, SecretStr, ValidationError, model_validator

from chidu.core.errors import ChiduError
from chidu.core.validation import first_fault
from chidu.targets.http.address import Address
from chidu.targets.http.expressions import PARTS, Expression
from chidu.targets.http.formats import PRESETS, format_for
from chidu.targets.http.formats.base import Format
from chidu.targets.http.template import PLACEHOLDER, placeholders_in, read_template


class HttpTarget(BaseModel):
    """An app that is asked by a POST. `${VARIABLE}` in the URL, a header or the request reads the environment."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    url: str = Field(repr=False)
    preset: str | None = None
    """openai, dify, ragflow or fastgpt."""
    request: dict[str, JsonValue] | list[JsonValue] | None = Field(default=None, repr=False)
    """The body, also as JSON text, with placeholders such as "{{question}}". With a preset: fields to add."""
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
            fault = first_fault(error)
            raise ChiduError(f"Bad target setting: {fault.field}: {fault.rule}.") from None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.preset is not None and self.preset not in PRESETS:
            raise ChiduError(f"There is no preset {self.preset!r:.40}. There are {', '.join(PRESETS)}.")
        if any(PLACEHOLDER.search(text) for text in (self.url, *self.written_headers.values())):
            raise ChiduError("A placeholder belongs in the request, not in the URL or a header.")
        self.expressions()
        needed, asks = self.format.needs, {"question", "messages"} & placeholders_in(self.request)
        if self.preset and isinstance(self.request, list):
            raise ChiduError("With a preset, the request is a JSON object of the fields to add.")
        if not self.preset and self.request is not None and not asks:
            raise ChiduError('The request does not send the question. Give it "{{question}}" or "{{messages}}".')
        if needed and needed not in (self.request or {}):
            raise ChiduError(f"""The preset {self.preset} needs --target-request '{{"{needed}": "..."}}'.""")
        return self

    @property
    def format(self) -> type[Format]:
        return format_for(self.preset, Address.of(self.url).path)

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


def as_http_target(target: object) -> HttpTarget | None:
    if isinstance(target, str) and "://" in target:
        return HttpTarget(target)
    return target if isinstance(target, HttpTarget) else None

"""The settings of an LLM judge, and the address and key that they resolve to."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self
from urllib.parse import parse_qsl, urlsplit

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    SecretStr,
    ValidationError,
    model_validator,
)

from chidu.errors import ChiduError
from chidu.i18n import Phrase
from chidu.judges.llm.messages import Dialect
from chidu.models.base import InvalidValueError, first_error
from chidu.models.run import Currency
from chidu.utils.http import check_headers, has_credentials, is_http_url

_Positive = Annotated[float, Field(gt=0)]
_Price = Annotated[float, Field(ge=0)]
_OUR_FIELDS = {"model", "messages"}

KEY_VARIABLE = "CHIDU_JUDGE_API_KEY"
_NO_TEMPLATE_THINKING: dict[str, JsonValue] = {"chat_template_kwargs": {"enable_thinking": False}}


class KeySource(NamedTuple):
    """Which variables an LLM's key may come from."""

    own_variable: str = KEY_VARIABLE
    """Empty for none."""
    of_the_provider: bool = True


USUAL_KEYS = KeySource()


class LLMJudge(BaseModel):
    """The settings of an LLM judge.

    `model` is PROVIDER/MODEL, MODEL or a LangChain chat model. Prices are for a million tokens.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    model: Any = Field(repr=False)
    base_url: str | None = Field(default=None, repr=False)
    api_key: SecretStr | None = None
    """By default CHIDU_JUDGE_API_KEY, else the provider's usual variable."""
    extra_body: dict[str, JsonValue] = Field(default_factory=dict, repr=False)
    """Fields added to each request. None removes one that chidu would send."""
    headers: dict[str, SecretStr] = Field(default_factory=dict)
    prompts: Path | None = None
    """A folder whose files take the place of the built-in prompts of the same name."""
    cascade: float | None = None
    """The local judge keeps each verdict whose chance of being wrong is at most this, and the LLM is asked the rest."""
    requests_per_minute: _Positive | None = None
    tokens_per_minute: _Positive | None = None
    attempts: int = Field(default=8, ge=1, le=100)
    timeout: _Positive = 120
    input_price: _Price | None = None
    output_price: _Price | None = None
    cached_price: _Price | None = None
    """For input that the provider read from its prefix cache; by default the input price."""
    currency: Annotated[Currency, BeforeValidator(lambda text: str(text).upper())] | None = None

    def __init__(self, model: Any, **settings: Any) -> None:
        if isinstance(settings.get("prompts"), os.PathLike):
            settings["prompts"] = Path(settings["prompts"])
        try:
            super().__init__(model=model, **settings)
        except ValidationError as error:
            fault = first_error(error)
            place = Phrase(f"{fault.field}: ", f"{fault.field} ") if fault.field else ""
            raise ChiduError(
                Phrase("Bad judge setting: {place}{rule}.", "评判器设置有误：{place}{rule}。").fill(
                    place=place, rule=fault.phrase
                )
            ) from None

    @model_validator(mode="after")
    def _check(self) -> Self:
        needed = (self.input_price, self.output_price, self.currency)
        if None in needed and any(value is not None for value in (*needed, self.cached_price)):
            raise InvalidValueError(
                Phrase(
                    "prices need all of --input-price, --output-price and --currency",
                    "设置价格时，--input-price、--output-price 和 --currency 缺一不可",
                )
            )
        if self.cascade is not None and not 0.01 <= self.cascade <= 0.5:
            raise InvalidValueError(
                Phrase(
                    "the cascade's error rate is from 0.01 to 0.5, such as 0.15 for 15%",
                    "--judge-cascade 的错误率必须在 0.01 到 0.5 之间，例如 0.15 表示 15%",
                )
            )
        if taken := _OUR_FIELDS.intersection(self.extra_body):
            raise InvalidValueError(
                Phrase(f"the extra body cannot set {min(taken)}", f"--judge-extra-body 不能设置 {min(taken)}")
            )
        if not isinstance(self.model, str) and (self.base_url or self.api_key or self.extra_body or self.headers):
            raise InvalidValueError(
                Phrase(
                    "a LangChain model has its own URL, key, body and headers; set them on it",
                    "LangChain 模型自带 URL、密钥、请求体和请求头，请在模型上设置",
                )
            )
        return self


@dataclass(frozen=True)
class Provider:
    base_url: str
    key_variable: str | None = None
    dialect: Dialect = field(default_factory=Dialect)
    """Where learning starts. Thinking is turned off: it costs more, and some models then ignore the temperature."""


_QWEN = Dialect(extras={"enable_thinking": False})
PROVIDERS = {
    "openai": Provider("https://api.openai.com/v1", "OPENAI_API_KEY"),
    "dashscope": Provider("https://dashscope.aliyuncs.com/compatible-mode/v1", "DASHSCOPE_API_KEY", _QWEN),
    "dashscope-intl": Provider("https://dashscope-intl.aliyuncs.com/compatible-mode/v1", "DASHSCOPE_API_KEY", _QWEN),
    "deepseek": Provider(
        "https://api.deepseek.com", "DEEPSEEK_API_KEY", Dialect(mode="json", extras={"thinking": {"type": "disabled"}})
    ),
    "ollama": Provider("http://localhost:11434/v1", dialect=Dialect(extras={"reasoning_effort": "none"})),
    "vllm": Provider("http://localhost:8000/v1", dialect=Dialect(extras=_NO_TEMPLATE_THINKING)),
    "llama.cpp": Provider("http://localhost:8080/v1", dialect=Dialect(extras=_NO_TEMPLATE_THINKING)),
}


@dataclass(frozen=True)
class JudgeEndpoint:
    provider: str | None
    model: str
    base_url: str
    """Without a query, so it is safe to show and to store."""
    dialect: Dialect
    own_variable: str
    key_variable: str | None
    """The provider's usual one, which is read if chidu's own is not set."""
    key: str | None = field(repr=False)
    query: Mapping[str, str] = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)

    @property
    def secrets(self) -> list[str]:
        values = [self.key or "", *self.headers.values(), *self.query.values()]
        words = [value.split()[-1] for value in values if value.strip()]  # As in "Bearer KEY".
        return [*values, *words]

    @property
    def key_advice(self) -> Phrase:
        names = list(filter(None, [self.own_variable, self.key_variable]))
        if not names:
            return Phrase("Pass the address in --judge-base-url.", "请用 --judge-base-url 指定地址。")
        return Phrase(f"Set {' or '.join(names)}.", f"请设置 {' 或 '.join(names)}。")

    @property
    def lacks_a_key(self) -> bool:
        """Whether this is a hosted service, known to need a key, and has none. Any other endpoint is simply tried."""
        hosted = any(it.key_variable and it.base_url == self.base_url for it in PROVIDERS.values())
        return hosted and not self.key and not self.headers


def endpoint_of(settings: LLMJudge, own_variable: str = KEY_VARIABLE, of_the_provider: bool = True) -> JudgeEndpoint:
    name, model = _split(settings.model, settings.base_url)
    # A provider's own key goes only where the user has named that provider.
    provider = PROVIDERS[name] if name else Provider("")
    from_environment = os.environ.get("OPENAI_BASE_URL") if name == "openai" else None
    base_url, query = _address(settings.base_url or from_environment or provider.base_url)
    given = settings.api_key and settings.api_key.get_secret_value()
    key_variable = provider.key_variable if of_the_provider else None
    key = (given or os.environ.get(own_variable) or os.environ.get(key_variable or "", "")).strip()
    headers = {header: value.get_secret_value().strip() for header, value in settings.headers.items()}
    check_headers("judge", key, headers)
    return JudgeEndpoint(
        name, model, base_url, provider.dialect, own_variable, key_variable, key or None, query, headers
    )


def _split(judge: str, base_url: str | None) -> tuple[str | None, str]:
    prefix, slash, rest = judge.strip().partition("/")
    known = Phrase(
        f"PROVIDER is one of {', '.join(PROVIDERS)}; for any other, pass --judge-base-url.",
        f"PROVIDER 可以是 {'、'.join(PROVIDERS)}；其他服务商请用 --judge-base-url 指定地址。",
    )
    if "://" in judge:
        raise ChiduError(
            Phrase(
                "--judge names a model. The address goes in --judge-base-url.",
                "--judge 用于指定模型，地址请写在 --judge-base-url 中。",
            )
        )
    if not prefix or (prefix.lower() in PROVIDERS and not rest):
        raise ChiduError(
            Phrase(
                f"Name the judge's model too, as PROVIDER/MODEL. {known.en}",
                f"请同时指定评判器的模型，格式为 PROVIDER/MODEL。{known.zh}",
            )
        )
    if prefix.lower() in PROVIDERS:
        return prefix.lower(), rest
    if slash and not base_url:
        raise ChiduError(
            Phrase(f"There is no provider {prefix!r}. {known.en}", f"没有名为 {prefix!r} 的服务商。{known.zh}")
        )
    return None if base_url else "openai", judge.strip()


def _address(url: str) -> tuple[str, dict[str, str]]:
    if not is_http_url(url):  # The message leaves it out, since it may be a key in the wrong place.
        raise ChiduError(
            Phrase(
                "The judge's base URL must look like http://HOST:PORT/v1 or https://HOST/v1.",
                "评判器的地址应形如 http://HOST:PORT/v1 或 https://HOST/v1。",
            )
        )
    if has_credentials(url):
        raise ChiduError(
            Phrase(
                "The judge's base URL cannot hold a password. Pass it in --judge-header Authorization=...",
                "评判器的地址不能包含密码。请改用 --judge-header Authorization=...",
            )
        )
    parts = urlsplit(url.strip())
    path = parts.path.rstrip("/").removesuffix("/chat/completions").removesuffix("/embeddings")
    return f"{parts.scheme}://{parts.netloc}{path}", dict(parse_qsl(parts.query))

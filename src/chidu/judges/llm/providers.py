"""From a judge's name to an address and a key."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, urlsplit

from pydantic import JsonValue

from chidu.core.errors import ChiduError
from chidu.core.http import check_headers, has_credentials, is_http_url
from chidu.judges.llm.dialect import Dialect
from chidu.judges.llm.settings import LLMJudge

KEY_VARIABLE = "CHIDU_JUDGE_API_KEY"
_NO_TEMPLATE_THINKING: dict[str, JsonValue] = {"chat_template_kwargs": {"enable_thinking": False}}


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
class Endpoint:
    provider: str | None
    model: str
    base_url: str
    """Without a query, so it is safe to show and to store."""
    dialect: Dialect
    key_variable: str | None
    key: str | None = field(repr=False)
    query: Mapping[str, str] = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)

    @property
    def secrets(self) -> list[str]:
        values = [self.key or "", *self.headers.values(), *self.query.values()]
        words = [value.split()[-1] for value in values if value.strip()]  # As in "Bearer KEY".
        return [*values, *words]

    @property
    def key_advice(self) -> str:
        return f"Set {KEY_VARIABLE}" + (f" or {self.key_variable}." if self.key_variable else ".")

    @property
    def lacks_a_key(self) -> bool:
        """A hosted service is known to need one; anything else is asked first."""
        hosted = any(it.key_variable and it.base_url == self.base_url for it in PROVIDERS.values())
        return hosted and not self.key and not self.headers


def endpoint_of(settings: LLMJudge, own_variable: str = KEY_VARIABLE) -> Endpoint:
    name, model = _split(settings.model, settings.base_url)
    # A provider's own key goes only where the user has named that provider.
    provider = PROVIDERS[name] if name else Provider("")
    from_environment = os.environ.get("OPENAI_BASE_URL") if name == "openai" else None
    base_url, query = _address(settings.base_url or from_environment or provider.base_url)
    given = settings.api_key and settings.api_key.get_secret_value()
    key = (given or os.environ.get(own_variable) or os.environ.get(provider.key_variable or "", "")).strip()
    headers = {header: value.get_secret_value().strip() for header, value in settings.headers.items()}
    check_headers("judge", key, headers)
    return Endpoint(name, model, base_url, provider.dialect, provider.key_variable, key or None, query, headers)


def _split(judge: str, base_url: str | None) -> tuple[str | None, str]:
    prefix, slash, rest = judge.strip().partition("/")
    known = f"PROVIDER is one of {', '.join(PROVIDERS)}; for any other, pass --judge-base-url."
    if "://" in judge:
        raise ChiduError("--judge names a model. The address goes in --judge-base-url.")
    if not prefix or (prefix.lower() in PROVIDERS and not rest):
        raise ChiduError(f"Name the judge's model too, as PROVIDER/MODEL. {known}")
    if prefix.lower() in PROVIDERS:
        return prefix.lower(), rest
    if slash and not base_url:
        raise ChiduError(f"There is no provider {prefix!r}. {known}")
    return None if base_url else "openai", judge.strip()


def _address(url: str) -> tuple[str, dict[str, str]]:
    if not is_http_url(url):  # The message leaves it out, since it may be a key in the wrong place.
        raise ChiduError("The judge's base URL must look like http://HOST:PORT/v1 or https://HOST/v1.")
    if has_credentials(url):
        raise ChiduError("The judge's base URL cannot hold a password. Pass it in --judge-header Authorization=...")
    parts = urlsplit(url.strip())
    path = parts.path.rstrip("/").removesuffix("/chat/completions").removesuffix("/embeddings")
    return f"{parts.scheme}://{parts.netloc}{path}", dict(parse_qsl(parts.query))

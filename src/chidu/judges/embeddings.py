"""Vectors for texts, from an OpenAI-compatible endpoint or from LangChain embeddings."""

import base64
import contextlib
import json
import math
import struct
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Sequence
from typing import TYPE_CHECKING, Any

from chidu.adapters.messages import field_of
from chidu.config import ScoringConfig
from chidu.errors import ChiduError, JudgeError, JudgeUnavailableError
from chidu.i18n import Phrase
from chidu.judges.base import Budget, RateLimiter
from chidu.judges.llm.client import QueueAwareTimeout, Retrier
from chidu.judges.llm.messages import count_tokens
from chidu.judges.llm.settings import LLMJudge, endpoint_of
from chidu.judges.llm.transports import post, session_for
from chidu.models.base import Record, checked, digest
from chidu.models.prices import LIST_CURRENCY, list_price
from chidu.models.run import Currency, Spend
from chidu.models.trial import ModelCall
from chidu.user_code.calling import call_user_code
from chidu.utils.secrets import SOUNDS_SECRET, remember_secrets, without_secrets

if TYPE_CHECKING:
    import aiohttp

KEY_VARIABLE = "CHIDU_EMBEDDINGS_API_KEY"
_MOST_TEXTS = 10
"""In one request; DashScope takes no more."""
_ATTEMPTS, _TIMEOUT_SECONDS = 6, 120


_NEEDS_A_PRICE = Phrase(
    "--budget also covers the embeddings {name}, whose price{unit} is not known. "
    "Give --embeddings-price and --currency; the price is 0 for a model of your own.",
    "--budget 也包含向量模型 {name} 的费用，但不知道它的{unit}单价。"
    "请给出 --embeddings-price 和 --currency；自己部署的模型单价为 0。",
)
_NEEDS_A_CURRENCY = Phrase(
    "--embeddings-price needs --currency, CNY or USD.", "--embeddings-price 需要同时给出 --currency（CNY 或 USD）。"
)
_OTHER_CURRENCY = Phrase(" in {currency}", " {currency} ")
_ESTIMATE_MARGIN = 2


class Vector(Record):
    """An embedding as it is cached."""

    packed: str

    @classmethod
    def of(cls, values: Sequence[float]) -> "Vector":
        return cls(packed=base64.b64encode(struct.pack(f"<{len(values)}d", *values)).decode())

    @property
    def values(self) -> list[float]:
        return [it for (it,) in struct.iter_unpack("<d", base64.b64decode(self.packed))]


class Embedder(ABC):
    """Sends texts to an embedding model, and adds up what that costs."""

    name: str
    """The model's name, which tells its vectors from another model's."""
    cache_scope: str | None
    """The part of a cache key that stands for this model. None if it could be taken for another."""

    def __init__(self, price: float | None, currency: Currency | None) -> None:
        """`price` is for a million tokens."""
        self._price, self._currency = price, None if price is None else currency
        self._budget: Budget | None = None
        self.spend = Spend(money=None if price is None else 0, currency=self._currency)

    def set_budget(self, budget: Budget, spent_before: Spend) -> None:
        if self._price is None or (self._price and budget.currency not in ("", self._currency)):
            unit = "" if self._price is None else _OTHER_CURRENCY.fill(currency=budget.currency)
            raise ChiduError(_NEEDS_A_PRICE.fill(name=self.name, unit=unit))
        self._budget, before = budget, self._cost(spent_before.input_tokens).money or 0
        budget.cover(lambda: before + (self.spend.money or 0), self._currency)

    def estimate(self, texts: Sequence[str]) -> Spend:
        cost = self._cost(sum(map(count_tokens, texts)), estimated=True)
        return cost.model_copy(update={"requests": math.ceil(len(texts) / _MOST_TEXTS)})

    async def embed(self, texts: Sequence[str]) -> list[list[float]]:
        """Return a vector for each text.

        Raises `JudgeError` if these texts fail, and `ChiduError` if the run must stop.
        """
        vectors = []
        for start in range(0, len(texts), _MOST_TEXTS):
            expected = self.estimate(batch := texts[start : start + _MOST_TEXTS])
            most = _ESTIMATE_MARGIN * (expected.money or 0)
            async with self._budget.reserve(most) if self._budget and most else contextlib.nullcontext():
                found, tokens = await self._request(batch)
                self.spend += self._cost(tokens) if tokens else expected
            vectors += found
        lengths = [math.hypot(*vector) for vector in vectors]
        is_whole = len(vectors) == len(texts) and len(set(map(len, vectors))) == 1
        if not is_whole or not all(0 < length < math.inf for length in lengths):
            raise JudgeError("bad_reply", "The embeddings are not one finite, non-zero vector of the same size a text.")
        return vectors

    def _cost(self, tokens: int, *, estimated: bool = False) -> Spend:
        money = None if self._price is None else tokens * self._price / 1e6
        return Spend(requests=1, input_tokens=tokens, estimated=estimated, money=money, currency=self._currency)

    @abstractmethod
    async def _request(self, texts: Sequence[str]) -> tuple[list[list[float]], int | None]:
        """The vectors, and the tokens that were billed if the model says."""


def create_embedder(config: ScoringConfig) -> Embedder | None:
    """Create an embedder from PROVIDER/MODEL, MODEL, or anything with `embed_documents`."""
    embeddings, base_url, price = config.embeddings, config.embeddings_base_url, config.embeddings_price
    written = config.currency or getattr(config.judge, "currency", None)
    currency = checked(Spend, currency=written and written.upper()).currency if price is not None else None
    if price and not currency:
        raise ChiduError(_NEEDS_A_CURRENCY)
    if embeddings is None:
        if base_url:
            raise ChiduError(
                Phrase(
                    "--embeddings-base-url needs the model that it serves: add --embeddings MODEL.",
                    "--embeddings-base-url 需要同时指定模型：请加上 --embeddings MODEL。",
                )
            )
        return None
    if isinstance(embeddings, str):
        return _HttpEmbedder(embeddings, base_url, price, currency)
    if not callable(getattr(embeddings, "embed_documents", None)):
        raise ChiduError(
            Phrase(
                f"Embeddings are a model's name or have embed_documents; a {type(embeddings).__name__} is neither.",
                f"向量模型必须是模型名称，或带有 embed_documents 方法的对象，不能是 {type(embeddings).__name__}。",
            )
        )
    return _LangChainEmbedder(embeddings, price, currency)


class _LangChainEmbedder(Embedder):
    def __init__(self, embeddings: Any, price: float | None, currency: Currency | None) -> None:
        super().__init__(price, currency)
        self._embeddings = embeddings
        models = (getattr(embeddings, name, None) for name in ("model", "model_name"))
        model = next((it for it in models if isinstance(it, str)), None)
        self.name = model or type(embeddings).__name__
        own = getattr(embeddings, "__dict__", {})
        settings = {name: it for name, it in own.items() if not SOUNDS_SECRET.search(name) and _is_plain(it)}
        self.cache_scope = model and digest(type(embeddings).__qualname__, model, settings)

    async def _request(self, texts: Sequence[str]) -> tuple[list[list[float]], None]:
        def call() -> list[list[float]]:
            return [list(map(float, vector)) for vector in self._embeddings.embed_documents(list(texts))]

        outcome = await call_user_code(call, _TIMEOUT_SECONDS)
        if outcome.error or not isinstance(outcome.value, list):
            raise JudgeError("embeddings", str(outcome.error), outcome.error.traceback if outcome.error else None)
        return outcome.value, None


def _is_plain(value: object) -> bool:
    if isinstance(value, dict):
        return all(isinstance(name, str) and _is_plain(it) for name, it in value.items())
    return isinstance(value, str | int | float)


class _HttpEmbedder(Embedder):
    def __init__(self, model: str, base_url: str | None, price: float | None, currency: Currency | None) -> None:
        try:
            self._at = endpoint_of(LLMJudge(model, base_url=base_url), KEY_VARIABLE)
        except ChiduError as error:
            en = error.phrase.en.replace("--judge", "--embeddings").replace("judge's", "embeddings'")
            zh = error.phrase.zh.replace("--judge", "--embeddings").replace("评判器", "向量模型")
            raise ChiduError(Phrase(en, zh)) from None
        remember_secrets(self._at.secrets)
        self.name, self.cache_scope = self._at.model, digest(self._at.model, self._at.base_url)
        if price is None:
            price, currency = (
                list_price(ModelCall(model=self.name, input_tokens=10**6), self._at.base_url),
                LIST_CURRENCY,
            )
        super().__init__(price, currency)
        self._session: aiohttp.ClientSession | None = None
        self._users = 0
        at, self._limiter, self._timeout = self._at, RateLimiter(None, None), QueueAwareTimeout(_TIMEOUT_SECONDS)
        self._retrier = Retrier("embeddings", at.base_url, at.key_advice, at.secrets, _ATTEMPTS, self._limiter)

    async def _request(self, texts: Sequence[str]) -> tuple[list[list[float]], int | None]:
        if self._at.lacks_a_key:
            raise JudgeUnavailableError(
                Phrase(
                    f"The embeddings {self.name} need {KEY_VARIABLE} or {self._at.key_variable}.",
                    f"向量模型 {self.name} 需要密钥。请设置 {KEY_VARIABLE} 或 {self._at.key_variable}。",
                )
            )
        async with self._connected() as session:
            return _read(await self._reply(session, texts))

    @contextlib.asynccontextmanager
    async def _connected(self) -> AsyncIterator["aiohttp.ClientSession"]:
        """Share one HTTP session among overlapping calls. A metric is never closed, so the last call closes it."""
        self._session, self._users = (session := self._session or session_for(self._at)), self._users + 1
        try:
            yield session
        finally:
            self._users -= 1
            if not self._users:
                self._session = None
                await session.close()

    async def _reply(self, session: "aiohttp.ClientSession", texts: Sequence[str]) -> bytes:
        body = {"model": self.name, "input": list(texts), "encoding_format": "float"}

        async def attempt() -> bytes:
            await self._limiter.acquire(0)
            return (await self._timeout.wait_for(post(session, self._at, "embeddings", body)))[0]

        return await self._retrier.call(attempt)


def _read(reply: bytes) -> tuple[list[list[float]], int | None]:
    try:
        rows = sorted((body := json.loads(reply))["data"], key=lambda row: row.get("index", 0))
        tokens = field_of(body.get("usage"), "prompt_tokens", "total_tokens")
        is_counted = isinstance(tokens, int) and 0 < tokens < 10**9
        return [list(map(float, row["embedding"])) for row in rows], tokens if is_counted else None
    except (ValueError, LookupError, TypeError, AttributeError):
        raw = without_secrets(reply[:2000].decode(errors="replace"))
        raise JudgeError("bad_reply", "The embeddings endpoint's reply holds no vectors.", raw) from None

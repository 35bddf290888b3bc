"""Vectors for texts, from an OpenAI-compatible endpoint or from LangChain embeddings."""

import contextlib
import json
from collections.abc import AsyncIterator, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from chidu.errors import ChiduError, JudgeError, JudgeUnavailableError
from chidu.i18n import Phrase
from chidu.judges.base import RateLimiter
from chidu.judges.llm.client import QueueAwareTimeout, Retrier
from chidu.judges.llm.settings import LLMJudge, endpoint_of
from chidu.judges.llm.transports import post, session_for
from chidu.user_code.calling import call_user_code
from chidu.utils.secrets import remember_secrets, without_secrets

if TYPE_CHECKING:
    import aiohttp

KEY_VARIABLE = "CHIDU_EMBEDDINGS_API_KEY"
_MOST_TEXTS = 10
"""In one request; DashScope takes no more."""
_ATTEMPTS, _TIMEOUT_SECONDS = 6, 120


class Embedder(Protocol):
    @property
    def name(self) -> str:
        """The model's name, which tells its vectors from another model's."""

    async def embed(self, texts: Sequence[str]) -> list[list[float]]:
        """Return a vector for each text.

        Raises `JudgeError` if these texts fail, and `JudgeUnavailableError` if the run must stop.
        """


def create_embedder(embeddings: Any, base_url: str | None) -> Embedder | None:
    """Create an embedder from PROVIDER/MODEL, MODEL, or anything with `embed_documents`."""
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
        return _HttpEmbedder(embeddings, base_url)
    if not callable(getattr(embeddings, "embed_documents", None)):
        raise ChiduError(
            Phrase(
                f"Embeddings are a model's name or have embed_documents; a {type(embeddings).__name__} is neither.",
                f"向量模型必须是模型名称，或带有 embed_documents 方法的对象，不能是 {type(embeddings).__name__}。",
            )
        )
    return _LangChainEmbedder(embeddings)


class _LangChainEmbedder:
    def __init__(self, embeddings: Any) -> None:
        self._embeddings = embeddings
        models = (getattr(embeddings, name, None) for name in ("model", "model_name"))
        self.name = next((it for it in models if isinstance(it, str)), type(embeddings).__name__)

    async def embed(self, texts: Sequence[str]) -> list[list[float]]:
        def call() -> list[list[float]]:
            return [list(map(float, vector)) for vector in self._embeddings.embed_documents(list(texts))]

        outcome = await call_user_code(call, _TIMEOUT_SECONDS)
        if outcome.error or not isinstance(outcome.value, list):
            raise JudgeError("embeddings", str(outcome.error), outcome.error.traceback if outcome.error else None)
        return outcome.value


class _HttpEmbedder:
    def __init__(self, model: str, base_url: str | None) -> None:
        try:
            self._at = endpoint_of(LLMJudge(model, base_url=base_url), KEY_VARIABLE)
        except ChiduError as error:
            en = error.phrase.en.replace("--judge", "--embeddings").replace("judge's", "embeddings'")
            zh = error.phrase.zh.replace("--judge", "--embeddings").replace("评判器", "向量模型")
            raise ChiduError(Phrase(en, zh)) from None
        remember_secrets(self._at.secrets)
        self.name = self._at.model
        self._session: aiohttp.ClientSession | None = None
        self._users = 0
        at, self._limiter, self._timeout = self._at, RateLimiter(None, None), QueueAwareTimeout(_TIMEOUT_SECONDS)
        self._retrier = Retrier("embeddings", at.base_url, at.key_advice, at.secrets, _ATTEMPTS, self._limiter)

    async def embed(self, texts: Sequence[str]) -> list[list[float]]:
        if self._at.lacks_a_key:
            raise JudgeUnavailableError(
                Phrase(
                    f"The embeddings {self.name} need {KEY_VARIABLE} or {self._at.key_variable}.",
                    f"向量模型 {self.name} 需要密钥。请设置 {KEY_VARIABLE} 或 {self._at.key_variable}。",
                )
            )
        async with self._connected() as session:
            batches = (texts[start : start + _MOST_TEXTS] for start in range(0, len(texts), _MOST_TEXTS))
            return [vector for batch in batches for vector in _vectors(await self._reply(session, batch))]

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


def _vectors(reply: bytes) -> list[list[float]]:
    try:
        rows = sorted(json.loads(reply)["data"], key=lambda row: row.get("index", 0))
        return [list(map(float, row["embedding"])) for row in rows]
    except (ValueError, LookupError, TypeError, AttributeError):
        raw = without_secrets(reply[:2000].decode(errors="replace"))
        raise JudgeError("bad_reply", "The embeddings endpoint's reply holds no vectors.", raw) from None

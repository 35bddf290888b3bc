"""Cache verdicts and embeddings, merge duplicate requests and limit concurrency."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from typing import NamedTuple, Protocol, TypeVar

from chidu.errors import ChiduError, JudgeError
from chidu.i18n import Phrase
from chidu.judges.base import Judge, JudgeWrapper
from chidu.judges.embeddings import Embedder, Vector
from chidu.judges.fallback import without_fallbacks
from chidu.models.base import Record, digest
from chidu.models.run import JudgeFailure, Spend, verdict_or_error
from chidu.models.verdict import (
    REPLY_TYPES,
    Claim,
    Coverage,
    CoverageRequest,
    Grounding,
    GroundingRequest,
    JudgeRequest,
    Statement,
    Verdict,
)
from chidu.text.answers import claims
from chidu.text.words import language_of
from chidu.user_code.calling import describe_error

R = TypeVar("R", bound=Record)

_NOTHING_RETRIEVED = Phrase("Nothing was retrieved.", "没有检索到任何内容。")


def _obvious_verdict(request: Record) -> Grounding | Coverage | None:
    """Return the verdict for a request that needs no judge, or None. An empty retrieval supports nothing."""
    if not isinstance(request, GroundingRequest | CoverageRequest) or any(map(str.strip, request.contexts)):
        return None
    if isinstance(request, CoverageRequest):
        return Coverage(statements=(Statement(text=request.references[0]),))
    reason = _NOTHING_RETRIEVED.say(language_of(request.question, request.answer))
    made = claims(request.answer)
    return Grounding(claims=tuple(Claim(text=text, verdict="unsupported", reason=reason) for text in made))


def _vector_key(embedder: Embedder, text: str) -> str:
    return digest("embedding", embedder.cache_scope, text)


class VerdictStore(Protocol):
    """Where verdicts are kept between runs."""

    async def get(self, shape: type[R], key: str, since: float, *, can_wait: bool) -> R | None:
        """Return the stored verdict for a key, or None. Verdicts older than the Unix time `since` are ignored."""

    async def put(self, key: str, verdict: Record) -> None:
        """Store a verdict, returning once it is saved."""

    def check_working(self) -> None:
        """Raises if a verdict could not be saved now."""


class Found(NamedTuple):
    verdict: Verdict | JudgeFailure
    key: str | None
    """The same wherever this judge meets this request. None when no judge was needed."""


class CachedJudge(JudgeWrapper):
    """Asks the inner judge each distinct request once, and opens it on first use.

    `fresh` sets earlier runs' verdicts aside. `known` has a baseline's, by `Found.key`, and outranks the cache.
    """

    def __init__(
        self,
        inner: Judge,
        concurrency: int,
        cache: VerdictStore | None = None,
        *,
        fresh: bool = False,
        known: Mapping[str, Verdict] | None = None,
    ) -> None:
        super().__init__(inner)
        self.cache, self._since, self._known = cache, time.time() if fresh else 0, {} if fresh else known or {}
        self._slots = asyncio.Semaphore(concurrency)
        self._in_flight: dict[str, asyncio.Event] = {}
        self._opening = asyncio.Lock()
        self._is_open = False
        self._reused = 0
        self._vectors_reused: dict[Embedder, int] = {}
        self._fallbacks = inner.identity.fallbacks

    @property
    def spend(self) -> Spend:
        parts = [it.spend.model_copy(update={"reused": reused}) for it, reused in self._vectors_reused.items()]
        embeddings = sum(parts[1:], parts[0]) if parts else None
        return self.inner.spend.model_copy(update={"reused": self._reused, "embeddings": embeddings})

    async def open(self) -> None:
        async with self._opening:
            if not self._is_open:
                await self.inner.open()
                self._is_open = True

    async def close(self) -> None:
        if self._is_open:
            self._is_open = False
            await self.inner.close()

    def screened(self, request: JudgeRequest) -> JudgeRequest | Verdict:
        """The verdict if it needs no judge, else the request as the judge should see it."""
        found = without_fallbacks(request, self._fallbacks)
        return _obvious_verdict(found) or found

    def keys_of(self, request: JudgeRequest) -> tuple[str, str]:
        """The request's `Found.key`, and its key in the cache, which also tells one endpoint from another."""
        asked = digest(request.kind, request.canonical_json())
        return digest(self.fingerprint, asked), digest(self.cache_scope(request.kind), asked)

    async def recall(self, kind: str, key: str, cache_key: str) -> Verdict | None:
        if (known := self._known.get(key)) or not self.cache:
            return known
        # While every slot is taken, a miss would only have to queue for one.
        return await self.cache.get(REPLY_TYPES[kind], cache_key, self._since, can_wait=self._slots.locked())

    async def ask(self, request: JudgeRequest) -> Verdict:
        return verdict_or_error((await self.find(request)).verdict)

    async def find(self, request: JudgeRequest) -> Found:
        """Like `ask`, but it also gives the key, and a failure is returned so that it can be stored."""
        if isinstance(screened := self.screened(request), Verdict):
            return Found(screened, None)
        request = screened
        key, cache_key = self.keys_of(request)
        async with self._alone(key):
            if verdict := await self.recall(request.kind, key, cache_key):
                self._reused += 1
                return Found(verdict, key)
            if not self._is_open:
                await self.open()
            async with self._slots:
                return Found(await self._ask_and_save(request, cache_key), key)

    async def embed(self, embedder: Embedder, texts: Sequence[str]) -> list[list[float]]:
        """The texts' vectors. Only those that are not cached are sent for."""
        self._vectors_reused = {embedder: 0} | self._vectors_reused  # A new dict, since a thread reads `spend`.
        keys = {text: _vector_key(embedder, text) for text in texts}
        async with self._alone(*keys.values()):
            vectors = await self.recall_vectors(embedder, keys)
            self._vectors_reused[embedder] += len(vectors)
            if missing := [text for text in keys if text not in vectors]:
                if self.cache:
                    self.cache.check_working()
                vectors |= zip(missing, await embedder.embed(missing), strict=True)
                if (cache := self.cache) and embedder.cache_scope:
                    await asyncio.gather(*(cache.put(keys[it], Vector.of(vectors[it])) for it in missing))
        return [vectors[text] for text in texts]

    async def recall_vectors(self, embedder: Embedder, texts: Collection[str]) -> dict[str, list[float]]:
        if not (self.cache and embedder.cache_scope):
            return {}
        asked = (self.cache.get(Vector, _vector_key(embedder, it), self._since, can_wait=False) for it in texts)
        return {text: it.values for text, it in zip(texts, await asyncio.gather(*asked), strict=True) if it}

    @contextlib.asynccontextmanager
    async def _alone(self, *keys: str) -> AsyncIterator[None]:
        """Wait until nothing else is being asked under any of these keys, so that its answer is found in the cache."""
        while duplicate := next(filter(None, map(self._in_flight.get, keys)), None):
            await duplicate.wait()
        self._in_flight |= dict.fromkeys(keys, done := asyncio.Event())
        try:
            yield
        finally:
            for key in keys:
                del self._in_flight[key]
            done.set()

    async def _ask_and_save(self, request: JudgeRequest, cache_key: str) -> Verdict | JudgeFailure:
        if self.cache:
            self.cache.check_working()
        try:
            verdict = await self.inner.ask(request)
        except JudgeError as error:
            return JudgeFailure(kind=error.kind, message=str(error), raw=error.raw)
        except ChiduError:
            raise
        except Exception as error:  # A judge's own bug costs these scores, not the run.
            crash = describe_error(error)
            return JudgeFailure(kind="judge_crash", message=str(crash), raw=crash.traceback)
        if self.cache:  # Saved before the slot is released, so a kill costs only the calls in flight.
            await self.cache.put(cache_key, verdict)
        return verdict

"""Standard tests for embeddings with LangChain's interface."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from chidu.testing.base import BaseStandardTests, expect, promise
from chidu.testing.samples import AWKWARD_TEXTS

_TEXTS = (
    "The warranty of the purifier lasts two years.",
    "Rain is expected.",
    "Boil the noodles for a while, then drain.",
)
_CHINESE = ("净化器的保修期是两年", "明天上午可能会下大雨")
_MORE_THAN_A_PROVIDER_TAKES = 40
_SAME = 0.99
"""The similarity at which vectors count as the same, since hosted models give slightly different ones for a text."""


class EmbeddingsTests(BaseStandardTests):
    embeddings: Any
    supports_chinese: bool = True
    is_semantic: bool = True
    """False for a fake."""

    def _query(self, text: str) -> list[float]:
        return _vector(self.setting("embeddings").embed_query(text))

    def _documents(self, texts: Sequence[str]) -> list[list[float]]:
        return _vectors(self.setting("embeddings").embed_documents(list(texts)), len(texts))

    @promise("embed_query returns a list of finite floats, not all zero.", fix="Return vector.tolist().")
    def test_embed_query(self) -> None:
        self._query(_TEXTS[0])

    @promise(
        "embed_documents returns a vector for each text, as long as a query's.",
        fix="Use one model and one number of dimensions for both, and pool each text's tokens into one vector.",
    )
    def test_embed_documents(self) -> None:
        sizes = {len(vector) for vector in (*self._documents(_TEXTS), self._query(_TEXTS[0]))}
        expect(len(sizes) == 1, f"the vectors have the lengths {sorted(sizes)}")

    @promise("aembed_query agrees with embed_query.", fix="Send the same model, prefix and options in both.")
    async def test_aembed_query(self) -> None:
        vector = _vector(await self.setting("embeddings").aembed_query(_TEXTS[0]))
        _expect_same([vector], [self._query(_TEXTS[0])], "aembed_query and embed_query")

    @promise("aembed_documents agrees with embed_documents.", fix="Send the same options, and keep the input's order.")
    async def test_aembed_documents(self) -> None:
        vectors = _vectors(await self.setting("embeddings").aembed_documents(list(_TEXTS)), len(_TEXTS))
        _expect_same(vectors, self._documents(_TEXTS), "aembed_documents and embed_documents")

    @promise(
        "A text's vector is the same alone and in a batch, and stands at the text's place.",
        fix="Sort the reply by its index, undo any sorting by length, and leave padding out of the pooling.",
    )
    def test_batch_order(self) -> None:
        alone = [self._documents([text])[0] for text in _TEXTS]
        _expect_same(self._documents(_TEXTS), alone, "in a batch and alone")

    @promise("No texts give no vectors.", fix="Return [] before calling the provider.")
    def test_no_documents(self) -> None:
        self._documents([])

    @promise(
        "A text that comes twice gets a vector each time.", fix="If you drop repeats to save calls, put them back."
    )
    def test_repeated_documents(self) -> None:
        first, _, last = self._documents([_TEXTS[0], _TEXTS[1], _TEXTS[0]])
        _expect_same([first], [last], "the first and the repeat")

    @promise("A batch may be larger than the provider takes at once.", fix="Split it; some providers take only 10.")
    def test_large_batch(self) -> None:
        texts = [f"Order {number} has been sent." for number in range(_MORE_THAN_A_PROVIDER_TAKES - 1)] + [_TEXTS[2]]
        _expect_same(self._documents(texts)[-1:], self._documents(texts[-1:]), "at the end of a batch and alone")

    @promise("A query gets the same vector each time.", fix="Put the model in evaluation mode, which stops dropout.")
    def test_repeatable(self) -> None:
        _expect_same([self._query(_TEXTS[0])], [self._query(_TEXTS[0])], "two calls")

    @promise(
        "Different Chinese texts get different vectors.",
        fix="Use a multilingual model; an English tokenizer reads every character as unknown.",
        needs="supports_chinese",
    )
    def test_chinese(self) -> None:
        similarity = _cosine(*self._documents(_CHINESE))
        expect(similarity < _SAME, f"two unrelated sentences have a cosine of {similarity:.3f}")

    @promise("Emoji, quotes and line breaks can be embedded.", fix="Send the text as UTF-8, through a JSON encoder.")
    def test_awkward_texts(self) -> None:
        self._documents(AWKWARD_TEXTS)

    @promise(
        "A question is nearer to its answer than to unrelated texts.",
        fix="Check the pooling, and any prefix that the model wants before queries.",
        needs="is_semantic",
    )
    def test_meaning(self) -> None:
        query = self._query("How long is the warranty of the purifier?")
        related, *others = (_cosine(query, vector) for vector in self._documents(_TEXTS))
        expect(related > max(others), f"the answer has a cosine of {related:.3f}, an unrelated text {max(others):.3f}")

    @promise("Concurrent calls each get their own vector.", fix="Keep a call's state in local variables.")
    def test_concurrent_calls(self) -> None:
        alone = list(map(self._query, _TEXTS))
        with ThreadPoolExecutor(2 * len(_TEXTS)) as threads:
            _expect_same(list(threads.map(self._query, _TEXTS * 4)), alone * 4, "beside other calls and alone")


def _vector(value: Any) -> list[float]:
    expect(
        isinstance(value, list) and all(isinstance(it, float) for it in value), f"{value!r:.100} is no list of floats"
    )
    expect(np.isfinite(value).all() and any(value), f"{value!r:.100} is empty, all zero or not finite")
    return list(value)


def _vectors(value: Any, count: int) -> list[list[float]]:
    expect(isinstance(value, list), f"the result is a {type(value).__name__}, not a list")
    expect(len(value) == count, f"{count} text(s) gave {len(value)} vector(s)")
    return list(map(_vector, value))


def _cosine(first: Sequence[float], second: Sequence[float]) -> float:
    return float(np.dot(first, second) / np.linalg.norm(first) / np.linalg.norm(second))


def _expect_same(these: Sequence[Sequence[float]], those: Sequence[Sequence[float]], which: str) -> None:
    least = min(_cosine(first, second) for first, second in zip(these, those, strict=True))
    expect(least >= _SAME, f"{which}: the vectors differ, with a cosine of {least:.3f}")

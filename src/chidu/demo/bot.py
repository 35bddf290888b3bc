"""The demo's bot: BM25 retrieval and an extractive reader. Its mistakes are real, not scripted."""

import math
import re
import zlib
from collections import Counter
from collections.abc import Mapping

import bm25s

from chidu.models.case import Context
from chidu.models.trial import Output
from chidu.text.words import language_of

_HAN = "\u4e00-\u9fff"
_FILLER_WORDS = re.compile(
    r"\b(an?|the|is|are|was|were|be|do|does|did|i|my|me|your?|its?|of|to|in|on|for|at|by|with|and|or|how|what|when"
    r"|where|which|who|why|can|much|many|long|often|there|this|that|s)\b"
)
_FILLER_HAN = re.compile("多少|多久|什么|怎么|哪里|可以|需要|[的了吗呢是几哪谁我]")
_MANNERS = {
    "en": (
        "Thanks for asking! {said} [{source}]\n\nLet me know if there is anything else.",
        "### Answer\n{said} [{source}]",
        "Sorry for the wait 🙏 Here is what I found:\n- {said}\n\nHope that helps!",
        "Good question. According to the handbook: {said} 😊",
    ),
    "zh": (
        "您好，感谢咨询！{said}[{source}]\n\n如还有其他问题，欢迎随时联系我。",
        "### 答复\n{said}[{source}]",
        "不好意思让您久等了🙏 为您查到以下信息：\n- {said}\n\n希望对您有帮助！",
        "好的～根据手册：{said}😊",
    ),
}
_REFUSALS = {"en": "Sorry, I could not find that in the documents.", "zh": "抱歉，资料中没有相关信息。"}
_FIGURE = re.compile(r"(?<![A-Za-z\d])\$?\d+(?:[.:]\d+)?%?(?![A-Za-z\d]|[.:]\d)")


def terms(text: str) -> list[str]:
    """Split text into search terms: English words without a plural s, and pairs of adjacent Chinese characters."""
    words = [word.removesuffix("s") for word in re.findall("[a-z0-9]+", _FILLER_WORDS.sub(" ", text.lower()))]
    runs = re.findall(f"[{_HAN}]+", _FILLER_HAN.sub(" ", text))
    return words + [run[start : start + 2] for run in runs for start in range(max(1, len(run) - 1))]


def split_sentences(text: str) -> list[str]:
    return [part.strip() for part in re.split(r"(?<=[。！？])|(?<=[.!?])\s+(?=[A-Z])", text) if part.strip()]


class Bot:
    """Retrieves `k` chunks, and answers with the sentence that shares the most with the question.

    With `whole_chunks` it answers with the chunk that does. It declines when its choice holds less than `confidence`
    of the question's terms, rare ones weighing more.
    """

    def __init__(self, chunks: Mapping[str, str], *, k: int, confidence: float, whole_chunks: bool = False) -> None:
        self._ids, self._texts = list(chunks), list(chunks.values())
        self._k, self._confidence, self._whole_chunks = k, confidence, whole_chunks
        indexed = [terms(text) for text in self._texts]
        self._chunks_with = Counter(term for chunk in indexed for term in set(chunk))
        self._index = bm25s.BM25()
        self._index.index(indexed, show_progress=False)

    def __call__(self, question: str) -> Output:
        contexts = self.retrieve(question)
        return Output(answer=self.read(question, contexts), contexts=contexts)

    def retrieve(self, question: str) -> list[Context]:
        known = [term for term in terms(question) if term in self._chunks_with]
        scores = self._index.get_scores(known) if known else []
        best = sorted(range(len(scores)), key=lambda index: -scores[index])[: self._k]
        return [Context(id=self._ids[i], text=self._texts[i], score=float(scores[i])) for i in best if scores[i] > 0]

    def read(self, question: str, contexts: list[Context]) -> str:
        weights = {term: math.log(1 + len(self._ids) / (1 + self._chunks_with[term])) for term in terms(question)}

        def overlap(passage: str) -> float:
            present = set(terms(passage))
            return sum(weight for term, weight in weights.items() if term in present) / sum(weights.values())

        texts = [it.text for it in contexts]
        passages = texts if self._whole_chunks else [it for text in texts for it in split_sentences(text)]
        best = max(passages, key=overlap, default=None)
        return best if best is not None and overlap(best) >= self._confidence else _REFUSALS[language_of(question)]


class ChattyBot(Bot):
    """A bot that words its answer as support bots do, with courtesies, Markdown, citation marks and emoji."""

    def read(self, question: str, contexts: list[Context]) -> str:
        said, manners = super().read(question, contexts), _MANNERS[language_of(question)]
        source = next((rank for rank, it in enumerate(contexts, 1) if said in it.text), None)
        manner = manners[zlib.crc32(question.encode()) % len(manners)]
        return manner.format(said=_FIGURE.sub(r"**\g<0>**", said), source=source) if source else said

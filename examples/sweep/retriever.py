"""A BM25 retriever over the handbook, with two things to tune: the size of a chunk, and how many to return."""

import re
from pathlib import Path

import bm25s

import chidu

HANDBOOK = Path(__file__).with_name("handbook.md").read_text(encoding="utf-8")


def terms(text: str) -> list[str]:
    """Words cut to five letters, which is a crude way to match "charge" with "charging"."""
    return [word[:5] for word in re.findall(r"\w+", text.lower()) if word not in bm25s.stopwords.STOPWORDS_EN_PLUS]


def chunks_of(text: str, size: int) -> list[str]:
    """Whole sentences, packed into chunks of at most `size` characters."""
    chunks = [""]
    for sentence in re.split(r"(?<=\.)\s+", text.strip()):
        if chunks[-1] and len(chunks[-1]) + len(sentence) >= size:
            chunks.append("")
        chunks[-1] = f"{chunks[-1]} {sentence}".strip()
    return chunks


class Retriever:
    def __init__(self, size: int = 200) -> None:
        """chidu makes one instance for each size, however many values of k it tries."""
        self.chunks = chunks_of(HANDBOOK, size)
        self.index = bm25s.BM25()
        self.index.index(list(map(terms, self.chunks)), show_progress=False)

    def __call__(self, question: str, k: int = 3) -> chidu.Output:
        scores = self.index.get_scores(terms(question) or ["?"])
        best = sorted(range(len(self.chunks)), key=lambda at: -scores[at])[:k]
        found = [self.chunks[at] for at in best]
        # No model is called. This is the prompt that one would have to read, at four characters a token.
        tokens = len("\n".join([*found, question])) // 4
        return chidu.Output(contexts=found, usage={"model": "gpt-4o", "input_tokens": tokens})

"""Embeddings that count words, so that texts which share some are near."""

import re
import zlib

from langchain_core.embeddings import Embeddings


class HashedWords(Embeddings):
    pattern = r"[a-z0-9]+|\S"

    def vector(self, text):
        counts = [0.0] * 256
        for word in re.findall(self.pattern, text.lower()) or ["unknown"]:
            counts[zlib.crc32(word.encode()) % 256] += 1
        return counts

    def embed_query(self, text):
        return self.vector(text)

    def embed_documents(self, texts):
        return [self.vector(text) for text in texts]

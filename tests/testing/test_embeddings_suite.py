import random
import time

import numpy as np
import pytest
from broken import assert_caught, names_of
from word_vectors import HashedWords

from chidu.testing import EmbeddingsTests


class TestHashedWords(EmbeddingsTests):
    embeddings = HashedWords()


def changed(**members):
    return type("Broken", (HashedWords,), members)()


def batching(arrange):
    return changed(embed_documents=lambda self, texts: [self.vector(text) for text in arrange(texts)])


async def prefixed(self, text):
    return self.vector(f"query: {text}")


async def backwards(self, texts):
    return self.embed_documents(texts[::-1])


def through_self(self, text):
    self.text = text
    time.sleep(0.02)
    return self.vector(self.text)


BROKEN = {
    "test_embed_query": [
        (changed(embed_query=lambda self, text: np.array(self.vector(text))), "no list of floats"),
        (changed(embed_query=lambda self, text: [float("nan")] * 256), "not finite"),
    ],
    "test_embed_documents": [(changed(embed_query=lambda self, text: [*self.vector(text), 1.0]), "256, 257")],
    "test_aembed_query": [(changed(aembed_query=prefixed), "vectors differ")],
    "test_aembed_documents": [(changed(aembed_documents=backwards), "vectors differ")],
    "test_batch_order": [(batching(lambda texts: sorted(texts, key=len)), "in a batch and alone")],
    "test_no_documents": [(batching(lambda texts: [texts[0], *texts[1:]]), "IndexError")],
    "test_repeated_documents": [(batching(dict.fromkeys), r"3 text\(s\) gave 2")],
    "test_large_batch": [(batching(lambda texts: texts[:10]), r"40 text\(s\) gave 10")],
    "test_repeatable": [(changed(embed_query=lambda self, text: [random.random() for _ in range(256)]), "two calls")],
    "test_chinese": [(changed(pattern="[a-z]+"), "cosine of 1.000")],
    "test_awkward_texts": [(batching(lambda texts: [it.encode("gbk").decode("gbk") for it in texts]), "gbk")],
    "test_meaning": [(changed(vector=lambda self, text: [1.0, float(text.count(","))]), "an unrelated text")],
    "test_concurrent_calls": [(changed(embed_query=through_self), "beside other calls")],
}


@pytest.mark.parametrize("test", names_of(EmbeddingsTests))
def test_each_catches_broken_embeddings(test):
    for embeddings, seen in BROKEN[test]:
        assert_caught(EmbeddingsTests, test, seen, embeddings=embeddings)

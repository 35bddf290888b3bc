import re
import time
import uuid

import pytest
from broken import assert_caught, names_of
from langchain_core.documents import Document
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.retrievers import BaseRetriever
from langchain_core.vectorstores import InMemoryVectorStore

from chidu.testing import RetrieverTests

CHUNKS = {"a": "the warranty lasts two years", "b": "the return period is 15 days", "c": "the shop opens at nine"}
QUERIES = ["the warranty", "the return period"]


class WordRetriever(BaseRetriever):
    k: int = 2
    last: str = ""
    kept: list = []  # noqa: RUF012 - a pydantic field

    def search(self, query, k):
        ranked = sorted(CHUNKS, key=lambda name: -len(set(query.split()) & set(CHUNKS[name].split())))
        return [Document(CHUNKS[name], metadata={"id": name}) for name in ranked[:k]]

    def _get_relevant_documents(self, query, *, run_manager, k=None):
        return self.search(query, k or self.k)


class TestWordRetriever(RetrieverTests):
    retriever = WordRetriever()
    queries = QUERIES


class TestLangChainsVectorStore(RetrieverTests):
    queries = QUERIES

    @pytest.fixture
    def retriever(self):
        return InMemoryVectorStore.from_texts(list(CHUNKS.values()), DeterministicFakeEmbedding(size=8)).as_retriever()


def changed(**methods):
    return type("Broken", (WordRetriever,), {"__module__": __name__, **methods})()


def searching(search):
    return changed(search=lambda self, query, k: search(WordRetriever.search(self, query, k), self, query))


async def other_async_search(self, query, *, run_manager):
    return self.search(query, 1)


def sticky_k(self, query, *, run_manager, k=None):
    self.k = k or self.k
    return self.search(query, self.k)


def through_self(self, query, k):
    self.last = query
    time.sleep(0.02)
    return WordRetriever.search(self, self.last, k)


def with_ids(make_id):
    return searching(lambda found, *_: [Document(it.page_content, id=make_id(n)) for n, it in enumerate(found)])


BROKEN = {
    "test_invoke": [(searching(lambda found, *_: [it.page_content for it in found]), "not a list of Documents")],
    "test_ainvoke": [(changed(_aget_relevant_documents=other_async_search), "ainvoke found")],
    "test_batch": [(changed(batch=lambda self, queries: [self.invoke(it) for it in sorted(queries)]), "batch found")],
    "test_results_depend_on_the_query": [(searching(lambda *_: [Document("same")]), "every query found")],
    "test_results_are_repeatable": [(searching(lambda found, self, _: self.kept.extend(found) or self.kept), "then")],
    "test_no_duplicates": [(searching(lambda found, *_: found * 2), "twice")],
    "test_k": [
        (changed(_get_relevant_documents=sticky_k), "next call was limited"),
        (changed(search=lambda self, query, k: WordRetriever.search(self, query, 2)), "k=1 found"),
    ],
    "test_chunk_ids": [
        (with_ids(lambda rank: None), "has no id"),
        (with_ids(str), "names both"),
        (with_ids(lambda rank: uuid.uuid4().hex), "changed from"),
    ],
    "test_awkward_queries": [(searching(lambda found, _, query: re.compile(query) and found), "unterminated")],
    "test_callbacks": [(changed(invoke=lambda self, query, config=None: self.search(query, 2)), r"runs were \[\]")],
    "test_concurrent_queries": [(changed(search=through_self), "beside other queries")],
}


@pytest.mark.parametrize("test", names_of(RetrieverTests))
def test_each_catches_a_broken_retriever(test):
    for retriever, seen in BROKEN[test]:
        assert_caught(RetrieverTests, test, seen, retriever=retriever, queries=QUERIES)

"""Standard tests for a LangChain retriever."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from langchain_core.documents import Document
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler

from chidu.adapters.outputs import read_contexts
from chidu.testing.base import BaseStandardTests, expect, promise
from chidu.testing.samples import AWKWARD_TEXTS, expect_sound_ids

_ROUNDS = 4


class RetrieverTests(BaseStandardTests):
    retriever: Any
    queries: Sequence[str]
    """Two or more queries for which the index has different documents."""
    k_argument: str | None = "k"
    """The keyword of `invoke` that limits the number of results."""
    has_chunk_ids: bool = True

    def _found(self, query: str, **options: Any) -> list[str]:
        return _texts(self.setting("retriever").invoke(query, **options))

    def _queries(self) -> list[str]:
        return self.several("queries")

    @promise(
        "invoke returns a list of Documents that have text.",
        fix="Return [Document(page_content=...)] from _get_relevant_documents, and fill the index before the tests.",
    )
    def test_invoke(self) -> None:
        for query in self._queries():
            found = self._found(query)
            expect(found and all(map(str.strip, found)), f"{query!r} found {found!r}")

    @promise(
        "ainvoke finds what invoke finds.",
        fix="Give _aget_relevant_documents the same search and options, or delete it to inherit the default.",
    )
    async def test_ainvoke(self) -> None:
        query = self._queries()[0]
        found, wanted = _texts(await self.setting("retriever").ainvoke(query)), self._found(query)
        expect(found == wanted, f"ainvoke found {found!r:.200}, and invoke {wanted!r:.200}")

    @promise("batch answers its queries in their order.", fix="Put each result at its query's index, as it comes.")
    def test_batch(self) -> None:
        queries = self._queries()
        found = [_texts(documents) for documents in self.setting("retriever").batch(queries)]
        expect(found == list(map(self._found, queries)), f"batch found {found!r:.300} for {queries!r}")

    @promise(
        "Different queries find different documents.", fix="Pass the query on to the search, and to any cache key."
    )
    def test_results_depend_on_the_query(self) -> None:
        found = {tuple(self._found(query)) for query in self._queries()}
        expect(len(found) > 1, f"every query found {next(iter(found))!r:.200}")

    @promise(
        "A query finds the same documents in the same order, whatever was asked before.",
        fix="Build the result list anew in each call, and break ties by id.",
    )
    def test_results_are_repeatable(self) -> None:
        queries = self._queries()
        before, after = list(map(self._found, queries)), list(map(self._found, queries))
        expect(before == after, f"first {before!r:.200}, then {after!r:.200}")

    @promise("No document comes twice in one result.", fix="Merge hits by id, and do not index a file twice.")
    def test_no_duplicates(self) -> None:
        for query in self._queries():
            found = self._found(query)
            expect(len(set(found)) == len(found), f"{query!r} found a document twice: {found!r:.300}")

    @promise(
        "k=1 gives the best document alone, and only for that call.",
        fix="Take k as a keyword of _get_relevant_documents, and keep it in a local variable.",
        needs="k_argument",
    )
    def test_k(self) -> None:
        query = max(self._queries(), key=lambda query: len(self._found(query)))
        usual, limited = self._found(query), self._found(query, **{self.setting("k_argument"): 1})
        expect(len(usual) > 1, "no query finds two documents, so a limit of one shows nothing")
        expect(limited == usual[:1], f"k=1 found {limited!r:.300}")
        expect(self._found(query) == usual, "the next call was limited too")

    @promise(
        "Each document has an id, and the id and its text go together in every call.",
        fix="Set metadata['id'] at indexing, from the source and the position or a hash: not the rank or a new UUID.",
        needs="has_chunk_ids",
    )
    def test_chunk_ids(self) -> None:
        results = [self.setting("retriever").invoke(query) for query in self._queries() * 2]
        expect_sound_ids([read_contexts(documents, None) or () for documents in results])

    @promise(
        "Quotes, operators, Chinese and emoji in a query are only text.",
        fix="Pass the query as a parameter, or escape it for the search engine's syntax.",
    )
    def test_awkward_queries(self) -> None:
        for query in AWKWARD_TEXTS:
            self._found(query)

    @promise(
        "Callbacks see one retriever run, with the query and the documents. Traces get their contexts this way.",
        fix="Override _get_relevant_documents rather than invoke.",
    )
    def test_callbacks(self) -> None:
        query, collector = self._queries()[0], RunCollectorCallbackHandler()
        found = self._found(query, config={"callbacks": [collector]})
        runs = [(run.run_type, run.inputs.get("query")) for run in collector.traced_runs]
        expect(runs == [("retriever", query)], f"the runs were {runs!r}")
        reported = _texts((collector.traced_runs[0].outputs or {}).get("documents"))
        expect(reported == found, f"callbacks saw {reported!r:.200}, and the caller {found!r:.200}")

    @promise("Concurrent queries each get their own documents.", fix="Keep a call's state in local variables.")
    def test_concurrent_queries(self) -> None:
        alone = {query: self._found(query) for query in self._queries()}
        with ThreadPoolExecutor(2 * len(alone)) as threads:
            together = list(threads.map(self._found, queries := [*alone] * _ROUNDS))
        for query, found in zip(queries, together, strict=True):
            expect(found == alone[query], f"beside other queries, {query!r} found {found!r:.300}")


def _texts(documents: Any) -> list[str]:
    is_well_formed = isinstance(documents, list) and all(isinstance(document, Document) for document in documents)
    expect(is_well_formed, f"the result is {documents!r:.200}, not a list of Documents")
    return [document.page_content for document in documents]

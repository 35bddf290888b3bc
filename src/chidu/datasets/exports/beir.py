"""Read a BEIR set: the queries in queries.jsonl, and their relevant documents in qrels/SPLIT.tsv."""

import contextlib
import csv
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from chidu.datasets import limits
from chidu.datasets.aliases import fold
from chidu.datasets.columns import ColumnNames
from chidu.datasets.decoding import TextFile
from chidu.datasets.errors import BadInputError, Notes, excerpt, line_place, listing, within
from chidu.datasets.grid import Rows
from chidu.datasets.json_files import json_rows
from chidu.datasets.values import SourceRow, to_text
from chidu.i18n import Phrase

_QUERIES, _QRELS = "queries.jsonl", "qrels"
_SPLITS = ("test", "dev", "train")
_SCORE = re.compile(r"-?\d{1,9}(?:\.\d+)?(?:[eE][-+]?\d+)?")
_HEADER = ("queryid", "corpusid", "score")
_SPLIT_READ = Phrase(
    "The queries judged in qrels/{split} are read. For another split, name its file in place of this one.",
    "已读取 qrels/{split} 中有标注的查询。如需其他划分，请直接指定对应的文件。",
)
_GRADED = Phrase(
    "The qrels have grades. Every document with a score above 0 counts as equally relevant, also in ndcg.",
    "qrels 中的相关度分了等级。得分大于 0 的文档一律视为同等相关，ndcg 也是如此。",
)
_NONE_RELEVANT = Phrase("a query with no relevant document", "没有相关文档的查询")
_NOT_A_JUDGEMENT = Phrase(
    "expected a query's id, a document's id and a score, between tabs, but found {found}",
    "应为用制表符分隔的查询 id、文档 id 和得分，实际是 {found}",
)
_NO_SUCH_QUERY = Phrase(
    "qrels/{split} judges {count} query id(s) that queries.jsonl lacks, such as {ids}. "
    "Add those queries, or remove their lines from the qrels",
    "qrels/{split} 中有 {count} 个查询 id 不在 queries.jsonl 中，如 {ids}。请补上这些查询，或从 qrels 中删除对应的行",
)


class Beir(NamedTuple):
    queries: Path
    qrels: Path

    @classmethod
    def at(cls, path: Path) -> "Beir | None":
        """The set that a path is the folder, the queries or a qrels file of."""
        with contextlib.suppress(OSError, ValueError):
            is_qrels = path.suffix == ".tsv" and path.is_file() and (path := path.absolute()).parent.name == _QRELS
            folder = path.parent.parent if is_qrels else path.parent if path.name == _QUERIES else path
            splits = [path] if is_qrels else sorted(folder.glob(f"{_QRELS}/*.tsv"), key=_preference)
            if splits and (folder / _QUERIES).is_file():
                return cls(folder / _QUERIES, splits[0])
        return None

    @property
    def name(self) -> str:
        """Every set's files have the same names, so this has the folder's."""
        return f"{self.queries.absolute().parent.resolve().name}.{self.qrels.name}"

    def rows(self, names: ColumnNames, notes: Notes, encoding: str | None) -> Rows:
        limits.check(self.queries.stat().st_size, limits.FILE_BYTES, limits.OF_FILE_BYTES)
        limits.check(self.qrels.stat().st_size, limits.DOCUMENT_BYTES, limits.OF_FILE_BYTES)
        queries = json_rows(TextFile(self.queries, encoding, notes), names, notes)
        try:
            relevant = _relevant(TextFile(self.qrels, encoding, notes), notes)
        except BadInputError as error:
            raise error.at(f"{_QRELS}/{self.qrels.name}") from None
        notes.add(_SPLIT_READ, split=self.qrels.name)

        def judged() -> Iterator[SourceRow]:
            unseen = dict.fromkeys(relevant)
            for row in _placed(queries):
                values = {("question" if key == "text" else key): it for key, it in row.values.items()}
                query_id = next((to_text(it) for key, it in values.items() if names.field_of(key) == "id"), "")
                unseen.pop(query_id, None)
                if ids := relevant.get(query_id):
                    given = row.values if names.is_chosen("text") else values
                    yield row._replace(values=given | {"relevant_ids": list(ids)})
                elif ids is not None:
                    notes.left_out.add(row.place, str(values.get("question", "")), _NONE_RELEVANT)
            if unseen:
                raise BadInputError(_NO_SUCH_QUERY.fill(split=self.qrels.name, count=len(unseen), ids=listing(unseen)))

        return judged


def _placed(queries: Rows) -> Iterator[SourceRow]:
    """The user may have named the folder or the qrels, so a line number alone would mislead."""
    try:
        yield from (row._replace(place=within(_QUERIES, row.place)) for row in queries())
    except BadInputError as error:
        raise error.at(_QUERIES) from None


def _preference(qrels: Path) -> tuple[int, str]:
    return (*_SPLITS, qrels.stem).index(qrels.stem), qrels.name


def _relevant(file: TextFile, notes: Notes) -> dict[str, dict[str, None]]:
    """The ids of each judged query's relevant documents. TREC's form, with a second column of zeros, is read too."""
    relevant: dict[str, dict[str, None]] = {}
    grades: set[float] = set()
    places: list[int] = []
    for number, line in enumerate(file.lines(), 1):
        if not any(cells := _cells(line)):
            continue
        if not relevant and set(_HEADER) <= set(headings := list(map(fold, cells))):
            places = list(map(headings.index, _HEADER))
            continue
        picked = [cells[it] for it in places if it < len(cells)] if places else [cells[0], *cells[1:][-2:]]
        if len(picked) != 3 or not all(picked) or not _SCORE.fullmatch(picked[2]) or (not places and len(cells) > 4):
            if number == 1 and not _SCORE.fullmatch(cells[-1]):  # A header with other names
                continue
            raise BadInputError(_NOT_A_JUDGEMENT.fill(found=excerpt(line.strip())), line_place(number))
        query, document, score = picked
        documents = relevant.setdefault(query, {})
        if float(score) > 0:
            documents[document] = None
            grades.add(float(score))
    if len(grades) > 1:
        notes.add(_GRADED)
    return relevant


def _cells(line: str) -> list[str]:
    try:
        return (
            [it.strip() for it in next(csv.reader([line.rstrip()], delimiter="\t"))]
            if "\t" in line.rstrip()
            else line.split()
        )
    except csv.Error:
        return [line]

"""Read question sets that come with their passages: SQuAD and those shaped like it, and LlamaIndex's pairs."""

from collections.abc import Iterator, Mapping
from typing import Any

from chidu.datasets.errors import BadInputError, excerpt, item_place
from chidu.datasets.fields import to_items, to_references
from chidu.datasets.nesting import objects_in, opened
from chidu.datasets.values import SourceRow, is_blank, row_from_object, to_text
from chidu.models.base import digest

_CMRC_NAMES = {"query_text": "question", "query_id": "id"}
_FLATTENED = ("answers.text", "answers.answer_start")


def squad_rows(row: SourceRow) -> Iterator[SourceRow]:
    """Yield the questions of an article, or of one paragraph."""
    title = {"title": row.values["title"]} if "title" in row.values else {}
    for paragraph in objects_in(row.values.get("paragraphs")) or [row.values]:
        evidence = _evidence(paragraph.get("context", paragraph.get("context_text")), title.get("title"))
        for number, item in enumerate(paragraph.get("qas") or (), 1):
            asked = {
                _CMRC_NAMES.get(key, key): it for key, it in row_from_object(item_place(number), item).values.items()
            }
            place = item_place(to_text(asked["id"])) if "id" in asked else row.place
            answers = _alternatives(asked.pop("answers", None))
            yield SourceRow(place, title | evidence | answers | asked)


def is_mrqa_header(values: Mapping[str, object]) -> bool:
    """MRQA's files have a paragraph on each line but the first."""
    return values.keys() == {"header"} and isinstance(values["header"], Mapping)


def from_flat_squad(values: dict[str, object]) -> dict[str, object]:
    """Read a row of Hugging Face's form, which has the paragraph in `context`, and no answers if there are none."""
    if "context" not in values or "question" not in values:
        return values
    answers = {"text": values[_FLATTENED[0]]} if _FLATTENED[0] in values else opened(values.get("answers"))
    spans = any("answer_start" in it for it in objects_in(answers))
    if isinstance(answers, Mapping) and "text" in answers:
        answers = answers["text"]
    elif not spans and not (answers == [] and "is_impossible" in values):
        return values
    rest = {key: it for key, it in values.items() if key not in ("context", "answers", *_FLATTENED)}
    found = _alternatives(answers)
    answerable = {} if "is_impossible" in rest else {"answerable": bool(found["answers"])}
    evidence = _evidence(values["context"], values.get("title"))
    return evidence | found | answerable | rest


def _evidence(paragraph: object, title: object) -> dict[str, object]:
    """The group is the paragraph, since a sample often has a single article, and one group gives no interval."""
    text = to_text(paragraph)
    return {"reference_contexts": [text], "group": f"{to_text(title)} {digest(text)[:8]}".strip() if text else ""}


def _alternatives(answers: object) -> dict[str, object]:
    return {"answers": list(dict.fromkeys(to_references(answers))), "reference_match": "any"}


def llamaindex_rows(row: SourceRow) -> Iterator[SourceRow]:
    """Yield the queries of an `EmbeddingQAFinetuneDataset` or a `QueryResponseDataset`."""
    queries, corpus, relevant, responses = (
        _by_id(row.values.get(key)) for key in ("queries", "corpus", "relevant_docs", "responses")
    )
    for query_id, question in queries.items():
        try:
            ids = list(map(to_text, to_items(relevant.get(query_id))))
        except BadInputError as error:
            raise error.at(f"relevant_docs, {excerpt(query_id)}") from None
        values: dict[str, object] = {"id": query_id, "question": question}
        if ids:
            passages = [corpus[it] for it in ids if not is_blank(corpus.get(it))]
            values |= {"relevant_ids": ids, "reference_contexts": passages, "group": ids[0]}
        yield SourceRow(item_place(query_id), values | ({"reference": responses.get(query_id)} if responses else {}))


def _by_id(members: object) -> dict[str, Any]:
    return {to_text(key): it for key, it in members.items()} if isinstance(members, Mapping) else {}

"""The chunks that an app has indexed, from a file or from Python."""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from chidu.core.errors import DatasetError
from chidu.core.language import Phrase
from chidu.datasets.aliases import fold
from chidu.datasets.list_cells import parse_object
from chidu.datasets.problems import BadInputError, Notes, listing
from chidu.datasets.reading import read_rows
from chidu.datasets.values import to_text
from chidu.generate.chunking import Chunk, content_id

_TEXT = ("text", "content", "pagecontent", "chunk", "内容", "文本", "正文")
_ID = ("id", "chunkid", "docid", "编号", "片段id")
_TITLE = ("title", "标题")
_DOCUMENT = ("source", "document", "documentid", "docid", "filename", "来源", "文档", *_TITLE)
_BLANK = Phrase("Chunks with no text were left out, starting at {place}.", "已略去没有文字的片段，第一个在 {place}。")


def chunks_in_file(path: str | os.PathLike[str], encoding: str | None, notes: Notes) -> Iterator[Chunk]:
    # The reader of cases takes a list of bare texts for questions.
    rows = (
        (f"{os.fspath(path)}, {place}", values["question"] if values.keys() == {"question"} else values)
        for place, values in read_rows(path, None, encoding)
    )
    return _chunks(rows, notes)


def chunks_in_memory(items: Iterable[object], notes: Notes) -> Iterator[Chunk]:
    """Texts, dicts or LangChain Documents."""
    return _chunks(((f"item {number}", item) for number, item in enumerate(items, 1)), notes)


def _chunks(items: Iterable[tuple[str, object]], notes: Notes) -> Iterator[Chunk]:
    for place, item in items:
        try:
            chunk = _chunk(item)
        except BadInputError as error:
            raise DatasetError(str(error.at(place))) from None
        if chunk.text:
            yield chunk
        else:
            notes.add(_BLANK, place=place)


def _chunk(item: Any) -> Chunk:
    if isinstance(item, str):
        item = {"text": item}
    elif not isinstance(item, Mapping):
        names = ("id", "text", "page_content", "metadata")
        item = {name: getattr(item, name) for name in names if hasattr(item, name)}
    own = _by_plain_name(item)
    if not own.keys() & _TEXT:
        raise BadInputError(f"a chunk needs text, content or page_content, but has {listing(item) or 'none'}")
    metadata = own.get("metadata")
    metadata = _by_plain_name(parse_object(metadata) if isinstance(metadata, str) else metadata)

    def first(keys: tuple[str, ...]) -> str:
        return next((text for members in (own, metadata) for key in keys if (text := to_text(members.get(key)))), "")

    text, app_id, document, title = map(first, (_TEXT, _ID, _DOCUMENT, _TITLE))
    return Chunk(app_id or content_id(document, text), text, document, (title,) if title else (), bool(app_id))


def _by_plain_name(members: object) -> dict[str, object]:
    return {fold(str(key)): value for key, value in members.items()} if isinstance(members, Mapping) else {}

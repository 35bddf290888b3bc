"""Load chunks from documents or from the app's own index, and report what could not be read."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from chidu.datasets import limits
from chidu.datasets.aliases import fold
from chidu.datasets.errors import BadInputError, Notes, listing
from chidu.datasets.reading import SUFFIXES, read_rows
from chidu.datasets.values import parse_object, to_text
from chidu.errors import ChiduError, DatasetError, missing_extra
from chidu.generate.chunking import Block, Chunk, chunks_of, content_id, markdown_blocks, text_blocks
from chidu.i18n import Phrase
from chidu.utils.system import expanded, storable

_TEXT = ("text", "content", "pagecontent", "chunk", "内容", "文本", "正文")
_ID = ("id", "chunkid", "docid", "编号", "片段id")
_TITLE = ("title", "标题")
_DOCUMENT = ("source", "document", "documentid", "docid", "filename", "来源", "文档", *_TITLE)
_BLANK = Phrase("Chunks with no text were left out, starting at {place}.", "已略去没有文字的片段，第一个在 {place}。")

MOST_FILES = 20_000
MOST_BYTES = 200 * limits.MIB
MOST_CHARACTERS = 20_000_000
_MARKDOWN = (".md", ".markdown", ".mdx")
_DOCUMENTS = (*_MARKDOWN, ".txt", ".text", ".rst", ".pdf", ".docx")
_OLD_WORD = (".doc", ".wps", ".rtf", ".odt")
_CHUNK_FILES = SUFFIXES.difference(_DOCUMENTS)
_CAUSES_NAMED = 20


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


@dataclass
class Corpus:
    chunks: list[Chunk] = field(default_factory=list)
    unread: dict[str, str] = field(default_factory=dict)
    """Files found in a folder, each with the cause."""
    notes: list[Phrase] = field(default_factory=list)
    characters: int = 0

    def add(self, chunks: Iterable[Chunk], notes: Notes, origin: str) -> None:
        for chunk in chunks:
            self.chunks.append(chunk)
            self.characters += len(chunk.text)
            if self.characters > MOST_CHARACTERS:
                raise DatasetError(f"The documents hold more than {MOST_CHARACTERS:,} characters, which is the limit.")
        self.notes += [Phrase(f"{origin}: {note.en}", f"{origin}：{note.zh}") for note in notes.phrases()]


def read_corpus(documents: Any, encoding: str | None = None, outputs: Collection[Path] = ()) -> Corpus:
    """A file that is named has to be readable. `outputs` are our own files, which a folder may hold."""
    if isinstance(documents, Mapping | bytes) or not isinstance(documents, Iterable | os.PathLike):
        raise DatasetError(f"Documents are a path, or a list of paths or chunks, not a {type(documents).__name__}.")
    items = [Path(documents)] if isinstance(documents, str | os.PathLike) else list(documents)
    corpus, notes = Corpus(), Notes()
    roots = [expanded(item) for item in items if _is_path(item)]
    named = set(roots)
    for path, name in _files(roots, outputs).items():
        try:
            _read(corpus, path, name, encoding, is_named=path in named)
        except (BadInputError, OSError) as error:
            cause = f"cannot be read: {error.strerror or error}" if isinstance(error, OSError) else str(error)
            if path in named:
                raise DatasetError(storable(f"{path}: {cause}")) from None
            corpus.unread[storable(str(path))] = cause
    corpus.add(chunks_in_memory((item for item in items if not _is_path(item)), notes), notes, "data")
    if not corpus.chunks:
        causes = [f"\n{path}: {cause}" for path, cause in corpus.unread.items()]
        raise DatasetError("There is no text to write questions from." + "".join(causes[:_CAUSES_NAMED]))
    return corpus


def _is_path(item: object) -> bool:
    """In a list, a string is a text unless it names a file or looks as if it were meant to."""
    if not isinstance(item, str):
        return isinstance(item, os.PathLike)
    is_a_name = len(item.split()) == 1 and item.lower().endswith((*_DOCUMENTS, *_CHUNK_FILES, *_OLD_WORD, "/"))
    return is_a_name or os.path.exists(item)  # noqa: PTH110 - Path.exists raises for a long text


def _files(roots: Iterable[Path], outputs: Collection[Path]) -> dict[Path, str]:
    """Each file once, with a name that does not depend on where its folder is."""
    names: dict[Path, str] = {}
    ours = {os.path.realpath(path) for path in outputs}
    seen, taken = set(ours), set()
    for root in roots:
        if os.path.realpath(root) in ours:
            raise DatasetError(f"{root} is both read and written. Name another file to write.")
        for path in _walk(root) if root.is_dir() else [root]:
            if (real := os.path.realpath(path)) not in seen:
                name = path.name if path == root else path.relative_to(root).as_posix()
                names[path] = storable(path.as_posix() if name in taken else name)
                seen.add(real)
                taken.add(name)
            if len(names) > MOST_FILES:
                raise DatasetError(f"{root}: more than {MOST_FILES:,} files, which is the limit.")
    return names


def _walk(folder: Path) -> Iterator[Path]:
    """A folder that is not entered is given like a file, so that it is named with its cause."""
    for path in sorted(folder.iterdir()) if os.access(folder, os.R_OK | os.X_OK) else [folder]:
        enters = path != folder and path.is_dir() and not path.is_symlink() and not _is_hidden(path)
        yield from _walk(path) if enters else [path]


def _is_hidden(path: Path) -> bool:
    return path.name.startswith((".", "~$"))


def _read(corpus: Corpus, path: Path, name: str, encoding: str | None, *, is_named: bool) -> None:
    suffix, notes = path.suffix.lower(), Notes()
    if not is_named and _is_hidden(path):
        raise BadInputError("hidden or temporary, so it is read only when named")
    if path.is_dir():
        raise BadInputError("a link to a folder is read only when named" if path.is_symlink() else "no permission")
    if not path.is_file():
        raise BadInputError("there is no such file or folder")
    if not (size := path.stat().st_size):
        raise BadInputError("the file is empty")
    limits.check(size, MOST_BYTES, "bytes in a file")
    if suffix in _CHUNK_FILES and not is_named:
        raise BadInputError("a data file is read as the app's chunks only when named")
    if suffix in _CHUNK_FILES:
        chunks = list(chunks_in_file(path, encoding, notes))
    else:
        chunks = list(chunks_of(name, _blocks(path, encoding, notes)))
    if not chunks:
        raise BadInputError("there is no text in it")
    corpus.add(chunks, notes, name)


def _blocks(path: Path, encoding: str | None, notes: Notes) -> Iterable[Block]:
    """Each format's library is imported only when it is needed."""
    suffix = path.suffix.lower()
    if suffix in _OLD_WORD:
        raise BadInputError(f"{suffix} documents are not supported. Save it as .docx")
    if suffix not in _DOCUMENTS:
        raise BadInputError(f"the extension names no known kind of document ({', '.join(_DOCUMENTS)})")
    if suffix in (".pdf", ".docx"):
        try:
            from chidu.generate.documents import pdf_blocks, word_blocks
        except ModuleNotFoundError:
            raise ChiduError(missing_extra(f"Reading {path.name}", "documents")) from None
        return pdf_blocks(path, notes) if suffix == ".pdf" else word_blocks(path)
    return (markdown_blocks if suffix in _MARKDOWN else text_blocks)(path, encoding, notes)

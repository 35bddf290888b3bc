"""Load chunks from documents or from the app's own index, and report what could not be read."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from chidu.datasets import limits
from chidu.datasets.aliases import fold
from chidu.datasets.errors import BadInputError, Notes, in_both, item_place, listing, unreadable, within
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
_NO_TEXT = Phrase("There is no text to write questions from.", "没有可用来出题的文字。")
_ABOUT_A_FILE = Phrase("{path}: {cause}", "{path}：{cause}")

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
        (within(os.fspath(path), place), values["question"] if values.keys() == {"question"} else values)
        for place, values in read_rows(path, None, encoding)
    )
    return _chunks(rows, notes)


def chunks_in_memory(items: Iterable[object], notes: Notes) -> Iterator[Chunk]:
    """Read chunks from texts, dicts or LangChain Documents."""
    return _chunks(((item_place(number), item) for number, item in enumerate(items, 1)), notes)


def _chunks(items: Iterable[tuple[str, object]], notes: Notes) -> Iterator[Chunk]:
    for place, item in items:
        try:
            chunk = _chunk(item)
        except BadInputError as error:
            raise DatasetError(error.at(place).phrase) from None
        if chunk.text:
            yield chunk
        else:
            notes.add(_BLANK, place=in_both(place))


def _chunk(item: Any) -> Chunk:
    if isinstance(item, str):
        item = {"text": item}
    elif not isinstance(item, Mapping):
        names = ("id", "text", "page_content", "metadata")
        item = {name: getattr(item, name) for name in names if hasattr(item, name)}
    own = _by_plain_name(item)
    if not own.keys() & _TEXT:
        raise BadInputError(
            Phrase(
                f"a chunk needs text, content or page_content, but has {listing(item) or 'none'}",
                f"片段需要 text、content 或 page_content，现有的是：{listing(item) or '无'}",
            )
        )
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
    causes: dict[str, Phrase] = field(default_factory=dict)
    """Why each skipped file of a folder was not read, by its path."""
    notes: list[Phrase] = field(default_factory=list)
    characters: int = 0

    @property
    def unread(self) -> dict[str, str]:
        """The same causes, in English."""
        return {path: cause.en for path, cause in self.causes.items()}

    def add(self, chunks: Iterable[Chunk], notes: Notes, origin: str) -> None:
        for chunk in chunks:
            self.chunks.append(chunk)
            self.characters += len(chunk.text)
            if self.characters > MOST_CHARACTERS:
                raise DatasetError(
                    Phrase(
                        f"The documents hold more than {MOST_CHARACTERS:,} characters, which is the limit.",
                        f"文档的总字符数超过上限 {MOST_CHARACTERS:,}。",
                    )
                )
        self.notes += [Phrase(f"{origin}: {note.en}", f"{origin}：{note.zh}") for note in notes.phrases()]


def read_corpus(documents: Any, encoding: str | None = None, outputs: Collection[Path] = ()) -> Corpus:
    """Read files, folders or chunks into a corpus.

    A file that is named has to be readable, while one in a folder may be skipped. `outputs` are the files to be
    written, which a folder may hold.
    """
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
            cause = (unreadable(error) if isinstance(error, OSError) else error).phrase
            if path in named:
                raise DatasetError(_ABOUT_A_FILE.fill(path=storable(str(path)), cause=cause)) from None
            corpus.causes[storable(str(path))] = cause
    corpus.add(chunks_in_memory((item for item in items if not _is_path(item)), notes), notes, "data")
    if not corpus.chunks:
        causes = [_ABOUT_A_FILE.fill(path=path, cause=cause) for path, cause in corpus.causes.items()]
        raise DatasetError(_NO_TEXT).followed_by(*causes[:_CAUSES_NAMED])
    return corpus


def _is_path(item: object) -> bool:
    """Whether an item of a list is a path.

    A string is a text unless it names a file or looks as if it were meant to.
    """
    if not isinstance(item, str):
        return isinstance(item, os.PathLike)
    is_a_name = len(item.split()) == 1 and item.lower().endswith((*_DOCUMENTS, *_CHUNK_FILES, *_OLD_WORD, "/"))
    return is_a_name or os.path.exists(item)  # noqa: PTH110 - Path.exists raises for a long text


def _files(roots: Iterable[Path], outputs: Collection[Path]) -> dict[Path, str]:
    """List each file once, with a name that does not depend on where its folder is."""
    names: dict[Path, str] = {}
    ours = {os.path.realpath(path) for path in outputs}
    seen, taken = set(ours), set()
    for root in roots:
        if os.path.realpath(root) in ours:
            raise DatasetError(
                Phrase(
                    f"{root} is both read and written. Name another file to write.",
                    f"{root} 既是输入又是输出。请换一个输出文件。",
                )
            )
        for path in _walk(root) if root.is_dir() else [root]:
            if (real := os.path.realpath(path)) not in seen:
                name = path.name if path == root else path.relative_to(root).as_posix()
                names[path] = storable(path.as_posix() if name in taken else name)
                seen.add(real)
                taken.add(name)
            if len(names) > MOST_FILES:
                raise DatasetError(
                    Phrase(
                        f"{root}: more than {MOST_FILES:,} files, which is the limit.",
                        f"{root}：文件数超过上限 {MOST_FILES:,}。",
                    )
                )
    return names


def _walk(folder: Path) -> Iterator[Path]:
    """Yield a folder's files. A folder that is not entered is yielded too, so that it is reported with its cause."""
    for path in sorted(folder.iterdir()) if os.access(folder, os.R_OK | os.X_OK) else [folder]:
        enters = path != folder and path.is_dir() and not path.is_symlink() and not _is_hidden(path)
        yield from _walk(path) if enters else [path]


def _is_hidden(path: Path) -> bool:
    return path.name.startswith((".", "~$"))


def _read(corpus: Corpus, path: Path, name: str, encoding: str | None, *, is_named: bool) -> None:
    suffix, notes = path.suffix.lower(), Notes()
    if not is_named and _is_hidden(path):
        raise BadInputError(
            Phrase("hidden or temporary, so it is read only when named", "隐藏文件或临时文件，只有单独指定时才读取")
        )
    if path.is_dir() and path.is_symlink():
        raise BadInputError(
            Phrase("a link to a folder is read only when named", "指向文件夹的链接，只有单独指定时才读取")
        )
    if path.is_dir():
        raise BadInputError(Phrase("no permission", "没有权限"))
    if not path.is_file():
        raise BadInputError(Phrase("there is no such file or folder", "文件或文件夹不存在"))
    if not (size := path.stat().st_size):
        raise BadInputError(Phrase("the file is empty", "文件是空的"))
    limits.check(size, MOST_BYTES, limits.OF_FILE_BYTES)
    if suffix in _CHUNK_FILES and not is_named:
        raise BadInputError(
            Phrase(
                "a data file is read as the app's chunks only when named",
                "数据文件只有单独指定时，才作为应用的片段读取",
            )
        )
    if suffix in _CHUNK_FILES:
        chunks = list(chunks_in_file(path, encoding, notes))
    else:
        chunks = list(chunks_of(name, _blocks(path, encoding, notes)))
    if not chunks:
        raise BadInputError(Phrase("there is no text in it", "其中没有文字"))
    corpus.add(chunks, notes, name)


def _blocks(path: Path, encoding: str | None, notes: Notes) -> Iterable[Block]:
    """Read a document's headings and text. Each format's library is imported only when it is needed."""
    suffix = path.suffix.lower()
    if suffix in _OLD_WORD:
        raise BadInputError(
            Phrase(f"{suffix} documents are not supported. Save it as .docx", f"不支持 {suffix} 文档，请另存为 .docx")
        )
    if suffix not in _DOCUMENTS:
        raise BadInputError(
            Phrase(
                f"the extension names no known kind of document ({', '.join(_DOCUMENTS)})",
                f"无法从扩展名识别文档类型（支持 {', '.join(_DOCUMENTS)}）",
            )
        )
    if suffix in (".pdf", ".docx"):
        try:
            from chidu.generate.documents import pdf_blocks, word_blocks
        except ModuleNotFoundError:
            raise ChiduError(missing_extra(Phrase(f"Reading {path.name}", f"读取 {path.name}"), "documents")) from None
        return pdf_blocks(path, notes) if suffix == ".pdf" else word_blocks(path)
    return (markdown_blocks if suffix in _MARKDOWN else text_blocks)(path, encoding, notes)

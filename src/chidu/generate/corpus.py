"""From whatever the user names to chunks, with an account of all that was not read."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from chidu.core.encoding import storable
from chidu.core.errors import DatasetError
from chidu.core.language import Phrase
from chidu.core.paths import expanded
from chidu.datasets import SUFFIXES, limits
from chidu.datasets.problems import BadInputError, Notes
from chidu.generate.app_chunks import chunks_in_file, chunks_in_memory
from chidu.generate.chunking import Block, Chunk, chunks_of
from chidu.generate.text_files import markdown_blocks, text_blocks

MOST_FILES = 20_000
MOST_BYTES = 200 * limits.MIB
MOST_CHARACTERS = 20_000_000
_MARKDOWN = (".md", ".markdown", ".mdx")
_DOCUMENTS = (*_MARKDOWN, ".txt", ".text", ".rst", ".pdf", ".docx")
_OLD_WORD = (".doc", ".wps", ".rtf", ".odt")
_CHUNK_FILES = SUFFIXES.difference(_DOCUMENTS)
_CAUSES_NAMED = 20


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
    if suffix == ".pdf":
        from chidu.generate.pdf_files import pdf_blocks

        return pdf_blocks(path, notes)
    if suffix == ".docx":
        from chidu.generate.word_files import word_blocks

        return word_blocks(path)
    return (markdown_blocks if suffix in _MARKDOWN else text_blocks)(path, encoding, notes)

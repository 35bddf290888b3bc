"""Saving what was written, without overwriting what a person has edited."""

import hashlib
import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from chidu.core.case import Case, CaseSet
from chidu.core.errors import ChiduError, DatasetError
from chidu.core.experiment import DatasetVersion
from chidu.core.record import Record, digest
from chidu.datasets import SUFFIXES, write_cases
from chidu.datasets.atomic import replacing
from chidu.generate.chunking import Chunk
from chidu.store import Store
from chidu.store.datasets import content_digest
from chidu.store.names import check_name

_CASE_SUFFIXES = sorted(SUFFIXES - {".xlsm"})
_NOT_OURS = "{what} exists, and has been edited or came from elsewhere. Choose another name, or add --replace."


class _Ours(Record):
    """Stored under the digest of some content, to say that it is just as we wrote it."""


@dataclass(frozen=True)
class Destination:
    file: Path | None
    name: str | None
    chunk_file: Path | None
    replace: bool

    @property
    def files(self) -> list[Path]:
        return [path for path in (self.file, self.chunk_file) if path]

    def check_names(self) -> None:
        """So that a slip is found before anything is paid for."""
        if self.name is not None:
            check_name(self.name)
            if self.name.rpartition("@")[2].removeprefix("v").isdigit() and "@" in self.name:
                raise ChiduError(f"--name takes a dataset's name without a version, not {self.name!r}.")
        for path, suffixes in ((self.file, _CASE_SUFFIXES), (self.chunk_file, [".jsonl"])):
            if path and path.suffix.lower() not in suffixes:
                raise ChiduError(f"{path}: the extension has to be one of {', '.join(suffixes)}.")
            if path and (path.is_dir() or not path.parent.is_dir() or not os.access(path.parent, os.W_OK)):
                raise ChiduError(f"{path}: no file can be written there. Check that the folder exists.")
        if len({os.path.realpath(path) for path in self.files}) < len(self.files):
            raise ChiduError("--output and --save-chunks name the same file.")

    def check_unedited(self, store: Store) -> None:
        present = {str(path): _file_digest(path) for path in self.files if path.exists()}
        if self.name and (history := store.datasets.versions(self.name)):
            present[f"The dataset {self.name!r}"] = history[-1].digest
        for what, content in present.items():
            if not self.replace and store.verdicts.recall(_Ours, _key(content)) is None:
                raise ChiduError(_NOT_OURS.format(what=what))

    def save(self, store: Store, cases: Sequence[Case], chunks: Sequence[Chunk]) -> DatasetVersion | None:
        self.check_unedited(store)  # Someone may have begun to edit while the model wrote.
        case_set = CaseSet(cases)
        if self.chunk_file:
            _write(store, self.chunk_file, lambda draft: _write_chunks(chunks, draft))
        if self.file:
            _write(store, self.file, lambda draft: write_cases(case_set, draft))
        if self.name is None:
            return None
        store.verdicts.keep(_key(content_digest(case_set)[0]), _Ours())
        return store.datasets.add(self.name, case_set)[0]


def _write(store: Store, path: Path, fill: Callable[[Path], None]) -> None:
    """The mark comes first, so that no kill can leave a file of ours without one."""
    with replacing(path) as draft:
        try:
            fill(draft)
        except DatasetError as error:
            raise DatasetError(str(error).replace(str(draft), str(path))) from None
        store.verdicts.keep(_key(_file_digest(draft)), _Ours())


def _write_chunks(chunks: Sequence[Chunk], path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="\n") as file:
        for chunk in chunks:
            row = {"id": chunk.id, "source": chunk.document, "title": " > ".join(chunk.headings), "text": chunk.text}
            print(json.dumps(row, ensure_ascii=False), file=file)


def _file_digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise ChiduError(f"{path}: cannot be read: {error.strerror}.") from None


def _key(content: str) -> str:
    return digest("generated", content)

"""Replacing a file all at once, but not labels that the new one lacks, nor a baseline with anything else."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from chidu.core.archive import FORMAT
from chidu.core.errors import DatasetError
from chidu.core.paths import expanded
from chidu.datasets.labels import labels_in
from chidu.datasets.problems import BadInputError

_SHEETS = (".xlsx", ".csv", ".tsv")


def is_a_baseline(file: Path) -> bool:
    with file.open("rb") as opened:
        return file.suffix.lower() == ".json" and f'"{FORMAT}"'.encode() in opened.read(200)


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A draft that takes the file's place if the block ends well. Failures become `DatasetError`."""
    target = Path(os.path.realpath(expanded(path)))
    try:
        # A folder rather than a temporary file, so that the draft gets ordinary permissions.
        with TemporaryDirectory(prefix=".chidu-", dir=target.parent) as folder:
            draft = Path(folder, target.name)
            yield draft
            if target.is_file():
                if target.suffix.lower() in _SHEETS and (held := labels_in(target)) and not held <= labels_in(draft):
                    raise DatasetError(
                        f"{os.fspath(path)} holds labels that this would overwrite. Name another file, or delete it."
                    )
                if is_a_baseline(target) and not is_a_baseline(draft):
                    raise DatasetError(
                        f"{os.fspath(path)} is a baseline, which this would overwrite. Name another file."
                    )
                shutil.copymode(target, draft)
            draft.replace(target)
    except BadInputError as error:
        raise DatasetError(str(error.at(os.fspath(path)))) from None
    except OSError as error:
        raise DatasetError(f"{os.fspath(path)}: cannot be written: {error.strerror or error}") from error

from pathlib import Path

import pytest

from chidu.datasets.reading import read_cases
from chidu.errors import DatasetError


@pytest.fixture
def save():
    def write(name, content, encoding="utf-8"):
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return name

    return write


@pytest.fixture(scope="session")
def read():
    return lambda source, **options: list(read_cases(source, **options).cases)


@pytest.fixture(scope="session")
def notes():
    return lambda source, **options: " ".join(note.en for note in read_cases(source, **options).notes)


@pytest.fixture(scope="session")
def refusal():
    def message(source, **options):
        with pytest.raises(DatasetError) as caught:
            read_cases(source, **options)
        return str(caught.value)

    return message

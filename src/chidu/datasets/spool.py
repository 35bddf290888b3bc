"""Holding validated cases without holding them in memory."""

import threading
import weakref
from collections.abc import Iterable, Iterator
from tempfile import SpooledTemporaryFile

from chidu.core.case import Case
from chidu.datasets.limits import MIB


class SpooledCases:
    """Cases as JSON lines, in a file once there are many. Iterations are independent, and may overlap."""

    def __init__(self, cases: Iterable[Case]) -> None:
        self._file = SpooledTemporaryFile(max_size=4 * MIB)  # noqa: SIM115 - lives as long as this object
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()
        self._count = 0
        for case in cases:
            self._file.write(case.to_json().encode() + b"\n")
            self._count += 1

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Case]:
        position = 0
        while True:
            with self._lock:
                self._file.seek(position)
                lines = self._file.readlines(MIB // 16)
                position = self._file.tell()
            if not lines:
                return
            yield from map(Case.model_validate_json, lines)

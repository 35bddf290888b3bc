"""An answer as it arrives in pieces."""

import time

_THINKING, _THOUGHT = "<think>", "</think>"


class Speech:
    def __init__(self, *, drops_thinking: bool) -> None:
        self._drops_thinking = drops_thinking
        self._pieces: list[tuple[float, str]] = []

    def add(self, piece: str) -> None:
        self._pieces.append((time.perf_counter(), piece))

    def replace(self, whole: str) -> None:
        """The answer still began when it did."""
        if whole.startswith(said := self._said()):
            self.add(whole[len(said) :])
        else:
            self._pieces = [(self.began or time.perf_counter(), whole)]

    @property
    def text(self) -> str | None:
        """None if nothing came, not even an empty piece."""
        said = self._said()
        return said[self._start_in(said) :] if self._pieces else None

    @property
    def began(self) -> float | None:
        """When the first visible character came, by `time.perf_counter`."""
        said = self._said()
        before = len(said) - len(said[self._start_in(said) :].lstrip())
        for moment, piece in self._pieces:
            if (before := before - len(piece)) < 0:
                return moment
        return None

    def _said(self) -> str:
        return "".join(piece for _, piece in self._pieces)

    def _start_in(self, said: str) -> int:
        """Some models leave out the opening tag; one that runs out of room leaves out the closing one."""
        if not self._drops_thinking:
            return 0
        _, closed, answer = said.rpartition(_THOUGHT)
        if answer.lstrip().startswith(_THINKING):
            return len(said)
        return len(said) - len(answer.lstrip()) if closed else 0

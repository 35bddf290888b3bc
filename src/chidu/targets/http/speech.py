"""An answer as it arrives in pieces."""

import time
from itertools import pairwise

_THINKING, _THOUGHT = "<think>", "</think>"


class Speech:
    def __init__(self, *, drops_thinking: bool, may_repeat: bool = False) -> None:
        """`may_repeat` is for a stream of no known format, whose pieces may say again what came before."""
        self._drops_thinking, self._may_repeat = drops_thinking, may_repeat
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
        for moment, piece in self._news():
            if (before := before - len(piece)) < 0:
                return moment
        return None

    def _said(self) -> str:
        return "".join(piece for _, piece in self._news())

    def _news(self) -> list[tuple[float, str]]:
        """What each piece adds. Some streams send the whole answer so far each time, and some once more at the end."""
        pieces = [it for it in self._pieces if it[1]]
        texts = [text for _, text in pieces]
        if not self._may_repeat or len(distinct := set(texts)) < 2:
            return pieces
        is_no_accident = not texts[-1].strip().isdigit() and len(set(texts[-1])) > 1  # 1 and 10 may well be 110.
        if (is_no_accident or len(distinct) > 2) and all(now.startswith(before) for before, now in pairwise(texts)):
            return [(at, text[len(before) :]) for (at, text), before in zip(pieces, ["", *texts], strict=False)]
        return pieces[:-1] if is_no_accident and texts[-1] == "".join(texts[:-1]) else pieces

    def _start_in(self, said: str) -> int:
        """Some models leave out the opening tag; one that runs out of room leaves out the closing one."""
        if not self._drops_thinking:
            return 0
        _, closed, answer = said.rpartition(_THOUGHT)
        if answer.lstrip().startswith(_THINKING):
            return len(said)
        return len(said) - len(answer.lstrip()) if closed else 0

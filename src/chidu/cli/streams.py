"""Output that outlives its reader. A pipe that `head` has closed must not change the exit status, which CI reads."""

import io
import sys
from typing import Any, TextIO


class _Pipe(io.FileIO):
    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return len(data)


def forgiving(descriptor: int, like: TextIO) -> TextIO:
    """A stream on the descriptor, set up like the other, that drops what nobody is left to read."""
    at_once = bool(like.line_buffering or getattr(like, "write_through", False))
    raw = _Pipe(descriptor, "w", closefd=False)
    return io.TextIOWrapper(io.BufferedWriter(raw), like.encoding, "backslashreplace", line_buffering=at_once)


def prepare_standard_streams() -> None:
    sys.stdout, sys.stderr = _prepared(sys.stdout), _prepared(sys.stderr)


def _prepared(stream: TextIO) -> TextIO:
    if not isinstance(stream, io.TextIOWrapper):
        return stream
    stream.reconfigure(errors="backslashreplace")  # A legacy console cannot show every character.
    return stream if stream.isatty() or stream.seekable() else forgiving(stream.fileno(), stream)

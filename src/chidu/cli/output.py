"""Print results, notes and errors. Standard output holds the result and nothing else."""

import contextlib
import enum
import io
import json
import os
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, TextIO

import typer

from chidu.errors import ChiduError
from chidu.i18n import Language, Phrase

if TYPE_CHECKING:
    from chidu.report.document import Document
    from chidu.report.output import Presentable
    from chidu.report.report import Report


_ERROR = Phrase("Error: {message}", "错误：{message}")
_WROTE = Phrase("Wrote {file}", "已写入 {file}")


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


class Status(enum.IntEnum):
    FELL_SHORT = 1
    BAD_INPUT = 2
    FAILED_SCORES = 3
    INTERNAL_ERROR = 4


def reserve_stdout() -> TextIO:
    """Send what the app prints, even from C or from a call that hangs, to standard error. Gives the real stream."""
    sys.stdout.flush()
    real = forgiving(os.dup(1), sys.stdout)
    os.dup2(2, 1)
    return real


def print_json(value: dict[str, Any], stream: TextIO | None = None) -> None:
    print(json.dumps(value, ensure_ascii=False, indent=1), file=_utf8(stream or sys.stdout), flush=True)


def print_document(document: "Document") -> None:
    from chidu.report.terminal import draw

    draw(document)


def print_note(note: str) -> None:
    from chidu.utils.system import printable

    print(printable(note), file=sys.stderr)


def error_language(lang: str | None) -> Language:
    """Choose an error's language as for a report, but without raising: the error may be about those very settings."""
    from chidu.config import choose_language
    from chidu.config.loading import read_config_file

    with contextlib.suppress(ChiduError):
        lang = lang or os.environ.get("CHIDU_LANG") or read_config_file().get("lang")
    for wanted in (lang, None):
        with contextlib.suppress(ChiduError):
            return choose_language(wanted)
    return "en"


def print_error(error: ChiduError, lang: str | None) -> None:
    """Print an error on standard error. One that has no translation is printed wholly in English."""
    language = "en" if error.phrase.zh == error.phrase.en else error_language(lang)
    print_note(_ERROR.say(language, message=error.phrase))


def print_report(report: "Report", as_json: bool, stream: TextIO) -> None:
    if as_json:
        for note in report.notes:
            print_note(note)
        report.write_json(_utf8(stream))
    else:
        report.show(stream)
    stream.flush()


def check_reports(paths: list[str] | None) -> None:
    from chidu.report.output import check_destination

    for path in paths or ():
        check_destination(path)


@contextlib.contextmanager
def saving(result: "Presentable", paths: list[str] | None) -> Iterator[None]:
    """Write the files after the block has printed, even if it could not."""
    try:
        yield
    finally:
        for path in paths or ():
            save_report(result, path)


def save_report(result: "Presentable", path: str) -> None:
    result.save(path)
    print_note(_WROTE.say(result._language, file=path))


def finish_with(report: "Report", as_json: bool, reports: list[str] | None, stream: TextIO) -> None:
    try:
        with saving(report, reports):
            print_report(report, as_json, stream)
    except ChiduError as error:
        if report.finished:
            raise
        print_error(error, report._language)
    if not report.finished:
        raise typer.Exit(Status.FAILED_SCORES)


def _utf8(stream: Any) -> Any:
    """Switch a stream to UTF-8, which JSON needs whatever the console's encoding."""
    stream.reconfigure(encoding="utf-8")
    return stream

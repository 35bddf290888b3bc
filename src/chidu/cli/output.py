"""Standard output holds the result and nothing else."""

import contextlib
import enum
import json
import os
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, TextIO

import typer

from chidu.cli.streams import forgiving
from chidu.core.errors import ChiduError
from chidu.core.language import Phrase

if TYPE_CHECKING:
    from chidu.report.document import Document
    from chidu.report.presentable import Presentable
    from chidu.report.report import Report

_ERROR = Phrase("Error: {message}", "错误：{message}")
_WROTE = Phrase("Wrote {file}", "已写入 {file}")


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
    from chidu.report.terminal import printable

    print(printable(note), file=sys.stderr)


def print_error(error: ChiduError, lang: str | None) -> None:
    """In Chinese only if the whole message can be."""
    from chidu.report.locale import choose_language

    is_translated = error.phrase.zh != error.phrase.en
    print_note(_ERROR.say(choose_language(lang) if is_translated else "en", message=error.phrase))


def print_report(report: "Report", as_json: bool, stream: TextIO) -> None:
    if as_json:
        for note in report.notes:
            print_note(note)
        report.write_json(_utf8(stream))
    else:
        report.show(stream)
    stream.flush()


def check_reports(paths: list[str] | None) -> None:
    from chidu.report.presentable import check_destination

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
    """JSON is UTF-8 whatever the console's encoding."""
    stream.reconfigure(encoding="utf-8")
    return stream

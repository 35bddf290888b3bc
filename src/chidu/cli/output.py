"""Standard output holds the result and nothing else."""

import json
import os
import sys
from typing import TYPE_CHECKING, Any, TextIO

if TYPE_CHECKING:
    from chidu.report.document import Document
    from chidu.report.report import Report


def reserve_stdout() -> TextIO:
    """Send what the app prints, even from C or from a call that hangs, to standard error. Gives the real stream."""
    sys.stdout.flush()
    real = os.fdopen(os.dup(1), "w", encoding=sys.stdout.encoding, errors="backslashreplace")
    os.dup2(2, 1)
    return real


def print_json(value: dict[str, Any]) -> None:
    _utf8(sys.stdout).write(json.dumps(value, ensure_ascii=False, indent=1) + "\n")


def print_document(document: "Document") -> None:
    from chidu.report.terminal import draw

    draw(document)


def print_note(note: str) -> None:
    from chidu.report.terminal import printable

    print(printable(note), file=sys.stderr)


def print_report(report: "Report", as_json: bool, stream: TextIO) -> None:
    if as_json:
        for note in report.notes:
            print_note(note)
        report.write_json(_utf8(stream))
    else:
        report.show(stream)
    stream.flush()


def _utf8(stream: Any) -> Any:
    """JSON is UTF-8 whatever the console's encoding."""
    stream.reconfigure(encoding="utf-8")
    return stream

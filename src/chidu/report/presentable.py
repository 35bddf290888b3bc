"""What every result can do: show itself in a terminal or a notebook, and be saved in any format."""

import json
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from chidu.core.errors import ChiduError
from chidu.core.language import Language
from chidu.core.paths import expanded
from chidu.datasets import read_cases, write_table
from chidu.datasets.atomic import is_a_baseline, replacing
from chidu.datasets.reading import read_case_rows
from chidu.datasets.tables import Cell
from chidu.report import figures, html, junit, markdown, terminal
from chidu.report.document import Document
from chidu.report.own_columns import with_own_columns

SUFFIXES = (".html", ".htm", ".md", ".xlsx", ".csv", ".tsv", ".xml", ".json")
_ONLY_IN_REPORTS = ({"repeat", "diagnosis"}, {"change", "candidate_diagnosis"})
_LONGEST_CELL = 16_000
"""Within Excel's limit even if every character is an emoji."""


def check_destination(path: str | os.PathLike[str]) -> None:
    """So that a slip in the name is found before a run, not after it."""
    file = expanded(path)
    if file.suffix.lower() not in SUFFIXES:
        raise ChiduError(f"{file}: a report's extension gives its format, one of {', '.join(SUFFIXES)}.")
    nearest = next((it for it in file.parents if os.path.lexists(it)), file.parent)
    if not nearest.is_dir():
        raise ChiduError(f"{file}: {nearest} is not a folder.")
    _check_it_holds_no_cases(file)


class Presentable(ABC):
    _language: Language

    @abstractmethod
    def to_records(self) -> list[dict[str, Any]]: ...

    @abstractmethod
    def _document(self, detail: str) -> Document:
        """`detail` is `brief` or `page`."""

    @abstractmethod
    def _outcomes(self) -> Iterator[junit.Outcome]: ...

    @abstractmethod
    def _save_json(self, path: str | os.PathLike[str]) -> None: ...

    def _metadata(self) -> list[dict[str, Any]]:
        """For each record that is of a case, the columns that only its sheet has."""
        return []

    def show(self, file: TextIO | None = None) -> None:
        """Print the terminal report."""
        self._draw("brief", file)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write HTML, Markdown, XLSX, CSV, JUnit XML or JSON, as the extension says."""
        check_destination(path)
        try:
            expanded(path).parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise ChiduError(f"{os.fspath(path)}: its folder cannot be made: {error.strerror or error}.") from None
        match Path(path).suffix.lower():
            case ".html" | ".htm":
                write_text(path, html.as_page(self._document("page")))
            case ".md":
                write_text(path, markdown.as_markdown(self._document("brief")))
            case ".xml":
                write_text(path, junit.as_xml(self._document("brief").title, self._outcomes()))
            case ".json":
                self._save_json(path)
            case _:
                records = with_own_columns(self.to_records(), self._metadata())
                write_table(
                    path, list(records[0] if records else ["id"]), ([*map(_cell, it.values())] for it in records)
                )

    def _draw(self, detail: str, file: TextIO | None) -> None:
        terminal.draw(self._document(detail), file)

    def __repr__(self) -> str:
        return terminal.as_text(self._document("brief"))

    def _repr_html_(self) -> str:
        return html.as_fragment(self._document("brief"))


class PresentableDict(Presentable):
    """A result whose JSON is small enough to be one dict."""

    @abstractmethod
    def to_dict(self) -> dict[str, Any]: ...

    def _save_json(self, path: str | os.PathLike[str]) -> None:
        write_text(path, json.dumps(self.to_dict(), ensure_ascii=False, indent=1) + "\n")


def write_text(path: str | os.PathLike[str], text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace", newline="\n")


def _check_it_holds_no_cases(file: Path) -> None:
    """A report may take another report's place, but not that of a question sheet."""
    if not file.is_file() or is_a_baseline(file):
        return
    try:
        read_cases(file)
        columns = set(next(read_case_rows(file, None, None))[1])
    except (ChiduError, StopIteration):
        return
    if not any(it <= columns for it in _ONLY_IN_REPORTS):
        raise ChiduError(f"{file} holds cases, which this report would overwrite. Name another file.")


def _cell(value: Any) -> Cell:
    if isinstance(value, list):
        value = value[0] if len(value) == 1 else json.dumps(value, ensure_ascii=False) if value else ""
    return figures.shortened(value, _LONGEST_CELL) if isinstance(value, str) else value

"""Show a result in a terminal or a notebook, and save it in any format."""

import json
import os
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, TextIO
from xml.etree import ElementTree

from chidu.datasets.agent_columns import agent_columns_of
from chidu.datasets.reading import read_case_rows, read_cases
from chidu.datasets.writing import Cell, is_a_baseline, replacing, write_table
from chidu.errors import ChiduError, os_reason
from chidu.i18n import Language, Phrase
from chidu.models.case import Case
from chidu.report import figures, html, markdown, terminal
from chidu.report.document import Document
from chidu.utils.system import expanded, printable

_NOT_IN_XML = dict.fromkeys([0xFFFE, 0xFFFF], "\ufffd")
_LONGEST_MESSAGE = 200

_MOST_COLUMNS = 100
"""The most extra columns in a report. More are taken for data of varying shape, and go into one column."""

SUFFIXES = (".html", ".htm", ".md", ".xlsx", ".csv", ".tsv", ".xml", ".json")
_ONLY_IN_REPORTS = ({"repeat", "diagnosis"}, {"change", "candidate_diagnosis"})
_LONGEST_CELL = 16_000
"""The most characters in a cell, which is within Excel's limit even if every one is an emoji."""


class JUnitCase(NamedTuple):
    group: str
    name: str
    problem: Literal["failure", "error", "skipped"] | None
    detail: str
    seconds: float | None = None
    is_shown: bool = False
    """Whether the detail is written even without a problem."""


def as_xml(title: str, outcomes: Iterable[JUnitCase]) -> str:
    root = ElementTree.Element("testsuites")
    suite, problems = ElementTree.SubElement(root, "testsuite", name=_legal(title)), Counter[str | None]()
    for it in outcomes:
        problems[it.problem] += 1
        names = {"classname": f"chidu.{it.group}", "name": _legal(it.name), "time": f"{it.seconds or 0:.3f}"}
        case = ElementTree.SubElement(suite, "testcase", names)
        if it.problem:
            message = figures.shortened(_legal(it.detail).partition("\n")[0], _LONGEST_MESSAGE)
            ElementTree.SubElement(case, it.problem, message=message).text = _legal(it.detail)
        elif it.is_shown:
            ElementTree.SubElement(case, "system-out").text = _legal(it.detail)
    counts = {"tests": problems.total(), "failures": problems["failure"], "errors": problems["error"]}
    for element in (root, suite):
        element.attrib |= {name: str(count) for name, count in counts.items()}
    suite.set("skipped", str(problems["skipped"]))
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'


def _legal(text: str) -> str:
    return printable(text).translate(_NOT_IN_XML)


def own_columns(case: Case) -> dict[str, Any]:
    """Return a case's extra columns from its dataset, beyond those that every report has."""
    return case.metadata | agent_columns_of(case)


def with_own_columns(records: list[dict[str, Any]], metadata: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Add the dataset's extra columns to the records, last, so that the report's own keep their places and names."""
    keys = dict.fromkeys(key for its in metadata for key in its)
    if len(keys) > _MOST_COLUMNS:
        return with_own_columns(records, [{"metadata": its} for its in metadata])
    for key in keys:
        heading = key
        while heading in records[0]:
            heading = f"metadata.{heading}"
        for record, its in zip(records, metadata, strict=True):
            value = its.get(key)
            record[heading] = json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value
    return records


def check_destination(path: str | os.PathLike[str]) -> None:
    """Check that a report can be saved at this path, so that a mistake is found before a run and not after it."""
    file = expanded(path)
    if file.suffix.lower() not in SUFFIXES:
        known = ", ".join(SUFFIXES)
        raise ChiduError(
            Phrase(
                f"{file}: a report's extension gives its format, one of {known}.",
                f"{file}：报告的格式由扩展名决定，可用的有 {known}。",
            )
        )
    nearest = next((it for it in file.parents if os.path.lexists(it)), file.parent)
    if not nearest.is_dir():
        raise ChiduError(Phrase(f"{file}: {nearest} is not a folder.", f"{file}：{nearest} 不是文件夹。"))
    _check_it_holds_no_cases(file)


class Presentable(ABC):
    _language: Language

    @abstractmethod
    def to_records(self) -> list[dict[str, Any]]: ...

    @abstractmethod
    def _document(self, detail: str) -> Document:
        """Build the report. `detail` is `brief` or `page`."""

    @abstractmethod
    def _outcomes(self) -> Iterator[JUnitCase]: ...

    @abstractmethod
    def _save_json(self, path: str | os.PathLike[str]) -> None: ...

    def _metadata(self) -> list[dict[str, Any]]:
        """Return the dataset's extra columns for each record that describes a case."""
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
            problem = Phrase("{file}: its folder cannot be made: {reason}.", "{file}：无法创建所在的文件夹：{reason}。")
            raise ChiduError(problem.fill(file=os.fspath(path), reason=os_reason(error))) from None
        match Path(path).suffix.lower():
            case ".html" | ".htm":
                write_text(path, html.as_page(self._document("page")))
            case ".md":
                write_text(path, markdown.as_markdown(self._document("brief")))
            case ".xml":
                write_text(path, as_xml(self._document("brief").title, self._outcomes()))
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
    """Refuse to overwrite a file of cases. A report may replace only another report."""
    if not file.is_file() or is_a_baseline(file):
        return
    try:
        read_cases(file)
        columns = set(next(read_case_rows(file, None, None))[1])
    except (ChiduError, StopIteration):
        return
    if not any(it <= columns for it in _ONLY_IN_REPORTS):
        raise ChiduError(
            Phrase(
                f"{file} holds cases, which this report would overwrite. Name another file.",
                f"{file} 中有用例，会被这份报告覆盖。请换一个文件名。",
            )
        )


def _cell(value: Any) -> Cell:
    if isinstance(value, list):
        value = (
            value[0]
            if len(value) == 1 and isinstance(value[0], str)
            else json.dumps(value, ensure_ascii=False)
            if value
            else ""
        )
    elif isinstance(value, dict):
        value = json.dumps(value, ensure_ascii=False)
    return figures.shortened(value, _LONGEST_CELL) if isinstance(value, str) else value

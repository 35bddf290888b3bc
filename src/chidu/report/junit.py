"""JUnit XML, which every CI system can show."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal, NamedTuple
from xml.etree import ElementTree

from chidu.report import figures
from chidu.report.terminal import printable

_NOT_IN_XML = dict.fromkeys([0xFFFE, 0xFFFF], "\ufffd")
_LONGEST_MESSAGE = 200


class Outcome(NamedTuple):
    group: str
    name: str
    problem: Literal["failure", "error", "skipped"] | None
    detail: str
    seconds: float | None = None
    is_shown: bool = False
    """Whether the detail is written even without a problem."""


def as_xml(title: str, outcomes: Iterable[Outcome]) -> str:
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

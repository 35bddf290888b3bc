"""Read the `chidu` markers, and lay the marked tests out as the cases of one run."""

import dataclasses
import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from chidu.config import RunConfig
from chidu.config.loading import load_config, read_config_file
from chidu.errors import ChiduError
from chidu.i18n import Phrase
from chidu.metrics.base import Metric
from chidu.metrics.registry import choose
from chidu.models.case import Case, CaseSet, question_id
from chidu.runner.plan import DataSource, choose_metrics, open_source
from chidu.store.database import DEFAULT_PATH
from chidu.testing.plugin.tagging import OUTCOME

_FLAGS = ("name", "replace", "judge", "judge_base_url", "baseline")
_SHARED_BY_WORKERS = ("budget", "requests_per_minute", "tokens_per_minute")

_ARGUMENTS = (
    *("data", "metrics", "pass_marks", "judge", "embeddings", "server"),
    *("columns", "sheet", "encoding", "reference_match", "skip_assertions"),
)

_OF_SEVERAL = "(pytest)"
_SELECTION = Phrase(
    "pytest ran a selection: {chosen} of the {total} cases.",
    "pytest 只运行了一部分：{total} 个用例中的 {chosen} 个。",
)


def config_of(pytest_config: pytest.Config, workers: int, marker: Mapping[str, Any] | None = None) -> RunConfig:
    """Build the run's settings from the command line, the marker and chidu.toml, in that order of precedence.

    chidu.toml is read as for `chidu run`.
    """
    flags = {name: pytest_config.getoption(f"chidu_{name}") for name in _FLAGS}
    flags = {name: value for name, value in flags.items() if value is not None}
    marker = {name: value for name, value in (marker or {}).items() if value is not None and name not in flags}
    in_file = read_config_file()
    # The file's details of a dataset, a judge or embeddings do not apply to the marker's own.
    own = [it for it in ("data", "judge", "embeddings") if it in marker and str(marker[it]) != in_file.get(it)]
    config = load_config(RunConfig, marker | flags, ignoring=own)
    db = os.fspath(config.db or DEFAULT_PATH)
    shares = {name: value / workers for name in _SHARED_BY_WORKERS if (value := getattr(config, name))}
    # An absolute path, since tests change folder.
    return dataclasses.replace(config, db=db if "://" in db else Path(db).expanduser().absolute(), **shares)


@dataclass(frozen=True)
class Marker:
    """What one `chidu` marker asks for."""

    source: DataSource
    cases: list[Case]
    """The cases, in the form in which tests get them."""
    metrics: tuple[Metric, ...]
    config: RunConfig

    @classmethod
    def read(cls, mark: pytest.Mark, beside: Path, configure: Callable[[Mapping[str, Any]], RunConfig]) -> "Marker":
        given = dict(zip(_ARGUMENTS, mark.args[:1], strict=False)) | dict(mark.kwargs)
        if len(mark.args) > 1 or given.keys() - set(_ARGUMENTS):
            raise ChiduError(f"The chidu marker takes the data, and then by name: {', '.join(_ARGUMENTS[1:])}.")
        data = given.get("data")
        if isinstance(data, str | os.PathLike) and os.path.isfile(beside / data):  # noqa: PTH113 - never raises
            given["data"] = beside / data
        if (config := configure(given)).data is None:
            raise ChiduError('Name the questions, as in @pytest.mark.chidu("cases.xlsx"), or in chidu.toml.')
        source = open_source(config.data, config)
        if not (cases := list(source.cases.with_references())):
            raise ChiduError("The dataset is empty.")
        metrics = choose_metrics(dataclasses.replace(config, pass_marks=None), source.cases, True)
        if OUTCOME in (names := {metric.name for metric in metrics}):
            raise ChiduError(f"{OUTCOME} is the name under which each test's outcome is stored. Rename your metric.")
        # The file may have pass marks for metrics that only other tests use.
        wanted = names | (given.get("pass_marks") or {}).keys()
        marks = {name: mark for name, mark in (config.pass_marks or {}).items() if name in wanted}
        return cls(source, cases, choose(metrics, marks), config)


@dataclass(frozen=True)
class MarkedTest:
    node_id: str
    marked: Marker
    row: int

    @property
    def case(self) -> Case:
        return self.marked.cases[self.row]


class RunLayout:
    """The cases and metrics of the run that the marked tests make up.

    It is the same in every worker, and in whatever order the tests run.
    """

    def __init__(self, chosen: Sequence[MarkedTest], collected: Sequence[MarkedTest], total: int) -> None:
        """Lay out the chosen tests. `total` also counts those that --lf or a node id kept from being collected."""
        tests = sorted(chosen, key=lambda test: (test.node_id.partition("[")[0], test.row, test.node_id))
        self.positions = {test.node_id: position for position, test in enumerate(tests)}
        self.markers = list({id(test.marked): test.marked for test in tests}.values())
        self.left_out = max(total - len(tests), 0)
        self.notes = [_SELECTION.fill(chosen=len(tests), total=total)] if self.left_out else []

        uses = Counter(test.case.id for test in collected)
        self.cases = [test.case if uses[test.case.id] == 1 else _told_apart(test) for test in tests]
        only = self.markers[0]
        sources = [marked.source for marked in self.markers]
        notes = tuple(dict.fromkeys(note for it in sources for note in (*it.origin, *it.cases.notes)))
        self.source = (
            only.source if self.cases == only.cases else DataSource(CaseSet(self.cases, notes=notes), _OF_SEVERAL)
        )

    @property
    def metrics(self) -> list[Metric]:
        by_name: dict[str, Metric] = {}
        for metric in (metric for marked in self.markers for metric in marked.metrics):
            if by_name.setdefault(metric.name, metric).identity != metric.identity:
                raise ChiduError(
                    f"The tests make one run, but their markers give {metric.name} different code or pass marks. "
                    f"To ask more or less of one test, write assert_metrics(output, {metric.name}=VALUE)."
                )
        return list(by_name.values())


def _told_apart(test: MarkedTest) -> Case:
    """Return a test's case with the test's node id as its id.

    Tests that ask the same question tend to pass or fail together, so they share a group.
    """
    case = test.case
    return case.model_copy(update={"id": test.node_id, "group": case.group or question_id(case.question, case.history)})

"""The marked tests of a pytest run, laid out as the cases of one experiment."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from chidu.core.case import Case, CaseSet, question_id
from chidu.core.errors import ChiduError
from chidu.core.language import Phrase
from chidu.core.metric import Metric
from chidu.runner.sources import Source
from chidu.testing.plugin.marks import Marked

_OF_SEVERAL = "(pytest)"
_SELECTION = Phrase(
    "pytest ran a selection: {chosen} of the {total} cases.",
    "pytest 只运行了一部分：{total} 个用例中的 {chosen} 个。",
)


@dataclass(frozen=True)
class MarkedTest:
    node_id: str
    marked: Marked
    row: int

    @property
    def case(self) -> Case:
        return self.marked.cases[self.row]


class Layout:
    """The same in every worker, and in whatever order the tests run."""

    def __init__(self, chosen: Sequence[MarkedTest], collected: Sequence[MarkedTest], total: int) -> None:
        """`total` also counts the tests that --lf or a node id kept from being collected."""
        tests = sorted(chosen, key=lambda test: (test.node_id.partition("[")[0], test.row, test.node_id))
        self.positions = {test.node_id: position for position, test in enumerate(tests)}
        self.markers = list({id(test.marked): test.marked for test in tests}.values())
        self.left_out = max(total - len(tests), 0)
        self.notes = [_SELECTION.fill(chosen=len(tests), total=total)] if self.left_out else []

        uses = Counter(test.case.id for test in collected)
        self.cases = [test.case if uses[test.case.id] == 1 else _told_apart(test) for test in tests]
        only = self.markers[0]
        notes = tuple(dict.fromkeys(note for marked in self.markers for note in marked.source.cases.notes))
        self.source = only.source if self.cases == only.cases else Source(CaseSet(self.cases, notes=notes), _OF_SEVERAL)

    @property
    def metrics(self) -> list[Metric]:
        by_name: dict[str, Metric] = {}
        for metric in (metric for marked in self.markers for metric in marked.metrics):
            if by_name.setdefault(metric.name, metric).fingerprint("") != metric.fingerprint(""):
                raise ChiduError(
                    f"A pytest run is one experiment, but its markers give {metric.name} different code or pass marks. "
                    f"To ask more or less of one test, write assert_metrics(output, {metric.name}=VALUE)."
                )
        return list(by_name.values())


def _told_apart(test: MarkedTest) -> Case:
    """Tests that ask the same question stand or fall together, so they share a group."""
    case = test.case
    return case.model_copy(update={"id": test.node_id, "group": case.group or question_id(case.question, case.history)})

"""Cases as their sheet's author knows them: by running number, where the id is only a digest."""

from collections.abc import Sequence

from chidu.analysis.run import Run
from chidu.core.case import Case
from chidu.core.language import MOST_NAMED, first_few
from chidu.datasets.numbering import case_name


def case_title(case: Case) -> str:
    return " · ".join(dict.fromkeys([case_name(case), case.id]))


def first_cases(run: Run, ids: Sequence[str]) -> str:
    shown = set(ids[:MOST_NAMED])
    results = run.results({row.position for row in run.rows if row.id in shown}) if shown else ()
    names = {result.trial.case.id: case_name(result.trial.case) for result in results}
    return first_few([names.get(it, it) for it in ids[: MOST_NAMED + 1]])

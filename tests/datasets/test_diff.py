from chidu.datasets.editing import ChangedCase, DatasetDiff, diff_cases
from chidu.models.case import Case


def test_cases_are_joined_by_id():
    same, gone, new = (Case(id=name, question="Why?") for name in ("same", "gone", "new"))
    before = Case(id="edited", question="How?", references=("So",), metadata={"checked": 1})
    after = Case(id="edited", question="How?", references=("Thus",), metadata={"checked": True})
    assert diff_cases(iter([same, gone, before]), iter([after, new, same])) == DatasetDiff(
        added=(new,), removed=(gone,), changed=(ChangedCase(before, after, ("references", "metadata")),), unchanged=1
    )

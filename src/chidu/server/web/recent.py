"""The runs last looked at stay in memory, since people page through them. Any commit to a run changes its stamp."""

import functools

from chidu.analysis.comparison import Changes
from chidu.analysis.rows import Row
from chidu.analysis.run import StoredRun


class RecentRun(StoredRun):
    """Its labels, which are no part of the stamp, are still read afresh."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RecentRun) and self.outline.stamp == other.outline.stamp

    def __hash__(self) -> int:
        return hash(self.outline.stamp)

    @functools.cached_property
    def rows(self) -> list[Row]:
        return _rows_of(self)


@functools.lru_cache(maxsize=4)
def _rows_of(run: RecentRun) -> list[Row]:
    return run.outline.rows()


changes_between = functools.lru_cache(maxsize=2)(Changes)

"""Find a case's place in the list that it was opened from, so that its page can lead on through that list and back."""

from collections.abc import Sequence
from typing import NamedTuple

from starlette.datastructures import QueryParams

from chidu.errors import ChiduError
from chidu.server.web import comparing, leaderboard
from chidu.server.web.rendering import Pager, with_changes
from chidu.server.web.runs import RecentRun, changes_between, matching_rows
from chidu.store import Store

Trial = tuple[str, int]
"""A case's id and a repeat."""


class Place(NamedTuple):
    back: str
    """The list's address, on the page and at the row of this case."""
    number: int
    total: int
    previous: Trial | None
    next: Trial | None


def place_in(store: Store, back: str, run: str, trial: Trial) -> Place | None:
    """None if `back` is no list's address, or if the list no longer has the case."""
    path, _, query = back.partition("?")
    try:
        listed, size, skipped = _listed(store, path, given := QueryParams(query), run)
    except (ChiduError, KeyError):
        return None
    wanted = trial if trial in listed else (trial[0], 0)  # Only a run's own list has each repeat.
    if wanted not in listed:
        return None
    at = listed.index(wanted)
    before, after = ([it for it in part if it[0] not in skipped] for part in (listed[:at], listed[at + 1 :]))
    address = with_changes(path, given, page=at // size + 1 if at >= size else None)
    return Place(
        f"{address}#row-{at + 1}", at + 1, len(listed), before[-1] if before else None, after[0] if after else None
    )


def _listed(store: Store, path: str, given: QueryParams, run: str) -> tuple[Sequence[Trial], int, set[str]]:
    """A list's trials in order, the size of its pages, and the cases of it that this run did not play."""
    if path == "/run":
        filters = (given.get(it, "") for it in ("diagnosis", "tag", "score", "q"))
        return (
            [(it.id, it.repeat) for it in matching_rows(RecentRun.named(store, given["name"]), *filters)],
            Pager.size,
            set(),
        )
    if path == "/compare":
        baseline, candidate = (RecentRun.named(store, given[it]) for it in ("baseline", "candidate"))
        groups = comparing.by_direction(changes_between(baseline, candidate, given.get("primary") or None))
        return [(it.id, 0) for it in groups[given.get("show", "all")]], comparing.CASES_A_PAGE, set()
    if path == "/leaderboard":
        board = leaderboard.board_of(store, given.get("sweep", ""), given.getlist("run"), given.get("primary", ""))
        played = {it.run.info.name: it.rows for it in board.entries}[run]
        return [(it, 0) for it in board.differing], leaderboard.CASES_A_PAGE, set(board.differing) - played.keys()
    raise KeyError(path)

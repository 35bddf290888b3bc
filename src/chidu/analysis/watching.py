"""Decide, from the stored traces alone, which of a rule's alerts should be open.

Nothing is carried from one look to the next, so late scores, changed thumbs, erasure and restarts need no care.
"""

import math
import time
import uuid
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Literal

from chidu.models.rule import FIGURES, Alert, Change, Ending, Rule, Trouble
from chidu.stats import changes
from chidu.store import Store
from chidu.store.readings import MOST_READINGS, Reading

JUDGE_GRACE_SECONDS = 60.0
SHORTEST_SILENCE_SECONDS = 900.0
_DAY = 86_400
_HISTORY, _PAUSES, _NEW_LEVEL = 28 * _DAY, 8 * _DAY, 7 * _DAY
"""How far back the level is taken from, and the usual pauses; and how long a worse level lasts before it is usual."""
_LATEST_SCORES, _FAILURES_TO_OPEN, _FAILURES_TO_STAY = 10, 5, 2
_FEWEST_PAUSES, _SHORTEST_DAYS = 30, 0.001
_MOST_MISSING = 30
"""Values that the latest traces should have had by their usual share."""
_PAUSE_SECONDS = 1800
"""After this, the same session or user begins another conversation."""
_MARGIN = 1.1
"""A latency or cost is bad beyond this times the earlier 90th percentile, so a constant one may vary a little."""

State = Literal["steady", "learning", "worse", "unwatched"]


@dataclass(frozen=True)
class Watched:
    figure: str
    state: State
    """It is `steady` only if there is enough to test, and nothing keeps the rule from seeing it."""
    conversations: int


@dataclass
class Look:
    figures: list[Watched] = field(default_factory=list)
    opened: list[Alert] = field(default_factory=list)
    ended: list[Alert] = field(default_factory=list)


def look_at(store: Store, rule: Rule, now: float | None = None) -> Look:
    return _Watcher(store, rule, time.time() if now is None else now).look()


def ended(alert: Alert, ending: Ending, now: float, **more: float) -> Alert:
    return alert.model_copy(update={"ending": ending, "ended_at": now, **more})


def is_still_watched(alert: Alert, rule: Rule | None) -> bool:
    is_the_same = rule and (rule.project, rule.filter) == (alert.project, alert.filter)
    return bool(rule and is_the_same and (alert.figure in rule.watch if alert.figure else rule.watch))


class _Watcher:
    def __init__(self, store: Store, rule: Rule, now: float) -> None:
        self._store, self._rule, self._now, self._look = store, rule, now, Look()
        self._alerts = [it for it in store.alerts.of_rule(rule.name, now - _HISTORY) if is_still_watched(it, rule)]
        self._newest = store.readings.newest(rule, now)

    def look(self) -> Look:
        is_silent, judge_is_down = self._check_traffic(), self._check_judge()
        for figure in dict.fromkeys(self._rule.watch):
            readings = self._store.readings.of(self._rule, figure, self._now - _HISTORY, self._now)
            is_unjudged = judge_is_down and figure not in FIGURES
            is_unscored = is_unjudged or self._check_scores(figure, readings) or self._is_behind(figure, readings)
            is_worse, conversations = self._check_level(figure, readings)
            state: State = "steady" if conversations > changes.FEWEST else "learning"
            state = "worse" if is_worse else "unwatched" if is_silent or is_unscored else state
            self._look.figures.append(Watched(figure, state, conversations))
        return self._look

    def _open(self, trouble: Trouble, figure: str = "") -> Alert | None:
        return next((it for it in self._alerts if (it.trouble, it.figure, it.ending) == (trouble, figure, None)), None)

    def _settle(self, trouble: Trouble, figure: str, since: float | None, **details: Any) -> bool:
        """Open an alert if there is trouble `since` some time, or else clear the one that is open."""
        alert, rule = self._open(trouble, figure), self._rule
        if alert and since is None:
            self._look.ended.append(ended(alert, "cleared", self._now, **details))
        elif not alert and since is not None:
            named: dict[str, Any] = {
                "id": uuid.uuid4().hex,
                "rule": rule.name,
                "project": rule.project,
                "filter": rule.filter,
            }
            self._look.opened.append(
                Alert(trouble=trouble, figure=figure, since=since, opened_at=self._now, **named | details)
            )
        return since is not None

    def _check_traffic(self) -> bool:
        alert, newest, minutes = self._open("silence"), self._newest, self._rule.silence_minutes
        if alert or newest is None:
            return self._settle("silence", "", alert.since if alert and (newest or 0) <= alert.since else None)
        quiet = self._now - newest
        is_silent = quiet > (minutes * 60 if minutes else SHORTEST_SILENCE_SECONDS)
        if is_silent and not minutes:
            is_silent = quiet > 1.5 * self._store.readings.longest_pause(self._rule, newest - _PAUSES, newest)
        return self._settle("silence", "", newest if is_silent else None)

    def _check_judge(self) -> bool:
        rule, alert = self._rule, self._open("judge")
        since = self._store.rules.failing_since(rule) if rule.metrics else None
        if since is not None and not alert and self._now - since < JUDGE_GRACE_SECONDS:
            since = None
        for name in {*rule.metrics, *rule.watch} - set(FIGURES) if since is None and self._newest else ():
            latest = self._store.readings.failed_scores(
                rule, name, (self._newest or 0) - _DAY, self._now, _LATEST_SCORES
            )
            failures = [at for at, has_failed in latest if has_failed]
            if len(failures) >= (_FAILURES_TO_STAY if alert else _FAILURES_TO_OPEN):
                since = min(failures)
        return self._settle("judge", "", since)

    def _check_scores(self, figure: str, readings: Sequence[Reading]) -> bool:
        """Whether traces still come, but no longer with this figure."""
        last = readings[-1].start if readings else 0
        if figure in self._rule.metrics and self._store.rules.day(self._rule).over_budget:
            return self._settle("unscored", figure, last or self._now, is_over_limit=True)
        if alert := self._open("unscored", figure):
            return self._settle("unscored", figure, alert.since if last <= alert.since else None)
        if len(readings) < _FEWEST_PAUSES or figure == "dislikes":
            return False
        allowed = max(2 * max(b.start - a.start for a, b in pairwise(readings)), SHORTEST_SILENCE_SECONDS)
        return self._settle("unscored", figure, last if (self._newest or 0) - last > allowed else None)

    def _is_behind(self, figure: str, readings: Sequence[Reading]) -> bool:
        """Whether many of the latest traces lack the figure. It may yet come, so that is no alert."""
        if not readings or figure == "dislikes" or readings[-1].start >= (self._newest or 0):
            return False
        first, last, count = readings[0].start, readings[-1].start, self._store.readings.count
        return count(self._rule, last, self._now) * len(readings) > _MOST_MISSING * count(self._rule, first, last)

    def _check_level(self, figure: str, readings: Sequence[Reading]) -> tuple[bool, int]:
        """Whether the figure is worse than it was, and from how many conversations that is known."""
        alert = self._open("change", figure)
        if alert and (change := alert.change):
            later = [it for it in readings if it.start > alert.seen_until]
            later = [it for it in later if figure != "cost" or it.currency == change.currency]
            shares, _ = changes.by_conversation(_badness(figure, later, change.bound))
            if changes.has_recovered(shares, change.before, change.after):
                return self._settle("change", figure, None, seen_until=later[-1].start), len(shares)
            if self._now - alert.opened_at > _NEW_LEVEL:
                self._look.ended.append(ended(alert, "accepted", self._now))
            return True, len(shares) + change.conversations

        is_cut, readings = len(readings) == MOST_READINGS, self._without_past_trouble(figure, readings)
        currency = readings[-1].currency if readings and figure == "cost" else None
        readings = [it for it in readings if figure != "cost" or it.currency == currency]
        bound = _bound(figure, [it.value for it in readings])
        shares, lasts = changes.by_conversation(_badness(figure, readings, bound))
        days = (readings[-1].start - readings[0].start) / _DAY if readings else 0
        # If this is all the history there is, a short burst says nothing of the daily traffic.
        a_day = len(shares) / max(days, _SHORTEST_DAYS if is_cut else 1)
        if not (rise := changes.find_rise(shares, a_day)):
            return False, len(shares)
        count = len(shares) - rise.at
        change = Change(before=rise.before, after=rise.after, conversations=count, bound=bound, currency=currency)
        since = readings[lasts[rise.at]].start
        return self._settle("change", figure, since, change=change, seen_until=readings[-1].start), len(shares)

    def _without_past_trouble(self, figure: str, readings: Sequence[Reading]) -> Sequence[Reading]:
        """A fall that has cleared is no part of the usual level. After one that lasted, the level before it is not."""
        for past in (it for it in self._alerts if (it.trouble, it.figure) == ("change", figure)):
            if past.ending == "cleared":
                readings = [it for it in readings if not past.since <= it.start <= past.seen_until]
            elif past.ending == "accepted":
                readings = [it for it in readings if it.start >= past.since]
        return readings


def _bound(figure: str, values: Sequence[float]) -> float | None:
    """For a figure that is not from 0 to 1, the value beyond which the worst tenth of the earlier traces lie."""
    earlier = sorted(values[: max(len(values) - changes.RECENT, len(values) // 2)])
    if not earlier:
        return math.inf if figure in ("latency", "cost") else None
    if figure in ("latency", "cost"):
        return earlier[len(earlier) * 9 // 10] * _MARGIN
    if all(0 <= it <= 1 for it in values):
        return None
    low = earlier[len(earlier) // 10]
    return low if low > earlier[0] else next((it for it in earlier if it > low), low)


def _badness(figure: str, readings: Sequence[Reading], bound: float | None) -> list[tuple[Hashable, float]]:
    def of(value: float) -> float:
        if bound is not None:
            return value > bound if figure in FIGURES else value < bound
        return value if figure in FIGURES else 1 - min(max(value, 0), 1)

    return list(zip(_conversations(readings), (of(it.value) for it in readings), strict=True))


def _conversations(readings: Sequence[Reading]) -> Iterator[Hashable]:
    """An id that most of many traces share, such as "anonymous", is no one's, and joins none of them."""
    counts = Counter(it.conversation for it in readings)
    latest: dict[str, tuple[float, int]] = {}
    for place, it in enumerate(readings):
        start, first = latest.get(it.conversation, (it.start, place))
        is_shared = counts[it.conversation] > max(len(readings) / 2, changes.LONGEST_CONVERSATION)
        latest[it.conversation] = it.start, place if is_shared or it.start - start > _PAUSE_SECONDS else first
        yield latest[it.conversation][1]

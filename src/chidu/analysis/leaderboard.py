"""Set many runs side by side: which are tied with the best, which of those to choose, and what each parameter does."""

import itertools
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from chidu.analysis.comparison import check_primary, choose_primary
from chidu.analysis.pairing import standings, why_incomparable
from chidu.analysis.results import NO_APP_ERROR, NO_LEAKED_SECRET, NO_WRONG_ANSWER, Result, ResultRow, by_case
from chidu.analysis.run import Run
from chidu.analysis.summary import Figure
from chidu.errors import ChiduError
from chidu.i18n import Phrase
from chidu.models.base import digest
from chidu.models.run import Spend, setting_label, setting_of, shown_setting
from chidu.stats.paired import ALPHA, PRIMARY_SHARE
from chidu.stats.racing import Clusters, final_bound, matched_effect, not_behind

Reason = Literal["alone", "coverage", "cost", "known_cost", "latency", "quality"]
Standing = Literal["best", "behind", "stopped"]

SCORED = "cases scored"
"""Stands for a metric: whether the primary one scored a case. Declining the hard ones must not pass for a gain."""

_CHEAPER, _FASTER, _FASTER_SECONDS = 0.02, 0.1, 0.005
"""Smaller savings than these shares, or than these seconds, are taken for noise."""

_INCOMPARABLE = Phrase(
    "{one!r} and {other!r} cannot be compared: {problem}. `chidu rescore` scores a run's answers anew.",
    "{one!r} 和 {other!r} 无法比较：{problem}。可以用 `chidu rescore` 给已保存的回答重新评分。",
)
_NO_METRIC = Phrase(
    "The runs have no metric in common. `chidu rescore` scores a run with other metrics.",
    "这些运行没有共同的指标。`chidu rescore` 可以用其他指标重新评分。",
)
_NO_CASE = Phrase(
    "No case is in all of the runs, with the same id, question and reference.",
    "没有任何一个用例同时出现在所有运行中（id、问题和参考答案都相同）。",
)


class Gap(NamedTuple):
    """A difference on the cases that two settings share."""

    delta: float
    low: float | None
    high: float | None
    cases: int


class Money(NamedTuple):
    amount: float
    currency: str | None


@dataclass(eq=False)
class Entry:
    """One run of the board, on the cases that count there."""

    index: int
    number: int
    """What reports call it."""
    label: str
    run: Run
    rows: dict[str, ResultRow]
    """By case, with its repeats folded."""
    latency: float | None
    """The median."""
    cost: Money | None
    """The app's, for a trial. None unless that of every answer is known."""
    setting: dict[str, Any]
    """Its parameters, and its target where those differ."""


class Shortfall(NamedTuple):
    """Another metric on which a setting is significantly worse than some other."""

    metric: str
    rival: Entry
    gap: Gap


class Recommendation(NamedTuple):
    entry: Entry
    because: Reason
    among: int
    """How many of the tied settings it was chosen from."""
    shortfalls: list[Shortfall]
    alternative: Entry | None
    """With shortfalls, the choice among the tied settings that have none."""


class Effect(NamedTuple):
    """What changing one parameter from its first value does, with all the others held still."""

    name: str
    start: str
    value: str
    pairs: int
    delta: float | None
    low: float | None
    high: float | None
    changed_anything: bool


class Board:
    """Figures are the judge's. Two settings are only ever set against each other on the cases that both played."""

    def __init__(self, runs: Sequence[Run], primary: str | None, *, is_a_sweep: bool) -> None:
        for other in runs[1:]:
            if problem := why_incomparable(runs[0], other):
                raise ChiduError(_INCOMPARABLE.fill(one=runs[0].info.name, other=other.info.name, problem=problem))
        if not (
            names := [
                it for it in runs[0].plain_summary.metrics if all(it in its.plain_summary.metrics for its in runs)
            ]
        ):
            raise ChiduError(_NO_METRIC)
        self.sweep = runs[0].info.sweep if is_a_sweep else None
        self.metrics = [it for it in names if any(run.plain_summary.metrics[it].scored for run in runs)] or names[:1]
        check_primary(primary, names)
        self.primary = primary or (self.sweep and self.sweep.primary) or choose_primary(self.metrics)
        self.metrics = list(dict.fromkeys([self.primary, *self.metrics]))
        # Apart from its sweep, nothing says that a stopped run is behind. It is then a run of fewer cases.
        is_out = [is_a_sweep and it.state == "stopped" for it in runs]
        is_whole = [
            not out and it.state not in ("running", "interrupted") for it, out in zip(runs, is_out, strict=True)
        ]
        rows = [standings(it.info, it.judges_rows) for it in runs]
        self.cases = _shared_cases(list(itertools.compress(rows, is_whole)), rows)
        if not self.cases and any(is_whole):
            raise ChiduError(_NO_CASE)
        self.cases_left_out = len({case for its in rows for case in its} - self.cases.keys())
        self.entries = [self._entry(at, runs, its) for at, its in enumerate(rows)]
        self.stopped = list(itertools.compress(self.entries, is_out))
        self.unfinished = [it for it in self.entries if not (is_out[it.index] or is_whole[it.index])]
        self.clusters = Clusters([it.cluster for it in self.cases.values()])
        column_of = {case: at for at, case in enumerate(self.cases)}
        self._columns = [np.array([column_of[case] for case in it.rows], dtype=int) for it in self.entries]
        self._values: dict[str, np.ndarray] = {}
        self.metrics += [
            it for it in (NO_APP_ERROR, NO_LEAKED_SECRET) if it not in names and (self.values(it) == 0).any()
        ]
        self._bound = final_bound(max(len(runs), self.sweep.size if self.sweep else 0))
        live = [it for it in self.entries if it not in self.stopped]
        tied = not_behind(self.values(self.primary)[[it.index for it in live]], self.clusters, self._bound)
        scored = [live[at] for at in tied if self.figure(live[at], self.primary)]
        self.best = self._by_quality(scored) if scored else []
        """The settings that cannot be told from the best, the highest first."""
        self.leader = next((it for it in self.best if it not in self.unfinished), next(iter(self.best), None))

    def _entry(self, at: int, runs: Sequence[Run], rows: dict[str, ResultRow]) -> Entry:
        run, infos = runs[at], [it.info for it in runs]
        own = {case: row for case, row in rows.items() if case in self.cases and _is_same(row, self.cases[case])}
        trials = [it for it in run.judges_rows if it.id in own]
        latencies = [it.latency for it in trials if it.latency is not None]
        answered = [it for it in trials if it.implied[NO_APP_ERROR]]
        costs, currencies = [it.cost for it in answered if it.cost is not None], {it.currency for it in answered}
        is_priced = len(costs) == len(answered) and len(currencies) == 1
        label = setting_label(run.info, infos, " ")
        return Entry(
            at,
            run.info.sweep.number if self.sweep and run.info.sweep else at + 1,
            (label or run.info.name)
            if self.sweep
            else run.info.name
            if run.info.sweep or not label
            else f"{run.info.name} ({label})",
            run,
            own,
            statistics.median(latencies) if latencies else None,
            Money(statistics.fmean(costs), currencies.pop()) if is_priced else None,
            setting_of(run.info, infos),
        )

    def values(self, metric: str) -> np.ndarray:
        if metric == SCORED and metric not in self._values:
            self._values[metric] = self.values(NO_APP_ERROR) * 0 + ~np.isnan(self.values(self.primary))
        if metric not in self._values:
            is_implied = all(metric != it.name for it in self.entries[0].run.info.metrics)
            self._values[metric] = table = np.full((len(self.entries), len(self.cases)), np.nan)
            for entry, columns in zip(self.entries, self._columns, strict=True):
                own = [(it.implied if is_implied else it.values).get(metric, np.nan) for it in entry.rows.values()]
                table[entry.index, columns] = own
        return self._values[metric]

    def figure(self, entry: Entry, metric: str) -> Figure | None:
        return self._figures[metric][entry.index] if metric in self.metrics else None

    @cached_property
    def _figures(self) -> dict[str, list[Figure | None]]:
        groups = [it.cluster for it in self.cases.values()] if self.clusters.count < len(self.cases) else None

        def of(row: np.ndarray) -> Figure | None:
            scored = ~np.isnan(row)
            return Figure.of(row[scored].tolist(), groups and list(itertools.compress(groups, scored)))

        return {name: list(map(of, self.values(name))) for name in self.metrics}

    def _by_quality(self, entries: Sequence[Entry]) -> list[Entry]:
        """By the mean over the cases that all of them scored, so that skipping the hard ones is no gain."""
        values = self.values(self.primary)[[it.index for it in entries]]
        everywhere = ~np.isnan(values).any(axis=0)
        means = np.nanmean(values[:, everywhere] if everywhere.any() else values, axis=1)
        return [entries[at] for at in np.argsort(-means.round(12), kind="stable")]

    def standing(self, entry: Entry) -> Standing:
        return "stopped" if entry in self.stopped else "best" if entry in self.best else "behind"

    @cached_property
    def in_order(self) -> list[Entry]:
        """The best, then the others that played every case, then the stopped ones, each by its gap to the leader."""

        def place(entry: Entry) -> tuple[bool, float]:
            return entry in self.stopped, -gap.delta if (gap := self.gap(entry)) else 2

        return [*self.best, *sorted((it for it in self.entries if it not in self.best), key=place)]

    def gap(self, entry: Entry, rival: Entry | None = None, metric: str = "", bound: float = 0) -> Gap | None:
        """From the rival to this entry. By default that is the leader, on the primary metric, allowing for all."""
        if not (rival := rival or self.leader):
            return None
        values = self.values(metric or self.primary)
        gaps = self.clusters.gaps(values[[entry.index]], values[rival.index])
        return Gap(*found, int(gaps.cases[0])) if (found := gaps.interval(0, bound or self._bound)) else None

    @cached_property
    def recommendation(self) -> Recommendation | None:
        """None until every run has ended, and where no setting scores anything."""
        if self.unfinished or not self.leader or not np.nansum(self.values(self.primary)):
            return None
        covering = [it for it in self.best if not self._shortfall(it, SCORED)]
        entry, because = _thriftiest(covering or self.best)
        because = "coverage" if because == "alone" and len(self.best) > 1 else because
        shortfalls = self.shortfalls(entry)
        sound = [it for it in covering if it is not entry and not self.shortfalls(it)] if shortfalls else []
        return Recommendation(
            entry, because, len(covering or self.best), shortfalls, _thriftiest(sound)[0] if sound else None
        )

    def shortfalls(self, entry: Entry) -> list[Shortfall]:
        others = dict.fromkeys([SCORED, *self.metrics[1:], *[NO_WRONG_ANSWER] * (self.primary == "correctness")])
        return list(filter(None, (self._shortfall(entry, it) for it in others)))

    def _shortfall(self, entry: Entry, metric: str) -> Shortfall | None:
        """Against a tied setting, any drop that a comparison of the two could flag counts."""
        bounds = [
            final_bound(2, ALPHA * (1 - PRIMARY_SHARE)) if it in self.best else self._bound for it in self.entries
        ]
        is_ahead = self.clusters.gaps(self.values(metric), self.values(metric)[entry.index]).z > bounds
        rival = next((it for it in self.in_order if is_ahead[it.index]), None)
        gap = rival and self.gap(entry, rival, metric, bounds[rival.index])
        return Shortfall(metric, rival, gap) if rival and gap else None

    @cached_property
    def effects(self) -> list[Effect]:
        names = dict.fromkeys(name for it in self.entries for name in it.setting)
        return [effect for name in names for effect in self._effects_of(name)]

    def _effects_of(self, name: str) -> Iterator[Effect]:
        by_value: defaultdict[str, dict[str, Entry]] = defaultdict(dict)
        shown, infos = {}, [it.run.info for it in self.entries]
        having = [it for it in self.entries if name in it.setting]
        if all(type(it.setting[name]) in (int, float) for it in having):
            having.sort(key=lambda it: it.setting[name])
        for it in having:
            others = {key: value for key, value in it.setting.items() if key != name}
            by_value[value := digest(it.setting[name])].setdefault(digest(others), it)
            shown[value] = shown_setting(it.run.info, infos)[name]
        first, *rest = by_value
        for value in rest:
            pairs = [(by_value[first][key], it) for key, it in by_value[value].items() if key in by_value[first]]
            indices = [(before.index, after.index) for before, after in pairs]
            delta, margin = (pairs and matched_effect(self.values(self.primary), indices, self.clusters)) or (
                None,
                None,
            )
            low, high = (
                (None, None) if delta is None or margin is None else (max(delta - margin, -1), min(delta + margin, 1))
            )
            changed = delta is None or any(_differ(*it) for it in pairs)
            yield Effect(name, shown[first], shown[value], len(pairs), delta, low, high, changed)

    @cached_property
    def differing(self) -> list[str]:
        """The cases on which the primary metric differs between settings. Those that part the best ones come first."""
        values, ids = self.values(self.primary), list(self.cases)
        among_all, among_best = (_spread(it) for it in (values, values[[it.index for it in self.best]]))
        return [ids[at] for at in np.lexsort((-among_all, -among_best)) if among_all[at]]

    def results(self, cases: Sequence[str]) -> list[list[tuple[Entry, Result]]]:
        """For each case, the result of each setting that played it. With repeats, that is its worst."""
        found: defaultdict[str, list[tuple[Entry, Result]]] = defaultdict(list)

        def value(result: Result) -> float:
            return (score.value or 0) if (score := result.judges_scores.get(self.primary)) else 0

        for entry in self.entries:
            for repeats in by_case(entry.run.results({entry.rows[it].position for it in cases if it in entry.rows})):
                found[repeats[0].trial.case.id].append((entry, min(repeats, key=value)))
        return [found[it] for it in cases]

    @property
    def trials(self) -> tuple[int, int]:
        """Those made, and those that the whole grid has."""
        runs = [it.run for it in self.entries]
        return sum(it.plain_summary.trials for it in runs), sum(it.info.planned_trials for it in runs)

    @property
    def spend(self) -> Spend:
        return sum((it.run.spend for it in self.entries), Spend())

    @property
    def finished(self) -> bool:
        return not self.unfinished and not any(
            it.failed for run in self.entries for it in run.run.plain_summary.metrics.values()
        )


def _is_same(row: ResultRow, other: ResultRow) -> bool:
    return row is other or (row.is_same_case(other) and row.relevant_ids == other.relevant_ids)


def _shared_cases(whole: Sequence[dict[str, ResultRow]], every: Sequence[dict[str, ResultRow]]) -> dict[str, ResultRow]:
    """The cases that every whole run has. While there is no such run, those that any has."""
    if not whole:
        return {case: row for rows in reversed(every) for case, row in rows.items()}
    shared = whole[0]
    for rows in whole[1:]:
        shared = {case: row for case, row in shared.items() if case in rows and _is_same(row, rows[case])}
    return shared


def _thriftiest(tied: Sequence[Entry]) -> tuple[Entry, Reason]:
    """Of those that no other is known to undercut, the fastest, or else the first."""
    if len(tied) == 1:
        return tied[0], "alone"
    least: dict[str | None, float] = {}
    for amount, currency in filter(None, (it.cost for it in tied)):
        least[currency] = min(amount, least.get(currency, amount))
    cheap = [it for it in tied if not it.cost or it.cost.amount <= least[it.cost.currency] * (1 + _CHEAPER)]
    fast, times = cheap, [it.latency for it in cheap if it.latency is not None]
    if len(times) == len(cheap):
        limit = max(min(times) * (1 + _FASTER), min(times) + _FASTER_SECONDS)
        fast = [it for it, time in zip(cheap, times, strict=True) if time <= limit]
    if len(cheap) == len(tied):
        return fast[0], "latency" if len(fast) < len(tied) else "quality"
    is_cheapest = len(least) == 1 and all(it.cost for it in tied)
    return (fast[0], "cost") if is_cheapest else (next((it for it in fast if it.cost), fast[0]), "known_cost")


def _differ(one: Entry, other: Entry) -> bool:
    shared = ((row, other.rows[case]) for case, row in one.rows.items() if case in other.rows)
    return any((a.answered, a.values, a.cost) != (b.answered, b.values, b.cost) for a, b in shared)


def _spread(values: np.ndarray) -> np.ndarray:
    """For each case, the range of its values."""
    return np.asarray(
        np.nan_to_num(np.fmax.reduce(values, initial=np.nan) - np.fmin.reduce(values, initial=np.nan)).round(9)
    )

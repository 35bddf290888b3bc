"""What `compare` returns."""

import dataclasses
from collections.abc import Iterator
from typing import Any, TextIO

from chidu.analysis.comparison import MetricChange, Preferences, RunComparison
from chidu.analysis.run import Run
from chidu.i18n import Language
from chidu.report import headline
from chidu.report.comparison_view import comparison_document
from chidu.report.cost_view import describe_spend
from chidu.report.document import Document
from chidu.report.output import JUnitCase, PresentableDict, own_columns
from chidu.report.report import describe_experiment

_DIRECTIONS = {-1: "regressed", 0: "unchanged", 1: "improved"}


class Comparison(PresentableDict):
    """Two runs, joined by case id."""

    def __init__(self, changes: RunComparison, preferences: Preferences | None, language: Language) -> None:
        self._changes, self._language = changes, language
        self.baseline: str = changes.baseline.info.name
        self.candidate: str = changes.candidate.info.name
        self.metrics: dict[str, MetricChange] = changes.metrics
        """By name: `baseline`, `candidate`, `delta`, `low`, `high`, `p`, `verdict`, `improved`, `regressed`."""
        self.primary: str = changes.primary
        self._headline = headline.summarise_comparison(changes, preferences, language)
        self.verdict: str = self._headline.verdict
        """`worse` if any metric is. Otherwise the primary metric's: `better` or `inconclusive`."""
        self.summary: str = self._headline.summary
        """What happened and what to do, and on a second line the statistics."""
        self.pairwise: Preferences | None = preferences

    def to_dict(self) -> dict[str, Any]:
        """The object that `--json` prints."""
        changes, pairing, language = self._changes, self._changes.pairing, self._language
        return {
            "baseline": _describe_side(changes.baseline),
            "candidate": _describe_side(changes.candidate),
            "primary": self.primary,
            "verdict": self.verdict,
            "summary": self.summary,
            "answers_changed": changes.answers_changed,
            "metrics": {name: dataclasses.asdict(change) for name, change in self.metrics.items()},
            "tags": {tag: dataclasses.asdict(change) for tag, change in changes.by_tag.items()},
            "only_in_baseline": pairing.only_in_baseline,
            "only_in_candidate": pairing.only_in_candidate,
            "changed": pairing.changed,
            "pairwise": self.pairwise and _describe_preferences(self.pairwise),
            "notes": [note.say(language) for note in changes.notes],
        }

    def to_records(self) -> list[dict[str, Any]]:
        """One flat dict a case, regressions first."""
        records, winners = [], {case.id: case.winner for case in self.pairwise.cases} if self.pairwise else None
        for case in self._changes.cases(self._changes.in_order):
            trial = case.after.trial
            record: dict[str, Any] = {"id": case.pair.id, "change": _DIRECTIONS[case.direction]}
            record |= {"question": trial.question, "reference": list(trial.references)}
            sides = {"baseline": (case.before, case.pair.before), "candidate": (case.after, case.pair.after)}
            record |= {f"{side}_answer": result.trial.answer for side, (result, _) in sides.items()}
            record |= {f"{side}_diagnosis": result.diagnosis for side, (result, _) in sides.items()}
            record |= {f"{side}_diagnosis_unsure": result.diagnosis_unsure for side, (result, _) in sides.items()}
            for name in self.metrics:
                record |= {f"{name}_{side}": standing.values.get(name) for side, (_, standing) in sides.items()}
                record[f"{name}_reason"] = case.after.scores[name].reason if name in case.after.scores else None
            record |= {} if winners is None else {"preferred": winners.get(case.pair.id)}
            records.append(record | {"tags": list(trial.case.tags)})
        return records

    def show(self, file: TextIO | None = None, *, all_cases: bool = False) -> None:
        """Print the terminal report."""
        self._draw("all" if all_cases else "brief", file)

    def _metadata(self) -> list[dict[str, Any]]:
        return [own_columns(case.after.trial.case) for case in self._changes.cases(self._changes.in_order)]

    def _document(self, detail: str) -> Document:
        return comparison_document(self._changes, self.pairwise, self._language, detail)

    def _outcomes(self) -> Iterator[JUnitCase]:
        if self.verdict == "worse" or self._changes.incomplete:
            yield JUnitCase("comparison", "verdict", "failure" if self.verdict == "worse" else "error", self.summary)
        else:
            yield JUnitCase("comparison", "verdict", None, self.summary, is_shown=True)
        for name, change in self.metrics.items():
            said = headline.counts(name, change, self._language)
            yield JUnitCase("metrics", name, "failure" if change.verdict == "worse" else None, said)
        for pair in self._changes.in_order:
            fell = [name for name in self.metrics if pair.direction(name) < 0]
            said = "\n".join(f"{it}: {pair.before.values[it]:.2f} → {pair.after.values[it]:.2f}" for it in fell)
            yield JUnitCase("cases", pair.id, "failure" if self._changes.direction(pair) < 0 else None, said)


def _describe_side(run: Run) -> dict[str, Any]:
    summary = run.summary
    return describe_experiment(run.info) | {
        "finished": summary.finished,
        "state": run.state,
        "latency": {"median": summary.median_latency, "p95": summary.slow_latency},
        "app_tokens": summary.app_tokens and dict(zip(("input", "output"), summary.app_tokens, strict=True)),
        "cost": describe_spend(run.spend),
    }


def _describe_preferences(preferences: Preferences) -> dict[str, Any]:
    return {
        "judge": preferences.judge,
        "verdict": preferences.verdict,
        "p": preferences.p,
        "candidate_wins": preferences.won_by("candidate"),
        "baseline_wins": preferences.won_by("baseline"),
        "ties": preferences.won_by("tie"),
        "failed": preferences.won_by(None),
        "order_disagreement": preferences.order_disagreement,
        "cost": describe_spend(preferences.spend),
    }

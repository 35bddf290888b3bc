"""`Comparison` and `GateResult`, which `compare` and `gate` return."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, TextIO

from chidu.analysis.change import MetricChange
from chidu.analysis.comparison import RunComparison
from chidu.analysis.gate import GateCheck
from chidu.analysis.preferences import Preferences
from chidu.analysis.run import Run
from chidu.i18n import Language, Phrase
from chidu.report import headline
from chidu.report.comparison_view import case_groups, comparison_document, left_out
from chidu.report.document import Block, Cell, Column, Document, Heading, Table, Text
from chidu.report.judge_view import describe_spend
from chidu.report.output import JUnitCase, PresentableDict, own_columns
from chidu.report.plain_names import first_cases
from chidu.report.report import describe_app_cost, describe_experiment

_DIRECTIONS = {-1: "regressed", 0: "unchanged", 1: "improved"}

_PASSED, _FAILED = Phrase("Gate passed", "门禁通过"), Phrase("Gate failed", "门禁未通过")
_MARKS = {True: Phrase("pass", "通过"), False: Phrase("FAIL", "未通过")}
_RULES = {
    "finished": Phrase("the run is finished", "运行已完成"),
    "failed_scores": Phrase("no scores are lost", "没有评分丢失"),
    "minimum": Phrase("{metric} is high enough", "{metric} 达到下限"),
    "no_drop": Phrase("{metric} holds", "{metric} 没有显著下降"),
    "max_regressions": Phrase("few cases regressed", "退步的用例不多"),
    "whole_dataset": Phrase("every case was run", "所有用例都已运行"),
}
_STILL = Phrase("{count} case(s) regressed on {metric}: {ids}.", "{count} 个用例的 {metric} 退步：{ids}。")
_NO_CRITERIA = Phrase(
    "No score was held to anything. Add --min or --baseline.", "没有对任何分数提出要求。请加上 --min 或 --baseline。"
)


class Comparison(PresentableDict):
    """The comparison of two runs, whose cases are paired by id."""

    def __init__(self, changes: RunComparison, preferences: Preferences | None, language: Language) -> None:
        self._changes, self._language = changes, language
        self.baseline: str = changes.baseline.info.name
        self.candidate: str = changes.candidate.info.name
        self.metrics: dict[str, MetricChange] = changes.metrics
        """By name: `baseline`, `candidate`, `delta`, `low`, `high`, `p`, `verdict`, `improved`, `regressed`.

        The figures are the judge's. `corrected` has people's, once they have labelled enough, and then decides.
        """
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
            "to_settle": _to_settle(changes) if self.verdict == "inconclusive" else None,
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
        """Return one flat dict for each case, regressions first."""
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
                for side, (result, _) in sides.items() if name in self._changes.candidate.known_labels else ():
                    label, by_judge = result.labels.get(name), result.judges_scores.get(name)
                    record |= {
                        f"{name}_{side}_label": label and label.passed,
                        f"{name}_{side}_judge": by_judge and by_judge.value,
                    }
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
        for name, change in self._changes.deciding.items():
            said = headline.counts(name, change, self._language)
            yield JUnitCase("metrics", name, "failure" if change.verdict == "worse" else None, said)
        for pair in self._changes.in_order:
            fell = [name for name in self.metrics if pair.direction(name) < 0]
            said = "\n".join(f"{it}: {pair.before.values[it]:.2f} → {pair.after.values[it]:.2f}" for it in fell)
            yield JUnitCase("cases", pair.id, "failure" if self._changes.direction(pair) < 0 else None, said)


def _to_settle(changes: RunComparison) -> dict[str, int | None]:
    cases = changes.deciding[changes.primary].cases_needed
    return {"cases": cases, "labels": changes.labels_needed, "unlabelled": changes.unlabelled}


def _describe_side(run: Run) -> dict[str, Any]:
    summary = run.summary
    return describe_experiment(run.info) | {
        "finished": summary.finished,
        "state": run.state,
        "latency": {"median": summary.median_latency, "p95": summary.slow_latency},
        "app_tokens": summary.app_tokens and dict(zip(("input", "output"), summary.app_tokens, strict=True)),
        "app_cost": describe_app_cost(summary),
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


class GateResult(PresentableDict):
    """The result of a gate's checks. It is truthy if the gate passed."""

    def __init__(
        self,
        run: Run,
        checks: Sequence[GateCheck],
        changes: RunComparison | None,
        language: Language,
    ) -> None:
        info = run.info
        self._notes = [*(info.notes if info.is_from_pytest else ()), *(() if changes else run.near_chance.values())]
        self._checks, self._changes, self._language = checks, changes, language
        self.name = info.name
        self.passed: bool = all(check.passed for check in checks)
        self.failures: list[str] = [f"{self._rule(it)}: {it.detail.say(language)}" for it in checks if not it.passed]
        self.comparison: Comparison | None = Comparison(changes, None, language) if changes else None

    def __bool__(self) -> bool:
        return self.passed

    def to_dict(self) -> dict[str, Any]:
        """The object that `--json` prints."""
        comparison = self.comparison and self.comparison.to_dict()
        return {"name": self.name, "passed": self.passed, "checks": self.to_records(), "comparison": comparison}

    def to_records(self) -> list[dict[str, Any]]:
        """Return one flat dict for each check."""
        return [
            {"rule": it.rule, "metric": it.metric, "passed": it.passed, "detail": it.detail.say(self._language)}
            for it in self._checks
        ]

    def _rule(self, check: GateCheck) -> str:
        return _RULES[check.rule].say(self._language, metric=check.metric)

    def _document(self, detail: str) -> Document:
        language, changes = self._language, self._changes
        rows: list[list[Cell]] = [
            [
                Text(_MARKS[it.passed].say(language), "good" if it.passed else "bad"),
                self._rule(it),
                it.detail.say(language),
            ]
            for it in self._checks
        ]
        blocks: list[Block] = [
            Heading(_PASSED.say(language), "good") if self.passed else Heading(_FAILED.say(language), "bad"),
            Table([Column(""), Column(""), Column("", "prose")], rows),
        ]
        blocks += [Text(note.say(language), "warning") for note in self._notes]
        if changes:
            blocks += self._about_changes(changes, detail)
        elif not any(check.metric for check in self._checks):
            blocks.append(Text(_NO_CRITERIA.say(language), "warning"))
        return Document(f"{changes.baseline.info.name} → {self.name}" if changes else self.name, language, blocks)

    def _about_changes(self, changes: RunComparison, detail: str) -> Iterator[Block]:
        language, regressed = self._language, defaultdict[str, list[str]](list)
        for pair in changes.regressions:  # Each is named once, under the primary metric if it fell there.
            regressed[changes.primary if pair.direction(changes.primary) < 0 else pair.newly_failed[0]].append(pair.id)
        said = [
            _STILL.say(language, count=len(ids), metric=name, ids=first_cases(changes.candidate, ids))
            for name, ids in regressed.items()
        ]
        said += [headline.could_hide(changes.deciding[changes.primary], language)] if self.passed else []
        if said:
            yield Text((" " if language == "en" else "").join(said), "warning" if regressed else "quiet")
        yield from (Text(note.say(language), "warning") for note in changes.notes)
        yield from left_out(changes, language)
        yield case_groups(changes, None, language, "page" if detail == "page" else "brief", only=[-1])

    def _outcomes(self) -> Iterator[JUnitCase]:
        for check in self._checks:
            yield JUnitCase(
                "gate", self._rule(check), None if check.passed else "failure", check.detail.say(self._language)
            )

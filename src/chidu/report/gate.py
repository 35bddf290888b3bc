"""What `gate` returns."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from chidu.analysis.comparison import RunComparison
from chidu.analysis.gate import GateCheck
from chidu.i18n import Language, Phrase
from chidu.models.run import RunInfo
from chidu.report import headline
from chidu.report.comparison import Comparison
from chidu.report.comparison_view import case_groups, left_out
from chidu.report.document import Block, Cell, Column, Document, Heading, Table, Text
from chidu.report.output import JUnitCase, PresentableDict
from chidu.report.plain_names import first_cases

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


class GateResult(PresentableDict):
    """True if the gate passed."""

    def __init__(
        self,
        info: RunInfo,
        checks: Sequence[GateCheck],
        changes: RunComparison | None,
        language: Language,
    ) -> None:
        self._notes = info.notes if info.is_from_pytest else ()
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
        """One flat dict a check."""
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
        said += [headline.could_hide(changes.metrics[changes.primary], language)] if self.passed else []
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

"""`Leaderboard`, which `sweep` and `leaderboard` return, and its JSON and table forms."""

import dataclasses
from collections.abc import Iterator
from typing import Any

from chidu.analysis.leaderboard import Board, Entry
from chidu.analysis.run import StoredRun
from chidu.i18n import Language
from chidu.models.run import Spend
from chidu.report.document import Document
from chidu.report.judge_view import describe_spend
from chidu.report.leaderboard_view import leaderboard_document, title_of
from chidu.report.output import JUnitCase, PresentableDict
from chidu.report.recommendation import notes_on, recommend
from chidu.report.report import Report, describe_experiment


class Leaderboard(PresentableDict):
    """Many runs, ranked on the cases that they share."""

    def __init__(self, board: Board, language: Language) -> None:
        self._board, self._language = board, language
        self.name: str = title_of(board, language)
        self.primary: str = board.primary
        self.best: list[dict[str, Any]] = [it.setting for it in board.best]
        """The sets of parameters that cannot be told from the best, the highest first."""
        chosen = board.recommendation
        self.recommended: dict[str, Any] | None = chosen.entry.setting if chosen else None
        """Of those, the cheapest or the fastest."""
        self.summary: str = "\n".join(filter(None, recommend(board, language)[:2]))
        self.finished: bool = board.finished
        """Every run has finished or was stopped by the race, and no score failed."""
        self.cost: Spend = board.spend

    @property
    def runs(self) -> list[Report]:
        """The report of each stored run, in the order of the settings."""
        return [Report(it.run, self._language) for it in self._board.entries if isinstance(it.run, StoredRun)]

    def to_dict(self) -> dict[str, Any]:
        """The object that `--json` prints."""
        board, chosen = self._board, self._board.recommendation
        shortfalls = chosen.shortfalls if chosen else []
        return {
            "name": self.name,
            "primary": self.primary,
            "note": board.sweep.note if board.sweep else "",
            "finished": self.finished,
            "best": self.best,
            "recommended": self.recommended,
            "recommended_run": chosen and chosen.entry.run.info.name,
            "worse_on": [
                {"metric": it.metric, "than": it.rival.run.info.name, **it.gap._asdict()} for it in shortfalls
            ],
            "summary": self.summary,
            "cases": len(board.cases),
            "trials": board.trials[0],
            "full_trials": board.trials[1],
            "cost": describe_spend(self.cost),
            "runs": list(map(self._describe, board.entries)),
            "effects": [it._asdict() for it in board.effects],
            "differing": board.differing,
            "notes": [note.say(self._language) for note in notes_on(board)],
        }

    def _describe(self, entry: Entry) -> dict[str, Any]:
        board, run = self._board, entry.run
        figures = {name: board.figure(entry, name) for name in board.metrics}
        return describe_experiment(run.info) | {
            "number": entry.number,
            "params": entry.setting,
            "state": run.state,
            "finished": run.plain_summary.finished,
            "stopped_early": run.state == "stopped",
            "standing": board.standing(entry),
            "cases": len(entry.rows),
            "trials": run.plain_summary.trials,
            "metrics": {name: it and dataclasses.asdict(it) for name, it in figures.items()},
            "against_leader": (gap := board.gap(entry)) and gap._asdict(),
            "latency": entry.latency,
            "app_cost": entry.cost and {"mean": entry.cost.amount, "currency": entry.cost.currency},
            "cost": describe_spend(run.spend),
        }

    def to_records(self) -> list[dict[str, Any]]:
        """Return one flat dict for each run, the best first."""
        board, records = self._board, []
        names = dict.fromkeys(name for it in board.entries for name in it.setting)
        for entry in board.in_order:
            record: dict[str, Any] = {"run": entry.run.info.name, "standing": board.standing(entry)}
            record |= {f"params.{name}": entry.setting.get(name) for name in names} | {"cases": len(entry.rows)}
            for name in board.metrics:
                it = board.figure(entry, name)
                record |= {f"{name}_{part}": it and getattr(it, part) for part in ("mean", "low", "high")}
            amount, currency = entry.cost or (None, None)
            records.append(record | {"latency": entry.latency, "app_cost": amount, "currency": currency})
        return records

    def _document(self, detail: str) -> Document:
        return leaderboard_document(self._board, self._language, detail)

    def _outcomes(self) -> Iterator[JUnitCase]:
        yield JUnitCase("leaderboard", "best", None if self.finished else "error", self.summary, is_shown=True)
        for it in self._board.in_order:
            problem = None if it in self._board.best else "skipped"
            yield JUnitCase("settings", it.label, problem, self._board.standing(it))  # type: ignore[arg-type]

"""Two runs side by side."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from fastapi import APIRouter, Request, Response

from chidu.analysis.comparison import CaseChange, RunComparison
from chidu.analysis.pairing import Pair, why_incomparable
from chidu.errors import ChiduError
from chidu.i18n import Language
from chidu.models.case import Context
from chidu.models.dialogue import is_a_dialogue
from chidu.report import comparison_view, figures, plain_names
from chidu.report.change_card import chunks_only_in, marked_pair, said
from chidu.report.dialogue_view import PairedTurn, paired_turns
from chidu.report.document import HighlightedText
from chidu.report.headline import summarise_comparison
from chidu.server.requests import Stored
from chidu.server.web.rendering import PageNumber, Pager, as_a_file, language_of, render
from chidu.server.web.runs import RecentRun, changes_between, runs_like

router = APIRouter()

_DIRECTIONS = {-1: "regressed", 1: "improved", 0: "same"}
CASES_A_PAGE, _LONGEST_ANSWER = 20, 1500


@dataclass(frozen=True)
class ComparedCase:
    case: CaseChange
    answers: Sequence[HighlightedText]
    lost: Sequence[tuple[int, Context]]
    gained: Sequence[tuple[int, Context]]
    """With their ranks."""
    turns: Sequence[PairedTurn]
    """Empty unless they are conversations."""


@router.get("/compare")
def compare_page(
    request: Request,
    store: Stored,
    baseline: str,
    candidate: str,
    primary: str = "",
    show: Literal["all", "regressed", "improved", "same"] = "all",
    page: PageNumber = 1,
) -> Response:
    runs, language = [RecentRun.named(store, name) for name in (baseline, candidate)], language_of(request)
    others, params = runs_like(store, runs[1].info), plain_names.params_change(runs[0].info, runs[1].info)
    names = {"baseline": baseline, "candidate": candidate, "others": [candidate, *others], "params_change": params}
    if problem := why_incomparable(*runs):
        command = f"chidu compare {shlex.quote(baseline)} {shlex.quote(candidate)} --rescore"
        return render(request, "compare.html", changes=None, problem=problem.say(language), command=command, **names)
    changes = changes_between(runs[0], runs[1], primary or None)
    groups = by_direction(changes)
    pager = Pager(page, len(groups[show]), CASES_A_PAGE)
    return render(
        request,
        "compare.html",
        changes=changes,
        counts={name: len(pairs) for name, pairs in groups.items()},
        cases=list(map(_shown, changes.cases(pager.of(groups[show])))),
        near_chance=changes.baseline.near_chance | changes.candidate.near_chance,
        show=show,
        pager=pager,
        **_report_parts(changes, language),
        **names,
    )


@router.get("/compare/report")
def comparison_report(request: Request, store: Stored, baseline: str, candidate: str, primary: str = "") -> Response:
    runs = [RecentRun.named(store, name) for name in (baseline, candidate)]
    if problem := why_incomparable(*runs):
        raise ChiduError(problem)
    changes = changes_between(runs[0], runs[1], primary or None)
    return as_a_file(comparison_view.comparison_document(changes, None, language_of(request), "page"))


def by_direction(changes: RunComparison) -> dict[str, list[Pair]]:
    groups: dict[str, list[Pair]] = {"all": changes.in_order, "regressed": [], "improved": [], "same": []}
    for pair in changes.in_order:
        groups[_DIRECTIONS[changes.direction(pair)]].append(pair)
    return groups


def _report_parts(changes: RunComparison, language: Language) -> dict[str, object]:
    """Drawn as the report file draws them, with plain names."""
    names = {name: plain_names.metric(name, language) for name in changes.metrics}
    names |= {name: phrase.say(language) for name, phrase in plain_names.DIAGNOSES.items()}
    return {
        "verdict": summarise_comparison(changes, None, language, names),
        "metric_blocks": list(comparison_view.metric_blocks(changes, language, names)),
        "panels": comparison_view.panels(changes, language, True, names),
        "left_out": list(comparison_view.left_out(changes, language, names)),
    }


def _shown(case: CaseChange) -> ComparedCase:
    before, after = case.before, case.after
    turns = paired_turns(before, after) if is_a_dialogue(before.trial) or is_a_dialogue(after.trial) else []
    texts = (figures.shortened(said(it.trial), _LONGEST_ANSWER) for it in (before, after))
    answers = () if turns else marked_pair(*texts)
    return ComparedCase(case, answers, chunks_only_in(before, after), chunks_only_in(after, before), turns)

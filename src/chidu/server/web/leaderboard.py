"""The page of a sweep, or of any several runs."""

import functools
from collections.abc import Sequence
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from chidu.analysis.leaderboard import Board
from chidu.analysis.run import StoredRun
from chidu.api.sweeping import board_of_runs
from chidu.i18n import Language
from chidu.report import leaderboard_view as view
from chidu.report import plain_names
from chidu.report.recommendation import recommend
from chidu.server.requests import Stored
from chidu.server.web.rendering import PageNumber, Pager, as_a_file, language_of, render
from chidu.server.web.runs import RecentRun
from chidu.store import Store

router = APIRouter()

CASES_A_PAGE = 10
RunNames = Annotated[list[str], Query(default_factory=list)]


def board_of(store: Store, sweep: str, names: Sequence[str], primary: str) -> Board:
    named = store.housekeeping.find(sweep) if sweep else None
    infos = named.runs if named else [store.runs.get(it) for it in dict.fromkeys(names)]
    # A kill changes no row, so whether it runs is part of the key.
    now = store.labels.version(), any(map(store.runs.is_running, infos[:1] if named else infos))
    return _board(tuple(RecentRun(store, it) for it in infos), primary or None, bool(named and named.is_a_sweep), now)


@functools.lru_cache(maxsize=2)
def _board(runs: tuple[RecentRun, ...], primary: str | None, is_a_sweep: bool, now: object) -> Board:
    own = [StoredRun(it.store, it.info) for it in runs]  # So many would push every other run out of their cache.
    return Board(own, primary, is_a_sweep=True) if is_a_sweep else board_of_runs(own, primary)


@router.get("/leaderboard")
def leaderboard_page(
    request: Request, store: Stored, run: RunNames, sweep: str = "", primary: str = "", page: PageNumber = 1
) -> Response:
    board, language = board_of(store, sweep, run, primary), language_of(request)
    pager = Pager(page, len(board.differing), CASES_A_PAGE)
    return render(
        request,
        "leaderboard.html",
        board=board,
        named=store.housekeeping.find(sweep) if sweep else None,
        is_running=any(it.run.state == "running" for it in board.unfinished),
        cases=[view.answers_of(board, it) for it in board.results(pager.of(board.differing))],
        passes_line=view.passes_line,
        pager=pager,
        **_report_parts(board, language),
    )


def _report_parts(board: Board, language: Language) -> dict[str, object]:
    """Drawn as the report file draws them, with plain names."""
    names = {name: plain_names.metric(name, language) for name in (*board.metrics, "no_wrong_answer")}
    return {
        "title": view.title_of(board, language),
        "facts": list(view.facts_of(board, language)),
        "advice": recommend(board, language, names),
        "table": view.settings_table(board, language, names),
        "remarks": list(view.remarks(board, language, names)),
        "plot": list(view.plot_blocks(board, language, names)),
        "effects": list(view.effect_blocks(board, language, names)),
    }


@router.get("/leaderboard/report")
def leaderboard_report(request: Request, store: Stored, run: RunNames, sweep: str = "", primary: str = "") -> Response:
    return as_a_file(view.leaderboard_document(board_of(store, sweep, run, primary), language_of(request), "page"))

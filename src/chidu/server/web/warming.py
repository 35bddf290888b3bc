"""Do ahead of time what a first view would otherwise wait for."""

import contextlib
import time

from chidu.errors import ChiduError
from chidu.i18n import Language
from chidu.server.web.leaderboard import board_of
from chidu.server.web.monitoring import edges_of, first_project
from chidu.server.web.rendering import compile_templates
from chidu.server.web.runs import has_figures, prepare_comparison
from chidu.store import Store


def warm_up(store: Store, language: Language) -> None:
    """Compile the pages, and load what is likely to be opened first."""
    compile_templates(language)
    prepare_the_newest(store)
    with contextlib.suppress(ChiduError):  # Its queries are compiled, and the longest range's indexes are read.
        store.activity.periods(first_project(store.activity.projects()), edges_of("30d", None, time.time()))


def prepare_the_newest(store: Store) -> None:
    """Load the newest run with its likeliest comparison, and the newest sweep."""
    with contextlib.suppress(ChiduError):
        runs = [it for it in store.runs.all() if not it.archived]
        if newest := next((it for it in runs if not it.sweep), None):
            prepare_comparison(store, newest)
        sweep = next((it.sweep for it in runs if it.sweep), None)
        if sweep and all(has_figures(store, it) for it in store.sweeps.runs_of(sweep.name)):
            _ = board_of(store, sweep.name, (), "").differing

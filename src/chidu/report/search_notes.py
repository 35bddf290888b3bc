"""What a search of traces leaves unsaid, and would be misread without."""

import difflib
from collections.abc import Iterator, Sequence

from chidu.core.language import Phrase, first_few
from chidu.core.span import EXPERIMENTS_PROJECT
from chidu.core.trace_query import NEVER_SCORED, read_condition
from chidu.store import Store
from chidu.store.traces import TracePage

_NO_SUCH_SCORE = Phrase(
    "No trace has a score named {name!r}.{others}", "没有任何链路带有名为 {name!r} 的评分。{others}"
)
_NO_SUCH_PROJECT = Phrase("No trace is in a project named {name!r}.{others}", "没有名为 {name!r} 的项目。{others}")
_CLOSE = Phrase(" Did you mean {name!r}?", "是否想写 {name!r}？")
_KNOWN = Phrase(" There are: {names}.", "现有：{names}。")
_FROM_RUNS = Phrase(
    "Those in {experiments} come from evaluation runs. For your app's alone, add --project with one of: {names}",
    "{experiments} 中的链路来自评测运行。只看线上应用的链路，请加 --project 并选择：{names}",
)


def search_notes(store: Store, page: TracePage, project: str | None, scores: Sequence[str]) -> Iterator[Phrase]:
    """A misspelt name finds nothing, which would read as nothing being wrong."""
    if not page.total:
        for name in dict.fromkeys(read_condition(condition)[0] for condition in scores):
            if not store.activity.has_score(name):
                yield _NO_SUCH_SCORE.fill(name=name, others=_instead(name, store.activity.score_names()))
        if project is not None and not store.activity.has_project(project):
            yield _NO_SUCH_PROJECT.fill(name=project, others=_instead(project, store.activity.projects()))
    is_mixed = project is None and any(it.project == EXPERIMENTS_PROJECT for it in page.items)
    if is_mixed and (own := [name for name in store.activity.projects() if name not in NEVER_SCORED]):
        yield _FROM_RUNS.fill(experiments=EXPERIMENTS_PROJECT, names=first_few(own))


def _instead(name: str, known: Sequence[str]) -> Phrase | str:
    if close := difflib.get_close_matches(name, known, n=1):
        return _CLOSE.fill(name=close[0])
    return _KNOWN.fill(names=first_few(known)) if known else ""

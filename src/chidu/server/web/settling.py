"""The page on which people settle a comparison, by labelling the answers that differ without knowing whose they are."""

import functools
import threading
import time
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Annotated, NamedTuple

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from chidu.analysis.comparison import RunComparison
from chidu.analysis.labels import new_label
from chidu.analysis.pairing import why_incomparable
from chidu.analysis.settling import Settlement, Waiting, results_of_answers
from chidu.api.calibrating import settlement_of
from chidu.errors import ChiduError, ConflictError
from chidu.i18n import Phrase
from chidu.models.base import Record
from chidu.models.label import Label
from chidu.report import headline
from chidu.report.calibration_view import NO_CHUNKS, question_for
from chidu.report.document import Range
from chidu.server.access import Principal
from chidu.server.requests import Calling, Stored
from chidu.server.web.rendering import go_to, language_of, render, url
from chidu.server.web.runs import RecentRun, changes_between
from chidu.stats.agreement import FEWEST_LABELS
from chidu.store import Store

router = APIRouter()

_HELD_SECONDS = 300
_PLACES = r"^(\d{1,9}(\.\d{1,9})*)?$"
_INCOMPARABLE = Phrase(
    "These runs cannot be compared: {problem}. Open their comparison to see how to score them alike.",
    "这两次运行无法比较：{problem}。请打开它们的比较页面，查看如何用同样的方式重新评分。",
)
_REPLACED = Phrase(
    "A run has been replaced since this page was opened, so the label was not saved. Reload the page.",
    "打开页面之后，其中一次运行已被替换，因此标注没有保存。请刷新页面。",
)


class Compared(Record):
    baseline: str
    candidate: str
    primary: str = ""


class SettleForm(Compared):
    item: int = Field(ge=0)
    """The answer's place in the queue, which tells nothing of its run."""
    key: str
    passed: bool
    stamp: str = ""
    note: str = Field(default="", max_length=10_000)
    skipped: str = Field(default="", pattern=_PLACES)


class Standing(NamedTuple):
    """A comparison as of some moment's labels."""

    version: str
    changes: RunComparison
    settlement: Settlement
    queue: Sequence[Waiting]


class Standings:
    """The last standing of one comparison, which its reviewers share."""

    def __init__(self, baseline: RecentRun, candidate: RecentRun, primary: str) -> None:
        self._runs, self._primary = (baseline, candidate), primary or None
        self._standing: Standing | None = None
        self._lock = threading.Lock()

    def latest(self) -> Standing:
        """Compare again if a label has changed, which takes a second on 10,000 cases."""
        with self._lock:
            version = self._runs[1].store.labels.version()
            if not self._standing or self._standing.version != version:
                settlement = settlement_of(changes := changes_between(*self._runs, self._primary), None)
                queue = self._standing.queue if self._standing else []
                queue = queue or (settlement.queue(settlement.draw) if settlement.draw else [])
                self._standing = Standing(version, changes, settlement, queue)
            return self._standing

    def at_once(self) -> Standing:
        """A standing whose figures may be old. Its queue is right, since a draw's order never changes."""
        return self._standing if self._standing and self._standing.queue else self.latest()


class Holds:
    """The pair that each reviewer has open, so that the next reviewer is given another.

    This only saves effort, so memory is enough. A label's stamp is what keeps one from overwriting another.
    """

    def __init__(self) -> None:
        self._held: dict[Hashable, tuple[float, int, float]] = {}
        self._lock = threading.Lock()

    def take_first(self, reviewer: Hashable, drawn_at: float, pairs: Collection[int]) -> int | None:
        """Hold the first of these pairs that is free, in place of any that the reviewer held."""
        with self._lock:
            now = time.monotonic()
            self._held = {who: it for who, it in self._held.items() if who != reviewer and it[2] > now}
            taken = {pair for draw, pair, _ in self._held.values() if draw == drawn_at}
            if (free := next((it for it in pairs if it not in taken), None)) is not None:
                self._held[reviewer] = drawn_at, free, now + _HELD_SECONDS
            return free


_HOLDS = Holds()


@router.get("/settle")
def settle_page(
    request: Request,
    store: Stored,
    caller: Calling,
    baseline: str,
    candidate: str,
    primary: str = "",
    item: int | None = None,
    last: int | None = None,
    skipped: Annotated[str, Query(pattern=_PLACES)] = "",
    wait: bool = False,
) -> Response:
    """Shows `item` if it has a label to change, or else the first answer that is neither skipped nor another's.

    An answer does not wait for the figures beside it. The page asks for those afterwards, with `wait`.
    """
    compared = Compared(baseline=baseline, candidate=candidate, primary=primary)
    standings = _standings_of(store, compared)
    standing = standings.at_once()
    metric, queue = standing.settlement.metric, standing.queue
    labels = {it.key: it for it in store.labels.of([metric])}
    waiting = {at: it.pairs for at, it in enumerate(queue) if it.answer.key not in labels}
    passed_over = {int(it) for it in skipped.split(".") if it} & waiting.keys()

    def address(skipping: Collection[int] = passed_over, **more: int | None) -> str:
        return url("/settle", **dict(compared), **more, skipped=".".join(map(str, sorted(skipping))))

    index = None
    if (draw := standing.settlement.draw) and not wait and caller.may("edit"):
        if item is not None and 0 <= item < len(queue) and item not in waiting:
            index = item
        else:
            open_to_me = {at: pair for at, pair in waiting.items() if at not in passed_over}
            pair = _HOLDS.take_first(caller.login or caller.name, draw.drawn_at, open_to_me.values())
            index = next((at for at, it in open_to_me.items() if it == pair), None)
    standing = standings.latest() if index is None else standing
    previous = _previous(labels, queue, caller, passed_over, index, last)
    values: dict[str, object] = {
        "index": index,
        "total": len(queue),
        "waiting": len(waiting),
        "skipped": ".".join(map(str, sorted(passed_over))),
        "skipped_count": len(passed_over),
        "is_stalled": bool(passed_over) and _is_stalled(standing),
        "address": address(item=index, last=last),
        "to_latest": address(wait=1) if index is not None and standing.version != store.labels.version() else None,
        "to_skipped": address((), last=last),
        "to_undo": None if previous is None else address(passed_over - {previous}, item=previous),
    }
    if index is not None:
        answer = queue[index].answer
        values |= {
            # The trial alone, so that the page cannot give away the run or the judge's verdict.
            "trial": results_of_answers([answer])[0].trial,
            "key": answer.key,
            "label": labels.get(answer.key),
            "to_skip": address(passed_over | {index}, last=index),
        }
    return render(
        request,
        "settle.html",
        compared=compared,
        metric=metric,
        unlabelled=standing.settlement.unlabelled,
        asks=question_for(metric, language_of(request)),
        with_chunks=metric not in NO_CHUNKS,
        **values,
        **_figures(standing.changes, standing.settlement),
    )


@router.post("/settle/draw")
def start(store: Stored, form: Compared) -> dict[str, str]:
    settlement = _standings_of(store, form).latest().settlement
    if settlement.unlabelled and not settlement.draw:
        store.labels.keep_draw(settlement.new_draw())
    return go_to("/settle", **dict(form))


@router.post("/settle/label")
def label(store: Stored, caller: Calling, form: SettleForm) -> dict[str, str]:
    _, _, settlement, queue = _standings_of(store, form).at_once()
    draw, found = settlement.draw, queue[form.item : form.item + 1]
    if not (draw and found and found[0].answer.key == form.key):
        raise ConflictError(_REPLACED)
    answer, pairs = found[0]
    (result,), note = results_of_answers([answer]), form.note.strip()
    given = new_label(answer.run.info, result, settlement.metric, form.passed, note, caller.name, "comparison")
    store.labels.save([given], stamp=form.stamp, draw=draw.model_copy(update={"offered": pairs, "may_stop": True}))
    compared = {name: getattr(form, name) for name in Compared.model_fields}
    return go_to("/settle", **compared, last=form.item, skipped=form.skipped)


def _standings_of(store: Store, compared: Compared) -> Standings:
    baseline, candidate = (RecentRun.named(store, name) for name in (compared.baseline, compared.candidate))
    if problem := why_incomparable(baseline, candidate):
        raise ChiduError(_INCOMPARABLE.fill(problem=problem))
    return _standings(baseline, candidate, compared.primary)


_standings = functools.lru_cache(maxsize=2)(Standings)


def _previous(
    labels: Mapping[str, Label],
    queue: Sequence[Waiting],
    caller: Principal,
    skipped: Collection[int],
    index: int | None,
    last: int | None,
) -> int | None:
    """The answer that undo goes back to: the one just left, or else the nearest that this reviewer dealt with."""
    if last is not None and 0 <= last < len(queue) and last != index:
        return last
    for at in reversed(range(len(queue) if index is None else index)):
        given = labels.get(queue[at].answer.key)
        if at in skipped or (given and (given.author, given.origin) == (caller.name, "comparison")):
            return at
    return None


def _is_stalled(standing: Standing) -> bool:
    """Whether pairs have been labelled that the estimate cannot use, for the gaps before them."""
    settlement = standing.settlement
    offered = settlement.draw.offered if settlement.draw else 0
    beyond = [it for it in standing.queue if settlement.reached[0] < it.pairs <= offered]
    return bool({it.pairs for it in beyond} - {it.pairs for it in beyond if not settlement.label_of(it.answer)})


def _figures(changes: RunComparison, settlement: Settlement) -> dict[str, object]:
    """People's change beside the judge's. A sheet's interval is kept back, since it does not allow for stopping."""
    metric, draw = settlement.metric, settlement.draw
    by_judge, deciding = changes.metrics[metric], changes.deciding[metric]
    may_show = not settlement.unlabelled or bool(draw and draw.may_stop)
    by_people = deciding if deciding.corrected and may_show else None
    shown = {"people": by_people, "judge": by_judge}
    reach = max([0.1, *(abs(end or 0) for it in shown.values() if it for end in (it.low, it.high))])
    return {
        "by_people": by_people,
        "by_judge": by_judge,
        "ranges": {
            name: Range(it.delta, it.low, it.high, -reach, reach, headline.VERDICTS[it.verdict][1])
            for name, it in shown.items()
            if it and it.delta is not None and it.low is not None and it.high is not None
        },
        "verdicts": headline.VERDICTS,
        "is_kept_back": bool(deciding.corrected and not may_show),
        "labels_needed": settlement.labels_needed if by_people and by_people.verdict == "inconclusive" else None,
        "pairs_done": settlement.reached[0] - settlement.reached[1],
        "fewest": FEWEST_LABELS,
        "others_worse": [name for name, it in changes.deciding.items() if it.verdict == "worse" and name != metric],
        "near_chance": changes.baseline.near_chance | changes.candidate.near_chance,
    }

"""The review pages, on which people label trials and only then see the judge's verdict."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from fastapi import APIRouter, Request, Response
from pydantic import Field

from chidu.analysis.calibration import metric_to_label
from chidu.analysis.labels import new_label
from chidu.analysis.run import StoredRun
from chidu.analysis.sampling import draw_sample
from chidu.errors import ConflictError
from chidu.models.base import Record
from chidu.models.label import Label, Origin, SampledTrial
from chidu.report.calibration_view import NO_CHUNKS, question_for
from chidu.server.requests import Calling, Stored
from chidu.server.web.rendering import go_to, language_of, render
from chidu.server.web.runs import RecentRun
from chidu.stats.agreement import FEWEST_LABELS

router = APIRouter()

Queue = Literal["sample", "failures"]
_DRAWN_AT_ONCE, _MOST_LISTED = 50, 10


class QueueItem(NamedTuple):
    position: int
    repeat: int
    label: Label | None
    drawn: SampledTrial | None


class ReviewQueue(Record):
    run: str
    run_id: str
    metric: str


class LabelForm(ReviewQueue):
    queue: Queue
    item: int = Field(ge=0)
    position: int
    repeat: int
    passed: bool
    stamp: str = ""
    note: str = Field(default="", max_length=10_000)


@router.get("/review")
def review_page(
    request: Request,
    store: Stored,
    run: str = "",
    metric: str = "",
    queue: Queue = "sample",
    item: int | None = None,
    after: int = -1,
) -> Response:
    """Shows `item`, or else the first without a label past `after`, whose verdict it reveals."""
    if not run:
        return render(request, "review_list.html", runs=store.runs.all()[:200], counts=store.labels.counts())
    opened = RecentRun.named(store, run)
    metric = metric_to_label(opened, metric or None)
    items = _queue(opened, metric, queue)
    waiting = [index for index, it in enumerate(items) if not it.label]
    index = item if item is not None and 0 <= item < len(items) else next((it for it in waiting if it > after), None)
    done = items[after] if 0 <= after < len(items) and items[after].label else None
    shown = [None if index is None else items[index], done]
    current, revealed = (it and (it, opened.results_at([(it.position, it.repeat)])[0]) for it in shown)
    given = [(at, it) for at, it in enumerate(items) if it.label and not (it.drawn and it.drawn.answered)]
    return render(
        request,
        "review.html",
        info=opened.info,
        summary=opened.summary,
        metric=metric,
        queue=queue,
        index=index,
        after=after,
        current=current,
        revealed=revealed,
        given=[(at, opened.labelled[it.position, it.repeat]) for at, it in given[:_MOST_LISTED]],
        given_count=len(given),
        near_chance=opened.near_chance,
        total=len(items),
        waiting=len(waiting),
        asks=question_for(metric, language_of(request)),
        with_chunks=metric not in NO_CHUNKS,
        calibration=opened.calibrations.get(metric),
        can_draw=len(items) < len({row.position for row in opened.judges_rows if metric in row.passed}),
        drawn_at_once=_DRAWN_AT_ONCE,
        fewest=FEWEST_LABELS,
    )


@router.post("/review/draw")
def draw(store: Stored, form: ReviewQueue) -> dict[str, str]:
    run = _still_the_same(store, form)
    size = sum(it.metric == form.metric for it in run.sample) + _DRAWN_AT_ONCE
    store.labels.add_to_sample(run.info, draw_sample(run, form.metric, size))
    return go_to("/review", run=form.run, metric=form.metric)


@router.post("/review/label")
def label(store: Stored, caller: Calling, form: LabelForm) -> dict[str, str]:
    run = _still_the_same(store, form)
    place = form.position, form.repeat
    if not (item := next((it for it in _queue(run, form.metric, form.queue) if it[:2] == place), None)):
        raise ConflictError("This case is no longer in the queue. Reload the page.")
    origin: Origin = "sample" if item.drawn else "chosen"
    given = new_label(
        run.info, run.results_at([place])[0], form.metric, form.passed, form.note.strip(), caller.name, origin
    )
    answered = [item.drawn.model_copy(update={"answered": True})] if item.drawn else []
    store.labels.save([given], stamp=form.stamp, sampled=(run.info, answered))
    return go_to("/review", run=form.run, metric=form.metric, queue=form.queue, after=form.item)


def _still_the_same(store: Stored, form: ReviewQueue) -> StoredRun:
    run = RecentRun.named(store, form.run)
    if run.info.id != form.run_id:
        raise ConflictError("The run has been replaced since this page was opened. Reload it.")
    metric_to_label(run, form.metric)
    return run


def _queue(run: StoredRun, metric: str, queue: Queue) -> Sequence[QueueItem]:
    labels = {place: it.labels.get(metric) for place, it in run.labelled.items()}
    judged = {(row.position, row.repeat): row.passed[metric] for row in run.judges_rows if metric in row.passed}
    if queue == "failures":
        return [QueueItem(*place, labels.get(place), None) for place, passed in judged.items() if not passed]
    drawn = (((it.position, it.repeat), it) for it in run.sample if it.metric == metric)
    return [QueueItem(*place, labels.get(place), it) for place, it in drawn if place in judged]

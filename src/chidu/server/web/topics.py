"""The pages that show what is failing, by topic, and make cases of a topic."""

from fastapi import APIRouter, Request, Response
from pydantic import Field

from chidu.analysis.topics import MOST_TRACES
from chidu.api.topics import A_WEEK, TO_REVIEW, add_topic, topic_with, topics_of
from chidu.api.traces import trace_query
from chidu.errors import ChiduError
from chidu.i18n import Phrase
from chidu.models.base import Record
from chidu.report import topic_view
from chidu.server.requests import Calling, Stored
from chidu.server.web.monitoring import first_project
from chidu.server.web.rendering import PageNumber, Pager, go_to, render

router = APIRouter()

_ALL_KNOWN = Phrase("{dataset} has all of these questions already.", "{dataset} 中已经有这些问题了。")


class TopicForm(Record):
    dataset: str
    traces: str = Field(max_length=65 * MOST_TRACES)
    """The ids of the traces that the page showed as the topic, between spaces."""


@router.get("/topics")
def topics(request: Request, store: Stored, project: str = "", since: str = A_WEEK, until: str = "") -> Response:
    projects = store.activity.projects()
    found = topics_of(
        store, trace_query(project=project or first_project(projects), since=since or None, until=until or None)
    )
    datasets = [it.name for it in store.datasets.last_changed_first()]
    return render(
        request, "topics.html", topics=found, projects=projects, since=since, datasets=datasets, words=topic_view
    )


@router.get("/topic")
def topic_page(
    request: Request, store: Stored, id: str, project: str, since: float, until: float, page: PageNumber = 1
) -> Response:
    found = topics_of(store, trace_query(project=project, since=since, until=until))
    pager = Pager(page, len((topic := topic_with(found, id)).trace_ids))
    traces = store.traces.with_ids(pager.of(topic.trace_ids))
    datasets = [it.name for it in store.datasets.last_changed_first()]
    return render(
        request,
        "topic.html",
        topics=found,
        topic=topic,
        traces=traces,
        pager=pager,
        datasets=datasets,
        words=topic_view,
    )


@router.post("/topic/cases")
def add_cases(store: Stored, caller: Calling, given: TopicForm) -> dict[str, str]:
    done = add_topic(store, given.traces.split()[:MOST_TRACES], given.dataset.strip(), caller.name)
    if not done.added:
        raise ChiduError(_ALL_KNOWN.fill(dataset=done.version.name))
    return go_to("/dataset", name=done.version.name, q=TO_REVIEW)

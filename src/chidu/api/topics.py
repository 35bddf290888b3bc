"""Find what is failing in production, and turn a topic into cases."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from chidu.adapters.traces import TraceTree
from chidu.analysis.duplicates import QuestionIndex
from chidu.analysis.topics import Topic, Topics, topics_in
from chidu.api.traces import Moment, linked_to, opened, stored_name, trace_query
from chidu.errors import ChiduError, NotFoundError
from chidu.i18n import Phrase, first_few
from chidu.models.case import Case, CaseSet, question_id
from chidu.models.run import DatasetVersion
from chidu.models.trace import DEFAULT_PROJECT, TraceQuery, plain_id
from chidu.store import Store
from chidu.store.database import Db
from chidu.store.traces import SHORTEST_PREFIX

TO_REVIEW = "to-review"
"""The tag of a case that came from a topic, and has no reference yet."""
A_WEEK = "7d"

_NO_SUCH_PROJECT = Phrase(
    "There is no project {name!r:.80}. There are: {known}.", "没有项目 {name!r:.80}。现有：{known}。"
)
_WHICH_PROJECT = Phrase("Name one of the projects: {known}.", "请指定一个项目：{known}。")
_NO_SUCH_TOPIC = Phrase(
    "No one topic of this project and time has the id {id!r:.80}. List the topics again.",
    "在这个项目和时间范围内，没有唯一一个主题的 id 是 {id!r:.80}。请重新查看主题列表。",
)
_ALL_GONE = Phrase("The topic's traces are gone, so nothing was saved.", "该主题的链路已不存在，因此没有保存。")


@dataclass(frozen=True)
class AddedTopic:
    version: DatasetVersion
    added: int
    known: int
    """Distinct questions that the dataset had already."""


def find_topics(project: str | None = None, *, since: Moment = A_WEEK, until: Moment = None, db: Db = None) -> Topics:
    """Group the questions that failed a metric, were declined or disliked, or had an error. It needs no judge."""
    with opened(db) as store:
        return topics_of(store, trace_query(project=project, since=since, until=until))


def add_topic_to_dataset(topic: Topic, dataset: str, *, db: Db = None) -> AddedTopic:
    """Make a topic's distinct questions cases in the dataset's next version, tagged `to-review`."""
    with opened(db) as store:
        return add_topic(store, topic.trace_ids, stored_name(store, dataset))


def topics_of(store: Store, query: TraceQuery) -> Topics:
    return topics_in(store, query.model_copy(update={"project": project_meant(store, query.project)}))


def project_meant(store: Store, name: str | None) -> str:
    """It may be left out if there is only one. A misspelt one is refused, since it would seem to have no failures."""
    known = store.activity.app_projects()
    if name is None and len(known) > 1:
        raise ChiduError(_WHICH_PROJECT.fill(known=first_few(known)))
    if name is not None and known and not store.activity.has_project(name):
        raise NotFoundError(_NO_SUCH_PROJECT.fill(name=name, known=first_few(known)))
    return next(iter(known), DEFAULT_PROJECT) if name is None else name


def topic_with(topics: Topics, written: str) -> Topic:
    """Find a topic by the id of any of its traces, which holds while new traces come."""
    wanted = plain_id(written)
    found = [topic for topic in topics.items if any(it.startswith(wanted) for it in topic.trace_ids)]
    if len(found) != 1 or len(wanted) < SHORTEST_PREFIX:
        raise NotFoundError(_NO_SUCH_TOPIC.fill(id=written))
    return found[0]


def add_topic(store: Store, trace_ids: Sequence[str], dataset: str, author: str | None = None) -> AddedTopic:
    if not (drafts := _distinct(_drafts(store, trace_ids), ())):
        raise NotFoundError(_ALL_GONE)
    new: list[Case] = []

    def with_the_new(current: CaseSet) -> list[Case]:
        cases = list(current.cases)
        new.extend(_distinct(drafts, cases))
        return cases + new

    return AddedTopic(store.datasets.revise(dataset, with_the_new, author)[0], len(new), len(drafts) - len(new))


def _drafts(store: Store, trace_ids: Sequence[str]) -> Iterable[Case]:
    for tree in map(TraceTree, filter(None, map(store.traces.spans_of, trace_ids))):
        if question := tree.asked[0].strip():
            history, metadata = tree.asked[1], linked_to({}, tree)
            yield Case(
                id=question_id(question, history),
                question=question,
                history=history,
                tags=(TO_REVIEW,),
                metadata=metadata,
            )


def _distinct(drafts: Iterable[Case], held: Sequence[Case]) -> list[Case]:
    index, ids = QuestionIndex(), {it.id for it in held}
    for place, case in enumerate(held):
        index.first_like(case.question, place, case.history)
    numbered = enumerate(drafts, len(held))
    return [it for at, it in numbered if index.first_like(it.question, at, it.history) == at and it.id not in ids]

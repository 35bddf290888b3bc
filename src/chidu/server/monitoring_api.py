"""The JSON API for online rules, alerts, topics and conversations."""

import asyncio
import dataclasses
from collections.abc import Collection
from typing import Annotated

from fastapi import APIRouter, Query, Request
from pydantic import BaseModel, Field

from chidu.analysis.topics import Topics
from chidu.api.conversations import Conversation, open_conversation
from chidu.api.rules import Tried, try_rule
from chidu.api.topics import A_WEEK, add_topic, topic_with, topics_of
from chidu.api.traces import trace_query
from chidu.models.rule import Alert, Rule, check_rule
from chidu.server.access import needs
from chidu.server.api import REFUSALS, Search, Strict
from chidu.server.requests import Calling, Stored
from chidu.store import Store
from chidu.store.alerts import Delivery
from chidu.store.conversations import ConversationPage

router = APIRouter(prefix="/api/v1", responses=REFUSALS)

_Since = Annotated[str, Query(description="An ISO time, or an age such as 24h.")]


class RuleToday(BaseModel):
    rule: Rule
    scored: int
    over_budget: int
    money: float


class ListedAlert(BaseModel):
    alert: Alert
    deliveries: list[Delivery]


class TopicsCases(Strict):
    dataset: str = Field(max_length=255)


class AddedCases(BaseModel):
    dataset: str
    version: int
    added: int
    known: int


def save_rule(request: Request, store: Store, rule: Rule, seen: Collection[str] | None = None) -> None:
    check_rule(rule, request.app.state.settings, store.activity.score_names())
    store.rules.put(rule, seen)
    request.app.state.wake_rules()


@router.get("/rules")
def list_rules(store: Stored) -> dict[str, list[RuleToday]]:
    """The online rules, under `items`, with what each has done today."""
    return {"items": [RuleToday(rule=rule, **dataclasses.asdict(day)) for rule, day in store.rules.all()]}


@router.post("/rules", status_code=201)
@needs("administer")
def put_rule(request: Request, store: Stored, rule: Rule) -> Rule:
    """Add a rule, or replace the one of that name. It applies to traces that finish from now on."""
    save_rule(request, store, rule)
    return rule


@router.post("/rules/try")
@needs("administer")
async def try_on_past_traces(
    request: Request, store: Stored, rule: Rule, since: _Since = A_WEEK, limit: int = 20
) -> Tried:
    """Score the latest traces that a rule's filter takes. Neither the rule nor the scores are stored."""
    state = request.app.state
    check_rule(rule, state.settings, await asyncio.to_thread(store.activity.score_names))
    return await try_rule(store, rule, state.metrics, state.config, since, limit)


@router.delete("/rules/{name:path}", status_code=204)
@needs("administer")
def remove_rule(store: Stored, name: str) -> None:
    """Remove a rule. The scores that it gave stay."""
    store.rules.remove(name)


@router.get("/alerts")
def list_alerts(store: Stored) -> dict[str, list[ListedAlert]]:
    """The open alerts and the latest others, under `items`."""
    return {"items": [ListedAlert(alert=alert, deliveries=sent) for alert, sent in store.alerts.latest()]}


@router.get("/topics")
def list_topics(store: Stored, project: str | None = None, since: _Since = A_WEEK, until: str | None = None) -> Topics:
    """The topics of the questions that failed a metric, were declined or disliked, or had an error."""
    return topics_of(store, trace_query(project=project, since=since, until=until))


@router.post("/topics/{topic_id}/cases", status_code=201)
def add_topics_cases(
    store: Stored,
    caller: Calling,
    topic_id: str,
    given: TopicsCases,
    project: str | None = None,
    since: _Since = A_WEEK,
    until: str | None = None,
) -> AddedCases:
    """Add a topic's distinct questions to a dataset, to be reviewed. Give the parameters that listed it."""
    topic = topic_with(list_topics(store, project, since, until), topic_id)
    done = add_topic(store, topic.trace_ids, given.dataset, caller.name)
    return AddedCases(dataset=done.version.name, version=done.version.number, added=done.added, known=done.known)


@router.get("/conversations")
def search_conversations(store: Stored, query: Search) -> ConversationPage:
    """The conversations in which some turn matches every filter, the latest first."""
    return store.conversations.search(query)


@router.get("/conversations/{session:path}")
def get_conversation(
    store: Stored, session: str, project: str | None = None, limit: int = 100, offset: int = 0
) -> Conversation:
    """A conversation's turns, oldest first, each with its scores and feedback."""
    return open_conversation(store, trace_query(session=session, project=project, limit=limit, offset=offset))

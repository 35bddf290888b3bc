"""The pages that list conversations, and show one as a dialogue."""

from fastapi import APIRouter, Request, Response

from chidu.api.conversations import open_conversation
from chidu.api.traces import trace_query
from chidu.server.requests import Stored
from chidu.server.web.rendering import PageNumber, Pager, render
from chidu.server.web.traces import query_of

router = APIRouter()


@router.get("/conversations")
def conversation_list(request: Request, store: Stored, page: PageNumber = 1) -> Response:
    found = store.conversations.search(query_of(request.query_params, (page - 1) * Pager.size, Pager.size))
    choices = {"projects": store.activity.projects(), "score_names": store.activity.score_names()}
    return render(request, "conversations.html", conversations=found.items, pager=Pager(page, found.total), **choices)


@router.get("/conversation")
def conversation_page(
    request: Request, store: Stored, session: str, project: str = "", page: PageNumber = 1
) -> Response:
    query = trace_query(session=session, project=project or None, offset=(page - 1) * Pager.size, limit=Pager.size)
    found = open_conversation(store, query)
    return render(
        request, "conversation.html", it=found.summary, turns=found.turns, pager=Pager(page, found.summary.turns)
    )

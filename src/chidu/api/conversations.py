"""Read a conversation's traces as a dialogue."""

from dataclasses import dataclass

from chidu.adapters.traces import TraceTree
from chidu.errors import ChiduError, NotFoundError
from chidu.i18n import Phrase, first_few
from chidu.models.trace import LONGEST_LABEL, TraceQuery, TraceScore
from chidu.store import Store
from chidu.store.conversations import ConversationSummary
from chidu.store.traces import TraceSummary

_NO_SUCH = Phrase("There is no conversation {session!r:.80}.", "没有会话 {session!r:.80}。")
_WHICH = Phrase(
    "Several projects have a conversation of that id. Name one of: {names}.",
    "多个项目中都有这个会话，请指定其一：{names}。",
)


@dataclass(frozen=True)
class Turn:
    trace: TraceSummary
    question: str
    answer: str | None
    error: str | None
    scores: list[TraceScore]


@dataclass(frozen=True)
class Conversation:
    summary: ConversationSummary
    turns: list[Turn]
    """Oldest first."""


def open_conversation(store: Store, query: TraceQuery) -> Conversation:
    """Read the query's session. Its project may be left out if only one has that session."""
    session = (query.session or "")[:LONGEST_LABEL]
    projects = [it for it in store.conversations.projects_of(session) if query.project in (None, it)]
    if not projects:
        raise NotFoundError(_NO_SUCH.fill(session=session))
    if len(projects) > 1:
        raise ChiduError(_WHICH.fill(names=first_few(projects)))
    summary, traces = store.conversations.turns(projects[0], session, query.offset, query.limit)
    trees = ((it, TraceTree(spans)) for it in traces if (spans := store.traces.spans_of(it.id)))
    turns = [
        Turn(it, tree.asked[0], tree.returned.answer, tree.error, store.traces.scores_of(it.id)) for it, tree in trees
    ]
    return Conversation(summary, turns)

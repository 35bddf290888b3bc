"""Erase a user's, a conversation's or single traces."""

import re
from collections.abc import Iterable

from chidu.api.traces import opened
from chidu.errors import ChiduError, NotFoundError
from chidu.i18n import Phrase
from chidu.models.trace import plain_id
from chidu.store import Store
from chidu.store.database import Db
from chidu.store.erasure import Chosen, Erasure
from chidu.utils.system import storable

_NOTHING_NAMED = Phrase(
    "Name what to delete: a user, a session, or traces by their ids.", "请指定要删除的内容：用户、会话或链路 id。"
)
_IS_BLANK = Phrase("An empty id names nothing, so nothing was deleted.", "id 不能为空，因此没有删除任何内容。")
_SEVERAL_KINDS = Phrase(
    "Delete by user, by session or by trace, one kind at a time.", "请按用户、会话或链路之一删除，一次只能用一种。"
)
_ONLY_SESSIONS = Phrase(
    "A project goes only with a session. A user is erased from every project.",
    "项目只能和会话一起指定。按用户删除会涉及所有项目。",
)
_WHOLE_ID = re.compile("[0-9a-f]{32}")

Names = str | int | Iterable[object] | None


def delete_traces(
    *,
    user: Names = None,
    session: Names = None,
    trace_id: Names = None,
    project: str | None = None,
    cases: bool = False,
    confirm: bool = False,
    db: Db = None,
) -> Erasure:
    """Erase traces for good, with their scores, feedback, cached verdicts and search entries.

    Without `confirm` it only says what would go. With `cases`, the cases that were made from them are erased from
    every version and run too. `project` says whose session is meant, where several have it.
    """
    with opened(db) as store:
        return erase(store, user, session, trace_id, project, cases=cases, confirm=confirm)


def erase(
    store: Store, user: Names, session: Names, trace_id: Names, project: str | None, *, cases: bool, confirm: bool
) -> Erasure:
    users, sessions, ids = named = [_listed(it) for it in (user, session, trace_id)]
    if sum(map(bool, named)) != 1:
        raise ChiduError(_SEVERAL_KINDS if any(named) else _NOTHING_NAMED)
    if not all(name.strip() for names in named for name in names):
        raise ChiduError(_IS_BLANK)
    if project is not None and not sessions:
        raise ChiduError(_ONLY_SESSIONS)
    chosen = Chosen(
        [it.strip() for it in users], sessions, [_whole_id(store, it) for it in ids], project and storable(project)
    )
    return (store.eraser.erase if confirm is True else store.eraser.preview)(chosen, cases is True)


def _listed(names: Names) -> list[str]:
    each = () if names is None else names if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    return [storable(str(it)) for it in each]


def _whole_id(store: Store, written: str) -> str:
    """A trace that is gone may have left a case or feedback, so a whole id is taken as it is."""
    try:
        return store.traces.summary(written).id
    except NotFoundError:
        if not _WHOLE_ID.fullmatch(whole := plain_id(written)):
            raise
        return whole

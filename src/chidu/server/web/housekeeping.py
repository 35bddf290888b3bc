"""The forms that rename, annotate, archive and delete a run or a sweep."""

from fastapi import APIRouter

from chidu.errors import ConflictError
from chidu.i18n import Phrase
from chidu.models.base import Record
from chidu.server.access import needs
from chidu.server.requests import Stored
from chidu.server.web.rendering import go_to
from chidu.store import Store
from chidu.store.housekeeping import Named

router = APIRouter()

_ANOTHER = Phrase(
    "{name!r} has been replaced since this page was opened. Reload the page.",
    "打开页面之后，{name!r} 已被替换。请刷新页面。",
)
_NOTED_SINCE = Phrase(
    "Someone has changed the note since this page was opened, to “{note}”. Copy yours, and reload the page.",
    "打开页面之后，有人把备注改成了“{note}”。请先复制你填写的内容，再刷新页面。",
)


class RunForm(Record):
    name: str
    id: str
    """Of the run or sweep that the page showed, since a name may pass to another."""


class RenameForm(RunForm):
    new: str


class NoteForm(RunForm):
    note: str
    shown: str


class ArchiveForm(RunForm):
    archived: bool


def _named(store: Store, form: RunForm) -> Named:
    if (named := store.housekeeping.find(form.name)).id != form.id:
        raise ConflictError(_ANOTHER.fill(name=form.name))
    return named


def _its_page(named: Named, name: str) -> dict[str, str]:
    return go_to("/leaderboard", sweep=name) if named.is_a_sweep else go_to("/run", name=name)


@router.post("/run/rename")
def rename(store: Stored, form: RenameForm) -> dict[str, str]:
    store.housekeeping.rename(named := _named(store, form), form.new.strip())
    return _its_page(named, form.new.strip())


@router.post("/run/annotate")
def annotate(store: Stored, form: NoteForm) -> dict[str, str]:
    named = _named(store, form)
    if named.note.split() not in (form.shown.split(), form.note.split()):
        raise ConflictError(_NOTED_SINCE.fill(note=named.note))
    store.housekeeping.annotate(named, form.note.replace("\r\n", "\n"))
    return _its_page(named, named.name)


@router.post("/run/archive")
def archive(store: Stored, form: ArchiveForm) -> dict[str, str]:
    store.housekeeping.archive(named := _named(store, form), form.archived)
    return _its_page(named, named.name)


@router.post("/run/delete")
@needs("administer")
def delete(store: Stored, form: RunForm) -> dict[str, str]:
    store.housekeeping.delete(_named(store, form))
    return go_to("/")

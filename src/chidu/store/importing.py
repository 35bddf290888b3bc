"""Import a file as a dataset's next version, without undoing the edits made since it was exported."""

import sqlalchemy as sa

from chidu.datasets.merging import TRACED_ANSWER, LaterEdits, later_edits, questions_of
from chidu.errors import ConflictError
from chidu.i18n import Phrase
from chidu.models.case import Case, CaseSet
from chidu.models.run import DatasetVersion
from chidu.store.database import Database
from chidu.store.datasets import add_version, all_cases, case_digest, content_digest, versions_of
from chidu.store.tables import dataset_cases, dataset_versions

_VERSIONS_SEARCHED = 200
_JUST_CHANGED = Phrase(
    "The dataset has changed since the preview, so nothing was saved. Choose the file again "
    "to see what it would replace.",
    "预览之后数据集有了改动，因此没有保存。请重新选择文件，查看会替换哪些内容。",
)
_CLASH = Phrase(
    "The file and {version} have both changed {count} case(s), so nothing was saved: {questions}. Export the dataset "
    "and edit that, or choose to replace it (--replace).",
    "文件和 {version} 都改动了 {count} 个用例，因此没有保存：{questions}。"
    "请重新导出后再编辑，或选择完全替换（--replace）。",
)


def edits_since(database: Database, name: str, file: CaseSet, author: str | None) -> LaterEdits | None:
    """Preview the stored edits that a file lacks, as `import_file` will find them."""
    with database.reading() as connection:
        return _edits_since(connection, versions_of(connection, name), file, author, imports_too=True)


def import_file(
    database: Database,
    name: str,
    file: CaseSet,
    *,
    replace: bool,
    author: str | None = None,
    previewed: int | None = None,
    lets_traces_go: bool = False,
) -> tuple[DatasetVersion, bool, LaterEdits | None]:
    """Import a file's cases as a dataset's next version.

    Returns the latest version afterwards, whether it is new, and the edits that it keeps unless told to `replace` them.

    `previewed` is the version that a workbench user saw, or 0 for none. There a colleague's upload is an edit too.
    """
    with database.writing() as connection:
        history = versions_of(connection, name)
        if previewed not in (None, len(history)):
            raise ConflictError(_JUST_CHANGED)
        edits = None if replace else _edits_since(connection, history, file, author, previewed is not None)
        if edits and lets_traces_go and all(TRACED_ANSWER in it.metadata for it in (*edits.kept, *edits.clashing)):
            edits = None
        if not edits:
            return *add_version(database, connection, name, file, author), None
        if clashing := edits.clashing:
            raise ConflictError(_CLASH.fill(version=history[-1], count=len(clashing), questions=questions_of(clashing)))
        if content_digest(edits.merged)[0] == history[-1].digest:
            return history[-1], False, edits
        # The file gets a version of its own, from which its next import can tell the edits again.
        add_version(database, connection, name, file, author)
        return *add_version(database, connection, name, edits.merged, author or ""), edits


def _edits_since(
    connection: sa.Connection, history: list[DatasetVersion], file: CaseSet, author: str | None, imports_too: bool
) -> LaterEdits | None:
    """A file does not say what it was made from, so that is taken to be the version nearest to it.

    Of several, it is the latest that the same author stored, or else the earliest, which loses least.
    """
    own = {case_digest(case) for case in file.cases}

    def distance(version: DatasetVersion) -> int:
        held = sa.select(dataset_cases.c.digest).where(dataset_cases.c.version_id == version.id)
        return len(own.symmetric_difference(connection.scalars(held)))

    if len(history) < 2 or not distance(history[-1]):
        return None
    base = min(history[-_VERSIONS_SEARCHED:], key=lambda it: (distance(it), -it.number * (it.author == author)))
    base = next(it for it in reversed(history) if it.digest == base.digest)  # A restore undid the edits between.
    latest = CaseSet(all_cases(connection, history[-1]), history[-1].answers_may_be_references)
    if not any(imports_too or it.author is not None for it in history[base.number :]):
        base = history[-1]
    before = {it.id: it for it in (latest.cases if base is history[-1] else all_cases(connection, base))}
    if base.answers_may_be_references == file.answers_may_be_references:
        before |= _as_before_an_edit(connection, history, latest, file)
    edits = later_edits(CaseSet(list(before.values()), base.answers_may_be_references), latest, file)
    return edits if edits.kept or edits.clashing else None


def _as_before_an_edit(
    connection: sa.Connection, history: list[DatasetVersion], latest: CaseSet, file: CaseSet
) -> dict[str, Case]:
    """The file's cases that are just as they once were, where an edit has changed them since."""
    now = {it.id: it for it in latest.cases}
    differing = [it for it in file.cases if now.get(it.id, it) != it]
    first = sa.select(dataset_cases.c.digest, sa.func.min(dataset_versions.c.number)).join(dataset_versions)
    first = first.where(dataset_versions.c.name == history[0].name).group_by(dataset_cases.c.digest)
    since: dict[str, int] = dict(connection.execute(first).all()) if differing else {}
    return {
        it.id: it
        for it in differing
        if case_digest(it) in since and history[since[case_digest(now[it.id])] - 1].author is not None
    }

"""Named datasets and their immutable versions."""

import dataclasses
import hashlib
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from pydantic_core import from_json

from chidu.datasets import merging
from chidu.datasets.editing import own_columns
from chidu.datasets.merging import later_edits
from chidu.errors import ChiduError, ConflictError, NotFoundError
from chidu.i18n import Phrase
from chidu.models.case import Case, CaseSet
from chidu.models.run import DatasetVersion
from chidu.store.database import Database, check_name, not_found
from chidu.store.tables import cases, dataset_cases, dataset_versions, linked_traces

_JOINED_AT_ONCE = 2000
PAGE = 200
"""Cases read or written at a time, which keeps memory flat."""

_VERSIONED = re.compile(r"(.+)@v?([0-9]{1,9})")

_CHANGED_SINCE = Phrase(
    "Someone has saved {version} since you opened this page, so nothing was restored. Reload to see what changed.",
    "在你打开这个页面之后，有人保存了 {version}，因此没有恢复。请刷新页面查看改动。",
)


class Datasets:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, name: str, case_set: CaseSet, author: str | None = None) -> tuple[DatasetVersion, bool]:
        """Store the cases as the next version, unless the latest holds just these. Also says whether it is new."""
        with self._database.writing() as connection:
            return add_version(self._database, connection, name, case_set, author)

    def add_file(self, name: str, file: CaseSet, *, keep_traced: bool) -> DatasetVersion:
        """The version that holds just the file's cases, which is new only if no earlier one does.

        With `keep_traced`, the edits and traced cases that a new one lacks go into a version after it.
        """
        digest, _ = content = content_digest(file)
        if known := _with_digest(self.versions(name), digest):
            return known
        with self._database.writing() as connection:
            if known := _with_digest(history := versions_of(connection, name), digest):
                return known
            version = add_version(self._database, connection, name, file, content=content)[0]
            if keep_traced and history:
                edited = _with_the_edits(connection, history, file)
                kept = merging.left_out(_traced(connection, history[-1]), edited)
                add_version(self._database, connection, name, merging.with_cases(edited, kept), "")
            return version

    def traced_beyond(self, version: DatasetVersion, file: CaseSet) -> list[Case]:
        """The version's cases from traces that the file lacks."""
        with self._database.reading() as connection:
            traced = _traced(connection, version)
        return merging.left_out(traced, file)

    def revise(
        self, name: str, change: Callable[[CaseSet], list[Case]], author: str | None = None
    ) -> tuple[DatasetVersion, bool]:
        """The next version, made from the latest under one lock, so that two changes cannot lose one another."""
        check_name(name)
        with self._database.writing() as connection:
            current = CaseSet([])
            if history := versions_of(connection, name):
                current = CaseSet(all_cases(connection, history[-1]), history[-1].answers_may_be_references)
            revised = dataclasses.replace(current, cases=change(current))
            return add_version(self._database, connection, name, revised, author or "")

    def restore(self, version: DatasetVersion, seen: int, author: str | None) -> tuple[DatasetVersion, bool]:
        """Store an earlier version's cases as the next one, if `seen` is still the latest. It counts as an edit."""
        with self._database.writing() as connection:
            latest = versions_of(connection, version.name)[-1]
            if latest.number != seen and latest.digest != version.digest:
                raise ConflictError(_CHANGED_SINCE.fill(version=latest))
            restored = CaseSet(all_cases(connection, version), version.answers_may_be_references)
            return add_version(self._database, connection, version.name, restored, author or "")

    def latest(self) -> list[DatasetVersion]:
        return list({version.name: version for version in self.versions()}.values())

    def last_changed_first(self) -> list[DatasetVersion]:
        return sorted(self.latest(), key=lambda version: version.created_at, reverse=True)

    def versions(self, name: str | None = None) -> list[DatasetVersion]:
        """List the versions of one dataset or of all, oldest first."""
        with self._database.reading() as connection:
            return versions_of(connection, name)

    def get(self, reference: str) -> DatasetVersion:
        """Look up a version: `NAME` is the latest, `NAME@3` the third."""
        name, number = name_and_number(reference)
        history = self.versions(name)
        if not history:
            raise not_found(
                Phrase("dataset", "数据集"), name, [version.name for version in self.versions()], "chidu dataset list"
            )
        number = len(history) if number is None else number
        if not 1 <= number <= len(history):
            raise NotFoundError(
                Phrase(
                    f"The dataset {name!r} has no version {number}; its latest is {len(history)}.",
                    f"数据集 {name!r} 没有版本 {number}，最新版本是 {len(history)}。",
                )
            )
        return history[number - 1]

    def by_id(self, version_id: int) -> DatasetVersion:
        """The version that holds a run's cases. Those of a server's dataset are kept here under another name."""
        with self._database.reading() as connection:
            found = connection.execute(sa.select(dataset_versions).where(dataset_versions.c.id == version_id))
            if row := found.mappings().first():
                return DatasetVersion.model_validate(dict(row))
        raise NotFoundError(Phrase("There is no such version of a dataset.", "没有这个数据集版本。"))

    def cases(self, version: DatasetVersion) -> CaseSet:
        return CaseSet(_StoredCases(self, version), version.answers_may_be_references)

    def cases_at(self, version: DatasetVersion, positions: Sequence[int]) -> dict[int, Case]:
        with self._database.reading() as connection:
            return cases_at(connection, version, positions)

    def find(self, version: DatasetVersion, case_id: str) -> tuple[int, Case] | None:
        """Find a case by its id, and return its position and the case."""
        with_the_id = _bodies(version).where(has_the_id(case_id))
        with self._database.reading() as connection:
            return next(
                ((at, Case.model_validate_json(body)) for at, body in connection.execute(with_the_id).all()), None
            )

    def search(self, version: DatasetVersion, text: str) -> list[int]:
        """The positions of the cases whose id, question, answers, tags or own columns have every word of the text."""
        words, found = text.casefold().split(), []
        with self._database.reading() as connection:
            for position, case in _parsed_bodies(connection, version):
                said = [case.get(name) or "" for name in ("id", "question", "answer")]
                said += own_columns(case.get("metadata", {})).values()
                whole = "\n".join([*said, *case.get("references", ()), *case.get("tags", ())]).casefold()
                found += [position] * all(word in whole for word in words)
        return sorted(found)

    def columns(self, version: DatasetVersion) -> list[str]:
        """The names of the team's own columns, the most used first."""
        with self._database.reading() as connection:
            metadata = (from_json(body).get("metadata", {}) for _, body in connection.execute(_bodies(version)))
            return [name for name, _ in Counter(name for it in metadata for name in own_columns(it)).most_common()]

    def only_in(self, version: DatasetVersion, other: DatasetVersion) -> list[Case]:
        """The cases that the other version does not have in just this form."""
        theirs = sa.select(dataset_cases.c.digest).where(dataset_cases.c.version_id == other.id).correlate(None)
        with self._database.reading() as connection:
            bodies = connection.execute(_bodies(version).where(dataset_cases.c.digest.not_in(theirs)))
            return [Case.model_validate_json(body) for _, body in bodies]


@dataclass(frozen=True)
class _StoredCases:
    datasets: Datasets
    version: DatasetVersion

    def __iter__(self) -> Iterator[Case]:
        for start in range(0, self.version.size, PAGE):
            yield from self.datasets.cases_at(self.version, range(start, start + PAGE)).values()


def name_and_number(reference: str) -> tuple[str, int | None]:
    """Split NAME[@VERSION]."""
    versioned = _VERSIONED.fullmatch(reference)
    return (versioned[1], int(versioned[2])) if versioned else (reference, None)


def check_dataset_name(name: str) -> None:
    check_name(name)
    if _VERSIONED.fullmatch(name):
        raise ChiduError(
            Phrase(
                f"A dataset's name cannot end in @NUMBER, which names a version: {name!r}.",
                f"数据集名称不能以 @数字 结尾，这种写法表示版本：{name!r}。",
            )
        )


def add_version(
    database: Database,
    connection: sa.Connection,
    name: str,
    case_set: CaseSet,
    author: str | None = None,
    content: tuple[str, int] | None = None,
) -> tuple[DatasetVersion, bool]:
    """Store the cases as a dataset's next version, and say whether it is new.

    `content` is the set's `content_digest`, if that is known already.
    """
    check_dataset_name(name)
    (digest, size), history = content or content_digest(case_set), versions_of(connection, name)
    if history and history[-1].digest == digest:
        return history[-1], False
    version_id = connection.scalar(
        dataset_versions.insert().returning(dataset_versions.c.id),
        {
            "name": name,
            "number": len(history) + 1,
            "digest": digest,
            "size": size,
            "answers_may_be_references": case_set.answers_may_be_references,
            "created_at": datetime.now(UTC).isoformat(),
            "author": author,
        },
    )
    put_cases(database, connection, version_id, case_set.cases)
    return versions_of(connection, name)[-1], True


def put_cases(database: Database, connection: sa.Connection, version_id: int, its_cases: Iterable[Case]) -> None:
    """Give a version that has no cases these ones, in order."""
    numbered = enumerate(its_cases)
    while page := list(itertools.islice(numbered, PAGE)):
        rows = [
            {"version_id": version_id, "position": at, "digest": case_digest(case), "body": case.to_json()}
            for at, case in page
        ]
        connection.execute(database.insert_or_keep(cases), rows)
        connection.execute(dataset_cases.insert(), rows)
        if links := [{"trace_id": it} for _, case in page for it in merging.sources_of(case.metadata)]:
            connection.execute(database.insert_or_keep(linked_traces), links)


def has_the_id(case_id: str) -> sa.ColumnElement[bool]:
    opening = Case(id=case_id).canonical_json().removesuffix("}")  # The id comes first in a body.
    return sa.func.substr(cases.c.body, 1, len(opening)) == opening


def all_cases(connection: sa.Connection, version: DatasetVersion) -> list[Case]:
    return [Case.model_validate_json(body) for _, body in connection.execute(_bodies(version))]


def cases_at(connection: sa.Connection, version: DatasetVersion, positions: Sequence[int]) -> dict[int, Case]:
    rows = connection.execute(_bodies(version).where(dataset_cases.c.position.in_(positions)))
    return {position: Case.model_validate_json(body) for position, body in rows}


def _with_digest(history: Sequence[DatasetVersion], digest: str) -> DatasetVersion | None:
    return next((version for version in history if version.digest == digest), None)


def _with_the_edits(connection: sa.Connection, history: Sequence[DatasetVersion], file: CaseSet) -> CaseSet:
    """Those made in the workbench since the file was last stored. Cases from traces are matched by question, later."""
    last_file = next((it for it in reversed(history) if it.author is None), history[0])
    if last_file == history[-1]:
        return file
    before, now = ({it.id: it for it in all_cases(connection, version)} for version in (last_file, history[-1]))
    untraced = [before.get(it.id) if merging.TRACED_ANSWER in it.metadata else it for it in now.values()]
    base = CaseSet(list(before.values()), last_file.answers_may_be_references)
    return later_edits(base, CaseSet(list(filter(None, untraced)), history[-1].answers_may_be_references), file).merged


def _traced(connection: sa.Connection, version: DatasetVersion) -> CaseSet:
    marked = _bodies(version).where(cases.c.body.contains(f'"{merging.TRACED_ANSWER}":', autoescape=True))
    found = (Case.model_validate_json(body) for _, body in connection.execute(marked))
    return CaseSet([it for it in found if merging.TRACED_ANSWER in it.metadata], version.answers_may_be_references)


def _parsed_bodies(connection: sa.Connection, version: DatasetVersion) -> Iterator[tuple[int, Any]]:
    """Each case's position and JSON, in any order. Many come as one row, since a busy thread delays every row."""
    for start in range(0, version.size, _JOINED_AT_ONCE):
        page = _bodies(version).where(dataset_cases.c.position.between(start, start + _JOINED_AT_ONCE - 1)).subquery()
        item = "[" + sa.cast(page.c.position, sa.Text) + "," + page.c.body + "]"
        yield from from_json(f"[{connection.scalar(sa.select(sa.func.aggregate_strings(item, ',')))}]")


def _bodies(version: DatasetVersion) -> sa.Select[int, str]:
    query = sa.select(dataset_cases.c.position, cases.c.body).join_from(dataset_cases, cases)
    return query.where(dataset_cases.c.version_id == version.id).order_by(dataset_cases.c.position)


def content_digest(case_set: CaseSet) -> tuple[str, int]:
    """What identifies a version, and the number of cases."""
    whole = hashlib.sha256(bytes([case_set.answers_may_be_references]))
    size = 0
    for case in case_set.cases:
        whole.update(case.canonical_json().encode())
        size += 1
    return whole.hexdigest()[:32], size


def case_digest(case: Case) -> str:
    return hashlib.sha256(case.canonical_json().encode()).hexdigest()[:32]


def versions_of(connection: sa.Connection, name: str | None) -> list[DatasetVersion]:
    query = sa.select(dataset_versions).order_by(dataset_versions.c.name, dataset_versions.c.number)
    if name is not None:
        query = query.where(dataset_versions.c.name == name)
    return [DatasetVersion.model_validate(dict(row)) for row in connection.execute(query).mappings()]

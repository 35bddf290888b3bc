"""Records hold every field, metrics have versions, and an agent's columns are no longer also metadata."""

import hashlib
import json
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa
from alembic import op

from chidu.models.case import Case
from chidu.store.upgrade import upgraded

revision = "5"
down_revision = "4"

_TRIAL = ("experiment_id", "position", "repeat")
_RECORDS = [
    ("experiments", ("id",), "body", "RunInfo"),
    ("trials", _TRIAL, "output", "Output"),
    ("trials", _TRIAL, "error", "AppError"),
    ("findings", (*_TRIAL, "inquiry"), "body", "Verdict"),
    ("scores", (*_TRIAL, "metric"), "body", "Score"),
    ("labels", (*_TRIAL, "metric"), "body", "Score"),
    ("spending", ("experiment_id", "writer"), "body", "Spend"),
    ("verdicts", ("key",), "body", "Verdict"),
    ("trace_scores", ("id",), "body", "TraceScore"),
    ("rules", ("name",), "body", "Rule"),
    ("langsmith_sessions", ("id",), "body", "LangSmithProject"),
]
_PAGE = 1000


def upgrade() -> None:
    digests = _upgrade_cases()
    for name, key, column, kind in _RECORDS:
        table = sa.table(name, *map(sa.column, (*key, column)))
        update = table.update().where(*(table.c[it] == sa.bindparam(f"old_{it}") for it in key))
        for page in _pages(table, key, column):
            rows = []
            for *values, body in page:
                record = upgraded(kind, json.loads(body))
                if (dataset := record.get("dataset")) and dataset["id"] in digests:
                    dataset["digest"] = digests[dataset["id"]]
                rows.append(
                    {f"old_{it}": value for it, value in zip(key, values, strict=True)} | {column: _json(record)}
                )
            op.get_bind().execute(update, rows)


def _upgrade_cases() -> dict[int, str]:
    """Cases are stored by their content, so one that changes moves. Gives the changed versions' new digests."""
    connection, moved = op.get_bind(), dict[str, str]()
    cases = sa.table("cases", sa.column("digest"), sa.column("body"))
    members = sa.table("dataset_cases", *map(sa.column, ("version_id", "position", "digest")))
    versions = sa.table("dataset_versions", *map(sa.column, ("id", "digest", "answers_may_be_references")))
    for page in _pages(cases, ("digest",), "body"):
        rows = []
        for old, body in page:
            case = Case.model_validate(upgraded("Case", json.loads(body)))
            rows.append({"old": old, "body": case.to_json()})
            if (new := hashlib.sha256(case.canonical_json().encode()).hexdigest()[:32]) != old:
                moved[old] = new
        connection.execute(cases.update().where(cases.c.digest == sa.bindparam("old")), rows)
    if not moved:
        return {}
    # Without an index, each move would scan every version.
    op.create_index("members_by_digest", "dataset_cases", ["digest"])
    changed: set[int] = set()
    for old, new in moved.items():
        if not connection.scalar(sa.select(cases.c.digest).where(cases.c.digest == new)):
            copy = sa.select(sa.literal(new), cases.c.body).where(cases.c.digest == old)
            connection.execute(cases.insert().from_select(["digest", "body"], copy))
        repoint = members.update().where(members.c.digest == old).values(digest=new)
        changed.update(connection.scalars(repoint.returning(members.c.version_id)))
        connection.execute(cases.delete().where(cases.c.digest == old))
    op.drop_index("members_by_digest", "dataset_cases")
    digests = {}
    for version in changed:
        flag = connection.scalar(sa.select(versions.c.answers_may_be_references).where(versions.c.id == version))
        whole = hashlib.sha256(bytes([bool(flag)]))
        bodies = sa.select(cases.c.body).where(cases.c.digest == members.c.digest, members.c.version_id == version)
        for body in connection.scalars(bodies.order_by(members.c.position)):
            whole.update(Case.model_validate_json(body).canonical_json().encode())
        digests[version] = whole.hexdigest()[:32]
        connection.execute(versions.update().where(versions.c.id == version).values(digest=digests[version]))
    return digests


def _pages(table: sa.TableClause, key: tuple[str, ...], column: str) -> Iterator[list[Any]]:
    order = [table.c[it] for it in key]
    query = sa.select(*order, table.c[column]).where(table.c[column].is_not(None)).order_by(*order).limit(_PAGE)
    page = list(op.get_bind().execute(query))
    while page:
        yield page
        page = list(op.get_bind().execute(query.where(sa.tuple_(*order) > tuple(page[-1][:-1]))))


def _json(record: object) -> str:
    return json.dumps(record, ensure_ascii=False, separators=(",", ":"))

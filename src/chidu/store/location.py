"""Where a store is. A URL may hold a password, so no message repeats one."""

import os
from pathlib import Path

import sqlalchemy as sa

from chidu.core.errors import StoreError

Db = str | os.PathLike[str] | None
"""A path, a URL, or None for the default."""

DEFAULT_PATH = Path(".chidu/chidu.db")


def locate(given: Db, folder: Path | None = None) -> Path | sa.URL:
    """A SQLite file, read from `folder` if it is relative, or a PostgreSQL database."""
    location = os.fspath(given or os.environ.get("CHIDU_DB") or DEFAULT_PATH)
    scheme, is_url, _ = location.partition("://")
    if is_url:
        engine = scheme.partition("+")[0]
        if engine not in ("sqlite", "postgresql", "postgres"):
            raise StoreError(f"The store is a SQLite file or postgresql://USER@HOST/NAME; {scheme} is not supported.")
        try:
            url = sa.make_url(location)
        except (sa.exc.ArgumentError, ValueError):
            url = None
        if url is None or "@" in f"{url.host}{url.database}" * (engine != "sqlite"):
            raise StoreError(
                "The store's URL cannot be read. Percent-encode any @ in its password, or put that in PGPASSWORD."
            )
        if engine != "sqlite":
            return url.set(drivername="postgresql+psycopg")
        location = url.database or ":memory:"
    if location == ":memory:":
        raise StoreError("The store must be a file, since results are read back from it. A temporary one will do.")
    return (folder or Path.cwd()) / Path(location).expanduser()

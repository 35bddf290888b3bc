"""Users, their logins, and API keys."""

import hashlib
import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass, fields

import sqlalchemy as sa

from chidu.errors import ChiduError, ConflictError, NotFoundError
from chidu.i18n import Phrase
from chidu.models.base import digest
from chidu.models.roles import RIGHTS, Role
from chidu.store.database import Database, check_name
from chidu.store.tables import api_keys, login_attempts, logins, users

LOGIN_SECONDS = 14 * 86_400
_KEY_PREFIX = "chidu_"
_CHANGED = Phrase(
    "{name} has changed since this page was opened, and now has the role {role}. Nothing was saved. Reload the page.",
    "打开页面之后，{name} 有了改动，现在的角色是 {role}，因此没有保存。请刷新页面。",
)


@dataclass(frozen=True)
class Account:
    """A user or a key."""

    name: str
    role: Role
    created_at: float
    owner: str | None = None
    """The user whose key it is. None while there is no user, and for a key that a store had before revision 4."""

    @property
    def stamp(self) -> str:
        """A digest that a form sends back, so that a concurrent edit can be detected."""
        return digest(self.role, self.created_at)


class Accounts:
    def __init__(self, database: Database) -> None:
        self._database = database

    def has_users(self) -> bool:
        return bool(self._database.scalar(sa.select(sa.exists().select_from(users))))

    def users(self) -> list[Account]:
        return self._where(users)

    def add_user(self, name: str, role: Role, password_hash: str) -> None:
        with self._database.writing() as connection:
            if not connection.scalar(sa.select(sa.exists().select_from(users))):  # Whoever made the keys so far.
                connection.execute(api_keys.update(), {"owner": name})
            _add(connection, users, "user", name, role=role, password_hash=password_hash)
            _check_an_admin_is_left(connection)

    def change_user(
        self, name: str, role: Role | None = None, password_hash: str | None = None, stamp: str | None = None
    ) -> None:
        """Change a user's role or password.

        A new password signs the user out everywhere. A lower role lowers their keys, or revokes them.
        """
        with self._database.writing() as connection:
            _check_unchanged(connection, users, name, stamp)
            if role:
                _apply(connection, users.update().values(role=role), "user", name)
                _check_an_admin_is_left(connection)
                theirs, higher = api_keys.c.owner == name, [it for it in RIGHTS if RIGHTS[it] > RIGHTS[role]]
                within = [it for it in RIGHTS if RIGHTS[it] <= RIGHTS[role]]
                connection.execute(api_keys.update().where(theirs, api_keys.c.role.in_(higher)), {"role": role})
                connection.execute(api_keys.delete().where(theirs, api_keys.c.role.not_in(within)))
            if password_hash:
                _apply(connection, users.update().values(password_hash=password_hash), "user", name)
                connection.execute(logins.delete().where(logins.c.user_name == name))

    def remove_user(self, name: str, stamp: str | None = None) -> None:
        """Delete a user and their keys."""
        with self._database.writing() as connection:
            _check_unchanged(connection, users, name, stamp)
            _apply(connection, users.delete(), "user", name)
            connection.execute(api_keys.delete().where(api_keys.c.owner == name))
            _check_an_admin_is_left(connection)

    def password_hash(self, name: str) -> str | None:
        found: str | None = self._database.scalar(sa.select(users.c.password_hash).where(users.c.name == name))
        return found

    def start_login(self, name: str) -> str:
        """Start a login session, and return its cookie's token."""
        token, now = secrets.token_urlsafe(32), time.time()
        with self._database.writing() as connection:
            connection.execute(logins.delete().where(logins.c.expires_at < now))
            row = {"token_hash": _hashed(token), "user_name": name, "expires_at": now + LOGIN_SECONDS}
            connection.execute(logins.insert(), row)
        return token

    def end_login(self, token: str) -> None:
        with self._database.writing() as connection:
            connection.execute(logins.delete().where(logins.c.token_hash == _hashed(token)))

    def by_login(self, token: str) -> Account | None:
        live = sa.select(logins.c.user_name).where(
            logins.c.token_hash == _hashed(token), logins.c.expires_at > time.time()
        )
        return next(iter(self._where(users, users.c.name.in_(live))), None)

    def keys(self) -> list[Account]:
        return self._where(api_keys)

    def add_key(self, name: str, role: Role, owner: str | None = None) -> str:
        """Create an API key and return it. It cannot be read again."""
        key = _KEY_PREFIX + secrets.token_urlsafe(32)
        with self._database.writing() as connection:
            if owner is not None:
                theirs = connection.scalar(sa.select(users.c.role).where(users.c.name == owner))
                if theirs is None:
                    raise NotFoundError(
                        Phrase(
                            f"There is no user named {owner!r}. `chidu user list` shows them.",
                            f"没有名为 {owner!r} 的用户。`chidu user list` 可列出所有用户。",
                        )
                    )
                if not RIGHTS[role] <= RIGHTS[theirs]:
                    raise ChiduError(
                        Phrase(
                            f"A key may do no more than its owner, and {owner}'s role is {theirs}.",
                            f"密钥的权限不能超过其所有者，而 {owner} 的角色是 {theirs}。",
                        )
                    )
            _add(connection, api_keys, "key", name, role=role, key_hash=_hashed(key), owner=owner)
        return key

    def revoke_key(self, name: str, stamp: str | None = None) -> None:
        with self._database.writing() as connection:
            _check_unchanged(connection, api_keys, name, stamp)
            _apply(connection, api_keys.delete(), "key", name)

    def by_key(self, key: str) -> Account | None:
        return next(iter(self._where(api_keys, api_keys.c.key_hash == _hashed(key))), None)

    def count_attempt(self, allowed: Mapping[str, int], window: float) -> float:
        """Count one more on each counter, unless one has had all that it is allowed. Then gives the seconds to wait."""
        now, limits = time.time(), {_hashed(counter): most for counter, most in allowed.items()}
        with self._database.writing() as connection:
            connection.execute(login_attempts.delete().where(login_attempts.c.expires_at < now))
            counted = connection.execute(sa.select(login_attempts).where(login_attempts.c.counter.in_(limits))).all()
            if waits := [float(it.expires_at - now) for it in counted if it.attempts >= limits[it.counter]]:
                return max(waits)
            so_far = {it.counter: it.attempts for it in counted}
            rows = [{"counter": it, "attempts": so_far.get(it, 0) + 1, "expires_at": now + window} for it in limits]
            connection.execute(self._database.insert_or_replace(login_attempts), rows)
        return 0

    def take_back_attempt(self, counters: list[str]) -> None:
        with self._database.writing() as connection:
            these = login_attempts.c.counter.in_(map(_hashed, counters))
            connection.execute(login_attempts.update().where(these).values(attempts=login_attempts.c.attempts - 1))

    def _where(self, table: sa.Table, *conditions: sa.ColumnElement[bool]) -> list[Account]:
        with self._database.reading() as connection:
            return _accounts(connection, table, *conditions)


def _accounts(connection: sa.Connection, table: sa.Table, *conditions: sa.ColumnElement[bool]) -> list[Account]:
    columns = [table.c[it.name] for it in fields(Account) if it.name in table.c]
    return [Account(*row) for row in connection.execute(sa.select(*columns).where(*conditions).order_by(table.c.name))]


def _check_unchanged(connection: sa.Connection, table: sa.Table, name: str, stamp: str | None) -> None:
    for it in _accounts(connection, table, table.c.name == name):
        if stamp not in (None, it.stamp):
            raise ConflictError(_CHANGED.fill(name=name, role=it.role))


def _hashed(token: str) -> str:
    """Hash a token. Tokens are long and random, so they need no slow hash."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def _add(connection: sa.Connection, table: sa.Table, what: str, name: str, **values: object) -> None:
    check_name(name)
    if name != name.strip() or ":" in name:  # A key signs its edits as key:NAME.
        raise ChiduError(
            Phrase(f"A {what}'s name has no colon, and no space at either end.", "名称不能包含冒号，首尾也不能有空格。")
        )
    if connection.scalar(sa.select(table.c.name).where(table.c.name == name)):
        raise ChiduError(Phrase(f"There is already a {what} named {name!r}.", f"名称 {name!r} 已被使用。"))
    connection.execute(table.insert(), {"name": name, "created_at": time.time(), **values})


def _apply(connection: sa.Connection, change: sa.Update | sa.Delete, what: str, name: str) -> None:
    if not connection.execute(change.where(change.table.c.name == name)).rowcount:
        raise NotFoundError(
            Phrase(
                f"There is no {what} named {name!r}. `chidu {what} list` shows them.",
                f"没有找到 {name!r}。`chidu {what} list` 可列出已有的名称。",
            )
        )


def _check_an_admin_is_left(connection: sa.Connection) -> None:
    if (roles := set(connection.scalars(sa.select(users.c.role)))) and "admin" not in roles:
        raise ChiduError(Phrase("A team needs an admin, and this would leave none.", "团队必须至少保留一位管理员。"))

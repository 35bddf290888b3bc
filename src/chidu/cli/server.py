"""chidu serve, and looking after it: chidu user, chidu key and chidu db"""

import contextlib
import os
import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from chidu.cli.command import command
from chidu.cli.output import print_document, print_note
from chidu.config import Config, JudgeConfig, ServeConfig
from chidu.config.option import options_of
from chidu.errors import ChiduError, missing_extra
from chidu.i18n import Language, Phrase
from chidu.models.roles import ROLES, Role

if TYPE_CHECKING:
    from chidu.store import Store
    from chidu.store.accounts import Account


_ADDRESSES = (
    "\n  OTLP       {url}/v1/traces\n  LangSmith  LANGSMITH_ENDPOINT={url}/langsmith"
    "\n  chidu      CHIDU_SERVER={url}\n  API        {url}/api/v1/docs"
)
_READY = Phrase(
    "chidu is at {url}, with its store at {store}" + _ADDRESSES,
    "chidu 已在 {url} 启动，数据保存在 {store}" + _ADDRESSES,
)
_NO_USERS = Phrase(
    "From elsewhere it needs a login, and there is no user yet. Add one with `chidu user add NAME`.",
    "从别处访问需要登录，但还没有用户。请用 `chidu user add NAME` 添加。",
)

user_app = typer.Typer(help="Who may log in to `chidu serve`. With a user, it always asks.", no_args_is_help=True)
key_app = typer.Typer(help="API keys for `chidu serve`.", no_args_is_help=True)

_Name = Annotated[str, typer.Argument(metavar="NAME")]
_USER_ROLES = "viewer|editor|admin"
_COLUMNS = [Phrase("Name", "名称"), Phrase("Role", "角色"), Phrase("Owner", "所有者")]
_NONE = Phrase("There are none.", "没有记录。")
_OWNED = Phrase("It is {owner}'s, and ends if they are removed.", "它属于 {owner}，该用户被删除时即失效。")
_SHOWN_ONCE = Phrase("Keep this key now; it cannot be shown again.", "请立即保存此密钥，它不会再次显示。")

db_app = typer.Typer(help="Look after the store.", no_args_is_help=True)

_COPIED = Phrase(
    "Copied {experiments} runs, {dataset_versions} dataset versions, {traces} traces and {users} users to {to}.",
    "已将 {experiments} 次运行、{dataset_versions} 个数据集版本、{traces} 条链路和 {users} 位用户复制到 {to}。",
)


@contextlib.contextmanager
def server_extra(what: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError:
        raise ChiduError(missing_extra(what, "server")) from None


def serve(config: ServeConfig) -> None:
    """Serve the workbench, take traces from any language, and score them by the online rules, with this judge."""
    with server_extra("chidu serve"):
        import python_multipart  # noqa: F401 - an app's own FastAPI may lack it, and would raise a RuntimeError

        from chidu.server import access, app

    if any(getattr(config, name) for name in options_of(JudgeConfig).keys() - options_of(Config).keys()):
        from chidu.judges.factory import create_judge

        create_judge(config)  # A mistake in its settings is reported now, not at the first trace.

    def announce(url: str, store: "Store") -> None:
        print(_READY.say(config.language, url=url, store=store.database.label), flush=True)
        if (config.allow_hosts or not access.is_loopback(config.host)) and not store.accounts.has_users():
            print(_NO_USERS.say(config.language), flush=True)

    app.serve(config, announce)


@user_app.command("add")
@command
def add_user(
    config: Config,
    name: _Name,
    role: Annotated[
        str | None, typer.Option(metavar=_USER_ROLES, help="[default: admin for the first user, else editor]")
    ] = None,
) -> None:
    """Add a user. The password is asked for, or read from standard input."""
    from chidu.store import Store

    with Store(config.db, create=True) as store:
        chosen = _role(role or ("editor" if store.accounts.has_users() else "admin"), ROLES[1:])
        store.accounts.add_user(name, chosen, _new_password())
        _show(store.accounts.users(), config.language)


@user_app.command("set")
@command
def change_user(
    config: Config,
    name: _Name,
    role: Annotated[str | None, typer.Option(metavar=_USER_ROLES)] = None,
    password: Annotated[bool, typer.Option("--password", help="Ask for a new one, and end the user's logins.")] = False,
) -> None:
    """Change a user's role or password."""
    from chidu.store import Store

    if not role and not password:
        raise ChiduError(
            Phrase("Say what to change, with --role or --password.", "请用 --role 或 --password 指明要修改什么。")
        )
    with Store(config.db) as store:
        store.accounts.change_user(
            name, _role(role, ROLES[1:]) if role else None, _new_password() if password else None
        )
        _show(store.accounts.users(), config.language)


@user_app.command("list")
@command
def list_users(
    config: Config,
) -> None:
    """List the users."""
    from chidu.store import Store

    with Store(config.db) as store:
        _show(store.accounts.users(), config.language)


@user_app.command("remove")
@command
def remove_user(
    config: Config,
    name: _Name,
) -> None:
    """Remove a user and their keys. Their labels and edits stay."""
    from chidu.store import Store

    with Store(config.db) as store:
        store.accounts.remove_user(name)
        _show(store.accounts.users(), config.language)


@key_app.command("add")
@command
def add_key(
    config: Config,
    name: _Name,
    role: Annotated[str, typer.Option(metavar="|".join(ROLES), help="Pushing runs takes editor.")] = "ingest",
    owner: Annotated[
        str | None, typer.Option(metavar="USER", help="It ends when they are removed. [default: the first admin]")
    ] = None,
) -> None:
    """Make a key and print it."""
    from chidu.store import Store

    language = config.language
    with Store(config.db, create=True) as store:
        admins = sorted((it for it in store.accounts.users() if it.role == "admin"), key=lambda it: it.created_at)
        owner = owner or next((it.name for it in admins), None)
        print(store.accounts.add_key(name, _role(role, ROLES), owner))
    print_note(_SHOWN_ONCE.say(language))
    if owner:
        print_note(_OWNED.say(language, owner=owner))


@key_app.command("list")
@command
def list_keys(
    config: Config,
) -> None:
    """List the keys by name."""
    from chidu.store import Store

    with Store(config.db) as store:
        _show(store.accounts.keys(), config.language)


@key_app.command("revoke")
@command
def revoke_key(
    config: Config,
    name: _Name,
) -> None:
    """Stop a key from working, at once and on every server."""
    from chidu.store import Store

    with Store(config.db) as store:
        store.accounts.revoke_key(name)
        _show(store.accounts.keys(), config.language)


def _role(written: str, allowed: Sequence[Role]) -> Role:
    if role := next((it for it in allowed if it == written), None):
        return role
    raise ChiduError(
        Phrase(
            f"--role is one of {', '.join(allowed)}, not {written!r}.",
            f"--role 只能是 {'、'.join(allowed)} 之一，不能是 {written!r}。",
        )
    )


def _new_password() -> str:
    """Hashed. It is never an argument, which other users of the machine could read."""
    with server_extra("Setting a password"):
        from chidu.server.passwords import hashed
    if sys.stdin.isatty():
        return hashed(typer.prompt("Password", hide_input=True, confirmation_prompt=True))
    return hashed(sys.stdin.readline().rstrip("\r\n"))


def _show(accounts: "Sequence[Account]", language: Language) -> None:
    from chidu.report.document import Cell, Column, Document, Table, Text

    width = 2 + any(it.owner for it in accounts)
    rows: list[list[Cell]] = [[*(it.name, it.role, it.owner or "-")[:width]] for it in accounts]
    table = Table([Column(it.say(language)) for it in _COLUMNS[:width]], rows)
    print_document(Document("", language, [table if accounts else Text(_NONE.say(language))]))


@db_app.command("copy")
@command
def copy(
    config: Config,
    to: Annotated[str, typer.Argument(metavar="TO", help="postgresql://USER@HOST/NAME, or a new file.")],
) -> None:
    """Copy the whole store into an empty one: to move to PostgreSQL, or as a backup. It may be in use meanwhile."""
    from chidu.store import Store
    from chidu.store.store import database_at
    from chidu.store.transfer import copy_store

    language = config.language
    os.umask(0o077)  # A copy holds password hashes.
    with Store(config.db) as source, contextlib.closing(database_at(to)) as target:
        print(_COPIED.say(language, to=target.label, **copy_store(source.database, target)))

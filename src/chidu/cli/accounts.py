"""chidu user add | set | list | remove, and chidu key add | list | revoke"""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from chidu.cli import options
from chidu.cli.command import command
from chidu.cli.output import print_document, print_note
from chidu.cli.serve import server_extra
from chidu.core.errors import ChiduError
from chidu.core.language import Phrase
from chidu.core.roles import ROLES, Role

if TYPE_CHECKING:
    from chidu.store.accounts import Account

user_app = typer.Typer(help="Who may log in to `chidu serve`. With a user, it always asks.", no_args_is_help=True)
key_app = typer.Typer(help="API keys for `chidu serve`.", no_args_is_help=True)

_Name = Annotated[str, typer.Argument(metavar="NAME")]
_USER_ROLES = "viewer|editor|admin"
_COLUMNS = [Phrase("Name", "名称"), Phrase("Role", "角色"), Phrase("Owner", "所有者")]
_NONE = Phrase("There are none.", "没有记录。")
_OWNED = Phrase("It is {owner}'s, and ends if they are removed.", "它属于 {owner}，该用户被删除时即失效。")
_SHOWN_ONCE = Phrase("Keep this key now; it cannot be shown again.", "请立即保存此密钥，它不会再次显示。")


@user_app.command("add")
@command
def add_user(
    name: _Name,
    role: Annotated[
        str | None, typer.Option(metavar=_USER_ROLES, help="[default: admin for the first user, else editor]")
    ] = None,
    db: options.Db = None,
    lang: options.Lang = None,
) -> None:
    """Add a user. The password is asked for, or read from standard input."""
    from chidu.store import Store

    with Store(db, create=True) as store:
        chosen = _role(role or ("editor" if store.accounts.has_users() else "admin"), ROLES[1:])
        store.accounts.add_user(name, chosen, _new_password())
        _show(store.accounts.users(), lang)


@user_app.command("set")
@command
def change_user(
    name: _Name,
    role: Annotated[str | None, typer.Option(metavar=_USER_ROLES)] = None,
    password: Annotated[bool, typer.Option("--password", help="Ask for a new one, and end the user's logins.")] = False,
    db: options.Db = None,
    lang: options.Lang = None,
) -> None:
    """Change a user's role or password."""
    from chidu.store import Store

    if not role and not password:
        raise ChiduError("Say what to change, with --role or --password.")
    with Store(db) as store:
        store.accounts.change_user(
            name, _role(role, ROLES[1:]) if role else None, _new_password() if password else None
        )
        _show(store.accounts.users(), lang)


@user_app.command("list")
@command
def list_users(db: options.Db = None, lang: options.Lang = None) -> None:
    """List the users."""
    from chidu.store import Store

    with Store(db) as store:
        _show(store.accounts.users(), lang)


@user_app.command("remove")
@command
def remove_user(name: _Name, db: options.Db = None, lang: options.Lang = None) -> None:
    """Remove a user and their keys. Their labels and edits stay."""
    from chidu.store import Store

    with Store(db) as store:
        store.accounts.remove_user(name)
        _show(store.accounts.users(), lang)


@key_app.command("add")
@command
def add_key(
    name: _Name,
    role: Annotated[str, typer.Option(metavar="|".join(ROLES), help="Pushing runs takes editor.")] = "ingest",
    owner: Annotated[
        str | None, typer.Option(metavar="USER", help="It ends when they are removed. [default: the first admin]")
    ] = None,
    db: options.Db = None,
    lang: options.Lang = None,
) -> None:
    """Make a key and print it."""
    from chidu.report.locale import choose_language
    from chidu.store import Store

    language = choose_language(lang)
    with Store(db, create=True) as store:
        admins = sorted((it for it in store.accounts.users() if it.role == "admin"), key=lambda it: it.created_at)
        owner = owner or next((it.name for it in admins), None)
        print(store.accounts.add_key(name, _role(role, ROLES), owner))
    print_note(_SHOWN_ONCE.say(language))
    if owner:
        print_note(_OWNED.say(language, owner=owner))


@key_app.command("list")
@command
def list_keys(db: options.Db = None, lang: options.Lang = None) -> None:
    """List the keys by name."""
    from chidu.store import Store

    with Store(db) as store:
        _show(store.accounts.keys(), lang)


@key_app.command("revoke")
@command
def revoke_key(name: _Name, db: options.Db = None, lang: options.Lang = None) -> None:
    """Stop a key from working, at once and on every server."""
    from chidu.store import Store

    with Store(db) as store:
        store.accounts.revoke_key(name)
        _show(store.accounts.keys(), lang)


def _role(written: str, allowed: Sequence[Role]) -> Role:
    if role := next((it for it in allowed if it == written), None):
        return role
    raise ChiduError(f"--role is one of {', '.join(allowed)}, not {written!r}.")


def _new_password() -> str:
    """Hashed. It is never an argument, which other users of the machine could read."""
    with server_extra("Setting a password"):
        from chidu.server.passwords import hashed
    if sys.stdin.isatty():
        return hashed(typer.prompt("Password", hide_input=True, confirmation_prompt=True))
    return hashed(sys.stdin.readline().rstrip("\r\n"))


def _show(accounts: "Sequence[Account]", lang: str | None) -> None:
    from chidu.report.document import Cell, Column, Document, Table, Text
    from chidu.report.locale import choose_language

    language = choose_language(lang)
    width = 2 + any(it.owner for it in accounts)
    rows: list[list[Cell]] = [[*(it.name, it.role, it.owner or "-")[:width]] for it in accounts]
    table = Table([Column(it.say(language)) for it in _COLUMNS[:width]], rows)
    print_document(Document("", language, [table if accounts else Text(_NONE.say(language))]))

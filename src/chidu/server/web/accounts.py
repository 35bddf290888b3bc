"""The pages for logging in and out, and for managing the team's users and keys."""

import re
from typing import Literal

from fastapi import APIRouter, HTTPException, Request, Response
from pydantic import Field

from chidu.errors import ChiduError
from chidu.i18n import Phrase
from chidu.models.base import Record
from chidu.models.roles import ROLES, Role, UserRole
from chidu.server import passwords
from chidu.server.access import LOGIN_COOKIE, needs
from chidu.server.requests import Calling, Stored
from chidu.server.web.rendering import go_to, render
from chidu.store.accounts import LOGIN_SECONDS

router = APIRouter()

_OWN_PAGE = re.compile(r"/(?![/\\])[!-~]*")
_WRONG = Phrase("The name or the password is wrong.", "用户名或密码不正确。")


class Login(Record):
    name: str = Field(max_length=255)
    password: str = Field(max_length=1000)
    next: str = "/"


class NewPassword(Record):
    current: str = Field(max_length=1000)
    password: str


class NewUser(Record):
    name: str
    role: UserRole
    password: str


class UserChange(Record):
    name: str
    action: Literal["save", "remove"]
    role: UserRole
    password: str = ""
    stamp: str


class Key(Record):
    name: str
    role: Role = "ingest"


class Revocation(Record):
    name: str
    stamp: str


@router.get("/login")
def login_page(request: Request, store: Stored, next: str = "/") -> Response:
    return render(request, "login.html", next=next, has_users=store.accounts.has_users())


@router.post("/login")
def log_in(request: Request, response: Response, store: Stored, form: Login) -> dict[str, str]:
    _check_password(request, store, form.name.strip(), form.password)
    _set_cookie(request, response, store.accounts.start_login(form.name.strip()))
    return {"location": form.next if _OWN_PAGE.fullmatch(form.next) else "/"}


@router.post("/logout")
@needs("view")
def log_out(response: Response, store: Stored, caller: Calling) -> dict[str, str]:
    store.accounts.end_login(caller.login or "")
    response.delete_cookie(LOGIN_COOKIE)
    return go_to("/login")


@router.get("/account")
def account_page(request: Request) -> Response:
    return render(request, "account.html", shortest=passwords.SHORTEST)


@router.post("/account")
@needs("view")
def change_password(
    request: Request, response: Response, store: Stored, caller: Calling, form: NewPassword
) -> dict[str, str]:
    if not caller.login or not caller.name:
        raise ChiduError("Only a user who has logged in has a password to change.")
    _check_password(request, store, caller.name, form.current)
    store.accounts.change_user(caller.name, password_hash=passwords.hashed(form.password))
    _set_cookie(request, response, store.accounts.start_login(caller.name))
    return go_to("/account", saved=1)


@router.get("/team")
@needs("administer")
def team_page(request: Request, store: Stored) -> Response:
    lists = {"users": store.accounts.users(), "keys": store.accounts.keys()}
    return render(request, "team.html", roles=ROLES, shortest=passwords.SHORTEST, **lists)


@router.post("/team/users")
@needs("administer")
def add_user(store: Stored, form: NewUser) -> dict[str, str]:
    store.accounts.add_user(form.name.strip(), form.role, passwords.hashed(form.password))
    return go_to("/team")


@router.post("/team/users/change")
@needs("administer")
def change_user(store: Stored, caller: Calling, form: UserChange) -> dict[str, str]:
    if form.action == "remove":
        if [user.name for user in store.accounts.users()] == [form.name]:
            raise ChiduError("Without its last user the server would ask for no login. Use `chidu user remove`.")
        store.accounts.remove_user(form.name, form.stamp)
    else:
        store.accounts.change_user(form.name, form.role, form.password and passwords.hashed(form.password), form.stamp)
    return go_to("/") if form.name == caller.name else go_to("/team", saved=1)


@router.post("/team/keys")
@needs("administer")
def add_key(store: Stored, caller: Calling, form: Key) -> dict[str, str]:
    return {"secret": store.accounts.add_key(form.name.strip(), form.role, caller.user)}


@router.post("/team/keys/revoke")
@needs("administer")
def revoke_key(store: Stored, form: Revocation) -> dict[str, str]:
    store.accounts.revoke_key(form.name, form.stamp)
    return go_to("/team")


def _check_password(request: Request, store: Stored, name: str, password: str) -> None:
    if not passwords.is_right(store.accounts, name, password, request.client.host if request.client else ""):
        raise HTTPException(401, _WRONG)


def _set_cookie(request: Request, response: Response, token: str) -> None:
    # Behind a proxy the server may see plain HTTP, while the browser's Origin tells how it really came.
    over_tls = request.url.scheme == "https" or request.headers.get("origin", "").startswith("https:")
    response.set_cookie(LOGIN_COOKIE, token, LOGIN_SECONDS, secure=over_tls, httponly=True, samesite="lax")

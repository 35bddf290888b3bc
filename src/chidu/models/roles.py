"""What each role may do on the server."""

from typing import Literal, get_args

UserRole = Literal["viewer", "editor", "admin"]
Role = Literal["ingest", UserRole]
Right = Literal["ingest", "view", "edit", "administer"]

ROLES: tuple[Role, ...] = get_args(Role)
RIGHTS: dict[Role, frozenset[Right]] = {
    "ingest": frozenset({"ingest"}),
    "viewer": frozenset({"view"}),
    "editor": frozenset({"ingest", "view", "edit"}),
    "admin": frozenset({"ingest", "view", "edit", "administer"}),
}

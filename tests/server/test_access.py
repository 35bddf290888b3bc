"""Logins, keys and roles."""

import asyncio
import functools
import re
from pathlib import Path

import httpx
import langsmith
import pytest
from fastapi.routing import iter_route_contexts
from server_client import NO_TLS, PASSWORD, Server, add_users, answered
from support import chidu_cli

import chidu
from chidu.config import ServeConfig
from chidu.server.app import create_app
from chidu.store import Store

PUBLIC = {"GET /healthz", "GET /readyz", "GET /login", "POST /login", "GET /static/{name}"}
FOR_SENDERS = {
    *("POST /v1/traces", "POST /api/v1/ingest", "POST /api/v1/traces/{trace_id}/feedback", "GET /langsmith/info"),
    *(f"POST /langsmith/{path}" for path in ("runs", "runs/batch", "runs/multipart", "feedback", "otel/v1/traces")),
    "PATCH /langsmith/runs/{run_id}",
}
FOR_READERS = {
    *("POST /logout", "POST /account"),
    *(f"POST /langsmith/{path}" for path in ("runs/query", "runs/stats", "datasets/{dataset_id:uuid}/runs")),
    *(
        f"POST /langsmith/api/v2/{it}"
        for it in ("runs/query", "traces/query", "datasets/{dataset_id:uuid}/experiment-runs")
    ),
    *(f"{method} /langsmith/{{path:path}}" for method in ("POST", "PUT", "PATCH", "DELETE")),  # It only refuses.
}
ERASING = {"POST /run/delete", "DELETE /api/v1/traces", "GET /erase", "POST /erase"}
EDITORS_PAGES = {"GET /dataset/case", "GET /datasets/upload"}
post = functools.partial(httpx.post, verify=NO_TLS)
"""From a client that has no cookies."""


def roles_for(route):
    """The policy, written down apart from the code."""
    if "/team" in route or route in ERASING or ("/rules" in route and not route.startswith("GET")):
        return {"admin"}
    if route in FOR_SENDERS:
        return {"ingest", "editor", "admin"}
    reads = route in FOR_READERS or (route.startswith("GET") and route not in EDITORS_PAGES)
    return {"editor", "admin"} | ({"viewer"} if reads else set())


def every_route():
    with Store(create=True) as store:
        app = create_app(store, ServeConfig())
    return [f"{method} {it.path}" for it in iter_route_contexts(app.routes) for method in it.methods]


def status_of(client, route, **options):
    method, path = re.sub(r"{.*?}", "app.css" if "static" in route else "0" * 32, route).split()
    return client.request(method, path, json={} if method != "GET" else None, **options).status_code


def test_every_route_refuses_the_anonymous_and_the_under_privileged(server):
    routes = every_route()
    assert set(routes) >= PUBLIC | FOR_SENDERS | FOR_READERS | EDITORS_PAGES
    add_users(viewer="viewer", editor="editor", admin="admin")
    with Store() as store:
        keys = {role: store.accounts.add_key(role, role) for role in ("ingest", "viewer", "editor", "admin")}
    logins = {role: server.logged_in(role) for role in ("viewer", "editor", "admin")}
    for route in sorted(set(routes) - PUBLIC, key=lambda route: route == "POST /logout"):
        strangers = [{}, {"X-API-Key": "chidu_guess"}, {"Cookie": "chidu_login=guess"}]
        assert {status_of(server, route, headers=it) for it in strangers} == {401}, route
        statuses = [(role, status_of(server, route, headers={"X-API-Key": key})) for role, key in keys.items()]
        for role, headers in logins.items():
            if not route.startswith("GET"):
                assert status_of(server, route, headers=headers | {"X-CSRF-Token": "guess"}) == 403, route
            statuses.append((role, status_of(server, route, headers=headers)))
        for role, status in statuses:
            assert (status == 403, status in (401, 500)) == (role not in roles_for(route), False), (route, role, status)
    assert [status_of(server, route) for route in sorted(PUBLIC)] == [200, 200, 200, 200, 422]


def test_without_users_only_this_machine_gets_in():
    with Server.in_own_process("--allow-host", "chidu.example") as server:
        assert "chidu user add" in "".join(server.process.stdout.readline() for _ in range(5))
        assert "Cannot listen" in chidu_cli("serve", "--port", server.port, expect=2).stderr
        ways = [{}, {"X-API-Key": "unused"}, {"Host": "chidu.example"}, {"X-Forwarded-For": "192.0.2.1"}]
        assert [server.get("/api/v1/traces", headers=it).status_code for it in ways] == [200, 200, 401, 401]


async def _from_loopback(app):
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://127.0.0.1") as client:
        return [(await client.get(path)).status_code for path in ("/healthz", "/", "/api/v1/traces")]


def test_on_another_address_even_this_machine_needs_a_login():
    with Store(create=True) as store:
        app = create_app(store, ServeConfig(host="0.0.0.0"))
        assert asyncio.run(_from_loopback(app)) == [200, 401, 401]


def test_the_cookie_and_where_a_login_leads(engine, server):
    chidu_cli("user", "add", "李四", input=f"{PASSWORD}\n")
    asked = server.get("/run?name=a b", headers={"Accept": "text/html"})
    assert (asked.status_code, asked.headers["location"]) == (303, "/login?next=%2Frun%3Fname%3Da%2520b")

    def log_in(next_page, **headers):
        reply = post(
            f"{server.url}/login", json={"name": "李四", "password": PASSWORD, "next": next_page}, headers=headers
        )
        return reply.json()["location"], reply.headers["set-cookie"]

    page, cookie = log_in("/traces?q=a", Origin=server.url.replace("http", "https"))
    assert page == "/traces?q=a"
    assert all(flag in cookie for flag in ("HttpOnly", "SameSite=lax", "Secure"))
    assert {log_in(it)[0] for it in ("//evil.example", "/\\evil.example", "/\t/evil.example", "javascript:1")} == {"/"}


def test_guesses_are_throttled_without_locking_others_out(engine, server):
    add_users(admin="admin", other="viewer")

    def guess(name, password="wrong", address="192.0.2.1"):
        body, headers = {"name": name, "password": password}, {"X-Forwarded-For": address}
        return post(f"{server.url}/login", json=body, headers=headers)

    assert guess("admin").text == guess("nobody").text
    assert [guess("admin").status_code for _ in range(5)] == [401] * 4 + [429]
    assert int(guess("admin", PASSWORD).headers["retry-after"]) > 800
    assert guess("other", PASSWORD).is_success
    assert guess("admin", PASSWORD, "192.0.2.2").is_success


def test_changes_to_an_account_take_effect_at_once(engine, server):
    add_users(admin="admin", li="editor")
    first, second = server.logged_in("li"), server.logged_in("li")
    chidu_cli("user", "set", "li", "--role", "viewer")
    assert server.get("/datasets/upload", headers=first).status_code == 403
    assert server.post("/account", json={"current": "wrong", "password": "x" * 10}, headers=first).status_code == 401
    assert server.post("/account", json={"current": PASSWORD, "password": "short"}, headers=first).status_code == 400
    post(f"{server.url}/account", json={"current": PASSWORD, "password": "x" * 10}, headers=first).raise_for_status()
    assert server.get("/", headers=second).status_code == 401

    admin = server.logged_in("admin")
    server.post("/logout", headers=admin).raise_for_status()
    assert server.get("/", headers=admin).status_code == 401
    assert "needs an admin" in chidu_cli("user", "remove", "admin", expect=2).stderr


def test_an_ingest_key_serves_real_clients_until_it_is_revoked(server, monkeypatch):
    add_users(admin="admin")
    login = server.logged_in("admin")["Cookie"].partition("=")[2]
    key = chidu_cli("key", "add", "shop").stdout.strip()
    monkeypatch.setenv("CHIDU_API_KEY", key)
    chidu.configure_tracing(server=server.url)
    chidu.trace(str.upper)("a")
    client = langsmith.Client(f"{server.url}/langsmith", api_key=key)
    with langsmith.tracing_context(enabled=True), langsmith.trace("answer", client=client):
        pass
    client.flush(), client.cleanup()
    server.headers["Authorization"] = f"Bearer {key}"
    server.export(*answered(1))
    assert chidu.search_traces().total == 3

    stored = b"".join(file.read_bytes() for file in Path(".chidu").iterdir())
    assert b"$argon2id$" in stored
    assert not any(secret.encode() in stored for secret in (key, PASSWORD, login))
    chidu_cli("key", "revoke", "shop")
    with pytest.raises(httpx.HTTPStatusError, match="401"):
        server.export(*answered(2))

"""Starting `chidu serve`, and talking to it."""

import contextlib
import functools
import logging.handlers
import re
import socket
import ssl
import subprocess
import threading
import time

import httpx
import typer
import uvicorn
from support import CHIDU

from chidu.cli.app import app
from chidu.config import ServeConfig
from chidu.config.loading import load_config
from chidu.server import passwords
from chidu.server.app import create_app
from chidu.store import Store

PASSWORD = "correct horse 电池"
NO_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
"""Trusts no certificate. Plain HTTP needs none, and httpx would load them all for each client."""
_hashed = functools.cache(passwords.hashed)


def add_users(**roles):
    with Store(create=True) as store:
        for name, role in sorted(roles.items(), key=lambda user: user[1]):  # The admin first.
            store.accounts.add_user(name, role, _hashed(PASSWORD))


@functools.cache
def _serve_command():
    return typer.main.get_command(app).commands["serve"]


class Server(httpx.Client):
    @classmethod
    @contextlib.contextmanager
    def running(cls, *flags):
        """On a thread of this process, and on a real socket."""
        parsed = _serve_command().make_context("serve", list(map(str, flags))).params
        config = load_config(ServeConfig, {name: it for name, it in parsed.items() if it not in (None, (), [])})
        errors = logging.handlers.BufferingHandler(10_000)
        with socket.create_server(("127.0.0.1", 0)) as listener, Store(config.db, create=True) as store:
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            options = {"log_config": None, "access_log": False, "ws": "none", "timeout_graceful_shutdown": 10}
            server = uvicorn.Server(uvicorn.Config(create_app(store, config), **options))
            thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
            logging.getLogger("uvicorn.error").addHandler(errors), thread.start()
            try:
                with cls._at(listener.getsockname()[1]) as client:
                    yield client
            finally:
                server.should_exit = True
                thread.join(30), logging.getLogger("uvicorn.error").removeHandler(errors)
        for crash in (it.exc_info[1] for it in errors.buffer if it.exc_info):
            raise crash

    @classmethod
    def _at(cls, port):
        client = cls(base_url=f"http://127.0.0.1:{port}", timeout=60, verify=NO_TLS)
        client.url, client.port = f"http://127.0.0.1:{port}", str(port)
        return client

    @classmethod
    @contextlib.contextmanager
    def in_own_process(cls, *flags, port=0):
        """The real `chidu serve`, for a test that kills it or needs what only a process has."""
        command = [*CHIDU, "serve", "--port", str(port), *map(str, flags)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
            try:
                announced = re.search(r":(\d+),", process.stdout.readline())
                assert announced, process.stderr.read()
                with cls._at(announced[1]) as client:
                    client.process = process
                    yield client
            finally:
                process.terminate()
            assert "Traceback" not in process.communicate()[1]

    def logged_in(self, name):
        """The headers that this user's browser would send."""
        reply = httpx.post(f"{self.url}/login", json={"name": name, "password": PASSWORD}, verify=NO_TLS)
        token = reply.cookies["chidu_login"]
        headers = {"Cookie": f"chidu_login={token}"}
        page = self.get("/account", headers=headers).text
        return headers | {"X-CSRF-Token": re.search('csrf-token" content="(.*?)"', page)[1]}

    def search(self, **filters):
        return self.get("/api/v1/traces", params=filters).raise_for_status().json()

    def trace(self, trace_id=None):
        """By default, the only one."""
        if trace_id is None:
            (only,) = self.search()["items"]
            trace_id = only["id"]
        return self.get(f"/api/v1/traces/{trace_id}").raise_for_status().json()

    def export(self, *spans, project="default"):
        return self.post("/v1/traces", json=otlp(*spans, project=project)).raise_for_status().json()


def otlp(*spans, project="default"):
    resource = {"attributes": _pairs({"service.name": project})}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": spans}]}]}


def span(trace, number=1, parent=None, attributes=None, start=None, **more):
    """An OTLP JSON span whose ids are these small numbers."""
    start = time.time() if start is None else start
    ids = {"traceId": f"{trace:032x}", "spanId": f"{number:016X}", "parentSpanId": f"{parent:016x}" if parent else ""}
    times = {"startTimeUnixNano": str(int(start * 1e9) + 1000 * number), "endTimeUnixNano": int(start * 1e9) + 10**9}
    return ids | times | {"name": f"step {number}", "attributes": _pairs(attributes or {})} | more


def answered(
    trace,
    question="How long is the warranty?",
    answer="The warranty is 2 years.",
    tags=(),
    chunk="The warranty is 2 years.",
    **more,
):
    """The two spans of one RAG call."""
    found = {"openinference.span.kind": "RETRIEVER", "retrieval.documents.0.document.content": chunk}
    said = {"input.value": question, "output.value": answer, "tag.tags": list(tags)}
    return span(trace, 2, 1, found, more.get("start")), span(trace, 1, None, said, **more)


def _pairs(attributes):
    return [{"key": key, "value": _value(value)} for key, value in attributes.items()]


def _value(value):
    if isinstance(value, list):
        return {"arrayValue": {"values": list(map(_value, value))}}
    return {"intValue": str(value)} if isinstance(value, int) else {"stringValue": value}

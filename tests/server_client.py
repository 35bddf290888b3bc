"""Starting `chidu serve`, and talking to it."""

import contextlib
import functools
import re
import ssl
import subprocess
import time

import httpx
from support import warm_chidu

from chidu.server import passwords
from chidu.store import Store

PASSWORD = "correct horse 电池"
NO_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
"""Trusts no certificate. Plain HTTP needs none, and httpx would load them all for each client."""
_hashed = functools.cache(passwords.hashed)


def add_users(**roles):
    with Store(create=True) as store:
        for name, role in sorted(roles.items(), key=lambda user: user[1]):  # The admin first.
            store.accounts.add_user(name, role, _hashed(PASSWORD))


class Server(httpx.Client):
    @classmethod
    @contextlib.contextmanager
    def running(cls, *flags, port=0):
        command = [*warm_chidu(), "serve", "--port", str(port), *map(str, flags)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
            try:
                announced = re.search(r":(\d+),", process.stdout.readline())
                assert announced, process.stderr.read()
                with cls(base_url=f"http://127.0.0.1:{announced[1]}", timeout=60, verify=NO_TLS) as client:
                    client.url, client.port, client.process = f"http://127.0.0.1:{announced[1]}", announced[1], process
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


def answered(trace, question="How long is the warranty?", answer="The warranty is 2 years.", tags=(), **more):
    """The two spans of one RAG call."""
    chunk = {
        "openinference.span.kind": "RETRIEVER",
        "retrieval.documents.0.document.content": "The warranty is 2 years.",
    }
    said = {"input.value": question, "output.value": answer, "tag.tags": list(tags)}
    return span(trace, 2, 1, chunk, more.get("start")), span(trace, 1, None, said, **more)


def _pairs(attributes):
    return [{"key": key, "value": _value(value)} for key, value in attributes.items()]


def _value(value):
    if isinstance(value, list):
        return {"arrayValue": {"values": list(map(_value, value))}}
    return {"intValue": str(value)} if isinstance(value, int) else {"stringValue": value}

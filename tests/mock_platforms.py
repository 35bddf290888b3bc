"""A loopback app, and the replies of OpenAI, Dify, RAGFlow and FastGPT as their documents and sources give them."""

import contextlib
import gzip
import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple

import pytest

import chidu
from chidu.targets.http.settings import HttpTarget

PIECES = ["整机保修", "两年", "🙂"]
ANSWER, CHUNK = "".join(PIECES), "整机保修两年。滤网不在保修范围内。"


class Request(NamedTuple):
    path: str
    headers: dict[str, str]
    body: Any


@dataclass
class Reply:
    content: Any
    """Bytes go as they are; anything else as JSON."""
    status: int = 200
    kind: str = "application/json"
    headers: dict[str, str] = field(default_factory=dict)
    hangs_up: bool = False


def sse(*events, **options):
    """An event is its data, or a pair of its name and its data."""
    text = ""
    for name, data in (it if isinstance(it, tuple) else (None, it) for it in events):
        text += f"event: {name}\n" if name else ""
        text += "" if data is None else f"data: {data if isinstance(data, str) else _json(data)}\n"
        text += "\n"
    return Reply(text.encode(), kind="text/event-stream", **options)


def _json(value):
    return json.dumps(value, ensure_ascii=False)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        sent = self.rfile.read(int(self.headers["content-length"]))
        body = json.loads(gzip.decompress(sent) if self.headers["content-encoding"] == "gzip" else sent)
        self.server.requests.append(
            request := Request(self.path, {k.lower(): v for k, v in self.headers.items()}, body)
        )
        reply = self.server.reply(request) if callable(self.server.reply) else self.server.reply
        self.close_connection = True
        if reply is not None:  # None hangs up without a word.
            with contextlib.suppress(ConnectionError):
                self._send(reply if isinstance(reply, Reply) else Reply(reply))

    def do_GET(self):
        self.server.lookups.append(Request(self.path, {k.lower(): v for k, v in self.headers.items()}, None))
        reply, self.close_connection = self.server.pages.get(self.path, Reply({}, 404)), True
        self._send(reply if isinstance(reply, Reply) else Reply(reply))

    def _send(self, reply):
        content = reply.content if isinstance(reply.content, bytes) else _json(reply.content).encode()
        self.send_response(reply.status)
        for name, value in {"content-type": reply.kind, "transfer-encoding": "chunked", **reply.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        size = max(7, len(content) // 200)  # Seven bytes split Chinese characters.
        for start in range(0, len(content), size):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(part := content[start : start + size]), part))
        if not reply.hangs_up:
            self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *arguments):
        pass


class MockApp(ThreadingHTTPServer):
    """`reply` is a reply, or a function from the request to one. `pages` has the reply to a GET, by its path."""

    request_queue_size = 64
    tls = None

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.requests, self.reply = f"http://127.0.0.1:{self.server_port}", [], {"answer": ANSWER}
        self.pages, self.lookups = {}, []

    def get_request(self):
        connection, address = super().get_request()
        return self.tls.wrap_socket(connection, server_side=True) if self.tls else connection, address

    @property
    def bodies(self):
        return [request.body for request in self.requests]

    def trial(self, reply, case=None, *, path="", timeout=60, **settings):
        """One case, put to this app without a store."""
        from chidu.targets.target import Target
        from chidu.testing.base import run_async

        self.reply = reply
        target = Target(HttpTarget(self.url + path, **settings), timeout=timeout)
        case = chidu.Case(**{"id": "1", "question": "保修多久？", **(case or {})})
        return run_async(target.try_case(case, 0, "test"))[0]


@pytest.fixture
def mock_app():
    with MockApp() as app:
        threading.Thread(target=app.serve_forever, args=[0.005], daemon=True).start()
        yield app
        app.shutdown()


def delta(finish_reason=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish_reason}]}


def completion(content, **fields):
    return {"choices": [{"index": 0, "message": {"role": "assistant", "content": content, **fields}}]}


def openai(request):
    usage = {"usage": {"prompt_tokens": 30, "completion_tokens": 5, "cost": 0.002}}
    if not request.body.get("stream"):
        return completion(ANSWER, reasoning_content="嗯") | usage
    pieces = [delta(role="assistant", reasoning_content="嗯"), *(delta(content=it) for it in PIECES), delta("stop")]
    counted = [{"choices": []} | usage] if request.body["stream_options"]["include_usage"] else []
    return sse(*pieces, *counted, "[DONE]")


def dify(request):
    if request.path.endswith("/workflows/run"):
        return Reply({"code": "not_workflow_app", "message": "Wrong route.", "status": 400}, 400)
    if missing := {"query", "inputs", "user"} - request.body.keys():
        return Reply({"code": "invalid_param", "message": f"{missing} is required", "status": 400}, 400)
    ids = {"conversation_id": request.body.get("conversation_id") or "dify-1", "message_id": "m"}
    resource = {"position": 1, "segment_id": "c1", "document_id": "d1", "score": 0.9, "content": CHUNK}
    usage = {"prompt_tokens": 30, "completion_tokens": 5, "total_price": "0.0020000", "currency": "USD"}
    metadata = {"metadata": {"usage": usage, "retriever_resources": [resource]}}
    if request.body.get("response_mode") != "streaming":
        return {"event": "message", "answer": ANSWER} | ids | metadata
    pieces = [{"event": "message", "answer": it} | ids for it in PIECES]
    return sse(("ping", None), *pieces, {"event": "ping"}, {"event": "message_end"} | ids | metadata)


KNOWLEDGE = [{"content": CHUNK, "metadata": {"_source": "knowledge", "segment_id": "c1", "score": 0.9}}]


def dify_event(kind, **data):
    return {"event": kind, "data": data}


def dify_node(node_type, **data):
    return dify_event("node_finished", **{"node_type": node_type, "status": "succeeded"} | data)


def dify_workflow(request, outputs=None, required=True):
    """A workflow whose input variable is `question`. It rewrites that, searches, and answers."""
    if not request.path.endswith("/run"):
        return Reply({"code": "not_chat_app", "message": "Wrong route.", "status": 400}, 400)
    if (question := request.body["inputs"].get("question")) is None and required:
        return Reply({"code": "invalid_param", "message": "question is required in input form", "status": 400}, 400)
    run = {"status": "succeeded", "outputs": outputs or {"text": ANSWER}, "error": None, "total_tokens": 35}
    if request.body["response_mode"] != "streaming":
        return {"workflow_run_id": "r", "data": run}
    first = {"prompt_tokens": 10, "completion_tokens": 1, "total_price": "0.001"}
    second = {"prompt_tokens": 20, "completion_tokens": 4, "total_price": "0.001"}
    return sse(
        dify_event("workflow_started", inputs={"question": question, "sys.user_id": "chidu"}),
        dify_node("llm", node_id="1", outputs={"text": "保修期", "usage": first}, process_data={"usage": first}),
        dify_node("knowledge-retrieval", node_id="2", outputs={"result": KNOWLEDGE}),
        dify_event("reasoning_chunk", node_id="3", reasoning="嗯"),
        *(dify_event("text_chunk", text=it) for it in PIECES),
        dify_node("llm", node_id="3", outputs={"text": ANSWER, "reasoning_content": "嗯", "usage": second}),
        dify_node("end", node_id="4", outputs=run["outputs"]),
        dify_event("workflow_finished", **run),
    )


REFERENCE = {"total": 1, "chunks": [{"id": "c1", "content": CHUNK, "document_id": "d1", "similarity": 0.9}]}


def ragflow_events(*said):
    return sse(*({"code": 0, "message": "", "data": it} for it in (*said, True)))


def ragflow(request):
    base = {"session_id": request.body.get("session_id") or "ragflow-1", "id": "m", "reference": {"chunks": []}}
    last = base | {"answer": f"<think>嗯</think>{ANSWER} [ID:0]", "reference": REFERENCE, "final": True}
    if not request.body.get("stream", True):
        return {"code": 0, "data": last}
    base["final"] = False
    if request.body.get("legacy"):
        so_far = ["<think>嗯", *(f"<think>嗯</think>{''.join(PIECES[:count])}" for count in (1, 2, 3))]
        return ragflow_events(*(base | {"answer": it} for it in so_far), last)
    thinking = [{"answer": "", "start_to_think": True}, {"answer": "嗯"}, {"answer": "", "end_to_think": True}]
    pieces = [{"answer": it} for it in (*PIECES, " [ID", ":0]")]
    return ragflow_events(*(base | it for it in (*thinking, *pieces)), last | {"answer": ""})


def ragflow_0_23(request):
    if "session_id" not in request.body:
        return ragflow_events({"answer": "Hi! I'm your assistant.", "reference": {}, "id": None, "session_id": "old-1"})
    so_far = [{"answer": "".join(PIECES[:count]), "reference": {}, "id": "m"} for count in (1, 2, 3)]
    return ragflow_events(*so_far, {"answer": "整机保修两年 ##0$$🙂", "reference": REFERENCE, "id": "m", "prompt": "…"})


def fastgpt(request, details_come_last=True):
    quotes = [{"id": "c1", "q": CHUNK, "a": "", "sourceName": "手册", "score": [{"type": "embedding", "value": 0.9}]}]
    nodes = [
        {"moduleType": "datasetSearchNode", "inputTokens": 6, "quoteList": quotes},
        {"moduleType": "chatNode", "inputTokens": 30, "outputTokens": 5, "quoteList": quotes},
    ] * request.body.get("detail", False)
    if not request.body.get("stream"):
        content = [{"type": "reasoning", "reasoning": {"content": "嗯"}}, {"type": "text", "text": {"content": ANSWER}}]
        usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 1}
        return completion(content) | {"responseData": nodes, "usage": usage}
    pieces = [("answer", delta(reasoning_content="嗯")), *(("answer", delta(content=it)) for it in PIECES[:-1])]
    pieces.append(("fastAnswer", delta(content=PIECES[-1])))
    end = [("answer", "[DONE]"), ("flowResponses", nodes)]
    status = ("flowNodeStatus", {"status": "running", "name": "知识库搜索"})
    return sse(status, *pieces, ("answer", delta("stop")), *(end if details_come_last else reversed(end)))

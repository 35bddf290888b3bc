"""A judge whose server is a function, on a clock that jumps over every wait."""

import asyncio
import json
import selectors

import chidu
from chidu.errors import JudgeError
from chidu.judges.llm.judge import ChatJudge
from chidu.judges.llm.messages import RequestError
from chidu.models.verdict import GradingRequest

VERDICT = json.dumps({"declined": False, "relevance": "full", "correct": True})


def grading(answer="Ten days."):
    return GradingRequest(question="How long is delivery?", answer=answer, references=("Ten days.",))


def completion(text=VERDICT, usage=None, **fields):
    return {"choices": [{"message": {"content": text}, "finish_reason": "stop"}], "usage": usage, **fields}


class Server:
    """`answer` takes a request's body, and returns a completion or raises `RequestError`."""

    def __init__(self, monkeypatch):
        self.bodies, self.now, self.answer = [], 0.0, None
        monkeypatch.setattr("chidu.judges.llm.transports.post", self._post)
        monkeypatch.setattr("chidu.judges.embeddings.post", self._post)
        monkeypatch.setattr("chidu.judges.base.time", self)

    def monotonic(self):
        return self.now

    async def _post(self, session, endpoint, path, body):
        self.bodies.append(body)
        await asyncio.sleep(0.01)
        return json.dumps(self.answer(body)).encode(), "application/json"

    def judge(self, model="m", **settings):
        return ChatJudge(chidu.LLMJudge(model, base_url="http://127.0.0.1:1/v1", **settings))

    def run(self, work):
        server = self

        class Jumping(selectors.DefaultSelector):
            def select(self, timeout=None):
                server.now += timeout or 0
                return super().select(0)

        loop = asyncio.SelectorEventLoop(Jumping())
        loop.time = self.monotonic
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            return runner.run(work)

    def outcomes(self, judge, requests, workers=1):
        """For each request, whether it was judged correct, or the kind of its failure."""

        async def ask(request, slots):
            async with slots:
                try:
                    return (await judge.ask(request)).correct
                except JudgeError as error:
                    return error.kind

        async def ask_all():
            slots = asyncio.Semaphore(workers)
            try:
                return await asyncio.gather(*(ask(it, slots) for it in requests))
            finally:
                await judge.close()

        return self.run(ask_all())


def too_many(message, headers=None, **fields):
    return RequestError.from_http(429, {"error": {"message": message, **fields}}, headers or {})

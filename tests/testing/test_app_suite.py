import json
import time
import uuid

import pytest
from broken import assert_caught, names_of
from langchain_core.documents import Document
from langchain_core.runnables import RunnableLambda, RunnablePassthrough

import chidu
from chidu.demo.bot import Bot
from chidu.testing import AppTests

CHUNKS = {"warranty": "The warranty lasts two years.", "returns": "退货期限是 15 天。"}
QUESTIONS = ["How long is the warranty?", "退货期限是多久？"]
BOT = Bot(CHUNKS, k=2, confidence=0.1)


async def streaming(question):
    for character in BOT(question).answer:
        yield character


def traced(question):
    with chidu.span("search", "retriever") as search:
        search.set(documents=(found := BOT.retrieve(question)))
    return BOT.read(question, found)


def documents(inputs):
    return [Document(chunk.text, id=chunk.id) for chunk in BOT.retrieve(inputs["input"])]


CHAIN = RunnablePassthrough.assign(context=RunnableLambda(documents)).assign(answer=lambda it: BOT(it["input"]).answer)


class TestEachKindOfTarget(AppTests):
    questions = QUESTIONS

    @pytest.fixture(params=[BOT, traced, CHAIN], ids=["object", "traced function", "chain"])
    def app(self, request):
        return request.param


class TestAStreamWithHistory(AppTests):
    questions = QUESTIONS
    reports_contexts = False
    supports_history = True

    @staticmethod
    async def app(question, history):
        yield "".join(turn["content"] for turn in history)
        async for piece in streaming(question):
            yield piece


def with_ids(make_id):
    return lambda question: (
        "yes",
        [{"text": it.text, "id": make_id(n)} for n, it in enumerate(BOT.retrieve(question))],
    )


class Shared:
    def __init__(self):
        self.seen = []

    def remembering(self, question):
        self.seen.append(question)
        return " ".join(self.seen), list(self.seen)

    def last(self, question):
        self.question = question
        time.sleep(0.02)
        return self.question

    def in_new_words(self, question):
        return f"{uuid.uuid4().hex[:4]} {self.last(question)}"


BROKEN = {
    "test_output_shape": [(lambda question: {"msg": "hi"}, "holds no answer"), (lambda question: " ", "no answer")],
    "test_answers_depend_on_the_question": [(lambda question: "Service busy.", "Service busy")],
    "test_contexts": [(lambda question: BOT(question).answer, "contexts None")],
    "test_chunk_ids": [(with_ids(str), "names both"), (with_ids(lambda rank: uuid.uuid4().hex), "changed from")],
    "test_retrieval_is_repeatable": [(Shared().remembering, "the second time")],
    "test_no_memory_between_questions": [(Shared().remembering, "PELICAN")],
    "test_history": [(BOT, "could not find")],
    "test_concurrent_answers": [
        (lambda question, shared=Shared(): BOT(shared.last(question)), "got the answer to"),  # noqa: B008
        (Shared().in_new_words, "another question's mark"),
    ],
    "test_concurrent_contexts": [(lambda question, shared=Shared(): ("yes", [shared.last(question)]), "beside other")],  # noqa: B008
    "test_awkward_questions": [(lambda question: (question + " {context}").format(context=""), "KeyError")],
    "test_text_is_not_garbled": [
        (lambda question: json.dumps(question), "u9000"),
        (lambda question: question.encode()[:-1].decode(errors="replace"), "\ufffd"),
        (lambda question: question.encode().decode("latin-1"), "garbled"),
    ],
}


@pytest.mark.parametrize("test", names_of(AppTests))
def test_each_catches_a_broken_app(test):
    for app, seen in BROKEN[test]:
        assert_caught(AppTests, test, seen, app=app, questions=QUESTIONS, supports_history=True)

"""Real LangChain parts, with a scripted model."""

from langchain_core.documents import Document
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnablePassthrough
from langchain_core.vectorstores import InMemoryVectorStore

CHUNK = "The warranty is 2 years."


def chat_model(answer):
    return GenericFakeChatModel(messages=_Replies(answer))


def retrieval_chain(answer=CHUNK):
    """Takes the question and gives bare text, so only its trace knows the chunks."""
    store = InMemoryVectorStore.from_documents(
        [Document(CHUNK, metadata={"id": "w"})], DeterministicFakeEmbedding(size=4)
    )
    prompt = ChatPromptTemplate([("system", "Use {context}"), ("human", "{question}")])
    inputs = {"context": store.as_retriever(), "question": RunnablePassthrough()}
    return inputs | prompt | chat_model(answer) | StrOutputParser()


class _Replies:
    """Unlike a generator, it may be drawn on by several threads."""

    def __init__(self, answer):
        self._answer = answer

    def __iter__(self):
        return self

    def __next__(self):
        return AIMessage(self._answer, usage_metadata={"input_tokens": 30, "output_tokens": 5, "total_tokens": 35})

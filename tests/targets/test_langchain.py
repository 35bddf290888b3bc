from typing import TypedDict

import pytest
from langchain.agents import create_agent
from langchain_classic.chains import create_retrieval_chain
from langchain_classic.chains.combine_documents import create_stuff_documents_chain
from langchain_core.documents import Document
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnableLambda, RunnablePassthrough
from langchain_core.tools import tool
from langgraph.graph import START, StateGraph

import chidu

QUESTION = "How long is the warranty?"
POLICY = "The warranty lasts 12 months."
ROW = {"question": QUESTION, "reference": "12 months", "relevant_ids": ["warranty"]}
DOCUMENTS = [Document("Shipping is free.", id="shipping"), Document(POLICY, id="random", metadata={"id": "warranty"})]


class Handbook(BaseRetriever):
    def _get_relevant_documents(self, query, *, run_manager):
        return DOCUMENTS if query == QUESTION else []


class Parrot(BaseChatModel):
    """Repeats the last line it was sent. Given tools, it first calls one with the question."""

    has_tools: bool = False
    _llm_type = "parrot"

    def bind_tools(self, tools, **options):
        return Parrot(has_tools=True)

    def _generate(self, messages, stop=None, run_manager=None, **options):
        last, usage = messages[-1], {"input_tokens": 10, "output_tokens": 2, "total_tokens": 12}
        if self.has_tools and not isinstance(last, ToolMessage):
            call = {"name": "search", "args": {"query": last.text}, "id": "1"}
            reply = AIMessage("", tool_calls=[call], usage_metadata=usage)
        else:
            reply = AIMessage(last.text.splitlines()[-1], usage_metadata=usage)
        return ChatResult(generations=[ChatGeneration(message=reply)])


def result_of(target, row=ROW, **options):
    result = chidu.evaluate([row], target, judge="rules", **options).cases[0]
    assert result.trial.error is None, result.trial.error.traceback
    return result


def test_a_retrieval_chain_works_as_it_is():
    reader = create_stuff_documents_chain(Parrot(), ChatPromptTemplate.from_template("{input}\n{context}"))
    result = result_of(create_retrieval_chain(Handbook(), reader))
    assert (result.trial.answer, result.trial.retrieved_ids) == (POLICY, ["shipping", "warranty"])
    assert (result.diagnosis, result.scores["mrr"].value) == ("ok", 0.5)


def test_an_agent_works_as_it_is():
    @tool(response_format="content_and_artifact")
    def search(query: str):
        """Search the handbook."""
        return POLICY, Handbook().invoke(query)

    history = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi"}]
    result = result_of(create_agent(Parrot(), [search]), ROW | {"history": history})
    output = result.trial.output
    assert (output.answer, result.diagnosis, output.usage.input_tokens) == (POLICY, "ok", 20)
    assert [(call.name, call.arguments) for call in output.tool_calls] == [("search", {"query": QUESTION})]
    assert result.trial.retrieved_ids == ["shipping", "warranty"]


def test_a_graph_with_its_own_state_and_an_async_node():
    class State(TypedDict):
        question: str
        context: list
        answer: str

    async def answer(state):
        return {"context": await Handbook().ainvoke(state["question"]), "answer": POLICY}

    graph = StateGraph(State).add_node("reply", answer).add_edge(START, "reply").compile()
    assert result_of(graph).scores["hit_rate"].value == 1


@pytest.mark.parametrize(
    "chain",
    [
        Parrot(),
        ChatPromptTemplate.from_template("{topic}") | Parrot(),
        {"q": RunnablePassthrough(), "c": Handbook()} | ChatPromptTemplate.from_template("{c}\n{q}") | Parrot(),
        RunnableLambda(lambda text: AIMessage(text)) | StrOutputParser(),
    ],
)
def test_chains_that_take_text_or_one_key(chain):
    assert result_of(chain).trial.answer == QUESTION


def test_a_bare_retriever_is_scored_on_retrieval_alone():
    scores = result_of(Handbook()).scores
    assert (scores["mrr"].value, scores["correctness"].status) == (0.5, "skipped")


def test_input_key_settles_doubt():
    def either(given):
        return given.get("ask") or given.get("tell")

    with pytest.raises(chidu.ChiduError, match=r"ask, tell.*--input-key"):
        result_of(RunnableLambda(either))
    assert result_of(RunnableLambda(either), input_key="ask").trial.answer == QUESTION


def test_a_chain_that_starts_by_assigning_takes_a_mapping():
    chain = RunnablePassthrough.assign(answer=lambda inputs: inputs["input"].upper())
    (result,) = chidu.evaluate([{"question": "why?"}], chain, judge="rules")
    assert result.trial.answer == "WHY?"

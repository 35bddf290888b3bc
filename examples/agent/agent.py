"""A shop assistant as a LangGraph graph: a model, three tools, and a memory for each conversation."""

import os

from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

ORDERS = {1001: "shipped", 1002: "packing", 1003: "delivered"}
POLICY = "You help a shop's customers, in their language. Use a tool only when they ask for what it does."


@tool
def track_order(order: int) -> str:
    """Tell where an order is."""
    return f"Order {order} is {ORDERS.get(order, 'unknown')}."


@tool
def cancel_order(order: int) -> str:
    """Cancel an order that has not been shipped."""
    return f"Order {order} is cancelled." if ORDERS.get(order) == "packing" else f"Order {order} cannot be cancelled."


@tool
def refund_order(order: int) -> str:
    """Refund a delivered order."""
    return f"Order {order} is refunded." if ORDERS.get(order) == "delivered" else f"Order {order} cannot be refunded."


tools = [track_order, cancel_order, refund_order]
model = ChatOpenAI(model=os.environ["AGENT_MODEL"], temperature=0).bind_tools(tools)


def think(state: MessagesState) -> MessagesState:
    return {"messages": [model.invoke([("system", POLICY), *state["messages"]])]}


steps = StateGraph(MessagesState).add_node(think).add_node("tools", ToolNode(tools))
steps.add_edge(START, "think").add_conditional_edges("think", tools_condition).add_edge("tools", "think")
graph = steps.compile(checkpointer=InMemorySaver())

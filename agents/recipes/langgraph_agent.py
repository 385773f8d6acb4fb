"""A LangGraph agent whose tool has a side effect.

runner: {python: "langgraph_agent.py:run", tools: replay}
"""

from pathlib import Path
from typing import Any

from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

import rsi_pipeline


@tool
@rsi_pipeline.tool  # innermost, so that the framework calls it in place of the function
def refund(order: str) -> str:
    """Pays an order back."""
    with Path("refunds.log").open("a") as log:
        print(order, file=log)
    return f"Order {order} was refunded."


def run(input: str, prompt: str, history: list[Any], api_base: str) -> str:
    model = ChatOpenAI(model="agent", base_url=api_base, api_key="none", temperature=0)

    def think(state: MessagesState) -> dict[str, Any]:
        return {
            "messages": model.bind_tools([refund]).invoke([("system", prompt), *state["messages"]])
        }

    graph = StateGraph(MessagesState).add_node(think).add_node(ToolNode([refund]))
    graph.add_edge(START, "think").add_edge("tools", "think")
    graph.add_conditional_edges("think", tools_condition)
    return graph.compile().invoke({"messages": [*history, ("user", input)]})["messages"][-1].content

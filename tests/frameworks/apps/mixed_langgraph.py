import asyncio

import decorated
from langchain_core.tools import tool
from langgraph.graph import START, StateGraph

import otel_handoff as oh

lookup_order, issue_refund = tool(decorated.lookup_order), tool(decorated.issue_refund)


@oh.agent
async def billing(ticket: dict) -> dict:
    await lookup_order.ainvoke(ticket)
    return {"answer": await issue_refund.ainvoke(ticket)}


def scenarios(example):
    desk = StateGraph(example["Ticket"]).add_node(billing).add_edge(START, "billing").compile()
    asyncio.run(decorated.serve(lambda order: desk.ainvoke({"order": order})))


def instrument_by_hand(provider):
    from openinference.instrumentation.langchain import LangChainInstrumentor

    LangChainInstrumentor().instrument(tracer_provider=provider)

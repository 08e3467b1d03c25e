"""A LangGraph support desk with a scripted model, and no tracing code. One of its three refunds fails.

pip install langgraph openinference-instrumentation-langchain
otel-handoff run -- python examples/langgraph_app.py
"""

import sys
from typing import TypedDict

from langchain_core.language_models import FakeListChatModel
from langchain_core.tools import tool
from langgraph.graph import START, StateGraph

CUSTOMER = sys.argv[1] if len(sys.argv) > 1 else "ana@example.com"
model = FakeListChatModel(responses=["refund"])


class Ticket(TypedDict, total=False):
    order: str
    intent: str
    answer: str


@tool
def lookup_order(order: str) -> dict:
    """Fetch an order."""
    return {"order": order, "total": 42.0}


@tool
def issue_refund(order: str) -> str:
    """Refund an order."""
    if order.endswith("/2"):
        raise ConnectionError(f"the payment gateway refused {order}")
    return f"Refunded {order}."


def triage(ticket: Ticket) -> Ticket:
    return {"intent": model.invoke(f"What does the owner of {ticket['order']} want?").text}


def billing(ticket: Ticket) -> Ticket:
    found = lookup_order.invoke({"order": ticket["order"]})
    return {"answer": issue_refund.invoke({"order": found["order"]})}


desk = StateGraph(Ticket).add_sequence([triage, billing]).add_edge(START, "triage").compile(name="support")

for number in (1, 2, 3):
    try:
        print(desk.invoke({"order": f"{CUSTOMER}/{number}"})["answer"])
    except ConnectionError:
        print("Sorry, try again later.")

"""A Pydantic AI agent with a scripted model, and no tracing code. One of its three refunds fails.

pip install pydantic-ai-slim
otel-handoff run -- python examples/pydantic_ai_app.py
"""

import sys

from pydantic_ai import Agent
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

CUSTOMER = sys.argv[1] if len(sys.argv) > 1 else "ana@example.com"


def scripted(messages, info):
    order = {"order": messages[0].parts[-1].content}
    turns = [ToolCallPart("lookup_order", order), ToolCallPart("issue_refund", order)]
    turn = len(messages) // 2
    return ModelResponse([turns[turn] if turn < len(turns) else TextPart(messages[-1].parts[-1].content)])


billing = Agent(FunctionModel(scripted), name="billing")


@billing.tool_plain
def lookup_order(order: str) -> dict:
    return {"order": order, "total": 42.0}


@billing.tool_plain
def issue_refund(order: str) -> str:
    if order.endswith("/2"):
        raise ConnectionError(f"the payment gateway refused {order}")
    return f"Refunded {order}."


for number in (1, 2, 3):
    try:
        print(billing.run_sync(f"{CUSTOMER}/{number}").output)
    except ConnectionError:
        print("Sorry, try again later.")

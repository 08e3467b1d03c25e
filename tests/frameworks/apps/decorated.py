"""What each mixed_*.py puts beneath its framework's tool decorator, and around its agent."""

import otel_handoff as oh


@oh.tool
def check_fraud(order: str) -> bool:
    return False


@oh.tool(returns={"type": "object", "required": ["total"]})
def lookup_order(order: str) -> dict:
    """Fetch an order."""
    check_fraud(order)
    return {} if order == "bad" else {"total": 42.0}


@oh.tool(side_effect=True)
async def issue_refund(order: str) -> str:
    """Refund an order."""
    check_fraud(order)
    oh.record_outcome("refunded", True)
    return "Refunded."


@oh.agent
async def greet() -> str:
    return "Hello."


async def serve(billing):
    """`billing(order)` awaits a framework's agent that calls both tools."""
    for order in ("good", "bad"):
        with oh.run(order):
            await greet()
            await billing(order)
            await greet()

import asyncio

import decorated
from pydantic_ai import Agent


def scenarios(example):
    billing = Agent(example["billing"].model, name="billing")
    billing.tool_plain(decorated.lookup_order)
    billing.tool_plain(decorated.issue_refund)
    asyncio.run(decorated.serve(billing.run))


def instrument_by_hand(provider):
    Agent.instrument_all()

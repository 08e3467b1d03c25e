import asyncio

import decorated
from mcp import Client
from mcp.server.mcpserver import MCPServer

import otel_handoff as oh

server = MCPServer("orders", log_level="CRITICAL")
server.tool()(decorated.lookup_order)
server.tool()(decorated.issue_refund)


async def main():
    async with Client(server) as client:

        @oh.agent
        async def billing(order: str) -> None:
            await client.call_tool("lookup_order", {"order": order})
            await client.call_tool("issue_refund", {"order": order})

        await decorated.serve(billing)


def scenarios(example):
    asyncio.run(main())


def instrument_by_hand(provider):
    """Its tracing is always on."""

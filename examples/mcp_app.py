"""An MCP client, and the server that it starts. One of its three refunds fails.

pip install mcp
otel-handoff run -- python examples/mcp_app.py
"""

import asyncio
import os
import sys

from mcp import ClientSession, StdioServerParameters, stdio_client
from mcp.server.mcpserver import MCPServer

import otel_handoff as oh

CUSTOMER = sys.argv[1] if len(sys.argv) > 1 else "ana@example.com"
server = MCPServer("orders", log_level="CRITICAL")


@server.tool()
@oh.tool  # Optional. MCP's own spans hold no payload, and this checks it.
def lookup_order(order: str) -> dict:
    return {"order": order, "total": 42.0}


@server.tool()
def issue_refund(order: str) -> str:
    if order.endswith("/2"):
        raise ConnectionError(f"the payment gateway refused {order}")
    return f"Refunded {order}."


@oh.agent  # MCP knows tools, but no agents.
async def billing(client: ClientSession, order: str) -> str:
    await client.call_tool("lookup_order", {"order": order})
    result = await client.call_tool("issue_refund", {"order": order})
    if result.is_error:
        raise ConnectionError(f"no refund for {order}")
    return result.content[0].text


async def main():
    # Without `env`, the server gets a bare environment and is not traced. The client's spans alone give the matrix.
    command = StdioServerParameters(command=sys.executable, args=[__file__, "--serve"], env=dict(os.environ))
    async with stdio_client(command) as streams, ClientSession(*streams) as client:
        await client.initialize()
        for number in (1, 2, 3):
            try:
                print(await billing(client, f"{CUSTOMER}/{number}"))
            except ConnectionError:
                print("Sorry, try again later.")


if CUSTOMER == "--serve":
    server.run()
else:
    asyncio.run(main())

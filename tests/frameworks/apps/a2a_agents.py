"""A caller and two A2A agents, each of which asks a model, with no tracing code. It sends three requests."""

import asyncio
import socket

import loopback
import openai
import uvicorn
from a2a.client import ClientConfig, create_client
from a2a.helpers.proto_helpers import get_stream_response_text, new_text_message
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, Role, SendMessageRequest
from starlette.applications import Starlette


async def send(card, text):
    client = await create_client(card, ClientConfig(streaming=False))
    request = SendMessageRequest(message=new_text_message(text, role=Role.ROLE_USER))
    return [get_stream_response_text(response) async for response in client.send_message(request)][-1]


class Worker(AgentExecutor):
    def __init__(self, name, then):
        self.name, self.then = name, then

    async def execute(self, context, queue):
        print(self.name, "was called by", context.call_context.state["headers"].get("handoff-from"))
        messages = [{"role": "user", "content": context.get_user_input()}]
        reply = await openai.AsyncOpenAI(max_retries=0).chat.completions.create(model="gpt-4o-mini", messages=messages)
        text = reply.choices[0].message.content
        await queue.enqueue_event(new_text_message(await send(self.then, text) if self.then else text))

    async def cancel(self, context, queue):
        raise NotImplementedError


async def main():
    servers, card = {}, None
    for name in ("Supplier", "Buyer"):
        listener, worker = socket.create_server(("127.0.0.1", 0)), Worker(name, card)
        loopback.PORTS.add(port := listener.getsockname()[1])
        interface = AgentInterface(url=f"http://127.0.0.1:{port}/", protocol_binding="JSONRPC", protocol_version="1.0")
        card = AgentCard(name=name, version="1", capabilities=AgentCapabilities(), supported_interfaces=[interface])
        routes = create_jsonrpc_routes(DefaultRequestHandler(worker, InMemoryTaskStore(), card), "/")
        server = uvicorn.Server(uvicorn.Config(Starlette(routes=routes), log_level="critical"))
        servers[server] = asyncio.create_task(server.serve([listener]))
    for _ in range(3):
        try:
            print(await send(card, "Buy 40 bolts"))
        except Exception:
            print("Sorry.")
    for server, serving in servers.items():
        server.should_exit = True
        await serving


asyncio.run(main())

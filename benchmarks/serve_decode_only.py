"""The yardstick for `serve`: the same server library and the same decoder, and nothing done with the spans."""

import socket
import sys

from aiohttp import web

from otel_handoff._readers.otlp_protobuf import decode_request
from otel_handoff._server.limits import DEFAULT_REQUEST_MIB


async def export(request: web.Request) -> web.Response:
    decode_request(await request.read())
    return web.Response(content_type="application/x-protobuf")


async def discard(request: web.Request) -> web.Response:
    """The target of `--forward`. A real one has cores of its own."""
    await request.read()
    return web.Response(content_type="application/x-protobuf")


if __name__ == "__main__":
    app = web.Application(client_max_size=DEFAULT_REQUEST_MIB * 2**20)
    app.add_routes([web.post("/v1/traces", export), web.post("/discard/v1/traces", discard)])
    listener = socket.create_server(("127.0.0.1", 0))
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/", file=sys.stderr, flush=True)
    web.run_app(app, sock=listener, print=None, access_log=None)

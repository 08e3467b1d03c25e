"""OTLP/HTTP, the page, the matrix's JSON, the counters and the probe."""

import asyncio
from collections.abc import Awaitable, Callable

from aiohttp import web
from aiohttp.http_exceptions import HttpProcessingError
from google.protobuf import json_format
from google.protobuf.message import Message
from google.rpc import code_pb2  # type: ignore[import-untyped, unused-ignore]
from google.rpc.status_pb2 import Status  # type: ignore[import-untyped, unused-ignore]
from prometheus_client import CollectorRegistry
from prometheus_client.exposition import choose_encoder

from otel_handoff._errors import UnreadableInput
from otel_handoff._live import losses
from otel_handoff._server import limits
from otel_handoff._server.access import Access
from otel_handoff._server.intake import Request
from otel_handoff._server.pages import Pages
from otel_handoff._server.receiver import Full
from otel_handoff._server.replies import accepted
from otel_handoff._server.wire import TooLarge
from otel_handoff._server.worker import Worker

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]

JSON = "application/json"
PROTOBUF = "application/x-protobuf"

_PROTOBUF_TYPES = (PROTOBUF, "application/protobuf")
_COMPRESSED = {"": False, "identity": False, "none": False, "gzip": True, "x-gzip": True, "deflate": True}
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",  # The page brings the rest of its policy itself.
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_CODES = {
    401: code_pb2.UNAUTHENTICATED,
    403: code_pb2.PERMISSION_DENIED,
    404: code_pb2.NOT_FOUND,
    413: code_pb2.RESOURCE_EXHAUSTED,
    500: code_pb2.INTERNAL,
    503: code_pb2.UNAVAILABLE,
}
_ONLY_TRACES = "This endpoint takes traces only, at /v1/traces. Send metrics and logs elsewhere."


def application(worker: Worker, access: Access) -> web.Application:
    routes = _Routes(worker, access)

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        response = await routes.guarded(request, handler)
        response.headers.update(_HEADERS)
        return response

    app = web.Application(middlewares=[guard])
    app.add_routes(
        [
            web.post("/v1/traces", routes.export),
            web.get("/", routes.page),
            web.get("/api/matrix", routes.matrix),
            web.get("/metrics", routes.metrics),
            web.get("/healthz", routes.health),
        ]
    )
    return app


class _Routes:
    def __init__(self, worker: Worker, access: Access) -> None:
        self._worker = worker
        self._access = access
        self._pages = Pages(worker.receiver)
        self._registry = CollectorRegistry(auto_describe=False)
        self._registry.register(worker.receiver.counting)  # type: ignore[arg-type, unused-ignore]

    async def guarded(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if not self._access.knows_host(request.headers.get("Host", "localhost")):
            losses.warn_once("A request was refused for its Host header. Name this server with --allow-host.")
            return _refusal(request, 403, "This server does not answer to that host name. See --allow-host.")
        if request.path != "/healthz" and not self._access.admits(request.headers.get("Authorization", "")):
            response = _refusal(request, 401, "Give the token: as `Authorization: Bearer TOKEN`, or as the password.")
            response.headers["WWW-Authenticate"] = 'Basic realm="otel-handoff: any name, and the token as password"'
            return response
        try:
            return await handler(request)
        except web.HTTPMethodNotAllowed as error:
            allowed = ", ".join(sorted(error.allowed_methods))
            hint = " Traces go to /v1/traces." if request.method == "POST" else ""
            response = _refusal(request, 405, f"This path takes {allowed}.{hint}")
            response.headers["Allow"] = allowed
            return response
        except web.HTTPNotFound:
            if request.method == "POST" and request.path in ("/v1/metrics", "/v1/logs"):
                losses.warn_once(f"An app sends to {request.path}, which is not taken here: only traces are.")
            return _refusal(request, 404, _ONLY_TRACES if request.method == "POST" else "There is no such page.")
        except Exception as error:
            losses.failed("answering a request", error, self._worker.receiver.counting.own)
            return _refusal(request, 500, "A bug in otel-handoff. The server's log says where.")

    async def export(self, request: web.Request) -> web.Response:
        compressed = _COMPRESSED.get(request.headers.get("Content-Encoding", "").strip().lower())
        if request.content_type not in (JSON, *_PROTOBUF_TYPES) or compressed is None:
            why = f"Send {PROTOBUF} or {JSON}, plain or with gzip."
            self._worker.refuse(why)
            return _refusal(request, 415, why)
        try:
            with self._worker.place() as grow:
                body = await self._body(request, grow)
                rejected = await self._worker.export(Request(body, request.content_type == JSON, compressed))
        except Full as error:
            return _retry(request, str(error))
        except TooLarge as error:
            return _refusal(request, 413, str(error))
        except UnreadableInput as error:
            return _refusal(request, 400, str(error)[:500])
        except (TimeoutError, ConnectionError, HttpProcessingError, web.RequestPayloadError):
            return _retry(request, "The body did not arrive whole and in time.")
        return _message(request, 200, accepted(rejected))

    async def _body(self, request: web.Request, grow: Callable[[int], None]) -> bytes:
        chunks, size = [], request.content_length or 0
        if size <= limits.MAX_REQUEST_BYTES:
            size = 0
            async with asyncio.timeout(limits.BODY_SECONDS):
                while size <= limits.MAX_REQUEST_BYTES and (chunk := await request.content.readany()):
                    grow(len(chunk))
                    chunks.append(chunk)
                    size += len(chunk)
        if size > limits.MAX_REQUEST_BYTES:
            self._worker.refuse(str(TooLarge()))
            raise TooLarge
        return b"".join(chunks)

    async def page(self, request: web.Request) -> web.Response:
        return await self._made(request, self._pages.page, "text/html")

    async def matrix(self, request: web.Request) -> web.Response:
        return await self._made(request, self._pages.matrix, JSON)

    async def _made(self, request: web.Request, make: Callable[[], bytes], content_type: str) -> web.Response:
        await self._worker.ready()
        try:
            with self._worker.place():
                return web.Response(body=await self._worker.call(make), content_type=content_type, charset="utf-8")
        except Full as error:
            return _retry(request, str(error))

    async def metrics(self, request: web.Request) -> web.Response:
        encode, content_type = choose_encoder(request.headers.get("Accept", ""))
        body = await asyncio.to_thread(encode, self._registry)
        return web.Response(body=body, headers={"Content-Type": content_type})

    async def health(self, request: web.Request) -> web.Response:
        return _retry(request, "Shutting down.") if self._worker.draining else web.Response(text="ok\n")


def _retry(request: web.Request, why: str) -> web.Response:
    response = _refusal(request, 503, why)
    response.headers["Retry-After"] = str(limits.RETRY_SECONDS)
    return response


def _refusal(request: web.Request, status: int, why: str) -> web.Response:
    if request.method != "POST":
        return web.Response(status=status, text=why + "\n")
    return _message(request, status, Status(code=_CODES.get(status, code_pb2.INVALID_ARGUMENT), message=why))


def _message(request: web.Request, status: int, message: Message) -> web.Response:
    """In the encoding of the request."""
    if request.content_type in _PROTOBUF_TYPES:
        return web.Response(status=status, body=message.SerializeToString(), content_type=PROTOBUF)
    return web.Response(status=status, body=json_format.MessageToJson(message, indent=None).encode(), content_type=JSON)

"""OTLP/HTTP, the page, the matrix's JSON, the counters and the probe."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

from aiohttp import web
from aiohttp.http_exceptions import HttpProcessingError
from google.protobuf import json_format
from google.protobuf.message import Message
from google.rpc import code_pb2  # type: ignore[import-untyped, unused-ignore]
from google.rpc.status_pb2 import Status  # type: ignore[import-untyped, unused-ignore]
from prometheus_client import CollectorRegistry
from prometheus_client.exposition import choose_encoder

from otel_handoff._live import losses
from otel_handoff._server import limits
from otel_handoff._server.access import Access
from otel_handoff._server.intake import Request
from otel_handoff._server.live_page.query import PageQuery
from otel_handoff._server.live_page.rendering import Answers, PageResponse
from otel_handoff._server.refusals import TRY_AGAIN, Refusal, too_large
from otel_handoff._server.signals import GRPC_SERVICES, accepted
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
_PATHS = "OTLP goes to /v1/traces, /v1/logs and /v1/metrics."


def application(worker: Worker, access: Access) -> web.Application:
    routes = _Routes(worker, access)
    app = web.Application(middlewares=[routes.guarded])
    app.add_routes(
        [
            *(web.post(f"/v1/{signal}", partial(routes.export, signal)) for signal in GRPC_SERVICES),
            web.get("/", routes.page),
            web.get("/api/matrix", routes.matrix),
            web.get("/api/run", routes.run),
            web.get("/api/cell", routes.cell),
            web.get("/metrics", routes.metrics),
            web.get("/healthz", routes.health),
        ]
    )
    return app


class _Routes:
    def __init__(self, worker: Worker, access: Access) -> None:
        self._worker = worker
        self._access = access
        self._answers = Answers(worker.receiver)
        self._registry = CollectorRegistry(auto_describe=False)
        self._registry.register(worker.receiver.counters)  # type: ignore[arg-type, unused-ignore]

    @web.middleware
    async def guarded(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            response = await self._answer(request, handler)
        except Refusal as refusal:
            if request.method == "POST":
                self._worker.count(refusal)
            response = _refused(request, refusal)
        except Exception as error:
            losses.failed("answering a request", error, self._worker.receiver.counters.own)
            response = _status(request, 500, "INTERNAL", "A bug in otel-handoff. The server's log says where.")
        response.headers.update(_HEADERS)
        return response

    async def _answer(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if not self._access.knows_host(request.headers.get("Host", "localhost")):
            losses.warn_once("A request was refused for its Host header. Name this server with --allow-host.")
            raise Refusal("unknown_host", "This server does not answer to that host name. See --allow-host.")
        if request.path != "/healthz" and not self._access.admits(request.headers.get("Authorization", "")):
            raise Refusal("unauthenticated", "Give the token: as `Authorization: Bearer TOKEN`, or as the password.")
        try:
            return await handler(request)
        except web.HTTPMethodNotAllowed as error:
            allowed = ", ".join(sorted(error.allowed_methods))
            hint = " Traces go to /v1/traces." if request.method == "POST" else ""
            raise Refusal("unreadable", f"This path takes {allowed}.{hint}", 405) from None
        except web.HTTPNotFound:
            why = _PATHS if request.method == "POST" else "There is no such page."
            raise Refusal("unreadable", why, 404) from None

    async def export(self, signal: str, request: web.Request) -> web.Response:
        compressed = _COMPRESSED.get(request.headers.get("Content-Encoding", "").strip().lower())
        if request.content_type not in (JSON, *_PROTOBUF_TYPES) or compressed is None:
            raise Refusal("unreadable", f"Send {PROTOBUF} or {JSON}, plain or with gzip.", 415)
        with self._worker.place() as grow:
            body = await self._body(request, grow)
            taken = Request(body, request.content_type == JSON, compressed, self._worker.most_bytes, signal)
            return _message(request, 200, accepted(await self._worker.export(taken)))

    async def _body(self, request: web.Request, grow: Callable[[int], None]) -> bytes:
        chunks, size, most = [], 0, self._worker.most_bytes
        if (request.content_length or 0) > most:
            raise too_large(most)
        try:
            async with asyncio.timeout(limits.BODY_SECONDS):
                while chunk := await request.content.readany():
                    if (size := size + len(chunk)) > most:
                        raise too_large(most)
                    grow(len(chunk))
                    chunks.append(chunk)
        except (TimeoutError, ConnectionError, HttpProcessingError, web.RequestPayloadError):
            raise Refusal("too_slow", "The body did not arrive whole and in time.") from None
        return b"".join(chunks)

    async def page(self, request: web.Request) -> web.Response:
        query = _query(request)
        return await self._made(lambda: self._answers.page(query), "text/html")

    async def matrix(self, request: web.Request) -> web.Response:
        if complaint := (query := _query(request)).complaint():
            raise Refusal("unreadable", complaint)
        return await self._made(lambda: self._answers.matrix(query), JSON)

    async def run(self, request: web.Request) -> web.Response:
        """For the page alone, so its JSON may change."""
        return await self._made(lambda: self._answers.run(request.query.get("id", "")), JSON)

    async def cell(self, request: web.Request) -> web.Response:
        """A cell's explanation. It too is for the page alone."""
        query, pair = _query(request), (request.query.get("from", ""), request.query.get("to", ""))
        return await self._made(lambda: self._answers.cell(query, pair), JSON)

    async def _made(self, make: Callable[[], PageResponse | None], content_type: str) -> web.Response:
        await self._worker.restored()
        with self._worker.place():
            answer = await self._worker.call(make)
        if answer is None:
            raise Refusal("unreadable", "No run in memory has that id.", 404)
        age = {"Age": str(int(answer.age))}
        return web.Response(body=answer.body, headers=age, content_type=content_type, charset="utf-8")

    async def metrics(self, request: web.Request) -> web.Response:
        encode, content_type = choose_encoder(request.headers.get("Accept", ""))
        body = await asyncio.to_thread(encode, self._registry)
        return web.Response(body=body, headers={"Content-Type": content_type})

    async def health(self, request: web.Request) -> web.Response:
        if self._worker.draining:
            raise Refusal("shutting_down", "Shutting down.")
        return web.Response(text="ok\n")


def _query(request: web.Request) -> PageQuery:
    try:
        return PageQuery.of(request.query.items())
    except ValueError as error:
        raise Refusal("unreadable", str(error)[:500]) from None


def _refused(request: web.Request, refusal: Refusal) -> web.Response:
    status = refusal.answer.http
    response = _status(request, status, "NOT_FOUND" if status == 404 else refusal.answer.grpc, refusal.message)
    if refusal.answer == TRY_AGAIN:
        response.headers["Retry-After"] = str(limits.RETRY_SECONDS)
    elif status == 401:
        response.headers["WWW-Authenticate"] = 'Basic realm="otel-handoff: any name, and the token as password"'
    elif status == 405:
        response.headers["Allow"] = "POST" if request.path.startswith("/v1/") else "GET, HEAD"
    return response


def _status(request: web.Request, status: int, code: str, why: str) -> web.Response:
    if request.method != "POST":
        return web.Response(status=status, text=why + "\n")
    return _message(request, status, Status(code=code_pb2.Code.Value(code), message=why))


def _message(request: web.Request, status: int, message: Message) -> web.Response:
    """In the encoding of the request."""
    if request.content_type in _PROTOBUF_TYPES:
        return web.Response(status=status, body=message.SerializeToString(), content_type=PROTOBUF)
    return web.Response(status=status, body=json_format.MessageToJson(message, indent=None).encode(), content_type=JSON)

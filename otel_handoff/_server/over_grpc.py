"""OTLP/gRPC."""

import asyncio
from collections.abc import AsyncIterator
from functools import partial
from typing import Any

import grpc
from google.rpc.error_details_pb2 import RetryInfo  # type: ignore[import-untyped, unused-ignore]
from google.rpc.status_pb2 import Status  # type: ignore[import-untyped, unused-ignore]

from otel_handoff._live import losses
from otel_handoff._server import limits
from otel_handoff._server.access import Access
from otel_handoff._server.intake import Request
from otel_handoff._server.refusals import TRY_AGAIN, Refusal, too_large
from otel_handoff._server.signals import GRPC_SERVICES, accepted
from otel_handoff._server.worker import Worker

_GZIP_OR_ZLIB = (b"\x1f\x8b", b"\x78")
"""No export request begins so."""


def server(worker: Worker, access: Access) -> grpc.aio.Server:
    options = [
        ("grpc.max_receive_message_length", worker.most_bytes),
        ("grpc.per_message_decompression", 0),  # Some versions inflate a whole message before they check its size.
        ("grpc.so_reuseport", 0),  # Else a second server would quietly get half of each trace.
    ]
    # To the sender, a stream of one message is a unary call. Here it means a refusal can come before the message.
    exports, handlers = _Exports(worker, access), []
    for signal, service in GRPC_SERVICES.items():
        export: Any = grpc.stream_unary_rpc_method_handler(partial(exports.export, signal))
        handlers.append(grpc.method_handlers_generic_handler(service, {"Export": export}))
    return grpc.aio.server(handlers=handlers, options=options)


class _Exports:
    def __init__(self, worker: Worker, access: Access) -> None:
        self._worker = worker
        self._access = access
        self._turns = asyncio.Semaphore(limits.MAX_WAITING_RPCS)

    async def export(self, signal: str, messages: AsyncIterator[bytes], context: Any) -> bytes:
        try:
            return await self._export(signal, messages, dict(context.invocation_metadata() or ()))
        except Refusal as refusal:
            self._worker.count(refusal)
            code, why = grpc.StatusCode[refusal.answer.grpc], refusal.message
        except Exception as error:
            losses.failed("answering a request", error, self._worker.receiver.counters.own)
            code, why = grpc.StatusCode.INTERNAL, "A bug in otel-handoff. The server's log says where."
        await context.abort(code, why, _retry_trailers(why) if code.name == TRY_AGAIN.grpc else ())
        raise AssertionError("abort raises")

    async def _export(self, signal: str, messages: AsyncIterator[bytes], metadata: dict[str, str]) -> bytes:
        if not self._access.admits(metadata.get("authorization", "")):
            raise Refusal("unauthenticated", "Give the token as `authorization: Bearer TOKEN`.")
        with self._worker.place() as grow:
            try:
                async with asyncio.timeout(limits.BODY_SECONDS), self._turns:
                    body = await anext(messages, None)
            except TimeoutError:
                raise Refusal("too_slow", "The message did not arrive in time.") from None
            if body is None:  # The library has refused the message for its size, and told the sender.
                raise too_large(self._worker.most_bytes)
            grow(len(body))
            request = Request(body, False, body.startswith(_GZIP_OR_ZLIB), self._worker.most_bytes, signal)
            return accepted(await self._worker.export(request)).SerializeToString()


def _retry_trailers(why: str) -> tuple[tuple[str, bytes], ...]:
    """The Collector reads the delay from the status's details, and the Python SDK from a trailer of its own."""
    delay = RetryInfo(retry_delay={"seconds": limits.RETRY_SECONDS})
    status = Status(code=grpc.StatusCode.UNAVAILABLE.value[0], message=why)
    status.details.add().Pack(delay)
    return (
        ("grpc-status-details-bin", status.SerializeToString()),
        ("google.rpc.retryinfo-bin", delay.SerializeToString()),
    )

"""Starts the servers, and drains them at SIGTERM or Ctrl-C."""

import asyncio
import contextlib
import errno
import gc
import logging
import os
import signal
import socket
from collections.abc import Callable

from aiohttp import web

from otel_handoff._errors import UserError
from otel_handoff._live import losses
from otel_handoff._reports.plain import counted
from otel_handoff._server import limits, over_http
from otel_handoff._server.access import Access, authority
from otel_handoff._server.forwarder import Forwarder
from otel_handoff._server.options import Options
from otel_handoff._server.receiver import Receiver
from otel_handoff._server.restore import prepare
from otel_handoff._server.worker import Worker

_LAST_REQUESTS_SECONDS = 3
_YOUNG_OBJECTS = 50_000
_SIGNALS = (signal.SIGTERM, signal.SIGINT)


def serve(options: Options, say: Callable[[str], None]) -> None:
    """Takes over the process. Returns after a signal, once all is drained. Raises UserError if it cannot start."""
    # A request makes thousands of objects at once and no cycles, so the usual rhythm of collection is wasted work.
    gc.set_threshold(_YOUNG_OBJECTS)
    asyncio.run(_serve(options, say))


async def _serve(options: Options, say: Callable[[str], None]) -> None:
    access = Access(options)
    forwarder = None
    if options.forward is not None:
        forwarder = Forwarder(options.forward, options.forward_headers, lambda *loss: receiver.counters.lose(*loss))
    directory = None if options.directory is None else prepare(options.directory)
    listener = _listen(access.address, options.port, "--port")
    receiver = Receiver(options, forwarder.send if forwarder else None)
    losses.count_in(receiver.counters.own, counting=True)
    worker = Worker(receiver, directory)
    stop = _stop_at_signals()

    async with contextlib.AsyncExitStack() as stack:  # Each part is stopped before those that were started earlier.
        stack.push_async_callback(asyncio.to_thread, receiver.counters.shutdown)
        if forwarder is not None:
            stack.push_async_callback(_finish, forwarder, asyncio.create_task(forwarder.run()))
        stack.push_async_callback(worker.drain)
        stack.callback(asyncio.create_task(worker.run()).cancel)
        await _start_http(stack, worker, access, listener)
        shown = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(access.address, access.address)
        url = f"http://{authority(shown, listener.getsockname()[1])}"
        lines = [f"Live matrix: {url}/", f"OTLP/HTTP:   {url}/v1/traces"]
        if options.grpc_port is not None:
            port = await _start_grpc(stack, worker, access, options.grpc_port)
            lines.append(f"OTLP/gRPC:   {authority(shown, port)}")
        for line in lines:
            say(line)
        say(f"A run closes {options.grace:g} s after its trace has its root and is quiet. Ctrl-C stops.")
        await stop.wait()
        worker.draining = True
        say(f"Closing {counted(len(receiver.memory.open), 'open trace')}.")


def _stop_at_signals() -> asyncio.Event:
    stop, loop = asyncio.Event(), asyncio.get_running_loop()

    def on_signal(number: int, frame: object) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # A second Ctrl-C does not wait.
        if not loop.is_closed():
            loop.call_soon_threadsafe(stop.set)

    for number in _SIGNALS:
        try:
            loop.add_signal_handler(number, on_signal, number, None)
        except NotImplementedError:  # Windows
            signal.signal(number, on_signal)
    return stop


def _listen(address: str, port: int, option: str) -> socket.socket:
    try:
        return socket.create_server((address, port), family=socket.AF_INET6 if ":" in address else socket.AF_INET)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise UserError(f"{authority(address, port)} is in use. Choose another {option}.") from None
        why = os.strerror(error.errno) if error.errno else error
        raise UserError(f"Cannot listen on {authority(address, port)}: {why}.") from None


async def _start_http(stack: contextlib.AsyncExitStack, worker: Worker, access: Access, sock: socket.socket) -> None:
    # aiohttp would log a traceback for each request that is not HTTP, such as gRPC sent to this port.
    silent = logging.Logger("aiohttp", logging.CRITICAL)
    runner = web.AppRunner(
        over_http.application(worker, access),
        access_log=None,
        logger=silent,
        auto_decompress=False,
        shutdown_timeout=_LAST_REQUESTS_SECONDS,
    )
    await runner.setup()
    stack.push_async_callback(runner.cleanup)
    await web.SockSite(runner, sock).start()


async def _start_grpc(stack: contextlib.AsyncExitStack, worker: Worker, access: Access, port: int) -> int:
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    from otel_handoff._server import over_grpc

    _listen(access.address, port, "--grpc-port").close()  # gRPC does not say why it cannot bind.
    server = over_grpc.server(worker, access)
    try:
        port = server.add_insecure_port(authority(access.address, port))
    except RuntimeError:
        raise UserError(f"Cannot listen on {authority(access.address, port)}. Choose another --grpc-port.") from None
    await server.start()
    stack.push_async_callback(server.stop, _LAST_REQUESTS_SECONDS)
    return port


async def _finish(forwarder: Forwarder, task: "asyncio.Task[None]") -> None:
    forwarder.drain()
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(task, limits.DRAIN_SECONDS)

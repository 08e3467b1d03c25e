"""Sends requests to the `--forward` target from a bounded queue. A dead target costs its spans, and nothing else."""

import asyncio
import contextlib
import random
from collections import deque
from collections.abc import Callable
from time import monotonic
from typing import NamedTuple
from urllib.parse import urlsplit

import aiohttp
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from otel_handoff._errors import UserError
from otel_handoff._live.losses import warn_once
from otel_handoff._server import limits

_PATH = "/v1/traces"
_RETRIED = frozenset({429, 502, 503, 504})
_REQUEST_SECONDS = 10
_FIRST_PAUSE_SECONDS = 0.25
_LONGEST_PAUSE_SECONDS = 15
_MAX_REPLY_BYTES = 65_536

Lose = Callable[[str, str, int], None]


class _Batch(NamedTuple):
    body: bytes
    spans: int
    deadline: float


def traces_url(given: str) -> str:
    """A base URL, as in OTEL_EXPORTER_OTLP_ENDPOINT, or the whole one. No message repeats it: it may hold a secret."""
    try:
        parts = urlsplit(given.strip())
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise UserError("--forward needs the URL of an OTLP/HTTP endpoint, such as http://localhost:14318.")
    if "@" in parts.netloc:
        raise UserError("--forward takes no user name or password. Give them in OTEL_HANDOFF_FORWARD_HEADERS.")
    return parts._replace(path=parts.path.rstrip("/").removesuffix(_PATH) + _PATH).geturl()


class Forwarder:
    """Posts encoded batches one at a time, and retries those that OTLP says may be retried."""

    def __init__(self, url: str, headers: dict[str, str], lose: Lose) -> None:
        self._url = traces_url(url)
        self._headers = {**headers, "Content-Type": "application/x-protobuf"}
        self._lose = lose
        self._loop = asyncio.get_running_loop()
        self._queue: deque[_Batch] = deque()
        self._bytes = 0
        self._sending: _Batch | None = None
        self._has_work = asyncio.Event()
        self._draining = asyncio.Event()

    def send(self, body: bytes, spans: int) -> None:
        """From any thread."""
        self._loop.call_soon_threadsafe(self._put, _Batch(body, spans, monotonic() + limits.FORWARD_SECONDS))

    async def run(self) -> None:
        """Returns once it is draining and the queue is empty. If it is cancelled first, the rest is lost."""
        try:
            async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=_REQUEST_SECONDS)) as session:
                while self._queue or not self._draining.is_set():
                    if not self._queue:
                        self._has_work.clear()
                        await self._has_work.wait()
                        continue
                    self._sending = self._take()
                    await self._deliver(session, self._sending)
                    self._sending = None
        finally:
            if left := sum(batch.spans for batch in (*self._queue, self._sending) if batch):
                self._failed("had not taken them all by shutdown", left)

    def drain(self) -> None:
        self._draining.set()
        self._has_work.set()

    def _put(self, batch: _Batch) -> None:
        self._queue.append(batch)
        self._bytes += len(batch.body)
        while self._bytes > limits.MAX_FORWARD_BYTES:
            self._failed("is not keeping up", self._take().spans)
        self._has_work.set()

    def _take(self) -> _Batch:
        batch = self._queue.popleft()
        self._bytes -= len(batch.body)
        return batch

    async def _deliver(self, session: aiohttp.ClientSession, batch: _Batch) -> None:
        pause, last_try = _FIRST_PAUSE_SECONDS, self._draining.is_set()
        while (asked := await self._post(session, batch)) is not None:
            wait = min(max(asked, pause * random.uniform(0.8, 1.2)), _LONGEST_PAUSE_SECONDS)
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
            if monotonic() + wait > batch.deadline:
                self._failed("did not take them in time", batch.spans)
                return
            if last_try:
                await asyncio.sleep(wait)
            else:
                with contextlib.suppress(TimeoutError):  # Shutdown cuts a long pause short.
                    await asyncio.wait_for(self._draining.wait(), wait)
                    pause, last_try = _FIRST_PAUSE_SECONDS, True

    async def _post(self, session: aiohttp.ClientSession, batch: _Batch) -> float | None:
        """None if the batch is done with. Else the seconds that the target has asked for, or zero."""
        try:
            async with session.post(self._url, data=batch.body, headers=self._headers, allow_redirects=False) as reply:
                body = await reply.content.read(_MAX_REPLY_BYTES)
        except (aiohttp.ClientError, OSError, ValueError) as error:
            warn_once(f"The --forward target cannot be reached ({type(error).__name__}). Spans wait for it a while.")
            return 0
        if reply.status in _RETRIED:
            asked = reply.headers.get("Retry-After", "").strip()[:6]
            return int(asked) if asked.isdecimal() else 0
        if reply.status >= 300:
            self._failed(f"answered with status {reply.status}", batch.spans)
        elif reply.content_type == "application/x-protobuf":
            with contextlib.suppress(DecodeError):
                if (rejected := ExportTraceServiceResponse.FromString(body).partial_success.rejected_spans) > 0:
                    self._failed("rejected them", min(rejected, batch.spans))
        return None

    def _failed(self, how: str, spans: int) -> None:
        self._lose("export_failed", f"Spans were dropped: the --forward target {how}.", spans)

"""How a span ended, from its status, its `error.type` and its exception events."""

import re
from collections.abc import Iterable
from functools import lru_cache

from otel_handoff._conversation import last_event
from otel_handoff._dialects.base import text
from otel_handoff._dialects.registry import dialects
from otel_handoff._engine.records import Ending, Record
from otel_handoff._span import Span

MAX_ERROR_TEXT = 400

_RUNTIME: dict[str, Ending] = {
    "GeneratorExit": "well",
    "StopIteration": "well",
    "StopAsyncIteration": "well",
    "CancelledError": "cancelled",
    "Cancelled": "cancelled",
    "CancellationException": "cancelled",
    "OperationCanceledException": "cancelled",
    "AbortError": "cancelled",
    "KeyboardInterrupt": "cancelled",
    "SystemExit": "cancelled",
    "ClientDisconnect": "cancelled",
    "ClientDisconnected": "cancelled",
    "RequestAborted": "cancelled",
    "GreenletExit": "cancelled",
    "WebSocketDisconnect": "cancelled",
}
_TIMEOUT = re.compile(r"time[d_ -]{0,2}out|deadline[_ ]?exceeded|^(?:408|504)$", re.IGNORECASE)
_TYPE_IN_MESSAGE = re.compile(r"((?:\w+\.)*[A-Z]\w*)(?:\(|:|$)")
_TYPE_IN_STACK = re.compile(r"\n\n([A-Z]\w{0,99}):")
_EXCEPTION_NAME = re.compile(r"(?:Error|Exception|Timeout|Exceeded)$")
_STATUS_IN_MESSAGE = re.compile(
    r"(?:^|\b(?:error code|status(?:[ _]?code)?|HTTP)\W{1,3})([45]\d\d)\b(?![.,]\d)", re.IGNORECASE
)
_NO_TYPE = ("", "_OTHER", "Error", "error")


def bare(error_type: str) -> str:
    return error_type.rpartition(".")[2]


def _client_left(span: Span, error_type: str) -> bool:
    """FastAPI gives a request whose client has gone a plain `ConnectionError`, and some servers the status 499.

    One that the app raised itself before its answer began comes with a status of 500.
    """
    if error_type not in ("ConnectionError", "builtins.ConnectionError", "499"):
        return False
    served = span.kind == "server" or "http.route" in span.attributes
    return served and not str(span.attributes.get("http.response.status_code", "")).startswith("5")


def _status_of(span: Span, message: str) -> str:
    """The HTTP status of a refused request, which stands for the type of an error that has none."""
    if ("4" in message or "5" in message) and (found := _STATUS_IN_MESSAGE.search(message)):
        return found[1]
    status = text(span.attributes, "http.response.status_code", "http.status_code")
    return status if status.startswith(("4", "5")) else ""


class Endings:
    """Tells errors from time-outs, pauses, jumps and cancellations, by the name of the exception's type."""

    def __init__(self, pause: Iterable[str] = (), jump: Iterable[str] = ()) -> None:
        self._known = dict(_RUNTIME)
        for dialect in dialects().values():
            self._known.update(dialect.control_flow)
        self._known.update({bare(name): "paused" for name in pause})
        self._known.update({bare(name): "well" for name in jump})
        self.of_type = lru_cache(maxsize=256)(self._of_type)

    def _of_type(self, error_type: str) -> Ending:
        name = bare(error_type)
        return self._known.get(error_type) or self._known.get(name) or ("timeout" if _TIMEOUT.search(name) else "error")

    def read(self, span: Span, record: Record) -> None:
        error_type = text(span.attributes, "error.type").removeprefix("<class '").removesuffix("'>")
        raised = last_event(span, "exception") or {}
        if span.status != "error" and not error_type:
            # An exception that was recorded and caught is no error, but some instrumentations show a pause only so.
            if raised and self.of_type(text(raised, "exception.type")) == "paused":
                record.ending = "paused"
            return

        message = str(raised.get("exception.message") or span.status_message)[:MAX_ERROR_TEXT]
        if error_type in _NO_TYPE:
            error_type = text(raised, "exception.type")
        if error_type in _NO_TYPE:
            error_type = self._named_in(span.status_message)
        if not raised and _client_left(span, error_type):
            record.ending = "cancelled"
        elif error_type:
            record.ending = self.of_type(error_type)
        else:
            record.ending = "timeout" if _TIMEOUT.search(message) else "error"
        record.closed_early = bare(error_type) == "GeneratorExit"
        if record.ending != "well":
            record.error_type, record.error_text = bare(error_type) or _status_of(span, message), message

    def _named_in(self, message: str) -> str:
        found = _TYPE_IN_MESSAGE.match(message[:200])
        if found and (bare(found[1]) in self._known or _EXCEPTION_NAME.search(found[1])):
            return found[1]
        # JavaScript's instrumentors write the error's message, a blank line, and then its stack.
        stack = _TYPE_IN_STACK.search(message)
        return stack[1] if stack and stack[1] in self._known else ""

"""The one exception that the package raises, and how the app's exceptions go on a span."""

import traceback
from collections import deque
from typing import Any

from opentelemetry import trace

from otel_handoff._guard import guarded
from otel_handoff._live.exception_endings import type_name
from otel_handoff._payloads import Digester

MAX_CAUSES = 16
MAX_FRAMES = 32


class ContractError(ValueError):
    """A payload broke a contract whose `on_violation` is `raise`. It names rules and types, never values."""

    __module__ = "otel_handoff"

    def __init__(self, state: str, side: str = "input", path: str = "", detail: str = "") -> None:
        super().__init__(state, side, path, detail)
        self.state = state
        self.side = side
        self.path = path
        self.detail = detail

    def __str__(self) -> str:
        place = f" at {self.path}" if self.path else ""
        return f"the {self.side} of {self.state} breaks its contract{place}: {self.detail}"


def digests_of(error: BaseException, digester: Digester) -> tuple[str, ...]:
    """Of its message, then of those of the errors behind it."""
    digests: dict[str, None] = {}
    pending = deque([error])
    for _ in range(MAX_CAUSES):
        if not pending:
            break
        error = pending.popleft()
        digests[digester.of_text(_message(error) or type(error).__name__)] = None
        if isinstance(error, BaseExceptionGroup):
            pending.extend(error.exceptions[:MAX_CAUSES])
        if error.__cause__ is not None:
            pending.append(error.__cause__)
        elif error.__context__ is not None and not error.__suppress_context__:
            pending.append(error.__context__)
    return tuple(digests)


def write_error(span: trace.Span, error: BaseException, with_message: bool) -> None:
    kind = type_name(type(error))
    # No source lines: a message is often spelt out in the line that raises it.
    frames = deque(traceback.walk_tb(error.__traceback__), maxlen=MAX_FRAMES)
    lines = [f'  File "{frame.f_code.co_filename}", line {line}, in {frame.f_code.co_name}' for frame, line in frames]
    event: dict[str, Any] = {
        "exception.type": kind,
        "exception.stacktrace": "\n".join(["Traceback (most recent call last):", *lines, kind]),
    }
    description = type(error).__name__
    if with_message:
        event["exception.message"] = message = _message(error).encode(errors="replace").decode()
        description += f": {message}"
    span.set_attribute("error.type", kind)
    span.add_event("exception", event)
    span.set_status(trace.StatusCode.ERROR, description)


def _message(error: BaseException) -> str:
    try:
        return str(error)
    except guarded():
        return ""

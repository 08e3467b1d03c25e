"""One span, whatever it came from: the SDK, a trace file or the receiver."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from msgspec import Struct

Attributes = Mapping[str, Any]
SpanKind = Literal["internal", "server", "client", "producer", "consumer"]
Status = Literal["unset", "ok", "error"]


class Event(Struct, gc=False):
    name: str
    time: int
    attributes: Attributes


class Link(Struct, gc=False):
    trace_id: str
    span_id: str


class Span(Struct, gc=False):
    """Ids are lower-case hex where the source has numbers. Times are nanoseconds since the epoch."""

    trace_id: str
    span_id: str
    parent_id: str
    """Empty for a span with no parent."""
    name: str
    start: int
    end: int
    """Zero for a span that has not ended."""
    attributes: Attributes
    resource: Attributes
    scope: str = ""
    """The instrumentation scope's name."""
    kind: SpanKind = "internal"
    status: Status = "unset"
    status_message: str = ""
    events: Sequence[Event] = ()
    links: Sequence[Link] = ()
    remote_parent: bool = False
    """True only where the source says that the parent is in another process."""
    trace_state: str = ""
    """W3C `tracestate`, where a sampler may have written its rate."""
    unsampled: bool = False
    """True only where the source has trace flags, and `sampled` is not among them."""

"""The processor's view of what is going on: open runs, and a node for each of their spans."""

from typing import TYPE_CHECKING, Any

from msgspec import Struct
from opentelemetry import context, trace
from opentelemetry.sdk.trace import ReadableSpan

from otel_handoff._engine.records import Finding, Record
from otel_handoff._pipeline import Tracker

if TYPE_CHECKING:
    from otel_handoff._live.attempts import Block, Operation
    from otel_handoff._live.runs import OpenRuns

CALLER_KEY = context.create_key("handoff-caller")
"""Holds the state in another process that called this one."""
RUN_KEY = context.create_key("handoff-run")
"""Holds the workflow and session of the explicit run, for steps that begin after it has closed."""

Key = tuple[int, int]
"""A trace id and a span id: the first two items of a span context, which is a tuple."""


class OpenRun(Struct, eq=False):
    """It may turn out to be no run at all, so it stays cheap until one of its spans matters."""

    owner: "OpenRuns"
    top: Any
    """The SDK span that began it, kept for its ids, resource and processors."""
    whole_trace: bool
    """Its id is the trace's; otherwise `TRACE-SPAN`."""
    deadline: float
    """On the monotonic clock."""
    start: int
    nodes: "dict[Key, Node]" = {}
    """All that are open, and ended ones up to the limit, since a task may begin after its parent has ended."""
    open_spans: int = 0
    open_tops: int = 0
    idle_since: float = 0
    """When its last top span ended."""
    lingers: bool = False
    closed: bool = False
    tracker: Tracker | None = None
    ending_trace: int = 0
    """The trace of the span that the tracker is being given."""
    untracked: int = 0
    ratio: float = 1.0
    """The share of traces that its provider samples."""
    caller: str = ""
    """The state in another process that called it."""
    inherited: tuple[str, str] | None = None
    """The workflow and session of the closed run that it follows."""
    age: int = 0
    """In nanoseconds, once it has closed."""
    findings: tuple[Finding, ...] = ()
    """Those that spans reported, to be counted even if this turns out to be no run."""
    first_success: int = 0
    """When a top-level step first ended well. Kept only where there is a caller."""
    operations: "dict[str, Operation] | None" = None
    held: list[ReadableSpan] | None = None
    held_bytes: int = 0
    not_held: int = 0


class Node(Struct, eq=False):
    run: OpenRun
    key: Key
    parent: "Node | None"
    span: Any
    """The SDK span, until it has ended."""
    start: int
    end: int = 0
    left: bool = False
    """The processors have had its end."""
    record: Record | None = None
    """Set from the start on the package's own spans, which need no dialect."""
    relevant: bool = False
    """Known to be the package's or a framework's."""
    needed: bool = False
    """It or a span below it matters, so the tracker gets its record."""
    handling: int = 0
    """The identity of the exception that was being handled at its start."""
    block: "Block | None" = None
    branch: object = None
    """The task or thread of an own step or run."""
    forks: dict[object, Any] | None = None
    """The predecessor that the tasks of each recent `gather` or task group share."""
    last_state: str = ""
    """The inner step that last ended well."""
    last_foreign_end: int = 0
    """When a framework's inner step last ended."""


class Own:
    scope: object = None
    """The very scope object of spans that bring their own record."""


NODES: dict[Key, Node] = {}
"""Shared by all processors, so that two on one provider do not both count a span."""
WHOLE_TRACES: dict[int, OpenRun] = {}
"""The open runs whose id is their trace's."""


def node_of(span: trace.Span) -> Node | None:
    ids = span.get_span_context()
    return NODES.get((ids.trace_id, ids.span_id))


def top_of_open_run(run_id: str) -> trace.Span | None:
    trace_id, _, span_id = run_id.partition("-")
    try:
        node = NODES.get((int(trace_id, 16), int(span_id, 16))) if span_id else None
        run = node.run if node else WHOLE_TRACES.get(int(trace_id, 16)) if not span_id else None
    except ValueError:
        return None
    top: trace.Span | None = run.top if run else None
    return top

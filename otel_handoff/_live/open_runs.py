"""The runs that are open in this process: which one a span belongs to, and when each is over. Nothing here judges."""

import threading
from collections import OrderedDict
from collections.abc import Mapping
from time import monotonic
from typing import Any

from msgspec import Struct
from opentelemetry import context as context_api
from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan

from otel_handoff import _names as names
from otel_handoff._engine.late_outcomes import KnownRuns
from otel_handoff._engine.records import Finding, Record
from otel_handoff._live.attempt_scope import AttemptScope, Operation
from otel_handoff._live.convert import links_of, scope_name
from otel_handoff._live.counters import CounterStore
from otel_handoff._live.sdk_internals import attributes_of, chain_of_span, origin
from otel_handoff._live.sdk_internals import key_of as key_of
from otel_handoff._live.tracker import Tracker
from otel_handoff._pipeline import Pipeline
from otel_handoff._structs import plain_writes

MAX_TRACKED_SPANS = 500_000
"""In all the open runs of one process."""
MAX_REMEMBERED_RUNS = 10_000
"""Closed runs that a late span or a late outcome can still be related to."""

CALLER_KEY = context_api.create_key("handoff-caller")
"""Holds the state in another process that called this one."""
RUN_KEY = context_api.create_key("handoff-run")
"""Holds the workflow and session of the explicit run, for steps that begin after it has closed."""

Key = tuple[int, int]
"""A trace id and a span id."""


@plain_writes
class OpenRun(Struct, eq=False):
    """Spans being recorded. They may turn out to be no run, so this stays cheap until one of them matters."""

    owner: "OpenRuns"
    top: Any
    """The SDK span that began it, kept for its ids, resource and processors."""
    trace_id: int
    whole_trace: bool
    """Its id is the trace's; otherwise `TRACE-SPAN`."""
    opened: float
    """On the monotonic clock."""
    start: int
    nodes: "dict[Key, OpenSpan]" = {}
    """All that are open, and ended ones up to the limit, since a task may begin after its parent has ended."""
    open_spans: int = 1
    open_tops: int = 1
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
    operations: dict[str, Operation] | None = None
    held: list[ReadableSpan] | None = None
    held_bytes: int = 0
    not_held: int = 0


@plain_writes
class OpenSpan(Struct, eq=False):
    """A span of an open run. It stays after its end, since a task may yet begin below it."""

    run: OpenRun
    key: Key
    parent: "OpenSpan | None"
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
    block: AttemptScope | None = None
    branch: object = None
    """The task or thread of an own step or run."""
    forks: dict[object, Any] | None = None
    """The predecessor that the tasks of each recent `gather` or task group share."""
    last_foreign_end: int = 0
    """When a framework's inner step last ended."""


class Own:
    scope: object = None
    """The very scope object of spans that bring their own record."""


OPEN_SPANS: dict[Key, OpenSpan] = {}
"""Shared by all processors, so that two on one provider do not both count a span."""
WHOLE_TRACES: dict[int, OpenRun] = {}
"""The open runs whose id is their trace's."""


def open_span_of(span: trace.Span) -> OpenSpan | None:
    return OPEN_SPANS.get(key_of(span.get_span_context()))


def top_of_open_run(run_id: str) -> trace.Span | None:
    trace_id, _, span_id = run_id.partition("-")
    try:
        node = OPEN_SPANS.get((int(trace_id, 16), int(span_id, 16))) if span_id else None
        run = node.run if node else WHOLE_TRACES.get(int(trace_id, 16)) if not span_id else None
    except ValueError:
        return None
    top: trace.Span | None = run.top if run else None
    return top


class OpenRuns:
    """One processor's open runs, and what they share.

    `enter` and `leave` take `lock`; call the others under it. A run that they detach is the caller's to finish.
    """

    def __init__(self, pipeline: Pipeline, counters: CounterStore) -> None:
        limits = pipeline.config.limits
        self.counters = counters
        self.counting = pipeline.config.counters
        """False where `serve` counts the runs. Losses are counted here in any case."""
        self.closed_runs = KnownRuns(MAX_REMEMBERED_RUNS)
        """For outcomes that come late. It needs no lock."""
        # Re-entrant, because the garbage collector can finish a generator's step while this thread holds the lock.
        self.lock = threading.RLock()
        self.displaced: list[tuple[OpenRun, bool]] = []
        """Runs that were detached while a span was entering: to make room if true, else at their age limit."""
        self.pipeline = pipeline
        self._runs: dict[OpenRun, None] = {}
        self._judged: OrderedDict[int, None] = OrderedDict()
        self._max_runs = limits.max_open_runs
        self._max_spans = limits.max_run_spans
        self._max_seconds = limits.max_run_seconds
        self._max_nanoseconds = limits.max_run_seconds * 1e9
        self._grace = limits.grace_seconds

    def enter(self, span: Any, key: Key, context: Context | None) -> OpenSpan | None:
        """Place a span that has just started. None if its run has too many open."""
        parent_ids, start, attributes, links = origin(span)
        with self.lock:
            parent = None if parent_ids is None else OPEN_SPANS.get(key_of(parent_ids))
            run: OpenRun | None
            if parent is None or (run := parent.run).owner is not self:
                parent, run = None, None if parent_ids is None and not links else self._adopting(span, key)
            if run is not None and start - run.start > self._max_nanoseconds:
                self.displaced.append((self.detach(run), False))
                run.age, run = start - run.start, None
            if run is None or (attributes and attributes.get(names.KIND) == "run"):
                runs, is_first = self._runs, run is None
                while runs and (len(runs) >= self._max_runs or len(OPEN_SPANS) >= MAX_TRACKED_SPANS):
                    self.displaced.append((self.detach(next(iter(runs))), True))
                parent, run = None, OpenRun(self, span, key[0], parent_ids is None, monotonic(), start)
                runs[run] = None
                if parent_ids is not None:
                    self._open_below(run, parent_ids, is_first, context)
                if run.whole_trace:
                    WHOLE_TRACES[key[0]] = run
            elif run.open_spans >= self._max_spans:
                run.untracked += 1
                return None
            else:
                run.open_spans += 1
                if parent is None:
                    run.open_tops += 1
            node = OPEN_SPANS[key] = run.nodes[key] = OpenSpan(run, key, parent, span, start)
            return node

    def leave(self, node: OpenSpan) -> bool:
        """Note that a span has ended. True if that closes its run."""
        run = node.run
        with self.lock:
            if run.closed:
                return False
            run.open_spans -= 1
            if not (run.open_spans or run.lingers):
                self.detach(run)
                return True
            if node.parent is None:
                run.open_tops -= 1
                run.idle_since = monotonic()
            elif len(run.nodes) > self._max_spans or len(OPEN_SPANS) > MAX_TRACKED_SPANS:
                del run.nodes[node.key]
                OPEN_SPANS.pop(node.key, None)
            return False

    def overdue(self) -> list[OpenRun]:
        now = monotonic()
        return [
            self.detach(run)
            for run in list(self._runs)
            if now >= run.opened + self._max_seconds or (not run.open_tops and now >= run.idle_since + self._grace)
        ]

    def detach_all(self, chain: object = None) -> list[OpenRun]:
        """With `chain`, only the runs of the provider whose processors that is."""
        return [self.detach(run) for run in list(self._runs) if chain in (None, chain_of_span(run.top))]

    def detach(self, run: OpenRun) -> OpenRun:
        run.closed = True
        self._runs.pop(run, None)
        if WHOLE_TRACES.get(run.trace_id) is run:
            WHOLE_TRACES.pop(run.trace_id, None)
        if run.open_spans or run.tracker is not None:
            if run.open_spans:
                run.age = int((monotonic() - run.opened) * 1e9)
            self._judged[run.trace_id] = None
            if len(self._judged) > MAX_REMEMBERED_RUNS:
                self._judged.popitem(last=False)
        for key in run.nodes:
            OPEN_SPANS.pop(key, None)
        return run

    def _open_below(self, run: OpenRun, parent_ids: trace.SpanContext, is_first: bool, context: Context | None) -> None:
        """Sets up a run whose top span has a parent. `is_first` says that no open run holds that parent."""
        declared = attributes_of(run.top).get(names.KIND) == "run"
        if is_first and not declared:
            if parent_ids.is_remote:
                run.whole_trace = True
            else:  # Either it begins after a close, or its parent is a bare id that may yet get more children.
                seen = isinstance(trace.get_current_span(context), ReadableSpan) or run.trace_id in self._judged
                run.whole_trace = run.lingers = not seen
        values: Mapping[str, Any] = context or context_api.get_current()
        run.caller = values.get(CALLER_KEY, "")
        if not (run.whole_trace or declared):
            run.inherited = values.get(RUN_KEY)

    def _adopting(self, span: Any, key: Key) -> OpenRun | None:
        """The run of a span whose parent no run holds: its trace's, or one that its links carry on."""
        run = None if span.parent is None else WHOLE_TRACES.get(key[0])
        if run is not None and run.owner is self:
            return run
        links = links_of(span)
        for earlier in self.pipeline.carried_on(scope_name(span), links):
            nodes = (OPEN_SPANS.get((int(earlier, 16), int(link.span_id, 16))) for link in links)
            run = next((node.run for node in nodes if node), None) or WHOLE_TRACES.get(int(earlier, 16))
            if run is not None and run.owner is self:
                run.lingers = True
                return run
        return None

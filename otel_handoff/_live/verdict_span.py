"""Writes a run's verdict as a span, through the processors that its top span went through."""

import secrets
from typing import Any

from opentelemetry import trace
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from otel_handoff import _names as names
from otel_handoff._dialects.tags import verdict_tags
from otel_handoff._engine.runs import Run
from otel_handoff._live.sdk_internals import NO_CHAIN, TracerlessSpan, chain_of_span, legacy_scope_of

VERDICT_SCOPE = InstrumentationScope(names.SCOPE)
"""The processor knows its own verdict spans by this very object."""


def write_verdict(run: Run, top: Any) -> ReadableSpan | None:
    """The span, if the run needs one. It is exported only if `top` is sampled."""
    tags = verdict_tags(run)
    if tags is None:
        return None
    attributes, events = tags
    trace_id, flags, state = int(run.trace_id, 16), top.context.trace_flags, top.context.trace_state
    parent_id = int(run.span_id, 16) if run.span_id else top.context.span_id
    # A processor is not told its provider, and a tracer would sample the span a second time.
    span = TracerlessSpan(
        name=names.VERDICT_SPAN,
        context=trace.SpanContext(trace_id, secrets.randbits(64) or 1, False, flags, state),
        parent=trace.SpanContext(trace_id, parent_id, False, flags, state),
        resource=top.resource,
        attributes=attributes,
        span_processor=chain_of_span(top) if flags.sampled else NO_CHAIN,
        instrumentation_info=legacy_scope_of(top),
        instrumentation_scope=VERDICT_SCOPE,
    )
    # At the run's end, not now, or a grace period would stretch the trace.
    span.start(run.end or None)
    for name, event in events:
        span.add_event(name, event, run.end or None)
    span.end(run.end or None)
    return span

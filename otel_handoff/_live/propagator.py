"""Carries the calling state to another process, so that the callee's first step has the right predecessor."""

from urllib.parse import quote, unquote

from opentelemetry import context as context_api
from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.propagators import textmap
from opentelemetry.propagators.composite import CompositePropagator
from opentelemetry.propagators.textmap import CarrierT

from otel_handoff._dialects import a2a
from otel_handoff._live.losses import lose, reporting
from otel_handoff._live.open_runs import CALLER_KEY, open_span_of
from otel_handoff._live.processor import newest_processor
from otel_handoff._live.sdk_internals import attributes_of
from otel_handoff._live.tagger import calling_state
from otel_handoff._live.zero_code.framework_parents import beneath_framework, name_open_call
from otel_handoff._live.zero_code.vendors import langsmiths_tool

HEADER = "handoff-from"
MAX_CALLER_LENGTH = 128
MAX_CALLERS = 50
"""Distinct incoming names, so that strangers cannot use up the counters' label values."""

_MAX_ENCODED_LENGTH = 12 * MAX_CALLER_LENGTH


class HandoffPropagator(textmap.TextMapPropagator):
    """It has a header of its own, not a baggage entry, so that the name travels one hop only."""

    def __init__(self) -> None:
        self._callers: set[str] = set()

    @property
    def fields(self) -> set[str]:
        return {HEADER}

    def inject(
        self,
        carrier: CarrierT,
        context: Context | None = None,
        setter: textmap.Setter[CarrierT] = textmap.default_setter,
    ) -> None:
        with reporting("sending the calling state"):
            state = _calling_state(calling_context(context))
            if _acceptable(state):
                setter.set(carrier, HEADER, quote(state))

    def extract(
        self,
        carrier: CarrierT,
        context: Context | None = None,
        getter: textmap.Getter[CarrierT] = textmap.default_getter,
    ) -> Context:
        context = Context() if context is None else context
        with reporting("reading the calling state"):
            values = getter.get(carrier, HEADER)
            if not values:
                return context
            state = _decoded(values[0])
            if _acceptable(state) and (state in self._callers or len(self._callers) < MAX_CALLERS):
                self._callers.add(state)
                return context_api.set_value(CALLER_KEY, state, context)
            lose("bad_propagation", f"a {HEADER} header was malformed, too long or one name too many; it is ignored.")
        return context


class FromFrameworks(CompositePropagator):
    """The app's propagators and ours. A call from inside a framework's tool carries that tool's trace on."""

    def inject(
        self,
        carrier: CarrierT,
        context: Context | None = None,
        setter: textmap.Setter[CarrierT] = textmap.default_setter,
    ) -> None:
        with reporting("sending the calling trace"):
            sender = calling_context(context)
            ours, current = (trace.get_current_span(each).get_span_context() for each in (sender, context))
            # An HTTP client's span in the same trace is the better parent.
            if ours.trace_id != current.trace_id or trace.get_current_span(context) is not _client_span(context):
                context = sender
        super().inject(carrier, context, setter)


def calling_context(context: Context | None) -> Context:
    """The context of the work that makes a call: the framework's open span, where that is not the current one."""
    context = context_api.get_current() if context is None else context
    client = _client_span(context)
    if client is None:
        return beneath_framework(context)
    around = open_span_of(client)
    above = around.parent.span if around and around.parent else None
    outside = trace.set_span_in_context(above or trace.INVALID_SPAN, context)
    inside = beneath_framework(outside)
    return context if inside is outside else inside


def _client_span(context: Context | None) -> trace.Span | None:
    span = trace.get_current_span(context)
    return span if getattr(span, "kind", None) in (trace.SpanKind.CLIENT, trace.SpanKind.PRODUCER) else None


def _calling_state(context: Context) -> str:
    span = trace.get_current_span(context)
    around = open_span_of(span)
    if around is not None and span is _client_span(context) and a2a.METHOD in attributes_of(span):
        around = around.parent  # An A2A client's span has the name of the agent that it calls.
    outside = around.parent if around is not None and around.span is _client_span(context) else around
    if state := _state_without_span(getattr(outside and outside.span, "start_time", None) or 0):
        return state
    if around is None:
        return ""
    name_open_call()
    return calling_state(around)


def _state_without_span(since: int) -> str:
    tool, processor = langsmiths_tool(since), newest_processor()
    return (processor.pipeline.state(tool) or "") if tool and processor else ""


def _decoded(value: object) -> str:
    if not isinstance(value, str) or len(value) > _MAX_ENCODED_LENGTH:
        return ""
    try:
        return unquote(value, errors="strict").strip()
    except UnicodeDecodeError:
        return ""


def _acceptable(state: str) -> bool:
    # Brackets mark the package's own pseudo-states.
    return 0 < len(state) <= MAX_CALLER_LENGTH and state.isprintable() and not state.startswith("(")

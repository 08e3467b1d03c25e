"""Carries the calling state to another process, so that the callee's first step has the right predecessor."""

from urllib.parse import quote, unquote

from opentelemetry import context as context_api
from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.propagators import textmap
from opentelemetry.propagators.textmap import CarrierT

from otel_handoff._guard import guarded
from otel_handoff._live.losses import failed, lose
from otel_handoff._live.open_runs import CALLER_KEY, open_span_of
from otel_handoff._live.tagger import calling_state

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
        try:
            node = open_span_of(trace.get_current_span(context))
            state = calling_state(node) if node else ""
            if _acceptable(state):
                setter.set(carrier, HEADER, quote(state))
        except guarded() as error:
            failed("sending the calling state", error)

    def extract(
        self,
        carrier: CarrierT,
        context: Context | None = None,
        getter: textmap.Getter[CarrierT] = textmap.default_getter,
    ) -> Context:
        context = Context() if context is None else context
        try:
            values = getter.get(carrier, HEADER)
            if not values:
                return context
            state = _decoded(values[0])
            if _acceptable(state) and (state in self._callers or len(self._callers) < MAX_CALLERS):
                self._callers.add(state)
                return context_api.set_value(CALLER_KEY, state, context)
            lose("bad_propagation", f"a {HEADER} header was malformed, too long or one name too many; it is ignored.")
        except guarded() as error:
            failed("reading the calling state", error)
        return context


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

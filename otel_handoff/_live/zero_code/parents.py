"""Some instrumentors never make their spans current. A decorated function beneath one has to ask for its parent."""

import sys
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context

from otel_handoff._guard import guarded
from otel_handoff._live.losses import failed

_ASKED = ("openinference.instrumentation.langchain", "openinference.instrumentation.llama_index")


def beneath_framework(context: Context) -> Context:
    """The context, with the framework's innermost span as the current one if that began later. Never raises."""
    for name in _ASKED:
        if name in sys.modules:
            try:
                context = _beneath(sys.modules[name], context)
            except guarded() as error:
                failed("asking an instrumentor for its span", error)
    return context


def _beneath(module: Any, context: Context) -> Context:
    # Asked while it is off, LangChain's prints a complaint. Older versions cannot be asked at all.
    instrumentor = getattr(getattr(module, "LangChainInstrumentor", None), "_instance", True)
    if not hasattr(module, "get_current_span") or not (instrumentor is True or getattr(instrumentor, "_tracer", None)):
        return context
    try:
        span = module.get_current_span()
    except AttributeError:  # The part of the framework that it reads has not been imported, so nothing is running.
        return context
    if span is None or not span.get_span_context().is_valid:
        return context
    current = trace.get_current_span(context)
    began = getattr(span, "start_time", None)
    if began is None:  # It was not sampled, so its trace is all that matters.
        inside = current.get_span_context().trace_id == span.get_span_context().trace_id
    else:
        inside = (getattr(current, "start_time", None) or 0) >= began
    return context if inside else trace.set_span_in_context(span, context)

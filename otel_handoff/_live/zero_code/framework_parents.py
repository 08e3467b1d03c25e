"""Finds the span that is open in a framework whose tracer never makes its spans current.

A decorated function, another framework or a call to another service that runs beneath it takes that span as its parent.
"""

import json
import sys
from collections.abc import Iterator
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context

from otel_handoff._guard import guarded, ignoring
from otel_handoff._live.losses import failed
from otel_handoff._live.open_runs import open_span_of

_ASKED = ("openinference.instrumentation.langchain", "openinference.instrumentation.llama_index")
_IDENTITY = ("langgraph_node", "langgraph_checkpoint_ns", "ls_integration", "lc_agent_name")


def beneath_framework(context: Context) -> Context:
    """The context, with the framework's innermost span as the current one if that began later. Never raises."""
    for name in _ASKED:
        if name in sys.modules:
            try:
                context = _beneath(sys.modules[name], context)
            except guarded() as error:
                failed("asking an instrumentor for its span", error)
    if "mlflow.tracing.provider" in sys.modules:
        with ignoring():  # MLflow keeps a context of its own, as it does a provider.
            span = sys.modules["mlflow.tracing.provider"].get_current_otel_span()
            context = _inside(span, context) if open_span_of(span) else context
    if "langfuse.langchain" in sys.modules or "mlflow.langchain.langchain_tracer" in sys.modules:
        with ignoring():
            for span in filter(open_span_of, _spans_of_callbacks()):
                context = _inside(span, context)
    return context


def _spans_of_callbacks() -> Iterator[trace.Span]:
    """The spans that vendors' callbacks hold for LangChain's innermost call. In async code, they are never current."""
    manager = _callback_manager()
    for handler in getattr(manager, "handlers", ()):
        with ignoring(AttributeError, KeyError):
            yield handler._runs[manager.parent_run_id]._otel_span  # Langfuse.
        with ignoring(AttributeError, KeyError):
            yield handler._run_span_mapping[str(manager.parent_run_id)].span._span  # MLflow.


def is_inside_langchain() -> bool:
    """Unlike the stack, this holds in a new task too, which is where LangChain opens a model's stream."""
    return _callback_manager() is not None


def _callback_manager() -> Any:
    module = sys.modules.get("langchain_core.runnables.config")
    return ((module and module.var_child_runnable_config.get()) or {}).get("callbacks")


def name_open_call() -> None:
    """Says now what OpenInference says of LangChain's innermost tool or node only at its end: that it is one."""
    manager = _callback_manager()
    tracer = next((each for each in getattr(manager, "handlers", ()) if type(each).__module__.startswith(_ASKED)), None)
    run = tracer and tracer.run_map.get(str(manager.parent_run_id))
    while tracer and run:
        # On the SDK's own span: OpenInference's wrapper would hold the kind back.
        if (span := getattr(tracer.get_span(run.id), "__wrapped__", None)) is not None and span.is_recording():
            span.set_attribute("openinference.span.kind", "TOOL" if run.run_type == "tool" else "CHAIN")
            span.set_attribute("metadata", json.dumps({k: v for k, v in run.metadata.items() if k in _IDENTITY}))
        run = tracer.run_map.get(str(run.parent_run_id))


def _beneath(module: Any, context: Context) -> Context:
    # Asked while it is off, LangChain's prints a complaint. Older versions cannot be asked at all.
    instrumentor = getattr(getattr(module, "LangChainInstrumentor", None), "_instance", True)
    if not hasattr(module, "get_current_span") or not (instrumentor is True or getattr(instrumentor, "_tracer", None)):
        return context
    try:
        span = module.get_current_span()
    except AttributeError:  # The part of the framework that it reads has not been imported, so nothing is running.
        return context
    return _inside(span, context)


def _inside(span: Any, context: Context) -> Context:
    """The context with `span` as the current one, unless the current one began later."""
    if span is None or not span.get_span_context().is_valid:
        return context
    current = trace.get_current_span(context)
    began = getattr(span, "start_time", None)
    if began is None:  # It was not sampled, so its trace is all that matters.
        inside = current.get_span_context().trace_id == span.get_span_context().trace_id
    else:
        inside = (getattr(current, "start_time", None) or 0) >= began
    return context if inside else trace.set_span_in_context(span, context)

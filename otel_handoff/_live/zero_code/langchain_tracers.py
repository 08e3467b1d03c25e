"""Sees to it that the package hears of each LangChain call from one tracer.

Instrumentors and vendors all trace LangChain through callbacks, and a vendor's may be passed to one call and not the
next. So the choice is made for each call, once LangChain has gathered its callbacks.
"""

import importlib
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import wraps
from typing import Any

from otel_handoff import _names as names
from otel_handoff._guard import ignoring
from otel_handoff._live.losses import reporting, warn_once
from otel_handoff._live.zero_code import span_gate, vendors
from otel_handoff._live.zero_code.gated_provider import recording_provider
from otel_handoff._live.zero_code.patching import replace

INSTRUMENTORS = (
    "openinference.instrumentation.langchain:LangChainInstrumentor",
    "opentelemetry.instrumentation.langchain:LangchainInstrumentor",
    "opentelemetry.instrumentation.genai.langchain:LangChainInstrumentor",
)
LANGFUSE_CALLBACK = "langfuse.langchain.CallbackHandler"

_MODULES = tuple(path.partition(":")[0] for path in INSTRUMENTORS)


def choose_one(undo: ExitStack, is_switched_on: Callable[[], bool], untraced: Callable[[], None]) -> None:
    """`is_switched_on` says whether the instrumentor is on only for our sake. `untraced` hears of a call with none."""
    module = importlib.import_module("langchain_core.callbacks.manager")
    for kind in (module.CallbackManager, module.AsyncCallbackManager):
        original = vars(kind)["configure"].__func__

        @wraps(original)
        def configure(*args: Any, _original: Any = original, **kwargs: Any) -> Any:
            manager = _original(*args, **kwargs)
            with reporting("choosing among LangChain's tracers"):
                _choose(manager, is_switched_on, untraced)
            return manager

        replace(undo, kind, "configure", classmethod(configure))


def _choose(manager: Any, is_switched_on: Callable[[], bool], untraced: Callable[[], None]) -> None:
    instrumentors = [each for each in manager.handlers if type(each).__module__.startswith(_MODULES)]
    vendor = next(filter(None, map(_vendor_of, manager.handlers)), "")
    if not (vendor or instrumentors):
        untraced()
    for handler in instrumentors if vendor else ():
        if is_switched_on():
            # One that has the call's parent keeps the call, or its trace would have a hole.
            if str(manager.parent_run_id) not in getattr(handler, "run_map", ()):
                manager.remove_handler(handler)
        elif manager.parent_run_id is None and vendors.is_seen(getattr(handler, "_tracer", handler)):
            _prefer_the_apps_instrumentor(vendor)


def _vendor_of(handler: Any) -> str:
    """The vendor for which a callback makes spans that the package sees, if there is one."""
    for kind in type(handler).__mro__:
        if kind.__module__.startswith("langfuse."):
            client = getattr(handler, "_langfuse_client", None) or getattr(handler, "client", None)
            return "langfuse" if vendors.is_seen(getattr(client, "_otel_tracer", None)) else ""
        if kind.__name__ == "LangChainTracer":
            exporter = getattr(handler.client, "otel_exporter", None)
            return "langsmith" if vendors.is_seen(getattr(exporter, "_tracer", None)) else ""
        if kind.__module__.startswith("mlflow."):
            return "mlflow" if vendors.mlflow_is_seen() else ""
    return ""


def _prefer_the_apps_instrumentor(vendor: str) -> None:
    if vendor == "langfuse":  # Its spans may be the parents of the instrumentor's, so they must stay.
        warn_once(
            "both Langfuse's callback and an instrumentor trace LangChain. An async call with no span around it then "
            "makes two traces, and counts as two runs. Put it in otel_handoff.run(), or drop one of them."
        )
    else:
        span_gate.overlook(vendors.mlflow_provider() if vendor == "mlflow" else recording_provider(), vendor)


def name_langfuses_errors(undo: ExitStack) -> None:
    """Its callback records only an exception's message. Without the class, a cancellation would read as a failure."""
    kind = sys.modules[LANGFUSE_CALLBACK].LangchainCallbackHandler
    for name in ("on_chain_error", "on_tool_error", "on_llm_error", "on_retriever_error"):
        original = getattr(kind, name)

        @wraps(original)
        def on_error(self: Any, error: BaseException, *args: Any, _original: Any = original, **kwargs: Any) -> Any:
            with ignoring():
                self._runs[kwargs["run_id"]]._otel_span.set_attribute(names.RAISED, type(error).__name__)
            return _original(self, error, *args, **kwargs)

        replace(undo, kind, name, on_error)
